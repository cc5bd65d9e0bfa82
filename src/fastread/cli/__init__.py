"""The command line. A command is a module with ``execute(options)``, imported only when chosen."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from fastread.cli.arguments import parse
from fastread.cli.text import explain, printable
from fastread.runtime.progress import notice

_FAILED = 1
_KILLED_BY = 128  # plus the signal's number, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns the exit status."""
    options = parse(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            import_module(f"{__name__}.{options.command}").execute(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        notice("interrupted")
        return _KILLED_BY + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return _KILLED_BY + signal.SIGPIPE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        notice(f"error: {printable(explain(error))}")
        return _FAILED
    finally:
        _flush_or_discard_stdout()
    return 0


def _flush_or_discard_stdout() -> None:
    """Python would try a failed write again as it exits, complain, and change the exit status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    notice(f"warning: {printable(str(message))}")
