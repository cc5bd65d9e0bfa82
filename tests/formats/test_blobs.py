"""Blobs, and the registry that formats plug into."""

import gzip
import os
import pickle
import sys
import tarfile
from types import ModuleType

import h5py
import numpy as np
import pytest
from format_checks import assert_reads_as, run_python, values
from slow_mount import MountUnavailable, SlowMount

import fastread
from fastread.formats import registry
from fastread.formats.container import FlatContainer
from fastread.formats.format import Format, Options
from fastread.readers.layout import Layout
from fastread.readers.stored import Stored
from fastread.store.paths import blob_at

DATA = values((7, 4))
BYTE = np.dtype("u1")


def test_a_range_ends_where_it_should(tmp_path):
    (tmp_path / "a").write_bytes(bytes(range(100)))
    outer = blob_at(str(tmp_path / "a")).range(10, 50, "outer")
    inner = outer.range(45, 20, "inner")
    assert (inner.size, inner.read(1, 99), inner.read(9, 1)) == (5, bytes(range(56, 60)), b"")
    with outer.open() as file:
        assert (file.read(2), file.seek(-3, os.SEEK_END)) == (bytes([10, 11]), 47)
        assert file.read() == bytes([57, 58, 59])
    assert inner.is_unchanged()
    os.truncate(tmp_path / "a", 99)
    assert not inner.is_unchanged()


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
def test_every_format_reads_a_member_of_an_archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", DATA)
    np.savez("a.npz", x=DATA)
    np.savez_compressed("b.npz", x=DATA[::-1])
    np.savez_compressed("c.npz", x=DATA)
    (tmp_path / "a.gz").write_bytes(gzip.compress((tmp_path / "a.npy").read_bytes()))
    with h5py.File("a.h5", "w", userblock_size=512) as file:
        file.create_dataset("x", data=DATA, chunks=(2, 3), compression="gzip")
        file["text"] = ["a", "bc"]
        file["link"] = h5py.ExternalLink("other.h5", "x")
    with tarfile.open("all.tar", "w") as archive:
        for name in "a.npy", "a.npz", "b.npz", "c.npz", "a.gz", "a.h5":
            archive.add(name)
            os.remove(name)
    with tarfile.open("all.tar") as archive:
        whole = blob_at(str(tmp_path / "all.tar"))
        members = {m.name: whole.range(m.offset_data, m.size, m.name) for m in archive}
    monkeypatch.setattr(registry, "find", lambda path: members[os.path.basename(path)])

    def member(path, name=None):
        (source,) = [each.open(name) for each in registry.opened([path], Options())]
        return source

    assert np.array_equal(member("b.npz")[:], DATA[::-1])
    for source in *map(member, ["a.npy", "a.npz", "c.npz", "a.gz"]), member("a.h5", "x"):
        assert source.native
        assert np.array_equal(source[[6, 0, 3]], DATA[[6, 0, 3]])
    assert member("a.h5", "text").take([1, 0]).tolist() == [b"bc", b"a"]
    with pytest.raises((ValueError, KeyError), match="link"):
        member("a.h5", "link")


class Pairs(Format):
    """Two columns of bytes, one after the other, in each of several shards."""

    def __init__(self, blobs, options):
        super().__init__(blobs[0].name, {"shards": len(blobs)})
        self._blobs, self._engine = blobs, options.engine

    def names(self):
        return ["left", "right"]

    def source(self, name):
        layouts = []
        for blob in self._blobs:
            rows = (blob.size - 4) // 2
            layouts.append(
                Layout.contiguous(blob, name, (rows,), BYTE, 4 + rows * (name != "left"))
            )
        return fastread.Array(Stored(layouts, self._engine), self.label)


def open_folder(folder, options):
    blobs = {name: folder.find(name) for name in folder.children() if name != "marker"}
    layouts = {
        name: lambda blob=blob: Layout.contiguous(blob, "", (blob.size,), BYTE, 0)
        for name, blob in blobs.items()
    }
    return FlatContainer(folder, options.engine, "Folder", layouts)


@pytest.fixture
def new_formats(monkeypatch, tmp_path):
    module = ModuleType("fastread.formats.new")
    module.Pairs, module.open_folder = Pairs, open_folder
    monkeypatch.setitem(sys.modules, module.__name__, module)
    pairs = registry.Registered(
        "Pairs", lambda head: head.data[:4] == b"PAIR", "new:Pairs", unpacks=True, all_shards=True
    )
    folder = registry.Registered("Folder", lambda head: head.has_child("marker"), "new:open_folder")
    monkeypatch.setattr(registry, "FORMATS", [pairs, folder, *registry.FORMATS])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1.pairs").write_bytes(b"PAIR\1\2\3\4")
    (tmp_path / "2.pairs").write_bytes(gzip.compress(b"PAIR\5\6"))
    (tmp_path / "store").mkdir()
    (tmp_path / "store/marker").touch()
    (tmp_path / "store/x").write_bytes(b"\7\10")


