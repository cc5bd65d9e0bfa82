"""Starts one of a loader's batches: it is read, then perhaps transformed."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastread import _core
from fastread.feed.lookahead import Lookahead
from fastread.feed.permutation import Indices, Key
from fastread.feed.stats import Stages
from fastread.feed.user_source import UserSource
from fastread.readers.batch import Batch
from fastread.readers.outputs import Allocator
from fastread.runtime.threads import Task, check_cancelled
from fastread.runtime.transforms import takes_rng
from fastread.sources.indices import as_rows
from fastread.sources.pending import Pending
from fastread.sources.source import Source

Handle = Pending[Any] | Task[Any]

# A source that augments and the loader's transform draw from different streams.
_SOURCE_STREAM, _TRANSFORM_STREAM = 0, 1


class Submitter:
    def __init__(
        self, source: Any, allocator: Allocator | None, transform: Callable[..., Any] | None
    ) -> None:
        for name, function in {"allocator": allocator, "transform": transform}.items():
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be callable, not {function!r}")
        self.source = source if isinstance(source, Source) else UserSource(source, allocator)
        #: A user's own `submit` may be tied to the consumer's thread.
        self.is_thread_safe = isinstance(source, Source)
        self._allocator = allocator
        self._transform = transform
        self._takes_rng = transform is not None and takes_rng(transform)

    def submit(
        self,
        indices: Indices,
        key: Callable[[int], Key],
        step: int,
        lookahead: Lookahead | None,
        owner: object,
    ) -> tuple[Handle, Stages]:
        """Starts a batch, which is cancelled once its handle and its `owner` have been dropped.

        ``key(step)`` gives the seed, epoch and position that its generators follow. An error is
        left for the handle to raise, when the batch is due.
        """
        stages = Stages()
        try:
            return self._submit(indices, key, step, lookahead, stages, owner), stages
        except Exception as error:
            return Task.failed(error), stages

    def _submit(
        self,
        indices: Indices,
        key: Callable[[int], Key],
        step: int,
        lookahead: Lookahead | None,
        stages: Stages,
        owner: object,
    ) -> Handle:
        source, transform = self.source, self._transform
        if transform is not None and self._takes_rng:
            transform = partial(transform, rng=_generator(key, step, _TRANSFORM_STREAM))
        if isinstance(source, UserSource):
            read = source.submit(indices)
            if transform is not None:
                read = partial(_transformed, read, transform, stages)
            return Task(read, owner=owner).start()

        batch = Batch(self._allocator, partial(_generator, key, step, _SOURCE_STREAM))
        length = len(source)
        rows = indices if _core.are_rows(indices, length) else as_rows(indices, length)
        batch.diversion = delivery = lookahead.start(step, indices) if lookahead else None
        result = source._request(batch, rows)
        if batch.steps:
            batch.steps.insert(0, stages.begin_steps)
        if delivery:
            batch.steps.insert(0, delivery.finish)
            stages.outstanding = delivery.kept.outstanding
        if transform is not None:
            read, transformed = result, list[Any]()
            batch.then(lambda: transformed.append(_transformed(read, transform, stages)))
            result = transformed.pop
        return Pending(batch, result, source._label)


def _transformed(read: Callable[[], Any], transform: Callable[[Any], Any], stages: Stages) -> Any:
    batch = read()
    check_cancelled()
    stages.transform_began = time.perf_counter()
    try:
        return transform(batch)
    finally:
        stages.transform_ended = time.perf_counter()


def _generator(key: Callable[[int], Key], step: int, stream: int) -> np.random.Generator:
    seed, *place = key(step)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*place, stream)))
