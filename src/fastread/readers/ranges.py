"""Ranges of differing length, moved with no bookkeeping for each item in them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread import _ranges
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, corners_at, offsets_of, rows_in
from fastread.readers.outputs import Shape
from fastread.readers.reader import ArrayReader

# An average range spans this many tiles, so that about a quarter more is read than is wanted.
_TILES_A_RANGE = 4
# What a box costs to describe and plan. Rows that are smaller are not worth one each.
_BOX_BYTES = 128


def copy_ranges(
    source: NDArray[Any],
    starts: Indices,
    lengths: Indices,
    out: NDArray[Any],
    targets: Indices | None = None,
) -> None:
    """Copies ranges of rows to `targets` in the C-contiguous `out`, or else end to end."""
    if targets is None:
        targets = offsets_of(lengths)[:-1]
    if source.dtype.hasobject or not source.flags.c_contiguous:
        out[rows_in(targets, lengths)] = source[rows_in(starts, lengths)]
    elif out.size:
        size = np.int64(out.nbytes // len(out))
        _ranges.copy(bytes_of(source), bytes_of(out), starts * size, targets * size, lengths * size)


def fill_small_rows(
    batch: Batch, reader: ArrayReader, starts: Indices, lengths: Indices, out: NDArray[Any]
) -> bool:
    """Serves `fill_rows` by tiles if a box for each row would outweigh it, and says if it did."""
    items = math.prod(reader.shape[1:])
    if items * reader.dtype.itemsize >= _BOX_BYTES or lengths.mean() < 2 * _TILES_A_RANGE:
        return False
    fill_flat_ranges(batch, reader, starts * items, lengths * items, out)
    return True


def fill_flat_ranges(
    batch: Batch, reader: ArrayReader, starts: Indices, lengths: Indices, out: NDArray[Any]
) -> None:
    """Fills `out` with ranges of the flattened array, cut from the tiles that cover them."""
    starts, stops = starts[lengths > 0], (starts + lengths)[lengths > 0]
    extent, period = _tile(reader.shape, max(1, out.size // len(starts) // _TILES_A_RANGE))
    size = math.prod(extent)
    tiles_a_period = -(-period // size)

    first, last = (
        at // period * tiles_a_period + at % period // size for at in (starts, stops - 1)
    )
    owners = np.repeat(np.arange(len(starts)), last - first + 1)
    periods, places = np.divmod(rows_in(first, last - first + 1), tiles_a_period)
    lows = periods * period + places * size
    highs = np.minimum(lows + size, (periods + 1) * period)
    origins = highs - size  # the last tile of a period is moved back to fit

    corners = corners_at(origins, reader.shape)
    tiles = reader.request_boxes(batch, Boxes(corners, extent, (1,) * len(extent))).reshape(-1)
    lows, highs = np.maximum(lows, starts[owners]), np.minimum(highs, stops[owners])
    within = np.arange(len(origins)) * size + lows - origins
    batch.then(lambda: copy_ranges(tiles, within, highs - lows, out.reshape(-1)))


def _tile(shape: Shape, most_items: int) -> tuple[Shape, int]:
    """The largest box of consecutive items, and after how many items its axis starts again."""
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= most_items)
    width = min(shape[axis], most_items // math.prod(shape[axis + 1 :]))
    return (*(1,) * axis, width, *shape[axis + 1 :]), math.prod(shape[axis:])


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
