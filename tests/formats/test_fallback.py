"""What h5py reads for us keeps the whole interface."""

import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest
from format_checks import assert_falls_back, assert_same, run_python, values, write_hdf5
from h5py import h5d, h5p, h5s, h5t, h5z
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import fastread

pytestmark = pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")

DATA = values((30, 6, 4))


def write_slow(path, data=DATA):
    return write_hdf5(path, data, chunks=(4, 4, 4), scaleoffset=0)


@pytest.fixture
def path(tmp_path):
    return write_slow(tmp_path / "data.h5")


@pytest.fixture(scope="module", params=["plain", "array dtype"])
def source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("fallback") / "data.h5"
    if request.param == "plain":
        return fastread.open(write_slow(path))
    DATA.tofile(path.parent / "raw")
    external = [(str(path.parent / "raw"), 0, DATA.nbytes)]
    return fastread.open(write_hdf5(path, None, shape=(30,), dtype="(6,4)i4", external=external))


@given(key=basic_indices(DATA.shape), rows=st.lists(st.integers(-30, 29), max_size=50))
def test_indexing_and_views_are_numpys(source, key, rows):
    assert not source.native
    assert_same(np.asarray(source[key]), np.asarray(DATA[key]))
    assert_same(source.take(rows), DATA[rows])
    assert_same(source.submit(rows).result(), DATA[rows])
    assert_same(source[rows, 1:5:2], DATA[rows, 1:5:2])
    assert_same(source.reshape(-1).take(rows), DATA.ravel()[rows])
    assert_same(source.T[1], DATA.T[1])


@pytest.mark.parametrize("rows", [range(0, 1000, 7), range(100, 900), [5, 5, 999, 0]], ids=str)
def test_scattered_rows_and_runs_of_one_axis(tmp_path, rows):
    words = np.array([(b"%d" % number,) for number in range(1000)], [("s", h5py.string_dtype())])
    source = fastread.open(write_hdf5(tmp_path / "data.h5", words))
    assert not source.native
    assert source.take(rows).tolist() == words[rows].tolist()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"scaleoffset": 0}, "scaleoffset"),
        ({"compression": "szip"}, "szip"),
        (hdf5plugin.BZip2(), "bzip2"),
        (hdf5plugin.Blosc("snappy"), "blosc"),
    ],
)
def test_other_filters(tmp_path, options, reason):
    hdf5plugin.register("blosc")  # in place of netCDF4's, if that came first: it lacks snappy
    assert_falls_back(write_hdf5(tmp_path / "data.h5", DATA, **options), reason)


def test_one_warning_for_all_files_points_at_the_callers_line(tmp_path):
    paths = [write_slow(tmp_path / f"{number}.h5") for number in range(3)]
    with warnings.catch_warnings(record=True, action="always") as caught:
        fastread.open(paths).take([0, 40])
        fastread.take(paths[0], [0])
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert "0.h5:x" in str(caught[0].message)
    assert "2 more" in str(caught[0].message)


def test_native_and_fallback_shards_join(path):
    joined = fastread.open([write_hdf5(path.parent / "native.h5", DATA + 1), path])
    assert_same(joined.take([31, 2]), np.stack([DATA[1], DATA[2] + 1]))
    assert "scaleoffset" in joined.fallback_reason


def test_stats_out_preload_pickle_and_close(path):
    source, out = fastread.open(path), np.empty((2, 6, 4), "i4")
    assert source.take([3, 1], out=out) is out
    assert_same(out, DATA[[3, 1]])
    stats = source.stats()
    assert (stats.rows, stats.bytes_requested, stats.reads_by_path) == (2, out.nbytes, {"h5py": 1})
    assert source.preload().stats().bytes_read == out.nbytes + DATA.nbytes
    assert_same(pickle.loads(pickle.dumps(source))[...], DATA)
    joined = fastread.concat([source, source])
    source.close()
    for closed in source, joined:
        with pytest.raises(ValueError, match=r"data\.h5:x is closed"):
            closed.take([0])


def test_many_threads(path):
    source = fastread.open(path)
    batches = np.random.default_rng(0).integers(0, 30, (64, 5))
    with ThreadPoolExecutor(8) as pool:
        assert_same(np.stack(list(pool.map(source.take, batches))), DATA[batches])


def test_a_first_batch_imports_nothing_that_a_fork_could_interrupt(path):
    script = """
        import sys, fastread
        source = fastread.open(sys.argv[1])
        before = set(sys.modules)
        source.take([1, 20])
        print(set(sys.modules) - before)
    """
    assert run_python(script, path) == "set()\n"


