"""The bytes by which formats are known, and advice for those that `open` does not read."""

import re
import zlib
from collections.abc import Callable

from fastread import _records
from fastread.formats.format import Head
from fastread.store.blob import Blob, Folder

NPY = b"\x93NUMPY"
ZIP = b"PK\x03\x04", b"PK\x05\x06"  # the second is an archive without members
GZIP = b"\x1f\x8b\x08"
GZIP_OR_ZLIB_HEADER = 32 + zlib.MAX_WBITS  # zlib's `wbits` that accepts either
BZIP2, XZ, ZSTD = b"BZh", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"
#: Of the formats that fastread reads, only JSON Lines comes in these.
PACKED_TEXT = BZIP2, XZ, ZSTD

ARROW_FILE, ARROW_CONTINUATION, FEATHER_1 = b"ARROW1", b"\xff" * 4, b"FEA1"
# The marker, the size of the schema's message, and the offset of its root.
_ARROW_STREAM = re.compile(ARROW_CONTINUATION + rb".{3}\0[\x04-\x40]\0\0\0", re.DOTALL)
# No NUL, which tells it from a safetensors file whose header's length starts with a brace.
_JSON_LINES = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*["}](?![^\0]{0,5}\0)')
_JSON_SUFFIX = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$")
PARQUET = b"PAR1"
HIVE_FOLDER = re.compile(r"([^=]+)=(.*)")

HDF5 = b"\x89HDF\r\n\x1a\n"
_PART = re.compile(r"part[-.]\d")
_SMALLEST_USER_BLOCK_BYTES = 512

# A zip file whose first member is the pickle, or before PyTorch 1.6 a pickled magic number.
_TORCH = re.compile(rb"PK\x03\x04.{26}[^/]+/data\.pkl|\x80\x02\x8a\nl\xfc\x9cF", re.DOTALL)
# After the header of its first page.
_LMDB = re.compile(rb".{16}\xde\xc0\xef\xbe", re.DOTALL)

_FOREIGN: dict[bytes | tuple[bytes, ...], str] = {
    b"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`",
    b"\x0e\x03\x13\x01": "HDF4, not HDF5; convert it with `h4toh5`",
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): (
        "classic netCDF, not netCDF-4; convert it with `nccopy -k nc4`"
    ),
    b"MATLAB 5.0": "a MATLAB file from before v7.3; save it again with '-v7.3'",
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): (
        "a TIFF image or stack. Save a stack with numpy.save(path, tifffile.imread(stack)); "
        "for one image a file, give its folder to fastread.open_images"
    ),
    b"SQLite format 3": "an SQLite database; export its table to Parquet",
    (b"\x89PNG", b"\xff\xd8\xff"): "an image; give its folder to fastread.open_images",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): (
        "a pickle, which fastread never loads; save its arrays with numpy.save"
    ),
    (b"\xff\xfe{\0", b"\xfe\xff\0{"): "JSON in UTF-16; save it as UTF-8",
    (b"[{", b"[\n", b"[\r\n"): "a JSON array, not JSON Lines; convert it with `jq -c '.[]'`",
    b"TNTIDX": "an index of fairseq's older kind; preprocess again with `--dataset-impl mmap`",
    b"PARE": "an encrypted Parquet file, which fastread does not read",
    (b"<!DOCTYPE html", b"<!doctype html", b"<html"): "a web page; its download may have failed",
}


def _starts(pattern: bytes) -> Callable[[Head], bool]:
    expression = re.compile(pattern, re.DOTALL)
    return lambda head: bool(expression.match(head.data))


is_npy = _starts(NPY)
is_parquet = _starts(PARQUET)
is_megatron = _starts(b"MMIDIDX\0\0")
# The header's length, and the start of a JSON object.
is_safetensors = _starts(rb'.{8}\{\s*["}]')
# Two zero bytes, a type and a rank. NumPy 1 allows no more than 32 axes.
is_idx = _starts(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x20]")


def is_zip(head: Head) -> bool:
    return head.data.startswith(ZIP) and not _TORCH.match(head.data)


def is_hdf5(head: Head) -> bool:
    if head.data.startswith(HDF5):
        return True
    return isinstance(head.found, Blob) and find_superblock(head.found) is not None


def is_parquet_folder(head: Head) -> bool:
    """Hive's, or Spark's of ``part-*`` files. Any other may hold several splits."""
    if not isinstance(folder := head.found, Folder):
        return False
    names = [name for name in folder.children() if not is_hidden(name)]
    is_partition = HIVE_FOLDER.fullmatch(folder.name.rstrip("/").rpartition("/")[2])
    is_partitioned = all(map(HIVE_FOLDER.fullmatch, names))
    if not names or not (is_partition or is_partitioned or all(map(_PART.match, names))):
        return False
    if isinstance(first := folder.find(min(names)), Blob):
        return first.read(0, len(PARQUET)) == PARQUET
    return is_parquet_folder(Head(b"", first))


def is_hidden(name: str) -> bool:
    """By Hadoop's rule, which hides ``_SUCCESS`` and checksum files."""
    return name.startswith(("_", "."))


def is_tfrecord(head: Head) -> bool:
    return _records.starts_with_header(head.data)


def is_folder(head: Head) -> bool:
    return isinstance(head.found, Folder)


def is_arrow(head: Head) -> bool:
    return head.data.startswith((ARROW_FILE, FEATHER_1)) or bool(_ARROW_STREAM.match(head.data))


def is_saved_dataset(head: Head) -> bool:
    is_one = head.has_child("state.json") and head.has_child("dataset_info.json")
    return is_one or head.has_child("dataset_dict.json")


def is_json_lines(head: Head) -> bool:
    if not head.data and isinstance(head.found, Blob):  # a shard without rows has only its name
        return bool(_JSON_SUFFIX.search(head.found.name))
    return head.data.startswith(PACKED_TEXT) or bool(_JSON_LINES.match(head.data))


def find_superblock(blob: Blob) -> int | None:
    """Where HDF5 starts in a file: at 0, or after a user block whose size is a power of two."""
    offset = 0
    with blob.open() as file:
        while signature := file.read(len(HDF5)):
            if signature == HDF5:
                return offset
            offset = file.seek(max(_SMALLEST_USER_BLOCK_BYTES, 2 * offset))
    return None


def inflated(head: bytes, size: int) -> bytes | None:
    """At most `size` bytes that `head` inflates to; None if it begins no gzip or zlib stream."""
    stream = zlib.decompressobj(GZIP_OR_ZLIB_HEADER)
    try:
        start = stream.decompress(head, size)
    except zlib.error:
        return None
    return start if start or stream.eof else None


def describe(head: bytes) -> str | None:
    """What a file that starts with `head` is, and what to do with it, if that is known."""
    if not head:
        return "empty"
    if _records.starts_with_header(head):
        return "a TFRecord file; open it with fastread.open_tfrecord"
    if _TORCH.match(head):
        return (
            "a PyTorch file from torch.save, whose pickle fastread never loads; save its tensors "
            "with safetensors.torch.save_file"
        )
    if _LMDB.match(head):
        return "an LMDB database, which fastread does not read; write its values to a tar file"
    return next((what for start, what in _FOREIGN.items() if head.startswith(start)), None)
