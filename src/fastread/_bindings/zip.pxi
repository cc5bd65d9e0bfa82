cdef extern from "engine/zip_request.h" namespace "fastread" nogil:
    cdef cppclass ZipMember "fastread::codec::ZipMember":
        pass

    cdef cppclass ZipBlobs "fastread::BlobSet":
        uint32_t add(shared_ptr[CBlob]) except +raise_current

    cdef cppclass ZipRequest(CRequest):
        ZipRequest(shared_ptr[ZipBlobs], span[ZipMember], span[byte]) except +raise_current
        pair[size_t, string] first_damage() except +raise_current


cdef class ZipFile:
    """Remembers from batch to batch how reading the file has gone."""

    cdef shared_ptr[ZipBlobs] blobs
    cdef Blob file  # kept, so that other columns of the file can find and share it

    def __cinit__(self, Blob file not None):
        self.file = file
        self.blobs = make_shared[ZipBlobs]()
        self.blobs.get().add(file.blob)


cdef class ZipMembers(Request):
    def __cinit__(self, ZipFile file not None, members, out):
        cdef span[ZipMember] records = records_of[ZipMember](bytes_of(members, PyBUF_SIMPLE))
        self.request.reset(new ZipRequest(file.blobs, records, bytes_of(out)))
        self.borrowed = members, out

    def first_damage(self):
        position, cause = (<ZipRequest*>self.request.get()).first_damage()
        return (position, cause.decode()) if cause else None
