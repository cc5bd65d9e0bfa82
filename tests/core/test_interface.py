"""The public interface of arrays, tables and engines, and its errors."""

import dataclasses
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from arrays import assert_same, random_array, store

import fastread
from fastread.runtime import system

VALUES = random_array((20, 6), "<f4")


@pytest.fixture
def source(tmp_path):
    return store(tmp_path, VALUES)


@pytest.fixture
def table(tmp_path, source):
    tokens = fastread.RaggedArray(store(tmp_path, np.arange(190)), np.r_[0, np.arange(20).cumsum()])
    return fastread.Table({"x": source, "label": np.arange(20), "tokens": tokens})


@pytest.mark.parametrize(
    "indices",
    [(3, -1), range(9, 2, -3), np.array([7, 7], ">u2"), np.arange(10)[::-3], [np.uint64(3), -2], 4],
)
def test_forms_of_indices(source, indices):
    assert_same(source.take(indices), VALUES.take(np.array(indices).astype(int), axis=0))


def test_int64_arrays_that_cannot_be_read_as_they_are(source):
    unaligned = np.frombuffer(b"\0" + np.array([4, 9]).tobytes(), np.int64, offset=1)
    for indices in np.array([3, -20]), np.array([[1], [2]]), np.array(5), unaligned:
        assert_same(source.take(indices), VALUES.take(indices, axis=0))
    for index in 20, -21, 2**63 - 1, -(2**63):
        with pytest.raises(IndexError, match=str(index)):
            source.take(np.array([0, index]))


def test_comparing_with_a_number_is_not_silently_false(source):
    for compare in (lambda: source == 3), (lambda: source != 0.5):
        with pytest.raises(TypeError, match=r"read them: a\[:\]"):
            compare()
    assert source in {source: None}
    assert source not in [None, "x", source.T]


def test_the_callers_indices_are_neither_changed_nor_needed_later(source):
    indices = np.array([-1, 2])
    pending = source.submit(indices)
    assert indices.tolist() == [-1, 2]
    indices[:] = 0
    assert_same(pending.result(), VALUES[[-1, 2]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a.take([0, 20]), IndexError, "20 .* 20"),
        (lambda a: a.submit([-21]), IndexError, "-21 .* 20"),
        (lambda a: a.take([2**70]), IndexError, str(2**70)),
        (lambda a: a.take(np.array([2**64 - 1], "u8")), IndexError, str(2**64 - 1)),
        (lambda a: a.take([1.0]), TypeError, "integers"),
        (lambda a: a.take(None), TypeError, "integers"),
        (lambda a: a.take([True, False]), TypeError, r"a\[mask\]"),
        (lambda a: a.take([0], axis=2), ValueError, "axis 2"),
        (lambda a: np.take(a, [0.5], axis=0), TypeError, "integers"),
        (lambda a: a[np.ones(3, bool)], IndexError, "mask"),
        (lambda a: a[0, 6], IndexError, "6 .* 6"),
        (lambda a: a[0, 0, 0], IndexError, "too many"),
        (lambda a: a[[0, 1], [0, 1, 2]], IndexError, "broadcast"),
        (lambda a: a[True], IndexError, "only integers"),
        (lambda a: a[1.5], IndexError, "only integers"),
        (lambda a: a.take([0], out=[0]), TypeError, "ndarray"),
        (lambda a: a.take([0], out=np.empty((2, 6), "f4")), ValueError, "shape"),
        (lambda a: a.take([0], out=np.empty((1, 6), "i4")), ValueError, "dtype"),
        (lambda a: a.take([0, 1], out=np.empty((6, 2), "f4").T), ValueError, "contiguous"),
        (lambda a: a.take([0], out=np.frombuffer(bytes(24), "f4")[None]), ValueError, "writable"),
        (lambda a: a.reshape(7, -1), ValueError, "reshape"),
        (lambda a: a.patches((2, 7)), ValueError, "does not fit"),
        (lambda a: a.patches(2, stride=0), ValueError, "stride"),
        (lambda a: a.subset(range(5, 25)), IndexError, "24"),
        (lambda a: a.corners([0]), TypeError, "patches"),
        (lambda a: fastread.concat([a, a.astype("f8")]), ValueError, r"\.h5.*float64"),
        (lambda a: fastread.concat([a, a.T]), ValueError, r"\(20,\)"),
        (lambda a: fastread.Table({"x": a, "y": a.T}), ValueError, "'x'.*20.*'y'.*6"),
        (lambda a: fastread.RaggedArray(a, [0, 5, 3]), ValueError, r"offsets\[2\] is 3"),
        (lambda a: fastread.RaggedArray(a, [0, 21]), ValueError, r"offsets\[1\] is 21"),
    ],
)
def test_a_bad_call_reads_nothing_and_leaves_the_source_usable(source, call, error, message):
    with pytest.raises(error, match=message):
        call(source)
    assert source.stats().bytes_read == 0
    assert_same(source.take([1]), VALUES[[1]])


