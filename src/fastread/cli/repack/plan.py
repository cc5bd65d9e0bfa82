"""Decides which datasets of an HDF5 file get another layout, and refuses what can't be kept."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from h5py import h5d, h5i, h5l

from fastread.cli.repack import datasets
from fastread.cli.repack.compression import filters_for
from fastread.cli.repack.tree import ROOT, Tree
from fastread.cli.repack.values import Structure
from fastread.cli.tiling import Tiling, names_of
from fastread.formats.hdf5.files import decode_name, encode_name
from fastread.formats.hdf5.filters import Filter, filters_of, prepare_h5py
from fastread.runtime.warn import warn

# A layout that is nearly as good as ours is the author's to keep.
_LEAST_GAIN = 1.5
# For data that stays uncompressed but must be able to grow. Rows are read from it one by one.
_PLAIN_CHUNK_BYTES = 1 << 20


class Change(NamedTuple):
    old: Tiling
    new: Tiling
    filters: tuple[Filter, ...]


def changes(tree: Tree, name: str | None, compression: str) -> dict[bytes, Change]:
    """By path, for the datasets at or under `name`."""
    scope, planned = _scope(tree, name), {}
    for path in tree.paths:
        with tree.handling(path):
            handle = tree.open(path)
            in_scope = scope in (ROOT, path) or path.startswith(scope + b"/")
            if in_scope and _may_change(handle) and (change := _change(handle, compression)):
                planned[path] = change
    return planned


def check_other_files(tree: Tree, source: str, target: Path) -> None:
    """The files that the source draws on must be found from the target too, and not be it."""
    for path, name in _other_files(tree):
        here, there = Path(source).parent / name, target.parent / name
        is_pattern = "%b" in name  # of a virtual dataset's files
        with tree.handling(path):
            if _same(here, target) or (not here.exists() and there == target):
                raise ValueError(f"it draws on {name}, which is the target")
            if (here.exists() or is_pattern) and not _same(here.parent, there.parent):
                raise ValueError(
                    f"it draws on {name}, which would not be found from {target.parent}; "
                    "write the target in the source's folder"
                )


def _scope(tree: Tree, name: str | None) -> bytes:
    try:
        path = tree.path_of(tree.open(encode_name(name or "")))
    except KeyError:
        raise KeyError(f"no {name!r} in {tree.label}; `fastread inspect` lists its names") from None
    if path is None or tree.open(encode_name(name or "")).fileno != tree.file.fileno:
        raise ValueError(f"{name!r} in {tree.label} is a link to another file; repack that one")
    return path


def _may_change(handle: object) -> bool:
    if not (isinstance(handle, h5d.DatasetID) and handle.shape and datasets.holds_values(handle)):
        return False
    if handle.get_create_plist().get_layout() == h5d.COMPACT:
        return False
    # Filling in what was never written could take any amount of room.
    return not (Structure(handle.get_type()).slots or datasets.is_mostly_unwritten(handle))


def _change(dataset: h5d.DatasetID, compression: str) -> Change | None:
    had, item_bytes = filters_of(dataset.get_create_plist()), dataset.get_type().get_size()
    old = Tiling(dataset.shape, item_bytes, datasets.chunks_of(dataset), names_of(had))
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
    """Each object or link that names another file, and that name."""
    for link in tree.links:
        if link.type == h5l.TYPE_EXTERNAL:
            yield link.path, os.fsdecode(link.value[0])
    for path in tree.paths:
        if isinstance(handle := tree.open(path), h5d.DatasetID):
            names = {os.fsdecode(source[0]) for source in datasets.sources_of(handle)}
            yield from ((path, name) for name in sorted(names - {"."}))


def _same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)
