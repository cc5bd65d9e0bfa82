"""The other files that a remote HDF5 file names lie beside it."""

import os
import pickle
import shutil
from pathlib import Path

import h5py
import mock_services
import numpy as np
import pytest

import fastread
from fastread.store import read_ahead

DATA = np.arange(48).reshape(8, 6)
RECORD = np.dtype([("text", h5py.string_dtype())])  # which only h5py reads

pytestmark = pytest.mark.filterwarnings("ignore:.* is read through h5py")


def write(path, **members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(members)


def write_virtual(path, mappings, **members):
    layout = h5py.VirtualLayout(DATA.shape, DATA.dtype)
    for target, source in mappings:
        layout[target] = source
    write(path, **members)
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("v", layout, fillvalue=-1)


def test_links_lead_beside_the_file(store, monkeypatch):
    write("in/é #1.h5", x=DATA, text=["a", "bc"], far=h5py.ExternalLink("../top.h5", "group"))
    write("top.h5", **{"group/x": DATA + 1, "group/y": DATA[:, 0]})
    with h5py.File("top.h5", "a") as file:
        file["group/x"].attrs["note"] = "far"
    write(
        "main.h5",
        x=-DATA,
        near=h5py.ExternalLink("in/é #1.h5", "/"),
        soft=h5py.SoftLink("near/far"),
        moved=h5py.ExternalLink("/once/here/top.h5", "group/x"),
    )
    store.upload()
    monkeypatch.chdir("..")

    def opened(name):
        source = fastread.open(f"{store.url}/main.h5", name, storage_options=store.options)
        return pickle.loads(pickle.dumps(source))

    assert np.array_equal(opened("near/x"), DATA)
    assert opened("near/text").take([1]).tolist() == [b"bc"]
    assert list(opened("soft").columns) == ["x", "y"]
    for name in "soft/x", "moved":
        source = opened(name)
        assert np.array_equal(source, DATA + 1)
        assert dict(source.attrs) == {"note": "far"}


def test_nothing_leads_to_a_local_file_or_another_host(web, tmp_path, monkeypatch):
    local = tmp_path / "local"
    write(local / "private.h5", x=DATA)
    DATA.tofile(local / "private.bin")
    monkeypatch.chdir(local)
    with mock_services.Server(mock_services.Web, local) as other:
        host = other.url.removeprefix("http://")
        for prefix in "", f"{local}/", f"file://{local}/", f"{other.url}/", f"../{host}/":
            source = h5py.VirtualSource(f"{prefix}private.h5", "x", DATA.shape)
            link = h5py.ExternalLink(f"{prefix}private.h5", "x")
            write_virtual(web.folder / "a.h5", [(..., source)], x=-DATA, link=link)
            with h5py.File(web.folder / "a.h5", "a") as file:
                pieces = [(f"{prefix}private.bin", 0, DATA.nbytes)]
                file.create_dataset("raw", DATA.shape, DATA.dtype, external=pieces)
            for name in "link", "v", "raw":
                with pytest.raises((KeyError, FileNotFoundError), match=r"no '.*private.* beside"):
                    fastread.open(f"{web.url}/a.h5", name)
        assert not other.requests


def test_a_link_stays_in_its_bucket(s3):
    write("private.h5", x=DATA)
    s3.upload()
    os.remove("private.h5")
    write("a.h5", x=h5py.ExternalLink(f"../{s3.url.removeprefix('s3://')}/private.h5", "x"))
    s3.url += "-other"
    s3.filesystem.mkdir(s3.url)
    s3.upload()
    with pytest.raises(KeyError, match="beside"):
        fastread.open(f"{s3.url}/a.h5", "x", storage_options=s3.options)


def test_a_conventions_small_arrays_are_not_read_from_local_files(web, tmp_path):
    np.array([2, 3]).tofile(tmp_path / "private.bin")
    write("a.h5", data=[1.0], indices=[0], indptr=[0, 1, 1, 1])
    with h5py.File("a.h5", "a") as file:
        file.create_dataset("shape", (2,), "i8", external=[(str(tmp_path / "private.bin"), 0, 16)])
    assert fastread.open("a.h5").shape == (2, 3)
    with pytest.raises(FileNotFoundError, match="beside"):
        fastread.open(f"{web.url}/a.h5")


def test_links_that_lead_nowhere(web):
    write(
        "a.h5",
        loop=h5py.ExternalLink("a.h5", "loop"),
        soft=h5py.SoftLink("soft"),
        gone=h5py.ExternalLink("a.h5", "nothing"),
        x=DATA,
    )
    for name, cause in ("loop", "circle"), ("soft", "circle"), ("gone", "missing"), ("x/y", "no "):
        with pytest.raises(KeyError, match=cause):
            fastread.open(f"{web.url}/a.h5", name)
    assert np.array_equal(fastread.open(f"{web.url}/a.h5"), DATA)


def test_external_storage(web, monkeypatch):
    with h5py.File("a.h5", "w") as file:
        pieces = [("one.bin", 16, 72), ("two.bin", 0, h5py.h5f.UNLIMITED)]
        file.create_dataset("x", data=DATA, external=pieces)
    monkeypatch.chdir("..")
    assert np.array_equal(fastread.open(f"{web.url}/a.h5").take([7, 1, 0]), DATA[[7, 1, 0]])


ONE, TWO = (h5py.VirtualSource(f"{name}.h5", "x", (4, 6)) for name in ("one", "two"))


@pytest.mark.parametrize(
    ("mappings", "is_native"),
    [
        ([(np.s_[:4], ONE), (np.s_[4:], TWO)], True),
        ([(np.s_[::2], ONE), (np.s_[1::2], TWO)], False),
        ([(np.s_[:4, :3], ONE[:, 3:]), (np.s_[5:7, 2:], TWO[1:3, :4])], False),
        ([(np.s_[2:4], h5py.VirtualSource(".", "x", DATA.shape)[6:])], False),
    ],
)
def test_virtual_datasets(web, tmp_path, monkeypatch, mappings, is_native):
    write("one.h5", x=DATA[:4] + 100)
    write("two.h5", x=DATA[4:] + 200)
    write_virtual("a.h5", mappings, x=-DATA)
    with h5py.File("a.h5") as file:
        expected = file["v"][...]
    shutil.copy("one.h5", tmp_path / "two.h5")
    monkeypatch.chdir(tmp_path)

    source = fastread.open(f"{web.url}/a.h5", "v")
    assert source.native == is_native
    assert np.array_equal(source.take([6, 0, 3, 2, 5]), expected[[6, 0, 3, 2, 5]])
    assert np.array_equal(source[1:7, 1::2], expected[1:7, 1::2])
    assert np.array_equal(source[[5, 2], 3], expected[[5, 2], 3])


@pytest.mark.parametrize(
    ("dtype", "item", "fill"),
    [
        (h5py.vlen_dtype("i4"), np.arange(2, dtype="i4"), None),
        (h5py.string_dtype(), "a", None),
        (h5py.string_dtype(), "a", "none"),
        (RECORD, ("a",), None),
        (np.dtype(">i2"), 1, 7),
    ],
)
def test_the_gaps_of_a_virtual_dataset_read_as_in_h5py(web, dtype, item, fill):
    layout = h5py.VirtualLayout((4,), dtype)
    layout[::2] = h5py.VirtualSource(".", "x", (2,), dtype)
    if fill is not None:
        layout.dcpl.set_fill_value(np.array(fill, dtype))
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (2,), dtype)[0] = item
        expected = file.create_virtual_dataset("v", layout)[...]
    assert repr(fastread.open(f"{web.url}/a.h5", "v")[:].tolist()) == repr(expected.tolist())