@pytest.mark.parametrize("axis", [0, 1])
def test_out_receives_the_result(source, axis):
    expected = VALUES.take([5, 1], axis=axis)
    out = np.empty_like(expected)
    assert source.take([5, 1], axis=axis, out=out) is out
    assert_same(out, expected)


def test_numpy_take_reads_only_the_rows(source):
    assert_same(np.take(source, [3], axis=0), VALUES[[3]])
    assert np.shape(source) == (20, 6)
    assert source.stats().bytes_read == 24
    assert_same(np.take(source, [25, -3], 0, mode="wrap"), VALUES[[5, 17]])
    assert_same(np.take(source, [7]), VALUES.take([7]))
    assert_same(np.concatenate([source, source]), np.concatenate([VALUES, VALUES]))


def test_numpy_functions_cannot_seem_to_write(source):
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(source, 0)


@pytest.mark.parametrize("name", ["rows.bin", "rows.npy"])
def test_a_smaller_file_with_the_same_header_does_not_pass_for_a_cut_one(tmp_path, name):
    path, old = tmp_path / name, random_array((100, 784), "u1")
    old[:, :300] = 0
    is_raw = path.suffix == ".bin"
    old.tofile(path) if is_raw else np.save(path, old)
    source = fastread.open_raw(path, "u1", 784) if is_raw else fastread.open(path)
    (old * 2).tofile(path) if is_raw else np.save(path, old * 2)
    os.truncate(path, 40_000)
    with pytest.raises(fastread.CorruptDataError, match="changed"):
        source.take([3])


def test_a_batch_is_never_overwritten_while_any_view_of_it_lives(tmp_path):
    values = random_array((8, 1 << 20), "u1")
    source = store(tmp_path, values)
    views = [source.take([0, 1])[1, ::2], memoryview(source.take([2, 3]))]
    addresses = {source.take([4, 5]).ctypes.data for _ in range(5)}
    assert len(addresses) == 1, "a buffer that was let go is reused"
    assert (views[0] == values[1, ::2]).all()
    assert views[1].tobytes() == values[2:4].tobytes()


def test_stats_are_frozen_and_print_well(source):
    source.reshape(20, 2, 3).take([1, 2])
    stats = source.stats()
    assert "48 requested, 48 read" in str(stats)
    assert dataclasses.asdict(stats)["rows"] == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.rows = 0


def test_closing_ends_views_too_but_not_reads_in_flight(source):
    view, pending = source.T, source.submit([2])
    source.close()
    source.close()
    assert_same(pending.result(), VALUES[[2]])
    assert "closed" in repr(source)
    for closed in (source, view):
        with pytest.raises(ValueError, match="closed"):
            closed.take([])


