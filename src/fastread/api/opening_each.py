"""`open_each`: from paths and names to a source for each file or group."""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from fastread.api.opening import Names, checked_names, stored_names, with_recipes
from fastread.formats.checks import check_engine, warn_of_fallback
from fastread.formats.episodes import Episodes
from fastread.formats.format import Name, Options
from fastread.runtime.collection import without_collection
from fastread.runtime.engine import Engine
from fastread.runtime.progress import track
from fastread.runtime.warn import OneWarning
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.store.paths import Paths, StorageOptions, expand

if TYPE_CHECKING:
    from fastread.api.types import AnySource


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
    paths, name = expand(path, storage_options), checked_names(name)
    episodes = Episodes(paths[0], stored_names(name), groups, Options(engine, decode))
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


def _episode(episodes: Episodes, path: str, group: str, name: Names) -> Source[Any]:
    source = episodes.file(path).source(group, stored_names(name))
    return with_recipes(source, partial(_reopen, episodes, path, group), name)


def _reopen(episodes: Episodes, path: str, group: str, name: Names) -> Source[Any]:
    # Whoever made the pickle has been warned once. Here it would be once for each episode.
    with OneWarning(silent=True), closing(episodes.file(path)):
        return _episode(episodes, path, group, name)
