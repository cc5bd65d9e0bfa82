"""`repack` overwrites nothing unasked, and leaves nothing half-written."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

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
def test_a_full_disk_leaves_nothing(cli, tall, rows, source, room):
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
