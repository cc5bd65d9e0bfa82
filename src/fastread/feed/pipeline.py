"""What happens to each batch: it is read, then perhaps transformed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastread import _core
from fastread.feed.background import Job, Threads
from fastread.feed.own_source import OwnSource
from fastread.feed.permutation import Indices, Key
from fastread.readers.batch import Allocator
from fastread.runtime.transforms import takes_rng
from fastread.sources.indices import as_rows
from fastread.sources.pending import Pending
from fastread.sources.source import Source

# A source that augments and the loader's transform draw from different streams.
_SOURCE_STREAM, _TRANSFORM_STREAM = 0, 1


class Pipeline:
    def __init__(
        self, source: Any, allocator: Allocator | None, transform: Callable[..., Any] | None
    ) -> None:
        for name, function in {"allocator": allocator, "transform": transform}.items():
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be callable, not {function!r}")
        self._source = source if isinstance(source, Source) else OwnSource(source, allocator)
        #: A user's own source may be tied to the consumer's thread.
        self.starts_on_any_thread = isinstance(source, Source)
        self._allocator = allocator
        self._transform = transform
        self._takes_rng = transform is not None and takes_rng(transform)

    def start(
        self, indices: Indices, key: Callable[[], Key], threads: Threads
    ) -> Job | Pending[Any]:
        """Starts a batch. `key` gives the seed, epoch and position that its generators follow."""
        transform = self._transform
        if transform is not None and self._takes_rng:
            transform = partial(transform, rng=_generator(key, _TRANSFORM_STREAM))
        if isinstance(self._source, OwnSource):
            threads.grow()  # first, since later takes would wait for one that never runs
            job = Job(self._source.start(indices), transform)
        else:
            rng = partial(_generator, key, _SOURCE_STREAM)
            length = len(self._source)
            rows = indices if _core.are_rows(indices, length) else as_rows(indices, length)
            pending = self._source._submit(rows, self._allocator, rng)
            if transform is None:
                return pending
            job = Job(lambda _: pending.result(), transform, pending)
        threads.run(job)
        return job


def _generator(key: Callable[[], Key], stream: int) -> np.random.Generator:
    seed, *place = key()
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*place, stream)))
