"""The exact shuffle: when a unit is decoded, its rows that are due soon are kept."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from fastread import _core
from fastread.feed import cache_shares
from fastread.feed.dry_run import DryRun
from fastread.feed.kept_rows import Delivery, KeptRows, Planned, wait_for
from fastread.feed.payoff import KEPT_SHARE, Payoff
from fastread.feed.permutation import Indices
from fastread.feed.stats import Totals
from fastread.readers.items import Wanted
from fastread.runtime.engine import Engine
from fastread.runtime.resources import allowed_memory
from fastread.runtime.threads import Task

#: The batches from a step of the pass on, or None if they can't be known.
Upcoming = Callable[[int], Iterator[Any] | None]

# The payoff is judged from this many batches, or from a few that have this many items.
_SAMPLE_BATCHES, _LEAST_SAMPLE_BATCHES, _SAMPLE_ITEMS = 32, 4, 8192
# Planning anew costs a scan, which a share that has grown by less than this is not worth.
_GROWTH_WORTH_A_SCAN = 1.5
# While the plan is short of a period, it grows by a batch for so many bytes that a thread decodes.
# That adds at most half to the first batch under a quick codec, and later ones can do more.
_BYTES_A_BATCH_PLANNED_FIRST, _BYTES_A_BATCH_PLANNED = 512 << 10, 64 << 10
_LEAST_BATCHES_PLANNED = 8
_HORIZON_GROWTH = 4
# One batch lacks two units and the next none, so reads start this early to keep the threads busy.
_LEAD_BATCHES = 2
# A pass in order comes back only to the unit that it is in, and the batches in flight to the next.
_UNITS_WANTED_IN_ORDER = 2


class _Foreseen(NamedTuple):
    checksum: int
    wanted: list[Wanted]


class Lookahead:
    """One pass's. Batches are started by one thread at a time, in order."""

    def __init__(
        self,
        dry_run: DryRun,
        engine: Engine,
        upcoming: Upcoming,
        totals: Totals,
        prefetch: int,
        in_order: bool,
        previous: "Lookahead | None",
    ) -> None:
        self.engine = engine
        self.is_idle = False  # its pass has ended, and it holds rows only for the next
        #: The most that it could use, in kept rows or in cached chunks.
        self.wanted_bytes = sum(
            min(units.nbytes, _UNITS_WANTED_IN_ORDER * units.most_bytes if in_order else math.inf)
            for units in dry_run.units.values()
        )
        self._dry_run, self._upcoming, self._totals = dry_run, upcoming, totals
        self._in_flight = 1 + max(prefetch, _LEAD_BATCHES)
        self._may_pay = not in_order
        self._plan: _Plan | None = None
        self._step = 0  # the one that is expected
        if previous:
            self._plan, previous._plan, previous.wanted_bytes = previous._plan, None, 0
        cache_shares.join(self)

    @property
    def held_bytes(self) -> int:
        return plan.memory if (plan := self._plan) else 0

    def drop(self) -> None:
        """Lets go of `held_bytes`. Any thread may call it."""
        self._plan = None

    def start(self, step: int, indices: Indices) -> Delivery | None:
        """Starts to read what the batch lacks. None if it is to be read as any other."""
        is_next, self._step = step == self._step, step + 1
        if not self._may_pay:
            if step == 1:  # a lone batch takes nobody's rows away
                cache_shares.make_room(self.engine)
            return None
        plan = self._plan
        if not (plan and is_next and self._is_current(plan) and plan.is_next(indices)):
            plan = self._plan = None  # freed before the next takes its memory
            plan = self._plan = self._new_plan(step)
            if not (plan and plan.is_next(indices)):
                self._plan, self._may_pay = None, False
                return None
        if step == 0:
            cache_shares.make_room(self.engine)
        delivery = plan.start()
        self._totals.kept_bytes = max(self._totals.kept_bytes, plan.kept.nbytes)
        return delivery

    def _is_current(self, plan: "_Plan") -> bool:
        share = cache_shares.share_of(self)
        return plan.pid == os.getpid() and share < _GROWTH_WORTH_A_SCAN * plan.share

    def _new_plan(self, step: int) -> "_Plan | None":
        share, units = cache_shares.share_of(self), self._dry_run.units.values()
        fits = all(u.are_cached for u in units) and sum(u.nbytes for u in units) <= share
        if fits or not share or (batches := self._upcoming(step)) is None:
            return None
        foreseen = _foreseen(self._dry_run, batches)
        sample = _sample(foreseen)
        payoff = Payoff.of([batch.wanted for batch in sample])
        if not payoff.demands:
            return None
        self.wanted_bytes = payoff.bytes_in_use
        self._totals.cost_with_twice_the_cache = payoff.change_from_doubling(share)
        memory = int(min(share * KEPT_SHARE, payoff.bytes_in_use, allowed_memory() / 2))
        if not payoff.pays(memory, share):
            return None
        cache_shares.make_room(self.engine)
        return _Plan(chain(sample, foreseen), payoff, self.engine, share, memory, self._in_flight)


