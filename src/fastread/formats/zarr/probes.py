"""Looks for a few of an array's chunks, since one that is absent just reads as the fill value."""

import re
from contextlib import suppress
from typing import Any

from fastread.formats.zarr.hierarchy import Node
from fastread.store.blob import Blob, Folder

_KEY_PART = re.compile(r"c|(c\.)?\d+(\.\d+)*")
# How far along each axis chunks are looked for, before a folder is listed.
_PROBED_FRACTIONS = 0, 1 / 2, 1, 1 / 4, 3 / 4


def has_chunks(node: Node, array: Any) -> bool:
    """`array` is zarr-python's."""
    keys = _probed_keys(array)
    if any(isinstance(node.folder.find(key), Blob) for key in keys):
        return True
    return bool(keys) and _lists_a_chunk(node.folder, keys[0].count("/"))


def check_separator(node: Node, array: Any, label: str) -> None:
    """Old writers nested the chunks without saying so. Each would be taken for absent."""
    if node.version != 2 or array.ndim < 2 or node.metadata.get("dimension_separator"):
        return
    for key in _probed_keys(array):
        if _is_there(node.folder, key):
            return
        if _is_there(node.folder, key.replace(".", "/")):
            raise ValueError(
                f"{label} keeps its chunks in nested folders, but its metadata does not say so; "
                'add "dimension_separator": "/" to its .zarray'
            )


def _probed_keys(array: Any) -> list[str]:
    sizes = list(zip(array.shape, array.shards or array.chunks, strict=True))
    corners = dict.fromkeys(
        tuple(int(fraction * (size - 1)) // max(1, step) for size, step in sizes)
        for fraction in _PROBED_FRACTIONS
    )
    return list(map(array.metadata.encode_chunk_key, corners)) if array.size else []


def _is_there(folder: Folder, key: str) -> bool:
    with suppress(OSError):  # S3 may answer 403 for what is not there
        return isinstance(folder.find(key), Blob)
    return False


def _lists_a_chunk(folder: Folder, depth: int) -> bool:
    """Stops at the first. A copy may have made its folders, and none of their files."""
    try:
        names = filter(_KEY_PART.fullmatch, folder.children())
    except (FileNotFoundError, NotADirectoryError):  # also where a web server has no index
        return False
    if depth:
        return any(_lists_a_chunk(folder.subfolder(name), depth - 1) for name in names)
    return any(isinstance(folder.find(name), Blob) for name in names)
