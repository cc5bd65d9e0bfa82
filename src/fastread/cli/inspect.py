"""``fastread inspect``: what the files hold, and what a random row of it costs."""

import math
import statistics
from argparse import Namespace
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fastread.cli.advice import (
    FEW_DECODES,
    Advice,
    layout_advice,
    loader_decodes,
    needs_rewriting,
    print_advice,
)
from fastread.cli.contents import Description, Entry, contents_of, folded
from fastread.cli.example import choose, opening_line
from fastread.cli.groups import Alike, are_rows, by_pattern, largest_first
from fastread.cli.output import MOST_ROWS_SHOWN, Page, print_json
from fastread.cli.subject import Subject
from fastread.cli.text import times
from fastread.runtime.engine import default_engine
from fastread.runtime.progress import counted, size_in_words

# Those that other tools read only from start to end.
_SEQUENTIAL_FORMATS = "TFRecord", "tar"
# What tf.data's authors advise for such shards.
_SEQUENTIAL_SHARD_BYTES = 100_000_000
_SHARDS_PER_HOST = 10
# So that the report fits a screen. The JSON has everything.
_ATTRIBUTE_CHARACTERS, _VALUE_CHARACTERS = 240, 60


@dataclass(frozen=True)
class _Files:
    count: int
    bytes: int
    smallest_bytes: int
    median_bytes: int
    largest_bytes: int


def execute(options: Namespace) -> None:
    subject = Subject.from_options(options)
    if lacks_dtype := subject.format == "raw" and not subject.raw:
        subject = replace(subject, raw=(np.dtype(np.uint8), (), 0))
    contents = contents_of(subject)
    if subject.patch and not any(entry.row_bytes for entry in contents.entries):
        raise ValueError(f"a patch of shape {subject.patch} fits no array in {subject.given}")
    sizes = contents.file_sizes or [file.size for file in subject.files()]
    files = _Files(len(sizes), sum(sizes), min(sizes), statistics.median_low(sizes), max(sizes))
    if lacks_dtype:
        contents.notes.append(
            "The files have no header, so they are shown as bytes. Give --dtype and --row-shape: "
            f"a row's size in bytes divides {math.gcd(*sizes):,}, unless there is an --offset."
        )
    alike = by_pattern(contents.entries)
    advice, notes = judge_layouts(subject, alike, default_engine().cache_bytes)
    is_fine = not (advice or any(e.reason or e.is_costly for e in _judged(alike).values()))
    choice = choose(subject, contents, alike)
    contents.notes.extend([*notes, *_notes_on_files(subject, files, bool(choice and choice.apart))])
    python = opening_line(subject, contents, choice)
    if options.json:
        report = {
            "path": subject.given,
            "format": subject.format,
            "patch": subject.patch,
            "files": asdict(files),
            "arrays": list(map(_as_json, contents.entries)),
            "attributes": contents.attributes,
            "notes": contents.notes,
            "advice": list(map(asdict, advice)),
            "python": python,
        }
        print_json(report)
        return
    page = Page()
    _print(page, subject, contents, alike, files)
    if is_fine and not lacks_dtype:
        page.line(f"The layout suits {subject.access}.")
    if advice:
        page.heading("Advice")
        print_advice(page, advice)
    if python:
        page.heading("Open it")
        page.line(f"  {python}", "bold green")


def judge_layouts(
    subject: Subject, alike: Alike, cache_bytes: int
) -> tuple[list[Advice], list[str]]:
    """The advice, and notes on what needs none under a loader or may be read in patches."""
    tilings = {name: entry.worst for name, entry in _judged(alike).items() if entry.worst}
    compressed = [entry for entry in chain(*alike.values()) if entry.filters and entry.shape]
    rows = sum(entry.shape[0] or 0 for entry in compressed)
    decodes = loader_decodes(subject, rows, sum(entry.nbytes for entry in compressed), cache_bytes)
    advice, notes = layout_advice(subject, tilings, decodes)
    pages = [entry.cost for entry in compressed if entry.cost and entry.is_costly]
    if decodes > FEW_DECODES:
        remedies = dict.fromkeys(cost.remedy for cost in pages if cost.remedy)
        notes += (f"For {subject.access}, it is too large for the cache. {r}" for r in remedies)
    elif pages or any(t.problem and not needs_rewriting(t, decodes) for t in tilings.values()):
        often = "once" if decodes == 1 else f"about {decodes:.0f} times an epoch"
        notes.append(
            f"A random {subject.sample} costs its whole chunks. But with the cache of "
            f"{size_in_words(cache_bytes)}, a fully shuffled Loader decodes each chunk "
            f"only {often}."
        )
    return advice, notes


