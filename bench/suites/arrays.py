"""Random rows of HDF5 arrays, beside h5py, mappings, TensorStore, hidefix, Lance and bare loops.

cold    the files are evicted before every three batches, or once a fifth has been fetched
warm    the files are in the page cache; fastread has no chunk cache, the peers their default one
cached  every reader that has a chunk cache gets 1 GiB, filled beforehand
beyond  as cold, but fastread is told that the memory is a sixteenth of the file, and has found the
        page cache of no use before each turn, which counts as opening; so the one part in eight
        that would go through the cache again is not timed
"""

import json
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench import limit, peers
from bench.harness import Bench, Contender
from bench.results import Result, Unavailable, peer_of
from bench.workloads import COLD_SHARE, WORKLOADS, Workload

Targets = dict[str, float]  # how many times as fast as each peer

# Floors, then goals.
TARGETS: dict[tuple[str, str], tuple[Targets, Targets]] = {
    ("cold", "image"): ({"h5py": 6, "madvise": 4}, {"limit": 0.95}),
    ("cold", "embed"): ({"h5py": 6, "madvise": 4}, {"limit": 0.95}),
    ("cold", "wide"): ({"h5py": 1.4}, {"limit": 1}),
    ("cold", "bigchunk"): ({"h5py": 4}, {"limit": 0.95}),
    ("beyond", "image"): ({}, {"limit": 0.95}),
    ("beyond", "embed"): ({}, {"limit": 0.95}),
    ("beyond", "bigchunk"): ({}, {"limit": 0.95}),
    ("warm", "image"): ({"h5py": 18, "memmap": 0.8}, {"memmap": 1.1}),
    ("warm", "embed"): ({"h5py": 50, "memmap": 0.8}, {"memmap": 1.1}),
    ("warm", "wide"): ({"h5py": 1.4, "memmap": 1}, {"memmap": 1.4}),
    ("warm", "bigchunk"): ({"h5py": 20}, {"limit": 0.85}),
    ("warm", "gzrow"): ({"h5py": 2.2, "TensorStore": 1.1}, {"limit": 0.9}),
    ("warm", "gzsmall"): ({"h5py": 2.2, "TensorStore": 1.1}, {"limit": 0.9}),
    ("warm", "gzlarge"): ({"h5py": 2.2, "TensorStore": 1.1}, {"limit": 0.9}),
    ("warm", "gzauto"): ({"h5py": 4, "TensorStore": 1}, {"TensorStore": 1.5}),
    ("warm", "lzf"): ({"h5py": 2}, {"h5py": 3}),
    ("warm", "zstd"): ({"h5py": 1.7, "TensorStore": 1}, {"TensorStore": 1.3}),
    ("cached", "gzrow"): ({"h5py": 3, "TensorStore": 1.5}, {"TensorStore": 3}),
    ("cached", "gzauto"): ({"h5py": 10, "TensorStore": 5}, {"TensorStore": 15}),
}


def random_batches(state: str, name: str, bench: Bench) -> Result:
    workload = WORKLOADS[name].sized(bench)
    contenders = _contenders(bench, workload, state)
    files = _files(bench, workload, contenders)
    if state in ("cold", "beyond"):
        cold_bytes = COLD_SHARE * files[0].stat().st_size
        # Large reads vary by a factor of two, and their median needs more than a dozen batches.
        seconds = 6 if name == "wide" else 1.5
        result = bench.race_cold(
            contenders, workload.draw(), files, cold_bytes=cold_bytes, seconds=seconds
        )
    else:
        result = bench.race_warm(contenders, workload.draw(), files)
    floors, goals = TARGETS[state, name]
    for peer, target in floors.items():
        result.expect_speedup(peer, target)
    for peer, target in goals.items():
        result.expect_speedup(peer, target, "goal")
    return result


def _contenders(bench: Bench, workload: Workload, state: str) -> list[Contender]:
    if state == "beyond":
        return [peers.beyond_memory(bench, workload), *limit.contenders(bench, workload, cold=True)]
    cold, cached = state == "cold", state == "cached"
    contenders = peers.with_fastread(bench, workload, cached=cached)
    contenders += peers.with_h5py(bench, workload, cached=cached)
    if workload.codec in ("gzip", "zstd"):
        contenders += peers.with_tensorstore(bench, workload, cached=cached)
    if cached:
        return contenders
    if not workload.chunks:
        contenders += peers.with_memmap(bench, workload)
        if cold:
            contenders += peers.with_memmap(bench, workload, madvise=True)
        contenders += peers.with_lance(bench, workload)
    elif not workload.codec:
        contenders += peers.with_uncached_h5py(bench, workload)
    if workload.codec in (None, "gzip"):
        contenders += peers.with_hidefix(bench, workload)
    if not workload.codec or (workload.codec == "gzip" and not workload.shuffle):
        contenders += limit.contenders(bench, workload, cold=cold)
    return contenders


def _files(bench: Bench, workload: Workload, contenders: list[Contender]) -> list[Path]:
    """Builds what the contenders need now, so that it is not taken for their time to open."""
    wanted = {peer_of(each.name) for each in contenders if bench.wants(each.name)}
    files = [workload.hdf5(bench)]
    for peer, copy in {"TensorStore": workload.zarr, "Lance": workload.lance}.items():
        if peer in wanted:
            with suppress(Unavailable):  # the race says so
                files.append(copy(bench))
    if "limit" in wanted:
        with suppress(Unavailable):
            limit.library(bench)
    return files


def device(bench: Bench) -> Result:
    """What fio gets from the disk."""
    if not shutil.which("fio"):
        raise Unavailable("needs fio")
    path = WORKLOADS["image"].sized(bench).hdf5(bench)

    def reads_a_second(size: str, depth: int) -> float:
        options = {
            "name": "device",
            "filename": str(path).replace(":", r"\:"),
            "rw": "randread",
            "ioengine": "libaio",
            "direct": 1,
            "bs": size,
            "iodepth": depth,
            "runtime": bench.size("2s", quick="20ms"),
            "output-format": "json",
        }
        command = ["fio", "--readonly", *(f"--{key}={value}" for key, value in options.items())]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            raise Unavailable(f"fio failed: {run.stderr.strip()}")
        return float(json.loads(run.stdout)["jobs"][0]["read"]["iops"])

    return Result(
        figures={
            "random 4 KiB reads a second, one at a time": reads_a_second("4k", 1),
            "random 4 KiB reads a second, 128 in flight": reads_a_second("4k", 128),
            "MiB a second in random 1 MiB reads, 16 in flight": reads_a_second("1m", 16),
        }
    )


CASES: dict[str, Callable[[Bench], Result]] = {"cold/fio": device} | {
    f"{state}/{name}": partial(random_batches, state, name) for state, name in TARGETS
}
