"""Labels from the names of class folders."""

from typing import NamedTuple

import numpy as np

from fastread.formats.images.listing import Listing, files_under, is_metadata
from fastread.readers.batch import Indices
from fastread.runtime.warn import warn


class Labels(NamedTuple):
    classes: list[str]
    numbers: Indices


def labels_of(listing: Listing) -> Labels | None:
    """None unless every image is in a class folder."""
    folders = [name.rpartition("/")[0] for name in listing.images]
    own = {folder: _within_split(folder, bool(listing.chosen)) for folder in set(folders)}
    if loose := [folder for folder, parts in own.items() if not parts]:
        if len(loose) < len(own):
            warn(
                f"{listing.root} has no labels: {listing.images[folders.index(min(loose))]} "
                "lies beside the class folders, not in one"
            )
        return None

    others = [split for split in listing.splits if split not in listing.chosen]
    shared = {parts for split in others for parts in _class_folders(listing.root, split)}
    if set(listing.chosen) <= set(listing.splits):
        shared.update(own.values())
    level = _class_level(shared or set(own.values()))
    classes = sorted({parts[level] for parts in shared})
    # A folder that the splits don't know of must not renumber their classes.
    classes += sorted({parts[level] for parts in own.values()}.difference(classes))

    number_of_class = {name: number for number, name in enumerate(classes)}
    number_of_folder = {folder: number_of_class[parts[level]] for folder, parts in own.items()}
    return Labels(classes, np.fromiter(map(number_of_folder.get, folders), np.int64, len(folders)))


def _within_split(folder: str, in_split: bool) -> tuple[str, ...]:
    return tuple(folder.split("/")[in_split:]) if folder else ()


def _class_folders(root: str, split: str) -> set[tuple[str, ...]]:
    images = (name for name in files_under(root, split) if not is_metadata(name))
    folders = {name.rpartition("/")[0] for name in images}
    return {_within_split(folder, True) for folder in folders if folder != split}


def _class_level(folders: set[tuple[str, ...]]) -> int:
    """Which of an image's folders names its class.

    `datasets` takes the innermost, but only if all images lie equally deep and the names differ.
    Otherwise it is the outermost, as in torchvision.
    """
    equally_deep = len(set(map(len, folders))) == 1
    return -1 if equally_deep and len({parts[-1] for parts in folders}) > 1 else 0
