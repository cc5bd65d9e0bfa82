"""The usual ways to read the same rows: h5py, a NumPy memmap, or plain Python for images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from fastread.cli.bench.timing import Opener, Read
from fastread.formats.hdf5.filters import import_plugins
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.layout import Layout
from fastread.readers.ragged import Ranges
from fastread.readers.reader import Reader
from fastread.readers.sparse import SparseRows
from fastread.readers.stored import Stored
from fastread.readers.views import Patches
from fastread.sources.table import Together
from fastread.store.blob import Blob
from fastread.store.local import LOCAL

_Way = Callable[[Any, Indices], Any]
_Arrays = dict[Layout, Any]


class _Column(NamedTuple):
    """Shards of one array. With `bounds`, a row is the range from a start to a stop."""

    layouts: Sequence[Layout]
    bounds: tuple[Indices, Indices] | None = None


def peers_for(reader: Reader[Any], is_hdf5: bool) -> tuple[str, list[Opener]]:
    """A peer's name and its ways to read, of which the faster counts. There may be none."""
    by_patch: list[_Way] = []
    if isinstance(reader, Patches):
        by_patch, reader = [partial(_by_patch, reader)], reader.base
    columns = list(_columns(reader))
    arrays = [column for column in columns if column]
    layouts = [layout for column in arrays for layout in column.layouts]
    if not columns or None in columns or any(each.file.store is not LOCAL for each in layouts):
        return "", []
    if by_patch and len(layouts) > 1:  # a patch may cross the files' borders
        return "", []
    if not is_hdf5 and not any(layout.chunks for layout in layouts):
        ways = by_patch or [lambda array, rows: array.take(rows, axis=0)]
        return "memmap", [partial(_opened, arrays, _mappings, way) for way in ways]
    if not is_hdf5:
        return "", []
    import_plugins()
    with _datasets(layouts) as datasets:
        # Not so for a gap in a virtual dataset, or for a dataset that is one row of a stack.
        if any(d.shape + d.dtype.shape != each.shape for each, d in datasets.items()):
            return "", []
    return "h5py", [
        partial(_opened, arrays, _datasets, way) for way in by_patch or (_by_loop, _by_list)
    ]


def peers_for_images(files: Sequence[Blob]) -> tuple[str, list[Opener]]:
    def read(rows: Indices) -> list[bytes]:
        return [Path(files[row].path).read_bytes() for row in rows]

    return "open().read()", [lambda: nullcontext(read)] if files and files[0].is_file else []


def _columns(reader: Reader[Any]) -> Iterator[_Column | None]:
    """None stands for a column that has no plain equivalent."""
    if isinstance(reader, Stored):
        yield _Column(reader.layouts)
    elif isinstance(reader, Ranges | SparseRows):
        for base in reader.bases:
            bounds = reader.starts, reader.stops
            yield _Column(base.layouts, bounds) if isinstance(base, Stored) else None
    elif isinstance(reader, Together):
        for base in reader.bases:
            yield from _columns(base)
    elif any(reader.storages()):
        yield None


@contextmanager
def _datasets(layouts: list[Layout]) -> Iterator[_Arrays]:
    with ExitStack() as stack:
        paths = {layout.file.path for layout in layouts}
        # Without its chunk cache, as fastread is timed: batches are read more than once.
        files = {path: stack.enter_context(h5py.File(path, rdcc_nbytes=0)) for path in paths}
        yield {layout: files[layout.file.path][layout.name] for layout in layouts}


@contextmanager
def _mappings(layouts: list[Layout]) -> Iterator[_Arrays]:
    def mapped(layout: Layout) -> Any:
        offset = layout.file.start + int(layout.table["offset"][0])
        return np.asarray(np.memmap(layout.file.path, layout.dtype, "r", offset, layout.shape))

    yield {layout: mapped(layout) if layout.shape[0] else None for layout in layouts}


@contextmanager
def _opened(
    columns: list[_Column],
    open_all: Callable[[list[Layout]], AbstractContextManager[_Arrays]],
    way: _Way,
) -> Iterator[Read]:
    firsts = [offsets_of(np.array([each.shape[0] for each in c.layouts])) for c in columns]
    with open_all([layout for column in columns for layout in column.layouts]) as opened:
        arrays = [[opened[layout] for layout in column.layouts] for column in columns]
        opened.clear()
        yield lambda rows: [
            _read(shards, starts, column, rows, way)
            for shards, starts, column in zip(arrays, firsts, columns, strict=True)
        ]
        arrays.clear()  # pages can't be evicted while they are mapped


def _read(shards: list[Any], firsts: Indices, column: _Column, rows: Indices, way: _Way) -> Any:
    if column.bounds:
        starts, stops = (bound[np.sort(rows)] for bound in column.bounds)
        starts, stops = starts[stops > starts], stops[stops > starts]
        numbers = np.searchsorted(firsts, starts, side="right") - 1
        ranges = zip(numbers, starts - firsts[numbers], stops - firsts[numbers], strict=True)
        return [np.array(shards[number][start:stop]) for number, start, stop in ranges]
    if len(shards) == 1:
        return way(shards[0], rows)
    numbers = np.searchsorted(firsts, rows, side="right") - 1
    return [way(shards[n], rows[numbers == n] - firsts[n]) for n in np.unique(numbers)]


def _by_patch(patches: Patches, dataset: Any, rows: Indices) -> Any:
    batch = np.empty((len(rows), *patches.shape[1:]), dataset.dtype)
    starts = patches.corners(rows)
    for place in np.argsort(rows).tolist():
        batch[place] = dataset[*map(slice, starts[place], starts[place] + batch.shape[1:])]
    return batch


def _by_list(dataset: Any, rows: Indices) -> Any:
    distinct, places = np.unique(rows, return_inverse=True)
    return dataset[distinct][places]


def _by_loop(dataset: Any, rows: Indices) -> Any:
    batch = np.empty((len(rows), *dataset.shape[1:]), dataset.dtype)
    for place in np.argsort(rows).tolist():
        batch[place] = dataset[rows[place]]
    return batch
