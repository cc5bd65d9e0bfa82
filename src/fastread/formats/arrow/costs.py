"""What a row of an Arrow column costs, from the sizes of its buffers."""

from collections.abc import Sequence

import numpy as np

from fastread.formats.arrow.nodes import Node
from fastread.formats.arrow.shard import CODECS
from fastread.readers.boxes import offsets_of
from fastread.readers.locality import Locality
from fastread.readers.reader import RowCost
from fastread.store.blob import Blob

# Only a compressed buffer's first bytes say what it decodes to, so a few stand for all.
_SAMPLED_BUFFERS = 4


def locality_of(nodes: Sequence[Node], blobs: Sequence[Blob]) -> Locality:
    """A compressed record batch is a chunk. In any other, rows share nothing."""
    batches = nodes[-1].arrays
    length = int(batches["length"].sum())
    row_bytes = sum(_decoded_bytes(node, blobs) for node in nodes) / max(1, length)
    if not batches["data"]["codec"].any():
        return Locality(length, row_bytes)
    return Locality(length, row_bytes, offsets_of(batches["length"])[:-1][batches["length"] > 0])


def cost_of(nodes: Sequence[Node], blobs: Sequence[Blob]) -> RowCost:
    locality, batches = locality_of(nodes, blobs), nodes[-1].arrays
    size = locality.row_bytes
    if locality.starts is None:
        why = "Uncompressed Arrow is read in place: a row costs its own bytes and their offsets."
        return RowCost("record batches", (), size, size, why)
    codecs = tuple(CODECS[codec] for codec in np.unique(batches["data"]["codec"]) if codec)
    rows = np.square(batches["length"], dtype=float).sum() / max(1, locality.length)
    why = (
        "Arrow compresses a column of a record batch as a whole, so a row decodes all of that "
        f"({rows:,.0f} rows) unless it is in the cache."
    )
    remedy = 'Write it uncompressed or in smaller batches, or use shuffle="chunks".'
    return RowCost("record batches", codecs, size, size * rows, why, remedy)


def _decoded_bytes(node: Node, blobs: Sequence[Blob]) -> float:
    buffers = node.arrays["data"]
    is_compressed = (buffers["codec"] > 0) & (buffers["size"] > 0)
    total, compressed = float(buffers["size"][~is_compressed].sum()), buffers[is_compressed]
    if not len(compressed):
        return total
    sample = compressed[:: -(-len(compressed) // _SAMPLED_BUFFERS)]
    decoded = 0
    for offset, size, blob, _ in sample.tolist():
        prefix = blobs[blob].read(offset - blobs[blob].start, 8)
        stated = int.from_bytes(prefix, "little", signed=True)
        decoded += size if stated < 0 else stated
    return total + decoded * float(compressed["size"].sum() / sample["size"].sum())
