"""The benchmark runs, on tiny data, and its harness is fair. Nothing here asserts a speed."""

import json
import mmap
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import chart, page_cache
from bench.harness import Bench, Contender, random_rows
from bench.results import Result, Timing, Unavailable

ROOT = Path(__file__).parents[1]
SUITES = "arrays", "paths", "scaling", "datasets", "parts"


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def contender(name, read, **options):
    return Contender(name, lambda: nullcontext(read), **options)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, quick=True)


@pytest.fixture
def evictable(bench):
    path = bench.file("eight-mebibytes", lambda path: path.write_bytes(bytes(8 << 20)))
    try:
        page_cache.evict([path])
    except Unavailable as reason:
        pytest.skip(str(reason))
    return path


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    only = "arrays/.*(image|gzrow)|paths/.*embed|scaling|datasets|parts/store"
    peers = "h5py,memmap,madvise,limit,forced,one file"
    options = "--quick", "--only", only, "--peers", peers, "--data", folder
    run = python("-m", "bench", *SUITES, *options, "--json", folder / "results.json")
    assert run.returncode == 0, run.stderr
    return folder / "results.json"


def test_a_quick_run_reports_its_cases(results):
    document = json.loads(results.read_text())
    assert document["machine"]["cores"] == len(os.sched_getaffinity(0))
    assert document["versions"]["numpy"] == np.__version__
    cases = document["cases"]
    assert {name.split("/")[0] for name in cases} == set(SUITES)
    assert all(case["checks"] or case["figures"] or case["skipped"] for case in cases.values())
    assert {"fastread", "h5py:loop", "memmap"} <= cases["arrays/warm/image"]["timings"].keys()
    verdicts = {check["label"]: check["verdict"] for check in cases["arrays/warm/gzrow"]["checks"]}
    assert verdicts["fastread over h5py"] != "skipped"
    assert verdicts["fastread over TensorStore"] == "skipped"


def test_the_chart_compares_with_the_best_reader_of_a_copy(results, tmp_path):
    pytest.importorskip("matplotlib")
    seconds = {"fastread": 0.002, "pyarrow": 0.001, "Lance:take": 0.008, "datasets": 0.006}
    result = Result({name: Timing([each]) for name, each in seconds.items()})
    document = json.loads(results.read_text())
    document["cases"]["tables/warm/text"] = result.to_json()
    (tmp_path / "run.json").write_text(json.dumps(document))
    chart.main([str(tmp_path / "run.json"), "--chart", str(tmp_path / "chart.svg")])
    texts = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"Parquet, warm: text", "3\N{MULTIPLICATION SIGN} datasets on Arrow"} <= texts


def test_the_tables_show_where_a_peer_wins():
    seconds = {"fastread": 0.002, "h5py:loop": 0.008, "memmap:a": 0.003, "memmap:b": 0.001}
    result = Result({name: Timing([each]) for name, each in seconds.items()})
    wins = chart.markdown({"arrays/warm/x": result.to_json()}).partition("Where a peer wins")[2]
    assert wins.splitlines()[4:] == ["| arrays/warm/x | memmap | 1 | 2 | 2 |"]


def test_a_target_is_held_against_the_peers_best_way():
    seconds = {"fastread": 1.0, "h5py:loop": 3.0, "h5py:list": 9.0}
    result = Result({name: Timing([each]) for name, each in seconds.items()})
    result.expect_speedup("h5py", 3)
    result.expect_speedup("h5py", 4, "goal")
    result.expect_speedup("absent", 1)
    assert [check.verdict for check in result.checks] == ["met", "missed", "skipped"]
    assert not result.misses_a_floor
    result.expect_speedup("h5py", 4)
    assert result.misses_a_floor


def test_different_rows_stop_the_race(bench):
    contenders = [contender("fastread", np.copy), contender("peer", np.sort)]
    with pytest.raises(AssertionError, match="peer and fastread returned different rows"):
        bench.race_warm(contenders, random_rows(1000, 8))


def test_only_the_checked_batch_is_shared(bench):
    ours, theirs = [], []
    contenders = [contender("fastread", ours.append), contender("peer", theirs.append)]
    bench.race_warm(contenders, iter(range(1000)).__next__)
    assert len(set(ours)) == len(ours) == 4
    assert len(set(ours) & set(theirs)) == 1


def test_a_missing_peer_is_skipped_visibly(bench):
    contenders = [contender("fastread", np.copy), contender("peer", np.copy, needs=["not_there"])]
    result = bench.race_warm(contenders, random_rows(1000, 8))
    assert list(result.timings) == ["fastread"]
    assert "needs not_there" in result.skipped["peer"]


def test_every_cold_turn_starts_evicted(bench, evictable):
    resident = []

    @contextmanager
    def opener():
        resident.append(page_cache.resident_fraction([evictable]))
        yield lambda _: evictable.read_bytes()

    bench.race_cold([Contender("a", opener), Contender("b", opener)], int, [evictable], same=None)
    assert resident == [0, 0, 0, 0]


def test_half_of_a_file_can_be_resident(evictable):
    page_cache.load_half([evictable])
    assert page_cache.resident_fraction([evictable]) == 0.5


def test_a_live_mapping_fails_the_eviction(evictable):
    with evictable.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        mapping.read()
        with pytest.raises(Unavailable, match="still mapped"):
            page_cache.evict([evictable])


def test_a_failed_build_leaves_no_file(bench, tmp_path):
    def write(path):
        path.write_text("half")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        bench.file("data", write)
    assert not page_cache.files_in([tmp_path])


def test_the_soak_gives_verdicts_and_deletes_its_file(tmp_path):
    options = "--gigabytes", 0.01, "--minutes", 0.001, "--data", tmp_path
    run = python("-m", "bench.soak", *options, "--json", tmp_path / "soak.json")
    assert os.listdir(tmp_path) == ["soak.json"], run.stderr
    checks = json.loads((tmp_path / "soak.json").read_text())["cases"]["soak"]["checks"]
    assert len(checks) == 3
    assert run.returncode == any(check["verdict"] == "missed" for check in checks)


def test_a_terminated_soak_deletes_its_file(tmp_path):
    command = [sys.executable, "-m", "bench.soak", "--gigabytes", "0.01", "--data", tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as soak:
        while soak.poll() is None and not page_cache.files_in([tmp_path]):
            time.sleep(0.01)
        soak.terminate()
    assert soak.returncode == 128 + signal.SIGTERM
    assert os.listdir(tmp_path) == []


def test_the_soak_refuses_without_the_disk_space(tmp_path):
    run = python("-m", "bench.soak", "--gigabytes", 1e9, "--data", tmp_path)
    assert run.returncode == 2
    assert "GB free" in run.stderr
    assert os.listdir(tmp_path) == []


def test_the_demo_compares_three_kinds_of_data():
    pytest.importorskip("aiohttp")
    run = python("examples/demo.py")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("x  ") == 4
