"""Gives finished output its name, or else leaves nothing behind."""

import errno
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fastread.store.local import absolute

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_STAGING_PREFIX = ".fastread-partial-"


class Target:
    """A file or a folder of files that may be written. Raises at once if it may not.

    Even with `force`, a folder is replaced only if all its names are `is_ours`.
    """

    def __init__(
        self,
        given: str,
        is_folder: bool,
        sources: Sequence[str],
        force: bool,
        is_ours: Callable[[str], bool],
    ) -> None:
        self.path = Path(absolute(os.path.expanduser(given).rstrip("/") or given))
        self.is_folder = is_folder
        self._given, self._sources, self._force, self._is_ours = given, sources, force, is_ours
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {self.path.parent} to write {given} in")
        self._check()

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """Where to write. It becomes the target if the block ends without an error."""
        with _stops_raising(), self._errors_named():
            folder = Path(tempfile.mkdtemp(prefix=_STAGING_PREFIX, dir=self.path.parent))
            try:
                staged = folder / "new"
                if self.is_folder:
                    staged.mkdir()
                yield staged
                for path in [*staged.iterdir(), staged] if self.is_folder else [staged]:
                    _sync(path)
                with _stops_deferred():
                    self._check()  # again, as hours may have passed
                    self._place(staged)
            finally:
                with _stops_deferred():
                    shutil.rmtree(folder, ignore_errors=True)

    def _check(self) -> None:
        if not os.path.lexists(self.path):
            return
        if self.path.exists():
            held = [self.path, *self.path.iterdir()] if self.path.is_dir() else [self.path]
            ours = {_identity(path) for path in held if path.exists()}
            if not ours.isdisjoint(map(_identity, self._sources)):
                raise ValueError(f"{self._given} is or holds the source, which is never replaced")
        if self.is_folder:
            if self.path.is_symlink() or not self.path.is_dir():
                raise NotADirectoryError(f"{self._given} exists, and is not a plain folder")
            names = sorted(os.listdir(self.path))
            if not names:
                return
            if other := [n for n in names if not self._is_ours(n) or (self.path / n).is_dir()]:
                raise FileExistsError(
                    f"{self._given} holds {other[0]!r}, which is not repack's; give a new folder"
                )
        elif self.path.exists() and not self.path.is_file():
            raise FileExistsError(f"{self._given} is a folder or a device; give a file's name")
        if not self._force:
            raise FileExistsError(f"{self._given} exists; --force replaces it")

    def _place(self, staged: Path) -> None:
        if not (self.is_folder and self.path.exists()):
            staged.replace(self.path)
            return
        old = self.path.rename(staged.with_name("old"))
        try:
            staged.rename(self.path)
        except OSError:
            old.rename(self.path)
            raise

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        """The user knows the target, not its temporary name."""
        try:
            yield
        except OSError as error:
            if error.errno and (error.errno in _NO_ROOM or _STAGING_PREFIX in str(error)):
                cause = f"{os.strerror(error.errno)}; nothing was written"
                raise OSError(error.errno, cause, self._given) from None
            raise


@contextmanager
def _stops_raising() -> Iterator[None]:
    """Makes `kill` and a closed terminal act as Ctrl-C does, unless they are ignored."""
    fatal = [each for each in _STOP_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


@contextmanager
def _stops_deferred() -> Iterator[None]:
    arrived = []
    handlers = [signal.signal(each, lambda n, _: arrived.append(n)) for each in _STOP_SIGNALS]
    try:
        yield
    finally:
        for each, handler in zip(_STOP_SIGNALS, handlers, strict=True):
            signal.signal(each, handler)
    if arrived:
        signal.raise_signal(arrived[0])


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems can't sync a folder
            raise
    finally:
        os.close(descriptor)
