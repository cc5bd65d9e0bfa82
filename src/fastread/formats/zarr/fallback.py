"""Arrays that the core can't read, read through zarr-python."""

import math
import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, rows_in
from fastread.readers.reader import ArrayReader, Storage
from fastread.runtime.threads import check_cancelled


class ZarrFallback(ArrayReader, Storage):
    """`opener` gives a `zarr.Array` like `array` for the length of a batch. A scalar is one row.

    Strings of varying length come as `str` objects.
    """

    fallback_library = "zarr-python"

    def __init__(
        self, array: Any, opener: Callable[[], AbstractContextManager[Any]], label: str, reason: str
    ) -> None:
        dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
        chunks = tuple(max(1, size) for size in array.chunks)
        ArrayReader.__init__(self, array.shape or (1,), dtype, chunks or None)
        Storage.__init__(self, None)
        self.fallback_reason, self.label = reason, label
        self._opener: Callable[[], AbstractContextManager[Any]] | None = opener

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        rows, places = np.unique(rows_in(starts, lengths), return_inverse=True)
        self._defer(batch, lambda array: array.get_orthogonal_selection(rows)[places], out)

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        def read(array: Any) -> Any:
            if math.prod(boxes.extent) == 1:
                return array.get_coordinate_selection(tuple(boxes.corners.T))
            values = np.empty(boxes.shape, self.dtype)
            for place, corner in enumerate(boxes.corners.tolist()):
                check_cancelled()
                values[place] = array[boxes.slices(corner)]
            return values

        self._defer(batch, read, out)

    def preload(self) -> None:
        self.read_through()

    def close(self) -> None:
        self._opener = None

    def _defer(self, batch: Batch, read: Callable[[Any], Any], out: NDArray[Any]) -> None:
        if not (opener := self._opener):
            raise ValueError(f"{self.label} is closed")
        _, counters = batch.account(self.engine, self.counters)

        def step() -> None:
            started = time.perf_counter()
            with opener() as array:
                try:
                    out[...] = read(array).reshape(out.shape) if array.shape else array[()]
                except (RuntimeError, ValueError, EOFError, OSError, zlib.error) as error:
                    # Codecs report damage in each of these ways, but never with an errno.
                    if getattr(error, "errno", None) or isinstance(error, CorruptDataError):
                        raise
                    cause = f"zarr-python can't decode a chunk: {error}"
                    raise CorruptDataError(cause, self.label) from error
            counters.add_fallback_read(out.nbytes, time.perf_counter() - started)

        batch.then(step)
