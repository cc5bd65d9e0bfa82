import json
from typing import NamedTuple

import h5py
import numpy as np
import pytest

from fastread.cli import main
from fastread.runtime.engine import default_engine


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """Runs commands in this process."""

    def __init__(self, capture):
        self._capture = capture

    def run(self, *arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return Outcome(status, *self._capture.readouterr())

    def text(self, *arguments):
        outcome = self.run(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a failed command prints."""
        status, out, err = self.run(*arguments)
        lines = [line for line in err.splitlines() if "(%)" not in line]  # progress, if slow
        assert status != 0
        assert not out
        assert len(lines) == 1, err
        assert lines[0].startswith("fastread: error: ")
        return lines[0]


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """The working directory is the test's own."""
    monkeypatch.chdir(tmp_path)
    return Cli(capfd)


@pytest.fixture
def cache_of(monkeypatch):
    """Sets the default engine's `cache_bytes`."""

    def set_size(size):
        monkeypatch.setenv("FASTREAD_CACHE_BYTES", str(size))
        default_engine.cache_clear()

    yield set_size
    default_engine.cache_clear()


@pytest.fixture
def rows():
    return np.random.default_rng(0).integers(64, size=(2400, 128)).astype("f4")


@pytest.fixture
def tall(tmp_path, rows):
    """An HDF5 file whose chunks are bad for rows."""
    with h5py.File(tmp_path / "tall.h5", "w") as file:
        file.create_dataset("x", data=rows, chunks=(600, 16), compression=1, shuffle=True)
    return tmp_path / "tall.h5"


@pytest.fixture
def photos(tmp_path):
    """A folder of two classes."""
    image = pytest.importorskip("PIL.Image")
    generator = np.random.default_rng(0)
    for number in range(12):
        folder = tmp_path / "photos" / ("cat", "dög")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(256, size=(20 + number, 30, 3), dtype="u1")
        image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "photos"
