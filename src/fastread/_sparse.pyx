# cython: freethreading_compatible=True, auto_pickle=False, boundscheck=False, wraparound=False
"""The loop behind readers/aligned.py. NumPy would pass over the entries six times."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

ctypedef fused Column:
    int32_t
    int64_t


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
