"""Alike groups and arrays, such as thousands of episodes, under one pattern."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from fastread.cli.contents import Entry

#: Entries by the pattern that their names share.
Alike = dict[str, list[Entry]]

# Fewer are told apart by their numbers, or are splits such as train, val and test.
_FEWEST_NUMBERED, _FEWEST_NAMED = 3, 5


def by_pattern(entries: Iterable[Entry]) -> Alike:
    """Such as ``data/demo_*/actions``. An entry that is like no other is under its own name."""
    paths = [(entry, entry.name.split("/")) for entry in entries]
    for depth in range(max((len(parts) for _, parts in paths), default=0)):
        _put_wildcards([parts for _, parts in paths if len(parts) > depth], depth)
    alike = defaultdict(list)
    for entry, parts in paths:
        alike["/".join(parts)].append(entry)
    return alike


def largest_first(alike: Alike) -> Alike:
    return dict(sorted(alike.items(), key=lambda pair: -sum(entry.nbytes for entry in pair[1])))


def _put_wildcards(paths: list[list[str]], depth: int) -> None:
    """Siblings are alike if only their numbers differ, or if they hold the same names."""
    held: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in paths:
        held[*parts[: depth + 1]].update(parts[depth + 1 : depth + 2])
    stems = {path: (path[:-1], re.sub(r"\d+", "*", path[-1])) for path in held}
    kinds = {path: (path[:-1], frozenset(names)) for path, names in held.items() if names}
    numbered, named = Counter(stems.values()), Counter(kinds.values())
    for parts in paths:
        stem = stems[path := tuple(parts[: depth + 1])]
        if path in kinds and named[kinds[path]] >= max(_FEWEST_NAMED, numbered[stem] + 1):
            parts[depth] = "*"
        elif numbered[stem] >= _FEWEST_NUMBERED:
            parts[depth] = stem[1]


def group_of(pattern: str) -> str:
    """The part up to the first group with a ``*`` and any such right below it; or ""."""
    match = re.match(r"(?:[^*/]+/)*(?:[^/]*\*[^/]*/)+", pattern)
    return match[0].rstrip("/") if match else ""


def are_rows(pattern: str, alike: list[Entry]) -> bool:
    """Whether each array is one sample, such as an image, which `open` stacks with the others."""
    shapes = {entry.shape for entry in alike}
    return len(alike) > 1 and not group_of(pattern) and len(shapes) == 1 and len(alike[0].shape) > 1
