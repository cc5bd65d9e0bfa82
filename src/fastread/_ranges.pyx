# cython: freethreading_compatible=True, auto_pickle=False, boundscheck=False, wraparound=False
"""The loop behind readers/ranges.py. NumPy needs an index for each item, or a call for each range."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy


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
