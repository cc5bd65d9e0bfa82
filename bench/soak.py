"""Reads random batches of 64 x 401,408 float32 from a file larger than memory, beside h5py.

Memory and descriptors must stay flat, and the last fifth of the run may be slower than the first
only by as much as h5py's fifths differ. The exit status is 1 if not. The file is always deleted.
"""

import argparse
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py
import numpy as np
from rich.console import Console
from rich.progress import Progress, track

from bench import machine, peers, report
from bench.harness import DEFAULT_DATA, Bench, Indices, Read
from bench.process import anonymous_bytes
from bench.results import Result, Timing
from bench.workloads import DATASET, WORKLOADS, Workload
from fastread.runtime.resources import allowed_memory

_FILE_OVER_MEMORY = 1.5
_SPARE_DISK_BYTES = 1 << 30  # left free
_FIFTHS = 5
_MOST_GROWTH_MB = 10  # a tenth of one batch
_STAMP_STEP = 1024  # every so many values, a row holds its own number: one in each page

# Acted on between batches: an exception from a handler is lost if it lands in h5py's callbacks.
_signals: list[int] = []


@dataclass
class _Fifth:
    seconds: dict[str, list[float]] = field(default_factory=dict)
    memory_bytes: int = 0
    descriptors: int = 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=_positive, default=10, help="how long to read; default: 10")
    add("--gigabytes", type=_positive, help="the file's size; default: 1.5 times allowed memory")
    add("--data", type=Path, default=DEFAULT_DATA, metavar="FOLDER", help="where the file goes")
    add("--json", type=Path, metavar="FILE", help="write every figure, the machine and versions")
    options = parser.parse_args(argv)

    size = 1e9 * options.gigabytes if options.gigabytes else _FILE_OVER_MEMORY * allowed_memory()
    options.data.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(options.data).free) < size + _SPARE_DISK_BYTES:
        parser.error(
            f"the soak needs {(size + _SPARE_DISK_BYTES) / 1e9:,.1f} GB in {options.data}, which "
            f"has {free / 1e9:,.1f} GB free; choose another folder with --data"
        )
    wide = WORKLOADS["wide"]
    workload = replace(wide, shape=(math.ceil(size / wide.row_bytes), *wide.shape[1:]))

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: _signals.append(number))
    console = Console(highlight=False, soft_wrap=True)
    if size <= allowed_memory():
        console.print("[yellow]The file fits in memory, so this is only a trial.")
    with tempfile.TemporaryDirectory(prefix="soak-", dir=options.data) as folder:
        path = Path(folder, "soak.h5")
        _write(path, workload, console)
        result = _judge(_soak(path, workload, 60 * options.minutes, console))
    result.figures = {"file, GB": size / 1e9, "minutes": options.minutes} | result.figures
    report.print_result(console, "soak", result)
    if options.json:
        report.write_json(options.json, Bench(options.data), machine.versions(), {"soak": result})
    return int(result.misses_a_floor)


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return float(text)


def _unwind_if_signalled() -> None:
    if _signals:
        sys.exit(128 + _signals[0])


def _write(path: Path, workload: Workload, console: Console) -> None:
    """Leaves the page cache as full as it will stay, so the first fifth has no handicap."""
    values = np.random.default_rng(0).random(workload.shape[1], np.float32)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(DATASET, workload.shape, workload.dtype)
        for row in track(range(workload.rows), "Writing", console=console, transient=True):
            _unwind_if_signalled()
            values[::_STAMP_STEP] = row
            dataset[row] = values
    os.sync()


def _soak(path: Path, workload: Workload, seconds: float, console: Console) -> list[_Fifth]:
    draw = workload.draw()
    fifths = [_Fifth() for _ in range(_FIFTHS)]
    with (
        peers.open_fastread(path) as ours,
        peers.open_h5py(path, peers.h5py_read_direct) as theirs,
        Progress(console=console, auto_refresh=False, transient=True) as progress,
    ):
        task = progress.add_task("Reading", total=seconds)
        start = time.monotonic()
        for number, fifth in enumerate(fifths, 1):
            while not fifth.seconds or time.monotonic() - start < seconds * number / _FIFTHS:
                _unwind_if_signalled()
                for name, read in (("fastread", ours), ("h5py", theirs)):
                    fifth.seconds.setdefault(name, []).append(_time_batch(name, read, draw()))
                fifth.memory_bytes = max(fifth.memory_bytes, anonymous_bytes())
                fifth.descriptors = max(fifth.descriptors, len(os.listdir("/proc/self/fd")))
                progress.update(task, completed=time.monotonic() - start, refresh=True)
    return fifths


def _time_batch(name: str, read: Read, indices: Indices) -> float:
    start = time.perf_counter()
    batch = read(indices)
    seconds = time.perf_counter() - start
    if not (batch[:, ::_STAMP_STEP] == indices[:, None]).all():
        raise AssertionError(f"{name} returned wrong rows")
    return seconds


def _judge(fifths: list[_Fifth]) -> Result:
    result = Result()
    first, last = fifths[0], fifths[-1]
    medians = {}
    for name in first.seconds:
        result.timings[name] = Timing([each for fifth in fifths for each in fifth.seconds[name]])
        medians[name] = [float(np.median(fifth.seconds[name])) for fifth in fifths]
        for number, median in enumerate(medians[name], 1):
            result.figures[f"{name}, fifth {number}, p50 ms"] = 1e3 * median
    result.figures["RssAnon in the first fifth, MB"] = first.memory_bytes / 1e6

    slowdown = medians["fastread"][-1] / medians["fastread"][0]
    noise = max(medians["h5py"]) / min(medians["h5py"])
    growth_mb = (last.memory_bytes - first.memory_bytes) / 1e6
    result.expect_at_most("last fifth's time over the first's", slowdown, noise)
    result.expect_at_most("growth of RssAnon, MB", growth_mb, _MOST_GROWTH_MB)
    result.expect_at_most("growth of open descriptors", last.descriptors - first.descriptors, 0)
    return result


if __name__ == "__main__":
    sys.exit(main())
