"""How long a loader's consumer has waited, and for what."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastread.sources.source import Source

Limit = Literal["storage", "decoding", "transform", "python", "consumer"]

_WAITS_KEPT = 10_000  # the latest, for percentiles
_NEGLIGIBLE_WAIT = 0.1  # of the loop's time: a faster loader could save no more than this
# Waits this short are for threads to wake, whatever the storage: nine in ten of them, and their
# mean, which the scheduler of a busy machine raises.
_HAND_OFF_P90_SECONDS, _HAND_OFF_MEAN_SECONDS = 3e-4, 2e-3
# A fallback reads and decodes in turn. Storage is to blame where the processor is busy for less
# than this share of that time; the margin is for a machine whose cores are all taken.
_LEAST_FALLBACK_CPU_SHARE = 0.2

_ADVICE: dict[Limit, str] = {
    "storage": "try a larger prefetch, preload() or a nearer disk",
    "decoding": "try a larger cache or more threads",
    "transform": "try a larger prefetch, which runs more at a time",
    "python": "Python's own work for each batch sets the pace; try larger batches",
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
    limit : {"storage", "decoding", "transform", "python", "consumer"}
        What sets the pace. It is the consumer while under a tenth of the time goes to waiting.
    fallback_reason : str or None
        Why the core does not read the source, if it does not.
    decodes_per_chunk : float or None
        How often an average chunk of the files was decoded in a pass, if rows share chunks.
    decodes_with_twice_the_cache : float or None
        An estimate of the same with twice the `cache_bytes`, where shuffled data does not fit.
    kept_bytes : int
        The most that was held at once in rows that were due soon; 0 if none were kept.
    fallback_library : str or None
        What reads the source in that case, such as "h5py" or "pyarrow".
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
    fallback_reason: str | None = None
    decodes_per_chunk: float | None = None
    decodes_with_twice_the_cache: float | None = None
    kept_bytes: int = 0
    fallback_library: str | None = None

    def __str__(self) -> str:
        advice = _ADVICE[self.limit]
        if self.limit == "decoding" and self.fallback_reason:
            reason = self.fallback_reason
            advice = f"h5py does it on one thread ({reason}); try fastread repack"
            if self.fallback_library not in (None, "h5py"):
                advice = f"{self.fallback_library} does it, which is slower ({reason})"
        return (
            f"batches {self.batches:,} ({self.rows:,} rows)\n"
            f"waited  {self.wait_seconds:.3f} s, {self.wait_fraction:.1%} of the time; "
            f"p50 {self.wait_p50 * 1e3:.2f} ms, p99 {self.wait_p99 * 1e3:.2f} ms\n"
            f"work    reading {self.read_seconds:.3f} s, decoding {self.decode_seconds:.3f} s, "
            f"transform {self.transform_seconds:.3f} s\n"
            f"{self._chunks_line()}"
            f"limit   {self.limit}: {advice}"
        )

    def _chunks_line(self) -> str:
        facts = []
        if self.decodes_per_chunk is not None:
            facts.append(f"each decoded {self.decodes_per_chunk:.1f} times a pass")
        if self.decodes_with_twice_the_cache is not None:
            facts.append(
                f"about {self.decodes_with_twice_the_cache:.1f} with twice the cache_bytes"
            )
        if self.kept_bytes:
            facts.append(f"{self.kept_bytes / 1e6:,.1f} MB of rows kept until due")
        return f"chunks  {'; '.join(facts)}\n" if facts else ""


class Stages:
    """When one batch got past its reads, by `time.perf_counter`. Infinity is not yet, or never."""

    steps_began = transform_began = transform_ended = math.inf
    #: As `Pending.outstanding`, for the reads that bring its rows along with later batches'.
    outstanding: Callable[[], tuple[int, str]] | None = None

    def begin_steps(self) -> None:
        self.steps_began = time.perf_counter()


class Totals:
    """The running sums, which the consumer's thread adds to."""

    def __init__(self, source: Any) -> None:
        self.consumer_seconds = self.wait_seconds = 0.0
        self.waits: deque[float] = deque(maxlen=_WAITS_KEPT)
        #: Set by the pass: the source's chunks if rows share them, and what its lookahead found.
        self.chunks = self.kept_bytes = 0
        self.cost_with_twice_the_cache: float | None = None
        self._passes = self._batches = self._rows = 0
        self._transform_seconds = 0.0
        # Parts of `wait_seconds`. In the rest, the consumer's thread draws and starts batches.
        self._read_wait = self._steps_wait = self._transform_wait = 0.0
        self._source = source
        self._baseline: tuple[float, float, int] | None = None

    def begin_pass(self) -> None:
        self._passes += 1
        self._baseline = self._baseline or self._source_work()

    def add_batch(self, rows: int, stages: Stages) -> None:
        self._batches += 1
        self._rows += rows
        if stages.transform_ended < math.inf:
            self._transform_seconds += stages.transform_ended - stages.transform_began

    def add_wait(self, began: float, stages: Stages) -> None:
        """Divides a wait that has just ended among the stages that the batch was in."""
        now = time.perf_counter()
        transform = max(began, min(stages.transform_began, now))
        steps = max(began, min(stages.steps_began, transform))
        self._read_wait += steps - began
        self._steps_wait += transform - steps
        self._transform_wait += max(min(stages.transform_ended, now) - transform, 0)

    def summary(self) -> LoaderStats:
        now = self._source_work()
        read, decode, decodes = np.subtract(now, self._baseline or now).tolist()
        p50, p90, p99 = np.percentile(list(self.waits) or [0.0], [50, 90, 99]).tolist()
        fraction = self.wait_seconds / (self.wait_seconds + self.consumer_seconds or 1)
        reason = self._source.fallback_reason if isinstance(self._source, Source) else None
        limit: Limit = "consumer"
        if fraction >= _NEGLIGIBLE_WAIT:
            limit = self._limit(read, decode, p90, reason)
        each = decodes / self.chunks / self._passes if self.chunks else None
        with_twice = None
        if each is not None and self.cost_with_twice_the_cache is not None:
            with_twice = min(each, 1) + max(each - 1, 0) * self.cost_with_twice_the_cache
        return LoaderStats(
            batches=self._batches,
            rows=self._rows,
            wait_seconds=self.wait_seconds,
            consumer_seconds=self.consumer_seconds,
            wait_fraction=fraction,
            wait_p50=p50,
            wait_p99=p99,
            read_seconds=read,
            decode_seconds=decode,
            transform_seconds=self._transform_seconds,
            limit=limit,
            fallback_reason=reason,
            fallback_library=self._source._fallback_library if reason else None,
            decodes_per_chunk=each,
            decodes_with_twice_the_cache=with_twice,
            kept_bytes=self.kept_bytes,
        )

    def _limit(self, read: float, decode: float, p90: float, fallback_reason: str | None) -> Limit:
        if self._transform_wait > self.wait_seconds / 2:
            return "transform"
        blocked = self._read_wait + self._steps_wait
        hand_offs = p90 < _HAND_OFF_P90_SECONDS and blocked < self._batches * _HAND_OFF_MEAN_SECONDS
        if hand_offs or blocked < self.wait_seconds / 3:
            return "python"
        if self._read_wait > self._steps_wait:
            return "decoding" if decode > read else "storage"
        if fallback_reason:
            return "decoding" if decode > _LEAST_FALLBACK_CPU_SHARE * (read + decode) else "storage"
        return "decoding" if decode > self._steps_wait / 2 else "python"

    def _source_work(self) -> tuple[float, float, int]:
        if not isinstance(self._source, Source):
            return 0.0, 0.0, 0
        stats = self._source.stats()
        return stats.read_seconds, stats.decode_seconds, stats.chunks_decoded
