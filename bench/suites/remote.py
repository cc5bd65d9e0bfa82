"""Random rows from a server that answers after 20 ms, at 90 MB/s a connection."""

import compileall
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np
from numpy.typing import NDArray

import fastread
from bench import native
from bench.harness import Bench, Contender, Indices, Read, require
from bench.object_server import serving
from bench.results import Result, Timing
from bench.workloads import DATASET, Workload

PLAIN = Workload("remote-rows", (40_000, 40, 40, 3), "uint8", 192)
GZIP = Workload("remote-gzrow", (16_000, 40, 40, 3), "uint8", 192, (1, 40, 40, 3), "gzip")
LARGE = Workload("remote-large", (64, 1024, 1024, 3), "uint8", 16)
FIRST_ROWS = 64
TENSORSTORE_IN_FLIGHT = 256

# Each prints the seconds from after its imports to its first rows.
FIRST_BATCH_PROGRAMS = {
    "fastread": ("import fastread, h5py", "fastread.open(url, 'x').take(rows)"),
    "h5py:blocks": (
        "import aiohttp, fsspec, h5py",
        "h5py.File(fsspec.open(url).open())['x'][rows]",
    ),
    "h5py:exact": (
        "import aiohttp, fsspec, h5py",
        "h5py.File(fsspec.open(url, cache_type='none').open())['x'][rows]",
    ),
}
FIRST_BATCH = """
import sys, time
{}
url, rows = sys.argv[1], list(map(int, sys.argv[2:]))
began = time.perf_counter()
{}
print(time.perf_counter() - began)
"""


def _ours(name: str, path: str | Path, disk_cache_bytes: int = 0, **options: Any) -> Contender:
    @contextmanager
    def opener() -> Iterator[Read]:
        engine = fastread.Engine(cache_bytes=0, disk_cache_bytes=disk_cache_bytes)
        with fastread.open(path, DATASET, engine=engine) as array:
            yield array.take

    return Contender(name, opener, ["pycurl"], **options)


def _offsets(path: Path, workload: Workload) -> NDArray[np.int64]:
    with h5py.File(path) as file:
        return file[DATASET].id.get_offset() + np.arange(workload.rows) * workload.row_bytes


def _limit(bench: Bench, workload: Workload, url: str) -> Contender:
    offsets = _offsets(workload.hdf5(bench), workload)

    @contextmanager
    def opener() -> Iterator[Read]:
        from pycurl import _pycurl

        library = native.library(bench, [native.ROOT / "bench" / "curl_limit.cpp"], ["-ldl"])
        library.open_loop.restype = ctypes.c_void_p
        loop = ctypes.c_void_p(library.open_loop(os.fsencode(_pycurl.__file__), url.encode()))

        def read(rows: Indices) -> NDArray[Any]:
            out, starts = np.empty((len(rows), *workload.shape[1:]), workload.dtype), offsets[rows]
            sizes = map(ctypes.c_int64, (len(rows), workload.row_bytes))
            if library.get_rows(loop, starts.ctypes, *sizes, out.ctypes):
                raise OSError(f"libcurl did not get every row of {url}")
            return out

        yield read
        library.close_loop(loop)

    return Contender("limit", opener, ["pycurl"])


def _cat_ranges(bench: Bench, workload: Workload, url: str) -> Contender:
    offsets = _offsets(workload.hdf5(bench), workload)

    @contextmanager
    def opener() -> Iterator[Read]:
        import aiohttp
        import fsspec

        async def unlimited_client(**options: Any) -> Any:
            return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), **options)

        filesystem = fsspec.filesystem("http", get_client=unlimited_client)

        def read(rows: Indices) -> NDArray[Any]:
            starts, ends = offsets[rows].tolist(), (offsets[rows] + workload.row_bytes).tolist()
            pieces = filesystem.cat_ranges([url] * len(rows), starts, ends, batch_size=len(rows))
            return np.frombuffer(b"".join(pieces), workload.dtype).reshape(-1, *workload.shape[1:])

        yield read

    return Contender("fsspec", opener, ["aiohttp", "fsspec"])


def _h5py(url: str) -> Contender:
    @contextmanager
    def opener() -> Iterator[Read]:
        import fsspec

        with fsspec.open(url, cache_type="none") as file, h5py.File(file) as root:
            dataset = root[DATASET]
            yield lambda rows: np.stack([dataset[row] for row in rows.tolist()])

    return Contender("h5py", opener, ["aiohttp", "fsspec"])


def _tensorstore(bench: Bench, workload: Workload, origin: str) -> Contender:
    @contextmanager
    def opener() -> Iterator[Read]:
        import tensorstore

        spec = {
            "driver": "zarr",
            "kvstore": f"{origin}/{workload.zarr(bench).name}/",
            "context": {"http_request_concurrency": {"limit": TENSORSTORE_IN_FLIGHT}},
            "recheck_cached_metadata": False,
        }
        store = tensorstore.open(spec, read=True).result()
        yield lambda rows: np.asarray(store[rows].read().result())

    return Contender("TensorStore", opener, ["tensorstore"])


