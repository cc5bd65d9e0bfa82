"""Stores on loopback. Write files in `store.folder`, call `store.upload()`, and open `store.url`.

`store` is each of them in turn; `s3` is a real MinIO, and `web` a plain web server.
"""

import base64
import os
import secrets
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import mock_services
import pytest
from mock_services import TOKEN

STORES = "s3", "web", "gcs", "azure", "hub", "memory"


@dataclass
class Store:
    folder: Path
    #: The URL of `folder`.
    url: str
    options: dict = field(default_factory=dict)
    #: The filesystem that files are copied to, unless `server` shows the folder itself.
    filesystem: object = None
    server: mock_services.Server | None = None

    def upload(self):
        if self.filesystem:
            files = [path for path in self.folder.rglob("*") if path.is_file()]
            for path in files:
                key = f"{self.url}/{path.relative_to(self.folder)}"
                self.filesystem.pipe_file(key, path.read_bytes())


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    pytest.importorskip("fsspec")
    pytest.importorskip("pycurl")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # which needs gRPC
    others, look_up = [], socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror(f"the tests talk only to loopback, not to {host}")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    with socket.socket() as deaf:  # libcurl looks names up by itself, unless it has a proxy
        deaf.bind(("127.0.0.1", 0))
        for name in "http_proxy", "https_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        yield
    assert not others


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory too, so that a test just writes its files."""
    (tmp_path / "served").mkdir()
    monkeypatch.chdir(tmp_path / "served")
    return tmp_path / "served"


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The `storage_options` of a running server."""
    pytest.importorskip("s3fs")
    if not shutil.which("minio"):
        pytest.skip("MinIO is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    key, secret = "fastread-test", secrets.token_hex(16)
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret}
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_SITE_REGION": "eu-west-1"}
    command = ["minio", "server", "--quiet", "--address", address, tmp_path_factory.mktemp("minio")]
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(address):
                assert server.poll() is None, "MinIO did not start"
                time.sleep(0.05)
            yield {
                "key": key,
                "secret": secret,
                "endpoint_url": f"http://{address}",
                "client_kwargs": {"region_name": "eu-west-1"},
            }
        finally:
            server.kill()


def _is_ready(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://{address}/minio/health/cluster"):
        return True
    return False


@pytest.fixture
def s3(minio, folder):
    filesystem, bucket = pytest.importorskip("s3fs").S3FileSystem(**minio), secrets.token_hex(8)
    filesystem.mkdir(bucket)
    return Store(folder, f"s3://{bucket}", minio, filesystem)


@pytest.fixture
def web(folder):
    with mock_services.Server(mock_services.Web, folder) as server:
        yield Store(folder, server.url, server=server)


@pytest.fixture
def gcs(folder):
    pytest.importorskip("gcsfs")
    # Given the bare token, gcsfs would ask Google when it expires.
    token = pytest.importorskip("google.oauth2.credentials").Credentials(TOKEN)
    with mock_services.Server(mock_services.Gcs, folder) as server:
        options = {"token": token, "project": "test", "endpoint_url": server.url}
        yield Store(folder, "gs://bucket", options, server=server)


@pytest.fixture
def azure(folder):
    pytest.importorskip("adlfs")
    with mock_services.Server(mock_services.Azure, folder) as server:
        key = base64.b64encode(TOKEN.encode()).decode()
        text = f"AccountName=account;AccountKey={key};BlobEndpoint={server.url}/account"
        yield Store(folder, "az://bucket", {"connection_string": text, "anon": True}, server=server)


@pytest.fixture
def hub(folder, monkeypatch):
    settings = pytest.importorskip("huggingface_hub.constants")
    with (
        mock_services.Server(mock_services.Hub, folder) as server,
        mock_services.Server(mock_services.Web, folder) as server.cdn,
    ):
        monkeypatch.setattr(settings, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(settings, "HF_HUB_OFFLINE", False)  # it would refuse loopback too
        options = {"token": TOKEN, "endpoint": server.url}
        yield Store(folder, "hf://datasets/user/data", options, server=server)


@pytest.fixture
def memory(folder):
    """A filesystem that gives no URL."""
    filesystem = pytest.importorskip("fsspec").filesystem("memory")
    yield Store(folder, f"memory://{secrets.token_hex(8)}", filesystem=filesystem)
    filesystem.store.clear()


_READ_BY_FSSPEC = pytest.mark.filterwarnings("ignore:.* is read through fsspec")


@pytest.fixture(params=[*STORES[:-1], pytest.param("memory", marks=_READ_BY_FSSPEC)])
def store(request):
    return request.getfixturevalue(request.param)
