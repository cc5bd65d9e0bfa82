"""Which of the described arrays to read together, and the line of Python that opens them."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import chain

from fastread.cli.contents import Description, Entry
from fastread.cli.groups import Alike, are_rows, group_of, largest_first
from fastread.cli.subject import Choice, Subject

# Of more columns, the largest are named.
_MOST_COLUMNS = 6


def choose(subject: Subject, contents: Description, alike: Alike) -> Choice | None:
    """What is named if that is a source, or else the largest array and those that go with it."""
    if not (usable := _usable(alike, subject)):
        return None
    pattern, entries = next(iter(usable.items()))
    largest, every = max(entries, key=lambda entry: entry.nbytes), list(chain(*usable.values()))
    groups = group_of(f"{subject.name or ''}/") or group_of(pattern)
    columns = _columns_of_each(groups, chain(*alike.values())) if groups else {}
    if subject.patch:
        column = largest.name.split("/", groups.count("/") + 1)[-1]
        if column in columns and all(entry.row_bytes for entry in entries):
            return Choice(column, apart=True, groups=groups)
        return Choice(largest.name or None, largest.is_uneven)
    if contents.opens_as_named:
        return Choice(subject.name, any(entry.is_uneven for entry in every))
    if are_rows(pattern, entries):
        return Choice(pattern, largest.is_uneven)
    if columns:
        return Choice(_names(columns), apart=True, groups=groups)
    beside = {entry.name: entry for entry in every if entry.shape[0] == largest.shape[0]}
    return Choice(_names(beside), any(entry.is_uneven for entry in beside.values()))


def opening_line(subject: Subject, contents: Description, choice: Choice | None) -> str | None:
    """None if nothing in it can be opened."""
    view = f".patches({subject.patch})" if subject.patch else ""
    if subject.raw:
        dtype, row_shape, offset = subject.raw
        call = _call(subject, "open_raw", str(dtype), row_shape, offset=offset)
    elif own := subject.own_format:
        call = _call(subject, own.function, **contents.keywords)
    elif not choice:
        return None
    elif choice.apart:
        call = _call(subject, "open_each", choice.name, groups=choice.groups)
        if view:
            return f"source = fastread.concat(each{view} for each in {call})"
        return f"{'episodes' if choice.groups else 'sources'} = {call}"
    else:
        call = _call(subject, "open", choice.name)
    return f"source = {call}{view}"


def _usable(alike: Alike, subject: Subject) -> Alike:
    """Those that can be read as the subject is, the largest first."""
    return {
        pattern: entries
        for pattern, entries in largest_first(alike).items()
        if all(entry.is_readable and entry.shape for entry in entries)
        and (not subject.patch or entries[0].row_bytes)
    }


def _columns_of_each(groups: str, entries: Iterable[Entry]) -> dict[str, Entry]:
    """Those that every matching group has, with as many rows as its largest array."""
    depth = groups.count("/") + 1
    members: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        *group, column = entry.name.split("/", depth)
        if len(group) == depth and fnmatchcase("/".join(group), groups):
            members["/".join(group)][column] = entry
    columns = next(iter(members.values()), {})
    for held in members.values():
        rows = max(held.values(), key=lambda entry: entry.nbytes).shape[:1]
        fitting = {n for n, e in held.items() if e.is_readable and rows and e.shape[:1] == rows}
        columns = {name: entry for name, entry in columns.items() if name in fitting}
    return columns


def _names(columns: dict[str, Entry]) -> str | list[str]:
    largest = sorted(columns, key=lambda name: -columns[name].nbytes)[:_MOST_COLUMNS]
    return largest if largest[1:] else largest[0]


def _call(subject: Subject, function: str, *arguments: object, **options: object) -> str:
    words = list(map(repr, (subject.pattern or subject.given, *filter(None, arguments))))
    words += (f"{key}={value!r}" for key, value in options.items() if value)
    if subject.has_storage_options:  # which may hold keys
        words.append("storage_options=storage_options")
    return f"fastread.{function}({', '.join(words)})"
