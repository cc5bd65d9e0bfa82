"""Random permutations and fractions that can be evaluated at any position.

Checkpoints refer to these values, so they must never change. That is why they are made of exact
arithmetic and BLAKE2 alone, and not of NumPy's generators, whose streams may change.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from fastread import _feistel

Indices = NDArray[np.int64]
Key = tuple[int, ...]
"""Selects one permutation, such as (seed, epoch)."""

LONGEST = 2**62  # so that each half of an index, and the sum of two halves, fits 32 bits

# A Feistel network is far from uniform when its halves have only a few bits, so lengths up to
# this are shuffled by sorting.
_LONGEST_SORTED = 4096


def permute(positions: Indices, length: int, key: Key) -> Indices:
    """The values at `positions` of a uniformly random permutation of `range(length)`."""
    if length <= _LONGEST_SORTED:
        # The draws are distinct, so every sorting algorithm gives the same order.
        return np.argsort(_split_mix(np.arange(length), key))[positions]
    values = positions.astype(np.int64)
    keys = np.frombuffer(_digest(key), "<u4", _feistel.KEY_WORDS).tolist()
    _feistel.permute_in_place(values, int(length), keys)
    return values


def fractions(positions: Indices, key: Key) -> NDArray[np.float64]:
    """An independent, uniform value in [0, 1) for each position."""
    return (_split_mix(positions, key) >> np.uint64(11)) * 2.0**-53


def _digest(key: Key) -> bytes:
    return hashlib.blake2b(",".join(map(str, key)).encode()).digest()


def _split_mix(positions: Indices, key: Key) -> NDArray[np.uint64]:
    """The outputs of a SplitMix64 generator at these positions."""
    values = positions.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    values += np.frombuffer(_digest(key), "<u8")[0]
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values
