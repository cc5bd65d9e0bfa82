"""The arrays that a subject holds, each described from its metadata."""

import posixpath
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from operator import le
from pathlib import Path
from typing import Any

from fastread.cli.row_sizes import block_bytes, row_bytes_of, value_bytes
from fastread.cli.subject import Subject
from fastread.cli.text import explain
from fastread.cli.tiling import PAGE_BYTES, Tiling, layouts_of, tilings_of
from fastread.formats import registry
from fastread.formats.format import UNREADABLE, Contents, Format, Item, Options
from fastread.readers.outputs import Shape
from fastread.readers.reader import RowCost
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray
from fastread.sources.table import Table
from fastread.store import cache_folder

# A layout in which a row costs more times its size than this does not suit random rows.
_COSTLY_ROW_RATIO = 4


@dataclass(frozen=True)
class Entry:
    """One array or column. In `shape`, None stands for a length that varies."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str | None = None
    layout: str | None = None
    native: bool = False
    #: Why it is not native, or `open` can't read it at all.
    reason: str | None = None
    row_bytes: float = 0
    cost_bytes: float = 0
    #: Of the arrays and shards behind it, the one whose layout is the least suited to rows.
    worst: Tiling | None = None
    #: Of a column that has no tiling.
    cost: RowCost | None = None
    is_readable: bool = True
    #: Whether the shape of its rows differs from file to file, so that only `open_each` reads it.
    is_uneven: bool = False

    @property
    def filters(self) -> tuple[str, ...]:
        return self.worst.filters if self.worst else self.cost.codecs if self.cost else ()

    @property
    def cost_ratio(self) -> float | None:
        return self.cost_bytes / self.row_bytes if self.row_bytes and self.cost_bytes else None

    @property
    def is_costly(self) -> bool:
        if self.cost:
            return self.cost_bytes > _COSTLY_ROW_RATIO * max(self.row_bytes, PAGE_BYTES)
        return bool(self.worst and (self.worst.problem or self.worst.for_patches()))

    @property
    def nbytes(self) -> float:
        if self.worst and self.worst.patch:
            return self.worst.nbytes / self.worst.shape[0] * (self.shape[0] or 0)
        return self.row_bytes * (self.shape[0] or 0 if self.shape else 0)


@dataclass(frozen=True)
class Description:
    entries: list[Entry]
    attributes: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: These two are as in `Contents`.
    file_sizes: Sequence[int] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    #: Whether `open` takes the subject's name, or needs none.
    opens_as_named: bool = False


def contents_of(subject: Subject) -> Description:
    if subject.format == "raw":
        return Description(list(_entries("", replace(subject, patch=None).open(), subject.patch)))
    if own := subject.own_format:
        format = registry.open_own(own, subject.paths, Options())
        return _description(format.contents(subject.name), subject.patch)

    shards: dict[str, Description] = {}
    with closing(registry.opened(subject.paths, Options())) as formats:
        for format in formats:
            contents, is_named = _named(format, subject.name)
            opens = is_named and not shards and (bool(subject.name) or _opens(format))
            shards[format.label] = _description(contents, subject.patch, opens)
    first = next(iter(shards.values()))
    if subject.format != "HDF5" and any(entry.layout == "unpacked" for entry in first.entries):
        first.notes.append(f"What is compressed is read from a copy in {cache_folder.folder()}.")
    if len(shards) == 1:
        return first
    by_name: dict[str, dict[str, Entry]] = defaultdict(dict)
    for path, shard in shards.items():
        for entry in shard.entries:
            by_name[entry.name][path] = entry
    return replace(first, entries=[_joined(each, list(shards)) for each in by_name.values()])


def folded(name: str, alike: Collection[Entry]) -> Entry:
    """The one that is the least fit to read, standing for all. None marks the sizes that vary."""
    worst = max(alike, key=lambda e: (not e.native, e.worst.badness if e.worst else ()))
    sizes = zip(*(entry.shape for entry in alike), strict=False)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in sizes)
    tiling = worst.worst
    if tiling and tiling.nbytes:  # many small arrays or shards matter as much as one large one
        tiling = replace(tiling, count=max(1, sum(e.nbytes for e in alike) / tiling.nbytes))
    return replace(worst, name=name, shape=shape, worst=tiling)


def _named(format: Format, name: str | None) -> tuple[Contents, bool]:
    """What `name` gives. If it is no source, as episodes are not, the arrays under it and False."""
    try:
        return format.contents(name), True
    except (ValueError, KeyError):
        pattern = (name or "").strip("/")
        patterns = pattern, posixpath.join(pattern, "*")
        names = {each for each in format.names() if any(fnmatchcase(each, p) for p in patterns)}
        if name is None or not names - {pattern}:
            raise
    whole = format.contents()
    return whole._replace(items=[item for item in whole.items if item.name in names]), False


def _opens(format: Format) -> bool:
    with suppress(*UNREADABLE), warnings.catch_warnings(action="ignore"):
        format.open(None)
        return True
    return False


def _description(contents: Contents, patch: Shape | None, opens: bool = False) -> Description:
    entries = [entry for item in contents.items for entry in _described(item, patch)]
    whys = dict.fromkeys(entry.cost.why for entry in entries if entry.cost and entry.cost.why)
    attributes = {_as_text(name): _as_text(value) for name, value in contents.attrs.items()}
    notes = [*contents.notes, *whys]
    return Description(entries, attributes, notes, contents.file_sizes, contents.keywords, opens)


def _described(item: Item, patch: Shape | None) -> list[Entry]:
    """One array that can't be read spoils no other."""
    if item.error:
        return [Entry(item.name, item.shape, reason=explain(item.error), is_readable=False)]
    if item.source is None:
        return [Entry(item.name, (), item.dtype, "scalar", native=True)]
    try:
        return list(_entries(item.name, item.source, patch))
    except UNREADABLE as error:
        return _described(item._replace(error=error), patch)


