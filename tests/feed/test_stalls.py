"""Stalls and timeouts, on a real mount whose reads are stuck in the kernel."""

import gc
import re
import threading
import warnings
import weakref
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from slow_mount import MountUnavailable, SlowMount
from waiting import eventually

import fastread
from fastread import Loader, ReadTimeout, StallWarning
from fastread.feed.stalls import filesystem_of
from fastread.runtime import system

ROWS = np.arange(256 * 4096, dtype=np.int32).reshape(256, 4096)


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrored")
    np.save(folder / "rows.npy", ROWS)
    with ExitStack() as stack:
        try:
            yield stack.enter_context(SlowMount(folder))
        except MountUnavailable as reason:
            pytest.skip(str(reason))


@pytest.fixture
def mount(mounted):
    yield mounted
    mounted.release()
    mounted.delay(0)


def assert_right(batches, count):
    batches = list(batches)
    assert len(batches) == count
    for indices, batch in batches:
        np.testing.assert_array_equal(batch, ROWS[indices])


@pytest.mark.parametrize("transform", [None, np.copy])
def test_a_stall_is_reported_while_it_lasts(mount, tmp_path, transform):
    (tmp_path / "link").symlink_to(mount.path)
    source = fastread.open(tmp_path / "link" / "rows.npy")
    seen = []

    def on_warning(message, category, filename, *_):
        seen.append((str(message), category, filename))
        if len(seen) == 2:
            mount.release()

    mount.stall()
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = on_warning
        assert_right(Loader(source, 64, warn_after=0.1, with_indices=True, transform=transform), 4)
    message, category, filename = seen[0]
    assert (category, filename) == (StallWarning, __file__)
    assert re.search(
        r"batch 0 after 0.1 s: [1-9]\d* reads outstanding on /.*rows.npy \(fuse.slow\)", message
    )


@pytest.mark.parametrize("transform", [None, np.copy])
def test_a_timeout_loses_nothing_and_the_source_recovers(mount, io, transform):
    source = fastread.open(mount.path / "rows.npy", engine=fastread.Engine(io=io))
    loader = Loader(source, 8, timeout=0.5, num_samples=32, with_indices=True, transform=transform)
    batches = iter(loader)
    mount.stall()
    with pytest.raises(ReadTimeout, match=r"reads outstanding on .*rows.npy \(fuse.slow\)"):
        next(batches)
    assert loader.state_dict()["position"] == 0
    assert loader.stats().limit == "storage"
    mount.release()
    assert_right(batches, 4)
    np.testing.assert_array_equal(source.take([7, 0]), ROWS[[7, 0]])


def test_a_page_fault_in_an_own_source_times_out(mount):
    mapped = np.load(mount.path / "rows.npy", mmap_mode="r")
    batches = iter(Loader(mapped, 64, timeout=0.5, with_indices=True))
    mount.stall()
    with pytest.raises(ReadTimeout, match="the source has not returned it"):
        next(batches)
    mount.release()
    assert_right(batches, 4)


def test_no_buffer_is_freed_under_a_stuck_read(mount):
    buffers = []

    def allocator(shape, dtype):
        array = np.empty(shape, dtype)
        buffers.append(weakref.ref(array))
        return array

    source = fastread.open(mount.path / "rows.npy")
    mount.stall()
    with pytest.raises(ReadTimeout):
        list(Loader(source, 4, timeout=0.2, prefetch=1, allocator=allocator))
    mount.wait_until_stalled()
    source.close()
    gc.collect()
    assert buffers[0]() is not None


@pytest.mark.parametrize("io", ["auto", "pread", "mmap"])  # a forced ring has no slots to spare
def test_a_stuck_mount_does_not_starve_the_engines_other_files(mount, tmp_path, io):
    np.save(tmp_path / "local.npy", ROWS)
    engine = fastread.Engine(threads=1, io=io)
    stuck, local = (
        fastread.open(p, engine=engine) for p in (mount.path / "rows.npy", tmp_path / "local.npy")
    )
    mount.stall()
    with pytest.raises(ReadTimeout):
        list(Loader(stuck, 128, timeout=0.2))
    assert_right(Loader(local, 64, timeout=20, with_indices=True), 4)


def test_a_failed_read_names_the_file(mount):
    source = fastread.open(mount.path / "rows.npy")
    mount.fail()
    with pytest.raises(OSError, match=r"rows\.npy"):
        list(Loader(source, 8))


def test_a_slow_mount_is_the_limit(mount):
    loader = Loader(fastread.open(mount.path / "rows.npy"), 8, num_samples=32, with_indices=True)
    mount.delay(0.02)
    assert_right(loader, 4)
    assert loader.stats().limit == "storage"


def test_a_stuck_transform_is_named():
    go = threading.Event()
    loader = Loader(ROWS, 8, transform=lambda batch: go.wait(), timeout=1, warn_after=0.6)
    with (
        pytest.warns(StallWarning, match="the transform has not returned"),
        pytest.raises(ReadTimeout, match="the transform has not returned"),
    ):
        list(loader)
    go.set()


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/mnt/my data/x", "lustre"), ("/mnt/my database", "ext4"), ("/mnt/over/x", "nfs4")],
)
def test_the_filesystem_is_that_of_the_innermost_latest_mount(tmp_path, monkeypatch, path, kind):
    lines = ["/ - ext4", r"/mnt/my\040data - lustre", "/mnt/over - autofs", "/mnt/over - nfs4"]
    (tmp_path / "mountinfo").write_text("".join(f"2 1 0:9 / {line} disk rw\n" for line in lines))
    monkeypatch.setattr(system, "_PROC", tmp_path)
    assert filesystem_of(path) == kind


def test_a_cancelled_batch_with_steps_frees_its_buffer_without_a_collection(mount):
    source, buffers = fastread.open(mount.path / "rows.npy").astype("f4"), []

    def allocator(shape, dtype):
        array = np.empty(shape, dtype)
        buffers.append(weakref.ref(array))
        return array

    mount.stall()
    gc.disable()
    try:
        with suppress(ReadTimeout):
            next(iter(Loader(source, 4, timeout=0.1, allocator=allocator)))
        mount.release()
        # The core lets go of an abandoned read's buffers at its next submission.
        eventually(lambda: len(source[:1]) and all(buffer() is None for buffer in buffers))
    finally:
        gc.enable()
    assert len(buffers) == 2
