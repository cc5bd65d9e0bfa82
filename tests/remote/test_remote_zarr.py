"""Zarr stores at URLs."""

import json
import os
import pickle
import shutil
import warnings
from email.utils import formatdate
from pathlib import Path

import mock_services
import numpy as np
import pytest

import fastread
from fastread.store import services, transport

zarr = pytest.importorskip("zarr", minversion="3.1")
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

DATA = np.random.default_rng(0).integers(1, 1000, (24, 10), "i4")
LAYOUTS = {
    "chunks": {},
    "shards": {"shards": (12, 10)},
    "plain": {"shards": (12, 10), "compressors": None},
    "slow": {"compressors": [{"name": "numcodecs.bz2", "configuration": {}}]},
}
every_name = pytest.mark.parametrize("name", LAYOUTS)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = zarr.open_group(path := tmp_path_factory.mktemp("zarr"))
    for name, layout in LAYOUTS.items():
        root.create_array(name, shape=(36, 10), dtype="i4", chunks=(4, 10), **layout)[:24] = DATA
    return path


@pytest.fixture(autouse=True)
def copied(written, folder):
    shutil.copytree(written, folder / "a.zarr")


def opened(store, name=None, path="a.zarr", disk_cache_bytes=0):
    engine = fastread.Engine(cache_bytes=0, disk_cache_bytes=disk_cache_bytes)
    with warnings.catch_warnings(action="ignore", category=fastread.FallbackWarning):
        return fastread.open(
            f"{store.url}/{path}", name, storage_options=store.options, engine=engine
        )


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
@pytest.mark.parametrize("path", ["a.zarr", "a.zip"])
def test_a_folder_and_a_zip_file_on_every_store(store, path):
    shutil.make_archive("a", "zip", "a.zarr")
    store.upload()
    table = pickle.loads(pickle.dumps(opened(store, path=path)))
    assert table["chunks"].native == (path == "a.zip" or not store.url.startswith("memory"))
    batch = table.take([23, 30, 0])
    for name in LAYOUTS:
        assert batch[name].tolist() == [DATA[23].tolist(), [0] * 10, DATA[0].tolist()]


def test_consolidated_metadata_spares_listings_and_the_documents_of_other_arrays(web):
    zarr.consolidate_metadata("a.zarr")
    opened(web, "chunks")
    targets = {target for _, target, _ in web.server.requests}
    assert targets == {"/a.zarr/zarr.json", "/a.zarr/chunks/zarr.json", "/a.zarr/chunks/c/0/0"}
    assert len(opened(web).columns) == 4
    assert not [target for _, target, _ in web.server.requests if target.endswith("/")]


@pytest.mark.parametrize("version", [2, 3])
def test_stale_consolidated_metadata_is_not_believed(web, version):
    root = zarr.open_group("b.zarr", zarr_format=version)
    root.create_array("x", data=DATA.astype("f4"), attributes={"scale_factor": 1})
    zarr.consolidate_metadata("b.zarr")
    root.create_array("x", data=DATA, attributes={"scale_factor": 2}, overwrite=True).append(DATA)
    source = opened(web, "x", "b.zarr")
    np.testing.assert_array_equal(source[...], np.tile(DATA, (2, 1)), strict=True)
    assert source.attrs["scale_factor"] == 2


def test_the_documents_of_many_arrays_are_read_side_by_side(web):
    root = zarr.open_group("b.zarr")
    for number in range(24):
        root.create_array(f"runs/{number}/x", data=DATA[number])
    zarr.consolidate_metadata("b.zarr")
    web.server.delay = 0.05
    source = opened(web, "runs/*/x", "b.zarr")
    assert web.server.most_waiting >= 4
    np.testing.assert_array_equal(source[...], DATA)


@pytest.mark.parametrize("version", [2, 3])
def test_a_bucket_that_may_be_read_but_not_listed(s3, version):
    root = zarr.open_group("b.zarr", zarr_format=version)
    root.create_array("x", shape=(36, 10), dtype="i4", chunks=(4, 10))[:24] = DATA
    root["x"].attrs["_ARRAY_DIMENSIONS"] = ["row", "column"]
    s3.upload()
    bucket = s3.url.removeprefix("s3://")
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    rules = [rule | {"Resource": f"arn:aws:s3:::{bucket}/b.zarr/*"}]
    policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
    s3.filesystem.call_s3("put_bucket_policy", Bucket=bucket, Policy=policy)
    s3.options = {"anon": True, "endpoint_url": s3.options["endpoint_url"]}
    np.testing.assert_array_equal(opened(s3, "x", "b.zarr")[:24], DATA)
    with pytest.raises(PermissionError, match=r"a\.zarr"):
        opened(s3, "chunks")


