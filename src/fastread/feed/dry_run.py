"""What a batch will want of the storages.

Views restate requests, so only they can tell. The batch is therefore requested but never started,
with a `Diversion` that notes what reaches the storages.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from fastread.readers.batch import Batch, Indices
from fastread.readers.items import Destination, Diversion, Kind, Wanted
from fastread.readers.reader import Reader
from fastread.readers.units import Keepable, Units
from fastread.sources.indices import as_rows
from fastread.sources.source import Source
from fastread.sources.table import Together


class DryRun:
    def __init__(self, source: Source[Any]) -> None:
        self._reader = source._reader
        found = (reader for reader in self._reader.descendants() if isinstance(reader, Keepable))
        #: Of each reader whose rows share some.
        self.units: dict[object, Units] = {r: units for r in found if (units := r.units)}

    def wanted_by(self, indices: Any) -> list[Wanted]:
        batch = Batch()
        batch.diversion = notes = _Notes()
        with suppress(Exception):  # it is raised again when the batch is due
            rows = as_rows(indices, self._reader.length)
            for column in self._columns:
                column.request(batch, rows)
        batch.forget_steps()
        return [each for each in notes.wanted if each.kind.reader in self.units]

    @cached_property
    def _columns(self) -> list[Reader[Any]]:
        """Not the others, since those in memory would copy their rows."""
        columns = _columns_of(self._reader)
        return [c for c in columns if not self.units.keys().isdisjoint(c.descendants())]


class _Notes(Diversion):
    def __init__(self) -> None:
        self.wanted: list[Wanted] = []

    def take(self, kind: Kind[Any], starts: Indices, lengths: Indices, to: Destination) -> bool:
        if len(starts):
            self.wanted.append(Wanted(kind, starts, lengths))
        return True


def _columns_of(reader: Reader[Any]) -> Iterator[Reader[Any]]:
    if isinstance(reader, Together):
        for base in reader.bases:
            yield from _columns_of(base)
    else:
        yield reader
