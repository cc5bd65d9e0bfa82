"""The functions that open arrays in files: `open`, `open_raw` and `take`."""

import operator
import os
import posixpath
import sys
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastread._errors import FallbackWarning
from fastread.formats import raw
from fastread.formats.checks import check_engine
from fastread.formats.conventions.packing import with_packing
from fastread.formats.detect import open_container
from fastread.formats.named import Name, source_in
from fastread.readers.stored import Stored
from fastread.runtime.engine import Engine
from fastread.runtime.progress import track
from fastread.runtime.warn import warn
from fastread.sources.array import Array, as_array
from fastread.sources.concat import concat
from fastread.sources.source import Source, innermost_open_source
from fastread.sources.table import Table
from fastread.store.paths import Paths, blob_at, expand, label_of

_NOT_GIVEN: Any = object()


def open(
    path: Any, name: Name = None, *, decode: bool = False, engine: Engine | None = None
) -> Any:
    """Opens arrays in HDF5, netCDF-4, .npy, .npz, safetensors or IDX files, for random reads.

    The format is told from the content. Only metadata is read, and no file is written to.

    Parameters
    ----------
    path : path, glob, list of paths, h5py.Dataset or numpy.memmap
        Several files are joined along the rows: a glob's in natural order, a list's as given.
    name : str or list of str, optional
        An array; or a group or a list of names, which give a `Table`. A name with ``*`` stacks
        its matches in natural order, one row each. It may be left out where the file holds one
        array or has a main matrix, and for an .npz, whose members are then the columns.
    decode : bool
        Whether to apply netCDF's ``scale_factor`` and ``add_offset``, and turn ``_FillValue`` and
        ``missing_value`` into NaN, as xarray does.
    engine : Engine, optional
        The threads and the cache to read with, if not the shared ones.

    Returns
    -------
    Array, Table or SparseArray

    Raises
    ------
    FileNotFoundError
        If there is no such file, or the glob matches nothing.
    KeyError
        If there is no such name. The message lists what the file holds.
    ValueError
        If the format is another, the array is a scalar, or files or columns don't fit together.
    CorruptDataError
        If the metadata is damaged or the file is cut short.

    Warns
    -----
    FallbackWarning
        Once, if h5py has to do some of the reading.

    Examples
    --------
    >>> table = fastread.open("shards/*.h5", ["x", "label"])
    >>> batch = table.take([5, 0, 121, 5])
    """
    check_engine(engine)
    source: Source[Any]
    # `numpy.asarray` makes a plain array of a memmap; an array of strings is a list of paths.
    is_view = isinstance(path, np.ndarray) and path.dtype.kind not in "OSTU"
    if is_view or isinstance(path, np.memmap) or _is_h5py(path, "Dataset"):
        if name is not None:
            raise TypeError(f"a {type(path).__name__} is one array, so it takes no name")
        if isinstance(path, np.ndarray):
            return _open_window(raw.window_of(path), engine)
        source = _open_dataset(path, decode, engine)
    elif _is_h5py(path, "Group"):
        raise TypeError("give one of the h5py group's datasets, or its file's path and its name")
    else:
        source = _open_files(expand(path), _checked_name(name), decode, engine)
    _warn_of_fallback(source)
    return source


