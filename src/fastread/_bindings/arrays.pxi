cdef extern from "engine/array_request.h" namespace "fastread" nogil:
    const size_t kMaxRank
    const uint64_t kMaxFilteredChunkBytes

    cdef cppclass Codec:
        string name
        uint32_t element_bytes, block_elements

    cdef cppclass StoredChunk:
        pass

    cdef cppclass CChunkIndex "fastread::ChunkIndex":
        pass

    cdef cppclass CChunkTable "fastread::ChunkTable"(CChunkIndex):
        CChunkTable(
            shared_ptr[CBlob], vector[int64_t], vector[int64_t], uint64_t, span[StoredChunk], bool
        ) except +raise_current

    cdef cppclass CStoredArray "fastread::StoredArray":
        CStoredArray(string, shared_ptr[CChunkIndex], vector[Codec], string) except +raise_current

    cdef cppclass CDataset "fastread::Dataset":
        CDataset(vector[shared_ptr[CStoredArray]]) except +raise_current
        void drop_from_cache(CEngine&) except +raise_current

    cdef cppclass ArrayRequest(CRequest):
        ArrayRequest(shared_ptr[CDataset]) except +raise_current
        ArrayRequest(
            shared_ptr[CDataset], span[int64_t], span[int64_t], span[byte]
        ) except +raise_current
        ArrayRequest(
            shared_ptr[CDataset], span[int64_t], vector[int64_t], vector[int64_t], span[byte]
        ) except +raise_current

MAX_RANK = kMaxRank
MAX_FILTERED_CHUNK_BYTES = kMaxFilteredChunkBytes


cdef vector[Codec] as_codecs(codecs) except *:
    cdef vector[Codec] chain
    cdef Codec codec
    for name, element_bytes, block_elements in codecs:
        codec.name = name.encode()
        codec.element_bytes, codec.block_elements = element_bytes, block_elements
        chain.push_back(codec)
    return chain


cdef class ChunkIndex:
    cdef shared_ptr[CChunkIndex] index


cdef class ChunkTable(ChunkIndex):
    cdef Blob file  # kept, so that other arrays of the file can find and share it

    def __cinit__(self, Blob file not None, shape, chunks, item_size, table, bint filtered):
        cdef span[StoredChunk] stored = records_of[StoredChunk](bytes_of(table, PyBUF_SIMPLE))
        self.file = file
        self.index.reset(new CChunkTable(file.blob, shape, chunks, item_size, stored, filtered))


cdef class StoredArray:
    cdef shared_ptr[CStoredArray] array
    cdef ChunkIndex index  # kept for its file

    def __cinit__(self, str name, ChunkIndex index not None, codecs, bytes fill):
        cdef string label = name.encode("utf-8", "replace")
        self.index = index
        self.array.reset(new CStoredArray(label, index.index, as_codecs(codecs), fill))


cdef class Dataset:
    cdef shared_ptr[CDataset] dataset

    def __cinit__(self, arrays):
        cdef vector[shared_ptr[CStoredArray]] members
        for array in arrays:
            members.push_back((<StoredArray?>array).array)
        self.dataset.reset(new CDataset(members))

    def rows(self, starts, lengths, out):
        cdef span[int64_t] tops = integers_of(starts), heights = integers_of(lengths)
        return request_of(new ArrayRequest(self.dataset, tops, heights, bytes_of(out)), out)

    def boxes(self, corners, vector[int64_t] extent, vector[int64_t] step, out):
        cdef span[int64_t] starts = integers_of(corners)
        return request_of(new ArrayRequest(self.dataset, starts, extent, step, bytes_of(out)), out)

    def preload(self):
        return request_of(new ArrayRequest(self.dataset), None)

    def drop_from_cache(self, Engine engine not None):
        with nogil:
            self.dataset.get().drop_from_cache(dereference(engine.engine))
