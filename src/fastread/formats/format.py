"""What `open` and the command line know of any format."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

from fastread.runtime.engine import Engine
from fastread.runtime.spelling import did_you_mean
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.store.blob import Blob, Folder

Name: TypeAlias = str | Sequence[str] | None

#: What spoils one array of a file, and no other.
UNREADABLE = OSError, ValueError, TypeError, KeyError, ImportError


class Head(NamedTuple):
    """What a format is recognised by."""

    #: A file's first bytes, inflated if it is compressed. A folder has none.
    data: bytes
    #: The file or the folder; None for the inside of a compressed file.
    found: Blob | Folder | None

    def has_child(self, name: str) -> bool:
        return isinstance(self.found, Folder) and self.found.find(name) is not None


@dataclass(frozen=True)
class Options:
    """Of one call of `open`, for all of its files."""

    engine: Engine | None = None
    decode: bool = False
    #: The height and width that images are decoded to.
    image_size: tuple[int, int] | None = None
    #: What has been checked, so that a thousand shards do it once.
    seen: set[Hashable] = field(default_factory=set)


def check_engine(engine: object) -> None:
    if not isinstance(engine, Engine | None):
        raise TypeError(f"engine must be a fastread.Engine, not {engine!r}")


class Item(NamedTuple):
    """What one name gives: a source, an error, or neither if it is a scalar."""

    name: str
    source: Source[Any] | None = None
    error: Exception | None = None
    #: Of one that has no source, as far as they are known.
    shape: tuple[int, ...] = ()
    dtype: str | None = None


class Contents(NamedTuple):
    items: list[Item]
    attrs: Mapping[str, Any]
    notes: Sequence[str] = ()
    #: Where each row is a file of its own.
    file_sizes: Sequence[int] = ()
    #: For a format's own public function, to open it with.
    keywords: Mapping[str, Any] = {}


class Format(ABC):
    """An open file or folder, or all the shards of a format that takes them at once.

    A table of columns needs only `names` and `source`. A file of arrays is a `Container` instead.
    The sources stay usable after `close`, and the caller gives them their recipes.
    """

    def __init__(self, label: str, attrs: Mapping[str, Any] | None = None) -> None:
        self.label = label
        self.attrs = attrs or {}

    @abstractmethod
    def names(self) -> list[str]:
        """The names that `open` takes."""

    @abstractmethod
    def source(self, name: str) -> Source[Any]:
        """The source for one of `names`."""

    def open(self, name: Name) -> Source[Any]:
        """One column, or a table of some or all. ``a/b`` is a column of the nested table ``a``."""
        known = dict.fromkeys(self.names())

        def column(name: str) -> Source[Any]:
            if name in known:
                return self.source(name)
            for outer in known:
                if name.startswith(f"{outer}/") and isinstance(table := self.source(outer), Table):
                    field: Source[Any] = reduce(getitem, name[len(outer) + 1 :].split("/"), table)
                    return field
            hint = did_you_mean(name, known)
            raise KeyError(f"no column {name!r} in {self.label}; it has {list(known)}{hint}")

        if isinstance(name, str):
            return column(name)
        return Table._of({each: column(each) for each in name or known}, self.label, self.attrs)

    def contents(self, name: str | None = None) -> Contents:
        """All that it holds, or what `name` does."""
        if name is None:
            return Contents(list(map(self._item, self.names())), self.attrs)
        source = self.open(name)
        return Contents([Item(name, source)], source.attrs)

    def load_attrs(self) -> None:  # noqa: B027 (most formats have read them)
        """Has the sources so far keep their attributes, whatever becomes of the file."""

    def close(self) -> None:  # noqa: B027 (most formats hold nothing open)
        """Lets go of the files."""

    def _item(self, name: str) -> Item:
        try:
            return Item(name, self.source(name))
        except UNREADABLE as error:
            return Item(name, error=error)
