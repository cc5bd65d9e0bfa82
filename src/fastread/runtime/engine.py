"""Engines: the threads and the caches that sources read with."""

import functools
import os
from typing import Any, TypeVar

import numpy as np
from deflate import _deflate

from fastread import _core
from fastread.runtime.resources import allowed_memory, own_cpus, sharing_processes

Default = TypeVar("Default")

IO_PATHS = ("auto", "uring", "pread", "mmap")

# The default cache takes an eighth of the memory, leaving most to the page cache and the model.
_MEMORY_PER_CACHE_BYTE = 8

_core.limit_memory(allowed_memory())
_core.load_libdeflate(_deflate.__file__)


class Engine:
    """Owns the threads that read and decode, and one byte budget for decoded chunks.

    Sources opened without an engine share a default one. An argument left out here comes from
    ``FASTREAD_THREADS`` or ``FASTREAD_CACHE_BYTES``, or else from what the process is allowed,
    divided among the ranks and DataLoader workers that share it.

    Parameters
    ----------
    threads : int, optional
        Threads that decode and copy. By default, one for each CPU.
    cache_bytes : int, optional
        The budget for decoded chunks; 0 turns the cache off. By default, an eighth of the memory.
    io : {"auto", "uring", "pread", "mmap"}
        How bytes are read. ``"auto"`` chooses for each batch.
    disk_cache_bytes : int, optional
        The budget for remote bytes kept in the cache folder, which the processes on a machine
        share; 0 keeps none. By default ``FASTREAD_DISK_CACHE_BYTES``, or a tenth of the free disk.

    Raises
    ------
    OSError
        If ``io="uring"`` and the kernel refuses io_uring.
    """

    def __init__(
        self,
        threads: int | None = None,
        cache_bytes: int | None = None,
        io: str = "auto",
        disk_cache_bytes: int | None = None,
    ) -> None:
        if io not in IO_PATHS:
            raise ValueError(f"io must be one of {', '.join(map(repr, IO_PATHS))}, not {io!r}")
        memory = allowed_memory() // _MEMORY_PER_CACHE_BYTE // sharing_processes()
        self._arguments = threads, cache_bytes, io, disk_cache_bytes
        self._threads = _setting("threads", threads, default=own_cpus(), least=1)
        self._cache_bytes = _setting("cache_bytes", cache_bytes, default=memory, least=0)
        self._io = io
        self._disk_cache_bytes = _setting(
            "disk_cache_bytes", disk_cache_bytes, default=None, least=0
        )
        self._core = _core.Engine(self._threads, self._cache_bytes, io, self._disk_cache_bytes)

    @property
    def threads(self) -> int:
        """How many threads decode and copy."""
        return self._threads

    @property
    def cache_bytes(self) -> int:
        """The budget for decoded chunks."""
        return self._cache_bytes

    @property
    def disk_cache_bytes(self) -> int | None:
        """The budget for remote bytes on disk. None stands for a tenth of the free disk."""
        return self._disk_cache_bytes

    @property
    def io(self) -> str:
        """The I/O path that was asked for."""
        return self._io

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, self._arguments

    def __repr__(self) -> str:
        shown = f"threads={self.threads}, cache_bytes={self.cache_bytes}, io={self.io!r}"
        if self.disk_cache_bytes is not None:
            shown += f", disk_cache_bytes={self.disk_cache_bytes}"
        return f"Engine({shown})"


@functools.cache
def default_engine() -> Engine:
    """The engine of sources that were given none."""
    io = os.environ.get("FASTREAD_IO") or "auto"
    if io not in IO_PATHS:
        raise ValueError(f"FASTREAD_IO must be one of {', '.join(IO_PATHS)}, not {io!r}")
    return Engine(io=io)


@functools.cache
def internal_engine() -> Engine:
    """The engine for our own reads at open. It caches nothing and maps nothing."""
    return Engine(cache_bytes=0, io="pread", disk_cache_bytes=0)


# A forked DataLoader worker gets a smaller share than its parent had.
os.register_at_fork(after_in_child=default_engine.cache_clear)


def _setting(name: str, given: Any, *, default: Default, least: int) -> int | Default:
    if given is None:
        name = f"FASTREAD_{name.upper()}"
        text = os.environ.get(name, "").strip()
        if not text:
            return default
        if not text.isdecimal():
            raise ValueError(f"{name} must be a whole number, not {text!r}")
        given = int(text)
    if not isinstance(given, int | float | np.integer) or given % 1:  # 1e9 will do
        raise TypeError(f"{name} must be a whole number, not {given!r}")
    if given < least:
        raise ValueError(f"{name} must be at least {least}, not {given}")
    return int(given)
