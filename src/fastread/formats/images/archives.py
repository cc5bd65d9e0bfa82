"""A zip or tar file as a tree of images. Its members are read where they lie."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from fastread._errors import DataWarning
from fastread.formats.format import Head
from fastread.formats.images.listing import ListedTree, Tree, base_name, is_metadata
from fastread.formats.images.splits import SPLIT_OF_KEYWORD, words_in
from fastread.formats.indexing import bytes_of
from fastread.formats.member_names import plain_name
from fastread.formats.signatures import is_zip
from fastread.formats.tar.shard import Shard, open_shards
from fastread.formats.tar.signature import is_tar
from fastread.formats.zip import Zip, ZipMembers
from fastread.readers.batch import Indices
from fastread.readers.ragged import Ragged, Ranges
from fastread.readers.reader import Reader, RowCost
from fastread.runtime.engine import Engine
from fastread.runtime.warn import warn
from fastread.store.blob import Blob

# Enough of a gzip stream to get past its header and its first code tables.
_HEAD_BYTES = 8192


def archive_tree(blob: Blob, split: str | None) -> Tree | None:
    """None if it is neither a zip nor a tar file."""
    head = Head(blob.read(0, _HEAD_BYTES), blob)
    if is_tar(head):
        [shard] = open_shards([blob])
        index, reader = shard.index, partial(_TarFiles, shard)
        unreadable = dict(index.unreadable)
        return _ArchiveTree(blob.name, index.names(), index.folders, unreadable, reader, split)
    if is_zip(head):
        zip_ = Zip(blob)
        members = partial(ZipMembers, zip_)
        return _ArchiveTree(blob.name, zip_.names, zip_.folders, zip_.unreadable, members, split)
    return None


class _ArchiveTree(ListedTree):
    """Of two members with one name the later counts, as it would once unpacked.

    `reader` takes some members' numbers, and the paths that messages call them by.
    """

    def __init__(
        self,
        root: str,
        names: Sequence[str],
        folders: Sequence[str],
        unreadable: Mapping[int, str],
        reader: Callable[[Indices, list[str], Engine | None], Reader[Ragged]],
        split: str | None,
    ) -> None:
        self._numbers = {plain_name(name): number for number, name in enumerate(names)}
        self._unreadable, self._reader = unreadable, reader
        inner = list(map(plain_name, folders))
        super().__init__(root, self._numbers, inner)
        if top := self._packed_folder(split):
            prefix = f"{top}/"
            self._numbers = {
                name[len(prefix) :]: number
                for name, number in self._numbers.items()
                if name.startswith(prefix)
            }
            inner = [name[len(prefix) :] for name in inner if name.startswith(prefix)]
            super().__init__(self.path(top), self._numbers, inner)
        self._warn_of_linked_folders(names)

    def files(self, names: Sequence[str], label: str, engine: Engine | None) -> Reader[Ragged]:
        numbers = list(map(self._numbers.__getitem__, names))
        for name, number in zip(names, numbers, strict=True) if self._unreadable else ():
            if cause := self._unreadable.get(number):
                raise ValueError(f"can't read {self.path(name)}: {cause}")
        return self._reader(np.array(numbers, np.int64), list(map(self.path, names)), engine)

    def read(self, name: str) -> bytes:
        return bytes(self.files([name], self.root, None).take(np.zeros(1, np.int64)).values)

    def _packed_folder(self, split: str | None) -> str | None:
        """The folder that the archive was made of, unless it may be a class or the split."""
        entries = self.entries("")
        filled = [folder for folder in entries.folders if any(self.files_under(folder))]
        if entries.files or len(filled) != 1:
            return None
        [top] = filled
        is_split = not SPLIT_OF_KEYWORD.keys().isdisjoint(words_in(top))
        if isinstance(split, str) and (is_split or split.partition("/")[0] == top):
            return None
        inside = self.entries(top)
        is_class = not inside.folders and not any(map(is_metadata, inside.files))
        return None if is_class and not base_name(self.root).startswith(f"{top}.") else top

    def _warn_of_linked_folders(self, names: Sequence[str]) -> None:
        for number, cause in self._unreadable.items():
            if "." not in base_name(names[number]) and "link" in cause:
                warn(
                    f"{self.root}: {names[number]!r} is left out: {cause}. If it is a folder of "
                    "images, pack what links lead to, as `tar -h` does",
                    DataWarning,
                )
                return


class _TarFiles(Ranges):
    def __init__(
        self, shard: Shard, numbers: Indices, paths: list[str], engine: Engine | None
    ) -> None:
        members = shard.index.members[numbers]
        starts = members["start"].copy()
        super().__init__(bytes_of(shard.blobs, engine), starts, starts + members["size"])
        self._paths = paths

    def file_of(self, row: int) -> str:
        return self._paths[row]

    def row_cost(self) -> RowCost:
        size = self.locality().row_bytes
        return RowCost("members", (), size, size, "Each member of a tar file is read by itself.")
