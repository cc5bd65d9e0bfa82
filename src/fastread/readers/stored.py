"""Arrays that the core reads: one layout, or several stacked along the rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.readers.batch import Batch, Indices, empty
from fastread.readers.boxes import Boxes
from fastread.readers.layout import Layout
from fastread.readers.locality import Locality
from fastread.readers.reader import ArrayReader, Storage
from fastread.runtime.engine import Engine, default_engine


class Stored(ArrayReader, Storage):
    """The layouts must agree in dtype and row shape. Their chunks and filters may differ."""

    def __init__(
        self,
        layouts: Sequence[Layout],
        engine: Engine | None,
        parts: Sequence[_core.Part] | None = None,
    ) -> None:
        first = layouts[0]
        shape = sum(layout.shape[0] for layout in layouts), *first.shape[1:]
        chunkings = {layout.chunks for layout in layouts if layout.shape[0]} or {first.chunks}
        chunks = chunkings.pop() if len(chunkings) == 1 else None
        ArrayReader.__init__(self, shape, first.dtype, chunks)
        Storage.__init__(self, engine)
        self.layouts = layouts
        self._parts = parts or [_part(layout) for layout in layouts]
        self._dataset: _core.Dataset | None = _core.Dataset(self._parts)
        self._members: Sequence[Stored] = ()

    @classmethod
    def join(cls, members: Sequence["Stored"]) -> Self:
        """Stacks arrays that have one engine, so that the core finds each row's file."""
        for member in members:
            member._open_dataset()
        layouts = [layout for member in members for layout in member.layouts]
        parts = [part for member in members for part in member._parts]
        joined = cls(layouts, members[0].engine, parts)
        joined._members = members
        return joined

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        engine, counters = batch.account(self.engine, self.counters)
        corners = np.ascontiguousarray(boxes.corners)
        batch.submission.add_boxes(
            engine, counters, self._open_dataset(), corners, boxes.extent, boxes.step, out
        )

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        engine, counters = batch.account(self.engine, self.counters)
        batch.submission.add_rows(engine, counters, self._open_dataset(), starts, lengths, out)

    def take(self, rows: Indices) -> NDArray[Any]:
        """Needs no `Batch`, which would add a tenth to a warm batch of small rows."""
        out = empty((len(rows), *self.shape[1:]), self.dtype)
        if out.size:
            engine, submission = self.engine or default_engine(), _core.Submission()
            submission.add_rows(engine._core, self.counters, self._open_dataset(), rows, None, out)
            submission.run(False)
        return out

    def locality(self) -> Locality:
        each = [Locality.of_grid(layout.shape, layout.chunks, 1) for layout in self.layouts]
        return replace(super().locality(), starts=Locality.of_joined(each).starts)

    def preload(self) -> None:
        batch = Batch()
        engine, counters = batch.account(self.engine, self.counters)
        batch.submission.add_preload(engine, counters, self._open_dataset())
        batch.run()

    def close(self) -> None:
        dataset, self._dataset, self._parts = self._dataset, None, ()
        if dataset and self.counters.totals()["chunks_decoded"]:
            (self.engine or default_engine())._core.forget(dataset)
        for member in self._members:
            member.close()

    def _open_dataset(self) -> _core.Dataset:
        dataset = self._dataset
        if dataset is None:
            raise ValueError(f"{self.layouts[0].file.name} is closed")
        return dataset


def _part(layout: Layout) -> _core.Part:
    file = layout.file.core_file()
    chunks = layout.chunks or tuple(max(1, size) for size in layout.shape)
    table = layout.core_table()
    item_size = layout.dtype.itemsize
    return _core.Part(
        file, layout.name, layout.shape, chunks, item_size, table, layout.filters, layout.fill
    )
