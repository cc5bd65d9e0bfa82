# cython: freethreading_compatible=True, auto_pickle=False, boundscheck=False, wraparound=False
"""Makes a batch's strings with no Python for each."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t

cdef extern from "<string.h>":
    size_t strnlen(const char*, size_t)

ctypedef object (*Make)(const char* start, Py_ssize_t size)


def decode(values, offsets, out):
    fill(values, offsets, out, as_str)


def cut(values, offsets, out):
    fill(values, offsets, out, as_c_string)


cdef object as_str(const char* start, Py_ssize_t size):
    return PyUnicode_DecodeUTF8(<char*>start, size, NULL)


cdef object as_c_string(const char* start, Py_ssize_t size):
    return PyBytes_FromStringAndSize(start, strnlen(start, size))


cdef fill(const unsigned char[::1] values, const int64_t[::1] offsets, object[::1] out, Make make):
    cdef Py_ssize_t i
    if offsets.shape[0] != out.shape[0] + 1:
        raise ValueError("there must be one more offset than there are strings")
    for i in range(out.shape[0]):
        if not 0 <= offsets[i] <= offsets[i + 1] <= values.shape[0]:
            raise IndexError("a string is out of bounds")
        out[i] = make(<const char*>&values[offsets[i]], offsets[i + 1] - offsets[i])