def _entries(name: str, source: Source[Any], patch: Shape | None = None) -> Iterator[Entry]:
    """What `patch` does not fit gets no costs."""
    if isinstance(source, Table):
        for column in source.columns:
            yield from _entries(posixpath.join(name, column), source[column], patch)
        return
    assert isinstance(source, Array | RaggedArray | SparseArray)
    shape = (len(source), None) if isinstance(source, RaggedArray) else source.shape
    reason = (
        source.fallback_reason
        and f"{source._fallback_library} reads it, because {source.fallback_reason}"
    )
    layout = None if any(source._storages()) else "in memory"
    entry = Entry(name, shape, str(source.dtype), layout, source.native, reason)
    if isinstance(source, SparseArray):
        try:
            source.dense()
        except ValueError as error:
            yield replace(entry, layout="CSC", reason=explain(error), is_readable=False)
            return
    if patch:
        if not isinstance(source, Array) or not _fits(patch, source.shape):
            yield entry
            return
        source = source.patches(patch)
    yield _with_costs(entry, source)


def _fits(patch: Shape, shape: Shape) -> bool:
    return len(patch) <= len(shape) and all(map(le, patch, shape))


def _with_costs(entry: Entry, source: Array | RaggedArray | SparseArray) -> Entry:
    if cost := source._reader.row_cost():
        size = value_bytes(source, cost)
        most = max(size, cost.cost_bytes)
        return replace(entry, layout=cost.layout, cost=cost, row_bytes=size, cost_bytes=most)
    if not (tilings := list(tilings_of(source._reader, len(source)))):
        if source.native or not len(source) or isinstance(source, SparseArray):
            return entry
        # Another library decodes much for each row, so only neighbours are read.
        size = row_bytes_of(source, places=1)
        return replace(entry, row_bytes=size, cost_bytes=block_bytes(source, size))
    worst = max(tilings, key=lambda tiling: tiling.badness)
    # A sparse row is in two arrays. Any other source's several arrays are alternatives.
    summed = tilings if isinstance(source, SparseArray) else [worst]
    row_bytes = sum(tiling.row_bytes for tiling in summed)
    cost_bytes = sum(tiling.cost_bytes for tiling in summed)
    if source.dtype.hasobject and len(source):
        # The chunks hold only references, whose cost comes on top.
        row_bytes, extra = row_bytes_of(source), cost_bytes - row_bytes
        cost_bytes = row_bytes + extra
    layout = _layout(source, worst)
    return replace(entry, layout=layout, row_bytes=row_bytes, cost_bytes=cost_bytes, worst=worst)


def _layout(source: Source[Any], tiling: Tiling) -> str:
    if tiling.by_column:
        return "Fortran order"
    if any(cache_folder.folder() in Path(each.file.path).parents for each in layouts_of(source)):
        return "unpacked"
    return "chunked" if tiling.chunks else "contiguous"


def _joined(by_path: dict[str, Entry], paths: list[str]) -> Entry:
    """One name's entries, with the rows of all the files and the layout of the worst."""
    entries = list(by_path.values())
    joined = folded(entries[0].name, entries)
    if joined.shape:
        rows = sum(entry.shape[0] or 0 for entry in entries)
        joined = replace(joined, shape=(rows, *joined.shape[1:]))
    kinds = {path: (entry.shape[1:], entry.dtype) for path, entry in by_path.items()}
    if not (misfit := next((path for path in paths if kinds.get(path) != kinds.get(paths[0])), "")):
        return joined
    reason = f"the files can't be read as one: {misfit} and {paths[0]} differ in"
    if len(entries) == len(paths) and len({(len(e.shape), e.dtype) for e in entries}) == 1:
        return replace(joined, reason=f"{reason} its shape", is_uneven=True)
    return replace(joined, native=False, reason=f"{reason} it", is_readable=False)


def _as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
