"""The order of a mixture: every batch has each part's share, and no part repeats a row early.

The draws of all epochs form one endless sequence. A binary tree splits any number of them among the
parts, by rounding at each fork, so a part's count is a pure function of the position and stays
within about a row of its share. A part's draws run through one permutation of it after another.

A step's draws are those between two positions, whatever the world size. They are sorted by part and
dealt to the ranks in turn, so that each rank's batch has the shares too.
"""

import heapq
import zlib
from itertools import pairwise

import numpy as np

from fastread.feed.orders import Order
from fastread.feed.permutation import Indices, Key, permute
from fastread.feed.schedule import Schedule
from fastread.readers.boxes import interval_of, offsets_of
from fastread.readers.reader import Mixture

_ONE = 1 << 31  # shares are fixed-point, so that every machine rounds alike


class Mixed(Order):
    """`epoch_draws` is the number of rows in an epoch."""

    def __init__(self, mixture: Mixture, shuffle: bool, epoch_draws: int | None) -> None:
        super().__init__(sum(mixture.lengths))
        self.name = "mixed" if shuffle else "mixed in sequence"
        self.checksum = zlib.crc32(np.array(mixture, "<f4").data)
        self.is_random = shuffle
        self._epoch_draws = self.length if epoch_draws is None else epoch_draws
        self._lengths = np.array(mixture.lengths)
        self._first_rows = offsets_of(self._lengths)
        self._forks = _huffman_forks(mixture.weights)

    def dealt(self, schedule: Schedule, rank: int, steps: range, key: Key) -> Indices:
        seed, epoch = key
        positions = schedule.positions(rank, steps)
        borders = np.array([schedule.position(step) for step in range(steps.start, steps.stop + 1)])
        drawn = self._counts(borders + epoch * self._epoch_draws)

        # A cell is one part's draws in one step.
        sizes = np.diff(drawn, axis=0).ravel()
        firsts = offsets_of(sizes) + borders[0]
        cells = interval_of(positions, firsts)
        step_of, parts = np.divmod(cells, len(self._lengths))
        within = positions - firsts[cells]
        rows = self._rows_of(parts, drawn.ravel()[cells] + within, seed)
        # Interleaved, so that a slice of a batch has the shares too.
        return rows[np.lexsort(((within + 0.5) / sizes[cells], step_of))]

    def _counts(self, draws: Indices) -> Indices:
        """How many of each number of draws fall to each part."""
        parts = len(self._lengths)
        counts = np.empty((parts + len(self._forks), len(draws)), np.int64)
        counts[-1] = draws
        for node, (left, right, share) in reversed(list(enumerate(self._forks, parts))):
            high, low = np.divmod(counts[node], _ONE)
            counts[left] = high * share + (low * share + _ONE // 2) // _ONE
            counts[right] = counts[node] - counts[left]
        return counts[:parts].T

    def _rows_of(self, parts: Indices, draws: Indices, seed: int) -> Indices:
        cycles, rows = np.divmod(draws, self._lengths[parts])
        if self.is_random:
            order = np.lexsort((cycles, parts))
            changes = np.flatnonzero(np.diff(parts[order]) | np.diff(cycles[order])) + 1
            for first, stop in pairwise([0, *changes.tolist(), len(order)]):
                alike = order[first:stop]
                part, cycle = int(parts[alike[0]]), int(cycles[alike[0]])
                rows[alike] = permute(rows[alike], self._lengths[part], (seed, part, cycle))
        return rows + self._first_rows[parts]


def _huffman_forks(weights: tuple[float, ...]) -> list[tuple[int, int, int]]:
    """Each fork's two nodes and the first one's share, the root last. The parts are nodes 0 on.

    In such a tree the share shrinks quickly on the way down, and rounding errors with it.
    """
    heap = sorted((weight, part) for part, weight in enumerate(weights))
    forks: list[tuple[int, int, int]] = []
    while len(heap) > 1:
        (light, left), (heavy, right) = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, (light + heavy, len(weights) + len(forks)))
        forks.append((left, right, round(_ONE * light / (light + heavy)) if light else 0))
    return forks
