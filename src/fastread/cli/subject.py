"""The data that a command is pointed at: its format, its files, and how to open it."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastread._errors import FallbackWarning
from fastread.api import opening
from fastread.formats import registry
from fastread.formats.images import has_images, open_images
from fastread.formats.raw import open_raw
from fastread.formats.tfrecord import open_tfrecord
from fastread.runtime.engine import Engine
from fastread.sources.source import Source
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.paths import StorageOptions, expand, find, map_blobs, store_of
from fastread.store.urls import public_form

IMAGE_ARCHIVE = "archive of images"
IMAGE_FORMATS = "images", IMAGE_ARCHIVE


@dataclass(frozen=True)
class Subject:
    """`given` is the user's path, less a URL's secrets. For images, `paths` is the one folder."""

    given: str
    #: As the registry names it, or "raw", or `IMAGE_ARCHIVE`.
    format: str
    paths: list[str]
    name: str | None = None
    size: tuple[int, int] | None = None
    #: The dtype, row shape and offset of a raw array.
    raw: tuple[np.dtype[Any], tuple[int, ...], int] | None = None

    @classmethod
    def find(
        cls,
        given: str,
        name: str | None = None,
        size: list[int] | None = None,
        storage_options: StorageOptions = None,
    ) -> Self:
        paths, given = expand(given, storage_options), public_form(given)
        first = find(paths[0])
        format = registry.identify(first).name
        if format == "images" and isinstance(first, Folder) and len(paths) == 1:
            paths = _shards_in(first) or paths
            format = registry.identify(find(paths[0])).name
        if format == "images" and len(paths) > 1:
            raise ValueError(f"{given} matches a folder among other things; give one folder")
        if len(paths) == 1 and _is_archive_of_images(first, format, bool(size)):
            format = IMAGE_ARCHIVE
        if size and format not in IMAGE_FORMATS:
            raise ValueError(f"--size is for a folder of images, which {given} is not")
        return cls(given, format, paths, name, (size[0], size[1]) if size else None)

    @classmethod
    def from_options(cls, options: Namespace, size: list[int] | None = None) -> Self:
        """For the commands that take PATH, NAME and the options of a raw array."""
        path, name = options.path, options.name
        suffix = os.path.splitext(path)[1]
        if name and suffix and name.endswith(suffix) and os.path.isfile(name):
            raise ValueError(
                f"{name} is a second file, not a name in {public_form(path)}; put a glob in quotes"
            )
        if options.dtype is None:
            if options.row_shape or options.offset:
                raise ValueError("--row-shape and --offset need --dtype")
            return cls.find(path, name, size, options.storage_options)
        if name is not None or size:
            raise ValueError("a raw array takes neither NAME nor --size")
        try:
            dtype = np.dtype(options.dtype)
        except (TypeError, ValueError, SyntaxError):
            raise ValueError(f"--dtype {options.dtype!r} is not a NumPy dtype") from None
        paths = expand(path, options.storage_options)
        return cls(public_form(path), "raw", paths, raw=(dtype, options.row_shape, options.offset))

    @property
    def is_remote(self) -> bool:
        return store_of(self.paths[0]).is_remote

    def files(self) -> list[Blob]:
        """Where the data is a folder, all that it holds."""
        return [blob for found in map_blobs(find, self.paths) for blob in _files_in(found)]

    def open(self, engine: Engine | None = None) -> Source[Any]:
        """TFRecords come as bytes, unless a feature is named."""
        if self.raw:
            dtype, row_shape, offset = self.raw
            return open_raw(self.paths, dtype, row_shape, offset=offset, engine=engine)
        if self.format in IMAGE_FORMATS:
            return open_images(self.paths[0], split=self.name, size=self.size, engine=engine)
        if self.format == "TFRecord":
            if self.name is None:
                return open_tfrecord(self.paths, engine=engine)
            return open_tfrecord(self.paths, [self.name], engine=engine)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):  # reports say it
            source: Source[Any] = opening.open(self.paths, self.name, engine=engine)
        return source


def _is_archive_of_images(found: Blob | Folder, format: str, is_decoded: bool) -> bool:
    """A tar file is a table too, which it is taken for unless its images are to be decoded."""
    is_zip = format == ".npz" and not found.name.endswith(".npz")
    return (is_zip or (format == "tar" and is_decoded)) and has_images(found.path)


def _files_in(found: Blob | Folder) -> Iterable[Blob]:
    return found.blobs().values() if isinstance(found, Folder) else [found]


def _shards_in(folder: Folder) -> list[str]:
    """The data files directly in `folder`. There are none if it holds images."""
    names = sorted((n for n in folder.children() if not n.startswith(".")), key=natural_key)
    shards = [folder.find(n) for n in names if n.endswith(registry.SUFFIXES) or ".tfrec" in n]
    is_mixed = 0 < len(shards) < len(names) and os.path.isdir(folder.path)
    if is_mixed and has_images(folder.path):
        return []
    return [shard.path for shard in shards if isinstance(shard, Blob)]
