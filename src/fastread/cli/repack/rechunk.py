"""Builds an HDF5 file again, object by object, with new layouts for some of its datasets.

All objects and links come first, and values and attributes after, since those may refer to any
object. A dataset that needs no change is cloned by HDF5, which decodes nothing.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from h5py import h5a, h5d, h5f, h5g, h5l, h5o, h5p, h5t

from fastread.cli.repack import check, datasets, plan, values
from fastread.cli.repack.blocks import BLOCK_BYTES
from fastread.cli.repack.child import Progress
from fastread.cli.repack.compression import set_filters
from fastread.cli.repack.library import DEFAULT, call, make
from fastread.cli.repack.tree import ROOT, Link, Tree, attributes_of
from fastread.cli.repack.values import Structure
from fastread.cli.tiling import Tiling
from fastread.formats.hdf5 import files
from fastread.formats.hdf5.filters import filters_of, import_plugins, prepare_h5py
from fastread.store.blob import Blob
from fastread.store.paths import blob_at

_SUPERBLOCK_VERSION_BYTE = 8


def rewrite(
    source: str, staged: Path, final: Path, scope: str | None, compression: str, progress: Progress
) -> list[tuple[str, str, str]]:
    """Writes and checks `staged`, which is to be renamed to `final`.

    Returns each changed dataset's name, and its layout before and after.
    """
    import_plugins()  # now: HDF5 garbles a dataset whose filter appears after it was made
    blob = files.with_superblock(blob_at(source))
    file = files.open_file(blob)
    files.check_not_written(file, source)
    if blob.growing:
        raise OSError(f"{source} is still open for writing; close it before repacking it")
    old = Tree(file, source)
    plan.check_other_files(old, source, final)
    changes = plan.changes(old, scope, compression)
    written = {name for name in old.names if name in changes or not _can_clone(old, name)}
    progress.expect(2 * sum(_work(old.open(name), name in written) for name in old.names))

    target = _create_like(old, blob, staged)
    digests = _Builder(old, target, changes, written, progress).build(staged)
    files.close_file(target)
    _copy_user_block(source, staged, blob.header_offset)

    check.compare(old, Tree(files.open_file(blob_at(str(staged))), source), digests, progress)
    files.check_unchanged([blob], "")
    return [
        (files.decode_name(name[1:]), _words(change.old), _words(change.new))
        for name, change in changes.items()
    ]


@dataclass
class _Builder:
    old: Tree
    file: h5f.FileID
    changes: dict[bytes, plan.Change]
    #: The datasets that are written anew, rather than cloned.
    written: set[bytes]
    progress: Progress
    types: dict[int, h5t.TypeID] = field(default_factory=dict)

    def build(self, staged: Path) -> dict[bytes, datasets.Digest]:
        """Returns a digest for each dataset whose values were read and written."""
        old, digests = self.old, {}
        # A fill value is given as its dataset is made, so what it refers to must be there first.
        late = {name for name in self.written if _referring_fill(old.open(name))}
        for link in sorted(old.links, key=lambda link: link.value in late):
            with old.handling(link.name):
                self._add(link)
        new = Tree(self.file, old.label)
        scratch = staged.with_name(f".{staged.name}")
        for name in old.names:
            with old.handling(name):
                self._copy_attributes(name, new)
                if name in self.written and datasets.holds_values(old.open(name)):
                    digests[name] = datasets.copy(name, old, new, scratch, self.progress)
        return digests

    def _add(self, link: Link) -> None:
        file, name, naming = self.file, link.name, h5p.create(h5p.LINK_CREATE)
        naming.set_char_encoding(link.encoding)
        if link.type == h5l.TYPE_SOFT:
            file.links.create_soft(name, link.value, lcpl=naming)
        elif link.type == h5l.TYPE_EXTERNAL:
            file.links.create_external(name, *link.value, lcpl=naming)
        elif link.value != name:
            file.links.create_hard(name, file, link.value, lcpl=naming)
        elif isinstance(handle := self.old.open(name), h5g.GroupID):
            h5g.create(file, name, lcpl=naming, gcpl=_ordered_like(handle, h5p.GROUP_CREATE))
        elif isinstance(handle, h5t.TypeID):
            h5o.link(self._type_for(handle), file, name, lcpl=naming)
        elif name in self.written:
            creation, type = self._creation(handle, name), self._type_for(handle.get_type())
            h5d.create(file, name, type, handle.get_space(), dcpl=creation, lcpl=naming)
        else:
            copying = h5p.create(h5p.OBJECT_COPY)
            copying.set_copy_object(h5o.COPY_WITHOUT_ATTR_FLAG)
            h5o.copy(self.old.file, name, file, name, copying, naming)
            self.progress.advance(handle.get_storage_size())

    def _type_for(self, type: h5t.TypeID) -> h5t.TypeID:
        """A committed type is stored once, and shared by all that have it."""
        if not type.committed():
            return type.copy()
        address = h5o.get_info(type).addr
        if address not in self.types:
            self.types[address] = type.copy()
            call("H5Tcommit_anon", self.file, self.types[address], type.get_create_plist(), DEFAULT)
        return self.types[address]

    def _creation(self, dataset: h5d.DatasetID, name: bytes) -> h5p.PropDCID:
        creation = dataset.get_create_plist()
        if fill := _referring_fill(dataset):
            fill.retarget(self.old.references, values.References(self.file, {}))
            call("H5Pset_fill_value", creation, fill.structure.type.copy(), fill.buffer)
        if change := self.changes.get(name):
            set_filters(creation, change.filters)
            if change.new.chunks:
                creation.set_chunk(change.new.chunks)
            else:
                creation.set_layout(h5d.CONTIGUOUS)
            creation.set_alloc_time(h5d.ALLOC_TIME_DEFAULT)
        elif creation.get_layout() == h5d.CHUNKED:
            prepare_h5py(dataset, "it")
            set_filters(creation, filters_of(creation))
        return creation

    def _copy_attributes(self, name: bytes, new: Tree) -> None:
        holder = new.open(name)
        for attribute in attributes_of(self.old.open(name)):
            type, space = attribute.get_type(), attribute.get_space()
            naming = h5p.PropID(make("H5Aget_create_plist", attribute))
            shared = self._type_for(type)
            copy = h5a.AttrID(make("H5Acreate2", holder, attribute.name, shared, space, naming, 0))
            with values.read(attribute, Structure(type), space) as read:
                read.retarget(self.old.references, new.references)
                values.write(copy, read, space)
        if comment := self.old.file.get_comment(name):
            self.file.set_comment(name, comment)


def _can_clone(tree: Tree, name: bytes) -> bool:
    """A clone loses its references and a fill value of varying length, and its type its name."""
    with tree.handling(name):
        if not isinstance(handle := tree.open(name), h5d.DatasetID):
            return True
        type = handle.get_type()
        is_named = type.committed() and tree.name_of(type) is not None
        return not (is_named or Structure(type).slots)


def _referring_fill(dataset: h5d.DatasetID) -> values.Values | None:
    """MATLAB fills its cell arrays with a reference to an empty matrix."""
    return values.fill_of(dataset) if Structure(dataset.get_type()).has_references else None


def _work(handle: Any, is_written: bool) -> int:
    if not (isinstance(handle, h5d.DatasetID) and datasets.holds_values(handle)):
        return 0
    return datasets.size_of(handle) if is_written else int(handle.get_storage_size())


def _create_like(old: Tree, blob: Blob, staged: Path) -> h5f.FileID:
    """In no later format than the source's, so that the same programs read it."""
    theirs = old.file.get_create_plist()
    creation = _ordered_like(old.open(ROOT), h5p.FILE_CREATE)
    creation.set_userblock(blob.header_offset)
    creation.set_sizes(*theirs.get_sizes())
    superblock = blob.header[_SUPERBLOCK_VERSION_BYTE]
    headers = max(h5o.get_info(old.open(each)).hdr.version for each in old.names)
    earliest = h5f.LIBVER_V18 if superblock == 2 or headers > 1 else h5f.LIBVER_EARLIEST
    access = files.access_list().copy()
    access.set_libver_bounds(h5f.LIBVER_V110 if superblock > 2 else earliest, h5f.LIBVER_LATEST)
    return h5f.create(os.fsencode(staged), h5f.ACC_EXCL, fcpl=creation, fapl=access)


def _ordered_like(handle: Any, kind: h5p.PropClassID) -> Any:
    """Creation properties that track order as `handle` does. netCDF numbers things by it."""
    theirs, ours = handle.get_create_plist(), h5p.create(kind)
    ours.set_attr_creation_order(theirs.get_attr_creation_order())
    if isinstance(handle, h5g.GroupID):
        ours.set_link_creation_order(theirs.get_link_creation_order())
    return ours


def _copy_user_block(source: str, target: Path, size: int) -> None:
    with open(source, "rb") as old, target.open("r+b") as new:
        for done in range(0, size, BLOCK_BYTES):
            new.write(old.read(min(BLOCK_BYTES, size - done)))


def _words(tiling: Tiling) -> str:
    layout = f"chunks {tiling.chunks}" if tiling.chunks else "contiguous"
    return ", ".join([layout, *tiling.filters])
