"""What one random row costs under a layout, and the layout under which it costs least."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from fastread.formats.hdf5.filters import Filter, filters_of
from fastread.formats.hdf5.heap import HeapItems
from fastread.readers.fallback import Fallback
from fastread.readers.layout import Layout
from fastread.readers.outputs import Shape
from fastread.readers.reader import Reader
from fastread.readers.stacked import Stacked, StackedArrays
from fastread.readers.stored import Stored
from fastread.readers.views import Patches, Transposed
from fastread.sources.source import Source

# Storage moves no less, and fetching one more piece costs about as much as decoding this many.
PAGE_BYTES = 4096
# Opening takes 2 µs and 24 bytes for each chunk, so a huge array gets larger chunks instead.
_MOST_CHUNKS = 2_000_000
# A larger row is split, so that several cores decode it and nobody has to hold it whole.
_LARGEST_CHUNK_BYTES = 1 << 20
# A smaller gain is not worth a second copy of the data.
_GAIN_WORTH_REPACKING = 4
# A smaller array stays in any cache, however it is laid out.
_FEWEST_BYTES_THAT_MATTER = 1 << 20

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
# Where the core's name for a codec is not the one that its users know.
_CODEC_NAMES = {
    "zlib": "gzip",
    "lz4_blocks": "lz4",
    "bitshuffle_lz4": "bitshuffle",
    "bitshuffle_zstd": "bitshuffle",
}


@dataclass(frozen=True)
class Tiling:
    """How an array is cut up in its file. `chunks` is None if it is contiguous.

    With a `patch`, a row is one such box at a random place, as in `Array.patches`.
    """

    shape: Shape
    item_bytes: int
    chunks: Shape | None = None
    #: Their names.
    filters: tuple[str, ...] = ()
    #: How many of the array's rows make one of the user's: a sparse or ragged row is many.
    span: float = 1
    #: Whether rewriting it changes how it is read. Variable-length items stay in their heap.
    curable: bool = True
    #: Whether it is a .npy in Fortran order.
    by_column: bool = False
    #: Whether only h5py decodes one of its filters.
    has_foreign_filter: bool = False
    patch: Shape | None = None
    #: How many arrays like it there are, as in a file of episodes.
    count: float = 1

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.item_bytes

    @property
    def row_bytes(self) -> float:
        return math.prod(self._box) * self.item_bytes

    @property
    def pieces(self) -> float:
        """In how many places an average row lies."""
        widths = list(map(min, self.chunks or self.shape, self.shape))
        if self.filters or not self.patch:
            return self._chunks_touched
        # A patch is in one piece only along the last axis that it cuts, and those after it.
        cut = max((axis for axis, n in enumerate(self.patch) if n < widths[axis]), default=0)
        strips = math.prod(map(min, self.patch[:cut], widths))
        return self._chunks_touched * min(strips, self._pages_across(widths))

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

    @property
    def suffers(self) -> bool:
        """Whether repacking would make its patches more work."""
        return bool(self.patch) and self.gain < 1

    @property
    def badness(self) -> tuple[bool, bool, bool, float]:
        """One whose patches would suffer goes first, since repacking changes all shards alike."""
        return self.suffers, bool(self.problem), bool(self.nbytes), self.gain

    @property
    def problem(self) -> str | None:
        """What repacking would mend, if that is worth it."""
        if not self.curable or self.count * self.nbytes < _FEWEST_BYTES_THAT_MATTER:
            return None
        if self.has_foreign_filter and not self.suffers:
            return f"only h5py decodes its filters ({', '.join(self.filters)})"
        # `repack` goes by rows, so it must pay for those too.
        if min(self.gain, replace(self, patch=None).gain) < _GAIN_WORTH_REPACKING:
            return None
        sample = "patch" if self.patch else "row"
        if self.decodes_other_rows:
            cost = f"{self.cost_in_rows:,.0f} times its own size"
            return f"its chunks make one random {sample} decode {cost}"
        cause = "Fortran order scatters" if self.by_column else "its chunks scatter"
        return f"{cause} one {sample} over {self.pieces:,.0f} places in the file"

    def for_random_rows(self) -> Self:
        """Contiguous, or with filters, in chunks of a few whole rows."""
        return replace(self, chunks=self.row_chunks() if self.filters else None)

    def for_patches(self) -> tuple[Shape, float] | None:
        """Chunks like the patch, and how many times less work they make it, if that is worth it."""
        if not (self.patch and self.curable) or self.nbytes < _FEWEST_BYTES_THAT_MATTER:
            return None
        shapes = [
            tuple(map(min, (math.ceil(n * 2.0**power) for n in self.patch), self.shape))
            for power in range(-4, 20)
        ]
        large = (each for each in shapes if math.prod(each) * self.item_bytes >= PAGE_BYTES)
        work, chunks = min((replace(self, chunks=each)._work, each) for each in large)
        return (chunks, self._work / work) if self._work >= _GAIN_WORTH_REPACKING * work else None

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
    def _box(self) -> tuple[float, ...]:
        return self.patch or (self.span, *self.shape[1:])

    @property
    def _chunks_touched(self) -> float:
        if not self.chunks:
            return 1
        axes = zip(self.shape, self._box, self.chunks, strict=True)
        return math.prod(
            min(-(-size // width), 1 + max(0, n - 1) / width) for size, n, width in axes
        )

    def _pages_across(self, widths: list[int]) -> float:
        """Of the rows that a patch crosses in one chunk. Strips that share a page are one piece."""
        rows = min(self._box[0], widths[0])
        return max(1, rows * math.prod(widths[1:]) * self.item_bytes / PAGE_BYTES)

    @property
    def _work(self) -> float:
        return (self.cost_bytes if self.filters else self.row_bytes) + self.pieces * PAGE_BYTES


def names_of(filters: tuple[Filter, ...]) -> tuple[str, ...]:
    return tuple(_FILTER_NAMES.get(id, f"filter {id}") for id, _ in filters)


def tilings_of(reader: Reader[Any], rows: int) -> Iterator[Tiling]:
    """Of each array in each file behind `rows` rows. Data in memory and images have none."""
    span = reader.length / max(1, rows)
    if isinstance(reader, Stored):
        for layout in reader.layouts:
            names = tuple(_CODEC_NAMES.get(codec.name, codec.name) for codec in layout.codecs)
            yield Tiling(layout.shape, layout.dtype.itemsize, layout.chunks, names, span)
    elif isinstance(reader, HeapItems):
        yield from (replace(each, curable=False) for each in tilings_of(reader.base, rows))
    elif isinstance(reader, Fallback):
        with reader.opener() as dataset:
            filters = filters_of(dataset.get_create_plist())
        tiling = Tiling(reader.shape, reader.dtype.itemsize, reader.chunks, names_of(filters), span)
        is_foreign = not all(filter.codec() for filter in filters)
        yield replace(tiling, curable=not reader.dtype.hasobject, has_foreign_filter=is_foreign)
    elif isinstance(reader, Patches):
        patch = reader.shape[1:]
        for each in tilings_of(reader.base, reader.base.length):
            same_axes = len(each.shape) == len(patch)
            yield replace(each, patch=patch) if same_axes else replace(each, curable=False)
    elif isinstance(reader, Transposed):
        columns = max(1, reader.length), *(1,) * (len(reader.shape) - 1)
        yield Tiling(reader.shape, reader.dtype.itemsize, columns, by_column=True)
    elif isinstance(reader, Stacked | StackedArrays):
        for base in reader.bases:
            yield from (replace(t, span=t.span * span) for t in tilings_of(base, base.length))
    else:
        for base in reader.bases:
            yield from tilings_of(base, rows)


def layouts_of(source: Source[Any]) -> list[Layout]:
    stored = (storage for storage in source._storages() if isinstance(storage, Stored))
    return [layout for storage in stored for layout in storage.layouts]
