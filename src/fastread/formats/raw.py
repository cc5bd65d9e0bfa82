"""Values without a header: raw files, and whatever a `numpy.memmap` shows of one."""

import math
import mmap
import operator
import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.formats.container import check_rank
from fastread.formats.format import check_engine
from fastread.readers.batch import Batch, Indices
from fastread.readers.layout import Layout
from fastread.readers.outputs import Shape, empty
from fastread.readers.reader import ArrayReader, WholeRowReader
from fastread.readers.stored import Stored
from fastread.readers.views import Transposed
from fastread.runtime import system
from fastread.runtime.engine import Engine
from fastread.runtime.progress import track
from fastread.runtime.warn import warn_about
from fastread.sources.array import Array
from fastread.store.blob import Blob
from fastread.store.local import LOCAL, absolute
from fastread.store.paths import Paths, StorageOptions, blob_at, expand, label_of, map_blobs

# Files that are taken for raw values, though they are not.
_HEADERS = {
    signatures.NPY: "a .npy header; use fastread.open",
    signatures.HDF5: "an HDF5 header; use fastread.open",
    b"MMIDIDX": "Megatron's index; use fastread.open",
    b"version https://git-lfs": "a Git LFS pointer; fetch the data with `git lfs pull`",
    (20240520).to_bytes(4, "little"): "the header of llm.c's token files; give offset=1024",
}


class Window(NamedTuple):
    """An array in a file, given as NumPy gives one in memory. `offset` is its first item's."""

    path: str
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]


