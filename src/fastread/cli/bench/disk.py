"""What holds some files: which file system, how fast, and how to make their pages cold."""

import io
import os
import random
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from fastread.cli.tiling import PAGE_BYTES
from fastread.runtime import system
from fastread.store.blob import Blob
from fastread.store.local import opened

_PROBE_SECONDS = 0.5
_MOST_SMALL_READS = 200
_LARGE_READ_BYTES = 4 << 20
_RESIDENCY_PROBES = 32
_IN_MEMORY = "tmpfs", "ramfs"


@dataclass(frozen=True)
class Disk:
    """For a URL, the file system is its scheme and the mount point its folder."""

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


def probe(files: Sequence[Blob]) -> Disk:
    """`files` are not empty, and this process has not mapped them."""
    first, paths = files[0], [file.path for file in files if file.is_file]
    mount_point, filesystem = first.folder.name, first.path.partition("://")[0]
    if first.is_file:
        mount_point, filesystem = system.mount_of(os.path.realpath(first.path))
    evict(paths, sync=True)
    evictable = first.is_file and filesystem not in _IN_MEMORY and not _is_resident(files)
    evict(paths)
    latencies = _latencies(files)
    evict(paths)
    remote = first.profile.remote
    return Disk(filesystem, mount_point, remote, evictable, *latencies, _throughput(files))


def evict(paths: Sequence[str], *, sync: bool = False) -> None:
    """Drops these files' pages and no others. Pages not yet written back need `sync`."""
    for path in paths:
        with opened(path) as descriptor:
            if sync:
                with suppress(OSError):  # a read-only mount has nothing to write
                    os.fsync(descriptor)
            system.advise(descriptor, "DONTNEED")


def _pages(files: Sequence[Blob], count: int) -> list[tuple[Blob, int]]:
    """Distinct random pages: a file and an offset each."""
    generator = random.Random(0)
    chosen = generator.choices(files, k=count)
    return list(dict.fromkeys((f, generator.randrange(0, f.size, PAGE_BYTES)) for f in chosen))


def _is_resident(files: Sequence[Blob]) -> bool:
    """Whether most pages are in memory, as they stay while another process maps them."""
    pages, found = _pages(files, _RESIDENCY_PROBES), 0
    for file, offset in pages:
        with opened(file.path) as descriptor:
            found += system.is_cached(descriptor, offset)
    return 2 * found > len(pages)


def _latencies(files: Sequence[Blob]) -> tuple[float, float]:
    """Of opening, and of reading."""
    opens, seconds, deadline = [], [], time.perf_counter() + _PROBE_SECONDS
    for blob, offset in _pages(files, _MOST_SMALL_READS):
        start = time.perf_counter()
        with cast(io.BufferedReader, blob.open()) as file:
            opens.append(time.perf_counter() - start)
            if blob.is_file:
                system.advise(file.fileno(), "RANDOM")
            start = time.perf_counter()
            if blob.store.is_remote:  # which would else be read ahead
                blob.read_ranges([(offset, PAGE_BYTES)])
            else:
                file.seek(offset)
                file.read1(PAGE_BYTES)
            seconds.append(time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return statistics.median(opens), statistics.median(seconds)


def _throughput(files: Sequence[Blob]) -> float:
    buffer, total, start = bytearray(_LARGE_READ_BYTES), 0, time.perf_counter()
    for blob in files:
        with cast(io.BufferedReader, blob.open()) as file:
            while count := file.readinto(buffer):
                total += count
                if (elapsed := time.perf_counter() - start) > _PROBE_SECONDS:
                    return total / elapsed
    return total / (time.perf_counter() - start)
