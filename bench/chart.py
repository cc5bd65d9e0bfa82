"""Prints Markdown tables from the benchmark's JSON, and draws fastread against converted copies."""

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
_BAR = "#2f81f7"
# The peers that read a converted copy, and the cases in which fastread reads the file as it was.
_CONVERTED = {
    "Lance": "Lance",
    "TensorStore": "TensorStore on Zarr",
    "datasets": "datasets on Arrow",
}
_UNCONVERTED = {
    "arrays/cold/": "HDF5, cold: ",
    "arrays/warm/": "HDF5, warm: ",
    "tables/warm/": "Parquet, warm: ",
    "remote/": "HDF5 at a URL: ",
}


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
        if not (speedups := _speedups_over_copies(cases)):
            parser.error("the chart needs a run with a peer that reads a converted copy")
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


def _speedups_over_copies(cases: dict[str, Case]) -> dict[str, tuple[float, str]]:
    """For each case, fastread's speed over the fastest reader of a copy, and who that is."""
    speedups = {}
    for prefix, title in _UNCONVERTED.items():
        for name, case in cases.items():
            times = best_times(case) if name.startswith(prefix) else {}
            if peer := min(times.keys() & _CONVERTED, key=times.__getitem__, default=None):
                label = title + name.removeprefix(prefix)
                speedups[label] = times[peer] / times["fastread"], _CONVERTED[peer]
    return speedups


def _draw(speedups: dict[str, tuple[float, str]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: dict[Any, Any] = dict.fromkeys(("text.color", "xtick.color", "ytick.color"), _INK)
    with rc_context(style | {"font.size": 11, "svg.hashsalt": "fastread", "svg.fonttype": "none"}):
        figure = Figure((8.5, 1 + 0.33 * len(speedups)), layout="constrained")
        axes = figure.subplots()
        for y, (speedup, peer) in enumerate(speedups.values()):
            axes.barh(y, speedup - 1, 0.6, left=1, color=_BAR if speedup >= 1 else _INK, zorder=3)
            text = f"{number(speedup)}\N{MULTIPLICATION SIGN} {peer}"
            axes.text(1.01, y, text, transform=axes.get_yaxis_transform(), va="center")
        axes.axvline(1, color=_INK, linewidth=1)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
        axes.set_xlabel("fastread on the file as it is, over the best reader of a copy", c=_INK)
        axes.set_yticks(range(len(speedups)), list(speedups))
        axes.set_ylim(len(speedups) - 0.5, -0.5)
        axes.tick_params(which="both", length=0)
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(axis="x", color=_INK, alpha=0.2)
        axes.spines[:].set_visible(False)
        figure.savefig(path, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    sys.exit(main())
