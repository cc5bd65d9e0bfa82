"""Runs fastread and its peers in turn, and holds the ratios to their targets.

The exit status is 1 if a floor is missed, except with --quick, whose figures mean nothing.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from bench import machine, report, suites
from bench.harness import Bench
from bench.results import FORMAT_VERSION, Result, Unavailable

DEFAULT_DATA = Path(__file__).parents[1] / "build" / "bench-data"


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if unknown := [name for name in options.suites if name not in suites.names()]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(suites.names())}")
    chosen = options.suites or suites.names()
    if options.list:
        _list(chosen)
        return 0
    cases = {
        f"{suite}/{name}": case
        for suite in chosen
        for name, case in suites.load(suite).CASES.items()
        if options.only.search(f"{suite}/{name}")
    }
    if not cases:
        parser.error(f"no case matches {options.only.pattern!r}; --list shows them")

    results = _run(cases, Bench(options.data.resolve(), options.quick, options.peers), options.json)
    checks = [check for result in results.values() for check in result.checks]
    missed = any(check.level == "floor" and check.verdict == "missed" for check in checks)
    return int(missed and not options.quick)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites.names())}; default: all")
    add("--only", type=_pattern, default="", metavar="PATTERN", help="a regex, as 'warm/embed'")
    add("--peers", type=_names, metavar="A,B", help="run only these beside fastread")
    add("--json", type=Path, metavar="FILE", help="write every figure, the machine and versions")
    add("--data", type=Path, default=DEFAULT_DATA, metavar="FOLDER", help="built once, then reused")
    add("--quick", action="store_true", help="tiny data, to see that everything runs")
    add("--list", action="store_true", help="list the suites and their cases")
    return parser


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error


def _names(text: str) -> list[str]:
    return text.split(",")


def _list(names: Sequence[str]) -> None:
    for name in names:
        suite = suites.load(name)
        summary = (suite.__doc__ or "").partition("\n")[0]
        print(f"{name}: {summary}", *suite.CASES, sep="\n  ")


def _run(
    cases: dict[str, Callable[[Bench], Result]], bench: Bench, output: Path | None
) -> dict[str, Result]:
    console = Console(highlight=False, soft_wrap=True, width=None if sys.stdout.isatty() else 120)
    results: dict[str, Result] = {}
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    # Redrawn only between cases: a drawing thread would take the GIL during a timed batch.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        task = progress.add_task("", total=len(cases))
        for name, case in cases.items():
            progress.update(task, description=name, completed=len(results), refresh=True)
            try:
                results[name] = case(bench)
            except Unavailable as reason:
                results[name] = Result(skipped={"the case": str(reason)})
            report.print_result(console, name, results[name])
            if output:  # after every case, so that an interrupted run keeps what it measured
                _write_json(output, bench, results)
    report.print_summary(console, results)
    return results


def _write_json(path: Path, bench: Bench, results: dict[str, Result]) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "quick": bench.quick,
        "machine": machine.describe(bench.data),
        "versions": machine.versions(),
        "cases": {name: result.to_json() for name, result in results.items()},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    sys.exit(main())
