"""Keys, globs, versions, secrets and processes."""

import multiprocessing
import pickle
import sys
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
import tfrecord_writer
from mock_services import TOKEN

import fastread
from fastread.store import services, urls
from fastread.store.paths import expand

DATA = np.arange(60_000).reshape(-1, 20)
UNCACHED = fastread.Engine(cache_bytes=0, disk_cache_bytes=0)


def opened(store, name, **options):
    return fastread.open(f"{store.url}/{name}", storage_options=store.options, **options)


def test_any_key_is_just_a_key(store):
    names = ["a", "a b", "a#b", "a%b", "a%20b", "a+b", "a&b=c", "a?b", "a[1]", "é日本"]
    Path("in [1] é").mkdir()
    for number, name in enumerate(names):
        np.save(f"in [1] é/{name}.npy", [number])
    store.upload()
    for number, name in enumerate(names):
        if store.url.startswith("http"):
            name = name.replace("%20", "%2520").replace("?", "%3F")
        assert opened(store, f"in [1] é/{name}.npy")[:].tolist() == [number]
    assert np.array_equal(opened(store, "in [1] é/*.npy"), fastread.open("in [1] é/*.npy"))


def test_a_glob_matches_as_on_a_disk(store):
    Path("part/inner").mkdir(parents=True)
    Path(".old").mkdir()
    names = "10", "2", "._2", "3", "part/1", "part/02", "part/inner/1", ".old/1"
    for number, name in enumerate(names):
        np.save(name, [number])
    store.upload()
    for pattern in "*.npy", "*/*.npy", "**/*.npy", "p*/1*.npy", "[12]*.npy", ".o*/*", "*/1.npy":
        assert opened(store, pattern)[:].tolist() == fastread.open(pattern)[:].tolist()


@pytest.mark.parametrize("pattern", ["*/*.npy", "part*/a.npy", "part2/*"])
def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(s3, pattern, monkeypatch):
    for name in "part1", "part2":
        Path(name).mkdir()
        np.save(f"{name}/a.npy", DATA)
    s3.upload()
    kind, list_folder = type(s3.filesystem), type(s3.filesystem)._lsdir

    async def refusing(self, path, *arguments, **options):
        if "part2" in path:
            raise PermissionError("Access Denied")
        return await list_folder(self, path, *arguments, **options)

    monkeypatch.setattr(kind, "_lsdir", refusing)
    with pytest.raises(PermissionError, match="part2"):
        opened(s3, pattern)


def test_what_is_not_there_is_not_found(store):
    Path("part").mkdir()
    np.save("part/a.npy", DATA)
    store.upload()
    for name in "b.npy", "b*.npy", "nowhere/*.npy":
        with pytest.raises(FileNotFoundError, match=store.url):
            opened(store, name)
    with pytest.raises(FileNotFoundError):
        fastread.open_images(f"{store.url}/nowhere", storage_options=store.options)
    with pytest.raises(IsADirectoryError, match="Give a glob"):
        opened(store, "part")
    np.save("b.npy", DATA)
    store.upload()
    assert len(opened(store, "b*.npy")) == len(opened(store, "b.npy")) == len(DATA)


def test_a_replaced_object_is_never_mixed_in(store):
    np.save("a.npy", DATA)
    store.upload()
    source, cached = opened(store, "*.npy", engine=UNCACHED), opened(store, "a.npy")
    assert np.array_equal(source[5], DATA[5])
    cached.preload()
    np.save("a.npy", -DATA)
    store.upload()
    with pytest.raises(fastread.CorruptDataError, match=f"{store.url}/a.npy"):
        source[2000]
    assert np.array_equal(opened(store, "a.npy")[:], -DATA)


def test_a_list_may_mix_paths_and_stores(s3, web):
    np.save("a.npy", [7])
    s3.upload()
    paths = ["a.npy", f"file://{s3.folder}/a.npy", f"{s3.url}/a.npy", f"{web.url}/a.npy"]
    options = {"s3": s3.options, "http": {}}
    assert fastread.take(paths, range(4), storage_options=options).tolist() == [7] * 4


def test_urls_that_differ_only_in_their_queries_are_other_files(web):
    for number in range(3):
        np.savez_compressed(f"{number}.npz", x=[number])
    queries = [f"{web.url}/download?file={number}.npz" for number in range(3)]
    for _ in range(2):
        assert fastread.open(queries, "x")[:].tolist() == [0, 1, 2]
        assert [each[0] for each in fastread.open_each(queries, "x")] == [0, 1, 2]


@pytest.mark.parametrize(
    ("query", "is_same"),
    [("st={}", False), ("sku={}", False), ("st={0}&sig={0}", True), ("X-Amz-Signature={}", True)],
)
def test_only_a_signature_is_left_out_of_a_urls_identity(web, query, is_same):
    first, second = expand([f"{web.url}/download?{query.format(each)}" for each in "ab"])
    assert (first == second) == is_same


