# cython: freethreading_compatible=True, auto_pickle=False, boundscheck=False, wraparound=False
"""Makes a batch's strings with no Python for each."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t


def decode(const unsigned char[::1] values, const int64_t[::1] offsets, object[::1] out):
    cdef Py_ssize_t i
    if offsets.shape[0] != out.shape[0] + 1:
        raise ValueError("there must be one more offset than there are strings")
    for i in range(out.shape[0]):
        if not 0 <= offsets[i] <= offsets[i + 1] <= values.shape[0]:
            raise IndexError("a string is out of bounds")
        out[i] = PyUnicode_DecodeUTF8(
            <char*>&values[offsets[i]], offsets[i + 1] - offsets[i], NULL
        )
