"""The sampler: batches of row indices, shuffled, sharded and resumable."""

import secrets
from collections.abc import Iterator, Mapping, Sized
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from fastread._errors import DataWarning
from fastread.feed import checks, frameworks
from fastread.feed.choose_order import choose_order
from fastread.feed.chunk_order import ChunkShuffled
from fastread.feed.epochs import Epochs, Pass
from fastread.feed.orders import Order
from fastread.feed.permutation import Indices, Key
from fastread.feed.ranks import find_rank
from fastread.feed.schedule import Batching, Schedule
from fastread.runtime.engine import default_engine
from fastread.runtime.launchers import launched_world_size
from fastread.runtime.warn import warn
from fastread.sources.source import Source

_STATE_VERSION = 1
_BLOCK_ROWS = 8192  # at a time: hides the cost of the calls, yet malloc reuses such arrays
_BLOCK_BATCHES = 512  # at most, or tiny batches would make the first one slow
SEED_BITS = 53  # what every JSON parser holds exactly
_MIXING_BATCHES = 32  # looked at for chunks_per_batch


class Sampler(frameworks.BatchSamplerAttributes):
    """Yields the row indices of each batch, as int64 arrays.

    Each pass is the next epoch. The order depends on the seed, the epoch and the position alone,
    and is the same on every machine and in every release.

    Parameters
    ----------
    source_or_length : source or int
        What is sampled. ``shuffle="chunks"`` needs the source itself.
    batch_size : int
        Rows in a batch of one rank. The last two batches of an epoch may be smaller.
    shuffle : bool or "chunks"
        ``"chunks"`` shuffles the chunks, then mixes the rows of as many as the cache holds, so
        that compressed data larger than the cache is decoded about once an epoch.
    seed : int, optional
        Fresh on every run if left out. Ranks that shuffle must be given the same one.
    drop_last : bool
        Leave out the rows that don't fill a batch on every rank.
    num_samples : int, optional
        Rows in an epoch, of all ranks together; by default the source's length.
    weights : array_like, optional
        Sample with replacement, each row as likely as its weight.
    window : int, optional
        With ``shuffle="chunks"``, how many chunks are mixed at a time, whatever the cache.
    distributed : bool, optional
        True takes the rank and the world size from ``torch.distributed``, or else from ``RANK``
        and ``WORLD_SIZE``. False says that every process is meant to get every row.
    rank, world_size : int, optional
        Which of how many shares this process gets.
    even : bool
        Give every rank the same number of batches. False lets them differ by one.

    Attributes
    ----------
    seed : int
        Reproduces the order.
    rank, world_size : int
        0 and 1 without sharding.
    """

    def __init__(
        self,
        source_or_length: Sized | int,
        batch_size: int,
        *,
        shuffle: bool | Literal["chunks"] = True,
        seed: int | None = None,
        drop_last: bool = False,
        num_samples: int | None = None,
        weights: ArrayLike | None = None,
        window: int | None = None,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool = True,
    ) -> None:
        self.rank, self.world_size = find_rank(distributed, rank, world_size)
        if distributed is None and rank is None and launched_world_size() > 1:
            warn(
                f"WORLD_SIZE is {launched_world_size()}, but every process will get every row. "
                "Pass distributed=True to share the rows out, or distributed=False if you mean it. "
                "Under Lightning or Accelerate, use fastread.torch.DataLoader instead."
            )
        batch_size = checks.integer("batch_size", batch_size, at_least=1)
        drop_last, even = checks.flag("drop_last", drop_last), checks.flag("even", even)
        self._batching = Batching(batch_size, self.world_size, drop_last, even)
        if num_samples is not None:
            num_samples = checks.integer("num_samples", num_samples)
        self._order = choose_order(
            source_or_length, shuffle, weights, window, num_samples, self._batching
        )
        self._restored_orders: dict[int, Order] = {}  # by epoch
        self.seed = self._choose_seed(seed)
        self._seed_agreed = seed is not None or not self._order.is_random
        self._samples = self._order.length if num_samples is None else num_samples
        if self._samples and not self._order.length:
            raise ValueError(f"can't draw {num_samples=} rows from an empty source")
        if self._schedule(0).skipped:
            raise ValueError(
                f"{self._samples} rows in batches of {batch_size} can't give each of "
                f"{self.world_size} ranks the same number of batches. Pass drop_last=True to leave "
                "some rows out, or even=False to let the ranks' counts differ."
            )
        if self._samples and drop_last and not len(self):
            warn(
                f"drop_last=True leaves no batch: an epoch has {self._samples} rows, and a step "
                f"takes {batch_size * self.world_size}. Lower batch_size, or pass drop_last=False.",
                DataWarning,
            )
        self._epochs = Epochs()
        self._window_given = self._window_agreed = window is not None
        # Machines differ. A budget that the user chose can wait for a state to confirm its window.
        if self.world_size > 1 and isinstance(self._order, ChunkShuffled):
            engine = cast(Source[Any], source_or_length)._engine
            if engine.cache_bytes == default_engine().cache_bytes:
                self._check_window()

    def __iter__(self) -> Iterator[Indices]:
        # A generator, so that no epoch is used up before the first batch is asked for.
        current = self._epochs.begin()
        as_lists = frameworks.calling_framework() == "Accelerate"  # it pads batches with +=
        for indices in self._batches(current):
            current.delivered += 1
            yield indices.tolist() if as_lists else indices
        self._epochs.finish(current)

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return self._schedule(0).batches(self.rank)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} batches of {self._batching.batch_size:,}", self._order.name]
        if (mixing := self.chunks_per_batch) is not None:
            parts[-1] = f"each from about {mixing:.1f} of the shuffled chunks"
        if self.world_size > 1:
            parts.append(f"rank {self.rank} of {self.world_size}")
        return f"<fastread.Sampler: {', '.join(parts)}, seed {self.seed}, epoch {self.epoch}>"

    @property
    def epoch(self) -> int:
        """The epoch under way, or after a whole pass the next one. It counts from 0."""
        return self._epochs.unfinished().epoch

    @property
    def chunks_per_batch(self) -> float | None:
        """With ``shuffle="chunks"``, how many distinct chunks a batch draws on, on average.

        Data that is stored by class mixes badly when this is small; a larger cache raises it.
        None where rows are shuffled freely or not at all.
        """
        order, schedule, count = self._order, self._schedule(0), len(self)
        if not isinstance(order, ChunkShuffled) or not count:
            return None
        steps = range(0, count, -(-count // _MIXING_BATCHES))
        spread = (schedule.positions(self.rank, range(step, step + 1)) for step in steps)
        chunks = (order.chunks_of(order.rows(batch, (self.seed, self.epoch))) for batch in spread)
        return float(np.mean([len(np.unique(drawn)) for drawn in chunks]))

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch, from its start or from its restored position."""
        move = self._epochs.follow if frameworks.calling_framework() else self._epochs.set
        move(checks.integer("epoch", epoch))

    def state_dict(self, batches_consumed: int | None = None) -> dict[str, Any]:
        """Where the sampler stands, as JSON-safe values that are the same on every rank.

        Parameters
        ----------
        batches_consumed : int, optional
            How many batches of the latest pass were really used. A prefetching loader takes more
            from the sampler than its user has seen.
        """
        current = self._epochs.unfinished()
        consumed = current.delivered
        if batches_consumed is not None:
            current = self._epochs.current
            consumed = checks.integer("batches_consumed", batches_consumed)
            if consumed > current.delivered:
                raise ValueError(
                    f"batches_consumed is {consumed}, but the latest pass has yielded only "
                    f"{current.delivered}: count from the start of the current for loop"
                )
        state = {
            "version": _STATE_VERSION,
            "seed": self.seed,
            "epoch": current.epoch,
            "position": self._schedule(current.start).position(consumed),
            **self._identity(),
        }
        if isinstance(order := self._order_of(current.epoch), ChunkShuffled):
            state |= {"reach": order.reach, "window": order.window, "world_size": order.world_size}
        if order.checksum is not None:
            state["weights_checksum"] = order.checksum
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass yield the rows that `state` had yet to deliver, and takes its seed.

        The batch size may differ from the saved run's, and so may the world size, except in the
        middle of an epoch of ``shuffle="chunks"``.
        """
        self._restore(state)
        if position := state["position"]:
            frameworks.realign_lightning(len(self), self._schedule(position).batches(self.rank))

    def _restore(self, state: Mapping[str, Any]) -> None:
        checks.state_version(state, _STATE_VERSION)
        seed, epoch, position = (
            checks.state_integer(state, key) for key in ("seed", "epoch", "position")
        )
        for key, ours in self._identity().items():
            checks.state_matches(state, key, ours)
        if position > self._samples:
            raise ValueError(f"the state's position {position} is beyond {self._samples} rows")
        order, orders = self._order, dict[int, Order]()
        if isinstance(order, ChunkShuffled):
            follows_state = not position and self.world_size > 1 and not self._window_given
            if follows_state or 0 < position < self._samples:
                orders[epoch] = order.resumed(
                    checks.integer("the state's 'reach'", state.get("reach", 0)),
                    checks.state_integer(state, "window", at_least=1),
                    checks.state_integer(state, "world_size") if position else self.world_size,
                )
            self._window_agreed |= state.get("window") == order.window
        if state.get("weights_checksum") not in (None, order.checksum):
            warn(
                "The state was saved under other weights, so the rows to come are not those that "
                "its run would have drawn. Pass the same weights, or to change them on purpose "
                "remove 'weights_checksum' from the state.",
                DataWarning,
            )
        if skipped := self._schedule(position).skipped:
            warn(
                f"Skipping the last {skipped} rows of epoch {epoch}: they are too few to give each "
                f"of {self.world_size} ranks a batch."
            )
        self.seed, self._seed_agreed, self._restored_orders = seed, True, orders
        self._epochs.restore(epoch, position)

    def _batches(self, current: Pass) -> Iterator[Indices]:
        """The batches of a pass. The caller counts those that it delivers."""
        schedule, order = self._schedule(current.start), self._order_of(current.epoch)
        if self.world_size > 1 and order is self._order:
            self._check_window()
        key, count = (self.seed, current.epoch), schedule.batches(self.rank)
        block = min(max(_BLOCK_ROWS // self._batching.batch_size, 1), _BLOCK_BATCHES)
        for first in range(0, count, block):
            steps = range(first, min(first + block, count))
            rows = order.dealt(schedule, self.rank, steps, key)
            cuts = [schedule.dealt(step) - schedule.dealt(first) for step in steps]
            yield from [rows[start:stop] for start, stop in pairwise([*cuts, len(rows)])]

    def _batch_key(self, current: Pass, step: int) -> Key:
        """The seed, the epoch and the batch's first position, which no other rank's shares."""
        return self.seed, current.epoch, self._schedule(current.start).position(step) + self.rank

    def _check_window(self) -> None:
        """Warns once of a window that other ranks may not share."""
        order = self._order
        # Where this rank's cache holds all chunks, any rank that disagrees has less, and warns.
        if isinstance(order, ChunkShuffled) and order.window < len(order.starts):
            if not self._window_agreed:
                warn(
                    f'shuffle="chunks" mixes {order.window} chunks at a time, which follows from '
                    "this process's cache. Ranks whose caches differ would repeat and miss rows. "
                    f"Pass the same window on every rank, such as window={order.window}.",
                    DataWarning,
                )
            self._window_agreed = True

    def _schedule(self, start: int) -> Schedule:
        return Schedule(start, self._samples, self._batching)

    def _order_of(self, epoch: int) -> Order:
        return self._restored_orders.get(epoch, self._order)

    def _identity(self) -> dict[str, Any]:
        """What a state must share with this sampler for its position to mean the same rows."""
        order = self._order
        identity = {"length": order.length, "num_samples": self._samples, "order": order.name}
        if isinstance(order, ChunkShuffled):
            identity["chunks"] = len(order.starts)
        return identity

    def _choose_seed(self, seed: int | None) -> int:
        if seed is not None or self.world_size == 1:
            return given_or_fresh(seed)
        if not self._order.is_random:
            return 0  # it only seeds transforms, and the ranks' states must agree
        raise ValueError(
            f"shuffling across {self.world_size} ranks needs a seed, the same on each: "
            "without one they would shuffle differently, and repeat and miss rows"
        )


def given_or_fresh(seed: int | None) -> int:
    return secrets.randbits(SEED_BITS) if seed is None else checks.integer("seed", seed)
