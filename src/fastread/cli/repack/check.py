"""Compares a finished HDF5 file with its source: every link, object, attribute and value."""

import hashlib
from collections.abc import Mapping
from typing import Any

from h5py import h5a, h5d, h5s, h5t

from fastread.cli.repack import blocks, datasets, values
from fastread.cli.repack.child import Progress
from fastread.cli.repack.tree import Tree, attributes_of
from fastread.cli.repack.values import Structure
from fastread.formats.hdf5.filters import filters_of


def compare(
    old: Tree, new: Tree, digests: Mapping[bytes, datasets.Digest], progress: Progress
) -> None:
    """Raises at the first difference. `digests` spare decoding the source a second time."""
    if old.links != new.links:
        raise ValueError(f"the links of {old.label} came out differently in the copy")
    for name in old.names:
        with old.handling(name):
            theirs, ours = _facts(old, name), _facts(new, name)
            for fact in {**theirs, **ours}:
                if theirs.get(fact) != ours.get(fact):
                    raise ValueError(f"the copy differs in its {fact}")
            if not _same_values(old, new, name, digests.get(name), progress):
                raise ValueError("the copy differs in its values")


def _facts(tree: Tree, name: bytes) -> dict[str, Any]:
    handle = tree.open(name)
    facts = {"kind": type(handle), "comment": tree.file.get_comment(name), "attributes": []}
    for attribute in attributes_of(handle):
        stored, space, digest = attribute.get_type(), attribute.get_space(), hashlib.sha256()
        with values.read(attribute, Structure(stored), space) as read:
            read.update(digest, tree.references)
        facts["attributes"].append(attribute.name)
        facts[f"attribute {attribute.name.decode(errors='replace')!r}"] = (
            _type(tree, stored),
            _extent(space),
            digest.digest(),
        )
    if isinstance(handle, h5t.TypeID):
        facts["type"] = _type(tree, handle)
    elif isinstance(handle, h5d.DatasetID):
        facts["type"] = _type(tree, handle.get_type())
        digest = hashlib.sha256()
        if fill := values.fill_of(handle):
            fill.update(digest, tree.references)
        facts["fill value"] = handle.get_create_plist().fill_value_defined(), digest.digest()
        # A virtual dataset's shape follows its sources, which are not found before the renaming.
        facts["sources"] = datasets.sources_of(handle)
        facts["shape"] = None if facts["sources"] else _extent(handle.get_space())
    return facts


def _type(tree: Tree, stored: h5t.TypeID) -> tuple[Any, ...]:
    """A committed type is an object too, though it may have no name."""
    if not stored.committed():
        return (stored,)
    return stored, tree.name_of(stored), h5a.get_num_attrs(stored)


def _extent(space: h5s.SpaceID) -> tuple[Any, Any]:
    return space.shape, space.shape and space.get_simple_extent_dims(maxdims=True)


def _same_values(
    old: Tree, new: Tree, name: bytes, digest: datasets.Digest | None, progress: Progress
) -> bool:
    theirs, ours = old.open(name), new.open(name)
    if not (isinstance(theirs, h5d.DatasetID) and datasets.holds_values(theirs)):
        return True
    if digest:
        return digest == datasets.digest_of(ours, new, progress, digest.block)
    if blocks.chunks_of(theirs) and not Structure(theirs.get_type()).slots:
        progress.advance(theirs.get_storage_size())
        filters = [filters_of(dataset.get_create_plist()) for dataset in (theirs, ours)]
        same_chunks = datasets.stored_digest(theirs, old) == datasets.stored_digest(ours, new)
        return same_chunks and filters[0] == filters[1]
    digest = datasets.digest_of(theirs, old, progress)
    progress.advance(-datasets.size_of(theirs))
    return digest == datasets.digest_of(ours, new, progress)
