"""The batches that a loader will draw, where that can be known without drawing them."""

import sys
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import numpy as np

from fastread.feed.chunk_order import ChunkShuffled
from fastread.feed.epochs import Pass
from fastread.feed.given_batches import GivenBatches, KeyedBatches
from fastread.feed.permutation import Indices
from fastread.feed.sampler import Sampler


def upcoming(sampler: Sampler | GivenBatches, current: Pass, step: int) -> Iterator[Any] | None:
    """Those from `step` on, and then the likeliest next passes' without end."""
    if isinstance(sampler, Sampler):
        if isinstance(sampler._order, ChunkShuffled):
            return None  # it is made for the chunk cache
        return sampled_from(sampler, current, step)
    given = sampler.given
    if isinstance(given, KeyedBatches):
        return given.foresee(step) if given.foresee else None
    return islice(_repeated(given), current.start + step, None) if _is_fixed(given) else None


def sampled_from(sampler: Sampler, current: Pass, step: int, stride: int = 1) -> Iterator[Indices]:
    """Each `stride`-th batch from `step` on, and in the next epochs from the same remainder."""
    yield from islice(sampler._batches(current), step, None, stride)
    if len(sampler) > step % stride:
        for epoch in count(current.epoch + 1):
            yield from islice(sampler._batches(Pass(epoch)), step % stride, None, stride)


def is_in_order(sampler: Sampler | GivenBatches) -> bool:
    return isinstance(sampler, Sampler) and not sampler._order.is_random


def _repeated(batches: Any) -> Iterator[Any]:
    while len(batches):
        yield from batches


def _is_fixed(given: Any) -> bool:
    """Whether iterating once more has no effect, and gives the same."""
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and type(given) is torch_data.BatchSampler:
        return type(given.sampler) is torch_data.DistributedSampler or _is_fixed(given.sampler)
    return isinstance(given, list | tuple | np.ndarray)
