"""Prints Markdown tables from the benchmark's JSON, and draws the chart of the arrays suite."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from bench.report import number
from bench.results import FORMAT_VERSION, peer_of

Case = dict[str, Any]  # as `Result.to_json` gives it

# Mid-tones on no background, which read on light and dark pages alike.
_INK = "#7d8590"
_MARKS: dict[str, dict[str, Any]] = {
    "memmap": {"marker": "s", "color": "#e8833a"},
    "madvise": {"marker": "D", "color": "#c9a227"},
    "TensorStore": {"marker": "^", "color": "#2ea36b"},
    "Lance": {"marker": "v", "color": "#b46fd6"},
    "hidefix": {"marker": "X", "color": "#e05d75"},
    "limit": {"marker": "|", "color": _INK, "s": 220, "linewidths": 2},
    "fastread": {"marker": "o", "color": "#2f81f7", "s": 90},
}
_LABELS = {"limit": "bare C++ loop"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("json", nargs="+", type=Path, help="a later file's cases replace earlier")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to draw: .svg or .png")
    options = parser.parse_args(argv)

    cases: dict[str, Case] = {}
    for path in options.json:
        try:
            document = json.loads(path.read_text())
        except (OSError, ValueError) as error:
            parser.error(f"can't read {path}: {error}")
        if not isinstance(document, dict) or document.get("format_version") != FORMAT_VERSION:
            parser.error(f"{path} is not the benchmark's JSON of version {FORMAT_VERSION}")
        cases |= document["cases"]

    print(markdown(cases))
    if options.chart:
        if not (speedups := _speedups_over_h5py(cases)):
            parser.error("the chart needs a run of the arrays suite with h5py")
        _draw(speedups, options.chart)
    return 0


def best_times(case: Case) -> dict[str, float]:
    """Milliseconds a batch for each peer at its best."""
    times: dict[str, float] = {}
    for name, timing in case["timings"].items():
        time, peer = timing[f"{case['statistic']}_ms"], peer_of(name)
        times[peer] = min(time, times.get(peer, time))
    return times


def markdown(cases: dict[str, Case]) -> str:
    sections = []
    for suite, names in groupby(sorted(cases, key=_suite_of), _suite_of):
        group = {name.removeprefix(f"{suite}/"): cases[name] for name in names}
        tables = _times_table(group), _checks_table(group), _figures_table(group)
        sections += [f"### {suite}", *filter(None, tables)]
    return "\n\n".join([*sections, "### Where a peer wins", _wins_table(cases) or "Nowhere."])


def _suite_of(name: str) -> str:
    return name.partition("/")[0]


def _times_table(cases: dict[str, Case]) -> str:
    times = {name: best_times(case) for name, case in cases.items() if case["timings"]}
    readers = list(dict.fromkeys(reader for row in times.values() for reader in row))
    return _table(
        ["ms a batch", *readers],
        ([name, *(number(row.get(reader)) for reader in readers)] for name, row in times.items()),
    )


def _checks_table(cases: dict[str, Case]) -> str:
    def row(name: str, check: dict[str, Any]) -> list[str]:
        target = f"{check['level']} {check['relation']} {number(check['target'])}"
        verdict = "**missed**" if check["verdict"] == "missed" else check["verdict"]
        return [name, check["label"], number(check["value"]), target, verdict]

    return _table(
        ["Case", "Measure", "Value", "Target", "Verdict"],
        (row(name, check) for name, case in cases.items() for check in case["checks"]),
    )


def _figures_table(cases: dict[str, Case]) -> str:
    return _table(
        ["Case", "Measure", "Value"],
        (
            [name, label, number(value)]
            for name, case in cases.items()
            for label, value in case["figures"].items()
        ),
    )


def _wins_table(cases: dict[str, Case]) -> str:
    times = {name: best_times(case) for name, case in cases.items()}
    return _table(
        ["Case", "Faster", "Its ms", "fastread's ms", "Ratio"],
        (
            [name, peer, number(time), number(row["fastread"]), number(row["fastread"] / time)]
            for name, row in times.items()
            for peer, time in row.items()
            if time < row.get("fastread", 0)
        ),
    )


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    if not (body := list(rows)):
        return ""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def _speedups_over_h5py(cases: dict[str, Case]) -> dict[str, dict[str, float]]:
    times = {name: best_times(case) for name, case in cases.items() if _suite_of(name) == "arrays"}
    return {
        " ".join(name.split("/")[1:]): {reader: row["h5py"] / time for reader, time in row.items()}
        for name, row in times.items()
        if "h5py" in row
    }


def _draw(speedups: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: dict[Any, Any] = dict.fromkeys(("text.color", "xtick.color", "ytick.color"), _INK)
    with rc_context(style | {"font.size": 11, "svg.hashsalt": "fastread"}):
        figure = Figure((8.5, 1.7 + 0.33 * len(speedups)), layout="constrained")
        axes = figure.subplots()
        rows = list(speedups.values())
        for reader, mark in _MARKS.items():
            if points := [(row[reader], y) for y, row in enumerate(rows) if reader in row]:
                xs, ys = zip(*points, strict=True)
                axes.scatter(xs, ys, label=_LABELS.get(reader, reader), zorder=3, **mark)
        for y, row in enumerate(rows):
            text = f"{number(row['fastread'])}\N{MULTIPLICATION SIGN}"
            place = axes.get_yaxis_transform()
            colour = _MARKS["fastread"]["color"]
            axes.text(1.01, y, text, transform=place, va="center", color=colour, weight="bold")
        axes.axvline(1, color=_INK, linewidth=1)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
        axes.set_xlabel("Speed over h5py (log scale: further right is faster)", c=_INK)
        axes.set_yticks(range(len(rows)), list(speedups))
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.tick_params(which="both", length=0)
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(color=_INK, alpha=0.2)
        axes.spines[:].set_visible(False)
        figure.legend(
            loc="outside upper center",
            ncols=len(_MARKS) // 2,
            reverse=True,
            frameon=False,
            handletextpad=0,
            columnspacing=1.5,
        )
        figure.savefig(path, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    sys.exit(main())
