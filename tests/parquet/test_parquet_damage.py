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
OPTIONAL, REPEATED = 1, 2
RLE, BIT_PACKED = 3, 4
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


def handmade(path, rows, pages, codec=0, repetitions=(0,), first_rows=None, writer=b"", levels=RLE):
    """One column of int32. A page is its number of values, its decoded size, and its bytes.

    `repetitions` are those of the fields down to it: one, or the three of a list.
    """
    long = np.int64
    stored = [
        thrift({1: 0, 2: size, 3: len(data), 5: {1: count, 2: 0, 3: levels, 4: levels}})[1] + data
        for count, size, data in pages
    ]
    chunk, index = b"".join(stored), b""
    counts = {5: long(sum(page[0] for page in pages)), 6: long(1 << 20), 7: long(len(chunk))}
    column = {2: long(4), 3: {1: 1, 2: [0, levels], 3: [b"x"], 4: codec, **counts, 9: long(4)}}
    if first_rows:
        places = zip(np.cumsum([4, *map(len, stored)]), stored, first_rows, strict=False)
        index = thrift({1: [{1: at, 2: len(page), 3: long(row)} for at, page, row in places]})[1]
        column |= {4: long(4 + len(chunk)), 5: len(index)}
    *outer, leaf = ({3: repetition, 4: b"x"} for repetition in repetitions)
    outer = outer and [outer[0] | {5: 1, 6: 3}, outer[1] | {5: 1}]
    schema = [{4: b"schema", 5: 1}, *outer, {1: 1} | leaf]
    group = {1: [column], 2: long(len(chunk)), 3: long(rows)}
    footer = thrift({1: 1, 2: schema, 3: long(rows), 4: [group], 6: writer})[1]
    path.write_bytes(b"PAR1" + chunk + index + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    return fastread.open(path, "x", engine=uncached())


def list_page(repetition, definition, values):
    def levels(numbers):
        return (2 * len(numbers)).to_bytes(4, "little") + b"".join(bytes([2, n]) for n in numbers)

    data = levels(repetition) + levels(definition) + np.array(values, "<i4").tobytes()
    return len(repetition), len(data), data


@pytest.mark.parametrize("first_rows", [None, [0, 2, 2, 4]])
@pytest.mark.parametrize("writer", [b"parquet-rs version 40.0.0", b"parquet-go version 18.4.0"])
def test_a_row_may_span_pages(tmp_path, first_rows, writer):
    """These writers let it even beside an offset index, which forbids it."""
    pages = [
        list_page([0, 0, 1], [0, 1, 1], [1, 2]),
        list_page([1, 1], [1, 1], [3, 4]),
        list_page([1, 0, 0], [1, 1, 1], [5, 6, 7]),
        list_page([1], [1], [8]),
    ]
    column = handmade(tmp_path / "x", 4, pages, 0, [REPEATED], first_rows, writer)
    expected = pq.read_table(tmp_path / "x")["x"]
    assert expected.to_pylist() == [[], [1, 2, 3, 4, 5], [6], [7, 8]]
    for rows in [1], [3], [2, 0], [3, 2, 1, 1, 0]:
        assert_same(column.take(rows), expected.take(rows))


@pytest.mark.parametrize(
    ("writer", "decodes"),
    [
        (b"parquet-rs version 41.0.0", 1),
        (b"parquet-rs version 100.0.0", 1),
        (b"Polars", 1),
        (b"", 4),
    ],
)
def test_the_offset_index_of_lists_is_used_if_its_writer_is_known(tmp_path, writer, decodes):
    pages = [list_page([0], [1], [value]) for value in range(3)]
    column = handmade(tmp_path / "x", 3, pages, 0, [REPEATED], [0, 1, 2], writer)
    assert spent(column, [1])[1] == decodes


def test_a_null_list_may_have_several_entries(tmp_path):
    """As DuckDB writes a null ARRAY."""
    page = list_page([0, 1, 0, 1, 0, 1], [3, 3, 0, 0, 3, 3], [1, 2, 3, 4])
    column = handmade(tmp_path / "x", 3, [page], repetitions=[OPTIONAL, REPEATED, OPTIONAL])
    assert [row.tolist() for row in column[:]] == [[1, 2], [], [3, 4]]


def test_bit_packed_levels_are_refused_where_there_are_any(tmp_path):
    """pyarrow reads three nulls in place of this page's three values."""
    values = np.array([1, 2, 3], "<i4").tobytes()
    with pytest.raises(ValueError, match="BIT_PACKED"):
        handmade(tmp_path / "x", 3, [(3, 13, b"\xe0" + values)], 0, [OPTIONAL], levels=BIT_PACKED)
    column = handmade(tmp_path / "y", 3, [(3, 12, values)], levels=BIT_PACKED)
    assert column[:].tolist() == [1, 2, 3]


def test_a_summary_of_other_files_says_so(tmp_path):
    metadata = pq.read_metadata(write(tmp_path / "part-0.parquet", MIXED))
    metadata.set_file_path("part-0.parquet")
    metadata.write_metadata_file(tmp_path / "_metadata")
    with pytest.raises(ValueError, match=r"_metadata only describes .* such as part-0\.parquet"):
        fastread.open(tmp_path / "_metadata")


def test_an_encrypted_column_says_so_and_the_others_read(tmp_path):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, master_key):
            return key.hex()

    properties = encryption.CryptoFactory(lambda _: Keys()).file_encryption_properties(
        encryption.KmsConnectionConfig(),
        encryption.EncryptionConfiguration("a", column_keys={"b": ["text"]}, plaintext_footer=True),
    )
    path = write(tmp_path / "x", MIXED, encryption_properties=properties)
    with pytest.raises(ValueError, match="encrypted the column 'text'"):
        fastread.open(path)
    assert_same(fastread.open(path, "label")[:], MIXED["label"])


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
