"""Prints results on the terminal, and writes them as JSON."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from bench import machine
from bench.harness import Bench
from bench.results import FORMAT_VERSION, Check, Result

_COLUMNS = {
    "p50_ms": "p50\nms",
    "p99_ms": "p99\nms",
    "first_ms": "first\nms",
    "cpu_ms": "CPU\nms",
    "read_over_wanted": "read/\nwanted",
    "peak_mb": "peak\nMB",
    "batches": "\nbatches",
}


def number(value: float | None) -> str:
    """Three significant digits, or all of the whole ones."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_result(console: Console, name: str, result: Result) -> None:
    console.print(f"\n[bold]{escape(name)}")
    if result.timings:
        console.print(_table(result))
    for label, value in result.figures.items():
        console.print(f"  {escape(label)}: {number(value)}")
    for who, reason in result.skipped.items():
        console.print(f"  [yellow]skipped[/] {escape(who)}: {escape(reason)}")
    for check in result.checks:
        console.print(f"  {_line(check)}")


def print_summary(console: Console, results: Mapping[str, Result]) -> None:
    checks = [(name, check) for name, result in results.items() for check in result.checks]
    console.print()
    for level in ("floor", "goal"):
        counts = Counter(check.verdict for _, check in checks if check.level == level)
        if counts:
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            console.print(f"[bold]{level.capitalize()}s:[/] {tally}")
    for name, check in checks:
        if check.verdict == "missed":
            console.print(f"  {escape(name)}: {_line(check)}")


def write_json(
    path: Path, bench: Bench, versions: Mapping[str, str], results: Mapping[str, Result]
) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "quick": bench.quick,
        "machine": machine.describe(bench.data),
        "versions": versions,
        "cases": {name: result.to_json() for name, result in results.items()},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1) + "\n")


def _table(result: Result) -> Table:
    summaries = {name: timing.summary() for name, timing in result.timings.items()}
    columns = [key for key in _COLUMNS if any(summary[key] for summary in summaries.values())]
    first = next(iter(summaries))
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for heading in (f"{result.statistic}/\nfirst row", *(_COLUMNS[key] for key in columns)):
        table.add_column(heading, justify="right")
    for name, summary in summaries.items():
        ratio = number(result.speedup(name, of=first))
        table.add_row(escape(name), f"{ratio}x", *(number(summary[key]) for key in columns))
    return table


def _line(check: Check) -> str:
    missed = "red" if check.level == "floor" else "yellow"
    colour = {"met": "green", "missed": missed, "skipped": "dim"}[check.verdict]
    return (
        f"[{colour}]{check.level} {check.verdict}[/] {escape(check.label)}: "
        f"{number(check.value)} (target {check.relation} {number(check.target)})"
    )
