"""Cuts the positions of an epoch into batches and deals them to the ranks.

In a step each rank gets one batch. Positions are dealt in turn, like cards, and every step but the
last deals each rank equally many. So after any step the positions delivered are exactly those
below one number, and that number is all that another world size or batch size needs to go on.
"""

from dataclasses import dataclass

import numpy as np

from fastread.feed.permutation import Indices


@dataclass(frozen=True)
class Batching:
    batch_size: int
    world_size: int
    drop_last: bool
    even: bool
    pad: bool = False  # repeat rows where even counts can't be had otherwise


class Schedule:
    """The steps from position `start` to position `stop`.

    `skipped` counts the positions at the end that are left out because they can't be dealt evenly.
    """

    def __init__(self, start: int, stop: int, batching: Batching) -> None:
        size, ranks = batching.batch_size, batching.world_size
        count = stop - start
        self.skipped = 0
        if batching.drop_last:
            count -= count % (size * ranks)
        elif batching.even and (size == 1 or count < ranks):
            self.skipped = 0 if batching.pad else count % ranks
            count += -count % ranks if batching.pad else -self.skipped

        self._start, self._count, self._size, self._ranks = start, count, size, ranks
        self._stop = stop
        self._steps = -(-count // (size * ranks))
        self._before_last = max(self._steps - 1, 0) * size
        if batching.even and 0 < count - self._before_last * ranks < ranks:
            self._before_last -= size // 2  # or some ranks would end on an empty batch

    def batches(self, rank: int) -> int:
        """How many batches `rank` gets."""
        return self._steps if self.share(rank) > self._before_last else max(self._steps - 1, 0)

    def dealt(self, steps: int) -> int:
        """The most positions that a rank has after this many steps."""
        if steps >= self._steps:
            return self.share(0)
        return min(steps * self._size, self._before_last)

    def position(self, steps: int) -> int:
        """The first position that no rank has after this many steps."""
        return min(self._start + min(self.dealt(steps) * self._ranks, self._count), self._stop)

    def positions(self, rank: int, steps: range) -> Indices:
        """What `rank` gets in these steps."""
        first, stop = self.dealt(steps.start), min(self.dealt(steps.stop), self.share(rank))
        return np.arange(first, stop, dtype=np.int64) * self._ranks + (self._start + rank)

    def share(self, rank: int) -> int:
        """How many positions `rank` gets."""
        return len(range(rank, self._count, self._ranks))
