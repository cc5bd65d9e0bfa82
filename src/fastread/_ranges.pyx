# cython: freethreading_compatible=True, auto_pickle=False, boundscheck=False, wraparound=False
"""Loops behind readers/. NumPy would need an index for each item, a sort, or six passes."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

ctypedef fused Column:
    int32_t
    int64_t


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


def renumber(
    const unsigned char[:, ::1] data,
    const Column[::1] indices,
    const int64_t[::1] indptr,
    const int32_t[::1] table,
    const int64_t[::1] firsts,
    const int64_t[::1] widths,
    unsigned char[:, ::1] new_data,
    int32_t[::1] new_indices,
    int64_t[::1] new_indptr,
):
    cdef Py_ssize_t row, entry, kept = 0, size = data.shape[1]
    cdef const int32_t* columns
    cdef int32_t column
    cdef uint64_t width
    with nogil:
        new_indptr[0] = 0
        for row in range(firsts.shape[0]):
            columns, width = &table[firsts[row]], widths[row]
            for entry in range(indptr[row], indptr[row + 1]):
                if <uint64_t>indices[entry] >= width:
                    with gil:
                        return row
                # A dropped entry is written too, and then overwritten: a branch would be a guess.
                column = new_indices[kept] = columns[indices[entry]]
                if size == 4:  # a size that the compiler knows is one move
                    memcpy(&new_data[kept, 0], &data[entry, 0], 4)
                elif size == 8:
                    memcpy(&new_data[kept, 0], &data[entry, 0], 8)
                else:
                    memcpy(&new_data[kept, 0], &data[entry, 0], size)
                kept += column >= 0
            new_indptr[row + 1] = kept
    return None
