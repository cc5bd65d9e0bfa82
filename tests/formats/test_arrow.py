"""Arrow's files and streams, against pyarrow."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyarrow import feather

import fastread
from fastread.cli import main
from fastread.formats.arrow.messages import messages_of
from fastread.store.local import LOCAL

OTHER_WRITERS = sorted(Path(__file__).parents[3].glob("shared/formats/arrow/generated_*"))


def write(path, batches, stream=True, **options):
    batches = [pa.record_batch(batch) for batch in batches]
    new = pa.ipc.new_stream if stream else pa.ipc.new_file
    with new(path, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write(batch)
    return path


def check(batch, expected, type):
    """`expected` is pyarrow's list of the same rows."""
    if isinstance(batch, dict):
        for field in type:
            check(batch[field.name], [row and row[field.name] for row in expected], field.type)
    elif isinstance(batch, fastread.Ragged):
        assert [row.tolist() for row in batch] == [list(row or ()) for row in expected]
    elif batch.dtype.kind in "mM":
        np.testing.assert_array_equal(batch, pa.array(expected, type).to_numpy(False))
    else:
        assert batch.tolist() == expected


def check_table(source, table, rows):
    assert (len(source), source.columns) == (len(table), table.column_names)
    batch = source.take(rows)
    for field in table.schema:
        values = table[field.name].to_pylist()
        check(batch[field.name], [values[row] for row in rows], field.type)


def every_type(rng, count, nulls):
    def some(make, type):
        values = [None if rng.random() < nulls else make() for _ in range(count + 3)]
        return pa.array(values, type)[3:]  # a writer has to shift what is sliced

    def number():
        return int(rng.integers(100))

    def word():
        return "é" * int(rng.integers(12))

    def many(make):
        return lambda: [make() for _ in range(rng.integers(4))]

    def maybe(make):
        return lambda: None if rng.random() < nulls else make()

    turn = pa.struct({"role": pa.dictionary(pa.int8(), pa.string()), "n": pa.int8()})
    return {
        "int": some(number, pa.int16()),
        "float": some(rng.random, pa.float64()),
        "bool": some(lambda: number() > 50, pa.bool_()),
        "time": some(number, pa.timestamp("ms", "Europe/Paris")),
        "date": some(number, pa.date32()),
        "clock": some(number, pa.time32("s")),
        "decimal": some(number, pa.decimal128(5, 2)),
        "nothing": pa.nulls(count),
        "text": some(word, pa.string()),
        "large": some(word, pa.large_string()),
        "view": some(word, pa.string_view()),
        "bytes": some(lambda: word().encode(), pa.binary()),
        "digest": some(lambda: rng.bytes(3), pa.binary(3)),
        "category": some(word, pa.string()).dictionary_encode(),
        "code": some(number, pa.int32()).dictionary_encode(null_encoding="encode"),
        "vector": some(lambda: [number(), number()], pa.list_(pa.float32(), 2)),
        "tokens": some(many(number), pa.large_list(pa.int32())),
        "flags": some(many(lambda: number() > 50), pa.list_(pa.bool_())),
        "holes": some(many(maybe(number)), pa.list_(pa.int32())),
        "words": some(many(maybe(word)), pa.list_(pa.string_view())),
        "chat": some(many(maybe(lambda: {"role": word(), "n": number()})), pa.list_(turn)),
        "map": some(many(lambda: (word(), number())), pa.map_(pa.string(), pa.int8())),
        "struct": some(
            lambda: {"a": maybe(number)(), "b": maybe(lambda: {"c": word().encode()})()},
            pa.struct({"a": pa.int64(), "b": pa.struct({"c": pa.binary()})}),
        ),
    }


@settings(max_examples=20, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    seed=st.integers(0, 1000),
    shards=st.lists(st.lists(st.integers(1, 40), min_size=1, max_size=3), min_size=1, max_size=2),
    stream=st.booleans(),
    compression=st.sampled_from([None, "lz4", "zstd"]),
    nulls=st.sampled_from([0, 0.3, 1]),
    cache_bytes=st.sampled_from([0, 1 << 20]),
)
def test_every_column_equals_pyarrows(
    tmp_path_factory, seed, shards, stream, compression, nulls, cache_bytes
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("arrow")
    tables = []
    for number, sizes in enumerate(shards):
        whole = pa.record_batch(every_type(rng, sum(sizes), nulls * (number == 0)))
        batches = list(map(whole.slice, np.cumsum([0, *sizes]), sizes))
        write(folder / f"{number}.arrow", batches, stream, compression=compression)
        tables.append(pa.table(whole))
    table = pa.concat_tables(tables)
    source = fastread.open(folder / "*.arrow", engine=fastread.Engine(cache_bytes=cache_bytes))
    assert source.native
    for rows in range(len(table)), rng.integers(len(table), size=9), []:
        check_table(source, table, rows)


@pytest.mark.skipif(not OTHER_WRITERS, reason="needs Arrow's integration files")
@pytest.mark.parametrize("path", OTHER_WRITERS, ids=lambda path: path.name)
def test_arrows_integration_files(path):
    table = (pa.ipc.open_stream if path.suffix == ".stream" else pa.ipc.open_file)(path).read_all()
    for name in table.column_names:
        with warnings.catch_warnings(action="ignore", category=fastread.FallbackWarning):
            source = fastread.open(path, name)
        rows = np.random.default_rng(0).permutation(len(table))
        try:
            expected = table[name].to_pylist()
        except KeyError:
            pytest.skip(f"this pyarrow has no Python objects for {table[name].type}")
        check(source.take(rows), [expected[row] for row in rows], table[name].type)


def categories(codes, *names):
    return {"x": pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), names)}


