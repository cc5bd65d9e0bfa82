"""Batch time over the measurements, as a picture."""

import os
from importlib.util import find_spec
from pathlib import Path

from fastread.cli.bench.survey import Survey
from fastread.cli.subject import Subject
from fastread.cli.text import printable

_SUFFIXES = ".png", ".svg", ".pdf"
_INCHES = 9, 4.5
_MARKERS = {"cold": "x", "warm": "o", "cached": "^"}


def check(path: str, subject: Subject) -> None:
    """Raises before the measurements what would go wrong after them."""
    if not path.lower().endswith(_SUFFIXES):
        raise ValueError(f"--plot {path} must end in one of {', '.join(_SUFFIXES)}")
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"there is no folder {folder} to write {path} in")
    if any(Path(path).resolve().is_relative_to(os.path.realpath(each)) for each in subject.paths):
        raise ValueError(f"--plot {path} would be written into the data; put it elsewhere")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise PermissionError(f"--plot {path} can't be written; put it elsewhere")
    if not find_spec("matplotlib"):
        raise ImportError("--plot needs matplotlib: pip install matplotlib")


def draw(found: Survey, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(_INCHES, layout="constrained")
    axes = figure.add_subplot()
    first = min(timing.starts[0] for timing in found.timings)
    readers = list(dict.fromkeys(timing.reader for timing in found.timings))
    for timing in found.timings:
        axes.scatter(
            [start - first for start in timing.starts],
            [1e3 * seconds for seconds in timing.seconds],
            s=12,
            color=f"C{readers.index(timing.reader)}",
            marker=_MARKERS[timing.state],
            label=f"{timing.reader}, {timing.state}",
        )
    axes.set(
        xlabel="seconds into the run", ylabel=f"ms for {found.batch_size:,} rows", yscale="log"
    )
    axes.set_title(printable(found.subject.given), parse_math=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(path)
