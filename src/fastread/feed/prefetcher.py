"""One pass of a loader: delivers its batches in order, and starts another for each."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, NoReturn

from fastread.feed.dry_run import DryRun
from fastread.feed.epochs import Pass
from fastread.feed.given_batches import GivenBatches
from fastread.feed.lookahead import Lookahead
from fastread.feed.permutation import Indices, Key
from fastread.feed.sampler import Sampler
from fastread.feed.stalls import Timeouts
from fastread.feed.stats import Stages, Totals
from fastread.feed.submitter import Handle, Submitter
from fastread.feed.upcoming import is_in_order, upcoming
from fastread.runtime.threads import Task
from fastread.sources.source import Source

# A long step cools the processor's caches, and starting a batch then takes some 150 µs, twice as
# long as waking a thread to do it. After a shorter step than this, it is the other way round.
_LONG_STEP_SECONDS = 1e-3


@dataclass(frozen=True)
class Feed:
    """What all passes of a loader share."""

    sampler: Sampler | GivenBatches
    submitter: Submitter
    timeouts: Timeouts
    totals: Totals
    prefetch: int
    with_indices: bool
    #: Of the pass that has ended, with the rows that it kept for the next.
    idle: list[Lookahead] = field(default_factory=list)


class Prefetcher(Iterator[Any]):
    """Belongs to the consumer's thread. Dropping it cancels what is in flight.

    An error cancels that too, but the pass can go on: after a failed batch with the next one, and
    after a timeout with the same one.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._drawn: deque[Indices] = deque()  # from the sampler, and not yet delivered
        self._in_flight: deque[tuple[Handle, Stages]] = deque()  # the first of those
        self._starting: Task[tuple[Handle, Stages]] | None = None  # the one after them
        self._spent: list[Handle] = []  # delivered, and freed by whoever starts the next
        self._step = 0  # the number, in this pass, of the first
        self._sampler_errors: list[Exception] = []  # due after the batches that were drawn
        self._returned_at: float | None = None
        self._lookahead: Lookahead | None = None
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
        self._closed, self._starting = True, None
        self._cancel()
        self._lookahead = None

    def hand_over(self, feed: Feed) -> None:
        """Leaves the kept rows to the next pass of `feed`."""
        lookahead, self._lookahead = self._lookahead, None
        if lookahead and lookahead.held_bytes:
            lookahead.is_idle = True
            feed.idle[:] = [lookahead]

    @cached_property
    def _pass(self) -> Pass:
        # Begun on first use, so that an iterator that yields nothing uses up no epoch.
        self._feed.totals.begin_pass()
        current = self._feed.sampler._epochs.begin()
        self._lookahead = _look_ahead(self._feed, current)
        return current

    @cached_property
    def _key(self) -> Callable[[int], Key]:
        return partial(self._feed.sampler._batch_key, self._pass)

    @cached_property
    def _batches(self) -> Iterator[Indices]:
        return self._feed.sampler._batches(self._pass)

    def _next(self, after_long_step: bool) -> Any:
        feed = self._feed
        if starting := self._starting:
            if not starting.done():
                feed.timeouts.wait(starting, None, self._step)
            self._starting = None
            if not starting.cancelled():
                self._in_flight.append(starting.result())
        if not self._in_flight:
            self._fill(max(feed.prefetch, 1))
            if not self._in_flight:
                self._end()
        if not (ready := self._in_flight[0][0].done()):
            self._wait(*self._in_flight[0])
        indices, (handle, stages) = self._drawn.popleft(), self._in_flight.popleft()
        self._step += 1
        try:
            batch = handle.result()
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the source or the transform raised StopIteration") from error
        finally:
            self._spent.append(handle)
            del handle  # an error's traceback holds this frame: a cycle would keep the buffers
        self._fill(feed.prefetch, ready and after_long_step and feed.submitter.is_thread_safe)
        self._pass.delivered = self._step
        feed.totals.add_batch(len(indices), stages)
        return (indices, batch) if feed.with_indices else batch

    def _wait(self, handle: Handle, stages: Stages) -> None:
        began = time.perf_counter()
        try:
            self._feed.timeouts.wait(handle, stages, self._step)
        finally:
            self._feed.totals.add_wait(began, stages)

    def _fill(self, count: int, in_background: bool = False) -> None:
        """Starts batches until `count` are in flight, or the sampler ends."""
        feed, drawn, in_flight = self._feed, self._drawn, self._in_flight
        try:
            drawn.extend(islice(self._batches, max(count - len(drawn), 0)))
        except Exception as error:
            self._sampler_errors.append(error)
        for place in range(len(in_flight), min(count, len(drawn))):
            batch = drawn[place], self._key, self._step + place, self._lookahead
            start = partial(_start, feed.submitter, self._spent, *batch)
            if in_background and place == count - 1:
                self._starting = Task(start).start()
                return
            in_flight.append(start(owner=self))
        self._spent.clear()

    def _end(self) -> NoReturn:
        self._closed = True
        self.hand_over(self._feed)
        if self._sampler_errors:
            raise self._sampler_errors.pop()
        self._feed.sampler._epochs.finish(self._pass)
        raise StopIteration

    def _cancel(self) -> None:
        """Keeps the indices, so that the same batches are started again if the pass goes on."""
        if self._starting:  # kept, so that the allocator is never called twice at once
            self._starting.cancel()
        self._spent.clear()
        while self._in_flight:
            self._in_flight.pop()[0].cancel()
        if self._lookahead:
            self._lookahead.drop()


def _start(
    submitter: Submitter,
    spent: list[Handle],
    indices: Indices,
    key: Callable[[int], Key],
    step: int,
    lookahead: Lookahead | None,
    owner: object = None,
) -> tuple[Handle, Stages]:
    """Not a method, since a task that held the prefetcher would keep it from being dropped."""
    spent.clear()
    return submitter.submit(indices, key, step, lookahead, owner)


def _look_ahead(feed: Feed, current: Pass) -> Lookahead | None:
    """None if no rows of the source share a unit."""
    source = feed.submitter.source
    if not (isinstance(source, Source) and (dry_run := DryRun(source)).units):
        return None
    feed.totals.chunks = sum(units.decodes for units in dry_run.units.values())
    return Lookahead(
        dry_run,
        source._engine,
        partial(upcoming, feed.sampler, current),
        feed.totals,
        in_flight=feed.prefetch + 1,
        in_order=is_in_order(feed.sampler),
        previous=feed.idle.pop() if feed.idle else None,
    )
