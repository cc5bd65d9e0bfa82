"""The CPUs, memory and descriptors that this process is allowed, often less than the host has."""

import errno
import functools
import os
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from fastread import _core
from fastread.runtime import launchers, system

_P = ParamSpec("_P")
_T = TypeVar("_T")


def allowed_cpus() -> int:
    """The CPUs in the affinity mask, or the cgroup's quota if that is less."""
    return min([system.usable_cpus(), *system.cpu_quotas()])


@functools.cache
def allowed_memory() -> int:
    """The bytes of physical memory, or the cgroup's limit if that is less."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *system.memory_limits()])


def sharing_processes() -> int:
    """How many ranks and DataLoader workers divide the allowance among themselves."""
    return launchers.local_ranks() * _workers()


def own_cpus() -> int:
    """This process's share of the allowed CPUs."""
    cpus = allowed_cpus()
    # srun may have bound each rank to its share already.
    shared = max(cpus, launchers.slurm_cpus())
    return max(1, min(cpus, shared // launchers.local_ranks()) // _workers())


def _workers() -> int:
    torch_data = sys.modules.get("torch.utils.data")
    worker = torch_data.get_worker_info() if torch_data else None
    return worker.num_workers if worker else 1


def sparing_descriptors(open_file: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """Makes the call. If descriptors have run out, closes the core's idle ones and tries again."""
    try:
        return open_file(*args, **kwargs)
    except OSError as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE) or not _core.close_idle_descriptors():
            raise
    return open_file(*args, **kwargs)
