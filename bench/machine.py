"""Where a run took place, for its JSON."""

import importlib.metadata
import os
import platform
import sys
from pathlib import Path
from typing import Any

import h5py

from bench.process import proc_field


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def describe(data: Path) -> dict[str, Any]:
    return {
        "cpu": proc_field("cpuinfo", "model name") or platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(memory_bytes() / 2**30, 1),
        "kernel": platform.release(),
        "file_system": _file_system(data.resolve()),
    }


def versions() -> dict[str, str]:
    """Of Python, HDF5 and every installed package that the run has imported."""
    providers = importlib.metadata.packages_distributions()
    packages = {"fastread"}.union(*(providers.get(module, ()) for module in list(sys.modules)))
    return {"python": platform.python_version(), "HDF5": h5py.version.hdf5_version} | {
        package: importlib.metadata.version(package) for package in sorted(packages)
    }


def _file_system(path: Path) -> str:
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    kinds = {Path(mount[1]): mount[2] for mount in mounts}
    return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "unknown")
