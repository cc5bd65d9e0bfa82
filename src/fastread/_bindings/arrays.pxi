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

    cdef cppclass ArrayRequest(Request):
        ArrayRequest(CEngine&, shared_ptr[CCounters], shared_ptr[CDataset]) except +raise_current

    shared_ptr[Request] request_rows "fastread::ArrayRequest::rows"(
        CEngine&, shared_ptr[CCounters], shared_ptr[CDataset], span[int64_t], span[int64_t],
        span[byte],
    ) except +raise_current
    shared_ptr[Request] request_boxes "fastread::ArrayRequest::boxes"(
        CEngine&, shared_ptr[CCounters], shared_ptr[CDataset], span[int64_t], vector[int64_t],
        vector[int64_t], span[byte],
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
        cdef span[byte] memory = bytes_of(table, PyBUF_SIMPLE)
        cdef span[StoredChunk] stored = span[StoredChunk](
            <StoredChunk*>memory.data(), memory.size() // sizeof(StoredChunk)
        )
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

    def request_rows(
        self,
        Submission submission not None,
        Engine engine not None,
        Counters counters not None,
        starts,
        lengths,
        out,
    ):
        cdef span[int64_t] first_rows = integers_of(starts), heights
        if lengths is not None:
            heights = integers_of(lengths)
        cdef span[byte] memory = bytes_of(out)
        submission.add(request_rows(
            dereference(engine.engine), counters.counters, self.dataset, first_rows, heights, memory
        ), out)

    def request_boxes(
        self,
        Submission submission not None,
        Engine engine not None,
        Counters counters not None,
        corners,
        vector[int64_t] extent,
        vector[int64_t] step,
        out,
    ):
        cdef span[int64_t] coordinates = integers_of(corners)
        cdef span[byte] memory = bytes_of(out)
        submission.add(request_boxes(
            dereference(engine.engine), counters.counters, self.dataset,
            coordinates, extent, step, memory,
        ), out)

    def request_preload(
        self, Submission submission not None, Engine engine not None, Counters counters not None
    ):
        cdef shared_ptr[Request] request
        request.reset(new ArrayRequest(dereference(engine.engine), counters.counters, self.dataset))
        submission.add(request, None)

    def drop_from_cache(self, Engine engine not None):
        with nogil:
            self.dataset.get().drop_from_cache(dereference(engine.engine))
