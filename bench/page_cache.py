"""Puts files into the page cache or out of it, and verifies that it worked."""

import ctypes
import mmap
import os
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.results import Unavailable

_STRIPE_BYTES = 2 << 20  # Linux drops only whole folios, and this is the largest
_STRIPE_PAGES = _STRIPE_BYTES // mmap.PAGESIZE
_RECLAIMED = 0.02  # of the pages: some systems reclaim a few while memory is free
_TOLERANCE = 0.001  # of the pages: those still under I/O can't be dropped
_EVICTION_ATTEMPTS = 20
_LOAD_ATTEMPTS = 4  # such systems also reclaim in bursts
_SETTLE_SECONDS = 0.05  # between attempts, for readahead in flight to land

_libc = ctypes.CDLL(None, use_errno=True)


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by the files under it."""
    found = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    return [file for file in found if file.is_file() and file.stat().st_size]


def resident_fraction(files: Iterable[Path]) -> float:
    """The share of the files' pages in memory. Linux tells only those who may write to them."""
    resident = total = 0
    for pages in map(_resident_pages, files):
        resident += int(np.count_nonzero(pages))
        total += pages.size
    return resident / total if total else 0.0


def evict(files: list[Path]) -> None:
    for _ in range(_EVICTION_ATTEMPTS):
        _drop(files)
        left = resident_fraction(files)
        if left <= _TOLERANCE:
            return
        time.sleep(_SETTLE_SECONDS)
    raise Unavailable(f"{left:.0%} of {files[0]} stays in memory: it is still mapped, or on tmpfs")


def load(files: list[Path]) -> None:
    for _ in range(_LOAD_ATTEMPTS):
        for file in files:
            _load_pages(file, np.ones_like(_resident_pages(file)))
        if not files or (loaded := resident_fraction(files)) >= 1 - _RECLAIMED:
            return
    raise Unavailable(f"only {loaded:.0%} of {files[0]} stays in the page cache")


def load_half(files: list[Path]) -> None:
    """Leaves every other stripe of each file in memory."""
    for file in files:
        kept = np.arange(_resident_pages(file).size) // _STRIPE_PAGES % 2 == 0
        _load_pages(file, kept)
        _drop_odd_stripes(file, kept)


def _load_pages(file: Path, wanted: NDArray[np.bool_]) -> None:
    missing = wanted & ~_resident_pages(file)
    if missing.mean() > _RECLAIMED:
        # Pages left by random reads are small, and slower to map than those that readahead brings.
        _drop([file])
        missing = np.ones_like(wanted)
    with file.open("rb", buffering=0) as stream:
        for stripe in np.unique(np.flatnonzero(missing) // _STRIPE_PAGES).tolist():
            os.pread(stream.fileno(), _STRIPE_BYTES, stripe * _STRIPE_BYTES)


def _drop_odd_stripes(file: Path, kept: NDArray[np.bool_]) -> None:
    for _ in range(_EVICTION_ATTEMPTS):
        with file.open("rb", buffering=0) as stream:
            for start in range(_STRIPE_BYTES, file.stat().st_size, 2 * _STRIPE_BYTES):
                os.posix_fadvise(stream.fileno(), start, _STRIPE_BYTES, os.POSIX_FADV_DONTNEED)
        if np.mean(_resident_pages(file) & ~kept) <= _TOLERANCE:
            return
        time.sleep(_SETTLE_SECONDS)
    raise Unavailable(f"half of {file} can't be evicted: it is still mapped, or on tmpfs")


def _resident_pages(file: Path) -> NDArray[np.bool_]:
    view = np.memmap(file, mode="r")
    pages = np.empty(-(-view.size // mmap.PAGESIZE), np.uint8)
    if _libc.mincore(view.ctypes, ctypes.c_size_t(view.size), pages.ctypes):
        raise OSError(ctypes.get_errno(), "mincore failed", str(file))
    return (pages & 1).astype(bool)


def _drop(files: Iterable[Path]) -> None:
    for file in files:
        with file.open("rb", buffering=0) as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
