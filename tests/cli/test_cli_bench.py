"""`bench`. What it concludes is tested on given figures, never on measured ones."""

import json
import os
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import tfrecord_writer as tf
from fault_tools import run_child

import fastread
from fastread.cli.bench import disk, peers, timing
from fastread.cli.bench.survey import Survey, loader_name
from fastread.cli.bench.timing import Stopwatch, Timing
from fastread.cli.bench.verdict import judge, why_io_path
from fastread.cli.subject import Subject
from fastread.cli.tiling import Tiling

GB = 10**9
CONTIGUOUS = Tiling((10**6, 256), 4)
TALL = Tiling((10**6, 256), 4, (1000, 16), ("gzip",))
BY_ROW = Tiling((10**6, 4096), 4, (1, 4096), ("gzip",))


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS", 0.005)
    monkeypatch.setattr(disk, "_PROBE_SECONDS", 0.005)


def warm_readers(report):
    return [each["reader"] for each in report["timings"] if each["state"] == "warm"]


def test_reports_on_hdf5(cli, tall, brief, cache_of):
    cache_of(40_000)
    report = cli.json("bench", tall, "x", "--batch-size", 8)
    timed = [(each["state"], each["reader"]) for each in report["timings"]]
    states = ["cold", "warm"] if report["storage"]["evictable"] else ["warm"]
    pairs = [(state, reader) for state in states for reader in ("fastread", "h5py")]
    assert timed == [*pairs, ("cached", "fastread")]
    assert all(0 < each["p50_ms"] <= each["p99_ms"] for each in report["timings"])
    assert report["timings"][0]["io_path"] in ("uring", "pread", "mmap")
    assert tall.resolve().is_relative_to(report["storage"]["mount_point"])
    assert report["advice"][0] == cli.json("inspect", tall, "x")["advice"][0]

    text = cli.text("bench", tall, "--batch-size", 8)
    assert all(tiling in text for tiling in ("p99", "I/O path", "Bottleneck: ", "fastread repack"))


def test_reports_on_other_formats(cli, rows, photos, brief):
    np.save("rows.npy", rows)
    assert warm_readers(cli.json("bench", "rows.npy")) == ["fastread", "memmap"]
    raw = "--dtype", "f4", "--row-shape", 128, "--offset", 128
    assert warm_readers(cli.json("bench", "rows.npy", *raw)) == ["fastread", "memmap"]
    assert warm_readers(cli.json("bench", photos)) == ["fastread", "open().read()"]
    assert warm_readers(cli.json("bench", photos, "--size", 4, 4, "--batch-size", 2)) == [
        "fastread"
    ]
    tf.write(Path("records"), [tf.example(n=tf.integers([n])) for n in range(50)])
    assert warm_readers(cli.json("bench", "records", "n")) == ["fastread"]
    cli.text("repack", photos, "packed", "--shard-size", "20kB")
    assert warm_readers(cli.json("bench", "packed", "--batch-size", 4)) == ["fastread", "h5py"]

    with h5py.File("text.h5", "w") as file:
        file["words"] = np.array([("a",), ("b",)], [("s", h5py.string_dtype())])
        file["none"] = np.zeros(0)
    assert "h5py, because it holds variable-length" in cli.text("bench", "text.h5", "words")
    assert "no rows" in cli.error("bench", "text.h5", "none")


def test_peers_read_the_same_rows(tmp_path, rows):
    for number, shard in enumerate(np.split(rows, [1000])):
        np.save(tmp_path / f"{number}.npy", shard)
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["x"] = shard
    for suffix, ways in ("npy", 1), ("h5", 2):
        source = fastread.open(tmp_path / f"*.{suffix}")
        _, openers = peers.peers_for(source._reader, suffix == "h5")
        assert len(openers) == ways
        for opener in openers:
            with opener() as read:
                (pieces,) = read(np.array([999, 5, 5, 1000]))
                np.testing.assert_array_equal(np.concatenate(pieces), rows[[999, 5, 5, 1000]])


