"""Which folders are splits, and which of them `split` means.

The keywords and separators are those of Hugging Face `datasets`. It takes any name with a keyword
for a split, the classes bullet_train and test_tube included. Here the rest of the name must agree
with another split's, as in seg_train and seg_test, or say nothing, as in train2017.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fastread._errors import DataWarning
from fastread.formats.images.listing import Tree, base_name, parent_of
from fastread.runtime.spelling import did_you_mean
from fastread.runtime.warn import warn

SPLIT_OF_KEYWORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
#: Words that say nothing of what the images show.
GENERIC_WORDS = frozenset({"all", "data", "dataset", "image", "images", "img", "imgs", "set"})
_WORD = re.compile(r"[^-._ 0-9]+")


class Selection(NamedTuple):
    #: The folders to read; none for the whole tree.
    folders: list[str]
    #: The folders of each split that the tree has.
    splits: dict[str, list[str]]

    @property
    def mixes_splits(self) -> bool:
        return bool(self.splits and not self.folders)


class _Candidate(NamedTuple):
    """A folder with a keyword in its name. `affix` is the name's words, with "*" for that one."""

    folder: str
    keyword: str
    affix: tuple[str, ...]

    @property
    def split(self) -> str:
        return SPLIT_OF_KEYWORD[self.keyword]

    @property
    def is_plain(self) -> bool:
        """Whether it has at most a number beside the keyword."""
        return self.affix == ("*",)

    @property
    def is_generic(self) -> bool:
        return GENERIC_WORDS.issuperset(set(self.affix) - {"*"})


def select(tree: Tree, split: str | None, classes: Collection[str]) -> Selection:
    if split is not None and not isinstance(split, str):
        raise TypeError(f"split must be a folder's name, not {split!r}")
    if split is None:
        found = _outermost(tree)[0]
        if all(base_name(each.folder) in classes or each.folder in classes for each in found):
            return Selection([], {})
        splits = _grouped(found)
        _report_unchosen(tree, splits)
        return Selection([], splits)

    if split not in SPLIT_OF_KEYWORD and _is_folder(tree, folder := split.rstrip("/")):
        # Deeper levels aren't searched: the root may be a parent with much else in it.
        return Selection([folder], _grouped(_outermost(tree, folder.count("/") + 1)[0]))
    found, passed_over = _outermost(tree)
    if not found:
        found, passed_over = _outermost(tree, alone=True)
    chosen = _meant_by(split, found)
    if not chosen:
        names = ", ".join(each.folder for each in found)
        cause = f"its splits are {names}" if found else "it has none, so leave split out"
        hint = did_you_mean(split, (each.folder for each in found))
        raise ValueError(f"{tree.root} has no split {split!r}: {cause}{hint}")
    if split.lower() in SPLIT_OF_KEYWORD:
        _report_doubt(tree, split, chosen, passed_over)
    return Selection([each.folder for each in chosen], _grouped(found))


def split_folders(tree: Tree) -> list[str]:
    """Each can be given as `split`."""
    return [each.folder for each in _outermost(tree)[0]]


def words_in(name: str) -> list[str]:
    return _WORD.findall(name.lower())


def _meant_by(split: str, found: list[_Candidate]) -> list[_Candidate]:
    """A split's own name means all its folders; a folder's name, it and its numbered siblings."""
    named = [each for each in found if base_name(each.folder) == split]
    if named and split not in SPLIT_OF_KEYWORD.values():
        return [each for each in found if each in named or each.keyword == split]
    return [each for each in found if each.split == SPLIT_OF_KEYWORD.get(split.lower())]


def _outermost(
    tree: Tree, depth: int | None = None, alone: bool = False
) -> tuple[list[_Candidate], list[_Candidate]]:
    """The split folders of the first level that has any, and its other folders with a keyword.

    With `alone`, one split is enough: it was asked for, so it need not show itself to be one.
    """
    for number, level in enumerate(_levels(tree, depth)):
        named = filter(None, map(_candidate, level))
        candidates = [each for each in named if any(tree.files_under(each.folder))]
        if not candidates:
            continue
        keyworded = {each.folder for each in candidates}
        no_others = not any(any(tree.files_under(f)) for f in level if f not in keyworded)
        paired = _paired(candidates)
        exact = number == 0 and any(each.folder.lower() == each.keyword for each in candidates)
        lone = alone and any(
            each.is_generic and (no_others or tree.entries(each.folder).folders)
            for each in candidates
        )
        if paired or exact or lone:
            found = _likeliest(candidates, paired, no_others)
            return found, [each for each in candidates if each not in found]
    return [], []


def _levels(tree: Tree, depth: int | None) -> Iterator[list[str]]:
    level, number = [""], 0
    while number != depth and (level := [f for top in level for f in tree.entries(top).folders]):
        yield level
        number += 1


def _candidate(folder: str) -> _Candidate | None:
    words = words_in(base_name(folder))
    for place, word in enumerate(words):
        if word in SPLIT_OF_KEYWORD:
            return _Candidate(folder, word, (*words[:place], "*", *words[place + 1 :]))
    return None


def _paired(candidates: list[_Candidate]) -> set[_Candidate]:
    """Those whose name differs from another split's only in the keyword and in generic words."""
    alike = defaultdict(list)
    for each in candidates:
        alike[tuple(word for word in each.affix if word not in GENERIC_WORDS)].append(each)
    return {each for group in alike.values() if len({c.split for c in group}) > 1 for each in group}


def _likeliest(
    candidates: list[_Candidate], paired: set[_Candidate], no_others: bool
) -> list[_Candidate]:
    """For each split, its folders with the plainest names."""
    found: dict[str, list[_Candidate]] = {}
    for rank in (
        [each for each in candidates if each.is_plain],
        [each for each in candidates if each.is_generic],
        [each for each in candidates if each in paired],
        candidates if no_others else [],
    ):
        for split in {each.split for each in rank} - set(found):
            found[split] = [each for each in rank if each.split == split]
    return sorted(each for folders in found.values() for each in folders)


def _grouped(found: list[_Candidate]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for each in found:
        splits.setdefault(each.split, []).append(each.folder)
    return splits


def _is_folder(tree: Tree, name: str) -> bool:
    above = parent_of(name)
    return (not above or _is_folder(tree, above)) and name in tree.entries(above).folders


def _report_unchosen(tree: Tree, splits: dict[str, list[str]]) -> None:
    folders = sorted(folder for group in splits.values() for folder in group)
    names = ", ".join(folders[:6]) + (", ..." if len(folders) > 6 else "")
    if_classes = (
        "If these are classes, give classes=, "
        f"or open its parent with split={base_name(tree.root)!r}"
    )
    if any(folder.lower() in SPLIT_OF_KEYWORD for folder in folders):
        raise ValueError(
            f"{tree.root} has the splits {names}: choose one with split=. {if_classes}"
        )
    warn(
        f"{tree.root} is read as one dataset, but {names} look like splits: choose one with "
        f"split=. {if_classes}",
        DataWarning,
    )


def _report_doubt(
    tree: Tree, split: str, chosen: list[_Candidate], passed_over: list[_Candidate]
) -> None:
    first = chosen[0]
    if others := [each.folder for each in passed_over if each.split == first.split]:
        problem = f"leaves out {', '.join(others)}"
    elif unlike := [each.folder for each in chosen if each.affix != first.affix]:
        problem = f"joins {unlike[0]} to {first.folder}"
    else:
        return
    warn(
        f"{tree.root}: split={split!r} {problem}. To read just one folder, give its path, as in "
        f"split={first.folder + '/'!r}; fastread.concat joins several",
        DataWarning,
    )
