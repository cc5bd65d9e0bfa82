"""Whatever the writer chose, the rows are those that pyarrow reads."""

import contextlib
import decimal
import random
import re
import uuid
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_checks import assert_same, blobs, sentences, uncached, write

import fastread

MESSAGE = pa.struct([("role", pa.string()), ("score", pa.float32())])
TYPES = [
    *map(pa.from_numpy_dtype, ("i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8")),
    *(pa.bool_(), pa.date32(), pa.time32("ms"), pa.time64("ns")),
    *(pa.timestamp("us", "Asia/Tokyo"), pa.timestamp("ns"), pa.duration("s"), pa.null()),
    *(pa.string(), pa.large_string(), pa.binary(), pa.binary(5), pa.decimal128(12, 3), pa.uuid()),
    pa.dictionary(pa.int32(), pa.string()),
    *(pa.list_(item) for item in (pa.int16(), pa.float32(), pa.bool_(), pa.string(), MESSAGE)),
    pa.list_(pa.float32(), 7),
    pa.map_(pa.string(), pa.int32()),
    pa.struct([("a", pa.int64()), ("b", pa.struct([("c", pa.list_(pa.int32())), ("d", MESSAGE)]))]),
]


def random_array(type, rows, generator, null_share, variety):
    """`variety` bounds the distinct values and the lengths."""
    mask = generator.random(rows) < null_share
    draws = generator.integers(-variety, variety, rows)

    def inner(type, rows):
        return random_array(type, rows, generator, null_share * generator.integers(2), variety)

    if pa.types.is_null(type):
        return pa.nulls(rows)
    if pa.types.is_struct(type):
        fields = [inner(field.type, rows) for field in type]
        return pa.StructArray.from_arrays(fields, fields=list(type), mask=pa.array(mask))
    if pa.types.is_fixed_size_list(type):
        items = inner(type.value_type, rows * type.list_size)
        return pa.FixedSizeListArray.from_arrays(items, type.list_size, mask=pa.array(mask))
    if pa.types.is_nested(type):
        offsets = pa.array(np.append(0, np.cumsum(draws % 9 * ~mask)), pa.int32())
        count = offsets[-1].as_py()
        if pa.types.is_map(type):
            keys, items = (
                pa.array(map(str, range(count)), pa.string()),
                inner(type.item_type, count),
            )
            return pa.MapArray.from_arrays(offsets, keys, items, mask=pa.array(mask))
        return pa.ListArray.from_arrays(offsets, inner(type.value_type, count), mask=pa.array(mask))
    if pa.types.is_integer(type) or pa.types.is_floating(type):
        return pa.array(
            (draws % 60_000 - 99).astype(pa.array([], type).to_numpy().dtype), type, mask=mask
        )
    if pa.types.is_temporal(type):
        return pa.array(abs(draws).astype(f"i{type.byte_width}") * 1000, mask=mask).view(type)
    make = {
        pa.bool_(): lambda n: n % 3 == 0,
        pa.binary(): lambda n: b"%d" % n * (n % 400),
        pa.binary(5): lambda n: b"%05d" % (n % 9999),
        pa.decimal128(12, 3): lambda n: decimal.Decimal(n) / 8,
    }.get(type, lambda n: f"é{n}" * (n % 7))
    if type == pa.uuid():
        values = [uuid.UUID(int=abs(n)).bytes for n in draws.tolist()]
        return type.wrap_array(pa.array(values, pa.binary(16), mask=mask))
    return pa.array(
        [None if m else make(n) for n, m in zip(draws.tolist(), mask, strict=True)], type
    )


@contextlib.contextmanager
def skipping_what_pyarrow_cannot_write():
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        pytest.skip(f"this pyarrow can't write null lists of a fixed size: {error}")


WRITER_OPTIONS = {
    "compression": ["snappy", "none", "zstd", "gzip", "lz4"],
    "data_page_version": ["1.0", "2.0"],
    "data_page_size": [1 << 20, 30_000, 500, 1],
    "write_batch_size": [1024, 100, 5],
    "use_dictionary": [True, False],
    "dictionary_pagesize_limit": [1 << 20, 300],
    "write_page_index": [True, False],
    "write_page_checksum": [True, False],
    "write_statistics": [True, False],
    "store_decimal_as_integer": [True, False],
}


