"""Zarr's groups, zip files and handles, and the stores that xarray and anndata write."""

import json
import pickle
import shutil
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pytest
from format_checks import assert_reads_as, assert_same
from zarr_tools import (
    DATA,
    LAYOUTS,
    chunk_files,
    edit_json,
    every_layout,
    opened,
    write,
    zarr,
    zipped,
)

import fastread
from fastread.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
both_versions = pytest.mark.parametrize("version", [2, 3])


@pytest.fixture(params=[2, 3])
def store(request, tmp_path):
    root = zarr.open_group(tmp_path / "a.zarr", zarr_format=request.param, attributes={"by": "me"})
    root.create_array("x", data=DATA, chunks=(5, 10), attributes={"units": "m"})
    root.create_array("y", data=DATA[:, 0], chunks=(20,))
    for number in 1, 2, 10:
        root.create_array(
            f"runs/{number}/x",
            data=DATA[number],
            chunks=(4,),
            order="F" if request.param == 2 else None,
        )
        root.create_array(f"runs/{number}/n", data=np.array(number))
    (tmp_path / "a.zarr/README").write_text("no part of the hierarchy")
    return tmp_path / "a.zarr"


def consolidated(path):
    zarr.consolidate_metadata(path)
    return path


def zipped_with_its_folder(path):
    return zipped(path, zipfile.ZIP_DEFLATED, "a.zarr/", b"\xfe\xca\x02\x00ab")


@pytest.mark.parametrize("pack", [str, consolidated, zipped, zipped_with_its_folder])
def test_a_group_is_a_table(store, pack):
    path = pack(store)
    table = pickle.loads(pickle.dumps(fastread.open(path)))
    assert (list(table.columns), dict(table.attrs)) == (["x", "y"], {"by": "me"})
    assert dict(table["x"].attrs) == {"units": "m"}
    assert_reads_as(table["x"], DATA)
    assert_reads_as(table["y"], DATA[:, 0])
    runs = fastread.open(path, ["runs/*/x", "runs/*/n"])
    assert_reads_as(runs["runs/*/x"], DATA[[1, 2, 10]])
    assert runs["runs/*/n"][...].tolist() == [1, 2, 10]
    with pytest.raises(KeyError, match=r"no 'z' .* holds 'x', 'y', 'runs/1/n'"):
        fastread.open(path, "z")
    with pytest.raises(KeyError):
        fastread.open(path, "../a.zarr/x")


def test_an_arrays_own_metadata_outranks_what_was_consolidated(store):
    consolidated(store)
    zarr.open_array(store / "x").append(DATA)
    assert_same(fastread.open(store, "x")[48:], DATA)


def test_a_pattern_finds_what_is_there_now_and_not_what_was_consolidated(store):
    root = zarr.open_group(consolidated(store), use_consolidated=False)
    root.create_array("runs/11/x", data=DATA[11])
    shutil.rmtree(store / "runs/2")
    assert_same(fastread.open(store, "runs/*/x")[...], DATA[[1, 10, 11]])


@pytest.mark.parametrize("key", ["zarr.json", "x/zarr.json"])
def test_an_unknown_extension_is_refused_unless_it_is_optional(tmp_path, key):
    write(tmp_path, name="x")
    edit_json(tmp_path / key, offsets={"name": "offsets"})
    with pytest.raises(ValueError, match="offsets"):
        fastread.open(tmp_path, "x")
    edit_json(tmp_path / key, offsets={"name": "offsets", "must_understand": False})
    assert_same(fastread.open(tmp_path, "x")[...], DATA)


def test_consolidated_metadata_is_enough(store):
    consolidated(store)
    for document in [*(store / "x").glob("zarr.json"), *(store / "x").glob(".z*")]:
        document.unlink()
    source = opened(store, "x")
    assert_reads_as(source, DATA)
    chunk_files(store / "x")[0].unlink()
    with pytest.raises(FileNotFoundError, match="metadata is gone"):
        source[0]


def test_stores_join_each_other_and_other_formats(tmp_path):
    for number, layout in enumerate(list(LAYOUTS.values())[:4]):
        write(tmp_path / f"part-{number}", DATA + number, **layout)
    zipped(tmp_path / "part-3")
    np.save(tmp_path / "part-4.npy", DATA)
    expected = np.concatenate([DATA + number for number in (0, 1, 2, 3, 3, 0)])
    source = fastread.open(tmp_path / "part-*")
    source.preload()
    assert_reads_as(source, expected)


@every_layout
@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_compressed_zip_file(tmp_path, layout, method):
    write(tmp_path / "a", **layout)
    source = opened(zipped(tmp_path / "a", method))
    assert source.native == (method == zipfile.ZIP_DEFLATED and "shards" not in layout)
    assert_same(source[...], DATA)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_last_of_a_zip_files_duplicates_counts(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as theirs:
        write(theirs, chunks=(8, 10))[:8] = 5
    source = fastread.open(tmp_path / "a.zip")
    assert_same(source[7:9], np.stack([np.full(10, 5, "i4"), DATA[8]]))
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:-30])
    with pytest.raises(fastread.CorruptDataError, match="cut short"):
        fastread.open(tmp_path / "a.zip")


