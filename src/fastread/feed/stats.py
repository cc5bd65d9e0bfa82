"""How long a loader's consumer has waited, and for what."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastread.sources.source import Source

Limit = Literal["storage", "decoding", "transform", "consumer"]

_WAITS_KEPT = 10_000  # the latest, for percentiles
_NEGLIGIBLE_WAIT = 0.1  # of the loop's time: a faster loader could save no more than this

_ADVICE: dict[Limit, str] = {
    "storage": "try a larger prefetch, preload() or a nearer disk",
    "decoding": 'try a larger cache or more threads; for data beyond the cache, shuffle="chunks"',
    "transform": "try a larger prefetch, which runs more at a time",
    "consumer": "the loader keeps up",
}


@dataclass(frozen=True)
class LoaderStats:
    """All passes so far.

    Attributes
    ----------
    batches, rows : int
        Delivered.
    wait_seconds, consumer_seconds : float
        The loop's time inside the loader, and between batches.
    wait_fraction : float
        `wait_seconds` as a share of the two.
    wait_p50, wait_p99 : float
        Seconds waited for a batch, over the latest 10,000.
    read_seconds, decode_seconds : float
        As the source's `stats()` has them, since the first pass began.
    transform_seconds : float
        Summed over threads.
    limit : {"storage", "decoding", "transform", "consumer"}
        What sets the pace. It is the consumer while under a tenth of the time goes to waiting.
    """

    batches: int
    rows: int
    wait_seconds: float
    consumer_seconds: float
    wait_fraction: float
    wait_p50: float
    wait_p99: float
    read_seconds: float
    decode_seconds: float
    transform_seconds: float
    limit: Limit

    def __str__(self) -> str:
        return (
            f"batches {self.batches:,} ({self.rows:,} rows)\n"
            f"waited  {self.wait_seconds:.3f} s, {self.wait_fraction:.1%} of the time; "
            f"p50 {self.wait_p50 * 1e3:.2f} ms, p99 {self.wait_p99 * 1e3:.2f} ms\n"
            f"work    reading {self.read_seconds:.3f} s, decoding {self.decode_seconds:.3f} s, "
            f"transform {self.transform_seconds:.3f} s\n"
            f"limit   {self.limit}: {_ADVICE[self.limit]}"
        )


class Tally:
    """The running sums, which the consumer's thread adds to."""

    def __init__(self, source: Any) -> None:
        self.batches = self.rows = 0
        self.consumer_seconds = self.wait_seconds = 0.0
        self.transform_seconds = self.transform_wait_seconds = 0.0
        self.waits: deque[float] = deque(maxlen=_WAITS_KEPT)
        self._source = source
        self._baseline: tuple[float, float] | None = None

    def begin_pass(self) -> None:
        self._baseline = self._baseline or self._source_seconds()

    def summary(self) -> LoaderStats:
        now = self._source_seconds()
        read, decode = np.subtract(now, self._baseline or now).tolist()
        p50, p99 = np.percentile(list(self.waits) or [0.0], [50, 99]).tolist()
        fraction = self.wait_seconds / (self.wait_seconds + self.consumer_seconds or 1)
        limit: Limit = "decoding" if decode > read else "storage"
        if fraction < _NEGLIGIBLE_WAIT:
            limit = "consumer"
        elif self.transform_wait_seconds > self.wait_seconds / 2:
            limit = "transform"
        return LoaderStats(
            batches=self.batches,
            rows=self.rows,
            wait_seconds=self.wait_seconds,
            consumer_seconds=self.consumer_seconds,
            wait_fraction=fraction,
            wait_p50=p50,
            wait_p99=p99,
            read_seconds=read,
            decode_seconds=decode,
            transform_seconds=self.transform_seconds,
            limit=limit,
        )

    def _source_seconds(self) -> tuple[float, float]:
        if not isinstance(self._source, Source):
            return 0.0, 0.0
        stats = self._source.stats()
        return stats.read_seconds, stats.decode_seconds
