"""An open file or folder that holds named arrays.

A format without groups needs only to describe its arrays to `FlatContainer`.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.readers.layout import Layout
from fastread.readers.reader import ArrayReader
from fastread.readers.stored import Stored
from fastread.runtime.engine import Engine
from fastread.runtime.spelling import did_you_mean
from fastread.sources.array import Array
from fastread.store.blob import Blob, Folder, natural_key

# More names than this in an error message hide the rest of it.
_MOST_NAMES_LISTED = 30


class Dimension(NamedTuple):
    """An axis's name, and the name of the array of its coordinates. Either may be ""."""

    name: str
    coordinate: str


class LazyAttributes(Mapping[str, Any]):
    """Attributes that are read when they are first asked for."""

    def __init__(self, read: Callable[[], dict[str, Any]]) -> None:
        self._read = read
        self._all: dict[str, Any] | None = None

    def load(self) -> dict[str, Any]:
        if self._all is None:
            self._all = self._read()
        return self._all

    def __getitem__(self, key: str) -> Any:
        return self.load()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.load())

    def __len__(self) -> int:
        return len(self.load())

    def __bool__(self) -> bool:
        """Without reading them: there may be some."""
        return True


class Container(ABC):
    """Names are paths from the root, such as ``obs/label``; the root group is ``""``.

    The defaults suit a file without groups. What `reader` and `array` return stays usable after
    `close`.
    """

    #: The format, as its users call it.
    format: str

    def __init__(self, found: Blob | Folder, engine: Engine | None) -> None:
        #: What messages call the file.
        self.path = found.name
        self.engine = engine

    @abstractmethod
    def is_array(self, name: str) -> bool: ...

    @abstractmethod
    def names(self) -> Iterator[str]:
        """The name of every array, at any depth."""

    @abstractmethod
    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of an array; ``()`` for a scalar."""

    @abstractmethod
    def reader(self, name: str) -> ArrayReader:
        """Reads an array. A scalar is read as one row."""

    def is_group(self, name: str) -> bool:
        return name == "" and not self.is_array(name)

    def children(self, group: str = "") -> list[str]:
        """The last part of each name in `group`."""
        return list(self.names())

    def attrs(self, name: str = "") -> Mapping[str, Any]:
        """The attributes of an array or a group, less any that can't be read."""
        return {}

    def has_attribute(self, key: str, name: str = "") -> bool:
        """Spares reading them all, where they may be many."""
        return key in self.attrs(name)

    def load_attrs(self) -> None:  # noqa: B027 (most formats have read them)
        """Has the sources so far keep their attributes, whatever becomes of the file."""

    def has_dimension_names(self, name: str) -> bool:
        """Whether an array may have `dimensions`, and so another `full_shape`."""
        return False

    def dimensions(self, name: str) -> list[Dimension]:
        """One for each axis of an array, or none if the file names none."""
        return []

    def is_bare_dimension(self, name: str) -> bool:
        """Whether `name` only holds the place of a dimension, and has no data."""
        return False

    def full_shape(self, name: str) -> tuple[int, ...]:
        """The sizes of an array's dimensions, which may be more than is stored of it."""
        return self.shape(name)

    def holds_booleans(self, name: str) -> bool:
        """Whether an array that reads as bytes was written as booleans."""
        return False

    def reopened(self) -> AbstractContextManager[Self]:
        """The same version of the file, open for a block, even after `close`."""
        return nullcontext(self)

    def text(self, key: str, name: str = "") -> str:
        """An attribute that is a string; "" for any other, or none."""
        return as_text(self.attrs(name).get(key))

    def vector(self, name: str, kinds: str = "iu") -> ArrayReader:
        """Reads an array that a convention requires to be there, flat, and of these dtype kinds."""
        if not self.is_array(name) or len(self.shape(name)) != 1:
            raise CorruptDataError("it is missing, or not of one dimension", self.path, name)
        if (reader := self.reader(name)).dtype.kind not in kinds:
            raise CorruptDataError(f"it can't have dtype {reader.dtype}", self.path, name)
        return reader

    def load(self, name: str) -> NDArray[Any]:
        """The whole of a small array or a scalar, without a warning or a trace in `stats()`.

        HDF5's strings of varying length come as `bytes` objects.
        """
        return self.reader(name).read_internally().reshape(self.shape(name))

    def close(self) -> None:  # noqa: B027 (most formats hold nothing open)
        """Lets go of the file."""

    def has_rows(self, name: str) -> bool:
        """Whether `name` is an array of data with at least one axis."""
        return self.is_array(name) and bool(self.shape(name))

    def array(self, name: str, meaning: Mapping[str, Any] | None = None) -> Array:
        """The array as a source, with no recipe yet."""
        self.require(name)
        if self.is_group(name):
            raise ValueError(f"{self.label(name)} is a group, not an array")
        if not self.shape(name):
            raise ValueError(f"{self.label(name)} is a scalar, so it has no rows to read")
        return Array(self.reader(name), self.label(name), self.attrs(name), meaning)

    def require(self, name: str) -> None:
        """Raises a KeyError that lists what the file holds, unless it holds `name`."""
        if name not in self:
            names = list(self.names())
            hint = did_you_mean(name, names)
            raise KeyError(f"no {name!r} in {self.path}; it holds {listing(names)}{hint}")

    def label(self, name: str) -> str:
        """The file and the name in it, for messages."""
        return f"{self.path}:{name}" if name else self.path

    def __contains__(self, name: str) -> bool:
        return self.is_array(name) or self.is_group(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FlatContainer(Container):
    """A file without groups. A file that is one unnamed array calls it ``""``.

    Parameters
    ----------
    layouts
        For each array, a function that finds its layout. It is called on use, so that an array
        that can't be read raises then, and spoils no other. A scalar's shape is ``()``.
    attrs
        What the file says of itself. Each of its arrays has these too.
    """

    def __init__(
        self,
        found: Blob | Folder,
        engine: Engine | None,
        format: str,
        layouts: Mapping[str, Callable[[], Layout]],
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(found, engine)
        self.format = format
        self._finders = layouts
        self._attrs = attrs or {}

    def is_array(self, name: str) -> bool:
        return name in self._finders

    def names(self) -> Iterator[str]:
        return iter(self._finders)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.layout(name).shape

    def attrs(self, name: str = "") -> Mapping[str, Any]:
        return self._attrs

    def layout(self, name: str) -> Layout:
        self.require(name)
        return self._finders[name]()

    def reader(self, name: str) -> ArrayReader:
        layout = self.layout(name)
        check_rank(layout.shape, self.label(name))
        return Stored([replace(layout, shape=layout.shape or (1,))], self.engine)


def listing(names: Iterable[str]) -> str:
    """The first few names, the least deep first, for a message."""
    ordered = sorted(names, key=lambda name: (name.count("/"), natural_key(name)))
    listed = ", ".join(map(repr, ordered[:_MOST_NAMES_LISTED])) or "no arrays"
    more = len(ordered) - _MOST_NAMES_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed


def as_text(value: object) -> str:
    """A string that may be stored as bytes, or in an array of one. Anything else is ""."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value if isinstance(value, str) else ""


def decoded_labels(values: NDArray[Any]) -> NDArray[Any]:
    values = np.atleast_1d(values)
    return _decoded(tuple(values.tolist())) if values.dtype.kind in "OS" else values


@functools.lru_cache(maxsize=8)  # so that a thousand shards share one list of genes
def _decoded(texts: tuple[bytes | str, ...]) -> NDArray[np.str_]:
    decoded = np.array([as_text(text) for text in texts], str)
    decoded.flags.writeable = False
    return decoded


def check_rank(shape: tuple[int, ...], label: str) -> None:
    if len(shape) > _core.MAX_RANK:
        raise ValueError(f"{label} has {len(shape)} axes; the limit is {_core.MAX_RANK}")


def as_one_row(layout: Layout) -> Layout:
    """The same bytes with a new first axis, of length 1."""
    return replace(layout, shape=(1, *layout.shape), chunks=layout.chunks and (1, *layout.chunks))