@pytest.mark.parametrize("seed", range(4 * len(TYPES)))
def test_any_table_under_any_options(tmp_path, seed):
    generator, choice = np.random.default_rng(seed), random.Random(seed).choice
    types = [TYPES[seed % len(TYPES)], choice(TYPES)]
    groups = [choice([1000, 200, 1, 0]) for _ in range(choice([1, 2, 3]))]
    null_share, variety = choice([0, 0, 0.01, 0.5, 1]), choice([10_000, 20, 1])
    options = {name: choice(values) for name, values in WRITER_OPTIONS.items()}
    path = tmp_path / "table.parquet"
    schema = pa.schema((f"c{place}", type) for place, type in enumerate(types))
    tables = []
    with pq.ParquetWriter(path, schema, **options) as writer:
        for rows in groups:
            arrays = [random_array(t, rows, generator, null_share, variety) for t in types]
            tables.append(pa.table(arrays, schema))
            with skipping_what_pyarrow_cannot_write():
                writer.write_table(tables[-1])
    expected = pa.concat_tables(tables)  # pyarrow can't read back all that it writes
    engine = fastread.Engine(cache_bytes=choice([0, 1 << 24]))
    for _ in range(2):  # the second time with the saved index
        table = fastread.open(path, engine=engine)
        assert table.native
        for count in 0, 3, 300:
            rows = generator.integers(len(table), size=count) if len(table) else np.arange(0)
            assert_same(table.take(rows), expected.take(rows))
    assert_same(table[:], expected)


@pytest.fixture(scope="module")
def large():
    """Pages of many Snappy blocks, whose maps are kept."""
    generator, rows = np.random.default_rng(1), 1500
    mask = generator.random(rows) < 0.1
    lengths = generator.integers(600, size=rows) * ~mask
    offsets = pa.array(np.append(0, np.cumsum(lengths)), pa.int32())
    words = np.array(sentences(rows, 120), object)
    floats = generator.standard_normal(rows * 96, np.float32)
    sizes = generator.choice([0, 9, 3000, 70_000], rows, p=[0.1, 0.5, 0.39, 0.01])
    mixed = list(map(generator.bytes, sizes))
    return pa.table(
        {
            "text": pa.array(words, mask=mask),
            "bytes": pa.array(mixed, mask=mask),
            "vector": pa.FixedSizeListArray.from_arrays(floats, 96),
            "tokens": pa.ListArray.from_arrays(
                offsets, generator.integers(5000, size=lengths.sum()), mask=pa.array(mask)
            ),
            "sparse": pa.array(floats[:rows].astype(float), mask=mask),
        }
    )


@pytest.mark.parametrize(
    ("compression", "use_dictionary", "version"),
    [
        ("none", True, "1.0"),
        ("snappy", False, "1.0"),
        ("snappy", True, "2.0"),
        ("zstd", True, "2.0"),
    ],
)
def test_large_pages_in_part_and_whole(tmp_path, large, compression, use_dictionary, version):
    path = write(
        tmp_path / "large.parquet",
        large,
        compression=compression,
        use_dictionary=use_dictionary,
        data_page_version=version,
        dictionary_pagesize_limit=200_000,
        write_batch_size=300,
    )
    generator = np.random.default_rng(0)
    for engine in uncached(), None:
        table = fastread.open(path, engine=engine)
        for count in 40, 100:
            rows = generator.integers(len(table), size=count)
            assert_same(table.take(rows), large.take(rows))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_byte_stream_split(tmp_path, version):
    generator = np.random.default_rng(0)
    types = pa.float16(), pa.float32(), pa.float64(), pa.int64(), pa.binary(5), pa.list_(pa.int32())
    expected = pa.table({str(t): random_array(t, 3000, generator, 0.1, 999) for t in types})
    path = write(
        tmp_path / "split.parquet",
        expected,
        use_dictionary=False,
        use_byte_stream_split=True,
        data_page_version=version,
        data_page_size=4000,
    )
    rows = generator.integers(3000, size=500)
    assert pq.read_metadata(path).row_group(0).column(0).encodings[-1] == "BYTE_STREAM_SPLIT"
    assert_same(fastread.open(path).take(rows), expected.take(rows))


def test_dictionaries_that_are_too_many_to_keep_are_read_in_part(tmp_path):
    values = [None, *blobs(300, 40_000)]
    expected = pa.table({"x": values + values[::-1]})
    path = write(tmp_path / "x.parquet", expected, row_group_size=20)
    table = fastread.open(path, engine=uncached())
    rows = np.random.default_rng(0).integers(len(table), size=400)
    for _ in range(2):
        before = table.stats().bytes_read
        assert_same(table.take(rows), expected.take(rows))
    assert table.stats().bytes_read - before < 1.05 * 400 * 40_150


def test_tensors_and_spark_timestamps(tmp_path):
    images = np.arange(50 * 6, dtype=np.uint8).reshape(50, 2, 3)
    nested = pa.array(images.tolist(), pa.list_(pa.list_(pa.uint8(), 3), 2))
    times = pa.array([None, *range(-24 * 10**15, 25 * 10**15, 10**15)], pa.timestamp("ns"))
    columns = {"a": pa.FixedShapeTensorArray.from_numpy_ndarray(images), "b": nested, "t": times}
    path = write(tmp_path / "x.parquet", columns, use_deprecated_int96_timestamps=True)
    batch = fastread.open(path)[::-1]
    np.testing.assert_array_equal(batch["a"], images[::-1], strict=True)
    np.testing.assert_array_equal(batch["b"], images[::-1], strict=True)
    assert_same(batch["t"], pa.chunked_array([times[::-1]]))


