"""Whether a column has nulls, which decides its kind. The footer nearly always says."""

import math
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from fastread.formats.parquet.leaves import Leaf, items_of
from fastread.formats.tables.kinds import storage_type
from fastread.readers.outputs import Shape
from fastread.store import cache_folder


def may_have_nulls(leaf: Leaf) -> bool:
    """For a leaf that is in no list. If the footer is silent it may, as a mask costs little."""
    nulls = leaf.chunks["nulls"]
    if sum(leaf.tests) == 1:  # so the histogram of its levels counts all the nulls too
        nulls = np.maximum(nulls, leaf.chunks["null_leaves"])
    return any(leaf.tests) and bool(nulls.any())


def has_null_items(leaf: Leaf) -> bool:
    """For a list of numbers. Its count of nulls includes null and empty lists."""
    chunks = leaf.chunks
    if not leaf.tests[-1]:
        return False
    if (chunks["null_leaves"] > 0).any():
        return True
    return _search(leaf, (chunks["null_leaves"] < 0) & (chunks["nulls"] != 0), rows_count=False)


def has_gaps(leaf: Leaf, shape: Shape) -> bool:
    """Whether a tensor, or any part of one, is null."""
    chunks, size = leaf.chunks, math.prod(shape)
    if (chunks["nulls"] > 0).any() or (chunks["entries"] != size * chunks["rows"]).any():
        return True
    # A null list is one entry, so it would have shown in their number unless lists have one item.
    is_in_doubt = (chunks["nulls"] < 0) & ((chunks["null_leaves"] != 0) | (shape[-1] == 1))
    return _search(leaf, is_in_doubt, rows_count=True)


def _search(leaf: Leaf, is_in_doubt: np.ndarray, rows_count: bool) -> bool:
    """Reads those row groups, once for each version of the file."""
    names = tuple(name for name in leaf.route if name is not None)

    def has_null(group: int) -> bool:
        for array in leaf.footer.read_group(group, names).chunks:
            array = array.view(storage_type(array.type)) if array.type != pa.null() else array
            found = rows_count and array.null_count
            while not found and items_of(array.type) is not None:
                found = (array := array.flatten()).null_count
            if found:
                return True
        return False

    def build(file: BinaryIO) -> None:
        file.write(bytes([any(map(has_null, np.flatnonzero(is_in_doubt).tolist()))]))

    if not is_in_doubt.any():
        return False
    key = f"column {leaf.number}, version 1"
    return any(cache_folder.cached("nulls", leaf.footer.blob, key, build).read_bytes())
