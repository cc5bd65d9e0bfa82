"""What a row costs, counted in bytes read and units decoded, and the index that makes it so."""

import json
import os

import numpy as np
import pyarrow as pa
import pytest
from http_server import Server
from parquet_checks import assert_same, blobs, sentences, spent, uncached, write

import fastread
from fastread.cli import main
from fastread.store import cache_folder

BLOCK = 64 << 10
PLAIN = {"use_dictionary": False}


@pytest.fixture(scope="module")
def text():
    return pa.table({"x": sentences(4000)})


@pytest.fixture(scope="module")
def vectors():
    values = np.random.default_rng(0).standard_normal(3000 * 256, np.float32)
    return pa.table({"x": pa.FixedSizeListArray.from_arrays(values, 256)})


def indexed(path, engine=None):
    return fastread.open(path, "x", engine=engine or uncached()).preload()


def test_an_uncompressed_value_costs_its_own_bytes(tmp_path):
    values = [*blobs(50, 20_000), None]
    column = indexed(write(tmp_path / "x.parquet", {"x": values}, compression="none", **PLAIN))
    assert spent(column, [7, 50, 30]) == (len(values[7]) + len(values[30]), 0)


def test_snappys_literals_are_read_in_place(tmp_path, vectors):
    column = indexed(write(tmp_path / "x.parquet", vectors, **PLAIN))
    size, decodes = spent(column, np.arange(5, 3000, 100))
    assert decodes <= 3
    assert size <= 30 * 1024 + decodes * (BLOCK + 100)


def test_a_row_of_snappy_text_costs_a_block(tmp_path, text):
    column = indexed(write(tmp_path / "x.parquet", text, **PLAIN))
    size, decodes = np.mean([spent(column, [row]) for row in range(0, 4000, 41)], axis=0)
    assert 1 <= decodes < 1.15
    assert size < 0.7 * BLOCK


@pytest.mark.parametrize(
    ("compression", "units"), [("snappy", 4000 * 1403 / BLOCK + 4), ("zstd", 4)]
)
def test_a_batch_decodes_each_unit_once(tmp_path, text, compression, units):
    options = {"compression": compression, "write_batch_size": 1000, "data_page_size": 1_400_000}
    path = write(tmp_path / "x.parquet", text, **options, **PLAIN)
    rows = np.random.default_rng(0).integers(4000, size=9000)
    column = fastread.open(path, "x", engine=uncached())
    assert spent(column, rows)[1] == 4
    assert 4 <= spent(column, rows)[1] <= units


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_the_cache_spares_a_second_decode(tmp_path, text, compression):
    path = write(tmp_path / "x.parquet", text, compression=compression, **PLAIN)
    column = indexed(path, fastread.Engine(cache_bytes=1 << 26))
    assert spent(column, np.arange(0, 4000, 7)) == (0, 0)


def test_a_dictionary_is_decoded_once_even_without_a_cache(tmp_path):
    path = write(tmp_path / "x.parquet", {"x": sentences(50) * 100}, compression="zstd")
    column = fastread.open(path, "x", engine=uncached())
    assert [spent(column, [row])[1] for row in (5, 6, 7)] == [2, 1, 1]  # 1 is the page of indices


@pytest.mark.parametrize("write_page_index", [False, True])
def test_the_first_row_costs_one_page(tmp_path, text, write_page_index):
    options = {"data_page_size": 100_000, "write_batch_size": 50, "row_group_size": 2000}
    path = write(
        tmp_path / "x.parquet", text, write_page_index=write_page_index, **options, **PLAIN
    )
    column = fastread.open(path, "x", engine=uncached())
    assert column.stats().bytes_read == 0
    assert spent(column, [3000])[1] == 1
    assert (column.stats().reads == 2) == write_page_index
    assert column.stats().bytes_read < path.stat().st_size / 15


