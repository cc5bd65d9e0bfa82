"""The CPUs and memory that this process is allowed, which may be far less than the host has."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def allowed_cpus() -> int:
    """The CPUs in the affinity mask, or the cgroup's quota if that is less."""
    return min(len(os.sched_getaffinity(0)), _cpu_quota())


@functools.cache
def allowed_memory() -> int:
    """The bytes of physical memory, or the cgroup's limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroup_folders("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def sharing_processes() -> int:
    """How many ranks and DataLoader workers divide the allowance among themselves."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data.get_worker_info() if torch_data else None
    return max(1, int(ranks) if ranks.isdecimal() else 1) * (worker.num_workers if worker else 1)


@functools.cache
def _cpu_quota() -> int:
    quotas = [sys.maxsize]
    for folder in _cgroup_folders("cpu"):
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        match _numbers(folder / "cpu.max") or version_1:
            case [quota, period]:
                quotas.append(math.ceil(quota / period))
    return min(quotas)


def _cgroup_folders(controller: str, proc: Path = Path("/proc/self")) -> Iterator[Path]:
    """This process's cgroups and their ancestors, whose limits bind it too."""
    groups = {}
    for line in _text(proc / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = Path(group)
        elif controller in controllers.split(","):
            groups["cgroup"] = Path(group)

    for line in _text(proc / "mountinfo").splitlines():
        fields = line.split(" ")
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        if kind not in groups or (kind == "cgroup" and controller not in options.split(",")):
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
