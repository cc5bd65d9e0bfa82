"""How rows of differing length lie in the chunks of what they are cut from."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from fastread.readers.batch import Indices
from fastread.readers.reader import Reader, repeats_matter

T = TypeVar("T")


class Spans(Reader[T]):
    """Row ``i`` is made of the rows ``starts[i]:stops[i]`` of each base.

    The spans are within bounds, ascend and do not overlap. A row belongs to the run of the chunk
    in which it starts, so only a run's last row can reach into the next run.
    """

    def __init__(self, bases: Sequence[Reader[Any]], starts: Indices, stops: Indices) -> None:
        self.bases = bases
        self.length = len(starts)
        self.starts, self.stops = starts, stops

    def chunk_starts(self) -> Indices | None:
        borders = self._coarsest_borders()
        return None if borders is None else self._first_rows(borders)

    def chunk_reach(self, density: float = 1) -> int:
        reach = super().chunk_reach(density)
        if reach or (borders := self._coarsest_borders()) is None:
            return reach
        touched, shared = self._coverage(borders)
        return int(repeats_matter(density * shared, touched))

    @property
    def row_bytes(self) -> float:
        """Counts the chunks that the spans touch, which may be few of the bases'."""
        total = sum(base.row_bytes * self._rows_decoded(base) for base in self.bases)
        return total / max(1, self.length)

    def _rows_decoded(self, base: Reader[Any]) -> int:
        if (borders := _borders(base)) is None:
            return int((self.stops - self.starts).sum())
        return self._coverage(borders)[0]

    def _coarsest_borders(self) -> Indices | None:
        """Those of the base with the longest chunks, since many shorter runs would share each."""
        each = (_borders(base) for base in self.bases)
        return min((borders for borders in each if borders is not None), key=len, default=None)

    def _first_rows(self, borders: Indices) -> Indices:
        firsts = np.unique(np.searchsorted(self.starts, borders[:-1]))
        return firsts[firsts < self.length]

    def _coverage(self, borders: Indices) -> tuple[int, int]:
        """A base's rows in the chunks that are touched, and in those that two runs share."""
        if not self.length:
            return 0, 0
        firsts = self._first_rows(borders)
        lasts = np.append(firsts[1:], self.length) - 1
        lows = borders[np.searchsorted(borders, self.starts[firsts], side="right") - 1]
        highs = borders[np.searchsorted(borders, self.stops[lasts])]
        shared = int(np.maximum(highs[:-1] - lows[1:], 0).sum())
        return int((highs - lows).sum()) - shared, shared


def _borders(base: Reader[Any]) -> Indices | None:
    """Where each chunk starts, and where the last one ends."""
    starts = base.chunk_starts()
    return None if starts is None or not base.length else np.append(starts, base.length)
