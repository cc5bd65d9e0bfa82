"""Which rows share a stored chunk, and what a row costs: one value, which each view restates.

Seeded orders follow from it, so none of its figures may change for a source that is released.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastread.readers.batch import Indices
from fastread.readers.boxes import interval_of
from fastread.readers.outputs import Shape

#: Chunk shuffling gives up some mixing to keep repeated decoding to one part in this many.
DECODES_PER_REPEAT = 4


@dataclass(frozen=True, eq=False)
class Locality:
    """Neighbouring rows that start in the same chunks form a *block*."""

    length: int
    #: The decoded size of an average row as it is stored.
    row_bytes: float
    #: The first row of each block; None without chunks.
    starts: Indices | None = None
    #: How many later blocks a block overlaps with, as patches do, given the share of its rows that
    #: are read. It is 0 where too little overlaps to be worth mixing less.
    reach: Callable[[float], int] = lambda density: 0

    @classmethod
    def of_grid(cls, shape: Shape, chunks: Shape | None, item_size: int) -> Self:
        if not chunks:
            return cls(shape[0], math.prod(shape[1:]) * item_size)
        padded = [-(-size // chunk) * chunk for size, chunk in zip(shape, chunks, strict=True)]
        return cls(shape[0], math.prod(padded[1:]) * item_size, np.arange(0, shape[0], chunks[0]))

    @classmethod
    def over(cls, length: int, bases: Sequence[Self], starts: Indices | None = None) -> Self:
        """Of `length` rows that are made of all of `bases`."""

        def reach(density: float) -> int:
            reaches = [base.reach(density) for base in bases]
            sizes = [0 if base.starts is None else base.row_bytes * base.length for base in bases]
            return max(reaches) if _repeats_matter(np.dot(reaches, sizes), sum(sizes)) else 0

        total = sum(base.row_bytes * base.length for base in bases)
        return cls(length, total / max(1, length), starts, reach)

    @classmethod
    def of_joined(cls, bases: Sequence[Self]) -> Self:
        """Of the rows of each base in turn."""
        *firsts, length = np.cumsum([0, *(base.length for base in bases)]).tolist()
        if all(base.starts is None for base in bases):
            return cls.over(length, bases)
        each = (np.arange(base.length) if base.starts is None else base.starts for base in bases)
        return cls.over(length, bases, np.concatenate(list(map(np.add, each, firsts))))

    @classmethod
    def of_columns(cls, columns: Sequence[Self]) -> Self:
        """The widest chunked column costs the most to decode, and only chunks take up cache."""
        counted = [column for column in columns if column.starts is not None] or columns
        widest = max(counted, key=lambda column: column.row_bytes)
        row_bytes = sum(column.row_bytes for column in counted)
        return replace(cls.over(widest.length, columns, widest.starts), row_bytes=row_bytes)

    @classmethod
    def of_spans(cls, bases: Sequence[Self], starts: Indices, stops: Indices) -> Self:
        """Of rows that are ascending spans of each base, in the block in which they start."""
        spanned = int((stops - starts).sum())
        total, coarsest = 0.0, None
        for base in bases:
            if base.starts is None or not base.length:
                total += base.row_bytes * spanned
                continue
            coverage = _coverage(np.append(base.starts, base.length), starts, stops)
            total += base.row_bytes * coverage[1]
            # The longest chunks decide, since many shorter blocks would share each.
            if coarsest is None or len(base.starts) < coarsest[0]:
                coarsest = len(base.starts), *coverage
        _, firsts, touched, shared = coarsest or (0, None, 0, 0)
        within = cls.over(len(starts), bases).reach

        def reach(density: float) -> int:
            return within(density) or int(_repeats_matter(density * shared, touched))

        return cls(len(starts), total / max(1, len(starts)), firsts, reach)

    def subset(self, rows: range | Indices) -> "Locality":
        if self.starts is None:
            return Locality(len(rows), self.row_bytes)
        if isinstance(rows, range) and rows.step > 0:
            firsts = _within(np.maximum(0, -((rows.start - self.starts) // rows.step)), len(rows))
            blocks, ascend = interval_of(rows.start + firsts * rows.step, self.starts), True
        else:
            listed = (
                np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows
            )
            blocks = interval_of(listed, self.starts)
            firsts = np.flatnonzero(np.diff(blocks, prepend=-1))
            ascend = not isinstance(rows, range) and bool((rows[1:] >= rows[:-1]).all())
            blocks = blocks[firsts]
        # A chunk is decoded whole, so the rows that are left out of it count too.
        touched = int(np.diff(self.starts, append=self.length)[np.unique(blocks)].sum())
        kept = min(1, len(rows) / touched) if touched else 1

        def reach(density: float) -> int:
            """Unless the rows ascend, what a block overlaps with does not follow it."""
            return self.reach(density * kept) if ascend else 0

        return Locality(len(rows), self.row_bytes / kept, firsts, reach)

    def reshaped(self, old: Shape, new: Shape) -> "Locality":
        if self.starts is None or not self.length:
            return self.over(new[0], [self])
        rows, rests = np.divmod(self.starts * math.prod(old[1:]), max(1, math.prod(new[1:])))
        # A border within a row is shared only if the next row starts in the chunk that follows it.
        shared = np.count_nonzero((rests[:-1] > 0) & (rows[1:] > rows[:-1]))

        def reach(density: float) -> int:
            return self.reach(density) or int(_repeats_matter(density * shared, len(rows)))

        starts = self.starts if new[0] == old[0] else _within(rows + (rests > 0), new[0])
        return replace(self.over(new[0], [self], starts), reach=reach)

    def patches(self, grid: Shape, height: int, stride: int) -> "Locality":
        """Of patches whose corners form `grid`. `height` and `stride` are those on axis 0."""
        if self.starts is None or not self.length:
            return self.over(math.prod(grid), [self])
        firsts = _within(-(-self.starts // stride), grid[0])
        lasts = np.append(firsts[1:], grid[0]) - 1
        ends = interval_of(lasts * stride + height - 1, self.starts)
        reached = interval_of(ends, interval_of(firsts * stride, self.starts))
        reach = int((reached - np.arange(len(firsts))).max()) + self.reach(1)
        patched = self.over(math.prod(grid), [self], firsts * math.prod(grid[1:]))
        return replace(patched, reach=lambda density: reach)


def _coverage(borders: Indices, starts: Indices, stops: Indices) -> tuple[Indices, int, int]:
    """The spans that begin a block; the base's rows in chunks that one block, and two, touch."""
    firsts = _within(np.searchsorted(starts, borders[:-1]), len(starts))
    if not len(starts):
        return firsts, 0, 0
    lasts = np.append(firsts[1:], len(starts)) - 1
    lows = borders[interval_of(starts[firsts], borders)]
    highs = borders[np.searchsorted(borders, stops[lasts])]
    shared = int(np.maximum(highs[:-1] - lows[1:], 0).sum())
    return firsts, int((highs - lows).sum()) - shared, shared


def _within(rows: Indices, length: int) -> Indices:
    rows = np.unique(rows)
    return rows[rows < length]


def _repeats_matter(repeated: float, total: float) -> bool:
    """Whether decoding `repeated` of `total` for a second time is worth preventing."""
    return bool(repeated > total / DECODES_PER_REPEAT)
