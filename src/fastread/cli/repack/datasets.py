"""Copies a dataset's values, and sums them up so that the copy can be checked."""

import hashlib
import math
import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
from h5py import h5d, h5p

from fastread.cli.repack import blocks, values
from fastread.cli.repack.blocks import BLOCK_BYTES, chunks_of
from fastread.cli.repack.child import Progress
from fastread.cli.repack.tree import Tree
from fastread.cli.repack.values import Structure
from fastread.formats.hdf5 import library
from fastread.formats.hdf5.chunks import grid_of
from fastread.formats.hdf5.filters import prepare_h5py
from fastread.readers.outputs import Shape

# Past this many times of decoding each chunk, a detour through a scratch file is quicker.
_MOST_DECODINGS = 4


class Digest(NamedTuple):
    """Of a dataset's values, when they are read in blocks of this shape."""

    block: Shape
    sha256: bytes


def holds_values(dataset: h5d.DatasetID) -> bool:
    """False if nothing was ever written, or if the values are in other datasets or files."""
    creation = dataset.get_create_plist()
    if creation.get_layout() == h5d.VIRTUAL or creation.get_external_count():
        return False
    return bool(dataset.get_storage_size())


def sources_of(dataset: h5d.DatasetID) -> list[tuple[Any, ...]]:
    """Where an external or virtual dataset's values are: each a file's path, and a place in it."""
    creation = dataset.get_create_plist()
    if creation.get_layout() != h5d.VIRTUAL:
        return list(map(creation.get_external, range(creation.get_external_count())))
    numbers = range(creation.get_virtual_count())
    return [(creation.get_virtual_filename(n), creation.get_virtual_dsetname(n)) for n in numbers]


def is_mostly_unwritten(dataset: h5d.DatasetID) -> bool:
    chunks = chunks_of(dataset)
    return bool(chunks and 2 * dataset.get_num_chunks() < math.prod(grid_of(dataset.shape, chunks)))


def size_of(dataset: h5d.DatasetID) -> int:
    size: int = dataset.get_space().get_simple_extent_npoints() * dataset.get_type().get_size()
    return size


def copy(name: bytes, source: Tree, target: Tree, scratch: Path, progress: Progress) -> Digest:
    """`scratch` is the path of a file that it may use meanwhile."""
    old, new = source.open(name), target.open(name)
    read = partial(digest_of, tree=source, progress=progress)
    block, wide = blocks.for_both(old, new), blocks.for_one(old)
    chunks = tuple(map(min, chunks_of(old) or (1,) * old.rank, old.shape))
    if math.prod(grid_of(chunks, block)) <= _MOST_DECODINGS:
        return read(old, block=block, copy_to=(new, target))

    # Chunks that cross many blocks, such as whole columns, are decoded once, into a scratch file.
    creation = h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk(tuple(map(min, block, wide)))
    creation.set_fill_time(h5d.FILL_TIME_NEVER)
    file = h5py.File(scratch, "w", rdcc_nbytes=0)
    scratch.unlink()
    between = h5d.create(file.id, b"x", old.get_type().copy(), old.get_space(), creation)
    if read(old, block=wide, copy_to=(between, target)) != read(between, block=wide):
        raise ValueError("a scratch copy differs from it")
    progress.advance(-2 * size_of(old))
    digest = read(between, block=block, copy_to=(new, target))
    file.close()
    return digest


def digest_of(
    dataset: h5d.DatasetID,
    tree: Tree,
    progress: Progress,
    block: Shape | None = None,
    copy_to: tuple[h5d.DatasetID, Tree] | None = None,
) -> Digest:
    prepare_h5py(dataset, "it")
    block = blocks.for_one(dataset) if block is None else block
    structure, digest = Structure(dataset.get_type()), hashlib.sha256()
    for selection in blocks.selections(dataset, block):
        with values.read(dataset, structure, selection) as read:
            read.update(digest, tree.references)
            if copy_to:
                read.retarget(tree.references, copy_to[1].references)
                values.write(copy_to[0], read, selection)
            progress.advance(read.buffer.size)
    return Digest(block, digest.digest())


def stored_digest(dataset: h5d.DatasetID, tree: Tree) -> int:
    """Of the chunks as they lie in the file, in any order. It needs none of their filters."""
    descriptor, total = tree.file.get_vfd_handle(), 0
    user_block = tree.file.get_create_plist().get_userblock()
    base = user_block if library.chunk_offsets_omit_user_block() else 0

    def add(chunk: Any) -> None:
        nonlocal total
        digest = hashlib.sha256(repr((chunk.chunk_offset, chunk.filter_mask)).encode())
        for done in range(0, chunk.size, BLOCK_BYTES):
            size = min(BLOCK_BYTES, chunk.size - done)
            digest.update(os.pread(descriptor, size, base + chunk.byte_offset + done))
        total += int.from_bytes(digest.digest())

    dataset.chunk_iter(add)
    return total
