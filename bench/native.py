"""Compiles the benchmark's C++ on demand."""

import ctypes
import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.harness import Bench
from bench.results import Unavailable

ROOT = Path(__file__).parents[1]

_FLAGS = ("-std=c++20", "-O3", "-DNDEBUG", "-shared", "-fPIC", "-fno-semantic-interposition")


def library(
    bench: Bench, sources: Sequence[Path], flags: Sequence[str], headers: Sequence[Path] = ()
) -> ctypes.CDLL:
    """The shared library built from `sources`; built again when they or `headers` change."""
    command = [os.environ.get("CXX", "c++"), *_FLAGS, *map(str, sources), *flags]
    digest = hashlib.sha256(" ".join(command).encode())
    for file in (*sources, *headers):
        digest.update(file.read_bytes())

    def build(path: Path) -> None:
        try:
            subprocess.run([*command, "-o", path], check=True, capture_output=True, text=True)
        except FileNotFoundError as error:
            raise Unavailable(f"needs the C++ compiler {command[0]}") from error
        except subprocess.CalledProcessError as error:
            lines = error.stderr.splitlines()
            cause = next((line for line in lines if "error" in line), error.stderr)
            raise Unavailable(f"{sources[0].name} does not compile: {cause}") from error

    name = f"lib/{sources[0].stem}-{digest.hexdigest()[:12]}.so"
    return ctypes.CDLL(str(bench.file(name, build)))