def open_raw(
    path: Paths,
    dtype: DTypeLike,
    row_shape: int | Sequence[int] = (),
    *,
    offset: int = 0,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> Array:
    """Opens binary files that are rows of one dtype end to end, as `ndarray.tofile` writes them.

    Parameters
    ----------
    path : path, URL, glob or list of paths
        Several files are joined along the rows: a glob's in natural order, a list's as given.
    dtype : dtype
        Of any fixed size. Give the byte order if it is not this machine's, as in ``">u2"``.
    row_shape : int or sequence of int
        The shape of one row. The number of rows follows from the file's size.
    offset : int
        Bytes to skip at the start of each file.
    storage_options : dict, optional
        For a URL: keys, an endpoint or headers, as fsspec takes them. They are pickled too.
    engine : Engine, optional
        The threads and the cache to read with, if not the shared ones.

    Raises
    ------
    ValueError
        If a file does not hold a whole number of rows, or the files are all empty.

    Warns
    -----
    DataWarning
        If the first file starts with a known header, unless there is an `offset` or one-byte items.
    """
    check_engine(engine)
    dtype, offset = np.dtype(dtype), operator.index(offset)
    sizes = row_shape if isinstance(row_shape, Iterable) else (row_shape,)
    row_shape = tuple(map(operator.index, sizes))
    if dtype.hasobject or not dtype.itemsize:
        raise ValueError(f"dtype must be of a fixed size and hold no objects, not {dtype!r}")
    if any(size < 1 for size in row_shape + dtype.shape):
        raise ValueError(f"row_shape must be of positive sizes, not {row_shape + dtype.shape}")
    if offset < 0:
        raise ValueError(f"offset must not be negative, but is {offset}")

    def layout_at(path: str) -> Layout:
        advance()
        return _layout(blob_at(path), dtype, row_shape, offset)

    paths = expand(path, storage_options)
    with track("opening files", len(paths)) as advance:
        layouts = map_blobs(layout_at, paths)
    label = label_of(paths)
    if not any(layout.file.size for layout in layouts):
        raise ValueError(f"{label} {'is' if len(paths) == 1 else 'are'} empty")
    if not offset and dtype.itemsize > 1:  # any file may be wanted as plain bytes
        _warn_of_header(layouts[0].file)
    recipe = partial(open_raw, paths, dtype, row_shape, offset=offset, engine=engine)
    return Array(Stored(layouts, engine), label)._with_recipe(recipe)


def _warn_of_header(blob: Blob) -> None:
    start = blob.read(0, max(map(len, _HEADERS)))
    for header, what in _HEADERS.items():
        if start.startswith(header):
            warn_about("header", f"{blob.name} is read as raw values, but starts with {what}.")


def _layout(blob: Blob, dtype: np.dtype[Any], row_shape: Shape, offset: int) -> Layout:
    """All of the file after `offset`, as rows. An array dtype becomes further axes."""
    item = np.empty(0, dtype)
    row_shape, path = row_shape + item.shape[1:], blob.name
    check_rank((1, *row_shape), path)
    if offset > blob.size:
        raise ValueError(f"offset {offset:,} is past the end of {path}, at {blob.size:,}")
    length, rest = divmod(blob.size - offset, math.prod(row_shape) * item.itemsize)
    if rest:
        raise ValueError(
            f"{path} does not hold whole rows of shape {row_shape} and dtype {item.dtype}: "
            f"{rest:,} bytes are left after {length:,} rows. It may be cut short, or need an offset"
        )
    return Layout.contiguous(blob, "", (length, *row_shape), item.dtype, offset)


def window_of(view: NDArray[Any]) -> Window:
    """Where a memmap, or any view of one, lies in its file."""
    whole: Any = view
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not isinstance(whole.base, mmap.mmap) or not getattr(whole, "filename", None):
        raise ValueError(
            "this array is in memory, or a copy of a numpy.memmap; it has no named file"
        )
    path = absolute(os.fsdecode(whole.filename))
    if whole.mode == "c":
        raise ValueError(f"{path} is mapped copy-on-write, so the file may hold other values")
    if not view.ndim:
        raise ValueError(f"this numpy.memmap of {path} is a scalar, so it has no rows to read")
    if system.maps_deleted_file(whole.ctypes.data):
        raise ValueError(f"{path} has been deleted or replaced since it was mapped")
    # A view's own `offset` is that of the whole.
    offset = whole.offset + view.ctypes.data - whole.ctypes.data
    return Window(path, offset, view.shape, view.strides, view.dtype)


def open_window(window: Window, engine: Engine | None) -> Array:
    array = Array(_window_reader(window, engine), window.path)
    return array._with_recipe(partial(open_window, window, engine))


def _window_reader(window: Window, engine: Engine | None) -> ArrayReader:
    path, offset, shape, strides, dtype = window
    check_rank(shape, path)
    blob, is_empty = LOCAL.blob(path), 0 in shape
    if not is_empty and offset + _reach(shape, strides)[1] + dtype.itemsize > blob.size:
        raise CorruptDataError("the file is cut short", path, offset=blob.size)
    if is_empty or _is_contiguous(window):
        return Stored([Layout.contiguous(blob, "", shape, dtype, offset)], engine)
    flipped = window._replace(shape=shape[::-1], strides=strides[::-1])
    if _is_contiguous(flipped) or abs(strides[0]) < abs(strides[-1]):
        return Transposed(_window_reader(flipped, engine))
    file = Layout.contiguous(blob, "", (blob.size,), np.dtype(np.uint8), 0)
    return _Strided(Stored([file], engine), window)


class _Strided(WholeRowReader):
    """Reads each row from its lowest byte to its highest, and picks its items out of that."""

    def __init__(self, file: Stored, window: Window) -> None:
        super().__init__(window.shape, window.dtype)
        self.bases = (file,)
        self._file = file
        self._window = window

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        _, offset, shape, strides, dtype = self._window
        low, high = _reach(shape[1:], strides[1:])
        span = high - low + dtype.itemsize
        spans = empty((len(rows), span), np.dtype(np.uint8))
        firsts = offset + low + rows * strides[0]
        self._file.fill_rows(batch, firsts, np.full(len(rows), span, np.int64), spans)
        items = np.ndarray((len(rows), *shape[1:]), dtype, spans, -low, (span, *strides[1:]))
        batch.then(lambda: np.copyto(out.reshape(items.shape), items))


def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The offsets of the lowest and the highest item, from the first."""
    lasts = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(0, last) for last in lasts), sum(max(0, last) for last in lasts)


def _is_contiguous(window: Window) -> bool:
    expected = window.dtype.itemsize
    for size, stride in zip(window.shape[::-1], window.strides[::-1], strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True