def test_a_table_reads_its_columns_together(table):
    out = {"x": np.empty((2, 6), "f4")}
    batch = table.take([3, -1], out=out)
    assert batch["x"] is out["x"]
    assert_same(batch["x"], VALUES[[3, -1]])
    assert batch["label"].tolist() == [3, 19]
    assert batch["tokens"][0].tolist() == [3, 4, 5]
    assert table.stats().rows == table["x"].stats().rows == 2
    assert table[...]["label"].tolist() == list(range(20))
    assert table[2]["tokens"].tolist() == [1, 2]
    assert table[["label"]][5:7]["label"].tolist() == [5, 6]
    with pytest.raises(KeyError, match="label"):
        table["y"]


def test_tables_compose_and_pickle(table):
    reordered = fastread.Table({name: table[name] for name in reversed(table.columns)})
    joined = fastread.concat([table.subset([4, 2]), reordered]).subset(slice(1, None))
    for copy in (joined, pickle.loads(pickle.dumps(joined))):
        assert copy.submit([0, 1, -1]).result()["label"].tolist() == [2, 0, 19]
    assert_same(pickle.loads(pickle.dumps(joined["x"]))[0], VALUES[2])
    with pytest.raises(ValueError, match="tokens"):
        fastread.concat([table, table[["x", "label"]]])


def test_shifted_windows_cross_borders_and_joined_patch_views_do_not(tmp_path):
    parts = [store(tmp_path, np.arange(0, 4)), store(tmp_path, np.arange(4, 7))]
    windows = fastread.concat(parts).patches(3)
    pairs = fastread.Table({"x": windows.subset(slice(-1)), "y": windows.subset(slice(1, None))})
    assert {name: row.tolist() for name, row in pairs[2].items()} == {
        "x": [2, 3, 4],
        "y": [3, 4, 5],
    }
    apart = fastread.concat([part.patches(3) for part in parts])
    assert apart[:].tolist() == [[0, 1, 2], [1, 2, 3], [4, 5, 6]]
    assert apart.corners([2, 1]).tolist() == [[0], [1]]


def test_engine_settings(monkeypatch):
    monkeypatch.delenv("LOCAL_WORLD_SIZE", raising=False)
    alone = fastread.Engine()
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert fastread.Engine().cache_bytes == alone.cache_bytes // 2
    assert fastread.Engine().threads == max(1, alone.threads // 2)
    monkeypatch.setenv("FASTREAD_THREADS", "5")
    engine = pickle.loads(pickle.dumps(fastread.Engine(cache_bytes=1e3, io="pread")))
    assert repr(engine) == "Engine(threads=5, cache_bytes=1000, io='pread')"
    monkeypatch.setenv("FASTREAD_THREADS", "many")
    for options, message in [
        ({}, "FASTREAD_THREADS"),
        ({"threads": 0}, "at least"),
        ({"io": "x"}, "io"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastread.Engine(**options)


def test_the_environment_sets_the_default_engine(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", VALUES)
    monkeypatch.setenv("FASTREAD_IO", "pread")
    script = (
        "import sys, fastread; a = fastread.open(sys.argv[1]); a.take([0]);"
        "print(dict(a.stats().reads_by_path), {'torch', 'ray', 'scipy', 'PIL'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.npy"], text=True)
    assert printed == "{'pread': 1} set()\n"


def test_a_containers_cgroups_are_found_under_either_version(tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text("4:cpu,cpuacct:/docker/abc\n0::/pods/p1\n")
    (tmp_path / "mountinfo").write_text(
        "30 25 0:26 /docker/abc /v1 rw - cgroup cgroup rw,cpu,cpuacct\n"
        "31 25 0:27 / /other rw - cgroup cgroup rw,memory\n"
        "32 25 0:28 / /v2 rw shared:9 - cgroup2 cgroup2 rw\n"
    )
    monkeypatch.setattr(system, "_PROC", tmp_path)
    folders = map(str, system._cgroup_folders("cpu"))
    assert list(folders) == ["/v1", "/v2/pods/p1", "/v2/pods", "/v2"]
