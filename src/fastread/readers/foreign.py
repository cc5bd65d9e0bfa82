"""Rows of a user's own source: anything with a length and `take`."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.reader import Reader, WholeRowReader


class Foreign(Reader[Any]):
    """Calls `take` once a batch, and one at a time, since nothing says that it is thread-safe."""

    def __init__(self, source: Any) -> None:
        self.length, self.label = len(source), f"a {type(source).__name__}"
        self._source = source
        # By process, since a take that a fork left behind never ends.
        self._locks: dict[int, threading.Lock] = {}

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Any]:
        def take() -> Any:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                return self._source.take(rows.copy())

        return batch.once((self, rows.tobytes()), lambda: batch.result_of(take))


class ForeignColumn(Reader[Any]):
    """``convert`` of what `keys` lead to in the batches of `base`, which are dicts."""

    def __init__(self, base: Foreign, keys: tuple[str, ...], convert: Callable[[Any], Any]) -> None:
        self.bases, self.length = (base,), base.length
        self.label = ":".join([base.label, *keys])
        self._keys, self._convert = keys, convert

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Any]:
        whole = self.bases[0].request(batch, rows)

        def column() -> Any:
            values: Any = whole()
            for key in self._keys:
                if not (isinstance(values, Mapping) and key in values):
                    raise ValueError(f"a batch lacks {self.label}, which the first one had")
                values = values[key]
            count = values.shape[0] if hasattr(values, "shape") else len(values)
            if count != len(rows):
                raise ValueError(f"{self.label} gave {count} rows for {len(rows)} indices")
            return self._convert(values)

        return column


class ForeignArray(WholeRowReader):
    """A column whose batches are arrays with the row shape and the dtype of `example`."""

    def __init__(self, column: ForeignColumn, example: NDArray[Any]) -> None:
        super().__init__((column.length, *example.shape[1:]), example.dtype)
        self.bases, self._label = (column,), column.label

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        taken = self.bases[0].request(batch, rows)

        def copy() -> None:
            values = taken()
            if masked.is_masked(self.dtype):
                values = masked.as_records(values)
            elif masked.has_nulls(values):
                raise ValueError(f"{self._label} gave masked values, but a plain array at first")
            if (values.shape[1:], values.dtype) != (self.shape[1:], self.dtype):
                raise ValueError(
                    f"{self._label} gave rows of shape {values.shape[1:]} and dtype "
                    f"{values.dtype}, but {self.shape[1:]} and {self.dtype} at first"
                )
            np.copyto(out.reshape(values.shape), values)

        batch.then(copy)
