"""All that is Linux's alone. Each function also works, or does nothing, on any POSIX system."""

import functools
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

_PROC = Path("/proc/self")


def usable_cpus() -> int:
    """The CPUs in the affinity mask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def cpu_quotas() -> list[int]:
    """The limits that cgroups set, in whole CPUs."""
    quotas = []
    for folder in _cgroup_folders("cpu"):
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        match _numbers(folder / "cpu.max") or version_1:
            case [quota, period]:
                quotas.append(math.ceil(quota / period))
    return quotas


def memory_limits() -> Iterator[int]:
    """The limits that cgroups set, in bytes."""
    for folder in _cgroup_folders("memory"):
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            yield from _numbers(folder / name)
        # Under version 1, this covers the ancestors that a container does not see.
        statistics = _text(folder / "memory.stat")
        yield from map(int, re.findall(r"hierarchical_memory_limit (\d+)", statistics))


def advise(descriptor: int, use: Literal["RANDOM", "SEQUENTIAL", "DONTNEED"]) -> None:
    """Tells the page cache how the whole of a file will be used."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, 0, 0, getattr(os, f"POSIX_FADV_{use}"))


def is_cached(descriptor: int, offset: int) -> bool:
    """Whether a byte may be in the page cache. Where no page can be dropped, any may."""
    if not hasattr(os, "RWF_NOWAIT"):
        return True
    advise(descriptor, "RANDOM")
    with suppress(OSError):
        return os.preadv(descriptor, [bytearray(1)], offset, os.RWF_NOWAIT) == 1
    return False


def path_of_descriptor(descriptor: int) -> str:
    """Where an open file is now. If the system does not say, a path that leads nowhere."""
    return os.path.realpath(f"{_PROC}/fd/{descriptor}")


def open_unnamed(folder: str | Path) -> int | None:
    """A new file to write, which vanishes unless it is linked. None if there can be none."""
    with suppress(OSError, AttributeError):
        return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def link_unnamed(descriptor: int, path: str | Path) -> None:
    # The unused src_dir_fd makes Python call linkat, which follows this link.
    os.link(f"{_PROC}/fd/{descriptor}", path, src_dir_fd=descriptor)


def maps_deleted_file(address: int) -> bool:
    """Whether the file that is mapped at `address` is known to have lost its name."""
    for line in _text(_PROC / "maps").split("\n")[:-1]:
        start, end = (int(bound, 16) for bound in line.split(" ", 1)[0].split("-"))
        if start <= address < end:
            return line.endswith(" (deleted)")
    return False


def mount_of(real_path: str | Path) -> tuple[str, str]:
    """The mount point and filesystem type of a path without links. It asks no filesystem."""
    kinds = {"/": "an unknown filesystem"} | {point: kind for _, point, kind, _ in _mounts()}
    point = max(filter(Path(real_path).is_relative_to, kinds), key=len)
    return point, kinds[point]


def _mounts() -> Iterator[tuple[str, str, str, list[str]]]:
    """Each mount's root within its filesystem, mount point, type and options."""
    for line in _text(_PROC / "mountinfo").split("\n")[:-1]:
        fields = [re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), f) for f in line.split(" ")]
        yield fields[3], fields[4], fields[-3], fields[-1].split(",")


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroups and their ancestors, whose limits bind it too."""
    groups = {}
    for line in _text(_PROC / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = Path(group)
        elif controller in controllers.split(","):
            groups["cgroup"] = Path(group)

    for root, mount_point, kind, options in _mounts():
        if kind not in groups or (kind == "cgroup" and controller not in options):
            continue
        # A container mounts only its own part of the tree.
        below = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
        yield from (mount_point / folder for folder in (below, *below.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a control file. "max" and -1, which mean no limit, are left out."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
