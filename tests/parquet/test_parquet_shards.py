"""Kinds of column, shards, Hive's folders, and the columns' use as any other source."""

import dataclasses
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parquet_checks import assert_same, write

import fastread

TABLE = pa.table(
    {
        "id": np.arange(20),
        "maybe": [None, *range(19)],
        "text": [f"row {n}" for n in range(20)],
        "vector": pa.FixedSizeListArray.from_arrays(np.arange(120, dtype="f4"), 6),
        "tokens": [list(range(n)) for n in range(20)],
        "image": [{"bytes": bytes([n] * n), "path": None} for n in range(20)],
    }
)


@pytest.fixture
def table(tmp_path):
    return fastread.open(write(tmp_path / "table.parquet", TABLE, row_group_size=7))


@pytest.mark.parametrize("write_statistics", [True, False])
@pytest.mark.parametrize(
    ("values", "type", "kind"),
    [
        ([[1], [], None], None, fastread.Ragged),
        ([[1], [2, None], []], None, object),
        ([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2), np.int8),
        ([[1, 2], [3, 4], [5, None]], pa.list_(pa.int8(), 2), object),
        ([[1, 2], [3, 4], None], pa.list_(pa.int8(), 2), object),
        ([[1], [3], None], pa.list_(pa.int8(), 1), object),
    ],
)
def test_a_lists_kind_follows_from_its_nulls(tmp_path, values, type, kind, write_statistics):
    expected = pa.table({"x": pa.array(values, type)})
    column = fastread.open(write(tmp_path / "x", expected, write_statistics=write_statistics), "x")
    assert getattr(column.take([0]), "dtype", fastread.Ragged) == kind
    assert_same(column[:], expected["x"])


def test_numbers_are_masked_only_if_some_shard_may_have_a_null(tmp_path):
    full = write(tmp_path / "full", {"x": [1, 2]})
    holed = write(tmp_path / "holed", {"x": [None, 4]})
    silent = write(tmp_path / "silent", {"x": [None, 6]}, write_statistics=False)
    assert type(fastread.open(full, "x")[:]) is np.ndarray
    assert np.ma.isMaskedArray(fastread.open([full, holed], "x").take([0]))
    assert fastread.open([full, silent], "x")[:].tolist() == [1, 2, None, 6]


def test_without_statistics_the_histogram_of_levels_settles_the_kind(tmp_path, monkeypatch):
    monkeypatch.delattr(pq.ParquetFile, "read_row_group")  # opening reads footers only
    columns = TABLE.append_column("s", pa.array([None] + [{"n": 1}] * 19))
    batch = fastread.open(write(tmp_path / "x", columns, write_statistics=False))[:]
    assert type(batch["id"]) is type(batch["vector"]) is np.ndarray
    assert_same(batch, columns)


def test_the_fallback_reads_views_of_strings(tmp_path):
    text = pa.array(["a", None, "b" * 20, "c"], pa.string_view())
    with pytest.warns(fastread.FallbackWarning):
        column = fastread.open(write(tmp_path / "x", {"x": text}, compression="brotli"), "x")
    assert column.take([3, 0, 1]).tolist() == ["c", "a", None]


def test_shards_may_differ_in_order_nullability_and_options(tmp_path):
    def nested(nullable):
        item = pa.field("item", pa.string(), nullable)
        return pa.field("s", pa.struct([pa.field("words", pa.list_(item), nullable)]), nullable)

    strict = pa.schema([pa.field("n", pa.int64(), False), nested(False), ("t", pa.string())])
    loose = pa.schema([("t", pa.null()), nested(True), ("n", pa.int64())])
    first = {"n": [1, 2], "s": [{"words": ["a"]}, {"words": []}], "t": ["x", "y"]}
    second = {"n": [None, 4], "s": [None, {"words": [None, "b"]}], "t": [None, None]}
    write(tmp_path / "0.parquet", pa.table(first, strict), compression="zstd")
    write(tmp_path / "1.parquet", loose.empty_table())
    write(tmp_path / "2.parquet", pa.table(second, loose), data_page_version="2.0")
    batch = fastread.open(tmp_path / "*.parquet")[::-1]
    assert batch["n"].tolist() == [4, None, 2, 1]
    assert batch["t"].tolist() == [None, None, "y", "x"]
    assert batch["s"]["words"].tolist() == [[None, "b"], None, [], ["a"]]


