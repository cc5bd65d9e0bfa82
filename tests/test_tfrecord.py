"""Records as bytes: shards, compression, the index and damage."""

import gzip
import os
import pickle
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest
from tfrecord_writer import as_lists, example, framed, header, integers, write

import fastread
from fastread.formats import registry
from fastread.formats.tfrecord import shard
from fastread.runtime import progress
from fastread.store.paths import blob_at

RECORDS = [example(n=integers([n] * (n + 1))) for n in range(10)]
PACKERS = [pytest.param(gzip.compress, id="gzip"), pytest.param(zlib.compress, id="zlib")]


def everything(source):
    return as_lists(source[:])


def offset_of(record):
    return len(framed(RECORDS[:record]))


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :]


@pytest.fixture
def scans(monkeypatch):
    """The files that have been scanned."""
    paths, scan = [], shard.scan

    def counted(blob, *arguments):
        paths.append(blob.path)
        return scan(blob, *arguments)

    monkeypatch.setattr(shard, "scan", counted)
    return paths


def test_any_rows_of_many_shards_come_in_the_order_asked(tmp_path, io):
    rng = np.random.default_rng(0)
    records = [rng.bytes(size) for size in rng.choice([0, 1, 7, 100, 5000], 120)]
    for number in range(12):
        write(tmp_path / f"part-{number}", records[10 * number : 10 * number + 10])
    source = fastread.open_tfrecord(tmp_path / "part-*", engine=fastread.Engine(io=io))

    assert isinstance(source, fastread.RaggedArray)
    assert (len(source), source.dtype) == (120, np.uint8)
    rows = rng.integers(-120, 120, 300)
    batch = source.take(rows)
    assert as_lists(batch) == [records[row] for row in rows]
    assert len(batch.values) == batch.offsets[-1]
    assert as_lists(source.submit(rows).result()) == as_lists(batch)
    assert source[-1].tobytes() == records[-1]
    assert len(source.take([])) == 0
    with pytest.raises(IndexError, match="120"):
        source.take([120])


def test_records_longer_than_the_scan_window(tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "_WINDOW_BYTES", 20)
    path = write(tmp_path / "a", RECORDS)
    assert everything(fastread.open_tfrecord(path)) == RECORDS
    assert as_lists(fastread.open_tfrecord(path, "infer")[3]["n"]) == [3] * 4


def test_empty_shards_add_no_rows(tmp_path):
    contents = [b"", framed(RECORDS[:4]), gzip.compress(b""), zlib.compress(b""), b""]
    for number, content in enumerate([*contents, framed(RECORDS[4:]), b""]):
        (tmp_path / str(number)).write_bytes(content)
    assert everything(fastread.open_tfrecord(tmp_path / "*")) == RECORDS
    assert fastread.open_tfrecord(tmp_path / "*", "infer").columns == ["n"]
    assert everything(fastread.open_tfrecord([tmp_path / "0", tmp_path / "2"])) == []


@pytest.mark.parametrize("pack", PACKERS)
def test_compression_is_told_by_content(tmp_path, pack):
    (tmp_path / "a.tfrecord").write_bytes(pack(framed(RECORDS[:3])) + pack(framed(RECORDS[3:6])))
    write(tmp_path / "b.gz", RECORDS[6:])
    assert everything(fastread.open_tfrecord(tmp_path / "*")) == RECORDS


@pytest.mark.parametrize("length", [0x088B1F, 0x9C78, 0x0178])
def test_a_length_that_looks_like_a_magic_number(tmp_path, length):
    path = write(tmp_path / "a", [bytes(length)])
    assert everything(fastread.open_tfrecord(path)) == [bytes(length)]


def test_is_tfrecord(tmp_path):
    def is_tfrecord(head):
        (tmp_path / "head").write_bytes(head)
        try:
            return registry.identify(blob_at(str(tmp_path / "head"))).name == "TFRecord"
        except ValueError:
            return False

    data = framed(RECORDS)
    assert all(is_tfrecord(head[:512]) for head in (data, gzip.compress(data), zlib.compress(data)))
    others = b"", data[:11], flipped(data, 9), bytes(64), gzip.compress(b"text " * 9), b"\x1f\x8b"
    assert not any(map(is_tfrecord, others))


