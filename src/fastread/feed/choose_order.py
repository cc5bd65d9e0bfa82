"""From a sampler's options to its order."""

from collections.abc import Sized

import numpy as np
from numpy.typing import ArrayLike

from fastread.feed import checks
from fastread.feed.chunk_order import chunk_shuffled
from fastread.feed.mixed_order import Mixed
from fastread.feed.orders import Order, Sequential, Shuffled, Weighted
from fastread.feed.permutation import LONGEST
from fastread.feed.schedule import Batching
from fastread.sources.mix import mixture_of
from fastread.sources.source import Source


def choose_order(
    source: Sized | int,
    shuffle: object,
    weights: ArrayLike | None,
    window: int | None,
    num_samples: int | None,
    batching: Batching,
) -> Order:
    if not isinstance(shuffle, bool | np.bool_) and shuffle != "chunks":
        raise ValueError(f'shuffle must be True, False or "chunks", not {shuffle!r}')
    if window is not None:
        if shuffle != "chunks":
            raise ValueError(f'window goes with shuffle="chunks", not with {shuffle=}')
        window = checks.integer("window", window, at_least=1)
    if isinstance(source, str | bytes):
        raise TypeError(f"expected a source or a length, not {source!r}: open it first")
    length = len(source) if isinstance(source, Sized) else checks.integer("the length", source)
    if length > LONGEST:
        raise ValueError(f"the length must be at most 2**62, not {length}")
    if isinstance(source, Source) and (mixture := mixture_of(source)):
        if weights is not None or shuffle == "chunks":
            raise ValueError('a mix has its own order, so it takes no weights or shuffle="chunks"')
        return Mixed(mixture, bool(shuffle), num_samples)
    if weights is not None:
        if shuffle == "chunks" or not shuffle:
            raise ValueError(f"weights draw rows at random, so they can't go with {shuffle=}")
        return Weighted(length, weights)
    if shuffle != "chunks":
        return Shuffled(length) if shuffle else Sequential(length)
    if not isinstance(source, Sized):
        raise TypeError('shuffle="chunks" needs the source itself, not its length')
    return chunk_shuffled(source, batching, window) or Shuffled(length)
