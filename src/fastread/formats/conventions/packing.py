"""netCDF's packed and missing values, decoded to the same values and dtype as xarray gives."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread.formats.container import LazyAttributes, as_text
from fastread.readers.views import Converted
from fastread.runtime.warn import warn_about
from fastread.sources.array import Array

_MARKERS = "_FillValue", "missing_value"
_NUMBERS = "scale_factor", "add_offset", *_MARKERS
_ATTRIBUTES = *_NUMBERS, "_Unsigned"


def with_packing(array: Array, decode: bool) -> Array:
    """Decodes `array`, or else notes its packing, so that it joins only arrays packed alike."""
    if array.dtype.kind not in "iuf" or not (packing := _packing(array._attrs, array.dtype)):
        return array
    if not decode:
        return Array(array._reader, array._label, array._attrs, {**array._meaning, **packing})
    decoder = _Decoder(array.dtype, packing, array._label)
    reader = Converted(array._reader, decoder.dtype, decoder)
    attrs = LazyAttributes(lambda: {k: v for k, v in array._attrs.items() if k not in _ATTRIBUTES})
    return Array(reader, array._label, attrs, array._meaning)


def unpacked(values: NDArray[Any], attrs: Mapping[str, Any], label: str) -> NDArray[Any]:
    """Coordinates in memory, scaled. They have no missing values."""
    packing = _packing(attrs, values.dtype, ("scale_factor", "add_offset"))
    if not packing or any(numbers.dtype.kind not in "iuf" for numbers in packing.values()):
        return values
    decoder = _Decoder(values.dtype, packing, label)
    decoder(values, out := np.empty(values.shape, decoder.dtype))
    return out


def _packing(
    attrs: Mapping[str, Any], stored: np.dtype[Any], names: tuple[str, ...] = _ATTRIBUTES
) -> dict[str, NDArray[Any]]:
    """Each as a flat array, since one writer's scalar is another's array of one, or its text."""
    packing = {name: np.ravel(value) for name in names if (value := attrs.get(name)) is not None}
    for name, values in packing.items():
        if name in _NUMBERS and values.dtype.kind in "OSU":
            # A marker has to be rounded as the values that it marks were.
            dtype = stored if name in _MARKERS and stored.kind == "f" else np.float64
            words = " ".join(map(as_text, values)).replace(",", " ").split()
            with suppress(ValueError), np.errstate(over="ignore"):  # CDL ends a number in its type
                packing[name] = np.array(
                    [re.sub(r"(?<=[\d.])[bsfdL]$", "", w) for w in words], dtype
                )
    return packing


class _Decoder:
    def __init__(self, stored: np.dtype[Any], packing: dict[str, NDArray[Any]], label: str) -> None:
        if "missing_value" in packing and packing["missing_value"].dtype.kind in "OSU":
            text = as_text(packing.pop("missing_value")[:1])
            message = f"{label} has the missing_value {text!r}, which is no number and so marks"
            warn_about("missing_value", f"{message} nothing; mask its values after reading them.")
        for name in filter(packing.__contains__, _NUMBERS):
            values = packing[name]
            if values.dtype.kind not in "iuf" or (len(values) != 1 and name != "missing_value"):
                raise ValueError(f"can't decode {label}: its {name} is {values}, not a number")
        self._scale, self._offset = (
            packing[name][0] if name in packing else None for name in ("scale_factor", "add_offset")
        )
        self._meant = _with_meant_sign(stored, packing)
        markers = [packing[name] for name in _MARKERS if name in packing]
        if self._meant != stored and "_FillValue" in packing:
            markers[0] = markers[0].astype(stored).view(self._meant)
        self._missing = [value for values in markers for value in values if not np.isnan(value)]
        self.dtype = self._decoded_dtype()

    def __call__(self, stored: NDArray[Any], out: NDArray[Any]) -> None:
        np.copyto(out, stored.view(self._meant), casting="unsafe")
        for value in self._missing:
            np.copyto(out, np.nan, where=out == value)
        if self._scale is not None:
            out *= self._scale
        if self._offset is not None:
            out += self._offset

    def _decoded_dtype(self) -> np.dtype[Any]:
        meant, scale, offset = self._meant.newbyteorder("="), self._scale, self._offset
        if scale is None and offset is None:
            if meant.kind == "f" or not self._missing:
                return meant
            return np.dtype(np.float32 if meant.itemsize <= 2 else np.float64)
        # The attributes' type is the one that the writer meant, but int32 does not fit float32.
        is_single = isinstance(scale, np.float32) and (
            offset is None
            or (isinstance(offset, np.float32) and (meant.kind == "f" or meant.itemsize != 4))
        )
        return np.dtype(np.float32 if is_single else np.float64)


def _with_meant_sign(stored: np.dtype[Any], packing: dict[str, NDArray[Any]]) -> np.dtype[Any]:
    """Classic netCDF has no unsigned types, so an attribute says which integers are."""
    text = packing["_Unsigned"].astype(str)[0].lower() if "_Unsigned" in packing else ""
    kind = {"true": "u", "false": "i"}.get(text)
    if kind is None or stored.kind == "f":
        return stored
    return np.dtype(f"{stored.byteorder}{kind}{stored.itemsize}")
