# cython: freethreading_compatible=True, auto_pickle=False
"""The binding of csrc/decode/image. _image.pyi documents it."""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "decode/image/scale.h" namespace "fastread::image" nogil:
    cdef struct Interval:
        double start, stop

    cdef struct Size:
        size_t height, width

    cdef struct Box:
        Interval rows, columns

    cdef struct Source:
        const uint8_t* pixels
        size_t height, width, stride

    cdef struct Target:
        uint8_t* pixels
        size_t height, width
        bint reverses_rows, reverses_columns

    void c_scale "fastread::image::scale"(Source, Box, Target) except +
    void scale_portably(Source, Box, Target) except +
    Box c_random_box "fastread::image::random_box"(Size, Interval, Interval, uint64_t)


# The first fields of the struct in Arrow's C data interface, whose layout is fixed for good.
cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    void** buffers
    ArrowArray** children


cdef class ArrowBytes:
    cdef object capsule
    cdef void* start
    cdef Py_ssize_t size

    def __cinit__(self, capsule, Py_ssize_t pixels):
        cdef ArrowArray* lists = <ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array")
        if lists.length != pixels or lists.offset or lists.n_children != 1:
            raise ValueError("not a list for each pixel")
        cdef ArrowArray* values = lists.children[0]
        if values.length != 4 * pixels or values.offset or values.n_buffers != 2:
            raise ValueError("not four values for each pixel")
        self.capsule, self.start, self.size = capsule, values.buffers[1], values.length

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.size, True, flags)


def scale(const uint8_t[:, :, ::1] rgbx not None, box, uint8_t[:, :, ::1] rgb not None, bint portably=False):
    if rgbx.shape[2] != 4 or rgb.shape[2] != 3:
        raise ValueError("scale takes pixels of four bytes and gives pixels of three")
    left, top, right, bottom = box
    cdef Box region = Box(Interval(top, bottom), Interval(left, right))
    cdef Source source = Source(&rgbx[0, 0, 0], rgbx.shape[0], rgbx.shape[1], rgbx.strides[0])
    cdef Target target = Target(&rgb[0, 0, 0], rgb.shape[0], rgb.shape[1], False, False)
    with nogil:
        if portably:
            scale_portably(source, region, target)
        else:
            c_scale(source, region, target)


def random_box(size_t height, size_t width, area, ratio, uint64_t seed):
    cdef Box box = c_random_box(
        Size(height, width), Interval(area[0], area[1]), Interval(ratio[0], ratio[1]), seed
    )
    return int(box.columns.start), int(box.rows.start), int(box.columns.stop), int(box.rows.stop)
