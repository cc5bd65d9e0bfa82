"""Tells a file's format from its content, and opens it as a container."""

from collections.abc import Callable, Hashable

from fastread._errors import CorruptDataError
from fastread.formats import idx, npy, safetensors, signatures
from fastread.formats.container import Container
from fastread.formats.unpack import unpack_stream
from fastread.runtime.engine import Engine
from fastread.store.blob import Blob

_HEAD_BYTES = 512
# Enough of a gzip or zlib stream to get past its header and its first code tables.
_PACKED_HEAD_BYTES = 8192


def open_container(
    blob: Blob, engine: Engine | None = None, passed: set[Hashable] | None = None
) -> Container:
    """Opens `blob`.

    Files that are opened together share one set as `passed`; see `hdf5.self_check.check`.
    """
    start = blob.read(0, _PACKED_HEAD_BYTES)
    # An array's values may look like a superblock.
    is_numpy = start.startswith((signatures.NPY, *signatures.ZIP))
    is_hdf5 = not is_numpy and signatures.find_superblock(blob) is not None
    if is_hdf5:
        # Imported here, so that readers of other formats need not wait for h5py.
        from fastread.formats.hdf5.container import Hdf5File

        return Hdf5File(blob, engine, set() if passed is None else passed)
    if start.startswith(signatures.ZIP):
        return npy.NpzFile(blob, engine)
    if opener := _opener(start[:_HEAD_BYTES]):
        return opener(blob, engine)

    inner = signatures.inflated(start, _HEAD_BYTES) or b""
    if _opener(inner) or (start.startswith(signatures.GZIP) and not inner):
        return _open_packed(blob, engine)
    raise ValueError(f"{blob.name} is {_describe(start, inner)}")


def _opener(head: bytes) -> Callable[[Blob, Engine | None], Container] | None:
    if head.startswith(signatures.NPY):
        return npy.NpyFile
    if signatures.is_tfrecord(head):  # a checksum says so, where the two below only guess
        return None
    if safetensors.is_safetensors(head):
        return safetensors.open_safetensors
    return idx.open_idx if idx.is_idx(head) else None


def _open_packed(blob: Blob, engine: Engine | None) -> Container:
    unpacked = unpack_stream(blob)
    try:
        return open_container(unpacked, engine)
    except CorruptDataError as error:
        raise CorruptDataError(f"once unpacked, {error._cause}", blob.name) from None


def _describe(start: bytes, inner: bytes) -> str:
    if not start:
        return "empty"
    if what := signatures.describe_foreign(start) or signatures.describe_foreign(inner):
        return what
    if start.startswith(signatures.GZIP):
        return "gzipped, and holds neither .npy, IDX nor safetensors; unpack it with `gunzip`"
    return (
        "not HDF5, .npy, .npz, safetensors or IDX; if it is an array without a header, "
        "use fastread.open_raw"
    )
