"""The server of object_server.cpp, on loopback and in a process of its own."""

import ctypes
import multiprocessing
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from bench import native
from bench.harness import Bench

LATENCY_SECONDS = 0.020
BYTES_PER_SECOND = 90e6  # on each connection


@contextmanager
def serving(bench: Bench, folder: Path, slow_share: float = 0) -> Iterator[str]:
    """Yields the URL of `folder`. `slow_share` of the replies take ten times as long to begin."""
    serve = native.library(bench, [Path(__file__).with_suffix(".cpp")], ["-pthread"]).serve
    serve.argtypes = ctypes.c_int, ctypes.c_double, ctypes.c_double, ctypes.c_double
    latency = bench.size(LATENCY_SECONDS, quick=0.001)

    def run() -> None:
        os.chdir(folder)
        serve(listener.fileno(), latency, BYTES_PER_SECOND, slow_share)

    with (
        socket.create_server(("127.0.0.1", 0), backlog=4096) as listener,
        mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
    ):
        process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()
