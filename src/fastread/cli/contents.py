"""The arrays that a subject holds, each described without reading its rows."""

import os
import posixpath
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fastread.cli.subject import Subject
from fastread.cli.text import explain
from fastread.cli.tiling import Tiling, image_files_of, layouts_of, tilings_of
from fastread.formats import packed
from fastread.formats.container import Container
from fastread.formats.detect import open_container
from fastread.formats.images.listing import splits_of
from fastread.formats.named import is_encoded, source_in
from fastread.formats.tfrecord import open_tfrecord
from fastread.readers.whole_files import WholeFiles
from fastread.runtime.progress import track
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.sparse import SparseArray
from fastread.sources.table import Table
from fastread.store import cache_folder
from fastread.store.paths import blob_at

_UNREADABLE = OSError, ValueError, TypeError, KeyError, ImportError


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

    @property
    def cost_ratio(self) -> float | None:
        return self.cost_bytes / self.row_bytes if self.row_bytes else None

    @property
    def nbytes(self) -> float:
        return self.row_bytes * (self.shape[0] or 0 if self.shape else 0)


@dataclass(frozen=True)
class Contents:
    format: str
    entries: list[Entry]
    attributes: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: Where they are not those of the subject's paths.
    file_sizes: list[int] | None = None


def contents_of(subject: Subject) -> Contents:
    if subject.kind == "images":
        return _images(subject)
    if subject.kind == "tfrecord":
        return _records(subject)
    if subject.kind == "raw":
        return Contents("raw", list(_entries("", subject.open())))

    passed: set[Hashable] = set()
    each = []
    with track("inspecting files", len(subject.paths)) as advance:
        for path in subject.paths:
            with open_container(blob_at(path), None, passed) as container:
                each.append(_container(container, subject.name))
            advance()
    return _joined(each, subject.paths)


def _container(container: Container, name: str | None) -> Contents:
    if name is not None or packed.is_packed(container):
        source = source_in(container, name, decode=False)
        entries, attributes = list(_entries(name or "", source)), source.attrs
    else:
        entries = [entry for name in _names(container) for entry in _tried(container, name)]
        attributes = container.attrs()
    notes = []
    if container.format != "HDF5" and any(entry.layout == "unpacked" for entry in entries):
        notes.append(f"What is compressed is read from a copy in {cache_folder.folder()}.")
    return Contents(container.format, entries, _as_text(attributes), notes)


def _names(container: Container) -> list[str]:
    """The arrays, with the members of a sparse matrix or a categorical column as one."""
    names: dict[str, None] = {}
    for name in container.names():
        group = posixpath.dirname(name)
        is_member = name != group and is_encoded(container, group)
        names[group if is_member else name] = None
    return list(names)


def _tried(container: Container, name: str) -> list[Entry]:
    """One array that can't be read spoils no other, unless it is the whole file."""
    shape: tuple[int, ...] = ()
    try:
        if container.is_array(name) and not (shape := container.shape(name)):
            return [Entry(name, shape, str(container.reader(name).dtype), "scalar", native=True)]
        return list(_entries(name, source_in(container, name, decode=False)))
    except _UNREADABLE as error:
        if not name:
            raise
        return [Entry(name, shape, reason=explain(error))]


def _entries(name: str, source: Source[Any]) -> Iterator[Entry]:
    if isinstance(source, Table):
        for column in source.columns:
            yield from _entries(posixpath.join(name, column), source[column])
        return
    assert isinstance(source, Array | RaggedArray | SparseArray)
    shape = (len(source), None) if isinstance(source, RaggedArray) else source.shape
    reason = source.fallback_reason and f"h5py reads it, because {source.fallback_reason}"
    entry = Entry(name, shape, str(source.dtype), "in memory", source.native, reason)
    if isinstance(source, SparseArray):
        try:
            source.dense()
        except ValueError as error:
            yield replace(entry, layout="CSC", reason=explain(error))
            return
    if not (tilings := list(tilings_of(source._reader, len(source)))):
        yield entry
        return
    worst = max(tilings, key=_badness)
    # A sparse row is in two arrays. Any other source's several arrays are alternatives.
    summed = tilings if isinstance(source, SparseArray) else [worst]
    yield replace(
        entry,
        layout=_layout(source, worst),
        row_bytes=sum(tiling.row_bytes for tiling in summed),
        cost_bytes=sum(tiling.cost_bytes for tiling in summed),
        worst=worst,
    )


