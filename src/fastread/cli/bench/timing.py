"""Times one reader's random batches, in a bounded time however slow it is."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Literal, TypeAlias

import numpy as np

from fastread.readers.batch import Indices

State: TypeAlias = Literal["cold", "warm", "cached"]
Read: TypeAlias = Callable[[Indices], object]
Opener: TypeAlias = Callable[[], AbstractContextManager[Read]]

# For each reader in each state. There are at most ten such, so that the command stays under 30 s.
_SECONDS = 1.0
_MOST_BATCHES = 500
# A batch that would take longer is timed on fewer rows, and scaled up.
_LONGEST_BATCH_SECONDS = 1.5
_GROWTH = 4
# A reader that has fetched more of the rows than this share no longer finds them cold.
_COLD_SHARE = 0.1
_MOST_COLD_ROUNDS = 30


@dataclass
class Timing:
    reader: str
    state: State
    #: How many rows a timed batch had.
    rows: int = 0
    #: Each batch's time, scaled up to the whole batch size.
    seconds: list[float] = field(default_factory=list)
    #: When each began, by `time.perf_counter`.
    starts: list[float] = field(default_factory=list)
    reads_by_path: Counter[str] = field(default_factory=Counter)

    @property
    def p50(self) -> float:
        return float(np.median(self.seconds))

    @property
    def p99(self) -> float:
        return float(np.percentile(self.seconds, 99))

    @property
    def io_path(self) -> str | None:
        """The one that made most reads."""
        return next((path for path, _ in self.reads_by_path.most_common(1)), None)


class Stopwatch:
    """Draws batches of `batch_size` rows from `length`, and times readers on them."""

    def __init__(self, length: int, batch_size: int) -> None:
        self._length, self._batch_size = length, batch_size
        self._generator = np.random.default_rng(0)

    def cold(self, timing: Timing, opener: Opener, evict: Callable[[], None], sharing: int) -> None:
        """Each round evicts and opens anew. Reading one row fetches `sharing` of them."""
        deadline = time.perf_counter() + _SECONDS
        with opener() as read:
            evict()
            timing.rows = self._rows_in_time(read)
        batches = max(1, int(_COLD_SHARE * self._length / (sharing * timing.rows)))
        for _ in range(_MOST_COLD_ROUNDS):
            with opener() as read:
                evict()  # after opening, which may read ahead
                for _ in range(batches):
                    self._time(timing, read, self._draw(timing.rows))
                    if time.perf_counter() > deadline or len(timing.seconds) == _MOST_BATCHES:
                        return

    def rehearse(self, timing: Timing, read: Read, most_rows: int) -> list[Indices]:
        """Reads some batches once. Only those are warm, so the data may exceed the memory."""
        deadline = time.perf_counter() + _SECONDS / 2
        timing.rows = min(self._rows_in_time(read), most_rows)
        batches: list[Indices] = []
        while len(batches) < min(_MOST_BATCHES, most_rows // timing.rows):
            batches.append(self._draw(timing.rows))
            read(batches[-1])
            if time.perf_counter() > deadline:
                break
        if time.perf_counter() < deadline + _SECONDS / 2:
            for batch in batches:  # again, since a mapping is slow to touch at first
                read(batch)
        return batches

    def replay(self, timing: Timing, read: Read, batches: list[Indices]) -> None:
        deadline = time.perf_counter() + _SECONDS / 2
        for batch in cycle(batches):
            self._time(timing, read, batch)
            if time.perf_counter() > deadline or len(timing.seconds) == _MOST_BATCHES:
                return

    def _rows_in_time(self, read: Read) -> int:
        """The batch size, or less if that would take too long."""
        rows, before = 1, 0.0
        while rows < self._batch_size:
            start = time.perf_counter()
            read(self._draw(rows))
            more = min(self._batch_size, _GROWTH * rows)
            seconds = time.perf_counter() - start
            # Rows that share their chunks cost less together, which scaling up would hide.
            growth = min(more / rows, max(2, seconds / before)) if before else more / rows
            if seconds * growth > _LONGEST_BATCH_SECONDS:
                break
            rows, before = more, seconds
        return rows

    def _draw(self, rows: int) -> Indices:
        return self._generator.integers(self._length, size=rows)

    def _time(self, timing: Timing, read: Read, rows: Indices) -> None:
        start = time.perf_counter()
        read(rows)
        timing.seconds.append((time.perf_counter() - start) * self._batch_size / len(rows))
        timing.starts.append(start)
