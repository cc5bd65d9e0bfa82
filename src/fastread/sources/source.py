"""What all sources have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from fastread import _core
from fastread.readers.batch import Batch, Indices
from fastread.readers.outputs import require_memory
from fastread.readers.reader import Mixture, Reader, Storage
from fastread.runtime.engine import Engine, default_engine
from fastread.sources.indices import as_rows, selected_rows
from fastread.sources.pending import Pending
from fastread.sources.recipe import Recipe
from fastread.sources.stats import Stats

T = TypeVar("T")

# With fewer, listing the rows costs little, and each column refuses for itself.
_MANY_ROWS = 1 << 16

_open_blocks: ContextVar[tuple["Source[Any]", ...]] = ContextVar("open_blocks", default=())


def innermost_open_source() -> "Source[Any] | None":
    """The source of the innermost `with` block of this thread or task."""
    blocks = _open_blocks.get()
    return blocks[-1] if blocks else None


class Usage:
    """Shared by a source and its views."""

    rows = 0
    closed = False


class Source(ABC, Generic[T]):
    """A length and `take`, which returns a `T`. Safe from many threads, and across a fork.

    Once it is made, only its `Usage` changes. Whoever hands one to the user takes `_with_recipe`
    of it, so that it can be pickled.
    """

    def __init__(
        self,
        reader: Reader[T],
        label: str,
        attrs: Mapping[str, Any] | None = None,
        meaning: Mapping[str, Any] | None = None,
        usage: Usage | None = None,
    ) -> None:
        self._reader = reader
        #: The file and the name in it, for messages.
        self._label = label
        self._attrs = attrs or {}
        #: What gives the values their meaning (a scale, categories, genes): joined sources agree.
        self._meaning = meaning or {}
        self._usage = usage or Usage()
        self._recipe: Recipe | None = None

    def __len__(self) -> int:
        return self._reader.length

    def take(self, indices: Any, axis: int = 0, out: Any = None) -> T:
        """Reads the rows at `indices`, in that order.

        Parameters
        ----------
        indices : sequence, array or CPU tensor of integers
            May be unsorted, repeated, negative or empty.
        axis : int
            Other than 0 for an `Array` only.
        out : numpy.ndarray or dict, optional
            Receives the result: an array for an `Array`, a dict of arrays for a `Table`.
        """
        if axis != 0:
            raise ValueError(f"a {type(self).__name__} is read along axis 0 only, not {axis}")
        if out is None:
            self._require_memory(indices)
        batch = Batch()
        result = self._request(batch, as_rows(indices, self._reader.length), out)
        batch.run(drain=out is not None)
        return result()

    def submit(self, indices: Any) -> Pending[T]:
        """Starts to read the rows at `indices`; the handle's ``result(timeout=None)`` has them."""
        self._require_memory(indices)
        batch = Batch()
        result = self._request(batch, as_rows(indices, self._reader.length))
        return Pending(batch, result, self._label)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            raise IndexError(f"a {type(self).__name__} is indexed by rows only, not by {key!r}")
        if key is Ellipsis:
            key = slice(None)
        if not isinstance(key, slice | range) and np.ndim(key) == 0:
            return self._only_row(self.take([key]))
        return self.take(selected_rows(key, len(self)))

    def subset(self, rows: Any) -> Self:
        """A lazy view of some rows: indices, a mask, or (in constant memory) a slice or range."""
        rows = selected_rows(rows, len(self))
        return self._subset(rows)._with_recipe(partial(type(self).subset, self, rows))

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes that the file gives it."""
        if not isinstance(self._attrs, dict):  # a format may put off reading them
            self._attrs = dict(self._attrs)
        return self._attrs

    @property
    def native(self) -> bool:
        """Whether the C++ core reads all of it."""
        return self.fallback_reason is None

    @property
    def fallback_reason(self) -> str | None:
        """Why h5py or pyarrow reads it, or some of it; None if it is native."""
        return next((s.fallback_reason for s in self._storages() if s.fallback_reason), None)

    @property
    def _fallback_library(self) -> str | None:
        return next((s.fallback_library for s in self._storages() if s.fallback_reason), None)

    def stats(self) -> Stats:
        """Rows, bytes, reads, cache hits and time since opening."""
        return Stats._sum(self._usage.rows, self._storages())

    def preload(self) -> Self:
        """Reads it all once, in file order, so that later takes come from memory."""
        self._count(0)
        for storage in self._storages():
            storage.preload()
        return self

    def close(self) -> None:
        """Closes its files, also for its views and for the sources that it was made from."""
        self._usage.closed = True
        for storage in self._storages():
            storage.close()
        _core.release_spare_buffers()

    def __enter__(self) -> Self:
        _open_blocks.set((*_open_blocks.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _open_blocks.set(tuple(source for source in _open_blocks.get() if source is not self))
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe is None:
            raise TypeError(f"{self._label} can't be opened again, so it can't be pickled")
        return self._recipe.reduced(self._description())

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        through = "" if self.native else f", through {self._fallback_library}"
        state = ", closed" if self._usage.closed else through
        return f"<fastread.{type(self).__name__} {self._label}: {self._description()}{state}>"

    @abstractmethod
    def _description(self) -> str:
        """Its length and `_row_description`. A pickle's must still hold when it is loaded."""

    @abstractmethod
    def _row_description(self) -> str:
        """What a row is like. Sources that are joined must have the same."""

    @abstractmethod
    def _subset(self, rows: range | Indices) -> Self:
        """The view of `rows`, which have been checked."""

    @abstractmethod
    def _stack(self, sources: Sequence[Self]) -> Self:
        """Joins `sources`, whose rows are alike. This source is the first of them."""

    def _check_joinable(self, other: "Source[Any]") -> None:
        if other._row_description() != self._row_description():
            raise ValueError(
                f"can't join {other._label}, which has {other._row_description()}, "
                f"to {self._label}, which has {self._row_description()}"
            )

    def _least_row_bytes(self) -> int:
        """What each row is sure to add to a batch."""
        return 0

    def _require_memory(self, indices: Any) -> None:
        """Refuses a batch that can't fit before its rows are even listed."""
        count = len(indices) if isinstance(indices, range) else getattr(indices, "size", 0)
        if isinstance(count, int) and count >= _MANY_ROWS:
            require_memory(count * self._least_row_bytes(), f"{count:,} rows of {self._label}")

    def _mixed(self, mixture: Mixture) -> Self:
        """The same rows, to be sampled as `mixture` says."""
        view = self._subset(range(len(self)))
        view._reader.mixture = mixture
        return view

    def _only_row(self, batch: Any) -> Any:
        """The row of a batch of one."""
        return batch[0]

    def _request(self, batch: Batch, rows: Indices, out: Any = None) -> Callable[[], T]:
        if out is not None:
            raise TypeError(f"a {type(self).__name__} takes no out: its size depends on the rows")
        self._count(len(rows))
        return self._reader.request(batch, rows)

    def _count(self, rows: int) -> None:
        if self._usage.closed:
            raise ValueError(f"{self._label} is closed")
        self._usage.rows += rows

    def _view(self, reader: Reader[T]) -> Self:
        """A twin of this source that reads through `reader`."""
        view = self.__copy__()
        view._reader, view._recipe = reader, None
        return view

    def _with_recipe(self, make: Callable[[], "Source[Any]"]) -> Self:
        """A twin that is pickled as `make`."""
        twin = self.__copy__()
        twin._recipe = Recipe(make)
        return twin

    def _with_meaning(self, meaning: Mapping[str, Any]) -> Self:
        twin = self._view(self._reader)
        twin._meaning = meaning
        return twin

    def _with_label(self, label: str) -> Self:
        """A twin that is a source in its own right, and so counts its rows from 0."""
        twin = self._view(self._reader)
        twin._label, twin._usage = label, Usage()
        return twin

    def _storages(self) -> list[Storage]:
        return list(dict.fromkeys(self._reader.storages()))

    @property
    def _engine(self) -> Engine:
        return next((s.engine for s in self._storages() if s.engine), None) or default_engine()
