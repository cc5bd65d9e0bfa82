"""Arrays that the core reads: one layout, or several stacked along the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes
from fastread.readers.layout import Layout
from fastread.readers.locality import Locality
from fastread.readers.outputs import empty
from fastread.readers.reader import ArrayReader, Storage
from fastread.readers.units import Keepable, Units, verify_files
from fastread.runtime.engine import Engine, default_engine


class Stored(ArrayReader, Storage, Keepable):
    """The layouts must agree in dtype and row shape. Their chunks and codecs may differ."""

    def __init__(
        self,
        layouts: Sequence[Layout],
        engine: Engine | None,
        arrays: Sequence[_core.StoredArray] | None = None,
    ) -> None:
        first = layouts[0]
        shape = sum(layout.shape[0] for layout in layouts), *first.shape[1:]
        chunkings = {layout.chunks for layout in layouts if layout.shape[0]} or {first.chunks}
        chunks = chunkings.pop() if len(chunkings) == 1 else None
        ArrayReader.__init__(self, shape, first.dtype, chunks)
        Storage.__init__(self, engine)
        self.layouts = layouts
        self._arrays = arrays or [_array(layout) for layout in layouts]
        self._dataset: _core.Dataset | None = _core.Dataset(self._arrays)
        self._members: Sequence[Stored] = ()

    @classmethod
    def join(cls, members: Sequence["Stored"]) -> Self:
        """Stacks arrays that have one engine, so that the core finds each row's file."""
        for member in members:
            member._open_dataset()
        layouts = [layout for member in members for layout in member.layouts]
        arrays = [array for member in members for array in member._arrays]
        joined = cls(layouts, members[0].engine, arrays)
        joined._members = members
        return joined

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        dataset = self._open_dataset()
        if batch.diversion and batch.diversion.boxes(self, boxes, out):
            return
        request = dataset.boxes(np.ascontiguousarray(boxes.corners), boxes.extent, boxes.step, out)
        batch.submission.add(request, *batch.account(self.engine, self.counters))

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        dataset = self._open_dataset()
        if batch.diversion and batch.diversion.rows(self, starts, lengths, out):
            return
        request = dataset.rows(starts, lengths, out)
        batch.submission.add(request, *batch.account(self.engine, self.counters))

    def take(self, rows: Indices) -> NDArray[Any]:
        """Needs no `Batch`, which would add a tenth to a warm batch of small rows."""
        out = empty((len(rows), *self.shape[1:]), self.dtype)
        if out.size:
            engine, submission = self.engine or default_engine(), _core.Submission()
            submission.add(self._open_dataset().rows(rows, None, out), engine._core, self.counters)
            submission.read(False)
        return out

    def locality(self) -> Locality:
        each = [Locality.of_grid(layout.shape, layout.chunks, 1) for layout in self.layouts]
        return replace(super().locality(), starts=Locality.of_joined(each).starts)

    @cached_property
    def units(self) -> Units | None:
        return Units.of_layouts(self.layouts, self.chunks)

    def verify(self, batch: Batch, rows: Indices) -> None:
        assert self.units
        shards = self.units.segments_with(rows)
        layouts = (self.layouts[shard] for shard in shards)
        verify_files(batch, self.engine, (each.file for each in layouts if each.is_in_file))

    def file_of(self, row: int) -> str:
        ends = np.cumsum([layout.shape[0] for layout in self.layouts])
        return self.layouts[int(np.searchsorted(ends, row, side="right"))].file.name

    def preload(self) -> None:
        batch = Batch()
        request = self._open_dataset().preload()
        batch.submission.add(request, *batch.account(self.engine, self.counters))
        batch.run()

    def close(self) -> None:
        dataset, self._dataset, self._arrays = self._dataset, None, ()
        if dataset and self.counters.totals()["chunks_decoded"]:
            dataset.drop_from_cache((self.engine or default_engine())._core)
        for member in self._members:
            member.close()

    def _open_dataset(self) -> _core.Dataset:
        dataset = self._dataset
        if dataset is None:
            raise ValueError(f"{self.layouts[0].file.name} is closed")
        return dataset


def _array(layout: Layout) -> _core.StoredArray:
    return _core.StoredArray(layout.name, layout.core_index(), layout.codecs, layout.fill)
