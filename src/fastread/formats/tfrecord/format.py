"""TFRecord shards as the command line sees them."""

from collections.abc import Sequence
from typing import Any

from fastread.formats.format import Contents, Format, Item, Name, Options
from fastread.formats.tfrecord.opening import open_tfrecord
from fastread.sources.source import Source
from fastread.store.paths import label_of


class RecordShards(Format):
    """A name is a feature's. Without one, the records come as bytes."""

    def __init__(self, paths: Sequence[str], options: Options) -> None:
        super().__init__(label_of(paths))
        self._paths, self._engine = paths, options.engine

    def names(self) -> list[str]:
        return open_tfrecord(self._paths, "infer").columns

    def source(self, name: str) -> Source[Any]:
        return self.open([name])

    def open(self, name: Name) -> Source[Any]:
        features = [name] if isinstance(name, str) else name
        return open_tfrecord(self._paths, features, engine=self._engine)

    def contents(self, name: str | None = None) -> Contents:
        records, features = Item("(records)", self.open(None)), [name] if name else "infer"
        try:
            table = open_tfrecord(self._paths, features)
        except ValueError as error:
            if name:
                raise
            return Contents([records], {}, notes=[f"It has no columns: {error}."])
        return Contents([records, Item("", table)], {}, keywords={"features": features})
