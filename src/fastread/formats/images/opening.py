"""An image folder as a table."""

import errno
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from fastread.formats.format import check_engine
from fastread.formats.images.archives import archive_tree
from fastread.formats.images.columns import columns_of
from fastread.formats.images.labels import CLASS_FROM, is_tool_folder, labels_of
from fastread.formats.images.listing import LocalTree, RemoteTree, Tree, is_metadata, parent_of
from fastread.formats.images.metadata import ImageField, Metadata, metadata_files
from fastread.formats.images.options import (
    ImageOptions,
    check_mode,
    height_and_width,
    require_pillow,
)
from fastread.formats.images.splits import select
from fastread.readers.batch import Indices
from fastread.readers.memory import InMemory
from fastread.readers.ragged import Lists, Ragged
from fastread.readers.reader import ArrayReader, Reader
from fastread.runtime.engine import Engine
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.source import Source
from fastread.sources.table import Table
from fastread.store.blob import Blob, Folder
from fastread.store.paths import StorageOptions, find, folder_path
from fastread.store.urls import Url


def open_images(
    folder: str | os.PathLike[str],
    *,
    split: str | None = None,
    size: Sequence[int] | None = None,
    mode: str | None = "RGB",
    transform: Callable[..., Any] | None = None,
    classes: Sequence[str] | None = None,
    class_from: Literal["outer", "inner", "path"] | None = None,
    upright: bool = True,
    storage_options: StorageOptions = None,
    engine: Engine | None = None,
) -> Table:
    """Opens a folder of images in place, or a zip or tar file of one.

    Parameters
    ----------
    folder : path or URL
        Holds images, class folders or split folders, with or without a ``metadata.jsonl`` or
        ``metadata.csv``.
    split : str, optional
        The split to read, or the path of one folder. ``"validation"`` also finds ``val``,
        ``val2017`` and ``data/seg_val``.
    size : (height, width), optional
        Decodes each image, turns it upright, scales it to cover this size and crops the centre.
    mode : {"RGB", "RGBA", "L", "LA", "CMYK", "YCbCr", "HSV", None}
        The Pillow mode that decoded images are converted to. None keeps the pixels as stored, such
        as a mask's palette indices or 16-bit labels, and scales by nearest neighbour.
    transform : callable, optional
        Takes each upright Pillow image, in place of the scaling and cropping, and returns a Pillow
        image, an array or a tensor, always of one shape and dtype. It runs on several threads at
        once, and gets a NumPy generator if it has a parameter ``rng``. It is called once here, to
        learn the shape and dtype.
    classes : sequence of str, optional
        The classes' names, in label order. By default those of the class folders, sorted.
    class_from : {"outer", "inner", "path"}, optional
        Which of the folders between the split and an image names its class. ``"path"`` takes them
        all, joined by ``/``.
    upright : bool
        Whether decoded images are turned as their EXIF orientation says.
    storage_options : dict, optional
        For a URL: keys, an endpoint or headers, as fsspec takes them. They are pickled too.
    engine : Engine, optional
        Its `threads` is also the number of threads that decode.

    Returns
    -------
    Table
        ``image`` is a uint8 batch (B, H, W, C), or the results of `transform`, or with neither
        option the files' bytes as a `Ragged`. The other columns are the metadata's fields, or else
        ``label``, which indexes the table's `classes`.

    Raises
    ------
    FileNotFoundError
        If there is no such folder, it holds no images, or the metadata names a missing one.
    ValueError
        If `split` is needed or not found, the metadata is broken, or a folder is not in `classes`.
    """
    check_engine(engine)
    root = folder_path(folder, storage_options)
    size = None if size is None else height_and_width(size)
    classes = None if classes is None else _class_names(classes)
    _check_options(size, mode, transform, class_from)

    tree = tree_at(root, split)
    selection = select(tree, split, classes or ())
    label = str(root) if split is None else f"{root}, split {split!r}"
    files = tree.sorted_files(selection.folders or [""])
    within = list(filter(is_metadata, files))
    images = [name for name in files if not is_metadata(name)] if within else files
    listed = metadata_files(tree, selection.folders, within)

    def image_column(field: ImageField, pairing: object = None) -> Source[Any]:
        if not field.names:
            raise FileNotFoundError(f"{label}: found no images")
        files = tree.files(field.names, label, engine)
        if size is None and transform is None:
            return _bytes_column(files, field.offsets, label)
        from fastread.formats.images.readers import Encoded, Resized, Transformed

        encoded = Encoded(files, label, field.place)
        decoded: ArrayReader
        if transform is not None:
            decoded = Transformed(encoded, transform, size, mode, upright, pairing)
        else:
            assert size
            decoded = Resized(encoded, ImageOptions(size, mode, upright))
        if field.offsets is None:
            return Array(decoded, label)
        return RaggedArray._of(Array(decoded, label), field.offsets, label)

    meaning = {}
    if listed:
        if classes or class_from:
            raise ValueError(
                f"{tree.path(listed[0])} gives the columns, not the folders: "
                "leave out classes and class_from"
            )
        metadata = Metadata(tree, selection.folders, listed, images)
        if not metadata.rows:
            raise FileNotFoundError(f"{label}: found no images")
        pairing = object() if len(metadata.images) > 1 else None
        decoded = {keys: image_column(field, pairing) for keys, field in metadata.images.items()}
        columns = columns_of(metadata.rows, label, decoded)
    else:
        if classes:
            images = [name for name in images if not is_tool_folder(parent_of(name), classes)]
        columns = {"image": image_column(ImageField(images))}
        if labels := labels_of(tree, selection, images, classes, class_from):
            meaning = {"classes": labels.classes}
            columns["label"] = Array(InMemory(labels.numbers), label, meaning=meaning)

    table = Table._of(columns, next(iter(columns.values()))._label, meaning=meaning)
    reopen = partial(open_images, root, split=split, size=size, mode=mode, transform=transform)
    return table._with_recipe(
        partial(reopen, classes=classes, class_from=class_from, upright=upright, engine=engine)
    )


