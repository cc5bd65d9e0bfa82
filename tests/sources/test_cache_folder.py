import errno
import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastread.store import cache_folder as _cache_folder
from fastread.store.cache_folder import cached, clear, entries, folder
from fastread.store.paths import blob_at

CONTENT = bytes(range(256)) * 400


class Builder:
    calls = 0

    def __call__(self, file):
        self.calls += 1
        file.write(CONTENT)


@pytest.fixture
def build():
    return Builder()


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "source"
    path.write_bytes(b"a" * 20_000)
    return str(path)


@pytest.fixture
def plain_file_system(monkeypatch):
    """One with neither locks nor nameless files."""

    def refuse(*_):
        raise OSError(errno.ENOLCK, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)


def overwrite_keeping_size_and_time(path, offset):
    status = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\xff\xfe")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def start_building(source, body):
    script = f"""
import os, signal, sys, time
from fastread.store.cache_folder import cached
from fastread.store.paths import blob_at
def build(file):
    file.write(b"x" * 100_000)
    {body}
print(cached("test", blob_at(sys.argv[1]), "", build).stat().st_size)
"""
    return subprocess.Popen([sys.executable, "-c", script, source], stdout=subprocess.PIPE)


def test_the_folder_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("FASTREAD_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert folder() == tmp_path / "fastread"
    assert (entries(), clear()) == ([], 0)
    assert not folder().exists()


def test_an_entry_is_built_once_and_not_hashed_again(source, build, monkeypatch, tmp_path):
    path = cached("test", blob_at(source), "", build)
    monkeypatch.delattr(_cache_folder, "_checksum")
    (tmp_path / "link").symlink_to(source)
    assert cached("test", blob_at(str(tmp_path / "link")), "", build) == path
    assert (path.read_bytes(), build.calls) == (CONTENT, 1)


def test_building_does_not_list_the_folder(source, build, monkeypatch):
    """With an entry for each of 10,000 shards, that would take quadratic time."""
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", None)
        patch.setattr(os, "listdir", None)
        assert cached("test", blob_at(source), "", build).read_bytes() == CONTENT


def test_kinds_and_keys_are_kept_apart(source, build):
    names = [("a", ""), ("a", "x/y"), ("b", "")]
    assert len({cached(kind, blob_at(source), key, build) for kind, key in names}) == 3
    listed = [(entry.kind, entry.key, entry.source, entry.size) for entry in entries()]
    assert listed == [(*name, source, len(CONTENT)) for name in names]


def test_a_changed_source_replaces_its_entry(source, build):
    cached("test", blob_at(source), "", build)
    overwrite_keeping_size_and_time(source, 10_000)
    assert (
        cached("test", blob_at(source), "", lambda file: file.write(b"new")).read_bytes() == b"new"
    )
    assert len(entries()) == 1


def test_a_source_that_changes_meanwhile_leaves_no_entry(source, cache_folder):
    with pytest.raises(OSError, match="changed while it was being read"):
        cached("test", blob_at(source), "", lambda _: os.truncate(source, 5))
    assert os.listdir(cache_folder) == []


def other_version(path):
    manifest = path.with_suffix(".fastread.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 1}))


DAMAGE = {
    "removed": lambda path: path.unlink(),
    "cut": lambda path: os.truncate(path, 100),
    "start": lambda path: overwrite_keeping_size_and_time(path, 0),
    "middle": lambda path: overwrite_keeping_size_and_time(path, 50_000),
    "no manifest": lambda path: path.with_suffix(".fastread.json").unlink(),
    "garbled manifest": lambda path: path.with_suffix(".fastread.json").write_bytes(b"\xff{"),
    "foreign manifest": lambda path: path.with_suffix(".fastread.json").write_text("[]"),
    "other version": other_version,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(source, build, damage):
    DAMAGE[damage](cached("test", blob_at(source), "", build))
    assert cached("test", blob_at(source), "", build).read_bytes() == CONTENT
    assert build.calls == 2


def test_a_touched_entry_is_checked_once_and_kept(source, build, monkeypatch):
    os.utime(cached("test", blob_at(source), "", build), (0, 0))
    cached("test", blob_at(source), "", build)
    monkeypatch.delattr(_cache_folder, "_checksum")
    cached("test", blob_at(source), "", build)
    assert build.calls == 1


def test_racing_threads_build_once(source, build, cache_folder):
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: cached("test", blob_at(source), "", build), range(32)))
    assert (len(paths), build.calls, len(os.listdir(cache_folder))) == (1, 1, 2)


def test_racing_processes_build_once(source):
    racers = [start_building(source, "print('built'); time.sleep(0.3)") for _ in range(4)]
    words = sorted(word for racer in racers for word in racer.communicate()[0].split())
    assert words == [b"100000"] * 4 + [b"built"]


def test_racers_without_locks_all_get_the_whole(source, build, plain_file_system, cache_folder):
    with ThreadPoolExecutor(8) as pool:
        read = pool.map(
            lambda _: cached("test", blob_at(source), "", build).read_bytes(), range(64)
        )
        assert set(read) == {CONTENT}
    assert len(os.listdir(cache_folder)) == 2


@pytest.mark.parametrize("plain", [False, True])
def test_an_interrupt_leaves_nothing(source, cache_folder, plain, request):
    def interrupted(file):
        file.write(CONTENT)
        raise KeyboardInterrupt

    if plain:
        request.getfixturevalue("plain_file_system")
    with pytest.raises(KeyboardInterrupt):
        cached("test", blob_at(source), "", interrupted)
    assert os.listdir(cache_folder) == []


def test_a_killed_builder_does_not_hinder_the_next(source, build, cache_folder):
    killed = start_building(source, "os.kill(os.getpid(), signal.SIGKILL)")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    assert entries() == []
    # Where a file can't be nameless, a kill leaves this too.
    next(cache_folder.glob("*.lock")).with_suffix(".0.part").write_bytes(b"half")
    assert cached("test", blob_at(source), "", build).read_bytes() == CONTENT
    assert len(os.listdir(cache_folder)) == 2


def test_too_little_disk_is_refused_before_it_fills(source, cache_folder, monkeypatch):
    total, written = 1_000_000, []
    monkeypatch.setattr(shutil, "disk_usage", lambda _: (total, 0, total - sum(written)))

    def endless(file):
        while True:
            written.append(file.write(bytes(10_000)))

    with pytest.raises(OSError, match=r"at least 2\.0 MB .* spare 950\.0 kB.*FASTREAD_CACHE_DIR"):
        cached("test", blob_at(source), "", endless, size=2_000_000)
    assert written == []
    with pytest.raises(OSError, match=f"too little disk for {source}") as raised:
        cached("test", blob_at(source), "", endless)
    assert (raised.value.errno, sum(written)) == (errno.ENOSPC, 950_000)
    assert os.listdir(cache_folder) == []


def test_an_unusable_folder_says_what_to_do(source, build, monkeypatch):
    monkeypatch.setenv("FASTREAD_CACHE_DIR", f"{source}/cache")
    with pytest.raises(OSError, match=r"can't be written to .* set FASTREAD_CACHE_DIR"):
        cached("test", blob_at(source), "", build)


def test_clear_removes_only_ours(source, build, cache_folder):
    cached("test", blob_at(source), "", build)
    ours = sum(path.stat().st_size for path in cache_folder.iterdir())
    theirs = ["notes.txt", "data.fastread", "x.fastread.json"]
    for name in theirs:
        (cache_folder / name).write_text("{}")
    assert len(entries()) == 1
    assert clear() == ours
    assert sorted(os.listdir(cache_folder)) == sorted(theirs)


@pytest.mark.parametrize("call", ["fsync", "link", "replace"])
def test_a_failing_folder_is_named(source, build, cache_folder, monkeypatch, call):
    def refuse(*_, **__):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setattr(os, call, refuse)
    with pytest.raises(OSError, match=f"{source} needs the cache folder {cache_folder}") as raised:
        cached("test", blob_at(source), "", build)
    assert (raised.value.errno, os.listdir(cache_folder)) == (errno.EDQUOT, [])


def test_a_failed_write_names_the_folder_and_a_failed_read_does_not(source, cache_folder):
    with pytest.raises(IsADirectoryError) as raised:
        cached("test", blob_at(source), "", lambda _: cache_folder.parent.read_bytes())
    assert "cache folder" not in str(raised.value)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(CONTENT) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=f"needs the cache folder {cache_folder}.*too large"):
            cached("test", blob_at(source), "", Builder())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_lock_that_came_too_late_is_not_left_with_a_fork(source, build, tmp_path, monkeypatch):
    flock, inherited = fcntl.flock, []

    def after_a_fork_and_another_builder(lock, operation):
        if not inherited:
            inherited.append(os.dup(lock.fileno()))
            os.rename(lock.name, tmp_path / "removed")
        flock(lock, operation)

    monkeypatch.setattr(fcntl, "flock", after_a_fork_and_another_builder)
    assert cached("test", blob_at(source), "", build).read_bytes() == CONTENT
    with open(inherited[0]), open(tmp_path / "removed") as next_in_line:
        flock(next_in_line, fcntl.LOCK_EX | fcntl.LOCK_NB)
