"""Rows of a sparse matrix."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.reader import Reader
from fastread.readers.sparse import Cast, Csr, Dense, stack_sparse
from fastread.readers.subset import Subset
from fastread.sources.array import Array
from fastread.sources.source import Source
from fastread.sources.variable import column_names

_INT32_MAX = np.iinfo(np.int32).max


class _ByColumn(Reader[Csr]):
    """A matrix whose columns are the rows of `base`. It has a length, but gives no rows."""

    def __init__(self, base: Reader[Csr], length: int, label: str) -> None:
        self.bases = (base,)
        self.length = length
        self._label = label

    def request(self, batch: Batch, rows: Indices) -> NoReturn:
        self.refuse()

    def refuse(self) -> NoReturn:
        raise ValueError(
            f"{self._label} is stored column by column (CSC), so rows would be slow: each batch "
            "would have to read the whole matrix. Its view .T reads the columns as rows. "
            "To read rows, save the matrix as CSR (in SciPy and anndata, with .tocsr())"
        )


class SparseArray(Source[Any]):
    """A sparse matrix in one or more files. `fastread.open` makes one.

    `take` returns a `scipy.sparse.csr_array`. The view `dense()` needs no SciPy.
    """

    _reader: Reader[Csr]

    def __init__(
        self,
        reader: Reader[Csr],
        width: int,
        dtype: np.dtype[Any],
        label: str,
        attrs: Mapping[str, Any] | None = None,
        meaning: Mapping[str, Any] | None = None,
    ) -> None:
        # SciPy knows only the machine's byte order.
        self._dtype = dtype.newbyteorder("=")
        self._width = width
        native = reader if dtype.isnative else Cast(reader, self._dtype)
        super().__init__(native, label, attrs, meaning)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self._width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return 2

    @property
    def chunks(self) -> None:
        """None: a chunk holds a fixed number of entries, not of rows and columns."""
        return None

    @property
    def column_names(self) -> NDArray[Any] | None:
        """For a matrix of cells by genes, the genes' names; otherwise None."""
        is_by_row = not isinstance(self._reader, _ByColumn)
        return column_names(self._meaning, self.shape) if is_by_row else None

    def dense(self) -> Array:
        """A lazy view whose rows are NumPy arrays, zeros included."""
        reader = Dense(self._by_row(), self._width, self._dtype)
        array = Array(reader, self._label, self._attrs, self._meaning, self._usage)
        return array._with_recipe(partial(SparseArray.dense, self))

    def astype(self, dtype: DTypeLike) -> Self:
        """A lazy view that converts the values that it reads to another numeric dtype."""
        resolved = np.dtype(dtype).newbyteorder("=")
        if resolved.kind not in "biufc":
            raise TypeError(f"a sparse matrix holds numbers or booleans, not {resolved}")
        if resolved == self._dtype:
            return self
        if isinstance(self._reader, _ByColumn):
            return self.T.astype(resolved).T
        view = self._view(Cast(self._reader, resolved))
        view._dtype = resolved
        return view._with_recipe(partial(SparseArray.astype, self, resolved))

    @property
    def T(self) -> Self:
        """A lazy transposed view, which is the way to read a matrix that is stored as CSC."""
        reader = self._reader
        if isinstance(reader, _ByColumn):
            view = self._view(reader.bases[0])
        else:
            view = self._view(_ByColumn(reader, self._width, self._label))
        view._width = len(self)
        return view._with_recipe(partial(getattr, self, "T"))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            raise IndexError(
                "a SparseArray is indexed by rows only; "
                "for columns too, use a[rows][:, columns] or a.dense()[rows, columns]"
            )
        return super().__getitem__(key)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise TypeError(f"{self._label} is sparse; its view dense() gives NumPy arrays")

    def _by_row(self) -> Reader[Csr]:
        if isinstance(self._reader, _ByColumn):
            self._reader.refuse()
        return self._reader

    def _description(self) -> str:
        return f"shape {self.shape}, dtype {self._dtype}"

    def _row_description(self) -> str:
        return f"sparse rows of {self._width} columns, dtype {self._dtype}"

    def _subset(self, rows: range | Indices) -> Self:
        return self._view(Subset(self._by_row(), rows))

    def _stack(self, sources: Sequence[Self]) -> Self:
        if len(sources) == 1:
            return self._view(self._reader)
        return self._view(stack_sparse([source._by_row() for source in sources]))

    def _only_row(self, batch: Any) -> Any:
        try:
            return batch[0]
        except NotImplementedError:  # before 1.15, SciPy has no rows of one dimension
            return batch

    def _request(self, batch: Batch, rows: Indices, out: Any = None) -> Callable[[], Any]:
        result = super()._request(batch, rows, out)
        csr_array = self._scipy_class()

        def as_scipy() -> Any:
            data, indices, indptr = result()
            # Given two index dtypes, SciPy would copy the long array to the wider one.
            if indptr[-1] <= _INT32_MAX:
                indptr = indptr.astype(indices.dtype)
            return csr_array((data, indices, indptr), shape=(len(rows), self._width))

        return as_scipy

    def _scipy_class(self) -> Any:
        if self._dtype == np.float16:
            raise TypeError(
                f"{self._label} holds float16, which SciPy lacks; use astype('float32') or dense()"
            )
        try:
            from scipy.sparse import csr_array
        except ImportError as error:
            raise ImportError(
                f"sparse batches of {self._label} need SciPy (pip install scipy); "
                "the view dense() works without it"
            ) from error
        return csr_array
