"""What this process uses, as Linux counts it."""

import ctypes
import gc
import threading
from pathlib import Path
from typing import Self

_SAMPLE_SECONDS = 0.002  # Linux keeps no high-water mark of RssAnon


def proc_field(file: str, name: str) -> str:
    """The value on the first line of a /proc file that reads "name: value"; "" if none does."""
    for line in Path("/proc", file).read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def anonymous_bytes() -> int:
    """RssAnon. Mapped file pages are left out: they belong to the page cache."""
    return 1024 * int(proc_field("self/status", "RssAnon").removesuffix("kB"))


def device_bytes() -> int:
    """Bytes fetched from storage so far, readahead included; 0 where Linux doesn't count them."""
    return int(proc_field("self/io", "read_bytes")) if Path("/proc/self/io").exists() else 0


class MemoryWatch:
    """`peak_bytes` is how far RssAnon rose during the `with` block."""

    def __enter__(self) -> Self:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or memory that others freed would hide the growth
        self.peak_bytes = 0
        self._baseline = anonymous_bytes()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()
        self._sample()

    def _watch(self) -> None:
        while not self._done.wait(_SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        self.peak_bytes = max(self.peak_bytes, anonymous_bytes() - self._baseline)
