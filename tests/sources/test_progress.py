import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastread.runtime import progress
from fastread.runtime.progress import notice, size_in_words, track


@pytest.fixture
def slow(monkeypatch):
    """Every job counts as slow."""
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)


def test_a_quick_job_is_silent(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 3600)
    with track("opening", 3) as advance:
        advance(3)
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_a_few_lines_from_many_threads(slow, capsys):
    with track("opening", 10_000) as advance, ThreadPoolExecutor(4) as pool:
        list(pool.map(advance, [1] * 10_000))
    out, err = capsys.readouterr()
    assert out == ""
    counts = "1", "2,000", "4,000", "6,000", "8,000", "10,000"
    assert err.splitlines() == [f"fastread: opening: {count} of 10,000" for count in counts]


def test_a_terminal_gets_a_bar_and_its_cursor_back(slow, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with track("unpacking [x].gz", 4_000_000, unit="bytes") as advance:
        advance(1_000_000)
    shown = terminal.getvalue()
    assert "unpacking [x].gz" in shown
    assert "1.0/4.0 MB" in shown
    assert shown.count("\x1b[?25l") == shown.count("\x1b[?25h") == 1
    assert sys.stderr is terminal


def test_jobs_and_routine_notices_within_a_job_say_little(slow, capsys):
    with track("outer", 3):
        for shard in range(3):
            notice(f"unpacking {shard}", routine=True)
            with track("inner", 1) as advance:
                advance()
        notice("damage")
    notice("unpacking 3", routine=True)
    expected = ["fastread: unpacking 0", "fastread: damage", "fastread: unpacking 3"]
    assert capsys.readouterr().err.splitlines() == expected


def test_a_failed_job_does_not_silence_the_next(slow, capsys):
    with pytest.raises(KeyError), track("first", 1):
        raise KeyError
    with track("second", 0) as advance:
        advance(0)
    assert capsys.readouterr().err == "fastread: second: 0 of 0\n"


@pytest.mark.parametrize(
    ("size", "words"),
    [
        (0, "0 bytes"),
        (1, "1 byte"),
        (999, "999 bytes"),
        (1500, "1.5 kB"),
        (999_999, "1.0 MB"),
        (3e15, "3000.0 TB"),
    ],
)
def test_size_in_words(size, words):
    assert size_in_words(size) == words