@pytest.mark.parametrize("stream", [True, False])
def test_a_dictionary_grows_by_deltas(tmp_path, stream):
    batches = [categories([1, 0], "a", "b"), categories([2, 0], "a", "b", "c")]
    path = write(tmp_path / "x", batches, stream, emit_dictionary_deltas=True)
    assert fastread.open(path, "x")[:].tolist() == list("baca")


def test_a_dictionary_is_replaced(tmp_path):
    batches = [categories([1, 0], "a", "b"), categories([0], "c"), categories([1, 0], "c", "d")]
    path = write(tmp_path / "x", batches, emit_dictionary_deltas=True)
    assert fastread.open([path, path], "x")[::-1].tolist() == list("cdcab") * 2


def test_a_file_may_not_replace_a_dictionary(tmp_path):
    batches = [categories([0], "a"), categories([1], "a", "b")]
    data = bytearray(
        write(tmp_path / "x", batches, False, emit_dictionary_deltas=True).read_bytes()
    )
    delta = messages_of(LOCAL.blob(str(tmp_path / "x")))[2]
    data[delta.offset + 8 + delta.header._place(2)] = False
    (tmp_path / "y").write_bytes(data)
    with pytest.raises(pa.ArrowInvalid, match="dictionary replacement"):
        pa.ipc.open_file(tmp_path / "y").read_all()
    with pytest.raises(fastread.CorruptDataError, match="replaces a dictionary"):
        fastread.open(tmp_path / "y")


@pytest.mark.parametrize("is_closed", [True, False])
def test_a_second_stream_is_not_read_with_the_schema_of_the_first(tmp_path, is_closed):
    first, second = (write(tmp_path / "x", [{"x": x}]).read_bytes() for x in ([1], [0.5]))
    (tmp_path / "x").write_bytes((first if is_closed else first[:-8]) + second)
    with pytest.raises(ValueError, match="holds another stream after byte"):
        fastread.open(tmp_path / "x")


@pytest.mark.parametrize("codec", ["LZ4", "ZSTD"])
@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_the_compression_of_arrow_0_17(tmp_path, codec, new):
    """It has no field of its own, so a batch of the compressed bytes can pass for it."""
    values = np.arange(4000).astype(np.uint8)
    stored = np.int64(4000).tobytes() + pa.compress(values, codec, asbytes=True)
    batch = pa.record_batch({"x": np.frombuffer(stored, np.uint8)})
    options = pa.ipc.IpcWriteOptions(metadata_version=pa.ipc.MetadataVersion.V4)
    with new(tmp_path / "x", batch.schema, options=options) as writer:
        writer.write_batch(batch, {"ARROW:experimental_compression": codec})
    np.testing.assert_array_equal(fastread.open(tmp_path / "x", "x")[:], values[: len(stored)])


