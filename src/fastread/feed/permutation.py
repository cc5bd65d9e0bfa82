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

_Words = NDArray[np.uint64]

# A Feistel network is far from uniform when its halves have only a few bits, so lengths up to
# this are shuffled by sorting.
_LONGEST_SORTED = 4096
_ROUND_PAIRS = 3  # four rounds leave neighbouring positions measurably related; six don't

# The constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


def permute(positions: Indices, length: int, key: Key) -> Indices:
    """The values at `positions` of a uniformly random permutation of `range(length)`."""
    if length <= _LONGEST_SORTED:
        # The draws are distinct, so every sorting algorithm gives the same order.
        return np.argsort(_draws(np.arange(length), key))[positions]
    words = _words(key)
    values = _feistel(positions.view(np.uint64), length, words)
    # The network permutes a slightly longer range. Following its cycles leads back into ours.
    while (outside := np.flatnonzero(values >= np.uint64(length))).size:
        values[outside] = _feistel(values[outside], length, words)
    return values.view(np.int64)


def fractions(positions: Indices, key: Key) -> NDArray[np.float64]:
    """An independent, uniform value in [0, 1) for each position."""
    return (_draws(positions, key) >> np.uint64(11)) * 2.0**-53


def _words(key: Key) -> _Words:
    digest = hashlib.blake2b(",".join(map(str, key)).encode()).digest()
    return np.frombuffer(digest, "<u8")


def _draws(positions: Indices, key: Key) -> _Words:
    values = positions.view(np.uint64) * _INCREMENT + _words(key)[0]
    values ^= values >> np.uint64(30)
    values = _scramble(values)
    values ^= values >> np.uint64(31)
    return values


def _scramble(values: _Words) -> _Words:
    """Mixes `values` in place, one to one. The high bits come out best."""
    values *= _FIRST_MULTIPLIER
    values ^= values >> np.uint64(27)
    values *= _SECOND_MULTIPLIER
    return values


def _feistel(values: _Words, length: int, words: _Words) -> _Words:
    """Permutes the pairs (high, low): `low` has half the bits, `high` just covers `length`."""
    low_bits = (length - 1).bit_length() // 2
    high_count = np.uint64(((length - 1) >> low_bits) + 1)
    high = values >> np.uint64(low_bits)
    low = values & np.uint64((1 << low_bits) - 1)
    for high_word, low_word in words.reshape(-1, 2)[:_ROUND_PAIRS]:
        step = _scramble(low ^ high_word)
        step >>= np.uint64(32)
        step *= high_count
        step >>= np.uint64(32)
        high += step
        np.minimum(high, high - high_count, out=high)  # modulo: too small a value wraps around
        low ^= _scramble(high ^ low_word) >> np.uint64(64 - low_bits)
    high <<= np.uint64(low_bits)
    high |= low
    return high
