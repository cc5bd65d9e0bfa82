"""Pages that pyarrow does not write, and damage, which is an error and never a crash."""

import io
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_checks import assert_same, sentences, spent, uncached, write

import fastread
from fastread import CorruptDataError

SNAPPY, ZSTD = 1, 6
MIXED = pa.table(
    {
        "text": [None, *sentences(199, 5)],
        "label": np.arange(200) % 7,
        "tokens": [list(range(n % 9)) for n in range(200)],
        "flag": np.arange(200) % 3 == 0,
    }
)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value):
    """The type and the bytes of an int32, an int64, bytes, a list, or a struct as a dict by id."""
    if isinstance(value, dict):
        fields = ((id, *thrift(item)) for id, item in value.items())
        return 12, b"".join(bytes([t]) + varint(2 * id) + data for id, t, data in fields) + b"\0"
    if isinstance(value, list):
        types, items = zip(*map(thrift, value), strict=True)
        return 9, bytes([len(value) << 4 | types[0]]) + b"".join(items)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    return 6 if isinstance(value, np.int64) else 5, varint(2 * int(value))


def handmade(path, rows, pages, codec=0, repeated=False):
    """One column of int32. A page is its number of values, its decoded size, and its bytes."""
    long = np.int64
    chunk = b"".join(
        thrift({1: 0, 2: size, 3: len(data), 5: {1: count, 2: 0, 3: 3, 4: 3}})[1] + data
        for count, size, data in pages
    )
    counts = {5: long(sum(page[0] for page in pages)), 6: long(1 << 20), 7: long(len(chunk))}
    column = {2: long(4), 3: {1: 1, 2: [0, 3], 3: [b"x"], 4: codec, **counts, 9: long(4)}}
    schema = [{4: b"schema", 5: 1}, {1: 1, 3: 2 * repeated, 4: b"x"}]
    group = {1: [column], 2: long(len(chunk)), 3: long(rows)}
    footer = thrift({1: 1, 2: schema, 3: long(rows), 4: [group]})[1]
    path.write_bytes(b"PAR1" + chunk + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    return fastread.open(path, "x", engine=uncached())


def test_a_row_may_span_pages(tmp_path):
    def levels(numbers):
        return (2 * len(numbers)).to_bytes(4, "little") + b"".join(bytes([2, n]) for n in numbers)

    def page(repetition, definition, values):
        data = levels(repetition) + levels(definition) + np.array(values, "<i4").tobytes()
        return len(repetition), len(data), data

    pages = [
        page([0, 0, 1], [0, 1, 1], [1, 2]),
        page([1, 1], [1, 1], [3, 4]),
        page([1, 0, 0], [1, 1, 1], [5, 6, 7]),
        page([1], [1], [8]),
    ]
    column = handmade(tmp_path / "x", 4, pages, repeated=True)
    expected = pq.read_table(tmp_path / "x")["x"]
    assert expected.to_pylist() == [[], [1, 2, 3, 4, 5], [6], [7, 8]]
    for rows in [1], [3], [2, 0], [3, 2, 1, 1, 0]:
        assert_same(column.take(rows), expected.take(rows))


@pytest.mark.parametrize("reaches_back", [True, False])
def test_snappy_that_ignores_the_blocks_is_decoded_whole(tmp_path, reaches_back):
    def literal(data):
        return bytes([62 << 2]) + (len(data) - 1).to_bytes(3, "little") + data

    noise = np.random.default_rng(0).bytes(1 << 17)
    far_copy = bytes([63 << 2 | 3]) + (100_000).to_bytes(4, "little")
    if reaches_back:
        elements = literal(noise[: 1 << 16]) + literal(noise[1 << 16 :]) + far_copy
    else:
        elements = literal(noise + noise[-100_000:][:64])
    values = np.frombuffer(noise + noise[-100_000:][:64], "<i4")
    page = len(values), values.nbytes, varint(values.nbytes) + elements
    column = handmade(tmp_path / "x", len(values), [page], SNAPPY)
    for _ in range(2):
        np.testing.assert_array_equal(column[-20:], values[-20:])
    assert spent(column, [5])[0] > len(elements)


@pytest.mark.parametrize(("codec", "stored"), [(0, 8), (SNAPPY, 8), (ZSTD, 100_000)])
def test_an_absurd_size_is_refused(tmp_path, codec, stored):
    column = handmade(tmp_path / "x", 2, [(2, 2**31 - 1, bytes(stored))], codec)
    with pytest.raises(CorruptDataError, match=r"x, dataset 'x', byte offset 4: .*absurd size"):
        column.take([0])


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_checksum_spoils_only_its_own_page(tmp_path, compression, version):
    values = np.random.default_rng(0).random(40_000)
    options = {"compression": compression, "data_page_version": version, "data_page_size": 50_000}
    options |= {"use_dictionary": False, "write_page_checksum": True}
    path = write(tmp_path / "x", {"x": values}, **options)
    data = bytearray(path.read_bytes())
    data[5000] ^= 1
    path.write_bytes(data)
    column = fastread.open(path, "x")
    for _ in range(2):
        with pytest.raises(CorruptDataError, match="checksum"):
            column.take([3])
    assert column[-1] == values[-1]


@pytest.mark.parametrize("kept", [4, 11, 1000, -1])
def test_a_file_that_is_cut_short(tmp_path, kept):
    path = write(tmp_path / "x.parquet", MIXED)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(CorruptDataError, match=r"x\.parquet.*cut short"):
        fastread.open(path)


def test_text_that_is_not_utf8(tmp_path):
    text = pa.array([b"\xff"]).view(pa.string())
    path = write(tmp_path / "x", {"text": text, "list": pa.ListArray.from_arrays([0, 1], text)})
    for name in "text", "list":
        with pytest.raises(CorruptDataError, match=r"(?i)utf-?8"):
            fastread.open(path, name).take([0])


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4"])
@pytest.mark.parametrize("write_page_index", [False, True])
def test_any_changed_byte_of_a_page_is_an_error_or_harmless(
    tmp_path, compression, write_page_index
):
    options = {"data_page_size": 300, "write_batch_size": 50, "dictionary_pagesize_limit": 500}
    options |= {"compression": compression, "write_page_index": write_page_index}
    pq.write_table(MIXED, stream := io.BytesIO(), write_page_checksum=True, **options)
    sound = stream.getvalue()
    footer = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    generator, errors = np.random.default_rng(0), 0
    for number, place in enumerate(generator.integers(4, footer, 30)):
        data = bytearray(sound)
        data[place] ^= 1 << generator.integers(8)
        (path := tmp_path / str(number)).write_bytes(data)
        try:
            batch = fastread.open(path)[:]
        except CorruptDataError:
            errors += 1
        else:
            assert_same(batch, MIXED)
    assert errors > 10


def test_any_changed_byte_without_checksums_is_no_crash(tmp_path):
    sound = write(tmp_path / "x", MIXED, compression="none", write_page_index=True).read_bytes()
    generator, errors = np.random.default_rng(0), 0
    places = [*generator.integers(4, len(sound), 100), *generator.integers(-1500, -4, 150)]
    for number, place in enumerate(places):
        data = bytearray(sound)
        data[place] = generator.integers(256)
        (path := tmp_path / str(number)).write_bytes(data)
        try:
            with warnings.catch_warnings(action="ignore", category=fastread.FallbackWarning):
                fastread.open(path).take([0, 100, -1])
        except CorruptDataError:
            errors += 1
    assert errors > 20
