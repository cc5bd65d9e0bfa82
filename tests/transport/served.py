"""Arrays and blobs on a test server."""

import io
import subprocess
import sys
import textwrap

import h5py
import numpy as np

import fastread
from fastread.store import transport

CONTENT = np.random.default_rng(0).bytes(200_000)


def random_rows(rows, row_bytes, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (rows, row_bytes), np.uint8)


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def as_hdf5(array, **options):
    with h5py.File(file := io.BytesIO(), "w") as root:
        root.create_dataset("x", data=array, **options)
    return file.getvalue()


def open_url(server, url, disk_cache_bytes=0):
    """The server then lists only the requests that follow opening."""
    engine = fastread.Engine(cache_bytes=0, disk_cache_bytes=disk_cache_bytes)
    source = fastread.open(url, engine=engine)
    server.requests.clear()
    return source


def serve_rows(server, rows=64, row_bytes=40_000, disk_cache_bytes=0):
    """By default, rows so long that each second one takes a request of its own."""
    array = random_rows(rows, row_bytes)
    return array, open_url(server, server.put("x.npy", as_npy(array)), disk_cache_bytes)


def serve_blob(server, headers=None, query="", **options):
    url = server.put("blob", CONTENT)
    options = {"size": len(CONTENT), "etag": server.etags["/blob"]} | options
    return transport.http_blob(url, (url + query, headers or {}), **options)


def reads_right(blob):
    return transport.read_ranges(blob, [(1000, 500)]) == [CONTENT[1000:1500]]


def start_python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process):
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    return output.strip()