def test_a_struct_may_have_no_type_in_a_shard(tmp_path):
    values = [None, {"t": None}, {"t": {"n": 1}}]
    paths = [write(tmp_path / str(n), {"s": [value]}) for n, value in enumerate(values)]
    with pytest.warns(fastread.FallbackWarning, match="no type"):
        table = fastread.open(paths)
    assert table[:]["s"]["t"]["n"].tolist() == [None, None, 1]


@pytest.mark.parametrize("odd", [{"x": [0.5]}, {"y": [1]}])
def test_any_other_difference_names_the_shard(tmp_path, odd):
    paths = [write(tmp_path / "usual", {"x": [1]}), write(tmp_path / "odd.parquet", odd)]
    with pytest.raises(ValueError, match=r"odd\.parquet"):
        fastread.open(paths, "x")


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet", "split=*"])
def test_hives_folders_give_their_columns(tmp_path, pattern):
    columns = {"x": [0, 1, 2, 3], "split": ["a/b", "train", "train", "z"], "year": [7, 9, 10, None]}
    folder = tmp_path / "run=1" / "data"
    pq.write_to_dataset(pa.table(columns), folder, partition_cols=["split", "year"])
    (folder / "_SUCCESS").touch()
    table = fastread.open(folder / pattern)
    assert {name: values.tolist() for name, values in table[:].items()} == columns
    assert pickle.loads(pickle.dumps(table["year"]))[:].tolist() == columns["year"]


def test_a_folder_that_tells_shards_apart_gives_its_column_at_any_depth(tmp_path):
    for split in "test", "train":
        write(tmp_path / "run=1" / "data" / f"split={split}" / "0" / "x.parquet", {"x": [1]})
    batch = fastread.open(tmp_path / "run=1/data/*/0/x.parquet")[:]
    assert (list(batch), batch["split"].tolist()) == (["x", "split"], ["test", "train"])
    other = write(tmp_path / "other.parquet", {"x": [2]})
    assert list(fastread.open([tmp_path / "run=1/data/*/0/x.parquet", other])[:]) == ["x"]


@pytest.mark.parametrize(("ids", "expected"), [(["01", "2"], [1, 2]), (["01", "1"], ["01", "1"])])
def test_hives_values_are_numbers_only_if_they_stay_distinct(tmp_path, ids, expected):
    paths = [write(tmp_path / f"id={id}" / "x.parquet", {"x": [1]}) for id in ids]
    assert fastread.open(paths, "id")[:].tolist() == expected


def test_a_delta_lake_table_may_hold_deleted_rows(tmp_path):
    old, new = (write(tmp_path / f"part-{n}.parquet", {"x": [n]}) for n in range(2))
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "1.json").write_text(f'{{"remove": {{"path": "{old.name}"}}}}')
    with pytest.warns(fastread.DataWarning, match="Delta Lake.*file_uris"):
        fastread.open(tmp_path)
    assert fastread.open([new], "x")[:].tolist() == [1]


def test_a_folder_is_one_table_only_if_its_names_say_so(tmp_path):
    for name in "spark/part-00000-a", "spark/part-00001-a", "hub/test-0", "hub/train-0":
        write(tmp_path / f"{name}.parquet", {"x": [1]})
    assert len(fastread.open(tmp_path / "spark")) == 2
    with pytest.raises(IsADirectoryError, match="glob"):
        fastread.open(tmp_path / "hub")


