"""Readers joined along the rows, whose columns or categories each numbers in its own way."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastread import _ranges
from fastread._errors import CorruptDataError
from fastread.readers import masked
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import interval_of, offsets_of
from fastread.readers.locality import Locality
from fastread.readers.outputs import empty
from fastread.readers.reader import ArrayReader, Reader, WholeRowReader
from fastread.readers.sparse import Cast, Csr, SparseRows, stack_sparse
from fastread.readers.stacked import stack_arrays
from fastread.readers.views import cast_to

T = TypeVar("T")
#: The new number of each of a member's columns or categories, or -1 if it has none.
Numbers = NDArray[np.int32]
#: The places of the members that are alike, for each kind.
Groups = list[list[int]]


class _Renumbered(Reader[T]):
    """The rows of each member in turn.

    `base` has them group by group, so that within a group the core finds each row's file.
    """

    row_for_row = ()

    def __init__(
        self,
        members: Sequence[Reader[T]],
        numbers: Sequence[Numbers],
        groups: Groups,
        base: Reader[T],
    ) -> None:
        self.bases, self.length, self._members = (base,), base.length, members

        lengths = np.array([member.length for member in members], np.int64)
        order = np.concatenate(groups)
        self._borders = offsets_of(lengths)
        self._shifts = offsets_of(lengths[order])[np.argsort(order)] - self._borders[:-1]

        # Many members share their numbers. The last entry is for those that have none.
        tables = {id(each): each for each in numbers}
        starts = dict(zip(tables, offsets_of(list(map(len, tables.values()))), strict=False))
        self._table = np.concatenate([*tables.values(), [-1]], dtype=np.int32)
        self._firsts = np.array([starts[id(each)] for each in numbers], np.int64)
        self._counts = np.array(list(map(len, numbers)), np.int64)

    def locality(self) -> Locality:
        return Locality.of_joined([member.locality() for member in self._members])

    def file_of(self, row: int) -> str | None:
        return self.bases[0].file_of(int(self._locate(np.array([row]))[1][0]))

    def _locate(self, rows: Indices) -> tuple[Indices, Indices]:
        """The member of each row, and its row in the base."""
        owners = interval_of(rows, self._borders)
        return owners, rows + self._shifts[owners]

    def _damage(self, row: int, what: str) -> CorruptDataError:
        owner = int(self._locate(np.array([row]))[0][0])
        cause = f"row {row - self._borders[owner]} has {what} outside its {self._counts[owner]}"
        return CorruptDataError(cause, self.file_of(row) or f"part {owner}")


class AlignedSparse(_Renumbered[Csr]):
    """Within a row, the entries keep the order that they are stored in."""

    def __init__(
        self, members: Sequence[Reader[Csr]], numbers: Sequence[Numbers], dtype: np.dtype[Any]
    ) -> None:
        def kind(member: Reader[Csr]) -> Hashable:
            arrays = (member.data, member.indices) if isinstance(member, SparseRows) else ()
            return tuple((type(array), array.dtype) for array in arrays)

        def stack(readers: Sequence[Reader[Csr]]) -> Reader[Csr]:
            joined = stack_sparse(readers)
            is_ready = isinstance(joined, SparseRows) and joined.data.dtype == dtype
            return joined if is_ready or isinstance(joined, Cast) else Cast(joined, dtype)

        groups = _groups(map(kind, members))
        base = stack([stack([members[place] for place in alike]) for alike in groups])
        super().__init__(members, numbers, groups, base)
        self._dtype = dtype

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Csr]:
        owners, within = self._locate(rows)
        stored = self.bases[0].request(batch, within)

        def renumber() -> Csr:
            data, indices, indptr = stored()
            data = np.ascontiguousarray(data, self._dtype)
            new = Csr(
                empty(data.shape, data.dtype),
                empty(data.shape, np.dtype(np.int32)),
                np.empty_like(indptr),
            )
            tables = self._table, self._firsts[owners], self._counts[owners]
            old = _bytes(data), np.ascontiguousarray(indices), indptr
            if (row := _ranges.renumber(*old, *tables, _bytes(new.data), *new[1:])) is not None:
                raise self._damage(int(rows[row]), "a column")
            count = new.indptr[-1]
            return Csr(new.data[:count], new.indices[:count], new.indptr)

        return batch.result_of(renumber)


class UnitedCodes(_Renumbered[NDArray[Any]], WholeRowReader):
    """A negative code is a missing value, and stays as it is."""

    def __init__(
        self, members: Sequence[ArrayReader], numbers: Sequence[Numbers], dtype: np.dtype[Any]
    ) -> None:
        groups = _groups((type(member), member.dtype) for member in members)
        self._base = base = stack_arrays([_joined(members, alike, dtype) for alike in groups])
        _Renumbered.__init__(self, members, numbers, groups, base)
        WholeRowReader.__init__(self, base.shape, base.dtype)

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        owners, within = self._locate(rows)
        self._base.fill_rows(batch, within, None, out)

        def recode() -> None:
            codes = out.reshape(len(rows), -1)
            is_null = np.zeros(codes.shape, bool)
            if masked.is_masked(self.dtype):
                codes, is_null = codes[masked.VALUE], codes[masked.IS_NULL]
            is_given = ~is_null & (codes >= 0)
            if (wrong := is_given & (codes >= self._counts[owners, None])).any():
                raise self._damage(int(rows[wrong.any(axis=1)][0]), "a category")
            places = self._firsts[owners, None] + codes.astype(np.int64)
            np.copyto(codes, self._table.take(places, mode="clip"), "unsafe", is_given)

        batch.then(recode)


class AlignedDense(_Renumbered[NDArray[Any]], WholeRowReader):
    """Members with the same columns are read, and put in order, together."""

    def __init__(
        self,
        members: Sequence[ArrayReader],
        numbers: Sequence[Numbers],
        dtype: np.dtype[Any],
        width: int,
    ) -> None:
        groups = _groups(
            (type(member), member.dtype, id(each))
            for member, each in zip(members, numbers, strict=True)
        )
        self._base = base = stack_arrays(
            [_in_order(_joined(members, each, dtype), numbers[each[0]], width) for each in groups]
        )
        _Renumbered.__init__(self, members, numbers, groups, base)
        WholeRowReader.__init__(self, base.shape, base.dtype)

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        self._base.fill_rows(batch, self._locate(rows)[1], None, out)


class _Reordered(WholeRowReader):
    """One array with `width` columns on its last axis. Those that its base lacks are zero."""

    def __init__(self, base: ArrayReader, numbers: Numbers, width: int) -> None:
        super().__init__((*base.shape[:-1], width), base.dtype)
        self.bases, self._base = (base,), base
        kept = np.flatnonzero(numbers >= 0)
        # Gathering is several times faster than scattering. The last place is that of a zero.
        self._places = np.full(width, len(numbers))
        self._places[numbers[kept]] = kept

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        out = out.reshape(-1, self.shape[-1])
        stored = empty((len(out), self._base.shape[-1]), self.dtype)
        if stored.size:
            self._base.fill_rows(batch, rows, None, stored)

        def gather() -> None:
            zeros = np.zeros((len(out), 1), self.dtype)
            np.hstack([stored, zeros], dtype=self.dtype).take(self._places, 1, out, "clip")

        batch.then(gather)


class WithoutZeros(Reader[Csr]):
    """A dense matrix as a sparse one."""

    def __init__(self, base: ArrayReader) -> None:
        self.bases, self.length = (base,), base.length

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Csr]:
        dense = self.bases[0].request(batch.without_allocator(), rows)

        def compress() -> Csr:
            is_entry = dense() != 0
            counts = is_entry.sum(axis=1, dtype=np.int64)
            return Csr(dense()[is_entry], is_entry.nonzero()[1], offsets_of(counts))

        return batch.result_of(compress)


def _groups(kinds: Iterable[Hashable]) -> Groups:
    groups: dict[Hashable, list[int]] = {}
    for place, kind in enumerate(kinds):
        groups.setdefault(kind, []).append(place)
    return list(groups.values())


def _joined(members: Sequence[ArrayReader], alike: list[int], dtype: np.dtype[Any]) -> ArrayReader:
    return cast_to(stack_arrays([members[place] for place in alike]), dtype)


def _in_order(array: ArrayReader, numbers: Numbers, width: int) -> ArrayReader:
    return array if np.array_equal(numbers, np.arange(width)) else _Reordered(array, numbers, width)


def _bytes(data: NDArray[Any]) -> NDArray[np.uint8]:
    return data.view(np.uint8).reshape(len(data), data.itemsize)