class _Plan:
    """The batches of the next period, and their kept rows. Dropping it ends its reads."""

    def __init__(
        self,
        batches: Iterator[_Foreseen],
        payoff: Payoff,
        engine: Engine,
        share: float,
        memory: int,
        in_flight: int,
    ) -> None:
        self.share, self.memory, self.pid = share, memory, os.getpid()
        self._loan = _core.CacheLoan(engine._core, memory)
        self._period = period = payoff.period(memory)
        # The batches in flight are no part of the budget, here as elsewhere.
        limit = int(payoff.pool_bytes(memory) + in_flight * payoff.batch_bytes)
        pages = math.ceil((limit + in_flight * payoff.batch_bytes) / payoff.page_bytes) + period
        self.kept = KeptRows(period, limit, payoff.page_bytes, pages)
        self._batches, self._left_out = batches, payoff.left_out
        self._planned: deque[tuple[int, list[Planned]]] = deque()
        self._started = 0
        self._reads: list[Task[None]] = []
        self._awaited: deque[list[Task[None]]] = deque()  # by the first of `_planned`
        self._thread_bytes = int(payoff.cost(1) / engine.threads)
        self._horizon = min(payoff.first_horizon, period)
        self._extend(_SAMPLE_BATCHES)

    def is_next(self, indices: Indices) -> bool:
        if not self._started:
            self._extend(self._thread_bytes // _BYTES_A_BATCH_PLANNED_FIRST)
        elif self._started > _LEAD_BATCHES:  # the ones between start before the first is delivered
            self._extend(max(self._thread_bytes // _BYTES_A_BATCH_PLANNED, _LEAST_BATCHES_PLANNED))
        else:
            self._extend(1)
        return bool(self._planned) and self._planned[0][0] == _checksum(indices)

    def start(self) -> Delivery:
        lead = min(self._started // 2, _LEAD_BATCHES)  # nothing competes with the first batch
        for _, requests in islice(self._planned, len(self._awaited), 1 + lead):
            self._claim(requests)
        self._started += 1
        _, requests = self._planned.popleft()
        return Delivery(self.kept, self._started - 1, requests, self._awaited.popleft())

    def _claim(self, requests: list[Planned]) -> None:
        self._reads = [read for read in self._reads if not read.done()]
        if read := self.kept.claim(requests, math.ceil(self._horizon)):
            if self._started == 1:  # it starts with the first, which nothing should hold up
                read = partial(_after, self._reads.copy(), read)
            self._reads.append(Task(read, owner=self).start())
        self._awaited.append(self._reads)
        if self._started:
            self._horizon = min(_HORIZON_GROWTH * self._horizon, self._period)

    def _extend(self, most: int) -> None:
        lacking = self._period + _LEAD_BATCHES - len(self._planned)
        for batch in islice(self._batches, min(most, lacking)):
            wanted = [each for each in batch.wanted if each.kind not in self._left_out]
            self._planned.append((batch.checksum, self.kept.plan(wanted)))


def _after(reads: list[Task[None]], read: Callable[[], None]) -> None:
    wait_for(reads)
    read()


def _foreseen(dry_run: DryRun, batches: Iterator[Any]) -> Iterator[_Foreseen]:
    try:
        for indices in batches:
            yield _Foreseen(_checksum(indices), dry_run.wanted_by(indices))
    except (TypeError, ValueError, OverflowError):
        return  # not a batch: the sampler's pass says so when it gets there


def _sample(batches: Iterator[_Foreseen]) -> list[_Foreseen]:
    sample, items = [], 0
    for batch in islice(batches, _SAMPLE_BATCHES):
        sample.append(batch)
        items += max((len(each.starts) for each in batch.wanted), default=0)
        if items >= _SAMPLE_ITEMS and len(sample) >= _LEAST_SAMPLE_BATCHES:
            break
    return sample


def _checksum(indices: Any) -> int:
    return hash(np.asarray(indices, np.int64).tobytes())
