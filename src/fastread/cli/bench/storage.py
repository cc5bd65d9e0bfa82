"""The storage under some files: what it is, how fast, and how to make their pages cold."""

import os
import random
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fastread.cli.tiling import PAGE_BYTES
from fastread.runtime import system
from fastread.store.local import opened
from fastread.store.paths import blob_at

_PROBE_SECONDS = 0.5
_MOST_SMALL_READS = 200
_LARGE_READ_BYTES = 4 << 20
_RESIDENCY_PROBES = 32
_IN_MEMORY = "tmpfs", "ramfs"


@dataclass(frozen=True)
class Storage:
    filesystem: str
    mount_point: str
    remote: bool
    #: Whether the files' pages can be dropped. If not, the figures are the page cache's.
    evictable: bool
    #: The medians of opening a file, and of single reads of 4 KiB.
    open_seconds: float
    latency_seconds: float
    #: Of large reads in file order, opening the files included.
    bytes_per_second: float


def probe(paths: Sequence[str]) -> Storage:
    """`paths` are files that are not empty, and that this process has not mapped."""
    remote = is_remote(paths[0])
    mount_point, filesystem = system.mount_of(os.path.realpath(paths[0]))
    evict(paths, sync=True)
    evictable = filesystem not in _IN_MEMORY and not _is_resident(paths)
    evict(paths)
    latencies = _latencies(paths)
    evict(paths)
    return Storage(filesystem, mount_point, remote, evictable, *latencies, _throughput(paths))


def is_remote(path: str) -> bool:
    """Whether the engine takes its file system for a network's."""
    return blob_at(path).profile.remote


def evict(paths: Sequence[str], *, sync: bool = False) -> None:
    """Drops these files' pages and no others. Pages not yet written back need `sync`."""
    for path in paths:
        with opened(path) as descriptor:
            if sync:
                with suppress(OSError):  # a read-only mount has nothing to write
                    os.fsync(descriptor)
            system.advise(descriptor, "DONTNEED")


def _pages(paths: Sequence[str], count: int) -> list[tuple[str, int]]:
    """Distinct random pages: a file and an offset each."""
    generator = random.Random(0)
    chosen = generator.choices(paths, k=count)
    offsets = (generator.randrange(0, os.path.getsize(path), PAGE_BYTES) for path in chosen)
    return list(dict.fromkeys(zip(chosen, offsets, strict=True)))


def _is_resident(paths: Sequence[str]) -> bool:
    """Whether most pages are in memory, as they stay while another process maps them."""
    pages, found = _pages(paths, _RESIDENCY_PROBES), 0
    for path, offset in pages:
        with opened(path) as descriptor:
            found += system.is_cached(descriptor, offset)
    return 2 * found > len(pages)


def _latencies(paths: Sequence[str]) -> tuple[float, float]:
    """Of opening, and of reading."""
    opens, seconds, deadline = [], [], time.perf_counter() + _PROBE_SECONDS
    for path, offset in _pages(paths, _MOST_SMALL_READS):
        start = time.perf_counter()
        with opened(path) as descriptor:
            opens.append(time.perf_counter() - start)
            system.advise(descriptor, "RANDOM")
            start = time.perf_counter()
            os.pread(descriptor, PAGE_BYTES, offset)
            seconds.append(time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return statistics.median(opens), statistics.median(seconds)


def _throughput(paths: Sequence[str]) -> float:
    buffer, total, start = bytearray(_LARGE_READ_BYTES), 0, time.perf_counter()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                total += count
                if (elapsed := time.perf_counter() - start) > _PROBE_SECONDS:
                    return total / elapsed
    return total / (time.perf_counter() - start)
