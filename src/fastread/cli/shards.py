"""Which files of a folder are its shards."""

import glob
import os
import posixpath
import re
from collections import defaultdict

from fastread.formats import registry, signatures
from fastread.formats.format import Head
from fastread.formats.images import has_images
from fastread.store.blob import Blob, Folder, natural_key

# What lies beside shards and is none, and what shards without a header are called.
_NOTES = ".json", ".txt", ".md", ".yaml", ".yml", ".idx", ".log", ".lock"
_RAW = re.compile(r"(\.(bin|raw|dat|data|tokens|\d+|[fiu]\d+))?")
_HEAD_BYTES = 512


def shards_in(folder: Folder) -> list[str]:
    """The data files directly in `folder`. There are none if it holds images."""
    names = sorted((n for n in folder.children() if not n.startswith(".")), key=natural_key)
    shards = [folder.find(n) for n in names if n.endswith(registry.SUFFIXES) or ".tfrec" in n]
    if not shards:
        return _other_shards(folder)
    is_mixed = len(shards) < len(names) and os.path.isdir(folder.path)
    if is_mixed and has_images(folder.path):
        return []
    return [shard.path for shard in shards if isinstance(shard, Blob)]


def _other_shards(folder: Folder) -> list[str]:
    """Those that no suffix gives away. A Megatron file is opened by its index."""
    if has_images(folder.path) or not (shards := commonest_files(folder)):
        return []
    indexes = [folder.find(f"{posixpath.splitext(posixpath.basename(s))[0]}.idx") for s in shards]
    if isinstance(first := indexes[0], Blob) and signatures.is_megatron(_head_of(first)):
        return [index.path for index in indexes if index]
    return shards


def commonest_files(folder: Folder) -> list[str]:
    """The files directly in `folder` that have the commonest suffix. Numbers count as one."""
    by_suffix = defaultdict(list)
    for name in sorted(folder.children(), key=natural_key):
        if not name.startswith((".", "_", "README", "LICENSE")) and not name.endswith(_NOTES):
            by_suffix[posixpath.splitext(name)[1].strip(".0123456789")].append(name)
    names: list[str] = max(by_suffix.values(), key=len, default=[])
    found = map(folder.find, names)
    return [each.path for each in found if isinstance(each, Blob)]


def is_raw(found: Blob | Folder) -> bool:
    if not isinstance(found, Blob) or not _RAW.fullmatch(posixpath.splitext(found.name)[1]):
        return False
    head = _head_of(found)
    is_known = head.data.startswith(signatures.GZIP) or signatures.describe(head.data)
    return not is_known and not any(format.recognise(head) for format in registry.FORMATS)


def _head_of(blob: Blob) -> Head:
    return Head(blob.read(0, _HEAD_BYTES), blob)


def glob_of(given: str, shards: list[str]) -> str | list[str]:
    """A glob for the `shards` of the folder `given`, or else their list."""
    names = list(map(posixpath.basename, shards))
    by_suffix = {"*" + glob.escape(posixpath.splitext(name)[1]) for name in names}
    by_number = {re.sub(r"\d+", "*", glob.escape(name)) for name in names}
    for globs in by_suffix, by_number:
        if len(globs) == 1 and globs != {"*"}:
            return posixpath.join(glob.escape(given), *globs)
    return [posixpath.join(given, name) for name in names]
