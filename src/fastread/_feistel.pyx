# cython: freethreading_compatible=True, auto_pickle=False, cdivision=True, boundscheck=False
"""The network behind feed/permutation.py. In NumPy it made the sampler nearly twice as slow."""

from libc.stdint cimport int32_t, int64_t, uint32_t

cdef enum:
    ROUNDS = 6  # four leave neighbouring positions measurably related
    LANES = 256  # values that go through each round together, which lets the compiler vectorise

KEY_WORDS = ROUNDS

# It permutes the pairs (high, low): `low` has half the bits, and `high` just covers the length.
cdef struct Network:
    uint32_t low_bits
    uint32_t high_count
    double divisor  # takes a hash to below `high_count`
    uint32_t keys[ROUNDS]


def permute_in_place(int64_t[::1] values, length, keys):
    """Permutes `range(length)`, in which all `values` lie. `length` is from 4 to 2**62."""
    cdef Network network
    network.low_bits = (length - 1).bit_length() // 2
    network.high_count = ((length - 1) >> network.low_bits) + 1
    network.divisor = 0xFFFFFFFFU // network.high_count + 1
    network.keys = keys
    cdef int64_t end = length
    cdef Py_ssize_t i
    for i in range(0, values.shape[0], LANES):
        run(network, &values[i], min(<Py_ssize_t>LANES, values.shape[0] - i))
    # The network permutes a slightly longer range. Following its cycles leads back into ours.
    for i in range(values.shape[0]):
        while values[i] >= end:
            run(network, &values[i], 1)


cdef void run(Network network, int64_t* values, Py_ssize_t count) noexcept:
    cdef uint32_t[LANES] high, low
    cdef uint32_t total
    cdef Py_ssize_t i
    cdef int round
    for i in range(count):
        high[i] = values[i] >> network.low_bits
        low[i] = values[i] & ((1U << network.low_bits) - 1)
    for round in range(0, ROUNDS, 2):
        for i in range(count):
            # A double holds the quotient of two such integers closely enough to round it down.
            total = high[i] + <int32_t>(mix(low[i] ^ network.keys[round]) / network.divisor)
            high[i] = total - network.high_count if total >= network.high_count else total
            low[i] ^= mix(high[i] ^ network.keys[round + 1]) >> (32 - network.low_bits)
    for i in range(count):
        values[i] = <int64_t>high[i] << network.low_bits | low[i]


cdef inline uint32_t mix(uint32_t value) noexcept:
    """With MurmurHash3's multipliers. Only the high bits of the result are well mixed."""
    value *= 0x85EBCA6BU
    value ^= value >> 15
    return value * 0xC2B2AE35U
