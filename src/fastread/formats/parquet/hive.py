"""Hive's folders, such as ``split=train/``, each of which gives the files in it a column."""

import itertools
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread.formats.signatures import HIVE_FOLDER
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import rows_in
from fastread.readers.reader import WholeRowReader
from fastread.store.blob import Blob

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(blob: Blob) -> dict[str, str | None]:
    """What the folders directly above it say. One further up may have such a name by chance."""
    folders = blob.name.split("/")[-2::-1]
    matches = itertools.takewhile(bool, map(HIVE_FOLDER.fullmatch, folders))
    pairs = [(unquote(match[1]), unquote(match[2])) for match in matches if match]
    return {key: None if value == _NULL else value for key, value in reversed(pairs)}


def typed(values: Sequence[str | None]) -> pa.Array:
    """As pyarrow infers it: int32 if all are, and otherwise text."""
    text = pa.array(values, pa.string())
    try:
        return text.cast(pa.int32())
    except pa.ArrowInvalid:
        return text


class OnePerShard(WholeRowReader):
    """A column that has one value for all the rows of a shard."""

    def __init__(self, values: NDArray[Any], rows: Sequence[int]) -> None:
        super().__init__((sum(rows),), values.dtype)
        self._values, self._ends = values, np.cumsum(rows)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        shards = np.searchsorted(self._ends, rows_in(starts, lengths), side="right")
        out.reshape(-1)[:] = self._values[shards]
