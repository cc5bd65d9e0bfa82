"""A folder or an archive of images as the command line sees it."""

from collections.abc import Sequence
from typing import Any

from fastread.formats.format import Contents, Format, Item, Name, Options
from fastread.formats.images.listing import ImageFiles
from fastread.formats.images.opening import open_images, tree_at
from fastread.formats.images.splits import split_folders
from fastread.sources.source import Source


class Images(Format):
    """A name is a split's."""

    def __init__(self, paths: Sequence[str], options: Options) -> None:
        [root] = paths
        super().__init__(root)
        self._options = options

    def names(self) -> list[str]:
        return split_folders(tree_at(self.label))

    def source(self, name: str) -> Source[Any]:
        return self.open(name)

    def open(self, name: Name) -> Source[Any]:
        assert isinstance(name, str | None)
        options = self._options
        return open_images(self.label, split=name, size=options.image_size, engine=options.engine)

    def contents(self, name: str | None = None) -> Contents:
        splits = [name] if name is not None else self.names()
        tables = list(map(self.open, splits)) or [self.open(None)]
        items = list(map(Item, splits if splits[1:] else [""], tables))
        meaning = {key: value for table in tables for key, value in table._meaning.items()}
        sizes = [size for table in tables for files in files_of(table) for size in files.sizes]
        return Contents(items, meaning, (), sizes, {"split": next(iter(splits), None)})


def files_of(table: Source[Any]) -> list[ImageFiles]:
    """Those of each column of images. An archive has none."""
    return [storage for storage in table._storages() if isinstance(storage, ImageFiles)]
