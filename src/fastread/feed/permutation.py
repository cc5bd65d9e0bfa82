"""Random permutations and fractions that can be evaluated at any position.

Checkpoints refer to these values, so they must never change. That is why they are made of integer
arithmetic and BLAKE2 alone, and not of NumPy's generators, whose streams may change.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Key = tuple[int, ...]
"""Selects one permutation, such as (seed, epoch)."""

LONGEST = 2**62  # so that each half of an index, and the sum of two halves, fits 32 bits

# A Feistel network is far from uniform when its halves have only a few bits, so lengths up to
# this are shuffled by sorting.
_LONGEST_SORTED = 4096
_ROUNDS = 6  # four leave neighbouring positions measurably related
_MURMUR_MULTIPLIERS = np.uint32(0x85EBCA6B), np.uint32(0xC2B2AE35)


def permute(positions: Indices, length: int, key: Key) -> Indices:
    """The values at `positions` of a uniformly random permutation of `range(length)`."""
    if length <= _LONGEST_SORTED:
        # The draws are distinct, so every sorting algorithm gives the same order.
        return np.argsort(_split_mix(np.arange(length), key))[positions]
    round_keys = np.frombuffer(_digest(key), "<u4", _ROUNDS)
    values = _feistel(positions, length, round_keys)
    # The network permutes a slightly longer range. Following its cycles leads back into ours.
    while (outside := np.flatnonzero(values >= length)).size:
        values[outside] = _feistel(values[outside], length, round_keys)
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


def _feistel(values: Indices, length: int, round_keys: NDArray[np.uint32]) -> Indices:
    """Permutes the pairs (high, low): `low` has half the bits, and `high` just covers `length`.

    The halves are uint32, which NumPy works through more than twice as fast as uint64.
    """
    low_bits = (length - 1).bit_length() // 2
    high_count = ((length - 1) >> low_bits) + 1
    high = (values >> low_bits).astype(np.uint32)
    low = values.astype(np.uint32) & np.uint32((1 << low_bits) - 1)
    modulus, divisor = np.uint32(high_count), np.uint32(-(-(2**32) // high_count))
    for high_key, low_key in round_keys.reshape(-1, 2):
        high += _hash(low, high_key) // divisor
        np.minimum(high, high - modulus, out=high)  # the remainder: a smaller value wraps around
        low ^= _hash(high, low_key) >> np.uint32(32 - low_bits)
    values = high.astype(np.int64)
    values <<= low_bits
    values |= low
    return values


def _hash(half: NDArray[np.uint32], round_key: np.uint32) -> NDArray[np.uint32]:
    """Only the high bits of the result are well mixed."""
    mixed = half ^ round_key
    mixed *= _MURMUR_MULTIPLIERS[0]
    mixed ^= mixed >> np.uint32(15)
    mixed *= _MURMUR_MULTIPLIERS[1]
    return mixed
