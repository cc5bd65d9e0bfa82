"""The data that a command is pointed at: its format, its files, and how to open it."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from fastread._errors import FallbackWarning
from fastread.api import opening
from fastread.api.opening import open_each
from fastread.cli.shards import commonest_files, glob_of, is_raw, shards_in
from fastread.formats import registry
from fastread.formats.format import Options
from fastread.formats.images import has_images
from fastread.formats.raw import open_raw
from fastread.formats.zarr.signature import DOCUMENTS
from fastread.runtime.engine import Engine
from fastread.runtime.spelling import did_you_mean
from fastread.sources.array import Array
from fastread.sources.concat import concat
from fastread.sources.source import Source
from fastread.store.blob import Blob, Folder
from fastread.store.paths import StorageOptions, expand, find, map_blobs, store_of
from fastread.store.urls import public_form

IMAGE_ARCHIVE = "archive of images"
IMAGE_FORMATS = "images", IMAGE_ARCHIVE

# Listing takes some 30 µs a file, and a Zarr store may be millions.
_MOST_FILES_LISTED = 5000


class Choice(NamedTuple):
    """Arrays that can be read together: the arguments of `open`, or if `apart` of `open_each`."""

    name: str | list[str] | None
    apart: bool = False
    groups: str | None = None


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
    #: The shape of a sample, where that is not a row.
    patch: tuple[int, ...] | None = None
    #: What the library takes in place of a folder of shards.
    pattern: str | list[str] | None = None
    has_storage_options: bool = False
    #: What is read where `open` refuses `name`.
    choice: Choice | None = None

    @classmethod
    def find(
        cls,
        given: str,
        name: str | None = None,
        size: list[int] | None = None,
        storage_options: StorageOptions = None,
    ) -> Self:
        paths, given = _expand(given, storage_options), public_form(given)
        first = find(paths[0])
        format, pattern = registry.identify(first).name, None
        is_folder = format == "images" and len(paths) == 1
        if is_folder and isinstance(first, Folder) and (shards := shards_in(first)):
            paths, pattern = shards, glob_of(given, shards)
            shard = find(paths[0])
            format = "raw" if is_raw(shard) else registry.identify(shard).name
        if format == "images" and len(paths) > 1:
            raise ValueError(f"{given} matches a folder among other things; give one folder")
        if len(paths) == 1 and _is_archive_of_images(first, format, bool(size)):
            format = IMAGE_ARCHIVE
        if size and format not in IMAGE_FORMATS:
            raise ValueError(f"--size is for a folder of images, which {given} is not")
        return cls(
            given, format, paths, name, (size[0], size[1]) if size else None, pattern=pattern
        )

    @classmethod
    def from_options(cls, options: Namespace, size: list[int] | None = None) -> Self:
        """For the commands that take PATH, NAME, a patch and the options of a raw array."""
        subject = cls._named_by(options, size)
        if options.patch and subject.format in (*IMAGE_FORMATS, "TFRecord"):
            raise ValueError(f"--patch is for arrays, which {subject.given} does not hold")
        return replace(
            subject, patch=options.patch, has_storage_options=bool(options.storage_options)
        )

    @classmethod
    def _named_by(cls, options: Namespace, size: list[int] | None) -> Self:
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
        paths, given, pattern = _expand(path, options.storage_options), public_form(path), None
        if isinstance(folder := find(paths[0]), Folder) and (shards := commonest_files(folder)):
            paths, pattern = shards, glob_of(given, shards)
        return cls(
            given, "raw", paths, raw=(dtype, options.row_shape, options.offset), pattern=pattern
        )

    @property
    def sample(self) -> str:
        return "patch" if self.patch else "row"

    @property
    def access(self) -> str:
        return f"random patches of {self.patch}" if self.patch else "random rows"

    @property
    def is_remote(self) -> bool:
        return store_of(self.paths[0]).is_remote

    @property
    def own_format(self) -> registry.Registered | None:
        """Where it has a function of its own, since `open` refuses it."""
        name = "images" if self.format == IMAGE_ARCHIVE else self.format
        return next((f for f in registry.FORMATS if f.name == name and f.function != "open"), None)

    @cached_property
    def is_unlisted(self) -> bool:
        """Whether it is a Zarr store of very many files, or a remote one, which may list none."""
        if self.format != "Zarr" or not isinstance(find(self.paths[0]), Folder):
            return False
        folders = (found for found in map(find, self.paths) if isinstance(found, Folder))
        files = (file for folder in folders for file in folder.store.files_under(folder.path))
        return self.is_remote or any(islice(files, _MOST_FILES_LISTED, None))

    def files(self) -> list[Blob]:
        """Where the data is a folder, all that it holds; if that `is_unlisted`, its metadata."""
        if self.is_unlisted:
            folders = (Folder(store_of(path), path) for path in self.paths)
            documents = (folder.find(name) for folder in folders for name in DOCUMENTS)
            return [found for found in documents if isinstance(found, Blob)]
        return [blob for found in map_blobs(find, self.paths) for blob in _files_in(found)]

    def open(self, engine: Engine | None = None) -> Source[Any]:
        """Its rows are the samples. TFRecords come as bytes, unless a feature is named."""
        parts = self._parts(engine)
        if self.patch:
            parts = [_patches_of(part, self.patch) for part in parts]
        return concat(parts) if parts[1:] else parts[0]

    def _parts(self, engine: Engine | None) -> list[Source[Any]]:
        if self.raw:
            dtype, row_shape, offset = self.raw
            return [open_raw(self.paths, dtype, row_shape, offset=offset, engine=engine)]
        if self.format == "raw":
            raise ValueError(
                f"the files in {self.given} have no header; inspect and bench take their --dtype "
                "and --row-shape"
            )
        if own := self.own_format:
            options = Options(engine, image_size=self.size)
            return [registry.open_own(own, self.paths, options).open(self.name)]
        name, apart, groups = self.choice or Choice(self.name)
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):  # reports say it
            if apart:
                return list(open_each(self.paths, name, groups=groups, engine=engine))
            return [opening.open(self.paths, name, engine=engine)]


def _patches_of(source: Source[Any], patch: tuple[int, ...]) -> Array:
    if not isinstance(source, Array):
        raise ValueError(f"--patch is for one dense array, which {source._label} is not")
    return source.patches(patch)


def _expand(given: str, storage_options: StorageOptions) -> list[str]:
    try:
        return expand(given, storage_options)
    except FileNotFoundError as error:
        folder, name = os.path.split(given.rstrip("/"))
        if error.strerror and os.path.isdir(folder or "."):
            error.strerror += did_you_mean(name, os.listdir(folder or "."))
        raise


def _is_archive_of_images(found: Blob | Folder, format: str, is_decoded: bool) -> bool:
    """A tar file is a table too, which it is taken for unless its images are to be decoded."""
    is_zip = format == ".npz" and not found.name.endswith(".npz")
    return (is_zip or (format == "tar" and is_decoded)) and has_images(found.path)


def _files_in(found: Blob | Folder) -> Iterable[Blob]:
    return found.blobs().values() if isinstance(found, Folder) else [found]