def test_a_spark_timestamp_that_nanoseconds_cannot_hold_warns_once(tmp_path):
    times = np.array(["2020-01-01", "9999-12-31"], "M8[us]")
    path = write(tmp_path / "x.parquet", {"t": times}, use_deprecated_int96_timestamps=True)
    column = fastread.open(path, "t")
    assert column[0] == times[0]
    with pytest.warns(fastread.DataWarning, match=r"x\.parquet:t .* 9999-12-31"):
        column[:]
    assert column[:][0] == times[0]


def test_such_a_timestamp_warns_in_a_list_too(tmp_path):
    pytest.importorskip("pandas")  # pyarrow has no other Python object for nanoseconds
    times = np.array(["2020-01-01", "9999-12-31"], "M8[us]")
    lists = {"t": pa.ListArray.from_arrays([0, 2], times)}
    path = write(tmp_path / "y.parquet", lists, use_deprecated_int96_timestamps=True)
    with pytest.warns(fastread.DataWarning, match="9999-12-31"):
        fastread.open(path)[:]


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
@pytest.mark.parametrize("is_nested", [False, True])
def test_pyarrow_overflows_no_spark_timestamp_in_silence(tmp_path, is_nested):
    if is_nested:
        pytest.importorskip("pandas")
    times = pa.array(np.array(["1900-01-01", "NaT", "9999-12-31"], "M8[us]"))
    borders = [0, 1, 2, 3]
    nested = pa.ListArray.from_arrays(borders, pa.MapArray.from_arrays(borders, [1, 2, 3], times))
    options = {"compression": "brotli", "row_group_size": 2}
    columns = {"t": nested if is_nested else times}
    path = write(tmp_path / "x.parquet", columns, use_deprecated_int96_timestamps=True, **options)
    column = fastread.open(path, "t")
    column[:2]
    with pytest.warns(fastread.DataWarning, match=r"x\.parquet:t .* outside the years"):
        column[2]
    column[2]


@pytest.mark.parametrize("compression", ["snappy", "brotli"])
@pytest.mark.parametrize(
    ("values", "size", "dtype"),
    [
        ([[1], None, []], -1, np.int8),
        ([[1], None, [None]], -1, object),
        ([[1], [2], [3]], 1, np.int8),
        ([[1], [2], [None]], 1, object),
        ([[1], [2], None], 1, object),
    ],
)
def test_nulls_are_searched_for_without_statistics(tmp_path, compression, values, size, dtype):
    table = pa.table({"x": pa.array(values, pa.list_(pa.int8(), size))})
    options = {"compression": compression, "write_statistics": False, "row_group_size": 2}
    with skipping_what_pyarrow_cannot_write():
        path = write(tmp_path / "x.parquet", table, **options)
    with warnings.catch_warnings(action="ignore", category=fastread.FallbackWarning):
        column = fastread.open(path, "x")
    assert column.dtype == dtype
    assert_same(column[:], table["x"])


@pytest.mark.parametrize(
    ("values", "options", "reason"),
    [
        ([1, None, 3], {"compression": "brotli"}, "Brotli"),
        ([1, 2, 3], {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}, "DELTA"),
        ([[[1], []], None, [[2, 3]]], {}, "lists within lists"),
    ],
)
def test_the_fallback_is_announced_for_its_column_alone(tmp_path, values, options, reason):
    expected = pa.table({"slow": values * 5, "fast": [0.5] * 15})
    options = {key: v and {"slow": v} for key, v in options.items()}
    path = write(tmp_path / "x.parquet", expected, row_group_size=4, **options)
    with pytest.warns(fastread.FallbackWarning, match=f"slow.*pyarrow.*{reason}"):
        table = fastread.open(path)
    assert table["fast"].native
    assert_same(table.take([14, 0, 5, 0, 1]), expected.take([14, 0, 5, 0, 1]))


def test_other_peoples_files(corpus):
    paths = sorted((corpus.parent / "formats" / "parquet").glob("*.parquet"))
    if not paths:
        pytest.skip("no Parquet files beside the checkout")
    for path in paths:
        expected = pq.ParquetFile(path).read()
        with warnings.catch_warnings(action="ignore", category=fastread.FallbackWarning):
            table = fastread.open(path)
        assert table.native or re.search("DELTA|lists within|decimal", table.fallback_reason), path
        rows = np.random.default_rng(0).permutation(len(table))
        overflows = path.name == "int96_from_spark.parquet"
        with pytest.warns(fastread.DataWarning) if overflows else contextlib.nullcontext():
            assert_same(table.take(rows), expected.take(rows))
