"""The arrays that a subject holds, each described from its metadata."""

import math
import os
import posixpath
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from operator import le
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.cli.subject import IMAGE_ARCHIVE, IMAGE_FORMATS, Subject
from fastread.cli.text import explain
from fastread.cli.tiling import PAGE_BYTES, Tiling, image_files_of, layouts_of, tilings_of
from fastread.formats import registry
from fastread.formats.format import UNREADABLE, Format, Item, Options
from fastread.formats.images import splits_of
from fastread.formats.tfrecord import open_tfrecord
from fastread.readers.batch import Indices
from fastread.readers.outputs import Shape
from fastread.readers.reader import RowCost
from fastread.runtime.progress import track
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray
from fastread.sources.table import Table
from fastread.store import cache_folder
from fastread.store.paths import blob_at
from fastread.store.urls import Url

# A layout in which a row costs more times its size than this does not suit random rows.
_COSTLY_ROW_RATIO = 4
# How many are read to learn the size of rows that only point to their values.
_SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Entry:
    """One array or column. In `shape`, None stands for a length that varies."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str | None = None
    layout: str | None = None
    native: bool = False
    #: Why it is not native, or can't be read at all.
    reason: str | None = None
    row_bytes: float = 0
    cost_bytes: float = 0
    #: Of the arrays and shards behind it, the one whose layout is the least suited to rows.
    worst: Tiling | None = None
    #: Of a column that has no tiling.
    cost: RowCost | None = None
    is_readable: bool = True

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
        return bool(self.worst and self.worst.problem)

    @property
    def nbytes(self) -> float:
        if self.worst and self.worst.patch:
            return self.worst.nbytes / self.worst.shape[0] * (self.shape[0] or 0)
        return self.row_bytes * (self.shape[0] or 0 if self.shape else 0)


@dataclass(frozen=True)
class Contents:
    entries: list[Entry]
    attributes: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: Where they are not those of the subject's paths.
    file_sizes: list[int] | None = None
    #: Whether `open` knows what to give without a name.
    needs_no_name: bool = False
    #: Of images, the one that was asked for, or else the first.
    split: str | None = None


def contents_of(subject: Subject) -> Contents:
    if subject.format in IMAGE_FORMATS:
        return _images(subject)
    if subject.format == "TFRecord":
        return _records(subject)
    if subject.format == "raw":
        return Contents(list(_entries("", replace(subject, patch=None).open(), subject.patch)))

    shards: list[tuple[str, list[Entry]]] = []
    attributes, needs_no_name = {}, False
    with closing(registry.opened(subject.paths, Options())) as formats:
        for format in formats:
            items, attrs = format.contents(subject.name)
            entries = [entry for item in items for entry in _described(item, subject.patch)]
            if not shards:
                attributes, needs_no_name = _as_text(attrs), not subject.name and _opens(format)
            shards.append((format.label, entries))
    entries = _joined(shards)
    contents = Contents(entries, attributes, needs_no_name=needs_no_name)
    contents.notes.extend(dict.fromkeys(entry.cost.why for entry in contents.entries if entry.cost))
    if subject.format != "HDF5" and any(entry.layout == "unpacked" for entry in shards[0][1]):
        contents.notes.append(f"What is compressed is read from a copy in {cache_folder.folder()}.")
    return contents


def _opens(format: Format) -> bool:
    with suppress(*UNREADABLE), warnings.catch_warnings(action="ignore"):
        format.open(None)
        return True
    return False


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
    if cost := source._reader.row_cost():
        row_bytes = cost.row_bytes
        if cost.codecs and isinstance(source, Array):  # a dictionary's codes are smaller
            row_bytes = max(row_bytes, math.prod(source.shape[1:]) * source.dtype.itemsize)
        yield replace(
            entry,
            layout=cost.layout,
            cost=cost,
            row_bytes=row_bytes,
            cost_bytes=max(row_bytes, cost.cost_bytes),
        )
        return
    if not (tilings := list(tilings_of(source._reader, len(source)))):
        # Another library decodes much for each row, so only neighbours are read.
        is_measured = isinstance(source, Array) and reason and len(source)
        first = np.arange(min(len(source), _SAMPLED_ROWS))
        yield replace(entry, row_bytes=_row_bytes(source, first)) if is_measured else entry
        return
    worst = max(tilings, key=badness)
    # A sparse row is in two arrays. Any other source's several arrays are alternatives.
    summed = tilings if isinstance(source, SparseArray) else [worst]
    row_bytes = sum(tiling.row_bytes for tiling in summed)
    cost_bytes = sum(tiling.cost_bytes for tiling in summed)
    if source.dtype.hasobject and len(source):
        rows = np.unique(np.linspace(0, len(source) - 1, _SAMPLED_ROWS, dtype=int))
        # The chunks hold only references, whose cost comes on top.
        row_bytes, extra = _row_bytes(source, rows), cost_bytes - row_bytes
        cost_bytes = row_bytes + extra
    layout = _layout(source, worst)
    yield replace(entry, layout=layout, row_bytes=row_bytes, cost_bytes=cost_bytes, worst=worst)


def _fits(patch: Shape, shape: Shape) -> bool:
    return len(patch) <= len(shape) and all(map(le, patch, shape))


def _row_bytes(source: Any, rows: Indices) -> float:
    """The mean of `rows`, where the dtype does not tell."""
    if source.dtype.hasobject:
        return _size_of(source.take(rows)) / len(rows)
    return float(math.prod(source.shape[1:]) * source.dtype.itemsize)


def _size_of(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value.encode(errors="replace") if isinstance(value, str) else value)
    if not isinstance(value, np.ndarray | np.generic):  # such as a reference
        return 0
    array: NDArray[Any] = np.asarray(value)
    if not array.dtype.hasobject:
        return array.nbytes
    fields = array.dtype.names
    parts: list[Any] = [array[name] for name in fields] if fields else list(array.flat)
    return sum(map(_size_of, parts))


def badness(tiling: Tiling | None) -> tuple[bool, float]:
    return (bool(tiling.problem), tiling.gain) if tiling else (False, 0)


def _layout(source: Source[Any], tiling: Tiling) -> str:
    if tiling.by_column:
        return "Fortran order"
    if any(cache_folder.folder() in Path(each.file.path).parents for each in layouts_of(source)):
        return "unpacked"
    return "chunked" if tiling.chunks else "contiguous"


def _joined(shards: list[tuple[str, list[Entry]]]) -> list[Entry]:
    """Each name once, with the rows of all the files and the layout of the worst."""
    joined: dict[str, Entry] = {}
    misfits: dict[str, str] = {}
    first, names = shards[0][0], {entry.name for entry in shards[0][1]}
    for path, entries in shards:
        misfits |= dict.fromkeys(names ^ {entry.name for entry in entries}, path)
        for entry in entries:
            before = joined.setdefault(entry.name, entry)
            if (before.shape[1:], before.dtype) != (entry.shape[1:], entry.dtype):
                misfits[entry.name] = path
            elif before is not entry and before.shape and entry.shape:
                worse = max(before, entry, key=lambda e: (not e.native, badness(e.worst)))
                rows = (before.shape[0] or 0) + (entry.shape[0] or 0)
                joined[entry.name] = replace(worse, shape=(rows, *entry.shape[1:]))
    for name, path in misfits.items():
        reason = f"the files can't be read as one: {path} and {first} differ in it"
        joined[name] = replace(joined[name], native=False, reason=reason, is_readable=False)
    return [_counting_all_files(entry) for entry in joined.values()] if shards[1:] else shards[0][1]


def _counting_all_files(entry: Entry) -> Entry:
    """Many small shards matter as much as one large file."""
    if not (entry.worst and entry.worst.nbytes):
        return entry
    return replace(entry, worst=replace(entry.worst, count=entry.nbytes / entry.worst.nbytes))


def _records(subject: Subject) -> Contents:
    records = open_tfrecord(subject.paths)
    size = records._reader.locality().row_bytes
    entries = [Entry("(records)", (len(records), None), "uint8", "records", True, None, size, size)]
    try:
        table = open_tfrecord(subject.paths, [subject.name] if subject.name else "infer")
    except ValueError as error:
        if subject.name:
            raise
        return Contents(entries, notes=[f"It has no columns: {explain(error)}."])
    for entry in _entries("", table):
        entries.append(replace(entry, layout="feature", row_bytes=0, cost_bytes=0, worst=None))
    return Contents(entries, notes=["Reading any feature reads its whole record."])


def _images(subject: Subject) -> Contents:
    splits: list[str | None] = [subject.name]
    if subject.name is None:
        splits = [*splits_of(subject.paths[0])] or splits
    entries, sizes = [], []
    attributes: dict[str, str] = {}
    for split in splits:
        table = replace(subject, name=split).open()
        image, *others = _entries(split if split and len(splits) > 1 else "", table)
        if subject.format != IMAGE_ARCHIVE:
            sizes += (own := _sizes(image_files_of(table).paths))
            mean = sum(own) / len(own)
            image = replace(image, layout="one file a row", row_bytes=mean, cost_bytes=mean)
        entries += [image, *others]
        attributes |= _as_text(table._meaning)
    return Contents(entries, attributes, file_sizes=sizes, split=splits[0])


def _sizes(paths: Sequence[str]) -> list[int]:
    sizes = []
    with track("measuring files", len(paths)) as advance:
        for path in paths:
            sizes.append(blob_at(path).size if isinstance(path, Url) else os.path.getsize(path))
            advance()
    return sizes


def _as_text(attributes: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

    return {text(name): text(value) for name, value in attributes.items()}
