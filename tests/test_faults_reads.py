"""Reads that fail, come back short, are interrupted or outlive their batch, on a real mount."""

import contextlib
import errno
import os
import re
import signal
import threading
import time

import numpy as np
import pytest
from fault_tools import make_rows, open_uncached, save
from slow_mount import MountUnavailable, SlowMount

import fastread
from fastread import _core

ROWS = make_rows(2048)
INDICES = np.random.default_rng(0).permutation(len(ROWS))[:200]

both_layouts = pytest.mark.parametrize("layout", ["npy", "gzip"])


@contextlib.contextmanager
def mounted(folder, **options):
    for layout in "npy", "gzip":
        save(folder / layout, ROWS, layout)
    try:
        with SlowMount(folder, **options) as mount:
            yield mount
    except MountUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def shared_mount(tmp_path_factory):
    with mounted(tmp_path_factory.mktemp("files")) as mount:
        yield mount


@pytest.fixture(scope="module")
def direct_mount(tmp_path_factory):
    """Without the page cache, which would hide short reads."""
    with mounted(tmp_path_factory.mktemp("files"), direct=True) as mount:
        yield mount


@pytest.fixture
def mount(shared_mount):
    yield shared_mount
    shared_mount.release()


@pytest.fixture
def open_mounted(mount, io):
    """Closes what it opens: a mapping left alive would keep later reads from reaching the mount."""
    with contextlib.ExitStack() as sources:
        yield lambda name: sources.enter_context(open_uncached(mount.path / name, io))


@contextlib.contextmanager
def when_stalled(mount, action):
    """Holds the mount's reads; once one has arrived, a thread runs `action` and frees them."""

    def run():
        try:
            mount.wait_until_stalled()
            action()
        finally:
            mount.release()

    mount.stall()
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        thread.join()


@both_layouts
def test_an_io_error_names_the_file_and_passes(mount, open_mounted, layout):
    source = open_mounted(layout)
    mount.fail(errno.EIO)
    with pytest.raises(OSError, match=re.escape(str(mount.path / layout))) as caught:
        source.take(INDICES)
    assert caught.value.errno == errno.EIO
    mount.release()
    np.testing.assert_array_equal(source.take(INDICES), ROWS[INDICES])


@both_layouts
@pytest.mark.parametrize("io", ["auto", "uring", "pread"], indirect=True)
def test_a_short_read_is_continued(direct_mount, io, layout):
    direct_mount.release()
    source = open_uncached(direct_mount.path / layout, io)
    indices = [9, 7, 8, 1000, 7, 2047]
    direct_mount.shorten(333)
    before = direct_mount.reads
    np.testing.assert_array_equal(source.take(indices), ROWS[indices])
    assert direct_mount.reads - before >= 5 * 1024 // 333


def test_forcing_a_mapping_where_there_can_be_none_says_so(direct_mount):
    direct_mount.release()
    with pytest.raises(OSError, match="io='mmap' can't map"):
        open_uncached(direct_mount.path / "npy", "mmap").take([0])


@pytest.mark.parametrize("code", [errno.EINTR, errno.EAGAIN], ids=errno.errorcode.get)
def test_an_interrupted_read_is_tried_again(mount, open_mounted, code):
    source = open_mounted("npy")
    mount.fail(code)
    before = mount.reads
    pending = source.submit([5])
    while mount.reads < before + 5 and not pending.wait(0.001):
        pass
    mount.release()
    np.testing.assert_array_equal(pending.result(), ROWS[[5]])


@both_layouts
def test_signals_do_not_end_a_wait(mount, open_mounted, layout):
    source = open_mounted(layout)
    received = []

    def send_signals():
        for _ in range(10):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            time.sleep(0.002)

    previous = signal.signal(signal.SIGUSR1, lambda *_: received.append(1))
    try:
        with when_stalled(mount, send_signals):
            batch = source.take(INDICES)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert received
    np.testing.assert_array_equal(batch, ROWS[INDICES])


@pytest.mark.parametrize("count", [16, 2048], ids=["malloc", "recycled"])
def test_an_abandoned_read_never_writes_into_memory_that_was_reused(
    tmp_path, mount, open_mounted, count
):
    local = fastread.open(save(tmp_path / "local", ROWS))
    source = open_mounted("npy")
    mount.stall()
    pending = source.submit(np.arange(count))
    mount.wait_until_stalled()
    with pytest.raises(fastread.ReadTimeout):
        pending.result(timeout=0.01)
    del pending

    bystanders = [local.take(np.full(count, 7)) for _ in range(8)]
    mount.release()
    np.testing.assert_array_equal(source[:], ROWS)
    for bystander in bystanders:
        assert (bystander == ROWS[7]).all()


def test_ctrl_c_waits_for_reads_into_the_callers_array(mount, open_mounted):
    source = open_mounted("npy")
    out = np.zeros_like(ROWS[INDICES])
    about_to_release = threading.Event()

    def press_ctrl_c():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.2)
        about_to_release.set()

    with when_stalled(mount, press_ctrl_c):
        with pytest.raises(KeyboardInterrupt):
            source.take(INDICES, out=out)
        assert about_to_release.is_set()
        out[:] = -1
    np.testing.assert_array_equal(source.take(INDICES), ROWS[INDICES])
    assert (out == -1).all()


def test_reads_outlive_the_thread_that_submitted_them(mount, open_mounted):
    source = open_mounted("npy")
    mount.stall()
    submitted = []
    thread = threading.Thread(target=lambda: submitted.append(source.submit(INDICES)))
    thread.start()
    thread.join()
    mount.wait_until_stalled()
    mount.release()
    np.testing.assert_array_equal(submitted[0].result(), ROWS[INDICES])


def test_a_renumbered_file_is_known_by_its_size_time_and_bytes(tmp_path):
    with (
        mounted(tmp_path, renumbering=True) as mount,
        open_uncached(mount.path / "npy", "auto") as source,
    ):
        for _ in range(2):
            mount.renumber()
            np.testing.assert_array_equal(source[:8], ROWS[:8])
            assert _core.close_idle_descriptors() > 0

        now = os.stat(path := mount.path / "npy")
        renumbered = now.st_dev, now.st_ino + 1, now.st_size, now.st_mtime_ns
        assert _core.File(path, *renumbered, [(1, b"NUMPY")]).remote
        with pytest.raises(fastread.CorruptDataError, match="replaced"):
            _core.File(path, *renumbered, [(1, b"OTHER")])
