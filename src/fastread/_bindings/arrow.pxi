cdef extern from "engine/arrow_request.h" namespace "fastread::arrow" nogil:
    cdef cppclass CArrowArray "fastread::arrow::Array":
        pass

    cdef cppclass CArrowColumn "fastread::arrow::Column":
        CArrowColumn(string) except +raise_current
        void add_blob(shared_ptr[CBlob]) except +raise_current
        void add_node(int, uint64_t, span[CArrowArray], vector[size_t]) except +raise_current
        void drop_from_cache(CEngine&) except +raise_current

    cdef cppclass CArrowItems "fastread::arrow::Items":
        uint64_t count
        CSharedBytes is_null, values

    cdef cppclass CArrowRequest "fastread::arrow::ColumnRequest"(CRequest):
        CArrowRequest(shared_ptr[CArrowColumn], span[int64_t], span[byte]) except +raise_current
        CArrowItems items(size_t) except +raise_current


cdef class ArrowColumn:
    cdef shared_ptr[CArrowColumn] column
    cdef list files  # kept, so that other columns of a file can find and share it

    def __cinit__(self, str name, list files, nodes):
        cdef span[CArrowArray] listed
        self.column.reset(new CArrowColumn(name.encode("utf-8", "replace")))
        self.files = files
        for file in files:
            self.column.get().add_blob((<Blob?>file).blob)
        for encoding, width, arrays, children in nodes:
            listed = records_of[CArrowArray](bytes_of(arrays, PyBUF_SIMPLE))
            self.column.get().add_node(encoding, width, listed, children)

    def drop_from_cache(self, Engine engine not None):
        with nogil:
            self.column.get().drop_from_cache(dereference(engine.engine))


cdef class ArrowRows(Request):
    def __cinit__(self, ArrowColumn column not None, rows, out):
        self.request.reset(new CArrowRequest(column.column, integers_of(rows), bytes_of(out)))
        self.borrowed = out

    def items(self, size_t node):
        cdef CArrowItems items = (<CArrowRequest*>self.request.get()).items(node)
        is_null = array_of(items.is_null, np.bool_) if items.is_null.size else None
        return items.count, is_null, array_of(items.values, np.uint8)
