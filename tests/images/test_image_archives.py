import os
import pickle
import stat
import tarfile
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastread
from fastread import CorruptDataError, DataWarning, open_images

METHODS = {
    "stored.zip": zipfile.ZIP_STORED,
    "deflated.zip": zipfile.ZIP_DEFLATED,
    "lzma.zip": zipfile.ZIP_LZMA,
}
KINDS = [*METHODS, "tar", "tar.gz", "tar.xz"]


def pack(folder, kind, top=".", name="packed"):
    """In descending order of name, since an archive's own order must not matter."""
    path = folder.path.parent / f"{name}.{kind}"
    is_zip = kind in METHODS
    with (
        zipfile.ZipFile(path, "w", METHODS[kind]) if is_zip else tarfile.open(path, "w:" + kind[4:])
    ) as archive:
        for file in sorted(folder.path.rglob("*"), reverse=True):
            member = f"{top}/{file.relative_to(folder.path)}"
            archive.write(file, member) if is_zip else archive.add(file, member, recursive=False)
    return path


def zip_of(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def contents(table):
    return list(map(bytes, table["image"][:]))


@pytest.mark.parametrize("top", [".", "wrapper"])
@pytest.mark.parametrize("kind", KINDS)
def test_splits_classes_and_pixels_are_the_folders(folder, kind, top):
    folder.add("train/猫/a.png", "train/dog/b.1.PNG", f"train/dog/{'c' * 150}.png", "val/猫/d.png")
    folder.write("__MACOSX/train/dog/._b.1.PNG", "resource fork")
    folder.write("train/dog/._b.1.PNG", "resource fork")
    path = pack(folder, kind, top)
    for split in "train", "validation", "train/dog":
        ours, theirs = (open_images(each, split=split) for each in (path, folder))
        assert folder.names_in(ours) == folder.names_in(theirs)
        assert list(ours.columns) == list(theirs.columns)
    ours, theirs = (open_images(each, split="train", size=(4, 4)) for each in (path, folder))
    assert ours.classes == theirs.classes == ["dog", "猫"]
    for name, values in pickle.loads(pickle.dumps(ours)).submit([2, 0, 2]).result().items():
        assert_array_equal(values, theirs[[2, 0, 2]][name])
    with pytest.raises(ValueError, match="has the splits train, val"):
        open_images(path)


@pytest.mark.parametrize("kind", ["deflated.zip", "tar"])
def test_metadata_gives_the_columns(folder, kind):
    folder.add("a.png", "b.png").write("metadata.csv", "file_name,age\nb.png,3\na.png,4\n")
    table = open_images(pack(folder, kind, top="wrapper"))
    assert folder.names_in(table) == ["b.png", "a.png"]
    assert table["age"][:].tolist() == [3, 4]


@pytest.mark.parametrize("kind", ["stored.zip", "tar"])
def test_a_lone_top_folder_may_be_the_archive_a_class_or_the_split(folder, kind):
    folder.add("a.png")
    assert list(open_images(pack(folder, kind, "photos", "photos")).columns) == ["image"]
    assert open_images(pack(folder, kind, "cat")).classes == ["cat"]
    assert len(open_images(pack(folder, kind, "val2017", "val2017"), split="validation")) == 1


@pytest.mark.parametrize("kind", ["stored.zip", "tar"])
def test_an_empty_class_folder_warns_as_it_does_unpacked(folder, kind):
    folder.add("ant/a.png", "cat/b.png")
    (folder.path / "bee").mkdir()
    with pytest.warns(DataWarning, match="bee is empty"):
        open_images(pack(folder, kind))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip_members_are_read_in_place(tmp_path, cache_folder, monkeypatch, io, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    generator = np.random.default_rng(0)
    files = [generator.bytes(size) * 3 for size in [0, 1, *generator.integers(30_000, size=60)]]
    path = zip_of(tmp_path / "a.zip", {f"{n:02}.jpg": data for n, data in enumerate(files)}, method)
    assert b"PK\6\6" in path.read_bytes()[-100:]
    with open_images(path, engine=fastread.Engine(io=io)) as table:
        rows = generator.integers(len(files), size=200)
        assert list(map(bytes, table[rows]["image"])) == [files[row] for row in rows]
        assert contents(table) == files
        assert len(table[rows[:0]]["image"]) == 0
        before = table.stats().bytes_read
        table[[5]]
        assert table.stats().bytes_read - before < len(files[5]) + 100
    assert not list(cache_folder.iterdir())


def test_a_streamed_zip_has_its_sizes_after_the_data(tmp_path):
    class Pipe(list):
        def write(self, data):
            self.append(bytes(data))
            return len(data)

        def flush(self):
            pass

    zip_of(pipe := Pipe(), {"a.jpg": b"a" * 99, "b.jpg": b"b"}, zipfile.ZIP_DEFLATED)
    (path := tmp_path / "a.zip").write_bytes(b"".join(pipe))
    assert b"PK\7\x08" in path.read_bytes()
    assert contents(open_images(path)) == [b"a" * 99, b"b"]


def test_names_as_other_systems_write_them(tmp_path):
    members = {"XXX/1.jpg": b"1", "dog\\2.jpg": b"2", "/dog/3.jpg": b"3", "../../dog/4.jpg": b"4"}
    (inner := tmp_path / "a" / "b").mkdir(parents=True)
    path = zip_of(inner / "a.zip", {**members, "./dog/3.jpg": b"later"})
    path.write_bytes(path.read_bytes().replace(b"XXX", "猫".encode()))  # without the UTF-8 flag
    table = open_images(path)
    assert table.classes == ["dog", "猫"]
    assert contents(table) == [b"2", b"later", b"4", b"1"]
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_links(folder, tmp_path):
    link = zipfile.ZipInfo("b/link.jpg")
    link.external_attr = stat.S_IFLNK << 16
    path = zip_of(tmp_path / "a.zip", {"a/1.jpg": b"1", link: b"../a/1.jpg"})
    assert contents(open_images(path)) == [b"1", b"1"]
    with pytest.raises(ValueError, match=r"a\.zip/b/link\.jpg: it is a link to 'b/2\.jpg'"):
        open_images(zip_of(path, {"a/1.jpg": b"1", link: b"2.jpg"}))

    folder.add("a/1.png", "b/2.png")
    os.link(folder.path / "a/1.png", folder.path / "b/3.png")
    (folder.path / "c").symlink_to(tmp_path)
    with pytest.warns(DataWarning, match=r"'\./c' is left out"):
        table = open_images(pack(folder, "tar"))
    assert folder.names_in(table) == ["a/1.png", "b/2.png", "a/1.png"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_changed_byte_of_a_zip_gives_other_bytes(tmp_path, method):
    files = {"a.jpg": b"first" * 4, "b.jpg": bytes(range(20))}
    data = zip_of(tmp_path / "a.zip", files, method).read_bytes()
    named = 0
    for place in range(4, len(data)):
        path = tmp_path / f"{place}.zip"
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :])
        try:
            assert set(contents(open_images(path))) <= set(files.values())
        except (CorruptDataError, ValueError, FileNotFoundError) as error:
            assert str(path) in str(error)  # noqa: PT017
            named += "b.jpg: the member in row 1 is damaged" in str(error)
    assert named >= len(files["b.jpg"])


@pytest.mark.parametrize(("place", "value", "cause"), [(8, 1, "encrypted"), (10, 9, "deflate64")])
def test_members_that_python_cannot_read_are_refused_by_name(tmp_path, place, value, cause):
    data = bytearray(zip_of(path := tmp_path / "a.zip", {"a.jpg": b"1"}).read_bytes())
    data[data.index(b"PK\1\2") + place] = value
    path.write_bytes(data)
    with pytest.raises(ValueError, match=rf"a\.zip/a\.jpg: .*{cause}"):
        open_images(path)


@pytest.mark.parametrize("kind", ["deflated.zip", "tar"])
def test_errors_name_the_archive_and_the_member(folder, kind):
    folder.add("a/1.png").write("b/2.png", "no picture")
    path = pack(folder, kind)
    with pytest.raises(
        CorruptDataError, match=rf"{kind}/b/2\.png: can't decode the image in row 1"
    ):
        open_images(path, size=(4, 4))[:]
    path.write_bytes(path.read_bytes()[: 1024 if kind == "tar" else -9])
    with pytest.raises(CorruptDataError, match=rf"packed\.{kind}.*cut short"):
        open_images(path)


def test_another_file_is_no_folder(folder):
    with pytest.raises(NotADirectoryError, match="a zip file or a tar file"):
        open_images(folder.write("notes.txt", "text"))
