"""Spark's timestamps. As in pyarrow they come in nanoseconds, and so span only 584 years."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastread.runtime.warn import warn_about

INT96 = np.dtype([("nanoseconds", "<i8"), ("julian_day", "<u4")])

_JULIAN_DAY_OF_1970 = 2_440_588
_NANOSECONDS_PER_DAY = 86_400 * 10**9


def nanoseconds_of(stored: NDArray[Any]) -> NDArray[Any]:
    nanoseconds: NDArray[Any] = _days(stored) * _NANOSECONDS_PER_DAY + stored["nanoseconds"]
    return nanoseconds


def warn_of_overflow(stored: NDArray[Any], label: str) -> bool:
    """Whether it warned."""
    days = _days(stored)
    nanoseconds = days * float(_NANOSECONDS_PER_DAY) + stored["nanoseconds"]
    is_beyond = (np.abs(nanoseconds) > 2.0**63) & (stored["julian_day"] != 0)  # 0 is a null's
    if is_beyond.any():
        _warn(label, f", such as one on {days[is_beyond][0].astype('M8[D]')}")
    return bool(is_beyond.any())


def checked(
    read_group: Callable[..., pa.ChunkedArray], label: str
) -> Callable[[], pa.ChunkedArray]:
    """pyarrow overflows in silence, so a row group's first read is repeated in a coarser unit."""

    @cache
    def check(type: pa.DataType) -> None:
        try:
            read_group(int96_unit="ms").cast(type)
        except pa.ArrowInvalid:
            _warn(label)

    def read() -> pa.ChunkedArray:
        check((column := read_group()).type)
        return column

    return read


def _warn(label: str, example: str = "") -> None:
    warn_about(
        "INT96",
        f"{label} has timestamps outside the years 1677 to 2262{example}, which come out wrong as "
        "they do in pyarrow; write it with spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS",
    )


def _days(stored: NDArray[Any]) -> NDArray[Any]:
    return stored["julian_day"].astype(np.int64) - _JULIAN_DAY_OF_1970
