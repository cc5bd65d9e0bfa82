"""One batch in the making: the requests for the core, and the steps that follow them."""

import copy
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastread import _core
from fastread.readers.outputs import Allocator, Shape, allocate
from fastread.runtime.engine import Engine, default_engine, internal_engine
from fastread.runtime.threads import check_cancelled

if TYPE_CHECKING:
    from fastread.readers.items import Diversion

T = TypeVar("T")
Indices = NDArray[np.int64]


class Batch:
    """Readers add their requests to `submission`; once those are done, `steps` run in order.

    Parameters
    ----------
    allocator
        Supplies the arrays that the user gets.
    rng
        The loader's generator for this batch, for sources that augment.
    internal
        The read is our own, made at open, and leaves no trace in `stats()` or the cache.
    """

    __slots__ = ("_allocator", "_internal", "_memo", "diversion", "rng", "steps", "submission")

    def __init__(
        self,
        allocator: Allocator | None = None,
        rng: Callable[[], np.random.Generator] | None = None,
        internal: bool = False,
    ) -> None:
        self.submission = _core.Submission()
        self.steps: list[Callable[[], object]] = []
        self.rng = rng
        #: A loader's, which may have read some of the rows already.
        self.diversion: Diversion | None = None
        self._allocator = allocator
        self._internal = internal
        self._memo: dict[Hashable, object] = {}

    def account(
        self, engine: Engine | None, counters: _core.Counters
    ) -> tuple[_core.Engine, _core.Counters]:
        """The engine that a storage's request runs on, and the counters that it is charged to."""
        if self._internal:
            return internal_engine()._core, _core.Counters()
        return (engine or default_engine())._core, counters

    def output(self, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
        """An uninitialised array for the user."""
        return allocate(self._allocator, shape, dtype)

    def without_allocator(self) -> "Batch":
        """The same batch, for a request whose result the user never gets to see."""
        twin = copy.copy(self)
        twin._allocator = None
        return twin

    def as_output(self, array: NDArray[Any]) -> NDArray[Any]:
        """For an array whose size was known only once it was read: itself, or the allocator's."""
        if self._allocator is None:
            return array
        out = self.output(array.shape, array.dtype)
        out[...] = array
        return out

    def then(self, step: Callable[[], object]) -> None:
        """Runs `step` after the reads and after the steps added before it."""
        self.steps.append(step)

    def result_of(self, step: Callable[[], T]) -> Callable[[], T]:
        """As `then`. Returns what gives the step's result once it has run."""
        results: list[T] = []
        self.steps.append(lambda: results.append(step()))
        return lambda: results[0]

    def once(self, key: Hashable, request: Callable[[], T]) -> T:
        """Makes `request` once a batch for each key, so that columns can share a read."""
        if key not in self._memo:
            self._memo[key] = request()
        return cast(T, self._memo[key])

    def run(self, drain: bool = False) -> None:
        """Reads and finishes the batch. With `drain`, Ctrl-C first waits for reads in flight."""
        self.submission.read(drain)
        self.finish()

    def finish(self) -> None:
        """Runs the steps, once the submission has succeeded."""
        steps = self.steps.copy()
        self.forget_steps()
        for step in steps:
            check_cancelled()
            step()

    def forget_steps(self) -> None:
        """Steps refer to the batch: kept, they would hold its buffers until a collection."""
        self.steps.clear()
        self._memo.clear()