def test_an_s3_version_may_be_named(s3):
    bucket = s3.url.removeprefix("s3://")
    s3.filesystem.make_bucket_versioned(bucket)
    np.save("a.npy", DATA)
    s3.upload()
    version = s3.filesystem.call_s3("head_object", Bucket=bucket, Key="a.npy")["VersionId"]
    np.save("a.npy", -DATA)
    s3.upload()
    assert np.array_equal(opened(s3, f"a.npy?versionId={version}")[:], DATA)


def test_a_buckets_region_is_found(s3, monkeypatch):
    np.save("a.npy", DATA)
    s3.upload()
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.options["endpoint_url"])
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    s3.options = {"key": s3.options["key"], "secret": s3.options["secret"]}
    assert np.array_equal(opened(s3, "*.npy")[7], DATA[7])


def test_a_public_bucket_needs_no_signature(s3):
    np.save("a.npy", DATA)
    s3.upload()
    bucket = s3.url.removeprefix("s3://")
    grant = f'"Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::{bucket}/*"'
    policy = f'{{"Version": "2012-10-17", "Statement": [{{"Effect": "Allow", {grant}}}]}}'
    s3.filesystem.call_s3("put_bucket_policy", Bucket=bucket, Policy=policy)
    s3.options = s3.options | {"anon": True}
    assert np.array_equal(opened(s3, "a.npy")[7], DATA[7])


def test_an_expired_url_is_signed_again(s3, monkeypatch):
    monkeypatch.setattr(services, "_SIGNED_SECONDS", 2)
    np.save("a.npy", DATA)
    s3.upload()
    source = opened(s3, "a.npy", engine=UNCACHED)
    time.sleep(2.1)
    assert np.array_equal(source[::500], DATA[::500])
    assert source.stats().retries


def test_azure_takes_a_shared_access_signature(azure):
    np.save("a.npy", DATA)
    text = f"BlobEndpoint={azure.server.url}/account;SharedAccessSignature=sv=2024&sig={TOKEN}"
    azure.options["connection_string"] = text
    assert np.array_equal(opened(azure, "a.npy")[9], DATA[9])


def test_the_hubs_token_stays_with_the_hub(hub):
    np.save("a.npy", DATA)
    assert np.array_equal(opened(hub, "a.npy")[2000], DATA[2000])
    assert {headers["Authorization"] for *_, headers in hub.server.cdn.requests} == {None}


@pytest.mark.parametrize(
    ("options", "header"),
    [
        ({"headers": {"Authorization": "Bearer x"}}, "Bearer x"),
        ({"client_kwargs": {"headers": {"Authorization": "Bearer x"}}}, "Bearer x"),
        ({"Authorization": "Bearer x"}, "Bearer x"),
        ({"auth": ("me", "p@ss")}, "Basic bWU6cEBzcw=="),
    ],
)
def test_a_web_server_gets_the_options(web, options, header):
    np.save("a.npy", DATA)
    web.options = options | {"params": {"b": "c d"}}
    assert np.array_equal(opened(web, "*.npy?a=%2B")[2000], DATA[2000])
    assert {headers["Authorization"] for *_, headers in web.server.requests} == {header}
    assert {target.partition("?")[2] for _, target, _ in web.server.requests} == {"a=%2B&b=c+d"}


@pytest.mark.parametrize(
    ("url", "host", "public"),
    [
        ("https://me:p@ss@host/a?b=c@d", "host", "https://host/a"),
        ("HTTPS://token@host?b=c@d/e", "host", "https://host"),
        ("simplecache::https://me:p@host/a?b=c", "host", "simplecache::https://host/a"),
        ("sftp://me:pass@host/a?.h5", "host", "sftp://host/a?.h5"),
        ("abfs://box@account/a", "box@account", "abfs://box@account/a"),
        ("zip://a.npy::https://me:p@host/a.zip?b=c", "a.npy", "zip://a.npy"),
    ],
)
def test_a_url_is_taken_apart(url, host, public):
    origin, shown = urls.split_url(url)
    assert (origin.host, shown) == (host, public)


def test_a_password_may_hold_any_character(web):
    np.save("a.npy", DATA)
    assert len(fastread.open(web.url.replace("//", "//me:p@%23#@") + "/a.npy")) == len(DATA)
    assert web.server.requests[0][2]["Authorization"] == "Basic bWU6cEAjIw=="


def test_an_empty_shard_has_no_rows(store):
    Path("0.bin").touch()
    DATA.tofile("1.bin")
    store.upload()
    source = fastread.open_raw(f"{store.url}/*.bin", int, 20, storage_options=store.options)
    assert np.array_equal(source, DATA)


def test_wrong_options_are_refused(web):
    with pytest.raises(TypeError, match="must be a dict, not str"):
        fastread.open(f"{web.url}/a.npy", storage_options=TOKEN)
    with pytest.raises(ValueError, match="not 'anon'"):
        fastread.open(f"{web.url}/a.npy", storage_options={"anon": True})
    with pytest.raises(ValueError, match="header"):
        fastread.open(f"{web.url}/a.npy", storage_options={"X-A": "b\r\nX-C: d"})
    with pytest.raises(ValueError, match="nosuch"):
        fastread.open("nosuch://a/b.npy")
    assert not web.server.requests


