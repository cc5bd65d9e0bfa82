"""Decides which datasets of an HDF5 file get another layout, and refuses what can't be kept."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from h5py import h5d, h5i, h5l

from fastread.cli.repack import blocks, datasets
from fastread.cli.repack.compression import filters_for
from fastread.cli.repack.tree import ROOT, Tree
from fastread.cli.repack.values import Structure
from fastread.cli.tiling import Tiling, names_of
from fastread.formats.hdf5.files import decode_name, encode_name
from fastread.formats.hdf5.filters import Filter, filters_of, prepare_h5py
from fastread.runtime.spelling import did_you_mean
from fastread.runtime.warn import warn

# A layout that is nearly as good as ours is the author's to keep.
_LEAST_GAIN = 1.5
# For data that stays uncompressed but must be able to grow. Rows are read from it one by one.
_PLAIN_CHUNK_BYTES = 1 << 20


class Change(NamedTuple):
    old: Tiling
    new: Tiling
    filters: tuple[Filter, ...]


def changes(tree: Tree, given: str | None, compression: str) -> dict[bytes, Change]:
    """By name, for the datasets at or under the `given` one."""
    scope, planned = _scope(tree, given), {}
    for name in tree.names:
        with tree.handling(name):
            handle = tree.open(name)
            in_scope = scope in (ROOT, name) or name.startswith(scope + b"/")
            if in_scope and _may_change(handle) and (change := _change(handle, compression)):
                planned[name] = change
    return planned


def check_other_files(tree: Tree, source: str, target: Path) -> None:
    """The files that the source draws on must be found from the target too, and not be it."""
    for name, path in _other_files(tree):
        here, there = Path(source).parent / path, target.parent / path
        is_pattern = "%b" in path  # of a virtual dataset's files
        with tree.handling(name):
            if _same(here, target) or (not here.exists() and there == target):
                raise ValueError(f"it draws on {path}, which is the target")
            if (here.exists() or is_pattern) and not _same(here.parent, there.parent):
                raise ValueError(
                    f"it draws on {path}, which would not be found from {target.parent}; "
                    "write the target in the source's folder"
                )


def _scope(tree: Tree, given: str | None) -> bytes:
    try:
        handle = tree.open(encode_name(given or ""))
    except KeyError:
        hint = did_you_mean(given or "", (decode_name(name[1:]) for name in tree.names))
        hint = hint or "; `fastread inspect` lists its names"
        raise KeyError(f"no {given!r} in {tree.label}{hint}") from None
    if (name := tree.name_of(handle)) is None or handle.fileno != tree.file.fileno:
        raise ValueError(f"{given!r} in {tree.label} is a link to another file; repack that one")
    return name


def _may_change(handle: object) -> bool:
    if not (isinstance(handle, h5d.DatasetID) and handle.shape and datasets.holds_values(handle)):
        return False
    if handle.get_create_plist().get_layout() == h5d.COMPACT:
        return False
    # Filling in what was never written could take any amount of room.
    return not (Structure(handle.get_type()).slots or datasets.is_mostly_unwritten(handle))


def _change(dataset: h5d.DatasetID, compression: str) -> Change | None:
    had, item_bytes = filters_of(dataset.get_create_plist()), dataset.get_type().get_size()
    old = Tiling(dataset.shape, item_bytes, blocks.chunks_of(dataset), names_of(had))
    filters = filters_for(compression, item_bytes, had)
    if not old.nbytes or (names_of(filters) == old.filters and old.gain < _LEAST_GAIN):
        return None
    if compression == "keep" and not _can_decode(dataset):
        return None
    new = replace(old, filters=names_of(filters)).for_random_rows()
    if not new.chunks and dataset.get_space().get_simple_extent_dims(True) != old.shape:
        new = replace(new, chunks=new.row_chunks(_PLAIN_CHUNK_BYTES))
    return Change(old, new, filters)


def _can_decode(dataset: h5d.DatasetID) -> bool:
    """If nothing here can, its chunks are copied as they are."""
    try:
        prepare_h5py(dataset, "it")
    except (ImportError, OSError) as error:
        warn(f"{decode_name(h5i.get_name(dataset))} is left as it is: {error}")
        return False
    return True


def _other_files(tree: Tree) -> Iterator[tuple[bytes, str]]:
    """The name of each object or link that draws on another file, and that file's path."""
    for link in tree.links:
        if link.type == h5l.TYPE_EXTERNAL:
            yield link.name, os.fsdecode(link.value[0])
    for name in tree.names:
        if isinstance(handle := tree.open(name), h5d.DatasetID):
            paths = {os.fsdecode(source[0]) for source in datasets.sources_of(handle)}
            yield from ((name, path) for path in sorted(paths - {"."}))


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
