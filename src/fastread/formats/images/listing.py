"""The names in a tree of images. What they mean is for `splits`, `labels` and `metadata` to say."""

import errno
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, RowCost
from fastread.readers.whole_files import WholeFiles
from fastread.runtime.engine import Engine
from fastread.runtime.progress import track
from fastread.store.blob import Folder
from fastread.store.paths import blob_at
from fastread.store.urls import Url

# Still pictures that Pillow decodes by itself.
_IMAGE_SUFFIXES = (
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".tif"}
    | {".tiff", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".bmp", ".dib", ".pbm", ".pgm"}
    | {".ppm", ".pnm", ".qoi", ".tga", ".pcx", ".dds", ".ico", ".psd", ".sgi", ".ras", ".fits"}
    # These need a plugin. Listing them makes a missing plugin an error, not a smaller dataset.
    | {".heic", ".heif", ".jxl"}
)
_METADATA_NAMES = "metadata.csv", "metadata.jsonl", "metadata.parquet"
_LITTER = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found", "Thumbs.db", "desktop.ini"}
    | {"__results__", "__results___files"}  # the plots of a Kaggle notebook
)


class Entries(NamedTuple):
    """What lies directly in a folder, less what is hidden or litter."""

    #: Images and metadata files.
    files: list[str]
    folders: list[str]
    is_empty: bool


class ImageFiles(WholeFiles):
    @cached_property
    def sizes(self) -> list[int]:
        sizes = []
        with track("measuring files", self.length) as advance:
            for path in self.paths:
                sizes.append(blob_at(path).size if isinstance(path, Url) else os.path.getsize(path))
                advance()
        return sizes

    def row_cost(self) -> RowCost:
        mean = sum(self.sizes) / self.length
        why = (
            "Each image costs one open and one read. That is cheap on a local disk and slow on a "
            "network; `fastread bench` measures it here."
        )
        return RowCost("one file a row", (), mean, mean, why)


class Tree(ABC):
    """Files and folders, named by their paths from the top, which is "". Each is listed once."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._entries: dict[str, Entries] = {}

    @abstractmethod
    def _children(self, folder: str) -> Iterable[tuple[str, bool]]:
        """The base name of all that is in `folder`, and whether it is a folder."""

    @abstractmethod
    def is_file(self, name: str) -> bool:
        """Whether there is such a file, of any kind."""

    def read(self, name: str) -> bytes:
        """A file's content."""
        blob = blob_at(self.path(name))
        return blob.read(0, blob.size)

    def path(self, name: str) -> str:
        """The full name of a file or folder."""
        return f"{self.root}/{name}" if name else self.root

    def files(self, names: Sequence[str], label: str, engine: Engine | None) -> Reader[Ragged]:
        """A row for each file's content."""
        return ImageFiles(label, list(map(self.path, names)), engine)

    def entries(self, folder: str) -> Entries:
        if folder not in self._entries:
            self._entries[folder] = self._list(folder)
        return self._entries[folder]

    def folders_under(self, folder: str) -> Iterator[str]:
        """`folder` and those at any depth of it."""
        yield folder
        for inner in self.entries(folder).folders:
            yield from self.folders_under(inner)

    def files_under(self, folder: str) -> Iterator[str]:
        """The images and metadata files at any depth of `folder`, in no order."""
        for inner in self.folders_under(folder):
            yield from self.entries(inner).files

    def sorted_files(self, folders: list[str]) -> list[str]:
        """Those of all `folders`, with progress shown by class folder."""
        files = [name for folder in folders for name in self.entries(folder).files]
        steps = [inner for folder in folders for inner in self.entries(folder).folders]
        with track(f"listing {self.root}", len(steps)) as advance:
            for folder in steps:
                files += self.files_under(folder)
                advance()
        return sorted(files)

    def _list(self, folder: str) -> Entries:
        files, folders, is_empty = [], [], True
        prefix = folder and folder + "/"
        for name, is_folder in self._children(folder):
            if name[0] == "." or name in _LITTER:
                continue
            is_empty = False
            if is_folder:
                folders.append(prefix + name)
            elif name[name.rfind(".") :].lower() in _IMAGE_SUFFIXES or is_metadata(name):
                files.append(prefix + name)
        return Entries(files, sorted(folders), is_empty)


class LocalTree(Tree):
    """Links count as their targets. One that leads to a folder above it is empty."""

    def is_file(self, name: str) -> bool:
        return os.path.isfile(self.path(name))

    def _children(self, folder: str) -> list[tuple[str, bool]]:
        status = os.stat(self.path(folder))
        above = Path(folder).parents
        if any(os.path.samestat(status, os.stat(self.path(str(outer)))) for outer in above):
            return []
        with os.scandir(self.path(folder)) as entries:
            return [(entry.name, entry.is_dir()) for entry in entries]


class ListedTree(Tree):
    """One whose names are all known at once. Only its empty folders need to be given."""

    def __init__(self, root: str, files: Collection[str], folders: Iterable[str] = ()) -> None:
        super().__init__(root)
        self._files = files
        self._members: dict[str, dict[str, bool]] = defaultdict(dict)
        for folder in folders:
            self._add_folder(folder)
        for name in files:
            folder, _, base = name.rpartition("/")
            if folder not in self._members:
                self._add_folder(folder)
            self._members[folder].setdefault(base, False)

    def is_file(self, name: str) -> bool:
        return name in self._files

    def _add_folder(self, name: str) -> None:
        while name and not self._members[parent_of(name)].get(base_name(name)):
            self._members[parent_of(name)][base_name(name)] = True
            name = parent_of(name)

    def _children(self, folder: str) -> list[tuple[str, bool]]:
        return [member for member in self._members[folder].items() if member[0]]


class RemoteTree(ListedTree):
    """All of it comes from one listing, which also gives each file's size and version."""

    def __init__(self, top: Folder) -> None:
        self._paths = dict(top.store.files_under(top.path))
        if not self._paths:
            raise FileNotFoundError(errno.ENOENT, "No such folder, or an empty one", top.name)
        super().__init__(top.name, self._paths)

    def path(self, name: str) -> str:
        return self._paths.get(name) or super().path(name)


def is_metadata(name: str) -> bool:
    return base_name(name).lower() in _METADATA_NAMES


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def parent_of(name: str) -> str:
    return name.rpartition("/")[0]
