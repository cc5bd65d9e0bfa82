"""Rows of differing length that are cut from other readers."""

from collections.abc import Sequence
from typing import Any, TypeVar

from fastread.readers.batch import Indices
from fastread.readers.locality import Locality
from fastread.readers.reader import Reader

T = TypeVar("T")


class Spans(Reader[T]):
    """Row ``i`` is the rows ``starts[i]:stops[i]`` of each base. They ascend and don't overlap."""

    row_for_row = ()

    def __init__(self, bases: Sequence[Reader[Any]], starts: Indices, stops: Indices) -> None:
        self.bases = bases
        self.length = len(starts)
        self.starts, self.stops = starts, stops

    def file_of(self, row: int) -> str | None:
        start = int(self.starts[row])
        return self.bases[0].file_of(start) if start < self.stops[row] else None

    def locality(self) -> Locality:
        return Locality.of_spans([base.locality() for base in self.bases], self.starts, self.stops)
