"""`open`: from paths and names to one source."""

import posixpath
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np

from fastread.formats import handles, registry
from fastread.formats.checks import check_engine, warn_of_fallback
from fastread.formats.format import Name, Options
from fastread.runtime.engine import Engine
from fastread.runtime.warn import OneWarning
from fastread.sources.array import Array
from fastread.sources.concat import check_joinable, concat, prepare_to_join
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.store.paths import Paths, StorageOptions, expand

if TYPE_CHECKING:
    from fastread.api.types import AnySource

Names: TypeAlias = Name | Mapping[str, str]


@overload
def open(
    path: np.memmap[Any, Any],
    name: None = None,
    *,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> Array: ...
@overload
def open(
    path: Paths,
    name: list[str] | tuple[str, ...] | Mapping[str, str],
    *,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> Table: ...
@overload
def open(
    path: Any,
    name: Name = None,
    *,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> "AnySource": ...
def open(
    path: Any,
    name: Names = None,
    *,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> Any:
    """Opens arrays or tables where they lie, for random reads.

    The format is told from the content: HDF5, netCDF-4, Zarr, .npy, .npz, safetensors, IDX,
    Parquet, Arrow, a ``save_to_disk`` folder, JSON Lines, Megatron's .idx or WebDataset's tar.
    No input file is written to. Indexes and unpacked copies go to the cache folder.

    Parameters
    ----------
    path : path, URL, glob, list of paths, h5py.Dataset, zarr.Array or numpy.memmap
        Several files are joined along the rows: a glob's in natural order, a list's as given.
    name : str, list of str or dict, optional
        An array; or a group, a list of names or a dict such as ``{"x": "train/images"}``, which
        give a `Table`. The dict's keys name the columns. A name with ``*`` stacks its matches in
        natural order, one row each. It may be left out where the file holds one array or has a
        main matrix, and for an .npz or a format of tables, which then gives all its columns.
    decode : bool
        Whether to apply netCDF's ``scale_factor`` and ``add_offset``, and turn ``_FillValue`` and
        ``missing_value`` into NaN, as xarray does.
    storage_options : dict, optional
        For a URL: keys, an endpoint or headers, as fsspec takes them. They are pickled too.
    engine : Engine, optional
        The threads and the cache to read with, if not the shared ones.

    Returns
    -------
    Array, Table, RaggedArray or SparseArray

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
        Once, if another library has to do some of the reading.

    Examples
    --------
    >>> table = fastread.open("shards/*.h5", ["x", "label"])
    >>> batch = table.take([5, 0, 121, 5])
    """
    check_engine(engine)
    options = Options(engine, decode)
    if not handles.is_handle(path):
        source = _open_files(expand(path, storage_options), checked_names(name), options)
    elif name is not None:
        raise TypeError(f"a {type(path).__name__} is one array, so it takes no name")
    elif isinstance(place := handles.resolve(path, options), Source):
        source = place
    else:
        source = _open_files([place[0]], place[1], options)
    warn_of_fallback(source)
    return source


def _open_files(paths: list[str], name: Names, options: Options) -> Source[Any]:
    stored_name = stored_names(name)
    shards: list[Source[Any]] = []
    with OneWarning(), closing(registry.opened(paths, options, stored_name)) as formats:
        for format in formats:
            shards.append(format.open(stored_name))
            if len(shards) == 1:  # whose attributes the result has
                format.load_attrs()
            if len(paths) > 1:
                prepare_to_join(shards[-1])
                check_joinable(shards[0], shards[-1])  # now, not after thousands more
        source = concat(shards) if len(shards) > 1 else shards[0]
    reopen = partial(open, paths, decode=options.decode, engine=options.engine)
    return with_recipes(source, reopen, name)


def stored_names(name: Names) -> Name:
    return list(dict.fromkeys(name.values())) if isinstance(name, Mapping) else name


def with_recipes(source: Source[Any], reopen: partial[Any], name: Names) -> Source[Any]:
    """`source` is what `stored_names` gives. ``reopen(name)`` gives the result again."""
    source = _reopenable(source, reopen, stored_names(name))
    if isinstance(name, Mapping) and isinstance(source, Table):
        renamed = source._with({column: source[stored] for column, stored in name.items()})
        return renamed._with_recipe(partial(reopen, name))
    return source


def _reopenable(source: Source[Any], reopen: partial[Any], name: Name) -> Source[Any]:
    """Gives each column its own recipe, so that its pickle opens no other column."""
    if isinstance(source, Table):
        group = name if isinstance(name, str) else ""
        source = source._with(
            {n: _reopenable(source[n], reopen, posixpath.join(group, n)) for n in source.columns}
        )
    return source._with_recipe(partial(reopen, name))


def checked_names(name: Any) -> Names:
    """A private copy, of plain strings and not NumPy's."""
    if name is None or isinstance(name, str):
        return name
    columns = list(name) if isinstance(name, Iterable) else [name]
    stored = list(name.values()) if isinstance(name, Mapping) else []
    if not all(isinstance(each, str) for each in columns + stored):
        raise TypeError(f"name must be a string, or a list or dict of strings, not {name!r}")
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"a list of names must hold at least one, and none twice: {columns}")
    columns = list(map(str, columns))
    return dict(zip(columns, map(str, stored), strict=True)) if stored else columns