def test_only_a_changed_shard_is_scanned_again(tmp_path, scans):
    write(tmp_path / "a", RECORDS[:5])
    changing = write(tmp_path / "b", [b"one", b"three"])
    fastread.open_tfrecord(tmp_path / "*")
    fastread.open_tfrecord(tmp_path / "*", skip_corrupt=True)
    fastread.open_tfrecord(tmp_path / "a", "infer")
    assert len(scans) == 2

    before = changing.stat()
    write(changing, [b"three", b"one"])
    os.utime(changing, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert everything(fastread.open_tfrecord(tmp_path / "*")) == [*RECORDS[:5], b"three", b"one"]
    assert scans[2:] == [str(changing)]


def test_a_compressed_shard_is_unpacked_once_and_nothing_is_written_beside_it(
    tmp_path, cache_folder, scans
):
    path = tmp_path / "a"
    path.write_bytes(gzip.compress(framed(RECORDS)))
    fastread.open_tfrecord(path)
    made = {file: file.stat().st_ctime_ns for file in cache_folder.iterdir()}
    assert everything(fastread.open_tfrecord(path)) == RECORDS
    assert {file: file.stat().st_ctime_ns for file in cache_folder.iterdir()} == made
    assert len(scans) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_shards_are_scanned_side_by_side_with_progress(tmp_path, monkeypatch, capsys):
    both, scan = threading.Barrier(2, timeout=60), shard.scan

    def together(*arguments):
        both.wait()
        return scan(*arguments)

    monkeypatch.setattr(shard, "scan", together)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    paths = [write(tmp_path / name, [bytes(184)]) for name in "ab"]
    assert len(fastread.open_tfrecord(paths)) == 2
    assert capsys.readouterr().err.endswith("indexing TFRecord files: 400 bytes of 400 bytes\n")


def test_a_shard_that_is_cut_while_open(tmp_path, io):
    path = write(tmp_path / "a", RECORDS)
    source = fastread.open_tfrecord(path, engine=fastread.Engine(io=io))
    source.take([9])
    os.truncate(path, offset_of(9) + 14)
    with pytest.raises(fastread.CorruptDataError, match=str(path)):
        source.take([9])
    assert source[8].tobytes() == RECORDS[8]


def test_a_damaged_index_is_made_again(tmp_path, cache_folder):
    path = write(tmp_path / "a", RECORDS)
    fastread.open_tfrecord(path)
    (entry,) = cache_folder.glob("*.fastread")
    entry.write_bytes(entry.read_bytes()[:-16])
    assert everything(fastread.open_tfrecord(path)) == RECORDS


@pytest.mark.parametrize("within", [0, 7, 9, 12, 20, -1], ids=lambda byte: f"byte {byte}")
def test_a_damaged_record_is_named_or_left_out(tmp_path, within):
    write(tmp_path / "a", RECORDS)
    path = tmp_path / "b"
    path.write_bytes(flipped(framed(RECORDS), offset_of(4 if within >= 0 else 5) + within))

    for _ in ("scanned", "from the index that skipping left"):
        with pytest.raises(fastread.CorruptDataError, match="checksum") as caught:
            fastread.open_tfrecord(tmp_path / "*")
        assert (caught.value.path, caught.value.offset) == (str(path), offset_of(4))
        with pytest.warns(UserWarning, match=f"1 damaged record, in 1 file.*{offset_of(4)}"):
            source = fastread.open_tfrecord(tmp_path / "*", skip_corrupt=True)
        assert everything(source) == RECORDS + RECORDS[:4] + RECORDS[5:]


@pytest.mark.parametrize("kept", [1, 11, 12, 16, 30])
def test_a_cut_record_is_named_or_left_out(tmp_path, kept):
    path = tmp_path / "a"
    path.write_bytes(framed(RECORDS)[: offset_of(9) + kept])
    with pytest.raises(fastread.CorruptDataError, match="ends in the middle") as caught:
        fastread.open_tfrecord(path)
    assert caught.value.offset == offset_of(9)
    with pytest.warns(UserWarning, match="left out 1 damaged record"):
        assert everything(fastread.open_tfrecord(path, skip_corrupt=True)) == RECORDS[:9]


def test_damage_is_counted_across_shards_and_kept_out_of_inference(tmp_path):
    data = framed(example(n=integers([n])) for n in range(10))
    size = len(data) // 10
    (tmp_path / "a").write_bytes(flipped(flipped(data, 2 * size + 18), 3 * size + 18))
    (tmp_path / "b").write_bytes(flipped(data, 0))
    with pytest.warns(UserWarning, match="left out 3 damaged records, in 2 files") as caught:
        table = fastread.open_tfrecord(tmp_path / "*", "infer", skip_corrupt=True)
    assert caught[0].filename == __file__
    assert table["n"][:].tolist() == [0, 1, *range(4, 10), *range(1, 10)]


@pytest.mark.parametrize("pack", PACKERS)
def test_damage_inside_a_compressed_shard_names_the_users_file(tmp_path, pack):
    path = tmp_path / "a"
    path.write_bytes(pack(flipped(framed(RECORDS), offset_of(4) + 14)))
    with pytest.raises(fastread.CorruptDataError, match="unpacked stream") as caught:
        fastread.open_tfrecord(path)
    assert (caught.value.path, caught.value.offset) == (str(path), offset_of(4))


@pytest.mark.parametrize("pack", PACKERS)
def test_a_cut_compressed_shard_keeps_its_first_records(tmp_path, pack):
    rng = np.random.default_rng(0)
    records = [rng.bytes(1000) for _ in range(20)]
    path = tmp_path / "a"
    path.write_bytes(pack(framed(records))[:10_700])
    for _ in ("scanned", "from the index that skipping left"):
        with pytest.raises(fastread.CorruptDataError, match="stream is cut short"):
            fastread.open_tfrecord(path)
        with pytest.warns(UserWarning, match="the rest of 1 broken compressed stream"):
            assert everything(fastread.open_tfrecord(path, skip_corrupt=True)) == records[:10]


@pytest.mark.parametrize("length", [2**28 - 100, 2**40, 2**64 - 1])
def test_a_false_length_allocates_nothing(tmp_path, length):
    path = tmp_path / "a"
    path.write_bytes(header(length))
    os.truncate(path, 2**28)
    script = """if True:
        import re, sys
        from fastread import CorruptDataError, open_tfrecord

        def peak_kib():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

        before = peak_kib()
        try:
            open_tfrecord(sys.argv[1])
        except CorruptDataError:
            print(peak_kib() - before)
    """
    assert int(subprocess.check_output([sys.executable, "-c", script, path])) < 64 * 1024


@pytest.mark.parametrize("features", [None, "infer"])
@pytest.mark.parametrize("within", [0, 9, 14])
def test_every_read_verifies_both_checksums(tmp_path, features, within):
    first, path = write(tmp_path / "a", RECORDS), write(tmp_path / "b", RECORDS)
    source = fastread.open_tfrecord([first, path], features)
    before = path.stat()
    with path.open("r+b") as file:  # as when the disk rots: the file's metadata stays
        file.write(flipped(framed(RECORDS), offset_of(8) + within))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    for read in (source.take, lambda rows: source.submit(rows).result()):
        with pytest.raises(fastread.CorruptDataError, match="checksum") as caught:
            read([0, 18, 12])
        assert (caught.value.path, caught.value.offset) == (str(path), offset_of(8))
    last = source[19]["n"] if features else source[19]
    assert as_lists(last) == ([9] * 10 if features else RECORDS[9])


def test_files_that_are_no_shards(tmp_path):
    (tmp_path / "info.json").write_text('{"name": "not records at all"}')
    with pytest.raises(fastread.CorruptDataError, match=r"info\.json.*is it a TFRecord file"):
        fastread.open_tfrecord(tmp_path / "*")
    with pytest.raises(FileNotFoundError):
        fastread.open_tfrecord(tmp_path / "*.tfrecord")
    with pytest.raises(IsADirectoryError, match=tmp_path.name):
        fastread.open_tfrecord(tmp_path)


def test_records_are_an_ordinary_source(tmp_path, monkeypatch):
    write(tmp_path / "a", RECORDS)
    monkeypatch.chdir(tmp_path)
    with fastread.open_tfrecord("a") as source:
        joined = fastread.concat([source.subset([7, 2]), source.preload()])
        pickled = pickle.dumps(joined)
        assert everything(joined) == [RECORDS[7], RECORDS[2], *RECORDS]
    with pytest.raises(ValueError, match="closed"):
        source.take([0])
    monkeypatch.chdir("/")
    assert everything(pickle.loads(pickled)) == [RECORDS[7], RECORDS[2], *RECORDS]


def test_a_pipe_and_a_wrong_engine_are_refused_at_open(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="is a pipe"):
        fastread.open_tfrecord(tmp_path / "pipe")
    (tmp_path / "shard").write_bytes(framed(RECORDS))
    with pytest.raises(TypeError, match="Engine"):
        fastread.open_tfrecord(tmp_path / "shard", engine="pread")
