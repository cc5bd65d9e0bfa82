"""`repack` overwrites nothing unasked, and leaves nothing half-written."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastread
from fastread.cli.repack import check


def test_only_force_replaces_a_file(cli, tall):
    Path("new.h5").write_text("precious")
    assert "--force" in cli.error("repack", tall, "new.h5")
    assert Path("new.h5").read_text() == "precious"
    cli.text("repack", tall, "new.h5", "--force")
    assert len(fastread.open("new.h5")) == 2400
    assert sorted(os.listdir()) == ["new.h5", "tall.h5"]


def test_a_file_that_appears_meanwhile_is_not_replaced(cli, tall, monkeypatch):
    monkeypatch.setattr(check, "compare", lambda *_: Path("new.h5").write_text("precious"))
    assert "--force" in cli.error("repack", tall, "new.h5")
    assert Path("new.h5").read_text() == "precious"


def test_nothing_replaces_the_source(cli, tall):
    before = tall.read_bytes()
    os.symlink(tall, "soft.h5")
    os.link(tall, "hard.h5")
    for target in "./tall.h5", "soft.h5", "hard.h5", ".":
        assert "never replaced" in cli.error("repack", tall, target, "--force")
    assert tall.read_bytes() == before


def test_force_replaces_a_folder_only_of_its_own_shards(cli, photos):
    cli.text("repack", photos, "out", "--shard-size", 100)
    assert len(os.listdir("out")) > 1
    assert "--force" in cli.error("repack", photos, "out")
    cli.text("repack", photos, "out/", "--force")
    assert os.listdir("out") == ["part-00000.h5"]
    Path("out/notes.txt").touch()
    assert "notes.txt" in cli.error("repack", photos, "out", "--force")
    assert "never replaced" in cli.error("repack", photos, photos, "--force")
    assert "never replaced" in cli.error("repack", "out", "out", "--force")


@pytest.mark.parametrize("room", [500, 20_000, 200_000])
@pytest.mark.parametrize("source", ["tall.h5", "rows.npy"])
def test_a_limit_on_file_size_leaves_nothing(cli, tall, rows, source, room):
    np.save("rows.npy", rows)
    Path("new.h5").write_text("precious")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        message = cli.error("repack", source, "new.h5", "--force")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message.endswith("new.h5: File too large; nothing was written")
    assert sorted(os.listdir()) == ["new.h5", "rows.npy", "tall.h5"]
    assert Path("new.h5").read_text() == "precious"


@contextmanager
def small_disk(options):
    """Mounts a tmpfs as the folder "disk"."""
    os.makedirs("disk", exist_ok=True)
    command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", "disk"]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield
    finally:
        subprocess.run(["umount", "disk"], check=True)


@pytest.mark.parametrize(
    ("option", "rooms"), [("nr_blocks", range(1, 99)), ("nr_inodes", range(3, 12))]
)
@pytest.mark.parametrize("source", ["rows.h5", "rows.npy"])
def test_a_disk_that_fills_at_any_point_leaves_nothing(cli, rows, source, option, rooms):
    rows = rows[:64]
    np.save("rows.npy", rows)
    with h5py.File("rows.h5", "w", userblock_size=8192) as file:
        file.create_dataset("x", data=rows, chunks=(64, 16), compression=1)
    target, *options = ["disk/new.h5"] if source == "rows.h5" else ["disk/new", "--shard-size=30kB"]
    old = Path(target, "part-00000.h5") if options else Path(target)
    complaint = f"fastread: error: {target}: No space left on device; nothing was written\n"
    for room in rooms:
        with small_disk(f"{option}={room}"):
            old.parent.mkdir(exist_ok=True)
            old.write_text("precious")
            status, _, message = cli.run("repack", source, target, "--force", *options)
            assert os.listdir("disk") == [Path(target).name]
            if not status:
                with fastread.open(f"{target}/*.h5" if options else target) as copy:
                    np.testing.assert_array_equal(copy[:], rows)
                break
            assert message.endswith(complaint)
            assert old.read_text() == "precious"
    assert rooms[0] < room < rooms[-1]


def test_a_crash_leaves_nothing(cli, tall, monkeypatch):
    monkeypatch.setattr(check, "compare", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    assert "ended early (Killed)" in cli.error("repack", tall, "new.h5")
    assert os.listdir() == ["tall.h5"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_kill_leave_nothing(tall, stop):
    stuck = """
import signal, sys, time
from fastread.cli import main
from fastread.cli.repack import check
signal.signal(signal.SIGINT, signal.default_int_handler)
check.compare = lambda *_: print(flush=True) or time.sleep(600)
sys.exit(main())
"""
    command = [sys.executable, "-c", stuck, "repack", tall, tall.with_name("new.h5")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(os.listdir(tall.parent)) == 2
        process.send_signal(stop)
        _, message = process.communicate(timeout=60)  # which waits for the writer too
    assert process.returncode == 130
    assert message.endswith(b"fastread: interrupted\n")
    assert os.listdir(tall.parent) == ["tall.h5"]
