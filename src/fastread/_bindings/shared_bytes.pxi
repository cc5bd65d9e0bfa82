cdef extern from "engine/shared_bytes.h" namespace "fastread" nogil:
    cdef cppclass CSharedBytes "fastread::SharedBytes":
        byte* start "data.get"()
        size_t size


cdef class _SharedBytes:
    cdef CSharedBytes held

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.held.start(), self.held.size, False, flags)


cdef object array_of(CSharedBytes held, dtype):
    cdef _SharedBytes base = _SharedBytes()
    base.held = held
    return np.frombuffer(base, dtype) if held.size else np.empty(0, dtype)
