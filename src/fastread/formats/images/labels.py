"""Labels from the names of class folders."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastread._errors import DataWarning
from fastread.formats.images.listing import Tree, base_name, is_metadata, parent_of
from fastread.formats.images.splits import GENERIC_WORDS, SPLIT_OF_KEYWORD, Selection, words_in
from fastread.readers.batch import Indices
from fastread.runtime.warn import warn

Parts = tuple[str, ...]  # the names of the folders that lead from a split to an image

CLASS_FROM: dict[str, Callable[[Parts], str]] = {
    "outer": lambda parts: parts[0],
    "inner": lambda parts: parts[-1],
    "path": "/".join,
}
# What people call the one folder that torchvision needs around images without labels.
_NO_CLASS = {*GENERIC_WORDS, *SPLIT_OF_KEYWORD, "unknown", "unlabeled", "unlabelled"}


class Labels(NamedTuple):
    classes: list[str]
    numbers: Indices


def is_tool_folder(folder: str, classes: Collection[str]) -> bool:
    """Whether it lies in one such as __plots__, which `classes` are given without."""
    if not classes or "__" not in folder:
        return False
    names = {name for each in classes for name in each.split("/")}
    return any(part.startswith("__") and part not in names for part in folder.split("/"))


def labels_of(
    tree: Tree,
    selection: Selection,
    images: list[str],
    classes: list[str] | None,
    class_from: str | None,
) -> Labels | None:
    """None unless every image is in a class folder."""
    found = _Folders(tree, selection, classes or [])
    own = found.own
    if loose := [folder for folder, parts in own.items() if not parts]:
        example = next(name for name in images if parent_of(name) == min(loose))
        if len(loose) == len(own) and (selection.folders or not (classes or class_from)):
            return None
        if classes or class_from:
            raise ValueError(f"{tree.path(example)} is in no class folder, so it has no label")
        if not selection.mixes_splits:
            problem = f"{example} lies beside the class folders, not in one"
            warn(f"{tree.root} has no labels: {problem}", DataWarning)
        return None

    level = class_from or found.likeliest_level(classes)
    name_of = CLASS_FROM[level]
    if classes is None:
        classes = sorted(set(map(name_of, found.shared)))
        # A folder that the splits don't know of must not renumber their classes.
        classes += sorted(set(map(name_of, own.values())).difference(classes))
        doubts = found.doubts(level, classes, level_given=class_from is not None)
        if not selection.mixes_splits and (doubt := next(doubts, None)):
            warn(f"{tree.root}: {doubt}", DataWarning)

    number_of_class = {name: number for number, name in enumerate(classes)}
    for folder, parts in own.items():
        if name_of(parts) not in number_of_class:
            raise ValueError(
                f"{tree.path(folder)} holds images of {name_of(parts)!r}, which is not in classes; "
                "add it, or say with class_from= which folder names the class"
            )
    number_of_folder = {folder: number_of_class[name_of(parts)] for folder, parts in own.items()}
    numbers = map(number_of_folder.get, map(parent_of, images))
    return Labels(classes, np.fromiter(numbers, np.int64, len(images)))


class _Folders:
    """The folders that hold images, in the selection and in the splits that share its classes.

    Attributes
    ----------
    own
        The selection's, each with its parts. Those of an image without a label are empty.
    shared
        The parts that decide the classes.
    """

    def __init__(self, tree: Tree, selection: Selection, classes: list[str]) -> None:
        self._tree = tree
        self._classes = set(classes)
        self._tops = selection.folders or [""]
        splits = {} if selection.mixes_splits else selection.splits
        self._split_tops = [top for tops in splits.values() for top in tops]
        self._copies = Counter(map(base_name, self._split_tops))
        by_top = {top: self._class_folders(top) for top in {*self._tops, *self._split_tops}}
        self._drop_placeholders(by_top)
        self.own = {folder: parts for top in self._tops for folder, parts in by_top[top].items()}
        self._by_split = {
            split: {parts for top in tops for parts in by_top[top].values() if parts}
            for split, tops in splits.items()
        }
        self.shared = set().union(*self._by_split.values()) or set(self.own.values())

    def likeliest_level(self, classes: list[str] | None) -> str:
        """`datasets` takes the innermost folder, if all lie equally deep and the names differ.

        Otherwise it is the outermost, as in torchvision. Given `classes` may show it to be another.
        """
        equally_deep = len(set(map(len, self.shared))) == 1
        usual = "inner" if equally_deep and len({p[-1] for p in self.shared}) > 1 else "outer"
        fitting = (
            level
            for level in (usual, *CLASS_FROM)
            if self._classes.issuperset(map(CLASS_FROM[level], self.own.values()))
        )
        return next(fitting, usual) if classes else usual

    def doubts(self, level: str, classes: list[str], level_given: bool) -> Iterator[str]:
        """Why these may not be the labels that were meant, each time with the way out."""
        name_of = CLASS_FROM[level]
        if not level_given and (merged := self._merged(level, classes)):
            yield (
                f"{merged[0]} and {merged[1]} are one class, {name_of(self.own[merged[0]])!r}. "
                "Say which folder names the class, with class_from='outer', 'inner' or 'path'"
            )
        names = {split: set(map(name_of, parts)) for split, parts in self._by_split.items()}
        for split, few in names.items():
            others = set().union(*(names[other] for other in names if other != split))
            if len(few) == 1 and len(others) > 1 and not few & others:
                yield (
                    f"{min(few)!r}, the only class of the split {split!r}, is in no other split. "
                    "If it is no class, name those that are with classes="
                )
        for name in classes:
            if name.startswith("__"):
                yield f"{name!r} is a class. If it is a tool's folder, leave it out of classes="
        for folder, name in self._empty_folders(level):
            if name not in classes and name < classes[-1]:
                yield (
                    f"{folder} is empty, so it is no class and later labels move down by one. "
                    "Fix their numbers with classes="
                )

    def _merged(self, level: str, classes: list[str]) -> tuple[str, str] | None:
        """Two folders that fall in one class, where they may well be two."""
        if level == "outer" and len(classes) > 1:
            return None
        first: dict[str, str] = {}
        for folder, parts in sorted(self.own.items()):
            other = first.setdefault(CLASS_FROM[level](parts), folder)
            if self.own[other] != parts:
                return other, folder
        return None

    def _empty_folders(self, level: str) -> Iterator[tuple[str, str]]:
        """Those that lie where class folders do, with the class that each would be."""
        depths = {1} if level == "outer" else set(map(len, self.shared))
        for top in dict.fromkeys(self._tops + self._split_tops):
            for folder, parts in self._folders(top):
                inside = map(self._tree.entries, self._tree.folders_under(folder))
                if len(parts) in depths and all(e.is_empty or e.folders for e in inside):
                    yield folder, CLASS_FROM[level](parts)

    def _folders(self, top: str) -> Iterator[tuple[str, Parts]]:
        """All folders under `top`. An archive of train, unpacked into train, adds no level."""
        tree, doubled = self._tree, f"{top}/{base_name(top)}"
        filled = (folder for folder in tree.entries(top).folders if any(tree.files_under(folder)))
        if top and not _has_images(tree.entries(top).files) and list(filled) == [doubled]:
            top = doubled
        for folder in tree.folders_under(top):
            yield folder, tuple(filter(None, folder[len(top) :].split("/")))

    def _class_folders(self, top: str) -> dict[str, Parts]:
        folders = {
            folder: parts
            for folder, parts in self._folders(top)
            if _has_images(self._tree.entries(folder).files)
            and not is_tool_folder(folder, self._classes)
        }
        # In cat/train and dog/train the classes stand above the splits.
        if not any(folders.values()) and self._copies[base_name(top)] > 1:
            return dict.fromkeys(folders, tuple(parent_of(top).split("/")))
        return folders

    def _drop_placeholders(self, by_top: dict[str, dict[str, Parts]]) -> None:
        """Takes the label from a split such as val/images, where others have real classes."""
        suspects = {top for top, folders in by_top.items() if _is_placeholder(folders.values())}
        real = {parts for top in by_top.keys() - suspects for parts in by_top[top].values()} - {()}
        names = {parts[0] for parts in real} | self._classes
        for top in suspects:
            if names and not any(parts[0] in names for parts in by_top[top].values()):
                by_top[top] = dict.fromkeys(by_top[top], ())


def _is_placeholder(folders: Iterable[Parts]) -> bool:
    match list(folders):
        case [parts] if parts:
            return all(words and _NO_CLASS.issuperset(words) for words in map(words_in, parts))
    return False


def _has_images(files: list[str]) -> bool:
    return not all(map(is_metadata, files))
