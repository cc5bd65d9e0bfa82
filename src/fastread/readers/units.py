"""Which rows cost little more to read together than one alone, in no memory for each unit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastread import _core
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.layout import Layout
from fastread.readers.outputs import Shape
from fastread.runtime.engine import Engine
from fastread.store.blob import Blob
from fastread.store.urls import Url

# So many remote units make a megabyte, which takes half as long to arrive as a request waits.
_REMOTE_UNITS_A_READ = 16


@dataclass(frozen=True, eq=False)
class Units:
    """A unit is the rows of a chunk, of a page, or of as many remote bytes as a request is worth.

    The rows lie in segments, such as shards or row groups, and a segment's units are equally tall.
    """

    #: The rows of each segment, and of each of its units.
    lengths: Indices
    heights: Indices
    #: The decoded size of an average row.
    row_bytes: float
    #: How many chunks a scan decodes, as `Stats.chunks_decoded` counts them.
    decodes: int = 0
    #: Those of an array, if its segments have the same.
    chunks: Shape | None = None
    #: Whether a larger cache would spare their reads.
    are_cached: bool = True
    #: How many neighbours are best read together. Only those that hold wanted rows cost anything.
    neighbours: int = 1

    @classmethod
    def of_grid(cls, shape: Shape, chunks: Shape, item_bytes: int) -> Self:
        row_bytes = _padded_items(shape[1:], chunks[1:]) * item_bytes
        return cls(np.array(shape[:1]), np.array(chunks[:1]), row_bytes, 0, chunks)

    @classmethod
    def of_layouts(cls, layouts: Sequence[Layout], chunks: Shape | None) -> Self | None:
        first = layouts[0]
        items = (
            _padded_items(first.shape[1:], chunks[1:])
            if chunks and first.codecs
            else math.prod(first.shape[1:])
        )
        filtered = [(each.shape, each.chunks) for each in layouts if each.codecs and each.chunks]
        return cls(
            np.array([each.shape[0] for each in layouts]),
            np.array([each.chunks[0] if each.codecs and each.chunks else 1 for each in layouts]),
            items * first.dtype.itemsize,
            sum(_padded_items(shape, chunk) // math.prod(chunk) for shape, chunk in filtered),
            chunks,
        ).stored_in(first.file)

    def stored_in(self, file: Blob) -> Self | None:
        """These units, or at a URL larger ones. None where a row is read for its own size."""
        if not (self.row_bytes and self.lengths.any()):
            return None
        if isinstance(file.path, Url):
            merged = np.maximum(int(file.profile.gap_bytes / self.row_bytes) // self.heights, 1)
            if merged.max() > 1:
                return replace(
                    self,
                    heights=self.heights * merged,
                    chunks=None,
                    are_cached=bool(self.decodes),
                    neighbours=_REMOTE_UNITS_A_READ,
                )
        return self if self.heights.max() > 1 else None

    @cached_property
    def count(self) -> int:
        return int(self._first_units[-1])

    @cached_property
    def nbytes(self) -> float:
        return int(self._first_rows[-1]) * self.row_bytes

    @cached_property
    def most_bytes(self) -> float:
        return int(self.heights.max()) * self.row_bytes

    def segments_with(self, rows: Indices) -> list[int]:
        return [0] if len(self.lengths) == 1 else list(set(self._segments_of(rows).tolist()))

    def numbers_of(self, rows: Indices) -> Indices:
        if len(self.lengths) == 1:
            return rows // int(self.heights[0])
        segments = self._segments_of(rows)
        within = (rows - self._first_rows[segments]) // self.heights[segments]
        return self._first_units[segments] + within

    def mean_height(self, rows: Indices) -> float:
        """Of the units that hold `rows`."""
        return float(np.minimum(self.heights, self.lengths)[self._segments_of(rows)].mean())

    def _segments_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self._first_rows[:-1], rows, side="right") - 1

    @cached_property
    def _first_rows(self) -> Indices:
        return offsets_of(self.lengths)

    @cached_property
    def _first_units(self) -> Indices:
        return offsets_of(-(-self.lengths // self.heights))


class Keepable(ABC):
    """A reader whose rows can be read early, and kept as bytes."""

    @property
    @abstractmethod
    def units(self) -> Units | None:
        """None if no rows share one. It is asked for once a pass, so it must be quick."""

    @abstractmethod
    def verify(self, batch: Batch, rows: Indices) -> None:
        """Has `batch` fail if a file that holds some of `rows` has changed."""


def verify_files(batch: Batch, engine: Engine | None, files: Iterable[Blob]) -> None:
    """Not those at URLs: that would take a request, and each read of one is of its own version."""
    local = [file.core_file() for file in files if not isinstance(file.path, Url)]
    batch.submission.add(_core.verification(local), *batch.account(engine, _core.Counters()))


def _padded_items(shape: Shape, chunks: Shape) -> int:
    return math.prod(-(-size // chunk) * chunk for size, chunk in zip(shape, chunks, strict=True))
