"""The order of a `DataLoader`, in the forms that torch, Lightning and Accelerate look for.

A loader is often made before its process group, so the `Sampler` behind it is made when it is used.

Lightning leaves a loader alone if its `sampler` is a `DistributedSampler`. Only for `predict` does
it rebuild one, around a copy of its `batch_sampler`. Accelerate always builds a loader of its own
from `dataset` and `batch_sampler`, and deals the batches to the ranks itself.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from torch.utils.data import BatchSampler, DistributedSampler

from fastread.feed import checks, frameworks
from fastread.feed.epochs import Epochs, Pass
from fastread.feed.ranks import find_rank
from fastread.feed.sampler import Sampler
from fastread.feed.schedule import Batching, Schedule
from fastread.runtime.launchers import process_group
from fastread.torch.agreement import check_same_seed, first_ranks
from fastread.torch.dealt_pass import DealtPass, NumberedRows, Place

# Shuffled epochs that the ranks have finished together, by the source's length. It tells a new
# loader from earlier ones. A count of loaders would differ once one rank has made an extra one.
_shared_epochs: Counter[int] = Counter()


class _CountedEpochs(Epochs):
    shared_length: int | None = None

    def finish(self, ended: Pass) -> None:
        super().finish(ended)
        if self.shared_length is not None:
            _shared_epochs[self.shared_length] += 1


class ShardedSampler(DistributedSampler[int]):
    """This rank's rows. It keeps the seed, the epoch and the position for all of its `Sampler`s.

    `proposed_seed` serves if there is no `seed`, and `options` are a `Sampler`'s.
    """

    dataset: Any

    def __init__(
        self, source: Any, batch_size: int, seed: int | None, proposed_seed: int, **options: Any
    ) -> None:
        self.dataset, self._seed, self._proposed_seed = source, seed, proposed_seed
        self._rank_options = [
            options.pop(name, None) for name in ("distributed", "rank", "world_size")
        ]
        self._options = options
        # Weighted draws are independent, whatever the seeds.
        self._given_seed = seed if options["shuffle"] and options.get("weights") is None else None
        # It checks the arguments, and knows all that does not depend on the ranks.
        self._alone = Sampler(source, batch_size, seed=seed, distributed=False, **options)
        self.shuffle, self.drop_last = bool(options["shuffle"]), options["drop_last"]
        self._seed_key = f"seed/{len(source)}/{_shared_epochs[len(source)]}"
        self._epochs = _CountedEpochs()
        self._samplers: dict[tuple[Any, ...], Sampler] = {}
        self._state: Mapping[str, Any] | None = None
        self._dealt: DealtPass | None = None  # the latest
        self._pads = False

    def __iter__(self) -> Iterator[int]:
        return (row for rows in self.sampler(self.batching()) for row in rows.tolist())

    def __len__(self) -> int:
        return self._schedule(self.batching()).share(self.rank)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dealt": None}

    @property
    def rank(self) -> int:  # type: ignore[override]
        return self._rank_and_world_size()[0]

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self._rank_and_world_size()[1]

    @property
    def epoch(self) -> int:  # type: ignore[override]
        return self._epochs.unfinished().epoch

    def set_epoch(self, epoch: int) -> None:
        self._epochs.follow(checks.integer("epoch", epoch))

    def batching(self, **changes: Any) -> Batching:
        # Lightning's own sampler repeats rows to give the ranks equal counts, so scripts expect it.
        self._pads = self._pads or frameworks.under_lightning()
        ours: dict[str, Any] = {"world_size": self.num_replicas, "pad": self._pads}
        return replace(self._alone._batching, **ours | changes)

    def batches(self, batching: Batching) -> int:
        """How many this rank gets in a whole epoch. It needs no word from other ranks."""
        return self._schedule(batching).batches(self.rank % batching.world_size)

    def sampler(self, batching: Batching) -> Sampler:
        """The `Sampler` of this rank's batches, or with a world size of 1 of all batches."""
        if (key := (batching, process_group())) not in self._samplers:
            sampler = self._new_sampler(batching, self._agreed_options(batching))
            if self._state and self._state["epoch"] == self.epoch:
                sampler._restore(self._state)
            sampler._epochs = self._epochs
            self._samplers[key] = sampler
        return self._samplers[key]

    def all_batches(self) -> Iterator[NumberedRows]:
        """The next pass for all ranks together."""
        dealer = frameworks.accelerates_loader()
        if dealer is None and frameworks.calling_framework() and self.num_replicas > 1:
            raise ValueError(
                "every rank would get every row: give this fastread.torch.DataLoader to "
                "accelerator.prepare before skip_first_batches"
            )
        if hasattr(dealer, "slice_fn"):  # dispatch_batches: the other ranks take no part in reading
            self._rank_options = [False, None, None]
        sampler = self.sampler(self.batching(world_size=1))
        current = self._epochs.begin()
        self._dealt = DealtPass(sampler, current, dealer)
        for step, rows in enumerate(sampler._batches(current)):
            current.delivered += 1
            yield NumberedRows(rows.tolist(), Place(sampler, current, step))
        self._epochs.finish(current)

    def state_dict(self) -> dict[str, Any]:
        if self._dealt and self._dealt.current is self._epochs.current:
            return self._dealt.state_dict()
        batching = self.batching(world_size=1) if self._dealt else self.batching()
        return self.sampler(batching).state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        # The ranks may not be known yet, so the state is checked against those that saved it.
        checks.state_version(state, 1)
        saved = self.batching(world_size=state.get("world_size", 1), drop_last=False, even=False)
        options = {"seed": 0, "rank": 0, "window": state.get("window")}
        self._new_sampler(
            saved, options if "window" in self._alone.state_dict() else {"seed": 0}
        )._restore(state)
        self._seed, self._state, self._samplers = state["seed"], dict(state), {}
        self._epochs.restore(state["epoch"], state["position"])
        if state["position"]:
            left = self._schedule(self.batching(), state["position"]).batches(self.rank)
            frameworks.realign_lightning(self.batches(self.batching()), left)

    def _rank_and_world_size(self) -> tuple[int, int]:
        if self._rank_options == [None, None, None]:
            return process_group() or (0, 1)
        return find_rank(*self._rank_options)

    def _schedule(self, batching: Batching, start: int = 0) -> Schedule:
        return Schedule(start, self._alone._samples, batching)

    def _agreed_options(self, batching: Batching) -> dict[str, Any]:
        """The seed and the window, which are rank 0's where the user gave none."""
        _, ranks = process_group() or (0, 1)
        if self._given_seed is not None and not self._state and 1 < ranks == self.num_replicas:
            check_same_seed(f"given/{len(self.dataset)}/{batching.batch_size}", self._given_seed)
        # Ranks that the user numbered may be a part of the group, and rank 0 none of them.
        if ranks == 1 or self._rank_options[1] is not None:
            alone = self._seed is None and batching.world_size == 1
            return {"seed": self._proposed_seed if alone else self._seed}
        if not self.shuffle or self._rank_options[0] is False:
            fallback = self._proposed_seed if self.shuffle else 0
            return {"seed": fallback if self._seed is None else self._seed}
        if self._seed is None:
            self._seed = first_ranks(self._seed_key, self._proposed_seed)
        own, options = self._alone.state_dict(), {"seed": self._seed}
        self._epochs.shared_length = own["length"]
        if "window" in own and self._options.get("window") is None:
            key = f"window/{own['length']}/{own['chunks']}/{own['reach']}"
            options["window"] = first_ranks(key, own["window"])
        return options

    def _new_sampler(self, batching: Batching, options: dict[str, Any]) -> Sampler:
        even = batching.even and not batching.pad  # padding is not one of a Sampler's options
        options = self._options | options | {"drop_last": batching.drop_last, "even": even}
        if batching.world_size > 1:
            options = {"rank": self.rank, "world_size": batching.world_size} | options
        elif process_group() or any(given is not None for given in self._rank_options):
            options |= {"rank": 0, "world_size": 1}
        else:  # it warns of a launcher whose ranks have formed no group
            options.pop("rank", None)
        sampler = Sampler(self.dataset, batching.batch_size, **options)
        sampler._batching = batching
        return sampler


class Batches:
    """A loader's `batch_sampler`: with `of_all_ranks`, as Accelerate needs it, every batch.

    Lightning's copy, made from the first three arguments, has this rank's batches.
    """

    def __init__(
        self, sampler: Any, batch_size: int, drop_last: bool, of_all_ranks: bool = False
    ) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last
        self._of_all_ranks = of_all_ranks

    def __iter__(self) -> Iterator[list[int]]:
        if not isinstance(self.sampler, ShardedSampler):  # as under Lightning's overfit_batches
            yield from BatchSampler(self.sampler, self.batch_size, self.drop_last)
        elif self._of_all_ranks:
            yield from self.sampler.all_batches()
        else:
            yield from (rows.tolist() for rows in self.sampler.sampler(self._batching()))

    def __len__(self) -> int:
        if not isinstance(self.sampler, ShardedSampler):
            return len(BatchSampler(self.sampler, self.batch_size, self.drop_last))
        return self.sampler.batches(self._batching())

    def _batching(self) -> Batching:
        sampler: ShardedSampler = self.sampler
        if self._of_all_ranks:
            return sampler.batching(world_size=1)
        return sampler.batching(drop_last=self.drop_last, even=False)
