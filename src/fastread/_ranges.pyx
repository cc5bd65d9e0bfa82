# cython: freethreading_compatible=True, auto_pickle=False, boundscheck=False, wraparound=False
"""Loops behind readers/. NumPy needs an index for each item, a call for each range, or a sort."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector


def copy(
    const unsigned char[::1] source,
    unsigned char[::1] out,
    const int64_t[:] starts,
    const int64_t[:] targets,
    const int64_t[:] sizes,
):
    if not starts.shape[0] == targets.shape[0] == sizes.shape[0]:
        raise ValueError("each range needs a start, a target and a size")
    cdef Py_ssize_t i
    cdef int64_t size
    with nogil:
        for i in range(sizes.shape[0]):
            size = sizes[i]
            if size < 0 or not (
                0 <= starts[i] <= source.shape[0] - size and 0 <= targets[i] <= out.shape[0] - size
            ):
                raise IndexError("a range is out of bounds")
            memcpy(&out[targets[i]], &source[starts[i]], size)


def first_places(const int64_t[::1] rows, int64_t[::1] out):
    if rows.shape[0] != out.shape[0]:
        raise ValueError("each row needs a place in out")
    cdef int bits = (<object>rows.shape[0]).bit_length() + 1  # the table stays half empty
    cdef vector[int64_t] places
    places.assign(<size_t>1 << bits, -1)
    cdef Py_ssize_t i
    cdef size_t slot
    with nogil:
        for i in range(rows.shape[0]):
            slot = (<uint64_t>rows[i] * 0x9E3779B97F4A7C15ULL) >> (64 - bits)  # Fibonacci hashing
            while places[slot] >= 0 and rows[places[slot]] != rows[i]:
                slot = (slot + 1) & (places.size() - 1)
            if places[slot] < 0:
                places[slot] = i
            out[i] = places[slot]