@pytest.mark.parametrize("version", [2, 3])
def test_a_server_that_refuses_what_is_missing(web, version, monkeypatch):
    root = zarr.open_group("b.zarr", zarr_format=version)
    root.create_array("x", shape=(36, 10), dtype="i4", chunks=(4, 10))[:24] = DATA
    for unneeded in Path("b.zarr").rglob(".zattrs"):
        unneeded.unlink()
    send = mock_services.Web.send

    def refusing(self, status, *body, **headers):
        send(self, 403 if status == 404 else status, *body, **headers)

    monkeypatch.setattr(mock_services.Web, "send", refusing)
    source = opened(web, "x", "b.zarr")
    np.testing.assert_array_equal(source[:24], DATA)
    with pytest.raises(PermissionError, match="may not list"):
        source[30]


def test_attributes_that_are_refused_are_not_taken_for_absent(web, monkeypatch):
    zarr.create_array("b.zarr", data=DATA, zarr_format=2, attributes={"scale_factor": 2})
    route = mock_services.Web.route

    def refusing(self, key):
        return self.send(403) if key.endswith(".zattrs") else route(self, key)

    monkeypatch.setattr(mock_services.Web, "route", refusing)
    with pytest.raises(PermissionError, match="zattrs"):
        opened(web, path="b.zarr")


def test_the_url_of_an_array_within_a_store(web):
    np.testing.assert_array_equal(opened(web, path="a.zarr/shards")[:24], DATA)


def test_a_zarr_array_at_a_url_is_native(web):
    pytest.importorskip("aiohttp")
    source = fastread.open(zarr.open_array(f"{web.url}/a.zarr", path="shards", mode="r"))
    np.testing.assert_array_equal(source[:24], DATA)
    assert source.stats().reads_by_path["http"]


@pytest.mark.parametrize("name", ["chunks", "shards", "plain"])
def test_what_was_read_once_comes_from_the_disk_cache(web, name):
    source = opened(web, name, disk_cache_bytes=10**8)
    source[:24]
    web.server.requests.clear()
    np.testing.assert_array_equal(source[:24], DATA)
    assert not web.server.requests


@every_name
@pytest.mark.parametrize("status", [403, 503])
def test_a_refusal_is_never_the_fill_value(web, name, status, monkeypatch):
    monkeypatch.setitem(transport._RETRY_POLICY, "tries", 1)
    source = opened(web, name)
    monkeypatch.setattr(mock_services.Web, "route", lambda self, key: self.send(status))
    with pytest.raises(OSError, match=f"{status}.*a.zarr/{name}/c/|a.zarr/{name}/c/.*{status}"):
        source[0]


@pytest.mark.parametrize("name", ["chunks", "shards"])
def test_a_missing_token_is_never_the_fill_value(gcs, name, monkeypatch):
    address = services._Gcs.address

    def failing_for_chunks(self, key, version):
        if "/c/" in key:
            raise FileNotFoundError("token.json")
        return address(self, key, version)

    source = opened(gcs, name)
    monkeypatch.setattr(services._Gcs, "address", failing_for_chunks)
    with pytest.raises(OSError, match="signing its URL"):
        source[0]


@every_name
def test_a_store_that_has_vanished_is_an_error(web, name):
    source = opened(web, name)
    shutil.rmtree("a.zarr")
    with pytest.raises(FileNotFoundError, match="removed or moved"):
        source[0]


@pytest.mark.parametrize("name", ["chunks", "shards", "plain"])
def test_a_rewritten_object_is_an_error_and_a_new_one_is_read(web, name):
    source = opened(web, name)
    source.take([0, 30])
    zarr.open_array(f"a.zarr/{name}")[...] = 7
    assert (source[30] == 7).all()
    with pytest.raises(fastread.CorruptDataError, match="changed"):
        source[1]


def test_a_shard_rewritten_within_a_second_is_not_served_from_the_disk_cache(web, monkeypatch):
    second = 1_700_000_000
    monkeypatch.setattr(mock_services.Web, "version", lambda self, key: second)  # as nginx's ETag
    monkeypatch.setattr(
        mock_services.Web, "date_time_string", lambda self: formatdate(second, usegmt=True)
    )
    for value in 7, 8:
        zarr.open_array("a.zarr/plain")[...] = value
        os.utime("a.zarr/plain/c/0/0", (second, second))
        assert (opened(web, "plain", disk_cache_bytes=10**8)[:12] == value).all()
