"""NumPy's functions, called on an `Array`.

Left to itself, `numpy.take` would answer any TypeError by loading the whole array.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def call(
    array_type: type, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Stays lazy where it can. Other functions get the whole array, as they do from h5py."""
    if function in _LAZY and isinstance(args[0] if args else kwargs.get("a"), array_type):
        return _LAZY[function](*args, **kwargs)

    def loaded(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(loaded, value))
        if isinstance(value, array_type):
            value = value[...]  # type: ignore[index]
            value.flags.writeable = False  # a write to this copy would seem to succeed
        return value

    return function(*map(loaded, args), **{name: loaded(value) for name, value in kwargs.items()})


def _take(
    a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise"
) -> Any:
    if axis is None:
        a, axis = a.reshape(-1), 0
    if mode == "wrap":
        indices = np.mod(indices, a.shape[axis])
    elif mode == "clip":
        indices = np.clip(indices, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return a.take(indices, axis, out)


_LAZY: dict[Callable[..., Any], Callable[..., Any]] = {
    np.take: _take,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
}
