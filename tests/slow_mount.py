"""A real FUSE mount that mirrors a folder, and can delay, stall and fail its reads.

    with SlowMount(folder) as mount:  # raises MountUnavailable where there is no FUSE
        source = fastread.open(mount.path / "rows.npy")
        mount.stall()
        pending = source.submit([1, 2])
        mount.wait_until_stalled()
        mount.release()

Rows that were read once come from the page cache, as on any mount; `delay`, `stall` and `fail`
empty it first. The file system is this file, run as a process of its own, so that neither the
test's GIL nor its stuck threads can block it.
"""

import errno
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

_PATIENCE_SECONDS = 20  # for mounting, unmounting and a read to arrive, on a busy machine
_POLL_SECONDS = 0.005
_SERVER_THREADS = 64  # libfuse's default of 10 is below the kernel's 12 reads in flight
_STAT_FIELDS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")


class MountUnavailable(RuntimeError):
    """FUSE can't be used here; the message says why."""


class SlowMount:
    """While open, `path` shows the files of `folder`, read-only.

    With `direct`, reads bypass the page cache, so that short answers reach the reader.
    `renumber` needs `renumbering`.
    """

    def __init__(self, folder, direct=False, renumbering=False):
        self._folder = Path(folder).resolve()
        self._mode = "direct" if direct else "renumbering" if renumbering else "cached"

    def __enter__(self):
        if importlib.util.find_spec("mfusepy") is None:
            raise MountUnavailable("needs mfusepy")
        self.path = Path(tempfile.mkdtemp(prefix="slow-mount-"))
        self._server = subprocess.Popen(
            [sys.executable, __file__, self._folder, self.path, self._mode],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        if not self._server.stdout.readline():
            complaint = self._server.communicate()[1].strip()
            self.path.rmdir()
            raise MountUnavailable(f"FUSE is unavailable: {complaint}")
        return self

    def __exit__(self, *exception):
        self._tell(quit=True)
        self._server.communicate(timeout=_PATIENCE_SECONDS)
        self.path.rmdir()

    def delay(self, seconds):
        """Makes every read take this much longer."""
        self.drop_cache()
        self._tell(delay=seconds)

    def stall(self):
        """Holds every read until `release`."""
        self.drop_cache()
        self._tell(stall=True)

    def fail(self, code=errno.EIO):
        """Answers every read with this errno until `release`."""
        self.drop_cache()
        self._tell(error=code)

    def shorten(self, max_bytes):
        """Answers every read with at most this many bytes until `release`. Needs `direct`."""
        self._tell(max_bytes=max_bytes)

    def renumber(self):
        """Gives every file another inode number, as some mounts do on each new look-up."""
        self._tell(inode_shift=time.monotonic_ns())

    def release(self):
        """Lets held reads finish, and ends `stall`, `fail` and `shorten`."""
        self._tell(stall=False, error=0, max_bytes=None)

    @property
    def reads(self):
        """How many reads have reached the file system."""
        return self._tell()["reads"]

    @property
    def stalled(self):
        """How many reads are being held."""
        return self._tell()["stalled"]

    def wait_until_stalled(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.stalled:
            assert time.monotonic() < deadline, "no read reached the mount"
            time.sleep(_POLL_SECONDS)

    def drop_cache(self):
        """Makes the next reads reach the file system. It would wait for held reads."""
        for file in self.path.rglob("*"):
            if file.is_file():
                with file.open("rb", buffering=0) as stream:
                    os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _tell(self, **settings):
        print(json.dumps(settings), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())


class _Mirror:
    """The file system's operations, which libfuse calls from several threads."""

    use_ns = True

    def __init__(self, folder, direct):
        self._folder, self._direct = folder, direct
        self._changed = threading.Condition()
        self._settings = {"delay": 0, "stall": False, "error": 0, "max_bytes": None, "quit": False}
        self._settings["inode_shift"] = 0
        self._counts = {"reads": 0, "stalled": 0}

    def init(self, path):
        threading.Thread(target=self._obey, daemon=True).start()

    def getattr(self, path, fh=None):
        status = os.stat(self._folder + path)
        fields = {name: getattr(status, name) for name in _STAT_FIELDS}
        fields["st_ino"] += self._settings["inode_shift"]
        return fields | {"st_mtime": status.st_mtime_ns, "st_ctime": status.st_ctime_ns}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self._folder + path)]

    def open(self, path, file):
        file.fh = os.open(self._folder + path, os.O_RDONLY)
        # With keep_cache, opening neither drops the file's pages nor waits for those being read.
        file.direct_io, file.keep_cache = self._direct, not self._direct

    def release(self, path, file):
        os.close(file.fh)

    def read(self, path, size, offset, file):
        with self._changed:
            self._counts["reads"] += 1
            self._counts["stalled"] += 1
            self._changed.wait_for(lambda: not self._settings["stall"])
            self._counts["stalled"] -= 1
            delay, error = self._settings["delay"], self._settings["error"]
            size = min(size, self._settings["max_bytes"] or size)
        time.sleep(delay)
        if error:
            raise OSError(error, os.strerror(error))
        return os.pread(file.fh, size, offset)

    def _obey(self):
        """Applies each line of input. Its end means that the test has died, and unmounts too."""
        print("mounted", flush=True)
        for line in sys.stdin:
            with self._changed:
                self._settings.update(json.loads(line))
                self._changed.notify_all()
                print(json.dumps(self._counts), flush=True)
            if self._settings["quit"]:
                break
        with self._changed:
            self._settings["stall"] = False
            self._changed.notify_all()
        while True:  # libfuse misses a signal that comes just before its main thread sleeps
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
            time.sleep(10 * _POLL_SECONDS)


def _serve(folder, mount_point, mode):
    os.environ.setdefault("FUSE_LIBRARY_NAME", "fuse3")
    import mfusepy

    options = {"foreground": True, "ro": True, "raw_fi": True, "subtype": "slow"}
    if mode == "renumbering":
        options |= {"use_ino": True, "attr_timeout": 0}
    if (mfusepy.fuse_version_major, mfusepy.fuse_version_minor) >= (3, 12):
        options["max_threads"] = _SERVER_THREADS
    mfusepy.FUSE(_Mirror(folder, mode == "direct"), mount_point, **options)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
