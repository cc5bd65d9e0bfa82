"""One pass of a loader: delivers its batches in order, and starts another for each."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NoReturn

from fastread.feed.given_batches import GivenBatches
from fastread.feed.in_flight import Feed, InFlight, Refill
from fastread.feed.stats import Stages
from fastread.feed.submitter import Handle
from fastread.runtime.threads import Task

# A long step cools the processor's caches, and starting a batch then takes some 150 µs, twice as
# long as waking a thread to do it. After a shorter step than this, it is the other way round.
_LONG_STEP_SECONDS = 1e-3


class Prefetcher(Iterator[Any]):
    """Belongs to the consumer's thread. Dropping it cancels what is in flight.

    An error cancels that too, but the pass can go on: after a failed batch with the next one, and
    after a timeout with the same one.

    After a long step each Python call costs some microseconds, so a ready batch takes few.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._refilling: Task[Refill] | None = None
        self._next_refill: Task[Refill] | None = None  # not yet started
        self._has_cancelled = False  # since `_refilling` began
        self._draws_here = isinstance(feed.sampler, GivenBatches)  # it may be tied to this thread
        self._returned_at: float | None = None
        self._closed = False

    def __next__(self) -> Any:
        if self._closed:
            raise StopIteration
        began, totals = time.perf_counter(), self._feed.totals
        totals.consumer_seconds += (away := began - (self._returned_at or began))
        try:
            return self._next(away > _LONG_STEP_SECONDS)
        except Exception:
            self._cancel()
            raise
        except BaseException:  # Ctrl-C may have struck anywhere, so nothing can go on
            self.close()
            raise
        finally:
            self._returned_at = time.perf_counter()
            if not self._closed:
                totals.wait_seconds += (waited := self._returned_at - began)
                totals.waits.append(waited)

    def close(self) -> None:
        """Ends the pass early, as leaving a ``for`` loop does."""
        self._closed = True
        self._cancel()
        self._refilling = self._next_refill = None
        vars(self).pop("_in_flight", None)

    @cached_property
    def _in_flight(self) -> InFlight:
        # Begun on first use, so that an iterator that yields nothing uses up no epoch.
        return InFlight(self._feed)

    def _next(self, after_long_step: bool) -> Any:
        feed, in_flight = self._feed, self._in_flight
        started = in_flight.started
        if refilling := self._refilling:
            if not refilling.done():
                feed.timeouts.wait(refilling, None, in_flight.step)
            self._refilling = None
            if not self._has_cancelled:
                last, self._next_refill = refilling.result()
                in_flight.spent.append(refilling)
                if last:
                    started.append(last)
                del last  # as `handle` below
            del refilling
        if not started:
            in_flight.fill(max(feed.prefetch, 1), self)
            if not started:
                self._end()
        if not (ready := started[0][0].done()):
            self._wait(*started[0])
        indices, (handle, stages) = in_flight.drawn.popleft(), started.popleft()
        in_flight.step += 1
        try:
            batch = handle.result()
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the source or the transform raised StopIteration") from error
        finally:
            in_flight.spent.append(handle)
            del handle  # an error's traceback holds this frame: a cycle would keep the buffers
        lacks_one = len(started) == feed.prefetch - 1
        if ready and after_long_step and lacks_one and feed.submitter.is_thread_safe:
            if self._draws_here:
                in_flight.draw(feed.prefetch)
            refill, self._next_refill = self._next_refill or Task(in_flight.refill), None
            self._has_cancelled = False
            self._refilling = refill.start()
        else:
            in_flight.fill(feed.prefetch, self)
            if feed.prefetch and not started:  # Lightning never asks past the last batch
                in_flight.go_idle()
        in_flight.current.delivered = in_flight.step
        feed.totals.add_batch(len(indices), stages)
        return (indices, batch) if feed.with_indices else batch

    def _wait(self, handle: Handle, stages: Stages) -> None:
        began = time.perf_counter()
        try:
            self._feed.timeouts.wait(handle, stages, self._in_flight.step)
        finally:
            self._feed.totals.add_wait(began, stages)

    def _end(self) -> NoReturn:
        self._closed = True
        self._in_flight.go_idle()
        if errors := self._in_flight.sampler_errors:
            raise errors.pop()
        self._feed.sampler._epochs.finish(self._in_flight.current)
        raise StopIteration

    def _cancel(self) -> None:
        self._has_cancelled = True  # `_refilling` stays, so no two threads call the allocator
        if in_flight := vars(self).get("_in_flight"):
            in_flight.cancel()
