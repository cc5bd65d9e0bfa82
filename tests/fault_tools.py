"""Files to damage, and child processes to damage them in."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastread

LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": (16, 256)},
    "gzip": {"chunks": (16, 256), "compression": "gzip"},
}

# A child gets the defaults, whatever the person who runs the tests has set.
# Importing netCDF4 sets the last of these, which points every HDF5 at its plugins.
_SETTINGS = (
    "FASTREAD_THREADS",
    "FASTREAD_CACHE_BYTES",
    "FASTREAD_IO",
    "LOCAL_WORLD_SIZE",
    "HDF5_PLUGIN_PATH",
)
_PREAMBLE = "import os, signal, sys\nimport numpy as np\nimport fastread\n"


def make_rows(count=512, width=256, seed=0):
    """Rows without a zero, so that a hole or a cut page can't pass for data."""
    return np.random.default_rng(seed).integers(1, 64, (count, width), dtype="i4")


def save(path, rows, layout="npy"):
    """Writes `rows` as .npy, or as dataset "x" in one of `LAYOUTS`."""
    if layout == "npy":
        with open(path, "wb") as file:
            np.save(file, rows)
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=rows, **LAYOUTS[layout])
    return path


def backdate(path):
    """Lets the next write show in the file's time, however coarse the file system's clock."""
    os.utime(path, (1e9, 1e9))
    return path


def open_uncached(path, io, name=None):
    source = fastread.open(path, name, engine=fastread.Engine(cache_bytes=0, io=io))
    assert source.native
    return source


def evict(path):
    """Drops the file's pages from the page cache."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run_child(*pieces, args=(), env=None, before_import="", returncode=0):
    """Runs the pieces of code in a new interpreter that has run `_PREAMBLE`."""
    code = (
        textwrap.dedent(before_import) + "\n" + _PREAMBLE + "\n".join(map(textwrap.dedent, pieces))
    )
    child = subprocess.run(
        [sys.executable, "-c", code, *args],
        env={k: v for k, v in os.environ.items() if k not in _SETTINGS} | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert child.returncode == returncode, child.stderr
    return child


@contextlib.contextmanager
def child_cgroup(controller, version_1, version_2):
    """Yields code that enters a new cgroup, beneath our own, with the settings of its version."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    groups = {
        name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")
    }
    if controller in groups:
        parent, settings = f"/sys/fs/cgroup/{controller}{groups[controller]}", version_1
    else:
        parent, settings = f"/sys/fs/cgroup{groups.get('', '/')}", version_2
    group = Path(parent, f"fastread-test-{os.getpid()}")
    with contextlib.ExitStack() as cleanup:
        try:
            group.mkdir()
            cleanup.callback(group.rmdir)
            for name, value in settings.items():
                with open(group / name, "r+") as control:
                    control.write(str(value))
        except OSError as error:
            pytest.skip(f"can't make a cgroup with a {controller} limit: {error}")
        yield f"with open({str(group / 'cgroup.procs')!r}, 'w') as file: file.write('0')"
