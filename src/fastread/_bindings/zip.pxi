cdef extern from "engine/zip_request.h" namespace "fastread" nogil:
    cdef cppclass ZipMember "fastread::codec::ZipMember":
        pass

    cdef cppclass ZipBlobs "fastread::BlobSet":
        uint32_t add(shared_ptr[CBlob]) except +raise_current

    cdef cppclass ZipRequest(Request):
        ZipRequest(
            CEngine&, shared_ptr[CCounters], shared_ptr[ZipBlobs], span[ZipMember], span[byte]
        ) except +raise_current
        pair[size_t, string] first_damage() except +raise_current


cdef class ZipFile:
    """Remembers from batch to batch how reading the file has gone."""

    cdef shared_ptr[ZipBlobs] blobs
    cdef Blob file  # kept, so that other columns of the file can find and share it

    def __cinit__(self, Blob file not None):
        self.file = file
        self.blobs = make_shared[ZipBlobs]()
        self.blobs.get().add(file.blob)


cdef class ZipMembers:
    """Adds a request for the members to `submission`. The method is for after it has finished."""

    cdef shared_ptr[ZipRequest] request

    def __cinit__(
        self,
        Submission submission not None,
        Engine engine not None,
        Counters counters not None,
        ZipFile file not None,
        members,
        out,
    ):
        cdef span[byte] memory = bytes_of(members, PyBUF_SIMPLE)
        cdef span[ZipMember] records = span[ZipMember](
            <ZipMember*>memory.data(), memory.size() // sizeof(ZipMember)
        )
        self.request.reset(new ZipRequest(
            dereference(engine.engine), counters.counters, file.blobs, records, bytes_of(out)
        ))
        submission.add(static_pointer_cast[Request, ZipRequest](self.request), (members, out))

    def first_damage(self):
        position, cause = self.request.get().first_damage()
        return (position, cause.decode()) if cause else None
