"""What the readers of every format's columns have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import pyarrow as pa
from numpy.typing import NDArray

from fastread import _core, _text
from fastread._errors import CorruptDataError
from fastread.formats.tables.convert import converted
from fastread.formats.tables.shards import Column
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.masked import IS_NULL, VALUE, is_masked
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, Storage, WholeRowReader
from fastread.runtime.engine import Engine, default_engine
from fastread.store.blob import Blob

C = TypeVar("C", _core.PageColumn, _core.ArrowColumn)
T = TypeVar("T")


class CoreColumn(Reader[T], Storage, Generic[C, T]):
    """What the core reads of some shards, each of which is a blob."""

    def __init__(
        self, label: str, core: C, blobs: Sequence[Blob], rows: Sequence[int], engine: Engine | None
    ) -> None:
        Storage.__init__(self, engine)
        self.label, self._blobs, self._borders = label, blobs, offsets_of(rows)
        self._core: C | None = core
        self.length = int(self._borders[-1])

    @abstractmethod
    def read(self, batch: Batch, rows: Indices) -> T:
        """The result is filled once the batch has been read."""

    def request(self, batch: Batch, rows: Indices) -> Callable[[], T]:
        result = self.read(batch, rows)
        return lambda: result

    def file_of(self, row: int) -> str:
        return self._blobs[int(self._borders.searchsorted(row, "right")) - 1].name

    def preload(self) -> None:
        self.read_through()

    def close(self) -> None:
        core, self._core = self._core, None
        if core and self.counters.totals()["chunks_decoded"]:
            core.drop_from_cache((self.engine or default_engine())._core)

    def _open_core(self) -> C:
        if (core := self._core) is None:
            raise ValueError(f"{self.label} is closed")
        return core


class ColumnArray(WholeRowReader):
    """A column that is not ragged, over what is stored of it."""

    def __init__(self, column: Column, *bases: Reader[Any]) -> None:
        super().__init__((bases[0].length, *column.kind.shape), column.kind.dtype)
        self.bases, self._column = bases, column

    def locality(self) -> Locality:
        """With the size of a row as it is stored, which is what the cache holds."""
        return Locality.of_columns([base.locality() for base in self.bases])

    def _put(
        self, values: NDArray[Any] | Ragged, is_null: NDArray[Any] | None, out: NDArray[Any]
    ) -> None:
        """Numbers, times, or rows of UTF-8."""
        out = out.reshape(-1)
        if is_masked(self.dtype):
            out[VALUE], out[IS_NULL] = values, False if is_null is None else is_null
            return
        if isinstance(values, Ragged):
            try:
                _text.decode(values.values, values.offsets, out)
            except UnicodeDecodeError as error:
                cause = f"its text is not UTF-8 ({error.reason})"
                raise CorruptDataError(cause, self._column.label) from None
        else:
            out[:] = values
        if is_null is not None:
            out[is_null] = None  # or NaT

    def _put_through_pyarrow(self, build: Callable[[], pa.Array], out: NDArray[Any]) -> None:
        try:
            (array := build()).validate(full=True)
            out.reshape(-1)[:] = converted(array, self._column.kind).reshape(-1)
        except pa.ArrowInvalid as error:
            raise CorruptDataError(str(error), self._column.label) from None
