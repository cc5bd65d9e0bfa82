"""Work stops when nobody wants it, and neither a drop nor exit gets in the user's way."""

import _thread
import operator
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import CancelledError

import h5py
import numpy as np
import pytest
from waiting import PATIENCE

import fastread
from fastread import Loader
from fastread.readers import fallback


def one_in_flight(source):
    batches = iter(Loader(source, sampler=[[0], range(len(source))], prefetch=1))
    next(batches)
    return batches


STARTS = {"handle": lambda source: source.submit(range(len(source))), "loader": one_in_flight}


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_dropping_it_stops_image_decoding(tmp_path, start):
    image = pytest.importorskip("PIL.Image")
    for level in range(20):
        image.new("L", (1, 1), level).save(tmp_path / f"{level:02}.png")
    begun, dropped, decoded = threading.Event(), threading.Event(), []

    def hold(picture):
        if np.any(picture):
            decoded.append(begun.set())
            dropped.wait(PATIENCE)
        return picture

    images = fastread.open_images(tmp_path, transform=hold, engine=fastread.Engine(1))["image"]
    work = start(images)
    assert begun.wait(PATIENCE)
    del work
    dropped.set()
    images.take([0, 0])  # which queues behind it
    assert len(decoded) == 1


@pytest.fixture
def scaled(tmp_path, monkeypatch):
    """Read by h5py, in calls of three rows."""
    monkeypatch.setattr(fallback, "_CALL_BYTES", 3 * 8192)
    values = np.arange(40 * 1024).reshape(40, 1024)
    with h5py.File(tmp_path / "scaled.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(4, 1024), scaleoffset=0)
    with pytest.warns(fastread.FallbackWarning):
        source = fastread.open(tmp_path / "scaled.h5")
    return source, values


def test_h5pys_reads_are_right_in_pieces(scaled):
    source, values = scaled
    for key in np.s_[:], np.s_[1::3, 2:], np.s_[[7, 8, 9, 10, 30]], np.s_[5:, 3]:
        np.testing.assert_array_equal(source[key], values[key])


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_dropping_it_stops_h5pys_reads(scaled, monkeypatch, start):
    source, _ = scaled
    begun, dropped = threading.Event(), threading.Event()
    check, calls = fallback.check_cancelled, []

    def hold():
        calls.append(None)
        if len(calls) == 3:
            begun.set()
            dropped.wait(PATIENCE)
        check()

    monkeypatch.setattr(fallback, "check_cancelled", hold)
    work = start(source)
    assert begun.wait(PATIENCE)
    del work
    dropped.set()
    source.take([0])  # which waits for h5py's lock
    assert len(calls) <= 5  # of 14 and more


def test_a_cancelled_handle_gives_no_partial_batch(scaled):
    with h5py._objects.phil:
        handle = scaled[0].submit(range(40))
        handle.cancel()
    with pytest.raises(CancelledError):
        handle.result(PATIENCE)


def test_leaving_starts_no_further_take_or_transform():
    begun, left, calls = threading.Event(), threading.Event(), []

    class Held(list):
        def take(self, indices):
            calls.append(f"take {indices[0]}")
            if indices[0] == 1:
                begun.set()
                left.wait(PATIENCE)
            return indices[0]

    loader = Loader(Held(range(9)), 1, shuffle=False, prefetch=4, transform=calls.append)
    for _ in loader:
        assert begun.wait(PATIENCE)
        break
    left.set()
    time.sleep(0.1)
    assert sorted(map(str, calls)) == ["0", "take 0", "take 1"]


@pytest.mark.parametrize(
    "start", [*STARTS.values(), lambda source: source], ids=[*STARTS, "source"]
)
def test_a_drop_swallows_no_ctrl_c(tmp_path, start):
    np.save(tmp_path / "x.npy", np.arange(9))
    held = [start(fastread.open(tmp_path / "x.npy").astype("f4"))]
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        # No bytecode runs between the two, so Ctrl-C is pending during the drop.
        list(map(operator.call, [_thread.interrupt_main, held.clear]))
        time.sleep(0)


@pytest.mark.parametrize("registered", ["before h5py", "before fastread", "last"])
def test_an_exit_handler_may_wait_for_threads_that_read(tmp_path, registered):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = ["a", "b", "c", "d"]
    program = """
        import atexit, sys, threading
        def read():
            print(h5py.File("a.h5")["x"][0], source.submit([1]).result(), next(batches))
        def join():
            ending.set()
            last.join()
        def register(when):
            if when == sys.argv[1]:
                atexit.register(join)
        def read_for_ever():
            while True:
                list(fastread.Loader(source, 1))

        register("before h5py")
        import h5py
        register("before fastread")
        import fastread
        source = fastread.open("a.h5")
        batches = iter(fastread.Loader(source, 1, shuffle=False))
        next(batches)
        register("last")
        ending = threading.Event()
        last = threading.Thread(target=lambda: (ending.wait(), read()), daemon=True)
        last.start()
        threading.Thread(target=read_for_ever, daemon=True).start()
    """
    command = [sys.executable, "-Wignore", "-c", textwrap.dedent(program), registered]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr, ended.stdout) == (0, "", "b'a' [b'b'] [b'b']\n")


def test_exit_prints_nothing_for_an_iterator_that_outlives_the_modules(data_file):
    program = """
        import builtins, sys, fastread
        source = fastread.open(sys.argv[1], "x").astype("f8")
        # As `import torch` does, this keeps them until the modules' globals have been cleared.
        sys.kept = builtins.kept = iter(fastread.Loader(source, 1)), source.submit([0])
        next(sys.kept[0])
        sys.modules_kept = list(sys.modules.values())
    """
    command = [sys.executable, "-c", textwrap.dedent(program), data_file]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
