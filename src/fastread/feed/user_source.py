"""Reads from a user's own source: anything with a length and `take`, and perhaps `submit`."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastread.feed.permutation import Indices
from fastread.readers.outputs import Allocator, allocate
from fastread.runtime.threads import check_cancelled
from fastread.sources.foreign import take_rows


class UserSource:
    """Calls `take` in order and one at a time, since nothing says that it is safe from threads."""

    def __init__(self, source: Any, allocator: Allocator | None) -> None:
        self._source = source
        self._allocator = allocator
        # By process, since a take that a fork left behind never ends.
        self._latest_take: dict[int, threading.Event] = {}

    def submit(self, indices: Indices) -> Callable[[], Any]:
        """Returns what waits for the batch. It must be called, even if the batch is cancelled."""
        if hasattr(self._source, "submit"):
            handle = self._source.submit(indices)
            return lambda: self._allocated(handle.result())

        previous, taken = self._latest_take.get(os.getpid()), threading.Event()
        self._latest_take = {os.getpid(): taken}

        def take() -> Any:
            try:
                if previous:
                    previous.wait()
                check_cancelled()
                return self._allocated(take_rows(self._source, indices))
            finally:
                taken.set()

        return take

    def _allocated(self, batch: Any) -> Any:
        """The batch, with its arrays copied into the allocator's."""
        if self._allocator is None:
            return batch
        if isinstance(batch, Mapping):
            return {name: self._allocated(column) for name, column in batch.items()}
        if type(batch) is tuple:
            return tuple(map(self._allocated, batch))
        if not isinstance(batch, np.ndarray):
            return batch
        if isinstance(batch, np.ma.MaskedArray):
            return np.ma.MaskedArray(self._allocated(batch.data), batch.mask)
        out = allocate(self._allocator, batch.shape, batch.dtype)
        out[...] = batch
        return out
