"""Whether keeping rows pays, and for how long they can be kept, judged from the first batches."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np

from fastread.readers.batch import Indices
from fastread.readers.items import Kind, Wanted

#: Of a pass's share. The rest stays with the chunk cache, for `take` and for passes in order.
KEPT_SHARE = 15 / 16
# A unit must be this many times what a batch takes of it, and keeping must save as much work.
_LEAST_GAIN = 2
# The pool's pages are this part of a batch. Each batch leaves half of one empty.
_PAGES_A_BATCH = 32
_LEAST_PAGE_BYTES = 64
# What the books take for each item and its unit, and for each request of a batch.
_ITEM_BYTES, _REQUEST_BYTES = 80, 500
# As in the chunk cache, they count only past an allowance, so that a small budget holds rows.
_FREE_BOOKS_BYTES = 8 << 20
# The kept bytes vary about their mean, and whatever finds no room is decoded once more.
_MEAN_FILL = 0.96
# How much more than its own units a pass's first batch may read.
_FIRST_BATCH_EXTRA = 0.5


@dataclass(frozen=True)
class Demand:
    """What an average batch wants of one kind of item."""

    items: float
    nbytes: float
    units: float
    #: Those of them that the batch before did not want.
    new_units: float
    unit_bytes: float
    #: How many units the batches draw on in all.
    units_in_use: float
    are_cached: bool

    @classmethod
    def of(cls, kind: Kind[Any], requests: Sequence[Wanted], batches: int) -> Self:
        starts = np.concatenate([request.starts for request in requests])
        lengths = np.concatenate([request.lengths for request in requests])
        units, ranks = np.unique(kind.units_of(starts), return_inverse=True)
        # A table of the units that each request wants, as sorted places in it.
        numbers = np.arange(len(requests)).repeat([len(request.starts) for request in requests])
        wanted = np.unique(numbers * len(units) + ranks, return_counts=True)[0]
        return cls(
            items=len(starts) / batches,
            nbytes=float(kind.sizes(lengths).sum()) / batches,
            units=len(wanted) / batches,
            new_units=int(np.isin(wanted - len(units), wanted, invert=True).sum()) / batches,
            unit_bytes=kind.unit_bytes(starts),
            units_in_use=max(min(_distinct_in_all(wanted % len(units)), kind.unit_count), 1),
            are_cached=kind.units.are_cached,
        )

    @property
    def is_wasteful(self) -> bool:
        return self.units * self.unit_bytes >= _LEAST_GAIN * self.nbytes > 0

    def cheap_horizon(self, neighbours: int) -> float:
        """The batches whose rows add little to the first, if units are read with `neighbours`."""
        if neighbours == 1 or self.units_in_use <= (1 + _FIRST_BATCH_EXTRA) * self.units:
            return math.inf
        return _FIRST_BATCH_EXTRA * self.units_in_use / neighbours / self.units

    def reads(self, period: int) -> float:
        """How many units a batch reads, if each is read at most once in `period` batches."""
        missed = max(1 - self.units / self.units_in_use, 0) ** period
        return self.units_in_use * (1 - missed) / period


@dataclass(frozen=True)
class Payoff:
    #: Of the kinds that are worth keeping.
    demands: Mapping[Kind[Any], Demand]
    left_out: frozenset[Kind[Any]]

    @classmethod
    def of(cls, batches: Sequence[Sequence[Wanted]]) -> Self:
        requests = defaultdict(list)
        for request in chain.from_iterable(batches):
            requests[request.kind].append(request)
        demands = {kind: Demand.of(kind, each, len(batches)) for kind, each in requests.items()}
        wasteful = {kind: demand for kind, demand in demands.items() if demand.is_wasteful}
        return cls(wasteful, frozenset(demands.keys() - wasteful.keys()))

    @property
    def batch_bytes(self) -> float:
        return sum(demand.nbytes for demand in self.demands.values())

    @property
    def page_bytes(self) -> int:
        return max(int(self.batch_bytes / _PAGES_A_BATCH), _LEAST_PAGE_BYTES)

    @property
    def bytes_in_use(self) -> float:
        return sum(demand.units_in_use * demand.unit_bytes for demand in self.demands.values())

    @property
    def books_bytes(self) -> float:
        """For each batch that is planned."""
        each = self.demands.values()
        return sum(d.items * _ITEM_BYTES + min(d.items, 1) * _REQUEST_BYTES for d in each)

    def period(self, memory: float) -> int:
        """In batches. On average half of what was kept for a period has been delivered."""
        kept = (self.batch_bytes / _MEAN_FILL + self.page_bytes) / 2
        with_books = (memory + _FREE_BOOKS_BYTES) / (kept + self.books_bytes)
        return max(int(min(memory / kept, with_books)), 1)

    def pool_bytes(self, memory: int) -> float:
        return memory - max(self.period(memory) * self.books_bytes - _FREE_BOOKS_BYTES, 0)

    @property
    def first_horizon(self) -> float:
        """How many batches the first may read for. Units that it takes nothing from cost extra."""
        each = (
            demand.cheap_horizon(kind.units.neighbours) for kind, demand in self.demands.items()
        )
        return max(min(each), 1)

    def cost(self, period: int) -> float:
        """The bytes that a batch decodes or fetches."""
        return sum(demand.reads(period) * demand.unit_bytes for demand in self.demands.values())

    def cost_with_chunk_cache(self, memory: float) -> float:
        cached = [demand for demand in self.demands.values() if demand.are_cached]
        held = min(memory / max(sum(d.units_in_use * d.unit_bytes for d in cached), 1), 1)
        a_batch = sum(demand.units * demand.unit_bytes for demand in cached)
        again = sum((demand.units - demand.new_units) * demand.unit_bytes for demand in cached)
        return self.cost(1) - max(held * a_batch, again if a_batch <= memory else 0)

    def pays(self, memory: int, cache_bytes: float) -> bool:
        return _LEAST_GAIN * self.cost(self.period(memory)) <= self.cost_with_chunk_cache(
            cache_bytes
        )

    def change_from_doubling(self, memory: float) -> float:
        """The factor by which twice the memory would multiply the cost."""
        now, doubled = (
            min(self.cost(self.period(each)), self.cost_with_chunk_cache(each))
            for each in (memory, 2 * memory)
        )
        return max(doubled, 0) / now if now >= 1 else 1


def decodes_an_epoch(rows: int, nbytes: float, cache_bytes: int) -> float:
    """About how often a loader's first epoch decodes each of the tall chunks that hold `nbytes`."""
    if nbytes <= cache_bytes:
        return 1
    if not (memory := cache_bytes * KEPT_SHARE):
        return math.inf
    kept = nbytes / _MEAN_FILL / 2
    return 1 + max(kept / memory, (kept + rows * _ITEM_BYTES) / (memory + _FREE_BOOKS_BYTES))


def _distinct_in_all(sample: Indices) -> float:
    """Chao's estimate of how many values there are, from those that came once and twice."""
    counts = np.bincount(sample)
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    if twice:
        return len(counts) + once**2 / (2 * twice)
    return math.inf if once > 2 else len(counts)  # a scan's first and last come once
