"""The ways to order an epoch. Each says which row stands at a position."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fastread.feed.permutation import Indices, Key, fractions, permute
from fastread.feed.schedule import Schedule
from fastread.readers.masked import as_plain


class Order(ABC):
    """A pure function from a key and steps to rows of a source of `length` rows."""

    name: str  # as a state dict has it
    is_random = True
    #: Of the weights, if it has any.
    checksum: int | None = None

    def __init__(self, length: int) -> None:
        self.length = length

    @abstractmethod
    def dealt(self, schedule: Schedule, rank: int, steps: range, key: Key) -> Indices:
        """The rows that `rank` gets in these steps."""


class PositionalOrder(Order):
    """One in which a position's row does not depend on the step that it falls in."""

    @abstractmethod
    def rows(self, positions: Indices, key: Key) -> Indices:
        """The rows at one rank's ascending `positions`, which may lie beyond `length`."""

    def dealt(self, schedule: Schedule, rank: int, steps: range, key: Key) -> Indices:
        return self.rows(schedule.positions(rank, steps), key)


class Sequential(PositionalOrder):
    name = "sequential"
    is_random = False

    def rows(self, positions: Indices, key: Key) -> Indices:
        return positions % self.length


class Shuffled(PositionalOrder):
    """A permutation of the rows. An epoch longer than the source runs several cycles, each anew."""

    name = "shuffled"

    def rows(self, positions: Indices, key: Key) -> Indices:
        rows = np.empty_like(positions)
        for cycle, alike in groups_of_equal(positions // self.length):
            rows[alike] = self._cycle(positions[alike] - cycle * self.length, (*key, cycle))
        return rows

    def _cycle(self, positions: Indices, key: Key) -> Indices:
        return permute(positions, self.length, key)


class Weighted(PositionalOrder):
    """Independent draws, each row as likely as its weight says."""

    name = "weighted"

    def __init__(self, length: int, weights: ArrayLike) -> None:
        super().__init__(length)
        values = as_plain(weights, "weights").astype(np.float64, copy=False)
        if values.shape != (length,):
            raise ValueError(f"weights must have shape ({length},), one a row, not {values.shape}")
        if (bad := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
            raise ValueError(
                f"weights must be finite and not negative, but row {bad[0]} has {values[bad[0]]}"
            )
        if not values.any():
            raise ValueError("weights must not all be zero")
        values = values / values.max()  # so that the sum can't overflow
        # In single precision, since weights that differ by a factor are the same but for rounding.
        self.checksum = zlib.crc32(values.astype("<f4").data)
        self._bounds = np.cumsum(values)
        self._bounds /= self._bounds[-1]

    def rows(self, positions: Indices, key: Key) -> Indices:
        return np.searchsorted(self._bounds, fractions(positions, key), side="right")


def groups_of_equal(values: Indices) -> Iterator[tuple[int, slice]]:
    """Each value of a sorted array that is not empty, and where it stands."""
    if values[0] == values[-1]:
        yield int(values[0]), slice(None)
        return
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(values)]):
        yield int(values[start]), slice(start, stop)
