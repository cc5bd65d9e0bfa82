"""Steps of episodes, each with its neighbours."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread import _ranges
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, interval_of, offsets_of, rows_in
from fastread.readers.locality import DECODES_PER_REPEAT, Locality
from fastread.readers.ragged import Ragged, pick
from fastread.readers.reader import ArrayReader, Reader, WholeRowReader
from fastread.readers.views import View


class Steps:
    """The steps of all episodes, less the first `before` and the last `after` of each.

    Episodes lie end to end as frames; `borders` is where each starts, and where the last ends.
    """

    def __init__(self, borders: Indices, before: int, after: int) -> None:
        self._borders, self._before = borders, before
        self._counts = np.maximum(np.diff(borders) - before - after, 0)
        self._first_rows = offsets_of(self._counts)
        self.length = int(self._first_rows[-1])

    def frames(self, rows: Indices, offsets: Indices) -> tuple[Indices, NDArray[np.bool_]]:
        """For each row and offset, the nearest frame of the episode, and whether that pads."""
        episodes = interval_of(rows, self._first_rows)
        first, stop = self._borders[episodes, None], self._borders[episodes + 1, None]
        wanted = first + self._before + (rows - self._first_rows[episodes])[:, None] + offsets
        frames = np.minimum(np.maximum(wanted, first), stop - 1)
        return frames, frames != wanted

    def locality(self, frames: Locality, offsets: Indices) -> Locality:
        if frames.starts is None or not self.length:
            return Locality.over(self.length, [frames])
        episodes = interval_of(frames.starts, self._borders)
        steps = frames.starts - self._borders[episodes] - self._before
        starts = np.unique(self._first_rows[episodes] + np.clip(steps, 0, self._counts[episodes]))
        blocks = int(np.ptp(offsets)) * len(frames.starts) / frames.length
        reach = math.ceil(blocks) if blocks > 1 / DECODES_PER_REPEAT else 0
        within = Locality.over(self.length, [frames], starts[starts < self.length])
        return replace(within, reach=lambda density: reach)


class Windows(View):
    """A row is the frames at `offsets` from a step. `fill` pads, or else the nearest frame does."""

    row_for_row = ()

    def __init__(
        self, base: ArrayReader, steps: Steps, offsets: Indices, fill: NDArray[Any] | None = None
    ) -> None:
        super().__init__(base, (steps.length, len(offsets), *base.shape[1:]))
        self._steps, self._offsets, self._fill = steps, offsets, fill

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        frames, pads = self._steps.frames(rows_in(starts, lengths), self._offsets)
        _fill_once_each(batch, self.base, frames.ravel(), out.reshape(-1, *self.base.shape[1:]))
        self._pad(batch, pads, out)

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        corners, extent, step = boxes.one_row_each()
        offsets = self._offsets[corners[:, 1, None] + np.arange(extent[1]) * step[1]]
        frames, pads = self._steps.frames(corners[:, 0], offsets)
        corners = np.column_stack([frames.ravel(), corners[:, 2:].repeat(extent[1], axis=0)])
        self.base.fill_boxes(batch, Boxes(corners, (1, *extent[2:]), (1, *step[2:])), out)
        self._pad(batch, pads, out)

    def locality(self) -> Locality:
        return self._steps.locality(self.base.locality(), self._offsets)

    def _pad(self, batch: Batch, pads: NDArray[np.bool_], out: NDArray[Any]) -> None:
        if self._fill is not None and pads.any():
            batch.then(lambda: out.reshape(pads.size, -1).__setitem__(pads.ravel(), self._fill))


class RaggedWindows(Reader[Ragged]):
    """Likewise for frames of differing length. With `pad_empty`, an empty frame pads."""

    row_for_row = ()

    def __init__(
        self, base: Reader[Ragged], steps: Steps, offsets: Indices, pad_empty: bool
    ) -> None:
        self.bases, self.length = (base,), steps.length
        self._steps, self._offsets, self._pad_empty = steps, offsets, pad_empty

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        frames, pads = self._steps.frames(rows, self._offsets)
        distinct, places = np.unique(frames.ravel(), return_inverse=True)
        if self._pad_empty:
            places[pads.ravel()] = len(distinct)
        read = self.bases[0].request(batch, distinct)

        def spread() -> Ragged:
            once = read()
            and_empty = Ragged(once.values, np.append(once.offsets, once.offsets[-1]))
            return Ragged(pick(and_empty, places), np.arange(len(rows) + 1) * len(self._offsets))

        return batch.result_of(spread)

    def locality(self) -> Locality:
        return self._steps.locality(self.bases[0].locality(), self._offsets)


class IsPad(WholeRowReader):
    """Which frames of each window lie outside the episode."""

    def __init__(self, steps: Steps, offsets: Indices) -> None:
        super().__init__((steps.length, len(offsets)), np.dtype(bool))
        self._steps, self._offsets = steps, offsets

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        _, pads = self._steps.frames(rows, self._offsets)
        out.reshape(pads.shape)[...] = pads


def _fill_once_each(batch: Batch, base: ArrayReader, frames: Indices, out: NDArray[Any]) -> None:
    """Reads each distinct frame once, and most of them straight to their place in `out`.

    They fill the start of `out`. Those that belong beyond it borrow the places of repeats.
    """
    places, firsts = np.arange(len(frames)), np.empty_like(frames)
    _ranges.first_places(frames, firsts)
    is_first = firsts == places
    count = np.count_nonzero(is_first)
    borrowed, beyond = np.flatnonzero(~is_first[:count]), count + np.flatnonzero(is_first[count:])
    rows, read_to = frames[:count].copy(), places.copy()
    rows[borrowed], read_to[beyond] = frames[beyond], borrowed
    base.fill_rows(batch, rows, None, out[:count])
    if len(wrong := np.concatenate([borrowed, places[count:]])):
        batch.then(lambda: out.__setitem__(wrong, out.take(read_to[firsts[wrong]], axis=0)))