def _badness(tiling: Tiling | None) -> tuple[bool, float]:
    return (bool(tiling.problem), tiling.gain) if tiling else (False, 0)


def _layout(source: Source[Any], tiling: Tiling) -> str:
    if tiling.by_column:
        return "Fortran order"
    if any(cache_folder.folder() in Path(each.file.path).parents for each in layouts_of(source)):
        return "unpacked"
    return "chunked" if tiling.chunks else "contiguous"


def _joined(shards: list[Contents], paths: list[str]) -> Contents:
    """Each name once, with the rows of all shards and the layout of the worst."""
    joined: dict[str, Entry] = {}
    misfits: dict[str, str] = {}
    names = {entry.name for entry in shards[0].entries}
    for shard, path in zip(shards, paths, strict=True):
        misfits |= dict.fromkeys(names ^ {entry.name for entry in shard.entries}, path)
        for entry in shard.entries:
            before = joined.setdefault(entry.name, entry)
            if (before.shape[1:], before.dtype) != (entry.shape[1:], entry.dtype):
                misfits[entry.name] = path
            elif before is not entry and before.shape and entry.shape:
                worse = max(before, entry, key=lambda e: (not e.native, _badness(e.worst)))
                rows = (before.shape[0] or 0) + (entry.shape[0] or 0)
                joined[entry.name] = replace(worse, shape=(rows, *entry.shape[1:]))
    for name, path in misfits.items():
        reason = f"the files can't be read as one: {path} and {paths[0]} differ in it"
        joined[name] = replace(joined[name], native=False, reason=reason)
    return replace(shards[0], entries=list(joined.values()))


def _records(subject: Subject) -> Contents:
    records = open_tfrecord(subject.paths)
    size = records._reader.locality().row_bytes
    entries = [Entry("(records)", (len(records), None), "uint8", "records", True, None, size, size)]
    try:
        table = open_tfrecord(subject.paths, [subject.name] if subject.name else "infer")
    except ValueError as error:
        if subject.name:
            raise
        return Contents("TFRecord", entries, notes=[f"It has no columns: {explain(error)}."])
    for entry in _entries("", table):
        entries.append(replace(entry, layout="feature", row_bytes=0, cost_bytes=0, worst=None))
    return Contents("TFRecord", entries, notes=["Reading any feature reads its whole record."])


def _images(subject: Subject) -> Contents:
    splits: list[str | None] = [subject.name]
    if subject.name is None:
        splits = [*splits_of(subject.paths[0])] or splits
    entries, sizes = [], []
    attributes: dict[str, str] = {}
    for split in splits:
        table = replace(subject, name=split).open()
        own = _sizes(image_files_of(table))
        mean = sum(own) / len(own)
        image, *others = _entries(split if split and len(splits) > 1 else "", table)
        entries += [
            replace(image, layout="one file a row", row_bytes=mean, cost_bytes=mean),
            *others,
        ]
        sizes += own
        attributes |= _as_text(table._meaning)
    return Contents("images", entries, attributes, file_sizes=sizes)


def _sizes(files: WholeFiles) -> list[int]:
    sizes = []
    with track("measuring files", files.length) as advance:
        for path in files.paths:
            sizes.append(os.path.getsize(path))
            advance()
    return sizes


def _as_text(attributes: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)

    return {text(name): text(value) for name, value in attributes.items()}
