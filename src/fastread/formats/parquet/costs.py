"""Which rows are decoded together, and what that costs, as far as the footers tell.

No index is consulted, so that a seeded order is the same whichever have been built.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.formats.parquet.leaves import BYTE_STREAM_SPLIT, CODECS
from fastread.readers.boxes import offsets_of, rows_in
from fastread.readers.locality import DECODES_PER_REPEAT, Locality
from fastread.readers.reader import RowCost
from fastread.readers.units import Units
from fastread.store.blob import Blob

_NONE, _SNAPPY = CODECS.index("none"), CODECS.index("Snappy")
_SNAPPY_BLOCK_BYTES = 64 << 10
# Most writers' default, for a footer that does not count the pages.
_USUAL_PAGE_BYTES = 1 << 20
# What Snappy leaves of data in which it has found next to nothing to copy.
_LITERAL_SHARE = 0.99
# With fewer, a loader's work and memory would come in bursts.
_LEAST_READS_A_SCAN = 16
# Each read of neighbours decodes one unit more, on its border. With 32 an epoch was no quicker.
_MOST_NEIGHBOURS = 16


def page_locality(chunks: NDArray[Any]) -> Locality:
    """Row groups, cut evenly into blocks of several units.

    The footer does not say where a unit ends. So the one on a border is decoded for two blocks, and
    the blocks are long enough for that not to matter.
    """
    rows, units = chunks["rows"], _unit_bytes(chunks)
    if not units.any():
        return Locality(int(rows.sum()), _row_bytes(chunks))
    block_bytes = 2 * DECODES_PER_REPEAT * np.where(units > 0, units, _SNAPPY_BLOCK_BYTES)
    counts = np.clip(np.rint(chunks["decoded_bytes"] / block_bytes), 1, rows).astype(np.int64)
    places = rows_in(np.zeros_like(counts), counts)
    firsts = offsets_of(rows)[:-1].repeat(counts)
    starts = firsts + places * rows.repeat(counts) // counts.repeat(counts)
    return Locality(int(rows.sum()), _row_bytes(chunks), starts)


def page_units(chunks: NDArray[Any], file: Blob) -> Units | None:
    """As in `page_locality`, several are read together since their borders are not known."""
    rows, units = chunks["rows"], _unit_bytes(chunks)
    heights = np.maximum(np.ceil(rows * units / np.maximum(chunks["decoded_bytes"], 1)), 1)
    decodes = round(float((chunks["decoded_bytes"][units > 0] / units[units > 0]).sum()))
    neighbours = min(max(decodes // _LEAST_READS_A_SCAN, 2), _MOST_NEIGHBOURS)
    return Units(
        rows, heights.astype(np.int64), _row_bytes(chunks), decodes, neighbours=neighbours
    ).stored_in(file)


def row_cost(chunks: NDArray[Any]) -> RowCost:
    codecs = tuple(CODECS[codec] for codec in np.unique(chunks["compression"]) if codec != _NONE)
    row_bytes, units = _row_bytes(chunks), _unit_bytes(chunks)
    if not units.any():
        why = (
            "Values that are not compressed, or that Snappy has left as they are, are read in "
            "place, so a row costs its own bytes."
        )
        return RowCost("in place", codecs, row_bytes, row_bytes, why)
    cost = float(np.average(np.maximum(units, row_bytes), weights=chunks["rows"]))
    if codecs == ("Snappy",) and units.max() <= _SNAPPY_BLOCK_BYTES:
        why = "A row in a Snappy page costs the 64 KiB block that holds it, or a smaller page."
        return RowCost("blocks", codecs, row_bytes, cost, why)
    why = "A row costs its whole page under zstd, gzip, LZ4 or BYTE_STREAM_SPLIT."
    remedy = "Snappy, or a smaller data_page_size, would make random rows cheaper."
    return RowCost("pages", codecs, row_bytes, cost, why, remedy)


def _unit_bytes(chunks: NDArray[Any]) -> NDArray[np.float64]:
    """For each chunk, what is decoded to get a row: a page, a Snappy block, or nothing."""
    decoded, pages = np.maximum(chunks["decoded_bytes"], 1), chunks["data_pages"]
    page = decoded / np.where(pages > 0, pages, -(-decoded // _USUAL_PAGE_BYTES))
    is_snappy = chunks["compression"] == _SNAPPY
    is_literal = is_snappy & (chunks["stored_bytes"] >= _LITERAL_SHARE * decoded)
    return np.select(
        [
            chunks["encodings"] >> BYTE_STREAM_SPLIT & 1 == 1,
            is_literal | (chunks["compression"] == _NONE),
            is_snappy,
        ],
        [page, 0, np.minimum(page, _SNAPPY_BLOCK_BYTES)],
        page,
    )


def _row_bytes(chunks: NDArray[Any]) -> float:
    return float(chunks["decoded_bytes"].sum() / max(1, chunks["rows"].sum()))
