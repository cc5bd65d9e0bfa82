"""The remote bytes in the cache folder. The core keeps them (csrc/store/remote/disk_copy.h)."""

import contextlib
import os
import re
from collections import Counter
from pathlib import Path

from fastread.store import cache_folder

_LABEL_BYTES = 1024  # each file starts with the name of its blob, padded with zeros
_BYTES_PER_STAT_BLOCK = 512
_SEGMENTS = re.compile(r".+\.segment")


def folder() -> Path:
    return cache_folder.folder() / "remote-bytes"


def entries() -> list[cache_folder.Entry]:
    """One for each object, with the bytes that all its files take on the disk."""
    sizes: Counter[str] = Counter()
    for path in cache_folder.files_in(folder(), _SEGMENTS):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            label = file.read(_LABEL_BYTES).partition(b"\0")[0]
            sizes[label.decode(errors="replace")] += _disk_bytes(path)
    return [
        cache_folder.Entry(folder(), "remote bytes", name, "", size)
        for name, size in sorted(sizes.items())
    ]


def clear() -> int:
    """Removes them all, and returns the number of bytes freed. Running programs fetch them anew."""
    freed = 0
    for path in cache_folder.files_in(folder(), _SEGMENTS):
        with contextlib.suppress(FileNotFoundError):
            freed += _disk_bytes(path)
            os.truncate(path, 0)  # a process that has it open would keep its room
            path.unlink()
    (folder() / "usage").unlink(missing_ok=True)
    return freed


def _disk_bytes(path: Path) -> int:
    return path.stat().st_blocks * _BYTES_PER_STAT_BLOCK
