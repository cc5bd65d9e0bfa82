"""The stored arrays behind a source, and whether their layout is a problem."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from fastread import _core
from fastread.cli.tiling import Tiling
from fastread.formats.hdf5.filters import filters_of
from fastread.readers.fallback import Fallback
from fastread.readers.layout import Layout
from fastread.readers.reader import Reader
from fastread.readers.stacked import Stacked, StackedArrays
from fastread.readers.stored import Stored
from fastread.readers.views import Transposed
from fastread.readers.whole_files import WholeFiles
from fastread.sources.source import Source

# A smaller gain is not worth a second copy of the data.
_GAIN_WORTH_REPACKING = 4
# A smaller array stays in any cache, however it is laid out.
_FEWEST_BYTES_THAT_MATTER = 1 << 20


@dataclass(frozen=True)
class Part:
    """One array in one file."""

    tiling: Tiling
    #: Whether rewriting it changes how it is read. Only h5py ever reads variable-length data.
    curable: bool = True
    #: Whether it is a .npy in Fortran order.
    by_column: bool = False

    @property
    def has_foreign_filter(self) -> bool:
        return not all(_core.is_supported_filter(*filter) for filter in self.tiling.filters)

    @property
    def is_problem(self) -> bool:
        slow = self.tiling.gain >= _GAIN_WORTH_REPACKING or self.has_foreign_filter
        return slow and self.curable and self.tiling.nbytes >= _FEWEST_BYTES_THAT_MATTER

    @property
    def problem(self) -> str:
        """What is wrong, if it `is_problem`."""
        tiling = self.tiling
        if self.has_foreign_filter:
            return f"only h5py decodes its filters ({', '.join(tiling.filter_names)})"
        if tiling.decodes_other_rows:
            cost = f"{tiling.cost_in_rows:,.0f} times its own size"
            return f"its chunks make one random row decode {cost}"
        cause = "Fortran order scatters" if self.by_column else "its chunks scatter"
        return f"{cause} one row over {tiling.pieces:,.0f} places in the file"


def parts_of(source: Source[Any]) -> list[Part]:
    """There are none for data in memory, or for images."""
    return list(_parts(source._reader, len(source)))


def layouts_of(source: Source[Any]) -> list[Layout]:
    stored = (storage for storage in source._storages() if isinstance(storage, Stored))
    return [layout for storage in stored for layout in storage.layouts]


def image_files_of(table: Source[Any]) -> WholeFiles:
    return next(storage for storage in table._storages() if isinstance(storage, WholeFiles))


def _parts(reader: Reader[Any], rows: int) -> Iterator[Part]:
    span = reader.length / max(1, rows)
    if isinstance(reader, Stored):
        for layout in reader.layouts:
            item_bytes = layout.dtype.itemsize
            yield Part(Tiling(layout.shape, item_bytes, layout.chunks, layout.filters, span))
    elif isinstance(reader, Fallback):
        with reader.opener() as dataset:
            filters = filters_of(dataset.get_create_plist())
        tiling = Tiling(reader.shape, reader.dtype.itemsize, reader.chunks, filters, span)
        yield Part(tiling, curable=not reader.dtype.hasobject)
    elif isinstance(reader, Transposed):
        columns = max(1, reader.length), *(1,) * (len(reader.shape) - 1)
        yield Part(Tiling(reader.shape, reader.dtype.itemsize, columns), by_column=True)
    elif isinstance(reader, Stacked | StackedArrays):
        for base in reader.bases:
            for part in _parts(base, base.length):
                yield replace(part, tiling=replace(part.tiling, span=part.tiling.span * span))
    else:
        for base in reader.bases:
            yield from _parts(base, rows)
