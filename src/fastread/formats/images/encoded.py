"""Encoded images, however a source holds them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader

_BYTE = np.dtype(np.uint8)


class Encoded(Reader[Ragged]):
    """Each row's bytes, end to end. `remark` says more of a row, for messages."""

    def __init__(
        self, base: Reader[Any], label: str, remark: Callable[[int], str] | None = None
    ) -> None:
        self.bases = (base,)
        self.length = base.length
        self._label, self._remark = label, remark

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        read = self.bases[0].request(batch.without_allocator(), rows)
        return batch.result_of(lambda: self._joined(read(), rows))

    def file_of(self, row: int) -> str:
        return super().file_of(row) or self._label

    def describe(self, row: int) -> str:
        remark = self._remark and self._remark(row)
        return f"the image in row {row}" + (f" ({remark})" if remark else "")

    def _joined(self, values: Ragged | NDArray[Any], rows: Indices) -> Ragged:
        if isinstance(values, Ragged) and not isinstance(values.values, Ragged):
            return Ragged(np.ascontiguousarray(values.values), values.offsets)
        if isinstance(values, np.ndarray) and not values.dtype.hasobject:  # padded to one width
            flat = values.reshape(-1).view(_BYTE)
            return Ragged(flat, np.arange(len(rows) + 1) * (len(flat) // len(rows)))
        files = list(map(self._bytes_in, values, rows.tolist()))
        return Ragged(np.concatenate(files), offsets_of(np.array(list(map(len, files)), np.int64)))

    def _bytes_in(self, value: Any, row: int) -> NDArray[np.uint8]:
        if isinstance(value, dict) and "bytes" in value:
            value = value["bytes"]
        elif isinstance(value, Ragged) and len(value) == 1:  # a TFRecord's list of one string
            value = value[0]
        if value is None or isinstance(value, bytes | bytearray | memoryview):
            return np.frombuffer(value or b"", _BYTE)
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.itemsize == 1:
            return value.view(_BYTE)
        raise TypeError(
            f"{self.file_of(row)}: row {row} must hold one image's bytes, not {value!r:.80}"
        )
