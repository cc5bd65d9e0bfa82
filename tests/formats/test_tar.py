import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import shutil
import subprocess
import tarfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastread
from fastread import CorruptDataError, DataWarning
from fastread.formats.tar import shard

FORMATS = tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT
COMPRESS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}


def write(path, members, format=tarfile.PAX_FORMAT):
    """A member is a name and its content, or a name, a type and a link's target."""
    with tarfile.open(path, "w", format=format) as tar:
        for name, content, *target in members:
            info = tarfile.TarInfo(name)
            if target:
                info.type, info.linkname = content, target[0]
            else:
                info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def samples(first, count):
    for number in range(first, first + count):
        yield f"{number:04}.jpg", np.random.default_rng(number).bytes(number * 97 % 1500)
        yield f"{number:04}.cls", b"%d\n" % (number % 7)
        yield f"{number:04}.txt", f"caption é {number}".encode()
        yield f"{number:04}.json", json.dumps({"size": [number, 2]}).encode()


def rows_of(table, rows=slice(None)):
    columns = {
        name: list(map(bytes, values)) if isinstance(values, fastread.Ragged) else values.tolist()
        for name, values in table[rows].items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def by_tarfile(*paths):
    parsers, rows = {"txt": bytes.decode, "cls": int, "json": json.loads}, {}
    for path in paths:
        with tarfile.open(path) as tar:
            for member in tar:
                if not member.isdir():
                    folder, slash, base = member.name.rpartition("/")
                    stem, _, extension = base.partition(".")
                    key = folder + slash + stem
                    value = parsers.get(extension, bytes)(tar.extractfile(member).read())
                    rows.setdefault((path, key), {"__key__": key})[extension] = value
    return list(rows.values())


def test_shards_are_one_table_read_in_any_order(tmp_path, io):
    paths = [
        write(tmp_path / f"part-{n}.tar", samples(10 * n, n), FORMATS[n % 3]) for n in range(12)
    ]
    table = fastread.open(tmp_path / "part-*.tar", engine=fastread.Engine(io=io))
    expected = by_tarfile(*paths)
    assert list(table.columns) == ["__key__", "jpg", "cls", "txt", "json"]
    assert table.native
    rows = np.random.default_rng(0).integers(len(expected), size=200)
    assert rows_of(table, rows) == [expected[row] for row in rows]
    assert rows_of(table, rows[:0]) == []
    assert type(table["cls"][:]) is np.ndarray
    assert table["cls"].dtype == np.int64


@pytest.mark.parametrize("name", ["compressed.tar", "sample.tgz"])
def test_webdatasets_own_files(corpus, name):
    if not (path := corpus.parent / "formats" / "webdataset" / name).exists():
        pytest.skip("no WebDataset files beside the checkout")
    assert rows_of(fastread.open(path)) == by_tarfile(path)


def test_pickles_and_a_resumed_shuffle(tmp_path):
    for number in range(2):
        write(tmp_path / f"{number}.tar", samples(20 * number, 20))
    table = fastread.open(tmp_path / "*.tar", {"key": "__key__", "y": "cls"})
    assert rows_of(pickle.loads(pickle.dumps(table))) == rows_of(table)
    assert pickle.loads(pickle.dumps(table["y"]))[:].tolist() == [n % 7 for n in range(40)]

    loader, resumed = (fastread.Loader(table, 8, seed=1) for _ in range(2))
    batches = iter(loader)
    keys = next(batches)["key"].tolist()
    resumed.load_state_dict(loader.state_dict())
    keys += [key for batch in resumed for key in batch["key"]]
    assert keys != sorted(keys) == [f"{number:04}" for number in range(40)]


def test_torch_gets_tensors(tmp_path):
    torch = pytest.importorskip("torch")
    from fastread.torch import DataLoader

    table = fastread.open(write(tmp_path / "a.tar", samples(0, 6)), ["cls", "txt"])
    batch = next(iter(DataLoader(table, 4)))
    assert torch.equal(batch["cls"], torch.arange(4))
    assert batch["txt"][3] == "caption é 3"


@pytest.mark.parametrize("format", FORMATS[1:])
def test_which_names_are_samples(tmp_path, format):
    long = "./v1.2/" + "猫" * 200
    members = [("./", tarfile.DIRTYPE, ""), ("./v1.2", tarfile.DIRTYPE, "")]
    members += [("./v1.2/._a.seg.png", b"resource fork"), (f"{long}.seg.png", b"mask")]
    members += [(f"{long}.JPG", b"picture"), ("LICENSE", b"text"), (".DS_Store", b"litter")]
    members += [("__meta__/x.jpg", b"litter"), ("pipe.jpg", tarfile.FIFOTYPE, "")]
    members += [("caf\udce9.jpg", b"Latin-1")]
    assert rows_of(fastread.open(write(tmp_path / "a.tar", members, format))) == [
        {"__key__": long, "seg.png": b"mask", "jpg": b"picture"},
        {"__key__": "caf\udce9", "seg.png": b"", "jpg": b"Latin-1"},
    ]


def test_a_first_member_of_another_format_does_not_hide_the_tar(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = [1]
    path = write(tmp_path / "shard", [("a.h5", (tmp_path / "x.h5").read_bytes())])
    assert rows_of(fastread.open(path)) == by_tarfile(path)


def test_a_missing_member_is_a_null_and_a_kind_never_changes(tmp_path):
    write(tmp_path / "0.tar", samples(1, 2))
    write(tmp_path / "1.tar", [("x.npy", b"new"), ("y.txt", b"")])
    table = fastread.open(tmp_path / "*.tar")
    nulls = {"jpg": b"", "cls": None, "txt": None, "json": None, "npy": b""}
    assert rows_of(table, [3, 2]) == [
        {"__key__": "y", **nulls, "txt": ""},
        {"__key__": "x", **nulls, "npy": b"new"},
    ]
    whole = table[[0, 1]]["cls"]
    assert isinstance(whole, np.ma.MaskedArray)
    assert whole.tolist() == [1, 2]


@settings(max_examples=20)
@given(st.permutations(list(samples(0, 4))))
def test_members_with_one_key_need_not_be_neighbours(tmp_path_factory, members):
    path = write(tmp_path_factory.mktemp("tar") / "a.tar", members)
    assert rows_of(fastread.open(path)) == by_tarfile(path)


def test_a_key_that_repeats_is_a_row_each_time(tmp_path):
    names = ["a.txt", "b.txt", "a.cls", "a.txt", "a.txt", "a.cls", "b.cls"]
    path = write(tmp_path / "a.tar", [(name, b"%d" % n) for n, name in enumerate(names)])
    with pytest.warns(DataWarning, match=r"a\.tar has the key 'a' more than once") as caught:
        table = fastread.open([path, path])
    assert len(caught) == 1
    expected = [("a", "0", None), ("b", "1", 6), ("a", "3", 2), ("a", "4", 5)]
    assert [tuple(row.values()) for row in rows_of(table)] == 2 * expected


def test_links_have_their_targets_bytes(tmp_path):
    members = [("d/0.bin", tarfile.SYMTYPE, "../e/2.bin"), ("./d/1.bin", b"shared")]
    members += [("e/2.bin", tarfile.LNKTYPE, "./d/1.bin"), ("e/3.bin", tarfile.SYMTYPE, "2.bin")]
    table = fastread.open(write(tmp_path / "a.tar", members))
    assert list(map(bytes, table["bin"][:])) == [b"shared"] * 4


@pytest.mark.parametrize("target", ["1.bin", "absent.bin", "../0.bin", "/0.bin"])
def test_a_link_to_nothing_in_the_tar_spoils_only_its_column(tmp_path, target):
    members = [("0.bin", b"x"), ("1.bin", tarfile.SYMTYPE, target), ("1.cls", b"4")]
    path = write(tmp_path / "a.tar", members)
    with pytest.raises(ValueError, match=r"a\.tar: can't read '1\.bin': it is a link to"):
        fastread.open(path)
    assert fastread.open(path, "cls")[:].tolist() == [None, 4]


@pytest.mark.parametrize("format", ["gnu", "posix"])
def test_sparse_members_have_their_holes_filled(tmp_path, format):
    for name, places in {"0.bin": [70_000], "1.bin": [0], "2.bin": [5, 300_000]}.items():
        with (tmp_path / name).open("wb") as file:
            for place in places:
                file.seek(place)
                file.write(name.encode())
    os.link(tmp_path / "2.bin", tmp_path / "3.bin")
    command = ["tar", "-cSf", "a.tar", f"--format={format}", "0.bin", "1.bin", "2.bin", "3.bin"]
    if not shutil.which("tar") or subprocess.run(command, cwd=tmp_path).returncode:
        pytest.skip("needs GNU tar")
    with tarfile.open(path := tmp_path / "a.tar") as tar:
        if not tar.next().issparse():
            pytest.skip("the file system keeps no holes")
    assert rows_of(fastread.open([path, path])) == 2 * by_tarfile(path)


@pytest.mark.parametrize("suffix", [None, *COMPRESS])
def test_it_is_unpacked_and_indexed_once_for_each_version(
    tmp_path, monkeypatch, cache_folder, suffix
):
    scans, scan = [], shard.scan
    monkeypatch.setattr(shard, "scan", lambda *given: scans.append(1) or scan(*given))
    for version in 1, 2:
        plain = write(tmp_path / "plain.tar", samples(version, 9))
        (path := tmp_path / "shard").write_bytes(COMPRESS.get(suffix, bytes)(plain.read_bytes()))
        assert rows_of(fastread.open(path)) == by_tarfile(plain)
        entries = {file: file.stat().st_mtime_ns for file in cache_folder.glob("*.fastread")}
        assert rows_of(fastread.open(path)) == by_tarfile(plain)
        assert entries == {file: file.stat().st_mtime_ns for file in entries}
        assert (len(scans), len(entries)) == (version, 2 if suffix else 1)
    [index] = cache_folder.glob("tar-index*.fastread")
    assert index.stat().st_size < 32 * 4 * 9


@pytest.mark.parametrize("format", FORMATS[1:])
def test_a_shard_cut_anywhere_is_an_error(tmp_path, format):
    members = [*samples(7, 1), ("x" * 120 + ".bin", bytes(1024)), ("y.bin", b"")]
    data = write(path := tmp_path / "a.tar", members, format).read_bytes()
    with tarfile.open(path) as tar:
        end = tar.getmembers()[-1].offset_data
    for size in range(512, end + 512, 256):
        path.write_bytes(data[:size])
        with pytest.raises(CorruptDataError, match=r"a\.tar.*cut short"):
            fastread.open(path)


@pytest.mark.parametrize("suffix", COMPRESS)
def test_so_is_a_compressed_one(tmp_path, suffix):
    data = write(tmp_path / "a.tar", samples(0, 30)).read_bytes()
    packed = COMPRESS[suffix](data)
    for content in packed[: len(packed) // 2], packed[:-3], COMPRESS[suffix](data[:4608]):
        (path := tmp_path / f"a.tar.{suffix}").write_bytes(content)
        with pytest.raises(CorruptDataError, match=rf"a\.tar\.{suffix}.*cut short"):
            fastread.open(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:1024] + b"?" + data[1025:], "damaged header"),
        (lambda data: data[:1024] + bytes(512) + data[1536:], "goes on after an end mark"),
        (lambda data: data + data, "joined by `cat`"),
        (lambda data: data[:1024] + bytes(5 << 20), "unfinished download"),
    ],
)
def test_damage_never_gives_a_shorter_table(tmp_path, damage, message):
    path = write(tmp_path / "a.tar", [(f"{number}.cls", b"1") for number in range(3)])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CorruptDataError, match=message):
        fastread.open(path)


