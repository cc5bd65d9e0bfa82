"""The batches of one pass that have been drawn from the sampler, and not yet delivered."""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from fastread.feed.dry_run import DryRun
from fastread.feed.given_batches import GivenBatches
from fastread.feed.lookahead import Lookahead
from fastread.feed.permutation import Indices
from fastread.feed.sampler import Sampler
from fastread.feed.stalls import Timeouts
from fastread.feed.stats import Stages, Totals
from fastread.feed.submitter import Handle, Submitter
from fastread.feed.upcoming import is_in_order, upcoming
from fastread.runtime.threads import Task
from fastread.sources.source import Source

Started = tuple[Handle, Stages]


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


class Refill(NamedTuple):
    #: None once the sampler has ended.
    batch: Started | None
    #: For the next step. Making it here spares the consumer that too.
    successor: "Task[Refill]"


class InFlight:
    """Begins a pass. While `refill` runs on another thread, only `cancel` may be called."""

    def __init__(self, feed: Feed) -> None:
        feed.totals.begin_pass()
        self.current = current = feed.sampler._epochs.begin()
        self.drawn: deque[Indices] = deque()
        self.started: deque[Started] = deque()  # the first of those
        self.step = 0  # the number, in this pass, of the first
        self.spent: list[object] = []  # freed by whoever starts the next
        self.sampler_errors: list[Exception] = []  # due after the batches that were drawn
        self._feed = feed
        self._batches = feed.sampler._batches(current)
        self._key = partial(feed.sampler._batch_key, current)
        self.lookahead = self._look_ahead()

    def draw(self, count: int) -> None:
        """Until `count` batches are here, or the sampler ends."""
        try:
            self.drawn.extend(islice(self._batches, max(count - len(self.drawn), 0)))
        except Exception as error:
            self.sampler_errors.append(error)

    def fill(self, count: int, owner: object) -> None:
        """Starts batches until `count` are in flight, or the sampler ends."""
        self.spent.clear()
        self.draw(count)
        for place in range(len(self.started), min(count, len(self.drawn))):
            self.started.append(self._start(place, owner))

    def cancel(self) -> None:
        """Keeps the indices, so that the same batches are started again if the pass goes on."""
        self.spent.clear()
        while self.started:
            self.started.pop()[0].cancel()
        if self.lookahead:
            self.lookahead.drop()

    def go_idle(self) -> None:
        """Leaves the kept rows to the next pass, once all batches have been delivered."""
        lookahead, self.lookahead = self.lookahead, None
        if lookahead and lookahead.held_bytes:
            lookahead.is_idle = True
            self._feed.idle[:] = [lookahead]

    def refill(self) -> Refill:
        """Starts the last of `prefetch` batches. A user's sampler must have been drawn from."""
        self.spent.clear()
        feed = self._feed
        if isinstance(feed.sampler, Sampler):
            self.draw(feed.prefetch)
        batch = self._start(feed.prefetch - 1, None) if len(self.drawn) == feed.prefetch else None
        return Refill(batch, Task(self.refill))

    def _start(self, place: int, owner: object) -> Started:
        submit, step = self._feed.submitter.submit, self.step + place
        return submit(self.drawn[place], self._key, step, self.lookahead, owner)

    def _look_ahead(self) -> Lookahead | None:
        """None if no rows of the source share a unit."""
        feed, source = self._feed, self._feed.submitter.source
        if not (isinstance(source, Source) and (dry_run := DryRun(source)).units):
            return None
        feed.totals.chunks = sum(units.decodes for units in dry_run.units.values())
        return Lookahead(
            dry_run,
            source._engine,
            partial(upcoming, feed.sampler, self.current),
            feed.totals,
            prefetch=feed.prefetch,
            in_order=is_in_order(feed.sampler),
            previous=feed.idle.pop() if feed.idle else None,
        )
