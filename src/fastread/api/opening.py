"""`open` and `open_each`: from paths and names to sources that can be pickled."""

import posixpath
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np

from fastread._errors import FallbackWarning
from fastread.formats import handles, registry
from fastread.formats.episodes import Episodes
from fastread.formats.format import Name, Options, check_engine
from fastread.runtime.collection import without_collection
from fastread.runtime.engine import Engine
from fastread.runtime.progress import track
from fastread.runtime.warn import OneWarning, warn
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
        source = _open_files(expand(path, storage_options), _checked_names(name), options)
    elif name is not None:
        raise TypeError(f"a {type(path).__name__} is one array, so it takes no name")
    elif isinstance(place := handles.resolve(path, options), Source):
        source = place
    else:
        source = _open_files([place[0]], place[1], options)
    warn_of_fallback(source)
    return source


@overload
def open_each(  # type: ignore[overload-overlap]  # a list is invariant
    path: Paths,
    name: list[str] | tuple[str, ...] | Mapping[str, str],
    *,
    groups: str | None = None,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> list[Table]: ...
@overload
def open_each(
    path: Paths,
    name: Name = None,
    *,
    groups: str | None = None,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> "list[AnySource]": ...
def open_each(
    path: Paths,
    name: Names = None,
    *,
    groups: str | None = None,
    decode: bool = False,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> list[Any]:
    """Opens a source for each file, or for each matching group, where `open` would join them.

    Where HDF5's arrays lie is kept in the cache folder, so that the next opening is quicker. The
    other options and the errors are `open`'s, and each kind of warning is given once.

    Parameters
    ----------
    path : path, URL, glob or list of paths
        A glob's files come in natural order, a list's as given.
    name : str, list of str or dict, optional
        As for `open`. With `groups` it is relative to each group, and left out it means the group.
    groups : str, optional
        A pattern such as ``"data/*"``. Its matches in each file come in natural order.

    Examples
    --------
    >>> episodes = fastread.open_each("lift.hdf5", ["obs/image", "actions"], groups="data/*")
    >>> samples = fastread.windows(episodes, {"obs/image": [-1, 0], "actions": range(16)})
    """
    check_engine(engine)
    if groups is not None and not (isinstance(groups, str) and groups.strip("/")):
        raise TypeError(f'groups must be a pattern such as "data/*", not {groups!r}')
    paths, name = expand(path, storage_options), _checked_names(name)
    episodes = Episodes(paths[0], _stored_names(name), groups, Options(engine, decode))
    sources = []
    # One file shows the progress of its groups.
    progress = track("opening files", len(paths)) if paths[1:] else nullcontext()
    # All that is made here is kept. Searching it for garbage would take a third of the time.
    with OneWarning(), without_collection(), progress as advance:
        for each, file in episodes.files(paths):
            with closing(file):
                sources += [_episode(episodes, each, group, name) for group in file.index.groups]
            if advance:
                advance()
    episodes.finish()
    warn_of_fallback(*sources)
    return sources


def _open_files(paths: list[str], name: Names, options: Options) -> Source[Any]:
    stored_name = _stored_names(name)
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
    return _with_recipes(source, reopen, name)


def _episode(episodes: Episodes, path: str, group: str, name: Names) -> Source[Any]:
    source = episodes.file(path).source(group, _stored_names(name))
    return _with_recipes(source, partial(_reopen, episodes, path, group), name)


def _reopen(episodes: Episodes, path: str, group: str, name: Names) -> Source[Any]:
    # Whoever made the pickle has been warned once. Here it would be once for each episode.
    with OneWarning(silent=True), closing(episodes.file(path)):
        return _episode(episodes, path, group, name)


def _stored_names(name: Names) -> Name:
    return list(dict.fromkeys(name.values())) if isinstance(name, Mapping) else name


def _with_recipes(source: Source[Any], reopen: partial[Any], name: Names) -> Source[Any]:
    """`source` is what `_stored_names` gives. ``reopen(name)`` gives the result again."""
    source = _reopenable(source, reopen, _stored_names(name))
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


def _checked_names(name: Any) -> Names:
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


def warn_of_fallback(*sources: Source[Any]) -> None:
    slow: list[Any] = [s for source in sources for s in source._storages() if s.fallback_reason]
    if not slow:
        return
    library, reason = slow[0].fallback_library, slow[0].fallback_reason
    parts = "datasets" if library == "h5py" else "columns"
    others = f" The same goes for {len(slow) - 1} more of its {parts}." if len(slow) > 1 else ""
    message = f"{slow[0].label} is read through {library}, which is slower: {reason}."
    warn(message + others, FallbackWarning)
