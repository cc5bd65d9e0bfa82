"""Feeds a loader from a loopback server that fails one request in thirty, in every way it can.

Every row is checked. Memory, descriptors and connections must stay flat, while both caches keep
evicting. The exit status is 1 if not.
"""

import argparse
import io
import itertools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import h5py
import numpy as np
from rich.console import Console

import fastread
from bench import report
from bench.process import anonymous_bytes
from bench.results import Result
from tests import http_server

_ROWS, _WIDTH, _BATCH = 20_000, 1200, 32
_BATCHES_A_SECOND = 10  # which the server, being Python, keeps up with
_FAULT_SHARE = 1 / 30
_FAULTS = [
    *(http_server.status(code) for code in (408, 429, 500, 502, 503)),
    http_server.RESET,
    http_server.CUT,
    http_server.SILENT,
    http_server.STALLED,
    http_server.changing(delay=0.5),
]
_FIFTHS = 5
_MOST_GROWTH_MB = 10


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak_url", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="how long to read; default: 10")
    seconds = 60 * parser.parse_args(argv).minutes

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_serve, args=[theirs], daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FASTREAD_CACHE_DIR"] = folder
        engine = fastread.Engine(cache_bytes=1 << 20, disk_cache_bytes=16 << 20)
        with fastread.open(ours.recv(), ["plain", "gzip"], engine=engine) as table:
            ours.send("faults")
            result = _soak(table, seconds)
    report.print_result(Console(highlight=False, soft_wrap=True), "soak", result)
    return int(result.misses_a_floor)


def _values(rows: np.ndarray) -> np.ndarray:
    return (rows[:, None] * _WIDTH + np.arange(_WIDTH)).astype("i4")


def _serve(parent: Connection) -> None:
    content, chance = io.BytesIO(), random.Random(0)
    with h5py.File(content, "w") as file:
        file["plain"] = values = _values(np.arange(_ROWS))
        file.create_dataset("gzip", data=values, chunks=(1, _WIDTH), compression=1, shuffle=True)

    def now_and_then(reply: http_server.Reply) -> None:
        if chance.random() < _FAULT_SHARE:
            chance.choice(_FAULTS)(reply)

    with http_server.Server() as server:
        server.requests = deque(maxlen=1)
        parent.send(server.put("soak.h5", content.getvalue()))
        parent.recv()
        server.always = now_and_then
        with suppress(EOFError):
            parent.recv()


def _soak(table: fastread.Table, seconds: float) -> Result:
    loader = fastread.Loader(table, _BATCH, seed=0, with_indices=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    fifths: list[list[tuple[float, int, int]]] = [[] for _ in range(_FIFTHS)]
    start, wrong = time.monotonic(), 0
    for number, fifth in enumerate(fifths, 1):
        while not fifth or time.monotonic() - start < seconds * number / _FIFTHS:
            rows, batch = next(batches)
            wrong += sum(int((each != _values(rows)).any(axis=1).sum()) for each in batch.values())
            fifth.append((anonymous_bytes() / 1e6, *_descriptors()))
            time.sleep(1 / _BATCHES_A_SECOND)

    stats = table.stats()
    counted = "rows", "requests", "retries"
    result = Result(figures={name: getattr(stats, name) for name in counted})
    result.expect_at_most("wrong rows", wrong, 0)
    # The caches fill during the first fifth, and the connections come and go.
    limits = {"RssAnon, MB": _MOST_GROWTH_MB, "other descriptors": 0, "connections": 0}
    for (name, limit), first, last in zip(
        limits.items(), zip(*fifths[0], strict=True), zip(*fifths[-1], strict=True), strict=True
    ):
        result.figures[f"{name}, most in the first fifth"] = max(first)
        result.expect_at_most(f"growth of {name}", statistics.median(last) - max(first), limit)
    return result


def _descriptors() -> tuple[int, int]:
    """How many are no sockets, and how many are."""
    links = list(Path("/proc/self/fd").iterdir())
    sockets = sum(link.is_socket() for link in links)
    return len(links) - sockets, sockets


if __name__ == "__main__":
    sys.exit(main())