@contextmanager
def _served(bench: Bench, workload: Workload, slow_share: float = 0) -> Iterator[str]:
    """The URL of the workload's file, with an empty cache folder."""
    path = workload.hdf5(bench)
    with (
        serving(bench, path.parent, slow_share) as origin,
        tempfile.TemporaryDirectory(dir=bench.data) as cache,
        mock.patch.dict(os.environ, FASTREAD_CACHE_DIR=cache),
    ):
        yield f"{origin}/{path.name}"


def _expect(result: Result, peer: str, floor: float, goal: float) -> Result:
    result.expect_speedup(peer, floor)
    result.expect_speedup(peer, goal, "goal")
    return result


def rows(bench: Bench) -> Result:
    workload = PLAIN.sized(bench)
    with _served(bench, workload) as url:
        peers = _limit(bench, workload, url), _cat_ranges(bench, workload, url), _h5py(url)
        contenders = [_ours("fastread", url), *peers]
        result = bench.race_warm(contenders, workload.draw(), [workload.hdf5(bench)], rounds=24)
    result.expect_speedup("h5py", 90)
    return _expect(result, "limit", 0.8, 0.95)


def stragglers(bench: Bench) -> Result:
    """One request in a hundred is ten times slower."""
    workload = PLAIN.sized(bench)
    with _served(bench, workload, slow_share=0.01) as url:
        engine = fastread.Engine(cache_bytes=0, disk_cache_bytes=0)
        require("pycurl")
        array = fastread.open(url, DATASET, engine=engine)
        ours = Contender("fastread", partial(nullcontext, array.take))
        contenders = [ours, _limit(bench, workload, url), _cat_ranges(bench, workload, url)]
        files = [workload.hdf5(bench)]
        result = bench.race_warm(contenders, workload.draw(), files, rounds=40, seconds=5)
    stats = array.stats()
    result.expect_at_most("share of requests that are hedges", stats.hedges / stats.requests, 0.04)
    return _expect(result, "limit", 2, 3)


def gzip_rows(bench: Bench) -> Result:
    workload = GZIP.sized(bench)
    with _served(bench, workload) as url:
        contenders = [_ours("fastread", url), _tensorstore(bench, workload, url.rpartition("/")[0])]
        result = bench.race_warm(contenders, workload.draw(), [workload.hdf5(bench)], rounds=24)
    return _expect(result, "TensorStore", 1, 1.15)


def large_rows(bench: Bench) -> Result:
    workload = LARGE.sized(bench)
    with _served(bench, workload) as url:
        contenders = [_ours("fastread", url), _limit(bench, workload, url)]
        result = bench.race_warm(contenders, workload.draw(), [workload.hdf5(bench)])
    return _expect(result, "limit", 0.8, 0.95)


def first_batch(bench: Bench) -> Result:
    """A new process with nothing cached."""
    require("pycurl", "aiohttp", "fsspec")
    workload, result = GZIP.sized(bench), Result()
    generator = np.random.default_rng(0)
    compileall.compile_dir(fastread.__path__[0], quiet=2)  # as pip did for the peers
    for _ in range(bench.size(2, quick=1) * bench.longer):
        wanted = np.sort(generator.choice(workload.rows, FIRST_ROWS, replace=False))
        for name in filter(bench.wants, FIRST_BATCH_PROGRAMS):
            program = FIRST_BATCH.format(*FIRST_BATCH_PROGRAMS[name])
            with _served(bench, workload) as url:
                command = [sys.executable, "-c", program, url, *map(str, wanted)]
                seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            result.timings.setdefault(name, Timing()).seconds.append(seconds)
    return _expect(result, "h5py", 2, 4)


def second_epoch(workload: Workload, bench: Bench) -> Result:
    workload = workload.sized(bench)
    path, epoch_seconds = workload.hdf5(bench), {}

    def first_epoch(read: Read) -> None:
        began = time.perf_counter()
        workload.read_every_row(read)
        epoch_seconds["first epoch, filling the disk cache (s)"] = time.perf_counter() - began

    with _served(bench, workload) as url:
        contenders = [
            _ours("fastread", url, disk_cache_bytes=2 * path.stat().st_size, prime=first_epoch),
            _ours("local file", path, prime=workload.read_every_row),
        ]
        result = bench.race_warm(contenders, workload.draw(), [path])
    result.figures |= epoch_seconds
    return _expect(result, "local file", 0.5, 0.8)


CASES = {
    "rows": rows,
    "stragglers": stragglers,
    "gzip": gzip_rows,
    "large": large_rows,
    "first-batch": first_batch,
    "second-epoch/gzip": partial(second_epoch, GZIP),
    "second-epoch/rows": partial(second_epoch, PLAIN),
}