def test_fork_while_other_threads_are_in_h5py(path):
    script = """
        import os, signal, sys, threading, fastread, h5py
        source = fastread.open(sys.argv[1])
        expected, stop = source[...], threading.Event()
        def read_ours():
            while not stop.is_set():
                source.take([1, 20])
        def read_theirs():
            with h5py.File(sys.argv[1]) as file:
                while not stop.is_set():
                    file["x"][...]
        threads = [threading.Thread(target=read) for read in (read_ours, read_theirs)]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(int((source.take([7, 3]) != expected[[7, 3]]).any()))
            statuses.add(os.waitpid(child, 0)[1])
        stop.set()
        print(statuses)
    """
    assert run_python(script, path) == "{0}\n"


def test_a_fork_lets_a_remote_read_finish_that_is_inside_h5py(path):
    script = """
        import os, signal, sys, threading, time, fastread
        fastread.open(sys.argv[1])
        from fastread.formats.hdf5.library import lock
        from fastread.store.read_ahead import ReadAhead
        signal.alarm(20)
        inside = threading.Event()
        def read():
            with lock:
                inside.set()
                time.sleep(0.2)  # until the fork waits for h5py's lock
                ReadAhead(1).get(0, 1)
        threading.Thread(target=read).start()
        inside.wait()
        if not (child := os.fork()):
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(script, path) == "0\n"


def test_no_file_stays_open_between_batches(path):
    source = fastread.open(path)
    source.take([0])
    descriptors = [f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")]
    assert str(path.resolve()) not in map(os.path.realpath, descriptors)


@pytest.mark.parametrize("change", ["rewritten", "replaced", "cut short"])
def test_a_changed_file_is_refused(path, change):
    os.utime(path, ns=(0, 0))
    source = fastread.open(path)
    if change == "rewritten":
        write_slow(path, DATA[::-1])
    elif change == "replaced":
        os.replace(write_slow(path.parent / "new.h5", DATA[::-1]), path)
    else:
        os.truncate(path, path.stat().st_size - 100)
    with pytest.raises(fastread.CorruptDataError, match=r"data\.h5.*since it was opened"):
        source.take([29])


def test_a_changed_target_of_a_link_is_refused(path):
    with h5py.File(path.parent / "links.h5", "w") as file:
        file["link"] = h5py.ExternalLink("data.h5", "x")
    source = assert_falls_back(path.parent / "links.h5", "scaleoffset", "link")
    write_slow(path, DATA[:10])
    with pytest.raises(fastread.CorruptDataError, match=r"data\.h5"):
        source.take([0])


def test_a_damaged_chunk_names_the_file_and_spares_other_rows(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        options = {"chunks": (10, 6, 4), "scaleoffset": 0, "compression": "gzip"}
        file.create_dataset("x", data=DATA, **options).id.write_direct_chunk((0, 0, 0), b"junk")
    source = fastread.open(tmp_path / "data.h5")
    with pytest.raises(fastread.CorruptDataError, match=r"data\.h5, dataset 'x'"):
        source.take([0])
    assert_same(source[10:], DATA[10:])


def test_hdf5plugin_is_imported_or_asked_for(tmp_path):
    write_hdf5(tmp_path / "data.h5", np.arange(100), **hdf5plugin.BZip2())
    script = """
        import sys, fastread
        sys.modules["hdf5plugin"] = None
        try:
            fastread.open(sys.argv[1])
        except ImportError as error:
            print(error)
        del sys.modules["hdf5plugin"]
        print(fastread.take(sys.argv[1], [42]))
    """
    advice, batch = run_python(script, tmp_path / "data.h5").splitlines()
    assert "data.h5:x needs HDF5 filter 307" in advice
    assert advice.endswith("pip install hdf5plugin")
    assert batch == "[42]"


def test_a_filter_that_nobody_has(tmp_path):
    path, creation = tmp_path / "data.h5", h5p.create(h5p.DATASET_CREATE)
    creation.set_chunk((2,))
    creation.set_filter(499, h5z.FLAG_OPTIONAL)
    with h5py.File(path, "w") as file:
        h5d.create(file.id, b"x", h5t.STD_I32LE, h5s.create_simple((4,)), creation)
        file["x"][...] = [1, 2, 3, 4]
    assert_falls_back(path, "filter 499")  # it was skipped in every chunk

    with h5py.File(path, "r+") as file:
        file["x"].id.write_direct_chunk((0,), b"filtered stream")
    with pytest.raises(OSError, match=r"data\.h5:x needs HDF5 filter 499, which neither"):
        fastread.open(path)


def test_the_interpreter_exits_with_batches_in_flight(tmp_path):
    path = write_slow(tmp_path / "long.h5", values((4000, 6, 4)))
    script = f"""
import fastread
source = fastread.open({str(path)!r})
pending = [source.submit(range(0, 4000, 2)) for _ in range(4)]
pending[0].result()
print("done")
"""
    assert run_python(script).strip() == "done"