def failure_of(call, kind):
    with pytest.raises(kind) as caught:
        call()
    message = "".join(traceback.format_exception(caught.value, limit=0))
    return f"{message}{caught.value!r}{pickle.dumps(caught.value)}"


@pytest.mark.parametrize(("name", "key"), [("s3", "secret"), ("gcs", "token"), ("hub", "token")])
def test_a_wrong_key_is_a_permission_error_that_hides_it(request, name, key):
    store = request.getfixturevalue(name)
    kind = type(store.options[key])  # a string, or Google's credentials
    store.options = store.options | {key: kind("not-the-right-one")}
    for path in "a.npy", "*.npy":
        said = failure_of(lambda path=path: opened(store, path), PermissionError)
        assert store.url in said
        assert "not-the-right-one" not in said


@pytest.mark.parametrize("is_presigned", [False, True])
def test_a_urls_secrets_are_never_shown_or_stored(request, is_presigned, cache_folder, capfd):
    store = request.getfixturevalue("s3" if is_presigned else "web")
    tfrecord_writer.write(Path("a.tfrecord"), [b"ab", b"c"])
    store.upload()
    if is_presigned:
        url = store.filesystem.sign(f"{store.url}/a.tfrecord")
        signature = url.partition("Signature=")[2].partition("&")[0]
        secrets = [store.options["key"], "Signature=", signature]
    else:
        url, secrets = store.url.replace("//", "//me:hunter2@"), ["hunter2", TOKEN]
        url += f"/a.tfrecord?token={TOKEN}"
    source = pickle.loads(pickle.dumps(fastread.open_tfrecord(url)))
    assert bytes(source.take([1])[0]) == b"c"
    source.preload()

    shown = repr(source) + failure_of(lambda: fastread.open(url), ValueError)
    shown += failure_of(lambda: fastread.open(url.replace("/a.", "/b.")), OSError)
    for arguments in ["inspect", url], ["inspect", url, "--json"], ["cache"]:
        assert fastread_command(*arguments) == 0
    shown += "".join(capfd.readouterr())
    stored = [f"{path}{path.read_bytes()}" for path in cache_folder.rglob("*") if path.is_file()]
    for text in shown, "".join(stored):
        assert "a.tfrecord" in text
        assert [secret for secret in secrets if secret in text] == []


def fastread_command(*arguments):
    from fastread.cli import main

    return main(arguments)


def test_a_filesystem_without_urls_warns_once(memory):
    for number in range(3):
        np.save(f"{number}.npy", DATA)
    memory.upload()
    with pytest.warns(fastread.FallbackWarning, match="through fsspec") as warned:
        source = opened(memory, "*.npy")
    assert (len(warned), warned[0].filename) == (1, __file__)
    assert np.array_equal(source[-1], DATA[-1])
    assert source.stats().reads_by_path["fsspec"]


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
def test_fsspecs_chains_work(memory, s3):
    np.savez("a.npz", inner=DATA)
    memory.upload()
    assert np.array_equal(fastread.open(f"zip://*.npy::{memory.url}/a.npz")[3], DATA[3])
    s3.upload()
    options = {"s3": s3.options, "simplecache": {"cache_storage": str(s3.folder / "copies")}}
    for url in f"zip://inner.npy::{s3.url}/a.npz", f"simplecache::{s3.url}/*.npz":
        assert np.array_equal(fastread.open(url, storage_options=options)[3], DATA[3])


@pytest.mark.parametrize(("url", "missing"), [("s3://b/a", "s3fs"), ("memory://a", "fsspec")])
def test_a_missing_package_gives_the_command(monkeypatch, url, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=r'pip install "fastread\[remote\]"'):
        fastread.open(url)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_signs_and_lists_for_itself(s3):
    for number in range(2):
        np.save(f"{number}.npy", DATA)
    s3.upload()
    source = opened(s3, "*.npy", engine=UNCACHED)

    def child():
        for each in source, pickle.loads(pickle.dumps(source)), opened(s3, "*.npy"):
            assert np.array_equal(each[-1], DATA[-1])

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert np.array_equal(opened(s3, "1.npy")[0], source[0])


def test_views_and_the_loader(s3):
    np.savez("a.npz", x=DATA, y=DATA[:, 0])
    s3.upload()
    table = opened(s3, "a.npz")
    view = fastread.Table({"x": table["x"].reshape(-1, 4, 5), "y": table["y"]})
    batches = list(fastread.Loader(pickle.loads(pickle.dumps(view)), 1000, seed=0))
    firsts, labels = (np.concatenate([batch[name] for batch in batches]) for name in "xy")
    assert np.array_equal(firsts[:, 0, 0], labels)
    assert sorted(labels) == DATA[:, 0].tolist()


def test_rays_read_tasks_carry_the_options(s3):
    pytest.importorskip("ray.data")
    from fastread.ray import _Datasource

    np.save("a.npy", DATA[:, 0])
    s3.upload()
    tasks = _Datasource(opened(s3, "a.npy")).get_read_tasks(2)
    blocks = [block["data"].to_numpy() for task in tasks for block in task()]
    assert np.array_equal(np.concatenate(blocks), DATA[:, 0])
