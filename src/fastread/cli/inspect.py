"""``fastread inspect``: what the files hold, and what a random row of it costs."""

import statistics
from argparse import Namespace
from dataclasses import asdict, dataclass
from typing import Any

from fastread.cli.advice import Advice, layout_advice, print_advice, suits_a_loader
from fastread.cli.contents import Contents, Entry, contents_of
from fastread.cli.output import Page, print_json
from fastread.cli.subject import Subject
from fastread.cli.text import times
from fastread.feed.payoff import decodes_an_epoch
from fastread.runtime.engine import default_engine
from fastread.runtime.progress import counted, size_in_words

# What tf.data's authors advise for shards that are read from start to end.
_SEQUENTIAL_SHARD_BYTES = 100_000_000
_SHARDS_PER_HOST = 10
# Of a longer list of arrays, the largest are shown. The JSON has them all.
_MOST_ROWS_SHOWN = 100
_MOST_ATTRIBUTE_CHARACTERS = 200


@dataclass(frozen=True)
class _Files:
    count: int
    bytes: int
    smallest_bytes: int
    median_bytes: int
    largest_bytes: int


def execute(options: Namespace) -> None:
    subject = Subject.from_options(options)
    contents = contents_of(subject)
    sizes = contents.file_sizes or [file.size for file in subject.files()]
    files = _Files(len(sizes), sum(sizes), min(sizes), statistics.median_low(sizes), max(sizes))
    advice, notes = judge_layouts(subject, contents.entries, default_engine().cache_bytes)
    contents.notes.extend(notes)
    contents.notes.extend(_notes_on_files(subject, files))
    if options.json:
        report = {
            "path": subject.given,
            "format": subject.format,
            "files": asdict(files),
            "arrays": list(map(_as_json, contents.entries)),
            "attributes": contents.attributes,
            "notes": contents.notes,
            "advice": list(map(asdict, advice)),
        }
        print_json(report)
    else:
        _print(subject, contents, files, advice)


def judge_layouts(
    subject: Subject, entries: list[Entry], cache_bytes: int
) -> tuple[list[Advice], list[str]]:
    """The advice, and a note on what needs none under a loader."""
    problems = {e.name: e.worst for e in entries if e.worst and e.worst.problem}
    compressed = [entry for entry in entries if entry.filters and entry.shape]
    rows = sum(entry.shape[0] or 0 for entry in compressed)
    decodes = decodes_an_epoch(rows, sum(entry.nbytes for entry in compressed), cache_bytes)
    left = {name: each for name, each in problems.items() if not suits_a_loader(each, decodes)}
    if len(left) == len(problems):
        return layout_advice(subject, left), []
    often = "once" if decodes == 1 else f"about {decodes:.0f} times an epoch"
    note = (
        f"A random row costs its whole chunks. But with the cache of {size_in_words(cache_bytes)}, "
        f"a fully shuffled Loader decodes each chunk only {often}."
    )
    return layout_advice(subject, left), [note]


def _notes_on_files(subject: Subject, files: _Files) -> list[str]:
    if subject.format == "images":
        return [
            "Each image costs one open and one read. That is cheap on a local disk and slow on a "
            "network; `fastread bench` measures it here."
        ]
    if subject.format == "Zarr" or (files.count == 1 and subject.format != "TFRecord"):
        return []
    hosts = files.count // _SHARDS_PER_HOST
    size = "large enough" if files.median_bytes >= _SEQUENTIAL_SHARD_BYTES else "too small"
    number = f"enough for {counted(hosts, 'host')}" if hosts else "too few for one host"
    return [
        "fastread reads any row of any shard directly, so their count and sizes affect only the "
        "time to open them.",
        "A sequential reader such as tf.data wants shards of 100 MB or more each, and ten or more "
        f"per host. For it, these are {size}, and {number}.",
    ]


def _as_json(entry: Entry) -> dict[str, Any]:
    tiling = entry.worst
    return {
        "name": entry.name,
        "shape": entry.shape,
        "dtype": entry.dtype,
        "layout": entry.layout,
        "chunks": tiling and tiling.chunks,
        "filters": entry.filters,
        "native": entry.native,
        "reason": entry.reason,
        "row_bytes": round(entry.row_bytes),
        "row_cost_bytes": round(entry.cost_bytes),
        "row_cost_ratio": entry.cost_ratio,
    }


def _print(subject: Subject, contents: Contents, files: _Files, advice: list[Advice]) -> None:
    page = Page()
    page.line(f"{subject.given}: {subject.format}, {size_in_words(files.bytes)}", "bold")
    if files.count > 1:
        smallest, median, largest = map(
            size_in_words, (files.smallest_bytes, files.median_bytes, files.largest_bytes)
        )
        page.line(f"{files.count:,} files of {smallest} to {largest}; the median is {median}")

    shown = contents.entries
    if len(shown) > _MOST_ROWS_SHOWN:
        shown = sorted(shown, key=lambda entry: -entry.nbytes)[:_MOST_ROWS_SHOWN]
    headers = "Name", "Shape", "Dtype", "Layout", "Filters", "Native", "Row", "Row costs"
    page.table(headers, map(_cells, shown), numeric=headers[-2:])
    if hidden := len(contents.entries) - len(shown):
        page.line(f"and {hidden:,} smaller; --json lists them all")
    if contents.attributes:
        cells = ([name, _shortened(value)] for name, value in contents.attributes.items())
        page.table(["Attribute", "Value"], cells)

    reasons = [f"{entry.name or subject.given}: {entry.reason}" for entry in shown if entry.reason]
    if reasons or contents.notes:
        page.line()
    for note in *reasons, *contents.notes:
        page.line(note)
    if advice:
        page.heading("Advice")
        print_advice(page, advice)
    elif not any(entry.reason or entry.is_costly for entry in shown):
        page.line()
        page.line("The layout suits random rows.")


def _cells(entry: Entry) -> list[str]:
    tiling = entry.worst
    chunks = f"chunks {tiling.chunks}" if tiling and entry.layout == "chunked" else None
    cost = f"{size_in_words(entry.cost_bytes)}, {times(entry.cost_ratio or 1)}"
    return [
        entry.name or "-",
        str(entry.shape).replace("None", "varies"),
        entry.dtype or "-",
        chunks or entry.layout or "-",
        ", ".join(entry.filters) or "none",
        "yes" if entry.native else "no",
        size_in_words(entry.row_bytes) if entry.row_bytes else "-",
        cost if entry.row_bytes else "-",
    ]


def _shortened(text: str) -> str:
    cut = text[:_MOST_ATTRIBUTE_CHARACTERS]
    return text if cut == text else f"{cut}..."