@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}, {"version": 1}])
def test_feather(tmp_path, options):
    table = pa.table({"n": np.arange(70_000) // 3, "s": ["a", None] * 35_000})
    with warnings.catch_warnings(action="ignore"):  # pyarrow deprecates version 1
        feather.write_feather(table, tmp_path / "x", **options)
    check_table(fastread.open(tmp_path / "x"), table, [69_999, 0, 65_536, 40_001])


@pytest.mark.parametrize("stream", [True, False])
def test_batches_and_shards_may_be_empty(tmp_path, stream):
    table = pa.table({"n": [1, None], "s": ["a", "b"]})
    empty = pa.RecordBatch.from_pylist([], table.schema)
    write(tmp_path / "0", [empty], stream, compression="lz4")
    write(tmp_path / "1", [empty, *table.to_batches(), empty], stream)
    pa.ipc.new_stream(tmp_path / "2", table.schema).close()
    check_table(fastread.open(tmp_path / "*"), table, [1, 0])
    check_table(fastread.open(tmp_path / "2"), table[:0], [])


def test_a_tensor_has_its_shape_in_every_view(tmp_path):
    values = np.arange(60, dtype="f4").reshape(5, 3, 4)
    path = write(tmp_path / "x", [{"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}])
    source = fastread.open(path, "x")
    np.testing.assert_array_equal(source.take([4, 0]), values[[4, 0]])
    np.testing.assert_array_equal(source.T[1:3], values.T[1:3])


def test_shards_may_store_a_column_differently(tmp_path):
    write(tmp_path / "0", [{"s": ["a"], "l": [[1]], "t": [{"n": 1}]}])
    write(tmp_path / "1", [{"t": [None], "l": [None], "s": [None]}])
    write(tmp_path / "2", [{"s": pa.array(["b"]).dictionary_encode(), "l": [[2]], "t": [{"n": 2}]}])
    table = pa.table(
        {"s": ["a", None, "b"], "l": [[1], None, [2]], "t": [{"n": 1}, None, {"n": 2}]}
    )
    check_table(fastread.open(tmp_path / "*"), table, [2, 1, 0])


@pytest.mark.parametrize("stream", [True, False])
def test_a_union_is_left_to_pyarrow(tmp_path, stream):
    union = pa.UnionArray.from_sparse(
        pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array("ab")]
    )
    path = write(tmp_path / "x", [{"u": union, **categories([1, 0], "p", "q")}] * 2, stream)
    with pytest.warns(fastread.FallbackWarning, match="only pyarrow decodes sparse_union"):
        table = fastread.open(path)
    assert table["x"].native
    assert table[[3, 0]]["u"].tolist() == ["b", 1]
    assert table[[3, 0]]["x"].tolist() == ["p", "q"]


def test_masks_go_through_windows_stacks_and_pickles(tmp_path):
    path = write(tmp_path / "x", [{"a": [1, None, 3], "b": [4, 5, 6]}])
    a, b = dict(fastread.open(path)).values()
    stacked = pickle.loads(pickle.dumps(fastread.stack([b, a], axis=1)))
    assert stacked[:].tolist() == [[4, 1], [5, None], [6, 3]]
    assert stacked.lazy[::-1, 1][:].tolist() == [3, None, 1]
    assert fastread.windows(a, [0, 1], pad=9)[:].tolist() == [[1, None], [None, 3], [3, 9]]


def test_a_row_costs_its_own_bytes(tmp_path):
    path = write(tmp_path / "x", [{"x": [bytes(1000)] * 100, "y": np.arange(100)}] * 5)
    source = fastread.open(path, engine=fastread.Engine(io="pread"))
    source.take([7, 333])
    assert source.stats().bytes_read == 2 * (8 + 1000 + 8)


def test_a_shuffle_by_chunks_decodes_each_buffer_once(tmp_path):
    batches = [{"x": np.arange(1000) + 1000 * n} for n in range(20)]
    path = write(tmp_path / "x", batches, compression="lz4")
    source = fastread.open(path, "x", engine=fastread.Engine(cache_bytes=50_000))
    rows = np.concatenate(list(fastread.Loader(source, 100, shuffle="chunks", prefetch=0)))
    np.testing.assert_array_equal(np.sort(rows), np.arange(20_000))
    assert source.stats().chunks_decoded == 20


@pytest.mark.parametrize(("compression", "ratio"), [(None, 1), ("zstd", 1000)])
def test_inspect_says_what_a_row_costs(tmp_path, capsys, compression, ratio):
    path = write(tmp_path / "x", [{"x": np.arange(1000)}] * 2, compression=compression)
    main(["inspect", str(path), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert [(a["row_bytes"], a["row_cost_ratio"]) for a in report["arrays"]] == [(8, ratio)]
    assert "a row" in report["notes"][0]


@pytest.mark.parametrize("stream", [True, False])
def test_a_file_that_is_cut_short_or_changed_is_refused(tmp_path, stream):
    path = write(tmp_path / "x", [{"x": np.arange(1000)}], stream)
    source = fastread.open(path)
    path.write_bytes(path.read_bytes()[:4000])
    for read in lambda: fastread.open(path), lambda: source.take([999]):
        with pytest.raises(fastread.CorruptDataError, match=str(path)):
            read()


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("stream", [True, False])
def test_damage_is_an_error_and_never_a_crash(tmp_path, stream, compression):
    rng = np.random.default_rng(1)
    columns = every_type(rng, 20, 0.2)
    chosen = {name: columns[name] for name in ("view", "category", "vector", "chat", "bytes")}
    whole = write(tmp_path / "x", [chosen], stream, compression=compression).read_bytes()
    refused = 0
    for trial in range(60):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(16, len(whole), size=3)] = rng.integers(256, size=3)
        damaged.tofile(path := tmp_path / str(trial))
        try:
            with warnings.catch_warnings(action="ignore"):
                fastread.open(path)[:]
        except fastread.CorruptDataError:
            refused += 1
    assert refused > 10