def test_views_joins_and_pickles(table):
    rows = [19, 0, 7, 0]
    assert_same(table.subset(slice(None, None, -1)).take([0, 19, 12, 19]), TABLE.take(rows))
    assert_same(fastread.concat([table, table]).take([39, 0, 27, 20]), TABLE.take(rows))
    assert_same(pickle.loads(pickle.dumps(table)).submit(rows).result(), TABLE.take(rows))
    assert bytes(pickle.loads(pickle.dumps(table["image"]["bytes"]))[3]) == b"\3" * 3
    vectors = np.arange(120, dtype="f4").reshape(20, 6)
    np.testing.assert_array_equal(table["vector"][3:9, ::2], vectors[3:9, ::2])
    np.testing.assert_array_equal(table["vector"].reshape(-1, 4)[5:9], vectors.reshape(-1, 4)[5:9])
    np.testing.assert_array_equal(table["vector"].astype("f8").take(rows), vectors[rows])


def test_chunks_cannot_help_a_scattered_subset(tmp_path):
    path = write(tmp_path / "x", TABLE, row_group_size=5, compression="zstd")
    rows = [0, 5, 10, 15, 1, 6, 11, 16]
    with pytest.warns(UserWarning, match="sort its indices"):
        loader = fastread.Loader(fastread.open(path, "id").subset(rows), 8, shuffle="chunks")
    assert sorted(next(iter(loader))) == sorted(rows)


def test_a_loaders_advice_names_pyarrow(tmp_path):
    with pytest.warns(fastread.FallbackWarning):
        loader = fastread.Loader(fastread.open(write(tmp_path / "x", {"x": [[[1]]]})), 1)
    list(loader)
    advice = str(dataclasses.replace(loader.stats(), limit="decoding"))
    assert advice.endswith("pyarrow does it, which is slower (it has lists within lists)")


def test_a_closed_table_is_an_error(table):
    table.take([0])
    table.close()
    with pytest.raises(ValueError, match="closed"):
        table["tokens"].take([0])


def test_an_epoch_through_torch(table):
    pytest.importorskip("torch")
    from fastread.torch import DataLoader

    batches = list(DataLoader(table[["id", "vector", "text"]], 8, shuffle=True, seed=0))
    assert sorted(n for batch in batches for n in batch["id"].tolist()) == list(range(20))
    assert batches[0]["vector"][:, 0].tolist() == (6 * batches[0]["id"]).tolist()
    assert list(batches[0]["text"]) == [f"row {n}" for n in batches[0]["id"].tolist()]


def test_what_datasets_writes(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(
        {
            "image": datasets.Image(decode=False),
            "label": datasets.ClassLabel(names=["cat", "dog"]),
            "grid": datasets.Array2D((2, 3), "int32"),
        }
    )
    grids = np.arange(12, dtype="i4").reshape(2, 2, 3)
    columns = {"image": [{"bytes": b"ab"}, {"bytes": b"c"}], "label": [1, 0], "grid": grids}
    datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / "x.parquet")
    table = fastread.open(tmp_path / "x.parquet")
    assert list(map(bytes, table["image"]["bytes"][::-1])) == [b"c", b"ab"]
    assert list(table["label"].categories[table["label"][:]]) == ["dog", "cat"]
    np.testing.assert_array_equal(table["grid"][:], grids, strict=True)


def test_an_image_folders_metadata(tmp_path):
    from PIL import Image

    for shade in range(2):
        Image.new("RGB", (4, 4), (shade,) * 3).save(tmp_path / f"{shade}.png")
    path = write(tmp_path / "metadata.parquet", {"file_name": ["1.png", "0.png"], "age": [5, 6]})
    batch = fastread.open_images(tmp_path, size=(4, 4))[:]
    assert (batch["image"][:, 0, 0, 0].tolist(), batch["age"].tolist()) == ([1, 0], [5, 6])
    write(path, {"file_name": ["1.png", None]})
    with pytest.raises(ValueError, match=r"metadata\.parquet, row 1: file_name"):
        fastread.open_images(tmp_path)
    path.write_bytes(b"PAR1")
    with pytest.raises(fastread.CorruptDataError, match=r"metadata\.parquet"):
        fastread.open_images(tmp_path)
