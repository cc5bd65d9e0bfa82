"""Whether a column has nulls, which decides its kind. The footer nearly always says."""

import math
from typing import BinaryIO

import numpy as np

from fastread.formats.parquet.leaves import Leaf, items_of
from fastread.formats.parquet.pages import Pages
from fastread.formats.tables.kinds import storage_type
from fastread.readers.batch import Batch
from fastread.readers.boxes import offsets_of
from fastread.readers.outputs import Shape
from fastread.store import cache_folder


def may_have_nulls(leaf: Leaf) -> bool:
    """If the footer is silent it may, as a mask costs little. A null tensor is a null item."""
    nulls = leaf.chunks["nulls"]
    if sum(leaf.tests) == 1:  # so the histogram of its levels counts all the nulls too
        nulls = np.maximum(nulls, leaf.chunks["null_leaves"])
    return not leaf.lists and any(leaf.tests) and bool(nulls.any())


def has_null_items(leaf: Leaf, shape: Shape) -> bool:
    """For lists of numbers, or tensors of that shape. `nulls` includes null and empty lists."""
    chunks = leaf.chunks
    nulls, null_leaves = chunks["nulls"], chunks["null_leaves"]
    if shape:
        if (nulls > 0).any() or (chunks["entries"] != math.prod(shape) * chunks["rows"]).any():
            return True
        # A null list is one entry, so it has shown in their number unless lists have one item.
        is_in_doubt = (nulls < 0) & ((null_leaves != 0) | (shape[-1] == 1))
    elif not leaf.tests[-1]:
        return False
    elif (null_leaves > 0).any():
        return True
    else:
        is_in_doubt = (null_leaves < 0) & (nulls != 0)
    if not is_in_doubt.any():
        return False

    def search(file: BinaryIO) -> None:
        is_native = leaf.lists == 1 and not leaf.why_not_native()
        look = _search_pages if is_native else _search_through_pyarrow
        file.write(bytes([look(leaf, np.flatnonzero(is_in_doubt).tolist(), bool(shape))]))

    key = f"column {leaf.number}, version 1"
    return any(cache_folder.cached("nulls", leaf.footer.blob, key, search).read_bytes())


def _search_pages(leaf: Leaf, groups: list[int], rows_count: bool) -> bool:
    """pyarrow can't read all null lists: not those of DuckDB's arrays, for one."""
    pages = Pages("/".join(leaf.names), [leaf], 0, None)
    borders = offsets_of(leaf.footer.group_rows)
    for group in groups:
        rows = pages.read(batch := Batch(internal=True), np.arange(*borders[group : group + 2]))
        batch.run()
        depths = [rows.item_depths(), *[rows.row_depths()] * rows_count]
        if any((each < pages.value_depth).any() for each in depths):
            return True
    return False


def _search_through_pyarrow(leaf: Leaf, groups: list[int], rows_count: bool) -> bool:
    for group in groups:
        for array in leaf.footer.read_group(group, leaf.names).chunks:
            array = array.view(storage_type(array.type))
            found = rows_count and array.null_count
            while not found and items_of(array.type) is not None:
                found = (array := array.flatten()).null_count
            if found:
                return True
    return False
