"""Rows that were read along with earlier batches, until their own is due.

`csrc/cache/kept_rows.h` says which are kept. Nothing here decides what a batch holds: it gets kept
items only if it asks for the very ones that were planned, and reads all others as it always does.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastread import _core, _ranges
from fastread.readers.batch import Batch, Indices
from fastread.readers.items import Contents, Destination, Diversion, Kind, Wanted
from fastread.readers.ranges import bytes_of
from fastread.runtime.threads import Task, check_cancelled
from fastread.sources.pending import Pending

# A pass's first batch may fill the whole pool. It does so by way of this much at a time.
_READ_BYTES = 8 << 20
_CANCEL_CHECK_SECONDS = 0.05


class Planned(NamedTuple):
    """One request of a batch to come, by the numbers of its items."""

    kind: Kind[Any]
    first: int
    length: int


class KeptRows:
    """The pool and its books. Any thread may call."""

    def __init__(self, period: int, limit_bytes: int, page_bytes: int, pages: int) -> None:
        self._books = _core.KeptRows(period, limit_bytes, page_bytes, pages)
        self._pool = np.empty(pages * page_bytes, np.uint8)  # takes memory only as it is used
        self._lock = threading.Lock()  # for the books
        self._running: set[Pending[None]] = set()
        self._kinds: dict[Kind[Any], tuple[Kind[Any], int]] = {}

    @property
    def nbytes(self) -> int:
        return self._books.nbytes

    def plan(self, batch: Sequence[Wanted]) -> list[Planned]:
        """Adds the next batch."""
        planned = []
        with self._lock:
            self._books.add_batch()
            for kind, starts, lengths in batch:
                kind, number = self._kinds.setdefault(kind, (kind, len(self._kinds)))
                units = kind.units_of(starts) // kind.units.neighbours
                first = self._books.add(number, starts, lengths, kind.sizes(lengths), units)
                planned.append(Planned(kind, first, len(starts)))
        return planned

    def matches(self, planned: Planned, wanted: Wanted) -> bool:
        if (planned.kind, planned.length) != (wanted.kind, len(wanted.starts)):
            return False
        with self._lock:
            return self._books.matches(planned.first, wanted.starts, wanted.lengths)

    def claim(self, requests: Sequence[Planned], horizon: int) -> Callable[[], None] | None:
        """Returns what reads the units that a batch lacks, if it lacks any. That must be called."""
        with self._lock:
            each = [(r.kind, self._books.claim(r.first, r.length, horizon)) for r in requests]
        claims = [(kind, claim) for kind, claim in each if claim.size]
        return partial(self._read, claims) if claims else None

    def copy(self, planned: Planned, to: Destination) -> bool:
        """Says whether all items were kept."""
        sizes = np.empty(planned.length, np.int64)
        with self._lock:
            if not self._books.sizes(planned.first, sizes):
                return False
            outside, in_pool, counts = self._books.locate(planned.first, planned.length)
        _ranges.copy(self._pool, bytes_of(to(sizes)), in_pool, outside, counts)
        return True

    def release(self, batch_number: int) -> None:
        with self._lock:
            self._books.release(batch_number)

    def run(self, batch: Batch) -> None:
        """As `Batch.run`, but it ends once the calling task is cancelled."""
        self._running.add(pending := Pending(batch, lambda: None, ""))
        try:
            while not pending.wait(_CANCEL_CHECK_SECONDS):
                check_cancelled()
            pending.result()
        finally:
            self._running.remove(pending)
            pending.cancel()

    def outstanding(self) -> tuple[int, str]:
        """As `Pending.outstanding`."""
        return max((pending.outstanding() for pending in self._running.copy()), default=(0, ""))

    def _read(self, claims: Sequence[tuple[Kind[Any], Indices]]) -> None:
        for together in _within_read_bytes(claims):
            try:
                batch = Batch()
                batch.submission.cache_nothing()
                results = [kind.read(batch, claim[1], claim[2]) for kind, claim in together]
                self.run(batch)
                for (_, claim), result in zip(together, results, strict=True):
                    self._keep(claim[0], result())
            except Exception:
                check_cancelled()
                # Each batch then reads for itself, so that the error goes to those it belongs to.
                with self._lock:
                    for _, claim in together:
                        self._books.give_up(claim[0])

    def _keep(self, items: Indices, contents: Contents) -> None:
        values, sizes = contents
        with self._lock:
            outside, in_pool, counts = self._books.keep(items, sizes)
        _ranges.copy(bytes_of(values), self._pool, outside, in_pool, counts)


class Delivery(Diversion):
    """Serves one batch from the kept rows, once the `reads` that may hold some have ended."""

    def __init__(
        self, kept: KeptRows, number: int, planned: list[Planned], reads: Sequence[Task[None]]
    ) -> None:
        self.kept, self._number, self._planned, self._reads = kept, number, planned, reads
        self._taken: list[tuple[Planned, Wanted, Destination]] = []

    def take(self, kind: Kind[Any], starts: Indices, lengths: Indices, to: Destination) -> bool:
        wanted = Wanted(kind, starts, lengths)
        if not (self._planned and self.kept.matches(self._planned[0], wanted)):
            return False
        planned = self._planned.pop(0)
        self._taken.append((planned, wanted._replace(kind=planned.kind), to))
        return True

    def finish(self) -> None:
        """The batch's first step."""
        wait_for(self._reads)
        taken, self._taken = self._taken, []
        unchanged = _are_unchanged([wanted for _, wanted, _ in taken])
        missing = [(w, to) for p, w, to in taken if not (unchanged and self.kept.copy(p, to))]
        self.kept.release(self._number)
        if missing:
            batch = Batch()
            results = [kind.read(batch, starts, lengths) for (kind, starts, lengths), _ in missing]
            self.kept.run(batch)
            for (_, to), result in zip(missing, results, strict=True):
                values, sizes = result()
                bytes_of(to(sizes))[:] = bytes_of(values)


def wait_for(reads: Sequence[Task[None]]) -> None:
    for read in reads:
        while not read.wait(_CANCEL_CHECK_SECONDS):
            check_cancelled()


def _are_unchanged(requests: Sequence[Wanted]) -> bool:
    batch = Batch()
    try:
        for kind, starts, _ in requests:
            kind.reader.verify(batch, kind.rows_of(starts))
        batch.run()
    except (OSError, ValueError):  # reading says which rows are lost, if any are
        return False
    return True


def _within_read_bytes(
    claims: Sequence[tuple[Kind[Any], Indices]],
) -> Iterator[list[tuple[Kind[Any], Indices]]]:
    """The claims in lots of about `_READ_BYTES`, cut only between units."""
    together, total = [], 0
    for kind, claim in claims:
        *_, sizes, units = claim
        cuts: list[int] = []
        if (size := int(sizes.sum())) > _READ_BYTES:
            marks = np.cumsum(sizes).searchsorted(np.arange(_READ_BYTES, size, _READ_BYTES))
            cuts = units.searchsorted(units[marks], side="right").tolist()
        for first, stop in pairwise(sorted({0, *cuts, len(units)})):
            together.append((kind, claim[:, first:stop]))
            total += int(sizes[first:stop].sum())
            if total >= _READ_BYTES:
                yield together
                together, total = [], 0
    if together:
        yield together