@pytest.mark.parametrize("kind", ["text", "words", "vectors", "tokens", "bytes"])
def test_the_index_is_small_and_serves_the_next_process(tmp_path, text, vectors, kind):
    generator = np.random.default_rng(0)
    columns = {
        "text": lambda: text,
        "words": lambda: {"x": [*sentences(40_000, 4), None]},
        "vectors": lambda: vectors,
        "tokens": lambda: {"x": list(generator.integers(30_000, size=(1500, 400)))},
        "bytes": lambda: {"x": blobs(600, 700)},
    }[kind]()
    path = write(tmp_path / "x.parquet", columns, dictionary_pagesize_limit=300_000)
    first = indexed(path)
    [entry] = cache_folder.entries()
    assert entry.size < 0.02 * path.stat().st_size
    second, row = fastread.open(path, "x", engine=uncached()), [len(first) - 2]
    second.take([0])  # its dictionary
    assert spent(second, row) == spent(first, row)


def test_a_partial_index_is_kept_and_added_to(tmp_path, text):
    path = write(tmp_path / "x.parquet", text, row_group_size=1000, **PLAIN)
    for row in 10, 3010:
        assert spent(fastread.open(path, "x", engine=uncached()), [row])[0] > 4 * BLOCK
    assert spent(fastread.open(path, "x", engine=uncached()), [10, 3010])[0] < 2 * BLOCK


def test_a_rewritten_file_gets_a_new_index(tmp_path, text):
    path = write(tmp_path / "x.parquet", text)
    old = indexed(path)
    write(path, text[::-1])
    os.utime(path, ns=(1, 1))
    with pytest.raises(fastread.CorruptDataError, match="changed"):
        old.take([2000])
    assert_same(fastread.open(path).take([0, 2000]), text.take([3999, 1999]))


def test_it_reads_without_a_cache_folder(tmp_path, text, monkeypatch):
    path = write(tmp_path / "x.parquet", text)
    monkeypatch.setenv("FASTREAD_CACHE_DIR", str(path / "no folder"))
    assert_same(fastread.open(path).take([5, 3000]), text.take([5, 3000]))


@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_shuffling_chunks_decodes_each_about_once(tmp_path, text, compression):
    options = {"compression": compression, "data_page_size": 60_000, "write_batch_size": 20}
    path = write(tmp_path / "x.parquet", text, **options, **PLAIN)

    def order():
        column = fastread.open(path, "x", engine=fastread.Engine(cache_bytes=2 << 20))
        return column, np.concatenate(list(fastread.Sampler(column, 32, shuffle="chunks", seed=1)))

    _, before = order()
    units = spent(indexed(path), np.arange(4000))[1]
    column, after = order()
    np.testing.assert_array_equal(before, after)
    assert sum(spent(column, rows)[1] for rows in after.reshape(-1, 32)) < 1.3 * units


@pytest.mark.parametrize(
    ("compression", "layout", "low", "high"),
    [("none", "in place", 1, 1), ("snappy", "blocks", 40, 50), ("zstd", "pages", 500, 1100)],
)
def test_inspect_says_what_a_row_costs(tmp_path, text, capsys, compression, layout, low, high):
    main(["inspect", "--json", str(write(tmp_path / "x.parquet", text, compression=compression))])
    report = json.loads(capsys.readouterr().out)
    [column] = report["arrays"]
    assert (report["format"], column["layout"], column["native"]) == ("Parquet", layout, True)
    assert low <= column["row_cost_ratio"] <= high
    assert any("costs" in note for note in report["notes"])


def test_a_remote_walk_takes_few_requests(tmp_path, text, monkeypatch):
    pytest.importorskip("pycurl")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"data_page_size": 20_000, "write_batch_size": 10, "row_group_size": 2000}
    path = write(tmp_path / "x.parquet", text, **options, **PLAIN)
    with Server() as server:
        engine = fastread.Engine(cache_bytes=0, disk_cache_bytes=0)
        table = fastread.open(server.put("x.parquet", path.read_bytes()), engine=engine)
        assert_same(table.take([3, 3999]), text.take([3, 3999]))
        assert len(server.requests) < 14  # for 200 pages