def has_images(folder: str) -> bool:
    """Whether there are images or metadata at any depth."""
    return any(tree_at(folder).files_under(""))


def tree_at(root: str, split: str | None = None) -> Tree:
    found = None
    with suppress(FileNotFoundError):  # a web server may list a folder that it can't find
        found = find(root)
    if isinstance(found, Blob) and (archive := archive_tree(found, split)):
        return archive
    if isinstance(root, Url):
        return RemoteTree(Folder(root.store, root))
    if isinstance(found, Blob):
        raise NotADirectoryError(errno.ENOTDIR, "Not a folder, a zip file or a tar file", root)
    return LocalTree(root)


def _bytes_column(files: Reader[Ragged], offsets: Indices | None, label: str) -> RaggedArray:
    if offsets is None:
        return RaggedArray._over(files, label, np.dtype(np.uint8))
    return RaggedArray._over(Lists(files, offsets), label, np.dtype(np.uint8), (-1,))


def _class_names(classes: Sequence[str]) -> list[str]:
    names = [] if isinstance(classes, str | Set | Mapping) else list(classes)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"classes must be a list of names, in label order, not {classes!r}")
    [(commonest, count)] = Counter(names).most_common(1)
    if count > 1:
        raise ValueError(f"classes has {commonest!r} more than once")
    return list(map(str, names))


def _check_options(size: object, mode: str | None, transform: object, class_from: object) -> None:
    decodes = size is not None or transform is not None
    if class_from not in (None, *CLASS_FROM):
        raise ValueError(f"class_from must be 'outer', 'inner' or 'path', not {class_from!r}")
    check_mode(mode)
    if transform is not None and not callable(transform):
        raise TypeError(f"transform must be callable, not {type(transform).__name__}")
    if mode != "RGB" and not decodes:
        raise ValueError(f"mode={mode!r} needs size or transform: without them nothing is decoded")
    if decodes:
        require_pillow()
