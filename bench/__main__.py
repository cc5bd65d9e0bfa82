"""Runs fastread and its peers in turn, and holds the ratios to their targets.

The exit status is 1 if a floor is missed, except with --quick, whose figures mean nothing.
"""

import argparse
import multiprocessing
import re
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from bench import machine, report, suites
from bench.harness import DEFAULT_DATA, Bench
from bench.results import Result, Unavailable


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if unknown := [name for name in options.suites if name not in suites.names()]:
        parser.error(f"no suite {unknown[0]!r}; choose from {', '.join(suites.names())}")
    chosen = options.suites or suites.names()
    if options.list:
        _list(chosen)
        return 0
    cases = {suite: names for suite in chosen if (names := _matching(suite, options.only))}
    if not cases:
        parser.error(f"no case matches {options.only.pattern!r}; --list shows them")

    bench = Bench(options.data.resolve(), options.quick, options.peers, options.longer)
    results = _run(cases, bench, options.json)
    return int(not options.quick and any(result.misses_a_floor for result in results.values()))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites.names())}; default: all")
    add("--only", type=_pattern, default="", metavar="PATTERN", help="a regex, as 'warm/embed'")
    add("--peers", type=_names, metavar="A,B", help="run only these beside fastread")
    add("--json", type=Path, metavar="FILE", help="write every figure, the machine and versions")
    add("--data", type=Path, default=DEFAULT_DATA, metavar="FOLDER", help="built once, then reused")
    add("--longer", type=_count, default=1, metavar="N", help="N times the rounds, for less noise")
    add("--quick", action="store_true", help="tiny data, to see that everything runs")
    add("--list", action="store_true", help="list the suites and their cases")
    return parser


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from error


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def _names(text: str) -> list[str]:
    return text.split(",")


def _matching(suite: str, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in suites.load(suite).CASES if pattern.search(f"{suite}/{name}")]


def _list(names: Sequence[str]) -> None:
    for name in names:
        suite = suites.load(name)
        summary = (suite.__doc__ or "").partition("\n")[0]
        print(f"{name}: {summary}", *suite.CASES, sep="\n  ")


def _run(cases: dict[str, list[str]], bench: Bench, output: Path | None) -> dict[str, Result]:
    console = Console(highlight=False, soft_wrap=True, width=None if sys.stdout.isatty() else 120)
    results: dict[str, Result] = {}
    versions: dict[str, str] = {}
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    # Redrawn only between cases: drawing would take a core from a timed batch.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        task = progress.add_task("", total=sum(map(len, cases.values())))
        for suite, names in cases.items():
            # A process each, so that no suite inherits the threads and heap of another's peers.
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                for name in names:
                    title = f"{suite}/{name}"
                    progress.update(task, description=title, completed=len(results), refresh=True)
                    results[title] = process.submit(_run_case, suite, name, bench).result()
                    report.print_result(console, title, results[title])
                if output:  # after every suite, so that an interrupted run keeps what it measured
                    versions |= process.submit(machine.versions).result()
                    report.write_json(output, bench, versions, results)
    report.print_summary(console, results)
    return results


def _run_case(suite: str, name: str, bench: Bench) -> Result:
    case: Callable[[Bench], Result] = suites.load(suite).CASES[name]
    try:
        return case(bench)
    except Unavailable as reason:
        return Result(skipped={"the case": str(reason)})


if __name__ == "__main__":
    sys.exit(main())
