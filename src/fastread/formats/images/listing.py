"""The images and metadata files of a folder, or of one of its splits."""

import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from fastread.runtime.progress import track

# Still pictures that Pillow decodes by itself.
_IMAGE_SUFFIXES = (
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif", ".tif"}
    | {".tiff", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".bmp", ".dib", ".pbm", ".pgm"}
    | {".ppm", ".pnm", ".qoi", ".tga", ".pcx", ".dds", ".ico", ".psd", ".sgi", ".ras", ".fits"}
    # These need a plugin. Listing them makes a missing plugin an error, not a smaller dataset.
    | {".heic", ".heif", ".jxl"}
)
_METADATA_NAMES = "metadata.csv", "metadata.jsonl", "metadata.parquet"
_LITTER = "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"

_SPLIT_OF_FOLDER = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}

Identity = tuple[int, int]  # a folder's device and inode


class Listing(NamedTuple):
    """Files are sorted, and named by their paths from `root`."""

    root: str
    images: list[str]
    metadata: list[str]
    #: The top-level folders that were asked for; none if the whole folder was.
    chosen: list[str]
    #: The top-level folders that have a split's name.
    splits: list[str]


def list_folder(root: str, split: str | None) -> Listing:
    files, folders = _entries(root, "")
    splits = _splits_among(root, folders)
    chosen = _choose(root, split, folders, splits)
    if chosen:
        files = list(filter(is_metadata, files))
    # Class folders, as a rule: the steps in which progress is shown.
    steps = [] if chosen else folders
    for folder in chosen:
        loose, inner = _entries(root, folder)
        files += loose
        steps += inner
    with track(f"listing {root}", len(steps)) as advance:
        for folder in steps:
            files += files_under(root, folder)
            advance()
    files.sort()
    metadata = list(filter(is_metadata, files))
    images = [name for name in files if not is_metadata(name)] if metadata else files
    return Listing(root, images, metadata, chosen, splits)


def splits_of(root: str) -> list[str]:
    """The top-level folders that have a split's name and hold images or metadata."""
    return _splits_among(root, _entries(root, "")[1])


def files_under(root: str, folder: str) -> Iterator[str]:
    """The images and metadata files at any depth of `folder`, in no order."""
    above = {_identity(os.path.join(root, parent)) for parent in PurePath(folder).parents}
    return _walk(root, folder, above)


def is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].lower() in _METADATA_NAMES


def _splits_among(root: str, folders: list[str]) -> list[str]:
    named = (folder for folder in folders if folder.lower() in _SPLIT_OF_FOLDER)
    return sorted(folder for folder in named if any(files_under(root, folder)))


def _choose(root: str, split: str | None, folders: list[str], splits: list[str]) -> list[str]:
    if split is None:
        if splits:
            raise ValueError(
                f"{root} has the splits {', '.join(splits)}: choose one with split=. If these are "
                f"classes, open its parent with split={os.path.basename(root)!r}"
            )
        return []
    if not isinstance(split, str):
        raise TypeError(f"split must be a folder's name, not {split!r}")
    if split in folders and split not in _SPLIT_OF_FOLDER.values():
        return [split]
    wanted = _SPLIT_OF_FOLDER.get(split.lower())
    if chosen := [folder for folder in splits if _SPLIT_OF_FOLDER[folder.lower()] == wanted]:
        return chosen
    found = f"its splits are {', '.join(splits)}" if splits else "it has none, so leave split out"
    raise ValueError(f"{root} has no split {split!r}: {found}")


def _walk(root: str, folder: str, above: set[Identity]) -> Iterator[str]:
    identity = _identity(os.path.join(root, folder))
    if identity in above:  # a link to a folder that holds it
        return
    files, folders = _entries(root, folder)
    yield from files
    for inner in folders:
        yield from _walk(root, inner, above | {identity})


def _entries(root: str, folder: str) -> tuple[list[str], list[str]]:
    """The files that matter and the folders directly in `folder`. Links count as their targets."""
    files, folders = [], []
    prefix = folder and folder + "/"
    with os.scandir(os.path.join(root, folder) if folder else root) as entries:
        for entry in entries:
            name = entry.name
            if name[0] == "." or name in _LITTER:
                continue
            if entry.is_dir():
                folders.append(prefix + name)
            elif name[name.rfind(".") :].lower() in _IMAGE_SUFFIXES or is_metadata(name):
                files.append(prefix + name)
    return files, folders


def _identity(path: str) -> Identity:
    status = os.stat(path)
    return status.st_dev, status.st_ino
