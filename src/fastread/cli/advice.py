"""A next step: why to take it, and exactly what to type."""

import math
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import lt
from typing import Literal

from fastread.cli.output import Page
from fastread.cli.subject import IMAGE_FORMATS, Subject
from fastread.cli.text import times
from fastread.cli.tiling import Tiling
from fastread.feed.payoff import decodes_an_epoch
from fastread.store.blob import Blob
from fastread.store.paths import find

Kind = Literal["repack", "preload", "cache", "shuffle", "prefetch"]

#: A loader that decodes each chunk no more often in an epoch needs no other layout or order.
FEW_DECODES = 12


@dataclass(frozen=True)
class Advice:
    """`step` is a shell command for "repack", and otherwise Python."""

    kind: Kind
    reason: str
    step: str
    #: The way of reading that it is for.
    access: str = "random rows"


def print_advice(page: Page, advice: Sequence[Advice]) -> None:
    for each in advice:
        page.line(f"For {each.access}: {each.reason}")
        page.line(f"  {each.step}", "bold green")


def loader_decodes(subject: Subject, rows: int, nbytes: float, cache_bytes: int) -> float:
    """How often a fully shuffled loader decodes each chunk in an epoch."""
    decodes = decodes_an_epoch(rows, nbytes, cache_bytes)
    # Patches overlap, so an epoch is many times the data. Of Arrow's batches it keeps no rows.
    keeps_rows = not subject.patch and subject.format not in ("Arrow", "a datasets folder")
    return decodes if keeps_rows or decodes == 1 else math.inf


def needs_rewriting(tiling: Tiling, decodes: float) -> bool:
    """Not if tall chunks are its only problem, and `decodes` of each in an epoch are few."""
    copes = tiling.decodes_other_rows and not tiling.has_foreign_filter and decodes <= FEW_DECODES
    return bool(tiling.problem) and not copes


def layout_advice(
    subject: Subject, tilings: Mapping[str, Tiling], decodes: float
) -> tuple[list[Advice], list[str]]:
    """At most one command for all `tilings`, which are by name; and notes on what it can't do."""
    problems = {name: each for name, each in tilings.items() if needs_rewriting(each, decodes)}
    notes = list(_notes_on_patches(subject, tilings.values(), rewrites=bool(problems)))
    if not problems:
        return [], notes
    name, tiling = max(problems.items(), key=lambda pair: pair[1].count * pair[1].nbytes)
    others = f" (and {len(problems) - 1} more)" if len(problems) > 1 and not subject.patch else ""
    slow = f"layout of {name or subject.given}{others} is slow: {tiling.problem}."
    # For patches only that array is repacked, as the others' chunks may suit theirs.
    only = name if subject.patch and subject.format == "HDF5" else ""
    if subject.format not in ("HDF5", ".npy") or "*" in only:
        remedy = f"Write it again in chunks of {tiling.row_chunks()}."
        return [], [*notes, f"For {subject.access}, the {slow} {remedy}"]
    todo = "Repack it"
    if subject.is_remote and subject.format == "HDF5":
        todo = "Download and repack it"
        subject = replace(subject, given=os.path.basename(subject.given))
    step = repack_command(subject) + (f" --name {shlex.quote(only)}" if only else "")
    return [Advice("repack", f"The {slow} {todo}:", step, subject.access)], notes


def _notes_on_patches(
    subject: Subject, tilings: Collection[Tiling], rewrites: bool
) -> Iterator[str]:
    """Where chunks of whole rows are not what the user needs. `rewrites` is if they are advised."""
    tiled = [t for t in tilings if t.chunks and any(map(lt, t.chunks[1:], t.shape[1:]))]
    if not subject.patch:
        if rewrites and any(t.problem and not t.by_column for t in tiled):
            yield (
                "If you read crops, chunks of whole rows can make them slower. Give their shape "
                "with --patch."
            )
        return
    if subject.format == "HDF5" and (gain := min((t.gain for t in tiled), default=1)) < 1:
        loss = times(1 / gain)
        yield f"Don't repack it: chunks of whole rows would make a patch {loss} the work."
    if not rewrites and (better := next(filter(None, map(Tiling.for_patches, tilings)), None)):
        chunks, gain = better
        yield (
            f"For {subject.access} that are not in memory, chunks of {chunks} would be "
            f"{times(gain)} less work. h5py and zarr-python write those; repack does not."
        )


def repack_command(subject: Subject) -> str:
    paths = subject.given, _free_target(subject)
    words = ["fastread", "repack", *(f"./{p}" if p.startswith("-") else p for p in paths)]
    if subject.format in IMAGE_FORMATS and subject.name:
        words += "--split", subject.name
    if subject.size:
        words += "--size", *map(str, subject.size)
    return shlex.join(words)


def _free_target(subject: Subject) -> str:
    """A new name beside the source."""
    given = subject.given.rstrip("/") or "/"
    is_one_file = isinstance(find(subject.paths[0]), Blob) and not os.path.isdir(given)
    is_glob = not os.path.lexists(given)
    if is_one_file and len(subject.paths) == 1:
        stem, suffix = os.path.splitext(subject.paths[0] if is_glob else given)
        suffix = suffix if subject.format == "HDF5" else ".h5"
    else:
        stem, suffix = os.path.commonpath(subject.paths), ""
    # Where the data is read-only, the copy goes to the working directory.
    if not os.access(os.path.dirname(stem) or ".", os.W_OK):
        stem = os.path.basename(stem)
    names = (f"{stem}-repacked{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
    return next(name for name in names if not os.path.lexists(name))