def test_the_memmap_finds_a_member_of_an_archive(tmp_path, rows):
    np.savez(tmp_path / "pair.npz", before=np.arange(9), x=rows)
    _, (opener,) = peers.peers_for(fastread.open(tmp_path / "pair.npz", "x")._reader, False)
    with opener() as read:
        np.testing.assert_array_equal(read(np.array([7, 0]))[0], rows[[7, 0]])


def test_evicts_only_its_own_file_and_leaves_it_alone(cli, tall, brief, monkeypatch):
    evicted, advise, before = set(), os.posix_fadvise, tall.stat().st_mtime_ns

    def record(descriptor, start, size, advice):
        if advice == os.POSIX_FADV_DONTNEED:
            evicted.add(os.readlink(f"/proc/self/fd/{descriptor}"))
        advise(descriptor, start, size, advice)

    monkeypatch.setattr(os, "posix_fadvise", record)
    cli.text("bench", tall, "--batch-size", 2)
    assert evicted == {str(tall.resolve())}
    assert tall.stat().st_mtime_ns == before


def test_pages_that_stay_in_memory_are_not_called_cold(cli, rows, brief):
    np.save("rows.npy", rows)
    mapped = np.load("rows.npy", mmap_mode="r")
    mapped.sum()
    report = cli.json("bench", "rows.npy")
    assert {each["state"] for each in report["timings"]} == {"warm"}
    assert "Nothing is cold" in report["notes"][-1]


@pytest.fixture
def bench_as_nobody(rows):
    """Runs `bench` on root's "rows.npy", in a folder that everyone may read and only root write."""
    if os.geteuid() != 0:
        pytest.skip("only root can run as a user who does not own the file")
    program = """
        from fastread.cli import main
        from fastread.cli.bench import timing

        timing._SECONDS, timing._MOST_BATCHES = 60, 20  # so that the count ends each trial
        os.chdir(sys.argv[1])
        # Root's run also finishes the imports, from folders that another user may not enter.
        assert main(["bench", "rows.npy", "--json"]) == 0
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
        print("as nobody")
        sys.exit(main(["bench", "rows.npy", *sys.argv[2:]]))
    """

    def run(*options, status=0):
        """Root's report, and the other user's stdout and stderr."""
        child = run_child(program, args=[folder, *options], returncode=status)
        owners, out = child.stdout.split("as nobody\n")
        return json.loads(owners), out, child.stderr

    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/rows.npy", rows)
        os.chmod(f"{folder}/rows.npy", 0o644)
        os.chmod(folder, 0o755)
        yield run


def test_a_user_who_does_not_own_the_file_gets_cold_figures_too(bench_as_nobody):
    owners, out, _ = bench_as_nobody("--json")
    if not owners["storage"]["evictable"]:
        pytest.skip("the temporary folder's pages can't be evicted")
    ours = (each for each in json.loads(out)["timings"] if each["reader"] == "fastread")
    paths = {each["state"]: each["io_path"] for each in ours}
    assert paths["cold"] in ("uring", "pread")
    assert paths["warm"] == "mmap"


def test_a_plot_that_can_not_be_written_is_refused_before_the_run(bench_as_nobody):
    _, out, err = bench_as_nobody("--plot", "times.png", status=1)
    assert not out
    assert "--plot times.png can't be written" in err


def test_plot(cli, rows, brief):
    pytest.importorskip("matplotlib")
    np.save("$rows_$.npy", rows)
    cli.text("bench", "$rows_$.npy", "--plot", "times.svg")
    assert "fastread, warm" in Path("times.svg").read_text()


