"""A user's own iterable of index batches, with the epochs and the state that a `Sampler` has."""

import zlib
from array import array
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastread.feed import checks
from fastread.feed.epochs import Epochs, Pass
from fastread.feed.permutation import Indices, Key
from fastread.feed.sampler import given_or_fresh
from fastread.readers.masked import as_plain
from fastread.runtime.launchers import process_group
from fastread.runtime.warn import warn

_STATE_VERSION = 1


@dataclass(frozen=True)
class KeyedBatches:
    """Batches out of some larger order. `key(n)` is the place that the n-th has there."""

    batches: Iterable[Indices]
    key: Callable[[int], Key]
    #: ``foresee(n)`` gives them anew from the n-th on, and then those of the next epochs.
    foresee: Callable[[int], Iterator[Indices]] | None = None

    def __iter__(self) -> Iterator[Indices]:
        return iter(self.batches)


class GivenBatches:
    """A position counts batches. Resuming iterates past them, and checks that they are the same."""

    def __init__(self, batches: Iterable[Any], length: int, seed: int | None) -> None:
        if not isinstance(batches, Iterable):
            raise TypeError(f"sampler must be an iterable of index batches, not {batches!r}")
        self.seed = given_or_fresh(seed)
        self.given = batches
        self._identity = {"length": length, "order": "given"}
        self._epochs = Epochs()
        self._checksums = array("I")  # of the latest pass, up to and including each batch drawn
        self._restored_checksum = 0
        self._restored_ranks: dict[str, Any] = {}  # whose checksum that is
        self._used_up = False

    def __len__(self) -> int:
        if not isinstance(self.given, Sized):
            raise TypeError("the loader has no length, since its sampler has none")
        return len(self.given)

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set(checks.integer("epoch", epoch))
        if hasattr(self.given, "set_epoch"):
            self.given.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        current = self._epochs.unfinished()
        checksum = self._restored_checksum if current.start else 0
        return {
            "version": _STATE_VERSION,
            "seed": self.seed,
            "epoch": current.epoch,
            "position": current.start + current.delivered,
            "checksum": self._checksums[current.delivered - 1] if current.delivered else checksum,
            **self._identity,
            **(self._restored_ranks if current.start and not current.delivered else _ranks()),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        checks.state_version(state, _STATE_VERSION)
        for key, ours in self._identity.items():
            checks.state_matches(state, key, ours)
        self.seed, epoch, position, self._restored_checksum = (
            checks.state_integer(state, key) for key in ("seed", "epoch", "position", "checksum")
        )
        self._restored_ranks = {key: state[key] for key in ("rank", "world_size") if key in state}
        self._epochs.restore(epoch, position)

    def _batches(self, current: Pass) -> Iterator[Indices]:
        if self._used_up:
            warn("The sampler is a generator that an earlier pass used up, so this one is empty.")
        batches, checksum = map(_as_batch, self.given), 0
        for _, indices in zip(range(current.start), batches, strict=False):
            checksum = zlib.crc32(indices.data, checksum)
        # A checkpoint holds one rank's state, and the others have other batches.
        saved, ours = self._restored_ranks, _ranks()
        is_another_ranks = saved != ours and saved.get("world_size") == ours.get("world_size")
        if current.start and checksum != self._restored_checksum and not is_another_ranks:
            raise ValueError(
                f"can't resume: the sampler's first {current.start} batches are not those of the "
                f"saved run. Seed it as then, and set it to epoch {current.epoch}."
            )
        checksums = self._checksums = array("I")
        for indices in batches:
            checksum = zlib.crc32(indices.data, checksum)
            checksums.append(checksum)
            yield indices
        self._used_up = isinstance(self.given, Generator)

    def _batch_key(self, current: Pass, step: int) -> Key:
        if isinstance(self.given, KeyedBatches):
            return self.given.key(step)
        return self.seed, current.epoch, current.start + step


def _ranks() -> dict[str, int]:
    group = process_group()
    return {"rank": group[0], "world_size": group[1]} if group else {}


def _as_batch(batch: Any) -> Indices:
    """A copy, since the sampler may reuse its buffer while the batch is in flight."""
    indices = as_plain(batch, "indices")
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise TypeError(f"a sampler must yield batches of integer indices, not {batch!r}")
    if indices.dtype == np.uint64 and indices.max(initial=0) >> np.uint64(63):
        raise IndexError(f"index {indices.max()} is out of bounds")
    return indices.astype(np.int64)