def test_a_zarr_array_is_taken_without_being_loaded(store):
    in_zip = zarr.storage.ZipStore(zipped_with_its_folder(store), mode="r")
    for theirs in zarr.open_group(store)["x"], zarr.open_array(in_zip, path="a.zarr/x", mode="r"):
        table, joined = fastread.Table({"x": theirs}), fastread.concat([theirs, theirs])
        for source in fastread.open(theirs), table["x"], joined.subset(range(48, 96)):
            assert (source.native, source.stats().bytes_read) == (True, 0)
            assert_reads_as(pickle.loads(pickle.dumps(source)), DATA)
            assert_same(source[...], DATA)
            assert source.stats().chunks_decoded
    with pytest.raises(TypeError, match="Zarr group's arrays"):
        fastread.open(zarr.open_group(store))


def test_an_array_of_another_store_is_read_through_itself():
    theirs = write({}, chunks=(5, 10))
    with pytest.warns(fastread.FallbackWarning, match="MemoryStore"):
        table = fastread.Table({"x": theirs})
    theirs[0] = 9
    assert_reads_as(table["x"], theirs[...])


def write_weather(path, version, latitudes=(1.0, 2.0), units="K", start="2020-01-01"):
    xarray = pytest.importorskip("xarray")
    kelvin = np.array([[280.5, np.nan], [290.25, 300.0], [0, 1]], "f4")
    on = "time", "lat"
    times = np.datetime64(start, "ns") + np.arange(3) * np.timedelta64(1, "D")
    variables = {
        "packed": (on, kelvin, {"units": units}),
        "marked": (on, kelvin),
        "bare": (on, np.eye(3, 2, dtype="i4")),
    }
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.25, "add_offset": 100.0, "_FillValue": -999},
        "marked": {"_FillValue": 1e20},
    }
    dataset = xarray.Dataset(variables, {"time": times, "lat": list(latitudes)})
    dataset.to_zarr(path, zarr_format=version, encoding=encoding)
    return xarray.open_zarr(path, chunks=None)


@both_versions
def test_an_xarray_store_decodes_as_in_xarray(tmp_path, version):
    theirs = write_weather(tmp_path / "a", version)
    for name in "packed", "marked", "bare":
        ours = fastread.open(tmp_path / "a", name, decode=True)
        np.testing.assert_array_equal(ours[...], theirs[name].values, strict=True)
    assert fastread.open(tmp_path / "a", "packed")[0].tolist() == [722, -999]


@both_versions
def test_xarray_stores_are_checked_on_joining(tmp_path, version):
    write_weather(tmp_path / "a", version)
    write_weather(tmp_path / "b", version, start="2020-01-04")
    write_weather(tmp_path / "c", version, latitudes=(2.0, 1.0), units="degC")
    assert fastread.open(tmp_path / "[ab]", "time", decode=True)[...].tolist() == list(range(6))
    assert len(fastread.open(tmp_path / "[ab]", ["packed", "marked", "bare"])) == 6
    for name, cause in ("packed", "degC"), ("bare", "lat"):
        with pytest.warns(fastread.DataWarning, match=cause):
            fastread.open(tmp_path / "[ac]", name)


def test_a_plain_fill_value_is_no_missing_value(tmp_path):
    write(tmp_path, DATA % 2, zarr_format=2, fill_value=0)
    assert_reads_as(fastread.open(tmp_path, decode=True), DATA % 2)


@both_versions
def test_an_anndata_store(tmp_path, version):
    anndata, scipy = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    counts = np.where(DATA > 700, DATA, 0).astype("f4")
    cells = anndata.AnnData(scipy.csr_matrix(counts), layers={"dense": counts})
    cells.obs["kind"] = ["T", "B", "B"] * 16
    for name, genes in ("a", "abcdefghij"), ("b", "jihgfedcba"):
        cells.var_names = list(genes)
        with (
            anndata.settings.override(zarr_write_format=version),
            warnings.catch_warnings(action="ignore"),
        ):
            cells.write_zarr(tmp_path / name)
    matrix = fastread.open(tmp_path / "a")
    assert_same(matrix.take([5, 0]).toarray(), counts[[5, 0]])
    assert "".join(matrix.column_names) == "abcdefghij"
    table = fastread.open(tmp_path / "a", ["layers/dense", "obs/kind"])
    assert table["obs/kind"].categories[table.take([0, 1])["obs/kind"]].tolist() == ["T", "B"]
    assert_reads_as(table["layers/dense"], counts)
    with pytest.raises(ValueError, match="genes"):
        fastread.open(tmp_path / "[ab]")


def test_inspect(tmp_path, capfd):
    write(tmp_path / "a", name="x", **LAYOUTS["shards"])
    write(tmp_path / "a", name="slow", **LAYOUTS["fallback"])
    for path in tmp_path / "a", zipped(tmp_path / "a"):
        assert main(["inspect", str(path), "--json"]) == 0
        report = json.loads(capfd.readouterr().out)
        slow, x = report["arrays"]
        assert (report["format"], report["notes"]) == ("Zarr", [])
        assert (x["chunks"], x["filters"], x["row_cost_ratio"]) == ([4, 10], ["zstd"], 4)
        assert (x["native"], slow["native"]) == (True, False)
        assert "zarr-python reads it" in slow["reason"]
        shutil.rmtree(tmp_path / "a", ignore_errors=True)


def test_a_missing_extra_gives_the_command(tmp_path):
    write(tmp_path)
    code = f"import sys, fastread; sys.modules['zarr'] = None; fastread.open({str(tmp_path)!r})"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'ImportError: Zarr needs zarr-python 3: pip install "fastread[zarr]"' in said
