"""A next step: why to take it, and exactly what to type."""

import math
import os
import shlex
from collections.abc import Collection, Sequence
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


def suits_a_loader(tiling: Tiling, decodes: float) -> bool:
    """Whether tall chunks are its only problem, and `decodes` of each in an epoch are few."""
    return tiling.decodes_other_rows and not tiling.has_foreign_filter and decodes <= FEW_DECODES


def layout_advice(subject: Subject, problems: dict[str, Tiling]) -> list[Advice]:
    """One command for all `problems`, which are by name."""
    if not problems or subject.format not in ("HDF5", ".npy"):
        return []
    name = max(problems, key=lambda name: problems[name].count * problems[name].nbytes)
    others = f" (and {len(problems) - 1} more)" if len(problems) > 1 and not subject.patch else ""
    reason = f"The layout of {name or subject.given}{others} is slow: {problems[name].problem}."
    todo = "Repack it"
    if subject.is_remote and subject.format == "HDF5":
        subject, todo = (
            replace(subject, given=os.path.basename(subject.given)),
            "Download and repack it",
        )
    step = repack_command(subject)
    if subject.patch and name and subject.format == "HDF5":
        if "*" in name:
            return []
        step += f" --name {shlex.quote(name)}"  # the other arrays' chunks may suit their patches
    return [Advice("repack", f"{reason} {todo}:", step, subject.access)]


def notes_on_patches(subject: Subject, tilings: Collection[Tiling], rewrites: bool) -> list[str]:
    """Where chunks of whole rows are not what the user needs. `rewrites` is if they are advised."""
    tiled = [t for t in tilings if t.chunks and any(map(lt, t.chunks[1:], t.shape[1:]))]
    if not subject.patch:
        if rewrites and any(t.problem and not t.by_column for t in tiled):
            return [
                "If you read crops, chunks of whole rows can make them slower. Give their shape "
                "with --patch."
            ]
        return []
    notes = []
    if subject.format == "HDF5" and (gain := min((t.gain for t in tiled), default=1)) < 1:
        notes.append(
            f"Don't repack it: chunks of whole rows would make a patch {times(1 / gain)} the work."
        )
    if not rewrites and (better := next(filter(None, map(Tiling.for_patches, tilings)), None)):
        chunks, gain = better
        notes.append(
            f"For {subject.access} that are not in memory, chunks of {chunks} would be "
            f"{times(gain)} less work. h5py and zarr-python write those; repack does not."
        )
    return notes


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
