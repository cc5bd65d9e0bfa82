"""Any container of arrays as a format, with the conventions that build on containers."""

from typing import Any

from fastread.formats import packed
from fastread.formats.container import Container
from fastread.formats.format import UNREADABLE, Contents, Format, Item, Name
from fastread.formats.named import source_in, source_names
from fastread.sources.source import Source


class Arrays(Format):
    def __init__(self, container: Container, decode: bool) -> None:
        super().__init__(container.path)
        self.container, self._decode = container, decode

    def names(self) -> list[str]:
        return source_names(self.container)

    def source(self, name: str) -> Source[Any]:
        return self.open(name)

    def open(self, name: Name) -> Source[Any]:
        return source_in(self.container, name, self._decode)

    def contents(self, name: str | None = None) -> Contents:
        if name is not None or packed.is_packed(self.container):
            return super().contents(name or "")
        return super().contents()._replace(attrs=self.container.attrs())

    def load_attrs(self) -> None:
        self.container.load_attrs()

    def close(self) -> None:
        self.container.close()

    def _item(self, name: str) -> Item:
        shape: tuple[int, ...] = ()
        try:
            if self.container.is_array(name) and not (shape := self.container.shape(name)):
                return Item(name, dtype=str(self.container.reader(name).dtype))
            return Item(name, self.open(name))
        except UNREADABLE as error:
            if not name:  # it is the whole file
                raise
            return Item(name, error=error, shape=shape)
