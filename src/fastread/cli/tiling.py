"""What one random row costs under a layout, and the layout under which it costs least."""

import math
from dataclasses import dataclass, replace
from typing import Self

from fastread.readers.batch import Shape
from fastread.readers.layout import Filter

# Storage moves no less, and fetching one more piece costs about as much as decoding this many.
PAGE_BYTES = 4096
# Opening takes 2 µs and 24 bytes for each chunk, so a huge array gets larger chunks instead.
_MOST_CHUNKS = 2_000_000
# A larger row is split, so that several cores decode it and nobody has to hold it whole.
_LARGEST_CHUNK_BYTES = 1 << 20

_FILTER_NAMES = {
    1: "gzip",
    2: "shuffle",
    3: "fletcher32",
    4: "szip",
    5: "nbit",
    6: "scaleoffset",
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32026: "blosc2",
}


@dataclass(frozen=True)
class Tiling:
    """How an array is cut up in its file. `chunks` is None if it is contiguous."""

    shape: Shape
    item_bytes: int
    chunks: Shape | None = None
    filters: tuple[Filter, ...] = ()
    #: How many of the array's rows make one of the user's: a sparse or ragged row is many.
    span: float = 1

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.item_bytes

    @property
    def filter_names(self) -> list[str]:
        return [_FILTER_NAMES.get(id, f"filter {id}") for id, _ in self.filters]

    @property
    def row_bytes(self) -> float:
        return self.span * math.prod(self.shape[1:]) * self.item_bytes

    @property
    def pieces(self) -> float:
        """In how many places an average row lies."""
        if not self.chunks:
            return 1
        across = (-(-size // width) for size, width in zip(self.shape, self.chunks, strict=True))
        return math.prod(list(across)[1:]) * (1 + max(0, self.span - 1) / self.chunks[0])

    @property
    def cost_bytes(self) -> float:
        """What is decoded for one row; without filters, what is fetched."""
        if self.filters and self.chunks:
            return self.pieces * math.prod(self.chunks) * self.item_bytes
        return self.row_bytes if self.pieces < 2 else max(self.row_bytes, self.pieces * PAGE_BYTES)

    @property
    def cost_in_rows(self) -> float:
        return self.cost_bytes / max(1, self.row_bytes)

    @property
    def decodes_other_rows(self) -> bool:
        """Whether at least half of what is decoded for one row is not that row's."""
        return bool(self.filters) and self.cost_bytes >= 2 * self.row_bytes

    @property
    def gain(self) -> float:
        """How many times less work a row is in `for_random_rows`."""
        if not self.nbytes:
            return 1
        return self._work / self.for_random_rows()._work

    def for_random_rows(self) -> Self:
        """Contiguous, or with filters, in chunks of a few whole rows."""
        return replace(self, chunks=self.row_chunks() if self.filters else None)

    def row_chunks(self, wanted_bytes: int = PAGE_BYTES) -> Shape:
        """Chunks of as many whole rows as fit `wanted_bytes`, and at least one."""
        row = [max(1, size) for size in self.shape[1:]]
        wanted_bytes = max(wanted_bytes, self.nbytes // _MOST_CHUNKS)
        height = min(self.shape[0], wanted_bytes // (math.prod(row) * self.item_bytes))
        for axis, size in enumerate(row):
            parts = -(-math.prod(row) * self.item_bytes // max(wanted_bytes, _LARGEST_CHUNK_BYTES))
            row[axis] = -(-size // parts)
        return max(1, height), *row

    @property
    def _work(self) -> float:
        return (self.cost_bytes if self.filters else self.row_bytes) + self.pieces * PAGE_BYTES
