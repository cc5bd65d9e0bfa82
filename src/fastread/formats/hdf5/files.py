"""Opens HDF5 files with h5py, refuses those that are being written, and explains failures."""

import functools
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import h5py
from h5py import h5d, h5f, h5fd, h5p

from fastread._errors import CorruptDataError
from fastread.formats.hdf5.chunks import grid_of
from fastread.formats.hdf5.library import lock
from fastread.formats.hdf5.remote_reads import Hdf5Reads
from fastread.formats.signatures import HDF5, find_superblock
from fastread.runtime import system
from fastread.runtime.resources import sparing_descriptors
from fastread.store.blob import Blob, RangedFile
from fastread.store.local import absolute, blob_of

AnyBlob = TypeVar("AnyBlob", bound=Blob)

# The fallback's chunk cache lives for one batch. It holds two rows of chunks, within these.
_LEAST_CHUNK_CACHE_BYTES, _MOST_CHUNK_CACHE_BYTES = 1 << 20, 1 << 30
_VIRTUAL_CHUNK_CACHE_BYTES = 32 << 20
_CHUNK_CACHE_SLOTS = 4099  # a prime, as HDF5 advises
# Left to itself, HDF5's metadata cache grows to hundreds of MB over a million chunks.
_METADATA_CACHE_BYTES = 1 << 20

# In a superblock from version 3 on.
_VERSION_BYTE, _STATUS_BYTE, _SWMR_WRITER = 8, 11, 0b100


def open_file(blob: Blob) -> h5f.FileID:
    """Opens `blob` for reading, without a chunk cache. `close_file` undoes it."""
    path = blob.path
    with explained(blob.name):
        if not blob.is_file:
            return open_through(Hdf5Reads(blob), blob.name)
        try:
            return sparing_descriptors(h5f.open, os.fsencode(path), h5f.ACC_RDONLY, access_list())
        except BlockingIOError:
            raise _being_written(path) from None
        except OSError as error:
            # HDF5 refuses a file that this process already has open with other options.
            if twin := _already_open(path):
                return twin.reopen()
            if "unable to lock" in str(error):  # as on some NFS and Lustre mounts
                return h5f.open(os.fsencode(path), h5f.ACC_RDONLY, access_list(locking=False))
            if "already open for write" not in str(error):
                raise
        try:
            return h5f.open(os.fsencode(path), h5f.ACC_SWMR_READ, access_list())
        except OSError:
            raise _being_written(path, ", or its writer died (h5clear -s mends that)") from None


def open_through(reads: RangedFile, name: str) -> h5f.FileID:
    access = access_list().copy()
    access.set_fileobj_driver(h5fd.fileobj_driver, reads)
    return h5f.open(os.fsencode(name), h5f.ACC_RDONLY, access)


def close_file(file: h5f.FileID) -> None:
    """Closes what was opened through `file` too, to which a traceback may still refer."""
    if h5f.get_obj_count(file, h5f.OBJ_ALL | h5f.OBJ_LOCAL) == 1:
        file.close()  # which takes half the time
    else:
        h5py.File(file).close()


def with_superblock(blob: AnyBlob) -> AnyBlob:
    """`blob`, with the superblock as its header. It is `growing` if it has an SWMR writer."""
    if not (superblock := blob.header).startswith(HDF5):
        blob = blob.with_header(find_superblock(blob) or 0)
        superblock = blob.header
    superblock = superblock.ljust(_STATUS_BYTE + 1, b"\0")
    has_writer = superblock[_VERSION_BYTE] >= 3 and superblock[_STATUS_BYTE] & _SWMR_WRITER
    return replace(blob, growing=True) if has_writer else blob


def linked_blob(file: h5f.FileID) -> Blob:
    """The file that an external link in a local file has led to."""
    path = path_of(file) or os.fsdecode(file.name)
    check_not_written(file, path)
    return with_superblock(blob_of(path, os.fstat(file.get_vfd_handle())))


