"""Hive's folders, such as ``split=train/``, each of which gives the files in it a column."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread.formats.signatures import HIVE_FOLDER
from fastread.readers.batch import Batch, Indices
from fastread.readers.reader import WholeRowReader

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(paths: Sequence[str]) -> list[dict[str, str | None]]:
    """What the folders directly above each file say.

    One further up may have such a name by chance. It counts if all files have one, and they differ.
    """
    folders = [path.split("/")[:-1] for path in paths]
    whole = list(map(_partition, folders))
    common = [key for key in whole[0] if all(key in each for each in whole)]
    varied = {key for key in common if len({each[key] for each in whole}) > 1}
    near = (_partition(itertools.takewhile(HIVE_FOLDER.fullmatch, each[::-1])) for each in folders)
    return [
        {key: value for key, value in each.items() if key in varied or key in above}
        for each, above in zip(whole, near, strict=True)
    ]


def _partition(folders: Iterable[str]) -> dict[str, str | None]:
    matches = filter(None, map(HIVE_FOLDER.fullmatch, folders))
    return {unquote(m[1]): None if m[2] == _NULL else unquote(m[2]) for m in matches}


def typed(values: Sequence[str | None]) -> pa.Array:
    """int32 if all are, as pyarrow infers it; but text where that would make "01" and "1" one."""
    text = pa.array(values, pa.string())
    try:
        numbers = text.cast(pa.int32())
    except pa.ArrowInvalid:
        return text
    return numbers if len(numbers.unique()) == len(text.unique()) else text


class OnePerShard(WholeRowReader):
    """A column that has one value for all the rows of a shard."""

    def __init__(self, values: NDArray[Any], rows: Sequence[int]) -> None:
        super().__init__((sum(rows),), values.dtype)
        self._values, self._ends = values, np.cumsum(rows)

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        shards = np.searchsorted(self._ends, rows, side="right")
        out.reshape(-1)[:] = self._values[shards]
