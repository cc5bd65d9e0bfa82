"""An image folder as a table."""

import operator
import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastread.formats.checks import check_engine
from fastread.formats.images.columns import columns_of
from fastread.formats.images.labels import labels_of
from fastread.formats.images.listing import list_folder
from fastread.formats.images.metadata import Metadata
from fastread.readers.memory import InMemory
from fastread.readers.whole_files import WholeFiles
from fastread.runtime.engine import Engine
from fastread.sources.array import Array
from fastread.sources.ragged import RaggedArray
from fastread.sources.table import Table
from fastread.store.local import with_home

# Pillow's modes of one byte a channel, to which it can convert any picture.
_MODES = "RGB", "RGBA", "L", "LA", "CMYK", "YCbCr", "HSV"


def open_images(
    folder: str | os.PathLike[str],
    *,
    split: str | None = None,
    size: Sequence[int] | None = None,
    mode: str = "RGB",
    transform: Callable[..., Any] | None = None,
    engine: Engine | None = None,
) -> Table:
    """Opens a folder of images in place.

    Parameters
    ----------
    folder : path
        Holds images, class folders or split folders, with or without a ``metadata.jsonl`` or
        ``metadata.csv``.
    split : str, optional
        The top-level folder to read. ``"validation"`` also finds ``val``, and so on.
    size : (height, width), optional
        Decodes each image, turns it upright, scales it to cover this size and crops the centre.
    mode : {"RGB", "RGBA", "L", "LA", "CMYK", "YCbCr", "HSV"}
        The Pillow mode that decoded images are converted to.
    transform : callable, optional
        Takes each upright Pillow image, in place of the scaling and cropping, and returns a Pillow
        image, an array or a tensor, always of one shape and dtype. It runs on several threads at
        once, and gets a NumPy generator if it has a parameter ``rng``. It is called once here, to
        learn the shape and dtype.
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
        If `split` is needed or not found, or the metadata is broken.
    """
    check_engine(engine)
    root = os.path.abspath(with_home(folder))
    size = None if size is None else _height_and_width(size)
    decodes = size is not None or transform is not None
    _check_options(mode, transform, decodes)

    listing = list_folder(root, split)
    label = root if split is None else f"{root}, split {split!r}"
    metadata = Metadata(listing) if listing.metadata else None
    paths = metadata.paths if metadata else [root + os.sep + name for name in listing.images]
    if not paths:
        raise FileNotFoundError(f"{label}: found no images")

    files = WholeFiles(label, paths, engine)
    columns: dict[str, Any] = {"image": RaggedArray._over(files, label, np.dtype(np.uint8))}
    if decodes:
        from fastread.formats.images.decoded import Decoded

        place = metadata.place if metadata else None
        columns["image"] = Array(Decoded(files, size, mode, transform, place), label)

    meaning = {}
    if metadata:
        columns |= columns_of(metadata.rows, label)
    elif labels := labels_of(listing):
        meaning = {"classes": labels.classes}
        columns["label"] = Array(InMemory(labels.numbers), label, meaning=meaning)

    table = Table(columns)
    table._meaning = meaning
    reopen = partial(
        open_images, root, split=split, size=size, mode=mode, transform=transform, engine=engine
    )
    return table._remember(reopen)


def _height_and_width(size: Sequence[int]) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise TypeError(f"size must be two integers, (height, width), not {size!r}") from None
    if min(height, width) < 1:
        raise ValueError(f"size must be positive, not {size!r}")
    return height, width


def _check_options(mode: str, transform: object, decodes: bool) -> None:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    if transform is not None and not callable(transform):
        raise TypeError(f"transform must be callable, not {type(transform).__name__}")
    if mode != "RGB" and not decodes:
        raise ValueError(f"mode={mode!r} needs size or transform: without them nothing is decoded")
    if decodes and not find_spec("PIL"):
        raise ImportError("decoding images needs Pillow: pip install pillow")