def test_a_slow_reader_is_timed_on_fewer_rows(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def read(rows):
        clock.now += 0.05 * len(rows)

    watch, timed = Stopwatch(10**6, 4096), Timing("slow", "warm")
    watch.replay(timed, read, watch.rehearse(timed, read, 10**6))
    assert clock.now < 3
    assert timed.p50 == pytest.approx(0.05 * 4096)


@pytest.fixture
def surveyed(tall):
    def make(tiling, stored, decoded, shallow=None, deep=None, **seconds):
        timings = [Timing("fastread", state, 256, [each]) for state, each in seconds.items()]
        if deep:
            timings.append(Timing(loader_name(2), "cold", 256, [shallow]))
            timings.append(Timing(loader_name(16), "cold", 256, [deep]))
        ssd = disk.Disk("ext4", "/", False, True, 1e-5, 1e-4, GB)
        subject = Subject.find(str(tall))
        sizes = stored * GB, decoded * GB, 8 * GB, 2 * GB
        return Survey(subject, 256, "rows", 10**6, ssd, [tiling], None, None, *sizes, timings)

    return make


@pytest.mark.parametrize(
    ("tiling", "stored", "decoded", "seconds", "bottleneck", "kinds"),
    [
        (CONTIGUOUS, 1, 0, {"cold": 1.2, "warm": 1}, "copying", []),
        (CONTIGUOUS, 1, 0, {"cold": 9, "warm": 1}, "storage", ["preload"]),
        (CONTIGUOUS, 99, 0, {"cold": 9, "warm": 1, "shallow": 8, "deep": 8}, "storage", []),
        (
            CONTIGUOUS,
            99,
            0,
            {"cold": 9, "warm": 1, "shallow": 8, "deep": 2},
            "storage",
            ["prefetch"],
        ),
        (BY_ROW, 1, 1, {"cold": 30, "warm": 9, "cached": 1}, "storage", ["preload"]),
        (BY_ROW, 1, 5, {"cold": 9, "warm": 9, "cached": 1}, "decoding", ["cache"]),
        (BY_ROW, 1, 5, {"warm": 1.2, "cached": 1}, "decoding", []),
        (BY_ROW, 9, 99, {"warm": 9, "cached": 1}, "decoding", []),
        (TALL, 9, 20, {"warm": 9, "cached": 1}, "decoding", []),
        (TALL, 9, 99, {"warm": 9, "cached": 1}, "decoding", ["repack", "shuffle"]),
    ],
)
def test_advice_follows_the_figures(surveyed, tiling, stored, decoded, seconds, bottleneck, kinds):
    verdict = judge(surveyed(tiling, stored, decoded, **seconds))
    assert (verdict.bottleneck, [advice.kind for advice in verdict.advice]) == (bottleneck, kinds)


@pytest.mark.parametrize(("format", "kinds"), [("Parquet", []), ("Arrow", ["shuffle"])])
def test_chunk_shuffling_is_advised_where_a_loader_keeps_no_rows(surveyed, format, kinds):
    found = surveyed(TALL, 9, 20, warm=9, cached=1)
    table = replace(found, tilings=[], subject=replace(found.subject, format=format))
    assert [advice.kind for advice in judge(table).advice] == kinds


def test_the_advised_cache_holds_the_data(surveyed):
    (advice,) = judge(surveyed(BY_ROW, 1, 5, warm=9, cached=1)).advice
    assert 5 * GB < eval(f"dict({advice.step})")["engine"].cache_bytes < 6 * GB


def test_images_are_packed_only_where_that_helps(surveyed, photos):
    local = replace(surveyed(CONTIGUOUS, 99, 0, cold=9, warm=1), subject=Subject.find(str(photos)))
    assert judge(local).advice == []
    remote = replace(local, disk=replace(local.disk, open_seconds=0.01))
    assert judge(remote).advice[0].step == f"fastread repack {photos} {photos}-repacked"
    decoding = replace(
        surveyed(CONTIGUOUS, 1, 0, warm=1), subject=replace(local.subject, size=(8, 6))
    )
    assert judge(decoding).advice[0].step.endswith("--size 8 6")


def test_says_why_a_path_was_used(surveyed):
    found = surveyed(CONTIGUOUS, 1, 0, warm=1)
    remote = replace(found, disk=replace(found.disk, remote=True))
    cases = (found, "mmap", "mapping"), (found, "uring", "queue"), (remote, "pread", "network")
    for survey, path, word in cases:
        used = Timing("fastread", "cold", reads_by_path=Counter({path: 5, "h5py": 1}))
        assert word in why_io_path(survey, used)
    for state in "cold", "warm":
        why = why_io_path(found, Timing("fastread", state, reads_by_path=Counter(pread=1)))
        assert ("in the page cache" in why) == (state == "warm")