def _judged(alike: Alike) -> dict[str, Entry]:
    """One entry for each pattern. Arrays that are read whole have no layout to judge."""
    return {name: folded(name, each) for name, each in alike.items() if not are_rows(name, each)}


def _notes_on_files(subject: Subject, files: _Files, apart: bool) -> list[str]:
    if subject.is_unlisted:
        return ["The store's files are not listed, since that could take very long."]
    notes, is_sequential = [], subject.format in _SEQUENTIAL_FORMATS
    if subject.paths[1:] or subject.format == "TFRecord":
        notes.append(
            "fastread reads any row of any shard directly, so their count and sizes affect only "
            "the time to open them."
        )
    if notes and not (is_sequential or subject.raw or apart):
        if subject.patch:
            notes[0] += " Patches cross the files' borders."
        notes[0] += " If each is an episode or a volume, fastread.open_each keeps them apart."
    if notes and is_sequential:
        hosts = files.count // _SHARDS_PER_HOST
        size = "large enough" if files.median_bytes >= _SEQUENTIAL_SHARD_BYTES else "too small"
        number = f"enough for {counted(hosts, 'host')}" if hosts else "too few for one host"
        notes.append(
            "A sequential reader such as tf.data wants shards of 100 MB or more each, and ten or "
            f"more per host. For it, these are {size}, and {number}."
        )
    return notes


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


def _print(
    page: Page, subject: Subject, contents: Description, alike: Alike, files: _Files
) -> None:
    size = "" if subject.is_unlisted else f", {size_in_words(files.bytes)}"
    page.line(f"{subject.given}: {subject.format}{size}", "bold")
    if size and files.count > 1:
        smallest, median, largest = map(
            size_in_words, (files.smallest_bytes, files.median_bytes, files.largest_bytes)
        )
        page.line(f"{files.count:,} files of {smallest} to {largest}; the median is {median}")

    if len(contents.entries) <= MOST_ROWS_SHOWN:
        alike = {entry.name: [entry] for entry in contents.entries}
    chosen = list(largest_first(alike))[:MOST_ROWS_SHOWN]
    shown = [
        folded(f"{name} ({len(each):,})" if each[1:] else each[0].name, each)
        for name, each in alike.items()
        if name in chosen
    ]
    sample = subject.sample.title()
    headers = "Name", "Shape", "Dtype", "Layout", "Filters", "Native", sample, f"{sample} costs"
    page.table(headers, map(_cells, shown), numeric=headers[-2:])
    if hidden := len(alike) - len(shown):
        page.line(f"and {hidden:,} smaller; --json lists them all")
    page.line()
    if contents.attributes:
        pairs = (
            f"{name}={_shortened(value, _VALUE_CHARACTERS)}"
            for name, value in contents.attributes.items()
        )
        page.line(f"Attributes: {_shortened(', '.join(pairs), _ATTRIBUTE_CHARACTERS)}")
    names_by_reason = defaultdict(list)
    for entry in shown:
        if entry.reason:
            names_by_reason[entry.reason].append(entry.name or subject.given)
    for reason, names in names_by_reason.items():
        page.line(f"{', '.join(names)}: {reason}")
    for note in contents.notes:
        page.line(note)


def _cells(entry: Entry) -> list[str]:
    tiling = entry.worst
    chunks = f"chunks {tiling.chunks}" if tiling and entry.layout == "chunked" else None
    cost = f"{size_in_words(entry.cost_bytes)}, {times(entry.cost_ratio or 1)}"
    return [
        entry.name or "-",
        str(entry.shape).replace("None", "varies"),
        entry.dtype or "-",
        chunks or entry.layout or "-",
        ", ".join(entry.filters) or ("none" if entry.layout else "-"),
        "yes" if entry.native else "no",
        size_in_words(entry.row_bytes) if entry.row_bytes else "-",
        cost if entry.cost_ratio else "-",
    ]


def _shortened(text: str, most: int) -> str:
    cut = text[:most]
    return text if cut == text else f"{cut}..."
