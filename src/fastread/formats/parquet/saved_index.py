"""Keeps in the cache folder what the core learns of a column's pages: one entry for each file."""

import contextlib
from collections.abc import Sequence

import numpy as np

from fastread import _core
from fastread.formats.parquet.leaves import Leaf
from fastread.readers.batch import Batch, Indices
from fastread.runtime.threads import parallel_map
from fastread.store import cache_folder

_KIND, _VERSION = "pages", 2
# A smaller column is indexed in one read, and its entry's manifest alone would be 2% of it.
_FEWEST_STORED_BYTES = 32 << 10
# An index is saved whole each time that it has grown by this much, so five times over in all.
_GROWTH = 1.25
# They mostly wait for the disk.
_THREADS = 8


class SavedIndex:
    """An index only saves time, so a cache folder that can't be used is no error."""

    def __init__(
        self, leaves: Sequence[Leaf], shards: Sequence[_core.ColumnShard], row_entries: int
    ) -> None:
        self._leaves, self._shards, self._row_entries = leaves, shards, row_entries
        self._ends = np.cumsum([leaf.footer.rows for leaf in leaves])
        sizes = [leaf.chunks["stored_bytes"].sum() for leaf in leaves]
        self._unloaded = {n for n, size in enumerate(sizes) if size >= _FEWEST_STORED_BYTES}
        #: The progress of each index that is in use and not complete, as it was last saved.
        self._growing: dict[int, int] = {}

    def load(self, batch: Batch, rows: Indices) -> None:
        """For the files that hold `rows`, unless that was done before. The batch saves them."""
        if self._unloaded:
            wanted = np.searchsorted(self._ends, rows, side="right").tolist()
            for number in self._unloaded.intersection(wanted):
                self._merge(number)
                self._note_saved(number, self._shards[number].progress())
                self._unloaded.discard(number)
        if self._growing:
            batch.then(self.save)

    def save(self, growth: float = _GROWTH) -> None:
        """Those that are complete, or have grown by more than that factor."""
        due = [
            number
            for number, saved in list(self._growing.items())
            if self._shards[number].progress() > growth * saved
            or self._shards[number].is_complete()
        ]
        if due:
            list(parallel_map(self._save, due, _THREADS))

    def _save(self, number: int) -> None:
        shard, blob = self._shards[number], self._leaves[number].footer.blob
        self._merge(number)  # another process may have added to it
        self._note_saved(number, shard.progress())
        with contextlib.suppress(OSError):
            cache_folder.cached(
                _KIND, blob, self._key(number), lambda file: file.write(shard.save()), anew=True
            )

    def _merge(self, number: int) -> None:
        with contextlib.suppress(OSError):
            if path := cache_folder.find(
                _KIND, self._leaves[number].footer.blob, self._key(number)
            ):
                self._shards[number].load(path.read_bytes())

    def _note_saved(self, number: int, progress: int) -> None:
        self._growing[number] = progress
        if self._shards[number].is_complete():
            self._growing.pop(number, None)

    def _key(self, number: int) -> str:
        leaf = self._leaves[number]
        return f"column {leaf.number}, {self._row_entries} a row, version {_VERSION}"