@pytest.mark.parametrize("rows", [np.s_[:2], np.s_[::2]], ids=["native", "fallback"])
def test_a_virtual_dataset_is_filled_whatever_its_fill_time(web, rows):
    layout = h5py.VirtualLayout((4,), "i8")
    layout[rows] = h5py.VirtualSource(".", "x", (2,), "i8")
    layout.dcpl.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File("a.h5", "w") as file:
        file["x"] = [1, 2]
        expected = file.create_virtual_dataset("v", layout, fillvalue=7)[...]
    for path in "a.h5", f"{web.url}/a.h5":
        assert np.array_equal(fastread.open(path, "v")[:], expected)


def test_the_fallback_is_counted_cached_and_pinned(web, monkeypatch):
    monkeypatch.setattr(read_ahead, "_BUDGET_BYTES", 0)
    texts = [(bytes([97 + number % 26]) * 5000,) for number in range(100)]
    write("a.h5", text=np.array(texts, RECORD))
    cached, uncached = (
        fastread.open(f"{web.url}/a.h5", engine=fastread.Engine(disk_cache_bytes=budget))
        for budget in (10**8, 0)
    )
    web.server.requests.clear()
    assert uncached[:].tolist() == texts
    assert uncached.stats().requests == len(web.server.requests) > 0
    cached.preload()

    write("a.h5", text=np.array(texts[::-1], RECORD))
    assert cached[:].tolist() == texts
    with pytest.raises(fastread.CorruptDataError, match=f"{web.url}/a.h5"):
        uncached[:]


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
@pytest.mark.timeout(20)
def test_fsspecs_thread_collects_nothing_of_h5pys_while_h5py_waits_for_it(memory, monkeypatch):
    monkeypatch.setattr(read_ahead, "_BUDGET_BYTES", 0)
    write("a.h5", text=np.array([("a",), ("bc",)], RECORD))
    memory.upload()
    source = fastread.open(f"{memory.url}/a.h5", engine=fastread.Engine(disk_cache_bytes=0))
    read = type(memory.filesystem).cat_ranges

    def read_among_garbage(*arguments):
        cycles = [[handles.pop()] for _ in handles]
        for cycle in cycles:
            cycle.append(cycle)
        cycles = cycle = None
        assert len([[] for _ in range(100_000)])  # enough to start a collection
        return read(*arguments)

    handles = [h5py.h5s.create_simple((1,))]
    monkeypatch.setattr(type(memory.filesystem), "cat_ranges", read_among_garbage)
    assert source.take([1]).tolist() == [(b"bc",)]
