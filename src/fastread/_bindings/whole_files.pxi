ctypedef const CBlob CConstBlob

cdef extern from "store/lazy_file.h" namespace "fastread" nogil:
    cdef cppclass LazyFile(CBlob):
        LazyFile(string) except +raise_current

cdef extern from "engine/files_request.h" namespace "fastread" nogil:
    cdef cppclass FilesRequest(CRequest):
        FilesRequest(vector[shared_ptr[CConstBlob]]) except +raise_current
        void write_offsets(span[int64_t]) except +raise_current
        void write_bytes(span[byte]) except +raise_current


cdef class WholeFiles(Request):
    def __cinit__(self, files):
        cdef vector[shared_ptr[CConstBlob]] blobs
        cdef shared_ptr[CBlob] blob
        for file in files:
            if isinstance(file, RemoteBlob):
                blob = (<RemoteBlob>file).blob
            else:
                blob.reset(new LazyFile(os.fsencode(file)))
            blobs.push_back(static_pointer_cast[CConstBlob, CBlob](blob))
        self.request.reset(new FilesRequest(blobs))

    def write_offsets(self, offsets):
        (<FilesRequest*>self.request.get()).write_offsets(integers_of(offsets, PyBUF_WRITABLE))

    def write_bytes(self, out):
        cdef span[byte] memory = bytes_of(out)
        with nogil:
            (<FilesRequest*>self.request.get()).write_bytes(memory)
