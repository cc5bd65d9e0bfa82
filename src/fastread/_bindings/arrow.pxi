cdef extern from "engine/arrow_request.h" namespace "fastread::arrow" nogil:
    cdef cppclass CArrowPart "fastread::arrow::Part":
        pass

    cdef cppclass CArrowColumn "fastread::arrow::Column":
        CArrowColumn(string) except +raise_current
        void add_blob(shared_ptr[CBlob]) except +raise_current
        void add_node(int, uint64_t, span[CArrowPart], vector[size_t]) except +raise_current
        void drop_from_cache(CEngine&) except +raise_current

    cdef cppclass CArrowBytes "fastread::arrow::Bytes":
        byte* start "data.get"()
        size_t size

    cdef cppclass CArrowItems "fastread::arrow::Items":
        uint64_t count
        CArrowBytes is_null, values

    cdef cppclass CArrowRequest "fastread::arrow::ColumnRequest"(Request):
        CArrowRequest(
            CEngine&, shared_ptr[CCounters], shared_ptr[CArrowColumn], span[int64_t], span[byte]
        ) except +raise_current
        CArrowItems items(size_t) except +raise_current


cdef class ArrowColumn:
    cdef shared_ptr[CArrowColumn] column
    cdef list files  # kept, so that other columns of a file can find and share it

    def __cinit__(self, str name, list files, nodes):
        cdef span[byte] memory
        self.column.reset(new CArrowColumn(name.encode("utf-8", "replace")))
        self.files = files
        for file in files:
            self.column.get().add_blob((<Blob?>file).blob)
        for kind, width, parts, children in nodes:
            memory = bytes_of(parts, PyBUF_SIMPLE)
            self.column.get().add_node(
                kind,
                width,
                span[CArrowPart](<CArrowPart*>memory.data(), memory.size() // sizeof(CArrowPart)),
                children,
            )

    def drop_from_cache(self, Engine engine not None):
        with nogil:
            self.column.get().drop_from_cache(dereference(engine.engine))


cdef class _ArrowBytes:
    cdef CArrowBytes held

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.held.start(), self.held.size, False, flags)


cdef object array_of(CArrowBytes held):
    cdef _ArrowBytes base = _ArrowBytes()
    base.held = held
    return np.frombuffer(base, np.uint8) if held.size else np.empty(0, np.uint8)


cdef class ArrowRows:
    """Adds a request for the rows to `submission`. `items` is for after it has finished."""

    cdef shared_ptr[CArrowRequest] request

    def __cinit__(
        self,
        Submission submission not None,
        Engine engine not None,
        Counters counters not None,
        ArrowColumn column not None,
        rows,
        out,
    ):
        cdef span[int64_t] numbers = integers_of(rows)
        cdef span[byte] memory
        if out is not None:
            memory = bytes_of(out)
        self.request.reset(new CArrowRequest(
            dereference(engine.engine), counters.counters, column.column, numbers, memory
        ))
        submission.add(static_pointer_cast[Request, CArrowRequest](self.request), out)

    def items(self, size_t node):
        cdef CArrowItems items = self.request.get().items(node)
        return items.count, array_of(items.is_null) if items.is_null.size else None, array_of(items.values)
