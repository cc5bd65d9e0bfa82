"""A numpy.memmap that is given to a Table as it is, not through `open`."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from slow_mount import MountUnavailable, SlowMount

import fastread

VALUES = np.arange(600).reshape(100, 6)

# In a process of its own, since a page fault that held the GIL would stop the test too.
WAIT_FOR_A_BATCH = """
import sys, numpy as np, fastread
column = np.memmap(sys.argv[1], "i8", "r", shape=(100, 6))
try:
    next(iter(fastread.Loader(fastread.Table({{"x": {view}}}), 4, timeout=0.1)))
except fastread.ReadTimeout:
    print("timed out", flush=True)
"""


@pytest.fixture
def path(tmp_path):
    VALUES.tofile(tmp_path / "values")
    return tmp_path / "values"


@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a[::-2, 1], lambda a: sliding_window_view(a, 3, axis=0)],
    ids=["whole", "strided", "windows"],
)
def test_it_reads_as_the_array_does(path, view):
    table = fastread.Table({"x": view(np.memmap(path, VALUES.dtype, "r", shape=VALUES.shape))})
    expected, rows = view(VALUES), [7, 0, 7, -1]
    np.testing.assert_array_equal(table.submit(rows).result()["x"], expected[rows])
    np.testing.assert_array_equal(table["x"][3:9:2], expected[3:9:2])
    pairs = table["x"].astype("f4").patches(2).take([5, 1])
    np.testing.assert_array_equal(pairs, expected[[[5, 6], [1, 2]]])


@pytest.mark.parametrize(
    "view", ["column", "column[:, 0]", "np.lib.stride_tricks.sliding_window_view(column, 3, 0)"]
)
def test_a_stuck_mount_times_the_loader_out(path, view):
    with ExitStack() as stack:
        try:
            mount = stack.enter_context(SlowMount(path.parent))
        except MountUnavailable as reason:
            pytest.skip(str(reason))
        mount.stall()
        stack.callback(mount.release)
        script = WAIT_FOR_A_BATCH.format(view=view)
        command = [sys.executable, "-c", script, mount.path / path.name]
        assert subprocess.check_output(command, text=True, timeout=20) == "timed out\n"
