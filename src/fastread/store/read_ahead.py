"""Keeps what was fetched of remote blobs, since formats read their metadata in small pieces.

One budget serves the whole process, least recently used out. Batches don't come this way.
"""

import bisect
import os
import threading
from collections import OrderedDict
from collections.abc import Callable

from fastread.store.blob import Ranges

#: What any miss fetches. It adds under a millisecond to a request that takes twenty.
BLOCK_BYTES = 64 << 10
# Misses that move forward double the amount up to this, which takes as long as a request's wait.
_MOST_AHEAD_BYTES = 2 << 20
_BUDGET_BYTES = 64 << 20

_lock = threading.Lock()
_kept: OrderedDict[tuple["ReadAhead", int], bytes] = OrderedDict()  # by their offsets
_kept_bytes = 0


class ReadAhead:
    """The extents of one blob. None lies inside another. Any thread may call."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._starts: list[int] = []
        self._last_end, self._ahead = 0, BLOCK_BYTES

    def read(self, offset: int, size: int, fetch: Callable[[Ranges], list[bytes]]) -> bytes:
        if (data := self.get(offset, size)) is not None:
            return data
        if size > _MOST_AHEAD_BYTES:
            return fetch([(offset, size)])[0]
        is_forward = self._last_end and abs(offset - self._last_end) < self._ahead
        self._ahead = min(2 * self._ahead, _MOST_AHEAD_BYTES) if is_forward else BLOCK_BYTES
        # Near the end it reaches back, since footers are read backwards.
        start = max(0, min(offset, self._size - BLOCK_BYTES))
        end = self._last_end = min(offset + max(size, self._ahead), self._size)
        (data,) = fetch([(start, end - start)])
        self.put(start, data)
        return data[offset - start : offset - start + size]

    def get(self, offset: int, size: int) -> bytes | None:
        if not size:
            return b""
        with _lock:
            if not (place := bisect.bisect(self._starts, offset)):
                return None
            start = self._starts[place - 1]
            data = _kept[self, start]
            if offset + size > start + len(data):
                return None
            _kept.move_to_end((self, start))
        return data[offset - start : offset - start + size]

    def put(self, start: int, data: bytes) -> None:
        global _kept_bytes
        if len(data) > _BUDGET_BYTES // 2 or self.get(start, len(data)) is not None:
            return
        with _lock:
            place = bisect.bisect_left(self._starts, start)
            while place < len(self._starts):
                other = self._starts[place]
                if other > start and other + len(_kept[self, other]) > start + len(data):
                    break
                self._drop(other)
            _kept[self, start] = data
            self._starts.insert(place, start)
            _kept_bytes += len(data)
            while _kept_bytes > _BUDGET_BYTES:
                owner, oldest = next(iter(_kept))
                owner._drop(oldest)

    def _drop(self, start: int) -> None:
        global _kept_bytes
        del self._starts[bisect.bisect_left(self._starts, start)]
        _kept_bytes -= len(_kept.pop((self, start)))


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
