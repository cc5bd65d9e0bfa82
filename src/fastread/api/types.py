"""For type checkers only: what `open` returns where the file's content decides the class."""

from typing import Any

from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.sparse import SparseArray
from fastread.sources.table import Table


class AnySource(Array, Table, SparseArray, RaggedArray):  # type: ignore[misc]
    """It passes for each of the four, so only what none of them has is an error."""

    def take(self, indices: Any, axis: int = 0, out: Any = None) -> Any: ...

    def submit(self, indices: Any) -> Any: ...

    def __iter__(self) -> Any: ...
