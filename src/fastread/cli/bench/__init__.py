"""``fastread bench``: random batches from the user's own files, and what would speed them up."""

import posixpath
from argparse import Namespace
from dataclasses import asdict, replace

from fastread.cli.advice import print_advice
from fastread.cli.bench import plot
from fastread.cli.bench.sample import some_shards
from fastread.cli.bench.survey import Survey, survey
from fastread.cli.bench.timing import Timing
from fastread.cli.bench.verdict import Verdict, judge, why_io_path
from fastread.cli.contents import contents_of
from fastread.cli.example import choose
from fastread.cli.groups import by_pattern
from fastread.cli.output import Page, print_json
from fastread.cli.subject import Choice, Subject
from fastread.cli.text import duration, times
from fastread.runtime.progress import size_in_words


def execute(options: Namespace) -> None:
    subject = Subject.from_options(options, options.size)
    if options.plot:
        plot.check(options.plot, subject)
    found = _surveyed(subject, options.batch_size)
    verdict = judge(found)
    found.notes += verdict.notes
    if options.json:
        _print_json(found, verdict)
    else:
        _print(found, verdict)
    if options.plot:
        plot.draw(found, options.plot)


def _surveyed(subject: Subject, batch_size: int) -> Survey:
    """Where `open` refuses it, as it does episodes, it times what `inspect` says to open."""
    try:
        return survey(subject, batch_size)
    except (ValueError, KeyError):
        if subject.format == "raw" or subject.own_format:
            raise
        contents = contents_of(some_shards(subject))
        choice = choose(subject, contents, by_pattern(contents.entries))
        if not choice or choice == Choice(subject.name):
            raise
    if isinstance(choice.name, str):  # the advice is then for that array alone
        subject = replace(subject, name=posixpath.join(choice.groups or "", choice.name))
    return survey(replace(subject, choice=choice), batch_size)


def _print_json(found: Survey, verdict: Verdict) -> None:
    timings = [
        {
            "reader": timing.reader,
            "state": timing.state,
            "batches": len(timing.seconds),
            "rows_timed": timing.rows,
            "p50_ms": 1e3 * timing.p50,
            "p99_ms": 1e3 * timing.p99,
            "io_path": timing.io_path,
            "io_path_reason": why_io_path(found, timing),
        }
        for timing in found.timings
    ]
    report = {
        "path": found.subject.given,
        "name": found.subject.name,
        "patch": found.subject.patch,
        "batch_size": found.batch_size,
        "storage": asdict(found.disk),
        "timings": timings,
        "notes": found.notes,
        "bottleneck": verdict.bottleneck,
        "verdict": verdict.explanation,
        "advice": list(map(asdict, verdict.advice)),
    }
    print_json(report)


def _print(found: Survey, verdict: Verdict) -> None:
    page, disk = Page(), found.disk
    page.line(f"{found.subject.given}: {found.description}, {size_in_words(found.nbytes)}", "bold")
    page.line(
        f"{disk.filesystem} at {disk.mount_point}: one small read takes "
        f"{duration(disk.latency_seconds)}, and reading in order gives "
        f"{size_in_words(disk.bytes_per_second)}/s"
    )
    rate = "Patches/s" if found.subject.patch else "Rows/s"
    headers = "State", "Reader", "p50", "p99", rate, "Against fastread", "Batches"
    page.table(headers, (_cells(found, timing) for timing in found.timings), numeric=headers[2:])
    page.line()
    page.line(f"Times are for a batch of {found.batch_size:,} {found.subject.access}.")
    for timing in found.timings:
        if timing.reader == "fastread" and timing.io_path:
            page.line(
                f"I/O path when {timing.state}: {timing.io_path}, {why_io_path(found, timing)}."
            )
    for note in found.notes:
        page.line(note)
    page.heading(f"Bottleneck: {verdict.bottleneck}")
    page.line(verdict.explanation)
    page.heading("Next step")
    print_advice(page, verdict.advice)
    if not verdict.advice:
        page.line("None: no option that was measured here would make it much faster.")


def _cells(found: Survey, timing: Timing) -> list[str]:
    ours = found.timing(timing.state)
    ratio = timing.p50 / ours.p50 if ours and ours is not timing else None
    scaled = f" of {timing.rows:,} rows, scaled" if timing.rows < found.batch_size else ""
    return [
        timing.state,
        timing.reader,
        duration(timing.p50),
        duration(timing.p99),
        f"{found.batch_size / timing.p50:,.0f}",
        f"{times(max(ratio, 1 / ratio))} {'slower' if ratio > 1 else 'faster'}" if ratio else "",
        f"{len(timing.seconds):,}{scaled}",
    ]
