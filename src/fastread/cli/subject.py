"""The data that a command is pointed at: its kind, its files, and how to open it."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from fastread._errors import FallbackWarning
from fastread.api import opening
from fastread.formats import signatures
from fastread.formats.images import open_images
from fastread.formats.images.listing import files_under
from fastread.formats.tfrecord import open_tfrecord
from fastread.formats.tfrecord.shard import is_tfrecord
from fastread.runtime.engine import Engine
from fastread.sources.source import Source
from fastread.store.blob import Blob, Folder
from fastread.store.paths import blob_at, expand, find, natural_key

Kind = Literal["hdf5", "arrays", "raw", "tfrecord", "images"]

_HEAD_BYTES = 4096  # enough to see into a gzip stream
# In a folder, these mark the shards among the notes and lists that lie beside them.
_SHARD_SUFFIXES = ".h5", ".hdf5", ".h5ad", ".nc", ".nc4", ".npy", ".npz", ".safetensors"


@dataclass(frozen=True)
class Subject:
    """`given` is the user's path. For images, `paths` is the one folder."""

    given: str
    kind: Kind
    paths: list[str]
    name: str | None = None
    size: tuple[int, int] | None = None
    #: The dtype, row shape and offset of a raw array.
    raw: tuple[np.dtype[Any], tuple[int, ...], int] | None = None

    @classmethod
    def find(cls, given: str, name: str | None = None, size: list[int] | None = None) -> Self:
        """Tells the kind from the content."""
        paths = expand(given)
        if len(paths) == 1 and os.path.isdir(paths[0]):
            paths = _shards_in(paths[0]) or paths
        kind = _kind_of(paths[0])
        if kind == "images" and len(paths) > 1:
            raise ValueError(f"{given} matches a folder among other things; give one folder")
        if size and kind != "images":
            raise ValueError(f"--size is for a folder of images, which {given} is not")
        return cls(given, kind, paths, name, (size[0], size[1]) if size else None)

    @classmethod
    def from_options(cls, options: Namespace, size: list[int] | None = None) -> Self:
        """For the commands that take PATH, NAME and the options of a raw array."""
        path, name = options.path, options.name
        suffix = os.path.splitext(path)[1]
        if name and suffix and name.endswith(suffix) and os.path.isfile(name):
            raise ValueError(f"{name} is a second file, not a name in {path}; put a glob in quotes")
        if options.dtype is None:
            if options.row_shape or options.offset:
                raise ValueError("--row-shape and --offset need --dtype")
            return cls.find(path, name, size)
        if name is not None or size:
            raise ValueError("a raw array takes neither NAME nor --size")
        try:
            dtype = np.dtype(options.dtype)
        except (TypeError, ValueError, SyntaxError):
            raise ValueError(f"--dtype {options.dtype!r} is not a NumPy dtype") from None
        return cls(path, "raw", expand(path), raw=(dtype, options.row_shape, options.offset))

    def files(self) -> list[Blob]:
        """Where the data is a folder, all that it holds."""
        return [blob for path in self.paths for blob in _files_in(find(path))]

    def open(self, engine: Engine | None = None) -> Source[Any]:
        """TFRecords come as bytes, unless a feature is named."""
        if self.raw:
            dtype, row_shape, offset = self.raw
            return opening.open_raw(self.paths, dtype, row_shape, offset=offset, engine=engine)
        if self.kind == "images":
            return open_images(self.paths[0], split=self.name, size=self.size, engine=engine)
        if self.kind == "tfrecord":
            if self.name is None:
                return open_tfrecord(self.paths, engine=engine)
            return open_tfrecord(self.paths, [self.name], engine=engine)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):  # reports say it
            source: Source[Any] = opening.open(self.paths, self.name, engine=engine)
        return source


def _kind_of(path: str) -> Kind:
    if os.path.isdir(path):
        return "images"
    blob = blob_at(path)
    head = blob.read(0, _HEAD_BYTES)
    if head.startswith((signatures.NPY, *signatures.ZIP)):
        return "arrays"
    if is_tfrecord(head):
        return "tfrecord"
    return "arrays" if signatures.find_superblock(blob) is None else "hdf5"


def _files_in(found: Blob | Folder | None) -> Iterator[Blob]:
    if isinstance(found, Folder):
        for name in found.children():
            yield from _files_in(found.find(name))
    elif found:
        yield found


def _shards_in(folder: str) -> list[str]:
    """The data files directly in `folder`. There are none if it holds images."""
    with os.scandir(folder) as found:
        entries = [entry for entry in found if not entry.name.startswith(".")]
    shards = [e.path for e in entries if e.name.endswith(_SHARD_SUFFIXES) or ".tfrec" in e.name]
    if shards and len(shards) < len(entries) and any(files_under(folder, "")):
        return []
    return sorted(filter(os.path.isfile, shards), key=natural_key)
