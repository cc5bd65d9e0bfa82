"""CF's times: numbers that count a unit from a date, in one of several calendars."""

import functools
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastread.sources.physical_units import symbol_of

_DAY = 86_400
_SECONDS: dict[str, Fraction | int] = {
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "ms": Fraction(1, 10**3),
    "s": 1,
    "min": 60,
    "h": 3_600,
    "d": _DAY,
    "week": 7 * _DAY,
}
# The standard calendar and the proleptic one name the same days; before 1582, by other dates.
_SAME_CALENDARS = {
    "": "standard",
    "gregorian": "standard",
    "proleptic_gregorian": "standard",
    "365_day": "noleap",
    "no_leap": "noleap",
    "366_day": "all_leap",
}
_UNITS = re.compile(
    r"\s*(\w+)\s+since\s+(-?\d{1,9})(?:-(\d\d?)(?:-(\d\d?))?)?"
    r"(?:[T\s]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d{0,20})?))?)?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:([-+]?)(\d\d?):?(\d\d)?)?\s*",
    re.IGNORECASE,
)
# How xarray stores a missing time among integers.
_NOT_A_TIME = np.iinfo(np.int64).min


class TimeUnits(NamedTuple):
    """Both in seconds; `origin` from a day that is fixed for each calendar."""

    step: Fraction
    origin: Fraction


def calendar_of(spelling: str) -> str:
    name = spelling.strip().lower()
    return _SAME_CALENDARS.get(name, name)


@functools.lru_cache(maxsize=256)
def time_units(units: str, calendar: str) -> TimeUnits | None:
    """None for what is no time, and for months and years, whose length varies."""
    if not (match := _UNITS.fullmatch(units)):
        return None
    unit, year, month, day, hour, minute, second, sign, zone_hour, zone_minute = match.groups("")
    calendar = calendar.strip().lower()
    steps = _SECONDS | ({"month": 30 * _DAY} if calendar == "360_day" else {})
    step = steps.get(symbol_of(unit.lower()))
    days = _day_number(int(year), int(month or 1), int(day or 1), calendar)
    if step is None or days is None:
        return None
    zone = (int(zone_hour or 0) * 60 + int(zone_minute or 0)) * (-1 if sign == "-" else 1)
    minutes = int(hour or 0) * 60 + int(minute or 0) - zone
    return TimeUnits(Fraction(step), days * _DAY + minutes * 60 + Fraction(second or 0))


class Rebase:
    """Restates times in other units. It is a conversion for `Converted`."""

    def __init__(self, stored: np.dtype[Any], old: TimeUnits, new: TimeUnits) -> None:
        self._scale, self._offset = old.step / new.step, (old.origin - new.origin) / new.step
        is_whole = self._scale.denominator == self._offset.denominator == 1
        stays_integer = stored.kind in "iu" and is_whole and abs(self._offset) < 2**62
        #: Wide, since a time that is far from its origin needs more digits than the file gave it.
        self.dtype = np.dtype(np.int64 if stays_integer else np.float64)

    def __call__(self, stored: NDArray[Any], out: NDArray[Any]) -> None:
        copy_times(stored, out)
        if out.dtype.kind == "i":
            np.copyto(out, out * int(self._scale) + int(self._offset), where=out != _NOT_A_TIME)
        else:
            out *= float(self._scale.numerator)
            out += float(self._offset * self._scale.denominator)
            out /= float(self._scale.denominator)


def copy_times(stored: NDArray[Any], out: NDArray[Any]) -> None:
    """Among floats, a missing time is NaN."""
    np.copyto(out, stored, casting="unsafe")
    if out.dtype.kind == "f" and stored.dtype.kind == "i" and stored.itemsize == 8:
        out[stored == _NOT_A_TIME] = np.nan


def _day_number(year: int, month: int, day: int, calendar: str) -> int | None:
    kind = calendar_of(calendar)
    if not 1 <= month <= 12:
        return None
    if kind == "360_day":
        return year * 360 + (month - 1) * 30 + day
    if year < 0 and kind in ("standard", "julian") and calendar != "proleptic_gregorian":
        year += 1  # these have no year 0
    is_julian = kind == "julian" or (
        calendar != "proleptic_gregorian" and (year, month, day) < (1582, 10, 15)
    )
    # Years that start in March have their leap day last.
    year, month = divmod(year * 12 + month - 3, 12)
    leap_days = {
        "noleap": 0,
        "all_leap": year,
        "julian": year // 4,
        "standard": year // 4 - (2 if is_julian else year // 100 - year // 400),
    }.get(kind)
    return None if leap_days is None else year * 365 + leap_days + (153 * month + 2) // 5 + day
