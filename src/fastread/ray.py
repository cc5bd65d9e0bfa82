"""fastread as a backend for Ray Data."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

try:
    import pyarrow as pa
    import ray.data
    from ray import cloudpickle
    from ray.data.block import Block, BlockAccessor, BlockMetadata
except ImportError as error:
    raise ModuleNotFoundError(
        'fastread.ray needs Ray Data: pip install "ray[data]"', name="ray"
    ) from error

from fastread.readers.ragged import Ragged
from fastread.sources.foreign import check_source, take_rows
from fastread.sources.source import Source

__all__ = ["read"]

_LONE_COLUMN = "data"  # as ray.data.from_numpy names it
_SAMPLE_ROWS = 8  # read to estimate the size of a row
_BLOCK_BYTES = 64 << 20  # read at a time; within the range that Ray aims for


def read(source: Any, **options: Any) -> ray.data.Dataset:
    """A lazy Ray Data dataset of the source's rows.

    Each task reads a range of rows, so every node must see the files at the same paths. A `Table`
    keeps its column names; any other source becomes the column ``"data"``.

    Parameters
    ----------
    source : source
        One of fastread's, or anything that pickles and has a length and ``take(indices)``.
    **options
        For `ray.data.read_datasource`, such as ``override_num_blocks`` or ``concurrency``.
    """
    check_source(source)
    dataset: ray.data.Dataset = ray.data.read_datasource(_Datasource(source), **options)
    return dataset


class _Datasource(ray.data.Datasource):
    def __init__(self, source: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._pickled: bytes = cloudpickle.dumps(source)  # type: ignore[no-untyped-call]
        self._length = len(source)
        count = min(len(source), _SAMPLE_ROWS)
        sample = BlockAccessor.for_block(_block(source, 0, count))
        self._row_bytes = max(sample.size_bytes() // max(count, 1), 1)

    def get_name(self) -> str:
        return "Fastread"

    def estimate_inmemory_data_size(self) -> int:
        return self._length * self._row_bytes

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ray.data.ReadTask]:
        length = self._length
        count = max(min(parallelism, length), 1)
        block_rows = max(_BLOCK_BYTES // self._row_bytes, 1)
        return [
            ray.data.ReadTask(
                partial(_blocks, self._pickled, start, stop, block_rows),
                BlockMetadata(
                    num_rows=stop - start,
                    size_bytes=(stop - start) * self._row_bytes,
                    input_files=None,
                    exec_stats=None,
                ),
            )
            for start, stop in pairwise(length * task // count for task in range(count + 1))
        ]


def _blocks(pickled: bytes, start: int, stop: int, block_rows: int) -> Iterator[Block]:
    source = cloudpickle.loads(pickled)
    try:
        for first in range(start, stop, block_rows):
            yield _block(source, first, min(first + block_rows, stop))
    finally:
        if isinstance(source, Source):
            source.close()  # or each of Ray's workers would fill a cache that nobody reads again


def _block(source: Any, start: int, stop: int) -> Block:
    columns = {}
    for name, values in _columns(take_rows(source, np.arange(start, stop))):
        if name in columns:
            raise ValueError(f"the source has two columns that would be named {name!r}")
        columns[name] = values
    return BlockAccessor.batch_to_block(columns)


def _columns(batch: Any, *names: str) -> Iterator[tuple[str, Any]]:
    """The columns as Arrow can hold them. Nested tables and record fields become "outer.inner"."""
    if isinstance(batch, np.ndarray) and batch.dtype.names:
        batch = {field: batch[field] for field in batch.dtype.names}
    if isinstance(batch, Mapping):
        for name, column in batch.items():
            yield from _columns(column, *names, name)
    else:
        yield ".".join(names) or _LONE_COLUMN, _values(batch)


def _values(column: Any) -> Any:
    if isinstance(column, Ragged):
        values = _values(column.values)
        return [values[start:stop] for start, stop in pairwise(column.offsets.tolist())]
    if hasattr(column, "toarray"):  # a SciPy sparse array
        column = column.toarray()
    if isinstance(column, np.ma.MaskedArray):  # Ray would drop the mask
        values = pa.array(column.ravel())
        for size in reversed(column.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, size)
        return values
    if isinstance(column, np.ndarray) and not column.dtype.isnative:
        return column.astype(column.dtype.newbyteorder("="))
    return column
