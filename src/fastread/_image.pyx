# cython: freethreading_compatible=True, auto_pickle=False
"""The binding of csrc/image. _image.pyi documents it."""

from libc.stdint cimport uint8_t


cdef extern from "image/scale.h" namespace "fastread::image" nogil:
    cdef struct Interval:
        double start, stop

    cdef struct Source:
        const uint8_t* pixels
        size_t height, width

    cdef struct Target:
        uint8_t* pixels
        size_t height, width

    void c_scale "fastread::image::scale"(Source, Interval, Interval, Target) except +


def scale(const uint8_t[:, :, ::1] rgbx not None, box, uint8_t[:, :, ::1] rgb not None):
    if rgbx.shape[2] != 4 or rgb.shape[2] != 3:
        raise ValueError("scale takes pixels of four bytes and gives pixels of three")
    left, top, right, bottom = box
    cdef Interval rows = Interval(top, bottom), columns = Interval(left, right)
    cdef Source source = Source(&rgbx[0, 0, 0], rgbx.shape[0], rgbx.shape[1])
    cdef Target target = Target(&rgb[0, 0, 0], rgb.shape[0], rgb.shape[1])
    with nogil:
        c_scale(source, rows, columns, target)
