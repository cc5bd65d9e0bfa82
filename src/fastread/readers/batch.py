"""One batch in the making: the requests for the core, and the steps that follow them."""

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.runtime.engine import Engine, default_engine, quiet_engine
from fastread.runtime.resources import allowed_memory

T = TypeVar("T")
Shape = tuple[int, ...]
Indices = NDArray[np.int64]
Allocator = Callable[[Shape, np.dtype[Any]], Any]

# Below this, malloc reuses memory by itself. Above it, a fresh buffer costs page faults.
_RECYCLE_FROM_BYTES = 1 << 20


class Batch:
    """Readers add their requests to `submission`; once those are done, `steps` run in order.

    Parameters
    ----------
    allocator
        Supplies the arrays that the user gets.
    rng
        The loader's generator for this batch, for sources that augment.
    quiet
        The read is our own, made at open, and leaves no trace in `stats()` or the cache.
    """

    __slots__ = ("_allocator", "_memo", "_quiet", "rng", "steps", "submission")

    def __init__(
        self,
        allocator: Allocator | None = None,
        rng: Callable[[], np.random.Generator] | None = None,
        quiet: bool = False,
    ) -> None:
        self.submission = _core.Submission()
        self.steps: list[Callable[[], object]] = []
        self.rng = rng
        self._allocator = allocator
        self._quiet = quiet
        self._memo: dict[Hashable, object] = {}

    def account(
        self, engine: Engine | None, counters: _core.Counters
    ) -> tuple[_core.Engine, _core.Counters]:
        """The engine that a storage's request runs on, and the counters that it is charged to."""
        if self._quiet:
            return quiet_engine()._core, _core.Counters()
        return (engine or default_engine())._core, counters

    def output(self, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
        """An uninitialised array for the user."""
        if self._allocator is None or dtype.hasobject:
            return empty(shape, dtype)
        _refuse_past_memory(shape, dtype)
        array = np.asarray(self._allocator(shape, dtype))
        check_output(array, shape, dtype, "the allocator's array")
        return array

    def then(self, step: Callable[[], object]) -> None:
        """Runs `step` after the reads and after the steps added before it."""
        self.steps.append(step)

    def once(self, key: Hashable, request: Callable[[], T]) -> T:
        """Makes `request` once a batch for each key, so that columns can share a read."""
        if key not in self._memo:
            self._memo[key] = request()
        return cast(T, self._memo[key])

    def run(self, drain: bool = False) -> None:
        """Reads and finishes the batch. With `drain`, Ctrl-C first waits for reads in flight."""
        self.submission.run(drain)
        self.finish()

    def finish(self) -> None:
        """Runs the steps, once the submission has succeeded."""
        steps = self.steps
        self.forget_steps()
        for step in steps:
            step()

    def forget_steps(self) -> None:
        """Steps refer to the batch: kept, they would hold its buffers until a collection."""
        self.steps, self._memo = [], {}


def empty(shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `numpy.empty`, but refuses what can't fit, and reuses large buffers that were let go."""
    size = math.prod(shape) * dtype.itemsize
    if size < _RECYCLE_FROM_BYTES:
        return np.empty(shape, dtype)
    _refuse_past_memory(shape, dtype)
    if dtype.hasobject:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, cast(Any, _core.Buffer(size)))


def check_output(array: object, shape: Shape, dtype: np.dtype[Any], what: str) -> None:
    """Raises unless the core can write a result of this shape and dtype straight into `array`."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{what} must be a numpy.ndarray, not {type(array).__name__}")
    if array.shape != shape:
        raise ValueError(f"{what} has shape {array.shape}, but the result has shape {shape}")
    if array.dtype != dtype:
        raise ValueError(f"{what} has dtype {array.dtype}, but the result has dtype {dtype}")
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError(f"{what} must be writable and C-contiguous")


def _refuse_past_memory(shape: Shape, dtype: np.dtype[Any]) -> None:
    size = math.prod(shape) * dtype.itemsize
    if size > allowed_memory():
        raise MemoryError(
            f"a batch of shape {shape} and dtype {dtype} takes {size:,} bytes, but this process "
            f"may use {allowed_memory():,}; ask for fewer rows at a time"
        )
