from libc.string cimport memcpy

cdef extern from "cache/kept_rows.h" nogil:
    cdef cppclass CClaim "fastread::KeptRows::Claim":
        pass

    cdef cppclass CCopy "fastread::KeptRows::Copy":
        pass

    cdef cppclass CKeptRows "fastread::KeptRows":
        CKeptRows(int64_t, int64_t, int64_t, uint32_t) except +raise_current
        void add_batch() except +raise_current
        int64_t add(
            uint32_t, span[int64_t], span[int64_t], span[int64_t], span[int64_t]
        ) except +raise_current
        bool matches(int64_t, span[int64_t], span[int64_t]) except +raise_current
        vector[CClaim] claim(int64_t, int64_t, int64_t) except +raise_current
        vector[CCopy] keep(span[int64_t], span[int64_t]) except +raise_current
        void give_up(span[int64_t]) except +raise_current
        bool sizes(int64_t, span[int64_t]) except +raise_current
        vector[CCopy] locate(int64_t, int64_t) except +raise_current
        void release(int64_t) except +raise_current
        int64_t bytes()

cdef extern from "engine/engine.h" nogil:
    cdef cppclass CCacheLoan "fastread::CacheLoan":
        CCacheLoan(CEngine&, uint64_t) except +raise_current

cdef extern from "engine/verify_request.h" namespace "fastread" nogil:
    cdef cppclass VerifyRequest(CRequest):
        VerifyRequest(vector[shared_ptr[CBlob]]) except +raise_current


cdef columns_of(const void* records, size_t count, size_t record_bytes):
    """Records of int64 fields, as an array with a contiguous row for each field."""
    array = np.empty((count, record_bytes // sizeof(int64_t)), INT64)
    if count:
        memcpy(bytes_of(array).data(), records, count * record_bytes)
    return array.T.copy()


cdef class KeptRows:
    """Keeps the GIL throughout, so that a fork never copies it halfway through a change."""

    cdef unique_ptr[CKeptRows] rows

    def __cinit__(self, int64_t period, int64_t limit_bytes, int64_t page_bytes, uint32_t pages):
        self.rows.reset(new CKeptRows(period, limit_bytes, page_bytes, pages))

    def add_batch(self):
        self.rows.get().add_batch()

    def add(self, uint32_t kind, starts, lengths, sizes, units):
        return self.rows.get().add(
            kind, integers_of(starts), integers_of(lengths), integers_of(sizes), integers_of(units)
        )

    def matches(self, int64_t first, starts, lengths):
        return self.rows.get().matches(first, integers_of(starts), integers_of(lengths))

    def claim(self, int64_t first, int64_t count, int64_t horizon):
        cdef vector[CClaim] claims = self.rows.get().claim(first, count, horizon)
        return columns_of(claims.data(), claims.size(), sizeof(CClaim))

    def keep(self, items, sizes):
        cdef vector[CCopy] copies = self.rows.get().keep(integers_of(items), integers_of(sizes))
        return columns_of(copies.data(), copies.size(), sizeof(CCopy))

    def give_up(self, items):
        self.rows.get().give_up(integers_of(items))

    def sizes(self, int64_t first, out):
        return self.rows.get().sizes(first, integers_of(out, PyBUF_WRITABLE))

    def locate(self, int64_t first, int64_t count):
        cdef vector[CCopy] copies = self.rows.get().locate(first, count)
        return columns_of(copies.data(), copies.size(), sizeof(CCopy))

    def release(self, int64_t batch):
        self.rows.get().release(batch)

    @property
    def nbytes(self):
        return self.rows.get().bytes()


cdef class CacheLoan:
    cdef unique_ptr[CCacheLoan] loan

    def __cinit__(self, Engine engine not None, uint64_t size):
        self.loan.reset(new CCacheLoan(dereference(engine.engine), size))


def verification(blobs):
    cdef vector[shared_ptr[CBlob]] shared
    for blob in blobs:
        shared.push_back((<Blob?>blob).blob)
    return request_of(new VerifyRequest(shared), None)
