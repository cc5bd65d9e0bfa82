"""Files that someone has open: writers, SWMR, and the user's own h5py.Dataset."""

import errno
import io
import os
import pickle
import subprocess
from contextlib import contextmanager

import h5py
import pytest
from format_checks import assert_reads_as, python, values, write_hdf5

import fastread

DATA = values((10, 3))


@pytest.fixture
def path(tmp_path):
    return write_hdf5(tmp_path / "data.h5", DATA, {"libver": "latest"}, maxshape=(None, 3))


@contextmanager
def writer(path, setup):
    """Another process, which holds the file open and appends five rows whenever it is asked."""
    script = f"""
        import sys, h5py
        {setup}
        print(flush=True)
        for _ in sys.stdin:
            file["x"].resize(len(file["x"]) + 5, 0)
            file["x"][-5:] = 7
            file.flush()
            print(flush=True)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python(script, path), **pipes) as process:

        def append():
            print(file=process.stdin, flush=True)
            assert process.stdout.readline()

        assert process.stdout.readline()
        yield append


def test_a_writer_in_this_process_is_refused(path):
    with h5py.File(path, "r+") as file:
        for target in path, file["x"]:
            with pytest.raises(OSError, match=r"data\.h5 is still open for writing"):
                fastread.open(target)
        file["x"][0] = DATA[0]  # the writer is unharmed
    assert_reads_as(fastread.open(path), DATA)


def test_a_linked_file_that_is_being_written_is_refused(path):
    with h5py.File(path.parent / "links.h5", "w") as file:
        file["x"] = h5py.ExternalLink("data.h5", "x")
    with h5py.File(path, "r+"), pytest.raises(OSError, match=r"data\.h5 is still open for writing"):
        fastread.open(path.parent / "links.h5", "x")


@pytest.mark.parametrize("locking", [True, False])
def test_a_writer_in_another_process_is_refused(path, locking):
    with (
        writer(path, f"file = h5py.File(sys.argv[1], 'r+', locking={locking})"),
        pytest.raises(OSError, match=r"data\.h5 is still open for writing"),
    ):
        fastread.open(path)


def test_a_filesystem_without_locks(path, monkeypatch):
    def open_unless_locking(name, flags, access, real=h5py.h5f.open):
        if access.get_file_locking()[0]:
            raise OSError(errno.ENOLCK, "Unable to open file (unable to lock file, errno = 37)")
        return real(name, flags, access)

    monkeypatch.setattr(h5py.h5f, "open", open_unless_locking)
    assert_reads_as(fastread.open(path), DATA)


def test_an_swmr_file_is_read_as_a_snapshot(path):
    setup = "file = h5py.File(sys.argv[1], 'r+', libver='latest'); file.swmr_mode = True"
    with writer(path, setup) as append:
        with pytest.warns(fastread.FallbackWarning, match="SWMR"):
            snapshot = fastread.open(path)
        append()
        assert_reads_as(snapshot, DATA)
        with pytest.warns(fastread.FallbackWarning, match="SWMR"):
            assert fastread.open(path)[10:].tolist() == [[7] * 3] * 5
    assert_reads_as(snapshot, DATA)
    assert fastread.open(path).native


def test_an_swmr_writer_in_this_process(path):
    with h5py.File(path, "r+", libver="latest") as file:
        file.swmr_mode = True
        with pytest.warns(fastread.FallbackWarning, match="SWMR"):
            snapshot = fastread.open(file["x"])
        file["x"].resize(20, 0)
        assert_reads_as(snapshot, DATA)


@pytest.mark.parametrize("options", [{}, {"locking": False}, {"swmr": True}], ids=str)
def test_a_file_that_the_user_is_reading(path, options):
    with h5py.File(path, **options) as file:
        dataset = file["x"]
        sources = fastread.open(path), fastread.open(dataset)
        assert dataset[3].tolist() == DATA[3].tolist()  # the user's handle is still open
    for source in sources:
        assert_reads_as(pickle.loads(pickle.dumps(source)), DATA)


def test_a_dataset_opened_from_another_working_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with h5py.File("data.h5") as file:
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        write_hdf5("data.h5", DATA + 1)
        assert_reads_as(fastread.open(file["x"]), DATA)


def test_a_dataset_whose_file_was_replaced_is_read_through_its_handle(path):
    with h5py.File(path) as file:
        os.replace(write_hdf5(path.parent / "new.h5", DATA + 1), path)
        with pytest.warns(fastread.FallbackWarning, match="no path leads to it"):
            assert_reads_as(fastread.open(file["x"]), DATA)


@pytest.mark.parametrize("driver", ["core", "fileobj", "family"])
def test_other_drivers_are_read_through_the_users_handle(path, driver):
    target, options = io.BytesIO(path.read_bytes()) if driver == "fileobj" else path, {}
    if driver == "family":
        target, options = path.parent / "%d.h5", {"memb_size": 1024}
        write_hdf5(target, DATA, {"driver": driver, **options})
    with h5py.File(target, driver=driver, **options) as file:
        with pytest.warns(fastread.FallbackWarning, match=f"{driver} driver"):
            source = fastread.open(file["x"])
        assert_reads_as(source, DATA)
        with pytest.raises(TypeError, match="can't be pickled"):
            pickle.dumps(source)
    with pytest.raises(ValueError, match="closed"):
        source.take([0])


def test_handles_that_are_not_an_open_dataset(path):
    with h5py.File(path) as file:
        dataset = file["x"]
        with pytest.raises(TypeError, match="group's datasets"):
            fastread.open(file, "x")
        with pytest.raises(TypeError, match="takes no name"):
            fastread.open(dataset, "x")
    with pytest.raises(ValueError, match="closed"):
        fastread.open(dataset)