def open_raw(
    path: Paths,
    dtype: DTypeLike,
    row_shape: int | Sequence[int] = (),
    *,
    offset: int = 0,
    engine: Engine | None = None,
) -> Array:
    """Opens binary files that are rows of one dtype end to end, as `ndarray.tofile` writes them.

    Parameters
    ----------
    path : path, glob or list of paths
        Several files are joined along the rows: a glob's in natural order, a list's as given.
    dtype : dtype
        Of any fixed size. Give the byte order if it is not this machine's, as in ``">u2"``.
    row_shape : int or sequence of int
        The shape of one row. The number of rows follows from the file's size.
    offset : int
        Bytes to skip at the start of each file.
    engine : Engine, optional
        The threads and the cache to read with, if not the shared ones.

    Raises
    ------
    ValueError
        If a file does not hold a whole number of rows, or the files are all empty.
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

    paths, layouts = expand(path), []
    with track("opening files", len(paths)) as advance:
        for each in paths:
            layouts.append(raw.raw_layout(blob_at(each), dtype, row_shape, offset))
            advance()
    label = label_of(paths)
    if not any(layout.file.size for layout in layouts):
        raise ValueError(f"{label} {'is' if len(paths) == 1 else 'are'} empty")
    recipe = partial(open_raw, paths, dtype, row_shape, offset=offset, engine=engine)
    return Array(Stored(layouts, engine), label)._remember(recipe)


def take(
    source: Any = _NOT_GIVEN,
    indices: Any = _NOT_GIVEN,
    axis: int = 0,
    out: Any = None,
    *,
    name: Name = None,
) -> Any:
    """Reads the rows at `indices`, in that order, as `numpy.take` does on axis 0.

    ``take(indices)`` reads from the innermost open ``with fastread.open(...)`` block.

    Parameters
    ----------
    source : source, or anything that `open` takes as its path
        A path is opened and closed by each call. To read many batches, open it once.
    indices : sequence, array or CPU tensor of integers
        May be unsorted, repeated, negative or empty.
    axis : int
        Other than 0 for an `Array` only.
    out : numpy.ndarray or dict, optional
        Receives the result: an array for an `Array`, a dict of arrays for a `Table`.
    name : str or list of str, optional
        With a path, what to read in it, as for `open`.
    """
    if indices is _NOT_GIVEN:
        source, indices = _NOT_GIVEN, source
    if indices is _NOT_GIVEN or isinstance(indices, Source | str | os.PathLike):
        raise TypeError("take needs indices: take(source, indices), or take(indices) in a block")
    if source is _NOT_GIVEN and (source := innermost_open_source()) is None:
        raise ValueError(
            "take(indices) reads from the innermost `with fastread.open(...)` block, and this "
            "thread is in none; use take(source, indices)"
        )
    if isinstance(source, np.memmap) or not hasattr(source, "take"):
        with open(source, name) as opened:
            return opened.take(indices, axis, out)
    if name is not None:
        raise TypeError(f"name goes with a path, not with a {type(source).__name__}")
    if isinstance(source, np.ndarray):  # whose own `take` would flatten it
        source = as_array(source, "source")
    if axis == 0 and out is None:  # all that a user's own source has to offer
        return source.take(indices)
    return source.take(indices, axis, out)


def _open_files(paths: list[str], name: Name, decode: bool, engine: Engine | None) -> Source[Any]:
    passed: set[Hashable] = set()

    def open_one(path: str) -> Source[Any]:
        with open_container(blob_at(path), engine, passed) as container:
            return source_in(container, name, decode)

    if len(paths) == 1:
        source = open_one(paths[0])
    else:
        shards = []
        with track("opening files", len(paths)) as advance:
            for path in paths:
                shards.append(open_one(path))
                shards[0]._check_joinable(shards[-1])  # now, not after thousands more
                advance()
        source = concat(shards)
    _remember(source, partial(open, paths, decode=decode, engine=engine), name)
    return source


def _remember(source: Source[Any], reopen: partial[Any], name: Name) -> None:
    """Gives each column its own recipe, so that its pickle opens no other column."""
    if isinstance(source, Table):
        group = name if isinstance(name, str) else ""
        for column in source.columns:
            _remember(source[column], reopen, posixpath.join(group, column))
    source._remember(partial(reopen, name))


def _open_dataset(dataset: Any, decode: bool, engine: Engine | None) -> Source[Any]:
    from fastread.formats.hdf5.container import borrow
    from fastread.formats.hdf5.files import locate

    if place := locate(dataset):
        path, name = place
        return _open_files([path], name, decode, engine)
    return with_packing(borrow(dataset), decode)


def _open_window(window: raw.Window, engine: Engine | None) -> Array:
    array = Array(raw.window_reader(window, engine), window.path)
    return array._remember(partial(_open_window, window, engine))


def _is_h5py(value: object, kind: str) -> bool:
    """Whoever has one of h5py's objects has imported it; others need not wait for that."""
    return isinstance(value, getattr(sys.modules.get("h5py"), kind, ()))


def _checked_name(name: Any) -> Name:
    if name is None or isinstance(name, str):
        return name
    names = list(name) if isinstance(name, Iterable) else [name]
    if not all(isinstance(each, str) for each in names):
        raise TypeError(f"name must be a string or a list of strings, not {name!r}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"a list of names must hold at least one, and none twice: {names}")
    return list(map(str, names))  # not NumPy's strings


def _warn_of_fallback(source: Source[Any]) -> None:
    slow: list[Any] = [storage for storage in source._storages() if storage.fallback_reason]
    if not slow:
        return
    others = f" The same goes for {len(slow) - 1} more of its datasets." if len(slow) > 1 else ""
    message = f"{slow[0].label} is read through h5py, which is slower: {slow[0].fallback_reason}."
    warn(message + others, FallbackWarning)
