"""The data that a command is pointed at: its format, its files, and how to open it."""

import glob
import os
import posixpath
import re
import warnings
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastread._errors import FallbackWarning
from fastread.api import opening
from fastread.formats import registry, signatures
from fastread.formats.format import Head
from fastread.formats.images import has_images, open_images
from fastread.formats.raw import open_raw
from fastread.formats.tfrecord import open_tfrecord
from fastread.formats.zarr.signature import DOCUMENTS
from fastread.runtime.engine import Engine
from fastread.sources.array import Array
from fastread.sources.source import Source
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.paths import StorageOptions, expand, find, map_blobs, store_of
from fastread.store.urls import public_form

IMAGE_ARCHIVE = "archive of images"
IMAGE_FORMATS = "images", IMAGE_ARCHIVE

# What lies beside shards and is none, and what shards without a header are called.
_NOTES = ".json", ".txt", ".md", ".yaml", ".yml", ".idx", ".log", ".lock"
_RAW = re.compile(r"(\.(bin|raw|dat|data|tokens|\d+|[fiu]\d+))?")
_HEAD_BYTES = 512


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
        format, pattern = registry.identify(first).name, None
        is_folder = format == "images" and len(paths) == 1
        if is_folder and isinstance(first, Folder) and (shards := _shards_in(first)):
            paths, pattern = shards, _pattern(given, shards)
            shard = find(paths[0])
            format = "raw" if _is_raw(shard) else registry.identify(shard).name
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
        paths, given, pattern = expand(path, options.storage_options), public_form(path), None
        if isinstance(folder := find(paths[0]), Folder) and (shards := _commonest_files(folder)):
            paths, pattern = shards, _pattern(given, shards)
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
    def is_unlisted(self) -> bool:
        """A remote Zarr store may be millions of objects, and a web server lists none of them."""
        is_remote_zarr = self.format == "Zarr" and self.is_remote
        return is_remote_zarr and isinstance(find(self.paths[0]), Folder)

    def files(self) -> list[Blob]:
        """Where the data is a folder, all that it holds; if that `is_unlisted`, its metadata."""
        if self.is_unlisted:
            folders = (Folder(store_of(path), path) for path in self.paths)
            documents = (folder.find(name) for folder in folders for name in DOCUMENTS)
            return [found for found in documents if isinstance(found, Blob)]
        return [blob for found in map_blobs(find, self.paths) for blob in _files_in(found)]

    def open(self, engine: Engine | None = None) -> Source[Any]:
        """Its rows are the samples. TFRecords come as bytes, unless a feature is named."""
        source = self._open(engine)
        if not self.patch:
            return source
        if not isinstance(source, Array):
            raise ValueError(f"--patch is for one dense array, which {source._label} is not")
        return source.patches(self.patch)

    def _open(self, engine: Engine | None) -> Source[Any]:
        if self.raw:
            dtype, row_shape, offset = self.raw
            return open_raw(self.paths, dtype, row_shape, offset=offset, engine=engine)
        if self.format == "raw":
            raise ValueError(
                f"the files in {self.given} have no header; inspect and bench take their --dtype "
                "and --row-shape"
            )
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
    if not shards:
        return _other_shards(folder)
    is_mixed = len(shards) < len(names) and os.path.isdir(folder.path)
    if is_mixed and has_images(folder.path):
        return []
    return [shard.path for shard in shards if isinstance(shard, Blob)]


def _other_shards(folder: Folder) -> list[str]:
    """Those that no suffix gives away. A Megatron file is opened by its index."""
    if has_images(folder.path) or not (shards := _commonest_files(folder)):
        return []
    indexes = [folder.find(f"{posixpath.splitext(posixpath.basename(s))[0]}.idx") for s in shards]
    if isinstance(first := indexes[0], Blob) and signatures.is_megatron(_head_of(first)):
        return [index.path for index in indexes if index]
    return shards


def _commonest_files(folder: Folder) -> list[str]:
    """The files directly in `folder` that have the commonest suffix. Numbers count as one."""
    by_suffix = defaultdict(list)
    for name in sorted(folder.children(), key=natural_key):
        if not name.startswith((".", "_", "README", "LICENSE")) and not name.endswith(_NOTES):
            by_suffix[posixpath.splitext(name)[1].strip(".0123456789")].append(name)
    names: list[str] = max(by_suffix.values(), key=len, default=[])
    found = map(folder.find, names)
    return [each.path for each in found if isinstance(each, Blob)]


def _is_raw(found: Blob | Folder) -> bool:
    if not isinstance(found, Blob) or not _RAW.fullmatch(posixpath.splitext(found.name)[1]):
        return False
    head = _head_of(found)
    is_known = head.data.startswith(signatures.GZIP) or signatures.describe(head.data)
    return not is_known and not any(format.recognise(head) for format in registry.FORMATS)


def _head_of(blob: Blob) -> Head:
    return Head(blob.read(0, _HEAD_BYTES), blob)


def _pattern(given: str, shards: list[str]) -> str | list[str]:
    """A glob for the `shards` of the folder `given`, or else their list."""
    names = list(map(posixpath.basename, shards))
    by_suffix = {"*" + glob.escape(posixpath.splitext(name)[1]) for name in names}
    by_number = {re.sub(r"\d+", "*", glob.escape(name)) for name in names}
    for globs in by_suffix, by_number:
        if len(globs) == 1 and globs != {"*"}:
            return posixpath.join(glob.escape(given), *globs)
    return [posixpath.join(given, name) for name in names]