def test_a_shard_that_changes_after_opening_is_an_error(tmp_path):
    table = fastread.open(write(tmp_path / "a.tar", samples(0, 3)))
    write(tmp_path / "a.tar", samples(1, 9))
    with pytest.raises(CorruptDataError, match="changed"):
        table[:]


@pytest.mark.parametrize(
    ("name", "content"),
    [("cls", b"cat"), ("cls", b""), ("cls", b"9" * 20), ("txt", b"\xff"), ("json", b"{")],
)
def test_a_bad_value_names_its_shard_member_and_row(tmp_path, name, content):
    write(tmp_path / "0.tar", samples(0, 2))
    write(tmp_path / "1.tar", [(f"bad.{name}", content), *samples(2, 1)])
    column = fastread.open(tmp_path / "*.tar", name)
    with pytest.raises(CorruptDataError, match=rf"1\.tar: 'bad\.{name}', in row 2, is not"):
        column[::-1]
    assert len(column[[0, 3]]) == 2


def test_what_is_no_webdataset(tmp_path):
    with pytest.raises(ValueError, match="holds no samples"):
        fastread.open(write(tmp_path / "a.tar", [("README", b"")]))
    with pytest.raises(ValueError, match=r"more than 1,000 extensions.*open_images"):
        fastread.open(write(tmp_path / "b.tar", [(f"cat.{n}.jpg", b"") for n in range(1001)]))
    assert len(fastread.open(write(tmp_path / "c.tar", []))) == 0
