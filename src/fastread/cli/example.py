"""The line of Python that opens what `inspect` has described."""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import chain

from fastread.cli.contents import Description, Entry
from fastread.cli.groups import Alike, are_rows, group_of, largest_first
from fastread.cli.subject import Episodes, Subject

# Of more columns, the largest are named.
_MOST_COLUMNS = 6


def opening_line(subject: Subject, contents: Description, alike: Alike) -> str | None:
    """None if nothing in it can be opened."""
    if subject.raw:
        dtype, row_shape, offset = subject.raw
        return _line(subject, "open_raw", str(dtype), row_shape, offset=offset)
    if own := subject.own_format:
        return _line(subject, own.function, **contents.keywords)
    if not (usable := _usable(alike, subject)):
        return None
    pattern, entries = next(iter(usable.items()))
    largest = max(entries, key=lambda entry: entry.nbytes)
    if subject.patch:
        return _line(subject, "open", largest.name)
    if contents.opens_as_named:
        return _line(subject, "open", subject.name)
    if are_rows(pattern, entries):
        return _line(subject, "open", pattern)
    if episodes := episodes_in(subject, alike):
        return _line(subject, "open_each", episodes.columns, groups=episodes.groups)
    beside = [e for each in usable.values() for e in each if e.shape[0] == largest.shape[0]]
    return _line(subject, "open", _names({entry.name: entry for entry in beside}))


def episodes_in(subject: Subject, alike: Alike) -> Episodes | None:
    """The groups that its name matches, or else the alike ones that hold its largest arrays."""
    named = group_of(f"{subject.name or ''}/")
    groups = named or group_of(next(iter(_usable(alike, subject)), ""))
    columns = _columns_of_each(groups, chain(*alike.values())) if groups else {}
    return Episodes(groups, _names(columns)) if columns else None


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


def _line(subject: Subject, function: str, *arguments: object, **options: object) -> str:
    words = list(map(repr, (subject.pattern or subject.given, *filter(None, arguments))))
    words += (f"{key}={value!r}" for key, value in options.items() if value)
    if subject.has_storage_options:  # which may hold keys
        words.append("storage_options=storage_options")
    variable = "episodes" if function == "open_each" else "source"
    view = f".patches({subject.patch})" if subject.patch else ""
    return f"{variable} = fastread.{function}({', '.join(words)}){view}"