@pytest.mark.usefixtures("new_formats")
class TestANewFormat:
    def test_of_columns_takes_all_shards(self):
        table = pickle.loads(pickle.dumps(fastread.open("*.pairs")))
        assert (table[2], table.attrs) == ({"left": 5, "right": 6}, {"shards": 2})
        assert fastread.open("*.pairs", "right")[:].tolist() == [3, 4, 6]
        assert fastread.open("*.pairs", {"y": "left"})[1] == {"y": 2}
        with pytest.raises(KeyError, match=r"no column 'up' .* \['left', 'right'\]"):
            fastread.open("*.pairs", ["left", "up"])

    def test_may_nest_its_columns(self, monkeypatch):
        flat = Pairs.source
        monkeypatch.setattr(Pairs, "source", lambda *own: fastread.Table({"inner": flat(*own)}))
        inner = fastread.open("*.pairs")["right"]["inner"]
        assert pickle.loads(pickle.dumps(inner))[:].tolist() == [3, 4, 6]

    def test_that_takes_all_shards_takes_no_other_format(self):
        np.save("a.npy", DATA)
        with pytest.raises(ValueError, match=r"a\.npy, which is \.npy, .* which is Pairs"):
            fastread.open(["1.pairs", "a.npy"])

    def test_may_be_a_folder(self, tmp_path):
        assert fastread.open("store")[:].tolist() == [7, 8]
        with pytest.raises(IsADirectoryError, match="open_images"):
            fastread.open(tmp_path)

    def test_lists_its_contents(self, tmp_path):
        formats = registry.opened([str(tmp_path / "1.pairs")], Options())
        (contents,) = [each.contents() for each in formats]
        assert {item.name: len(item.source) for item in contents.items} == {"left": 2, "right": 2}


def test_a_format_is_imported_only_when_it_is_recognised(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    run_python(
        f"""
        import sys, fastread
        fastread.open({str(tmp_path / "a.npy")!r})
        assert "fastread.formats.npy" in sys.modules
        assert not {{"h5py", "fastread.formats.idx", "fastread.formats.hdf5"}} & set(sys.modules)
        """
    )


def test_a_mount_may_renumber_its_files(tmp_path, cache_folder):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["text"] = np.array([("a",), ("bc",)], [("s", h5py.string_dtype())])
    np.savez_compressed(tmp_path / "a.npz", DATA)
    try:
        with SlowMount(tmp_path, renumbering=True) as mount:
            with pytest.warns(fastread.FallbackWarning):
                text = fastread.open(mount.path / "a.h5")
            fastread.open(mount.path / "a.npz").close()
            built = {entry: entry.stat().st_ctime_ns for entry in cache_folder.iterdir()}
            inode = (mount.path / "a.h5").stat().st_ino
            mount.renumber()
            assert (mount.path / "a.h5").stat().st_ino != inode

            assert text.take([1]).tolist() == [(b"bc",)]
            assert_reads_as(fastread.open(mount.path / "a.npz"), DATA)
            assert {entry: entry.stat().st_ctime_ns for entry in cache_folder.iterdir()} == built
            os.utime(tmp_path / "a.h5", ns=(1, 1))
            with pytest.raises(fastread.CorruptDataError, match="has changed"):
                text.take([1])
    except MountUnavailable as error:
        pytest.skip(str(error))


def test_our_idle_descriptors_are_given_back(tmp_path):
    for number in range(150):
        np.save(tmp_path / f"{number}.npy", [number])
        np.savez_compressed(tmp_path / f"{number}.npz", [number])
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["x"] = [number]
    run_python(
        f"""
        import os, resource, fastread
        os.chdir({str(tmp_path)!r})
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        held = [open(os.devnull) for _ in range(90)]
        sources = [fastread.open(f"*.{{suffix}}") for suffix in ("npy", "h5", "npz")]
        assert [source[:].tolist() for source in sources] == [list(range(150))] * 3
        try:
            while True:
                held.append(open(os.devnull))
        except OSError:
            assert len(fastread.open("1*.npy")) == 61
        """
    )
