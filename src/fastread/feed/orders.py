"""The ways to order an epoch. Each says which row stands at a position."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastread.feed.permutation import Indices, Key, fractions, permute


class Order(ABC):
    """A pure function from a key and positions to rows of a source of `length` rows."""

    name: ClassVar[str]  # as a state dict has it

    def __init__(self, length: int) -> None:
        self.length = length

    @abstractmethod
    def rows(self, positions: Indices, key: Key) -> Indices:
        """The rows at one rank's ascending `positions`, which may lie beyond `length`."""


class Sequential(Order):
    name = "sequential"

    def rows(self, positions: Indices, key: Key) -> Indices:
        return positions % self.length


class Shuffled(Order):
    """A permutation of the rows. An epoch longer than the source runs several laps, each anew."""

    name = "shuffled"

    def rows(self, positions: Indices, key: Key) -> Indices:
        rows = np.empty_like(positions)
        for lap, run in runs(positions // self.length):
            rows[run] = self._lap(positions[run] - lap * self.length, (*key, lap))
        return rows

    def _lap(self, positions: Indices, key: Key) -> Indices:
        return permute(positions, self.length, key)


class Weighted(Order):
    """Independent draws, each row as likely as its weight says."""

    name = "weighted"

    def __init__(self, length: int, weights: ArrayLike) -> None:
        super().__init__(length)
        values = np.asarray(weights, np.float64)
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


def runs(values: Indices) -> Iterator[tuple[int, slice]]:
    """Each value of a sorted array that is not empty, and where it stands."""
    if values[0] == values[-1]:
        yield int(values[0]), slice(None)
        return
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(values)]):
        yield int(values[start]), slice(start, stop)
