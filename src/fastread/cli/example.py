"""The line of Python that opens what `inspect` has described."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from fastread.cli.contents import Contents, Entry
from fastread.cli.groups import are_rows, group_of
from fastread.cli.subject import IMAGE_FORMATS, Subject

# Of more columns, the largest are named.
_MOST_COLUMNS = 6


def opening_line(subject: Subject, contents: Contents, alike: dict[str, list[Entry]]) -> str | None:
    """None if nothing in it can be opened."""
    if subject.raw:
        dtype, row_shape, offset = subject.raw
        shape = [row_shape] if row_shape else []
        return _line(subject, "open_raw", str(dtype), *shape, offset=offset)
    if subject.format in IMAGE_FORMATS:
        return _line(subject, "open_images", split=contents.split)
    if subject.format == "TFRecord":
        features = [subject.name] if subject.name else "infer"
        return _line(subject, "open_tfrecord", *([features] if contents.entries[1:] else []))

    usable = {
        pattern: entries
        for pattern, entries in alike.items()
        if all(entry.is_readable and entry.shape for entry in entries)
        and (not subject.patch or entries[0].row_bytes)
    }
    if not usable:
        return None
    pattern = max(usable, key=lambda pattern: sum(entry.nbytes for entry in usable[pattern]))
    largest = max(usable[pattern], key=lambda entry: entry.nbytes)
    if subject.patch:
        return _line(subject, "open", *filter(None, [largest.name]))
    if subject.name or contents.needs_no_name:
        return _line(subject, "open", *filter(None, [subject.name]))
    if are_rows(pattern, usable[pattern]):
        return _line(subject, "open", pattern)
    if (groups := group_of(pattern)) and (columns := _columns_of_each(groups, contents.entries)):
        return _line(subject, "open_each", _names(columns), groups=groups)
    beside = [e for entries in usable.values() for e in entries if e.shape[0] == largest.shape[0]]
    return _line(subject, "open", _names({entry.name: entry for entry in beside}))


def _columns_of_each(groups: str, entries: Sequence[Entry]) -> dict[str, Entry]:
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
    words = list(map(repr, (subject.pattern or subject.given, *arguments)))
    words += (f"{key}={value!r}" for key, value in options.items() if value)
    if subject.has_storage_options:  # which may hold keys
        words.append("storage_options=storage_options")
    variable = "episodes" if function == "open_each" else "source"
    view = f".patches({subject.patch})" if subject.patch else ""
    return f"{variable} = fastread.{function}({', '.join(words)}){view}"
