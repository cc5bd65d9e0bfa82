"""An order that decodes each chunk about once an epoch, for compressed data beyond the cache.

The chunks are shuffled and laid end to end; a *slot* is a row's place among them. Each rank owns
one range of the slots, so only a chunk that straddles two ranks' shares is decoded twice. A share
is cut between chunks into windows that fit the cache, and the slots of a window are shuffled.

Patches, and rows that straddle a border, reach into the chunks that follow their own. Shuffled
singly, a chunk would be decoded for itself and again for each chunk that reaches it. So neighbours
are shuffled as a *group*, which stands in for a chunk above, and only what lies past a group's end
is decoded again.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastread.feed.orders import Shuffled, groups_of_equal
from fastread.feed.permutation import Indices, Key, permute
from fastread.feed.schedule import Batching
from fastread.readers.boxes import interval_of, offsets_of
from fastread.readers.locality import DECODES_PER_REPEAT
from fastread.readers.reader import Reader
from fastread.runtime.warn import warn
from fastread.sources.source import Source

_CACHE_SHARE = 15 / 16  # the rest is for the cache's bookkeeping and for narrower columns' chunks


@dataclass(frozen=True)
class _Share:
    """One rank's slots in one cycle through the source."""

    key: Key
    rank: int
    group_slots: Indices  # each group's first slot, then the number of slots
    group_rows: Indices  # where it begins in the source
    window_slots: Indices  # where each of the rank's windows begins, then where the last ends


class ChunkShuffled(Shuffled):
    """`starts` are the chunks' first rows, ascending from 0. `window` and `reach` count chunks."""

    name = "chunks"

    def __init__(
        self, length: int, starts: Indices, reach: int, window: int, world_size: int
    ) -> None:
        super().__init__(length)
        self.starts, self.reach, self.window, self.world_size = starts, reach, window, world_size
        # From what a state keeps alone, so that resuming finds the same groups. They are just long
        # enough to keep repeats rare, since longer ones would mix fewer places.
        groups = max(window // (DECODES_PER_REPEAT * reach + reach), 1) if reach else window
        chunks_per_group = max(window // groups - reach, 1)
        self._group_starts = starts[::chunks_per_group]
        self._groups_per_window = groups if window < len(starts) else len(self._group_starts)
        self._latest: _Share | None = None

    def resumed(self, reach: int, window: int, world_size: int) -> "ChunkShuffled":
        """The order of an epoch that was begun with these, whatever the cache is now."""
        if world_size != self.world_size:
            raise ValueError(
                f'an epoch of shuffle="chunks" that was begun on {world_size} ranks can\'t go on '
                f"with {self.world_size}: resume on {world_size}, or from the end of an epoch"
            )
        return ChunkShuffled(self.length, self.starts, reach, window, world_size)

    def chunks_of(self, rows: Indices) -> Indices:
        return interval_of(rows, self.starts)

    def _cycle(self, positions: Indices, key: Key) -> Indices:
        rank = int(positions[0]) % self.world_size
        share = self._latest
        if share is None or (share.key, share.rank) != (key, rank):
            share = self._latest = self._share(key, rank)
        slots: Indices = share.window_slots[0] + positions // self.world_size
        for window, alike in groups_of_equal(interval_of(slots, share.window_slots)):
            first, stop = share.window_slots[window : window + 2].tolist()
            slots[alike] = first + permute(slots[alike] - first, stop - first, (*key, first))
        groups = interval_of(slots, share.group_slots)
        slots += share.group_rows[groups] - share.group_slots[groups]
        return slots

    def _share(self, key: Key, rank: int) -> _Share:
        starts = self._group_starts
        shuffled = permute(np.arange(len(starts)), len(starts), key)
        sizes = np.diff(starts, append=self.length)[shuffled]
        group_slots = offsets_of(sizes)

        share, extra = divmod(self.length, self.world_size)
        first, stop = (owner * share + min(owner, extra) for owner in (rank, rank + 1))
        first_group, last_group = interval_of(np.array([first, stop - 1]), group_slots).tolist()
        owned = last_group + 1 - first_group
        # Windows of equal width, as a narrow last one would mix badly.
        windows = -(-owned // self._groups_per_window)
        cuts = first_group + np.arange(windows + 1) * owned // windows
        window_slots = np.clip(group_slots[cuts], first, stop)
        return _Share(key, rank, group_slots, starts[shuffled], window_slots)


def chunk_shuffled(source: object, batching: Batching, window: int | None) -> ChunkShuffled | None:
    """The order for `source` and its cache; None if a full shuffle decodes no more than it."""
    if not isinstance(source, Source) or not len(source):
        return None
    locality = source._reader.locality()
    if (starts := locality.starts) is None:
        return None
    longest = int(np.diff(starts, append=len(source)).max())
    reach = locality.reach(1)
    if not reach and 2 * len(starts) > len(source) and _has_tall_chunks(source):
        warn(
            f'{source._label}: shuffle="chunks" can\'t help, since few neighbouring rows share a '
            "chunk. If this is a subset, sort its indices."
        )
    if longest == 1 and not reach:
        return None
    budget, chunk_bytes = source._engine.cache_bytes, max(longest * locality.row_bytes, 1)
    if (needed := (1 + reach) * chunk_bytes) > budget and longest > batching.batch_size:
        warn(
            f"{source._label}: the cache of {budget:,} bytes can't hold the {needed:,.0f} that "
            "the rows of one chunk need, so every batch will decode them again. Raise cache_bytes."
        )
    if window is None:
        # Without any cache, a batch still decodes each of its chunks once.
        window = max(int(budget * _CACHE_SHARE / chunk_bytes), batching.batch_size // longest, 1)
    return ChunkShuffled(len(source), starts, reach, min(window, len(starts)), batching.world_size)


def _has_tall_chunks(source: Source[Any]) -> bool:
    stored = (each.locality() for each in source._storages() if isinstance(each, Reader))
    widest = max(stored, key=lambda each: each.row_bytes)
    return widest.starts is not None and any(np.diff(widest.starts, append=widest.length) > 2)
