"""How decoding scales to 64 threads, with a codec that sleeps and so needs no cores.

Each chunk takes from half to one and a half times its mean. The serial time is that in which no
thread decodes. Locks are counted in a run of their own, since counting takes time.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from bench import native, page_cache
from bench.harness import Bench
from bench.results import Result

_THREADS = 64
_BATCHES = 3
# Bytes in a chunk, chunks in a batch, and the mean seconds of one. Two cores must be able to copy
# what 64 threads decode.
_SHAPES = {"small": (12_288, 4096, 0.004), "large": (1 << 20, 512, 0.1)}


def scaling(shape: str, cold: bool, bench: Bench) -> Result:
    from deflate import _deflate

    size, chunks, seconds = _SHAPES[shape]
    chunks, seconds = bench.size((chunks, seconds), quick=(8, 0.0001))
    path = bench.file(f"cores-{shape}.h5", partial(_write, size, 2 * chunks))
    codec, counter = (
        native.library(bench, [native.ROOT / "bench" / f"{name}.cpp"], [])._name
        for name in ("sleeping_codec", "lock_counter")
    )

    def run(threads: int, chunks: int, **variables: str) -> dict[str, float]:
        arguments = json.dumps([str(path), codec, threads, chunks, seconds, cold])
        environment = os.environ | variables | {"LIBDEFLATE": _deflate.__file__}
        command = [sys.executable, "-m", __name__, arguments]
        return json.loads(subprocess.check_output(command, env=environment, cwd=native.ROOT))

    share = max(1, chunks // _THREADS)
    one, many = run(1, share), run(_THREADS, chunks)
    locks = run(_THREADS, chunks, LD_PRELOAD=counter)
    result = Result(
        figures={
            "ms a batch": 1e3 * many["seconds"],
            "serial ms a batch": 1e3 * many["serial"],
            "locks a chunk": locks["all"] / chunks,
            "locks of the busiest mutex a chunk": locks["busiest"] / chunks,
        }
    )
    speedup = one["seconds"] / share / (many["seconds"] / chunks)
    result.expect_at_least("times one thread", speedup, 48)
    return result


def _write(size: int, chunks: int, path: Path) -> None:
    with h5py.File(path, "w") as file:
        options = {"chunks": (1, size), "compression": "gzip", "compression_opts": 0}
        file.create_dataset("x", data=np.ones((chunks, size), "u1"), **options)


def _measure(path: str, codec: str, threads: int, chunks: int, seconds: float, cold: bool) -> None:
    from fastread import _core

    _core.load_libdeflate(codec)  # before the engine's module loads the real one
    import fastread

    sleeping, process = ctypes.CDLL(codec), ctypes.CDLL(None)
    sleeping.serial_nanoseconds.restype = ctypes.c_int64
    sleeping.set_mean_nanoseconds(ctypes.c_int64(round(seconds * 1e9)))
    count_locks = getattr(process, "take_lock_counts", lambda *counts: None)
    locks, busiest = ctypes.c_int64(), ctypes.c_int64()
    # A cache that takes each chunk in, and holds too few to serve many again.
    engine = fastread.Engine(threads, cache_bytes=max(os.path.getsize(path) // 256, 1 << 20))
    array = fastread.open(path, engine=engine)
    out, batches = np.ones((chunks, *array.shape[1:]), "u1"), []
    for seed in range(1 + _BATCHES):
        (page_cache.evict if cold else page_cache.load)([Path(path)])
        rows = np.random.default_rng(seed).permutation(len(array))[:chunks]
        count_locks(ctypes.byref(locks), ctypes.byref(busiest))
        started, serial = time.perf_counter(), sleeping.serial_nanoseconds()
        array.take(rows, out=out)
        took, serial = time.perf_counter() - started, (sleeping.serial_nanoseconds() - serial) / 1e9
        count_locks(ctypes.byref(locks), ctypes.byref(busiest))
        batches.append(
            {"seconds": took, "serial": serial, "all": locks.value, "busiest": busiest.value}
        )
    del batches[0]  # which starts the threads
    print(json.dumps({key: statistics.median(b[key] for b in batches) for key in batches[0]}))


CASES = {
    f"{state}/{shape}": partial(scaling, shape, state == "cold")
    for state in ("warm", "cold")
    for shape in _SHAPES
}

if __name__ == "__main__":
    _measure(*json.loads(sys.argv[1]))
