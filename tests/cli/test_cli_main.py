"""What all commands share, and `cache`."""

import gzip
import os
import pty
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

COMMAND = [sys.executable, "-m", "fastread"]


@pytest.mark.parametrize("command", [[], ["inspect"], ["bench"], ["repack"], ["cache"]])
def test_help_shows_an_example(cli, command):
    assert " ".join(["examples:\n  fastread", *command]) in cli.text(*command, "--help")


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "fastread", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "h5py", "rich", "fastread._core"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("polish", "invalid choice"),
        ("inspect missing.h5", "missing.h5: No such file"),
        ("inspect nothing-*.h5", "No file matches"),
        ("inspect notes.txt", "--dtype"),
        ("inspect empty", "is empty"),
        ("inspect cut.h5", "cut short"),
        ("inspect folder", "found no images"),
        ("inspect tall.h5 y", "it holds 'x'"),
        ("inspect tall.h5 cut.h5", "glob in quotes"),
        ("inspect tall.h5 cut.h5 tall.h5", "glob in quotes"),
        ("inspect notes.txt --dtype floaty", "not a NumPy dtype"),
        ("inspect notes.txt --row-shape 3", "need --dtype"),
        ("bench tall.h5 --batch-size 0", "whole number from 1"),
        ("bench tall.h5 --size 4 4", "folder of images"),
        ("bench tall.h5 --plot times.txt", "must end in"),
        ("bench tall.h5 --plot nowhere/times.png", "no folder"),
        ("repack cut.h5 new.h5", "cut short"),
        ("repack notes.txt new.h5", "not HDF5"),
        ("repack tall.h5 nowhere/new.h5", "no folder"),
        ("repack tall.h5 new.h5 --name y", "no 'y'"),
        ("repack tall.h5 new.h5 --compression rar", "invalid choice"),
        ("repack tall.h5 new.h5 --shard-size big", "such as 500MB"),
        ("repack tall.h5 new.h5 --shard-size 1MB", "stays one file"),
        ("repack tall.h5 new.h5 --records", "for TFRecords"),
    ],
)
def test_a_wrong_file_or_argument_gets_one_message(cli, tall, arguments, message):
    Path("notes.txt").write_text("some notes")
    Path("empty").touch()
    Path("folder").mkdir()
    Path("cut.h5").write_bytes(tall.read_bytes()[:5000])
    before = sorted(os.listdir())
    assert message in cli.error(*arguments.split())
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench notes.txt", "take its --dtype and --row-shape"),
        ("bench sets/train/cat/0.png", "give its folder"),
        ("bench sets", "give the name of one. If these are classes, give its parent and the name"),
        ("bench sets/train test", "so give no name"),
    ],
)
def test_messages_name_options_and_not_the_librarys_parameters(cli, photos, arguments, message):
    Path("notes.txt").write_text("some notes")
    os.renames(photos, "sets/train")
    line = cli.error(*arguments.split())
    assert message in line
    assert "fastread.open" not in line
    assert "split=" not in line


@pytest.fixture
def hostile(tmp_path):
    with h5py.File(tmp_path / "odd.h5", "w") as file:
        file["[red]x\x1b[2J:smile:"] = np.zeros(3)
        file.attrs["[bold]\x9b"] = "[/nothing]\x1b]0;title\x07\n\u202e"
        file[b"latin-\xe9"] = np.zeros(3)
    return tmp_path / "odd.h5"


def test_names_and_attributes_print_as_text(cli, hostile):
    text = cli.text("inspect", hostile)
    assert r"[red]x\x1b[2J:smile:" in text
    assert r"[/nothing]\x1b]0;title\x07\n\u202e" in text
    for printed in text, cli.text("inspect", hostile, "--json"), cli.error("inspect", "\x1b[2J"):
        assert printed.replace("\n", "").isprintable()


def test_a_terminal_gets_styles_but_none_from_the_file(hostile):
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm", "COLUMNS": "200"}
    subprocess.run([*COMMAND, "inspect", hostile], stdout=theirs, env=environment, check=True)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[1m" in shown
    assert rb"[red]x\x1b[2J" in shown
    assert b"\x1b[2J" not in shown


@pytest.fixture(params=[[], ["--json"]], ids=["text", "json"])
def report_to(request, monkeypatch):
    """Prints a report to a file, and returns the exit status and what stderr got."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)

    def run(file):
        command = [*COMMAND, "cache", *request.param]
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
        return done.returncode, done.stderr

    return run


def test_a_closed_pipe_is_no_error_message(report_to):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert report_to(pipe) == (141, "")


def test_a_report_to_a_full_disk_gets_one_message(report_to):
    with open("/dev/full", "wb") as full:
        assert report_to(full) == (1, "fastread: error: No space left on device\n")


def test_cache_lists_and_clears_only_its_own_files(cli, cache_folder):
    assert "holds nothing" in cli.text("cache")
    np.save("rows.npy", np.arange(1000))
    Path("rows.npy.gz").write_bytes(gzip.compress(Path("rows.npy").read_bytes()))
    assert str(cache_folder) in cli.text("inspect", "rows.npy.gz")
    (cache_folder / "mine.txt").write_text("not fastread's")

    report = cli.json("cache")
    assert report["folder"] == str(cache_folder)
    assert [Path(entry["source"]).name for entry in report["entries"]] == ["rows.npy.gz"]
    assert report["bytes"] >= 8000
    assert "rows.npy.gz" in cli.text("cache")

    cleared = cli.json("cache", "--clear")
    assert cleared["freed_bytes"] >= report["bytes"]
    assert cleared["entries"] == []
    assert [path.name for path in cache_folder.rglob("*") if path.is_file()] == ["mine.txt"]