def check_not_written(file: h5f.FileID, path: str) -> None:
    """Raises if this process is writing the file, other than as an SWMR writer."""
    intent = file.get_intent()
    if intent & h5f.ACC_RDWR and not intent & h5f.ACC_SWMR_WRITE:
        raise _being_written(path, " in this process")


def path_of(file: h5f.FileID) -> str | None:
    """A path that leads to an open file, whatever the working directory has since become."""
    if file.get_access_plist().get_driver() != h5fd.SEC2:
        return None
    descriptor = file.get_vfd_handle()
    for path in absolute(os.fsdecode(file.name)), system.path_of_descriptor(descriptor):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return path
    return None


def access_for(dataset: h5d.DatasetID, creation: h5p.PropDCID) -> h5p.PropDAID:
    """A chunk cache with which rows that are read in order cost one decoding of each chunk."""
    size = _LEAST_CHUNK_CACHE_BYTES
    if creation.get_layout() == h5d.VIRTUAL:  # each source gets one, and their chunks are unknown
        size = _VIRTUAL_CHUNK_CACHE_BYTES
    elif creation.get_layout() == h5d.CHUNKED and creation.get_nfilters():
        chunks = creation.get_chunk()
        chunk_bytes = math.prod(chunks) * dataset.get_type().get_size()
        row_bytes = chunk_bytes * math.prod(grid_of(dataset.shape, chunks)[1:])
        size = max(size, chunk_bytes, min(2 * row_bytes, _MOST_CHUNK_CACHE_BYTES))
    return _with_chunk_cache(size)


@contextmanager
def reopened(blobs: Sequence[Blob], name: str, access: h5p.PropDAID) -> Iterator[h5d.DatasetID]:
    """The dataset `name` of the first file, provided that none of the files has changed.

    h5py's lock is held throughout, so that no fork inherits the descriptor and its file lock.
    """
    path = blobs[0].name
    with lock:
        check_unchanged(blobs, name)
        file = open_file(blobs[0])
        try:
            with explained(path, name):
                check_not_written(file, path)
                yield h5d.open(file, encode_name(name), access)
        finally:
            close_file(file)
        check_unchanged(blobs, name)


@contextmanager
def explained(path: str, name: str = "") -> Iterator[None]:
    """Names the file in what h5py raises. It reports damage as any of several classes."""
    try:
        yield
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError) as error:
        if not _raised_by_h5py(error):
            raise
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, path) from None
        cause = "the file is cut short" if "truncated file" in str(error) else "h5py can't read it"
        raise CorruptDataError(f"{cause}: {error}", path, name) from None


def encode_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape") or b"/"


def decode_name(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _raised_by_h5py(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return bool(trace and trace.tb_frame.f_globals.get("__name__", "").startswith("h5py"))


def _being_written(path: str, detail: str = "") -> OSError:
    return OSError(f"{path} is still open for writing{detail}; close it before reading it")


def check_unchanged(blobs: Sequence[Blob], name: str) -> None:
    for blob in blobs:
        if not blob.is_unchanged():
            raise blob.changed(name)


def _already_open(path: str) -> h5f.FileID | None:
    for file in h5f.get_obj_ids(types=h5f.OBJ_FILE):
        if (other := path_of(file)) and os.path.samefile(other, path):
            return file
    return None


@functools.cache
def access_list(locking: bool = True) -> h5p.PropFAID:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fapl_sec2()
    if not locking:
        access.set_file_locking(False, True)
    access.set_cache(0, 1, 0, 0.0)  # so that the self-check reads no more than it asks for
    limit_metadata_cache(access, _METADATA_CACHE_BYTES)
    return access


def limit_metadata_cache(holder: h5f.FileID | h5p.PropFAID, size: int) -> None:
    """So that memory does not grow with the number of chunks."""
    config = holder.get_mdc_config()
    config.set_initial_size = True
    config.initial_size = config.min_size = config.max_size = size
    holder.set_mdc_config(config)


@functools.cache
def _with_chunk_cache(size: int) -> h5p.PropDAID:
    access = h5p.create(h5p.DATASET_ACCESS)
    access.set_chunk_cache(_CHUNK_CACHE_SLOTS, size, 0.0)
    return access
