"""Rows that are each a whole small file, such as an encoded image."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastread import _core
from fastread.readers.batch import Batch, Indices
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, Storage
from fastread.runtime.engine import Engine
from fastread.store.paths import store_of
from fastread.store.urls import Url

# Enough to keep a disk busy, and little memory even when the files are large photographs.
_PRELOAD_FILES = 64


class WholeFiles(Reader[Ragged], Storage):
    """Nothing is opened before it is read. A failure is an OSError whose `filename` is the path."""

    def __init__(self, label: str, paths: Sequence[str], engine: Engine | None) -> None:
        Storage.__init__(self, engine)
        self.length = len(paths)
        self.paths = paths
        self._label = label
        self._closed = False

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        if self._closed:
            raise ValueError(f"{self._label} is closed")
        paths: list[Any] = list(map(self.paths.__getitem__, rows.tolist()))
        if isinstance(self.paths[0], Url):
            paths = [store_of(path).core_blob(path) for path in paths]
        files = _core.WholeFiles(paths)
        batch.submission.add(files, *batch.account(self.engine, self.counters))

        def collect() -> Ragged:
            offsets = np.empty(len(rows) + 1, np.int64)
            files.write_offsets(offsets)
            values = batch.output((int(offsets[-1]),), np.dtype(np.uint8))
            files.write_bytes(values)
            return Ragged(values, offsets)

        return batch.result_of(collect)

    def file_of(self, row: int) -> str:
        return str(self.paths[row])

    def preload(self) -> None:
        self.read_through(_PRELOAD_FILES)

    def close(self) -> None:
        self._closed = True
