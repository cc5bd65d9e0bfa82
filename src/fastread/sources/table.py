"""Named sources of equal length, read together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, Self

from numpy.typing import NDArray

from fastread.readers.batch import Batch, Indices
from fastread.readers.locality import Locality
from fastread.readers.reader import Mixture, Reader
from fastread.runtime.spelling import did_you_mean
from fastread.sources.concat import concat
from fastread.sources.foreign import as_source
from fastread.sources.recipe import Recipe
from fastread.sources.source import Source

Columns = Mapping[str, Source[Any]]


class Together(Reader[dict[str, Any]]):
    def __init__(self, columns: Columns) -> None:
        if not columns:
            raise ValueError("a Table needs at least one column")
        first_name, first = next(iter(columns.items()))
        for name, column in columns.items():
            if len(column) != len(first):
                raise ValueError(
                    f"columns differ in length: {first_name!r} ({first._label}) has {len(first)} "
                    f"rows, and {name!r} ({column._label}) has {len(column)}"
                )
        self.columns, self.length = columns, len(first)
        self.bases = [column._reader for column in columns.values()]

    def request(
        self, batch: Batch, rows: Indices, out: Mapping[str, Any] = MappingProxyType({})
    ) -> Callable[[], dict[str, Any]]:
        results = {n: c._request(batch, rows, out.get(n)) for n, c in self.columns.items()}
        return lambda: {name: result() for name, result in results.items()}

    def locality(self) -> Locality:
        return Locality.of_columns([base.locality() for base in self.bases])


class Table(Source[dict[str, Any]]):
    """Named sources of equal length. `take` reads them all at once, and returns a dict.

    ``table["x"]`` is a column's source, and ``table[["x", "y"]]`` a table of some columns.

    Parameters
    ----------
    columns : dict
        Each value is a source, your own class with a length and ``take``, an `h5py.Dataset`, or a
        NumPy array that is already in memory.
    """

    _reader: Together

    def __init__(self, columns: Mapping[str, Any]) -> None:
        if not hasattr(columns, "items"):
            raise TypeError(f"a Table takes a dict of columns, not a {type(columns).__name__}")
        sources = {name: as_source(column, f"column {name!r}") for name, column in columns.items()}
        super().__init__(Together(sources), next(iter(sources.values()))._label)
        self._recipe = Recipe(partial(Table, sources))

    @classmethod
    def _of(
        cls,
        columns: Columns,
        label: str,
        attrs: Mapping[str, Any] | None = None,
        meaning: Mapping[str, Any] | None = None,
    ) -> Self:
        """For formats, whose table has a label of its own, and no recipe until it is given one."""
        table = object.__new__(cls)
        Source.__init__(table, Together(columns), label, attrs, meaning)
        return table

    @property
    def columns(self) -> list[str]:
        """The columns' names."""
        return list(self._columns)

    @property
    def classes(self) -> list[str] | None:
        """For an image folder with labels, the names that ``label`` indexes; otherwise None."""
        return self._meaning.get("classes")

    @property
    def column_names(self) -> NDArray[Any] | None:
        """The genes of its first matrix that names them, or None. Its own names are `columns`."""
        each = (getattr(column, "column_names", None) for column in self._columns.values())
        return next((names for names in each if names is not None), None)

    def keys(self) -> list[str]:
        """The columns' names, so that ``dict(table)`` maps them to their sources."""
        return self.columns

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self._columns:
                hint = did_you_mean(key, self._columns)
                raise KeyError(f"no column {key!r} in {self._label}; it has {self.columns}{hint}")
            return self._columns[key]
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            table = self._with({name: self[name] for name in key})
            return table._with_recipe(partial(Table.__getitem__, self, key))
        return super().__getitem__(key)

    def close(self) -> None:
        for column in self._columns.values():
            column.close()
        super().close()

    @property
    def _columns(self) -> Columns:
        return self._reader.columns

    def _description(self) -> str:
        return f"{len(self)} rows with {self._row_description()}"

    def _row_description(self) -> str:
        each = (f"{name!r} ({column._row_description()})" for name, column in self._columns.items())
        return f"columns {', '.join(each)}"

    def _subset(self, rows: range | Indices) -> Self:
        return self._with({name: column._subset(rows) for name, column in self._columns.items()})

    def _mixed(self, mixture: Mixture) -> Self:
        return self._with({name: column._mixed(mixture) for name, column in self._columns.items()})

    def _stack(self, sources: Sequence[Self]) -> Self:
        return self._with({n: concat([table[n] for table in sources]) for n in self._columns})

    def _check_joinable(self, other: Source[Any]) -> None:
        # The columns are compared one by one as they are joined, in whatever order they stand.
        if not (isinstance(other, Table) and set(other.columns) == set(self.columns)):
            super()._check_joinable(other)

    def _least_row_bytes(self) -> int:
        return sum(column._least_row_bytes() for column in self._columns.values())

    def _only_row(self, batch: Any) -> Any:
        return {name: column._only_row(batch[name]) for name, column in self._columns.items()}

    def _request(
        self, batch: Batch, rows: Indices, out: Any = None
    ) -> Callable[[], dict[str, Any]]:
        if out is None:
            out = {}
        elif not isinstance(out, Mapping):
            raise TypeError(f"out must be a dict of arrays for a Table, not {type(out).__name__}")
        elif unknown := [name for name in out if name not in self._columns]:
            raise ValueError(f"out has no column to fill {unknown}; the columns are {self.columns}")
        self._count(len(rows))
        return self._reader.request(batch, rows, out)

    def _with_recipe(self, make: Callable[[], Source[Any]]) -> Self:
        """A column that has no recipe of its own is pickled as a part of the table."""
        columns = {
            name: column if column._recipe else column._with_recipe(partial(_column, make, name))
            for name, column in self._columns.items()
        }
        table = self._with(columns)
        table._recipe = Recipe(make)
        return table

    def _with(self, columns: Columns) -> Self:
        return self._view(Together(columns))


def _column(make: Callable[[], Source[Any]], name: str) -> Any:
    return make()[name]
