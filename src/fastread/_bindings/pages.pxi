from libc.stdint cimport uint8_t


cdef extern from "engine/page_request.h" namespace "fastread" nogil:
    cdef cppclass ChunkMetadata "fastread::page::ChunkMetadata":
        pass

    vector[ChunkMetadata] parse_chunks "fastread::page::parse_chunks"(
        span[byte], size_t
    ) except +raise_current

    cdef cppclass ColumnType "fastread::page::ColumnType":
        uint32_t value_bytes, row_entries
        bool is_boolean
        uint8_t max_definition, max_repetition

    cdef cppclass CColumnShard "fastread::ColumnShard":
        CColumnShard(
            shared_ptr[CBlob], uint64_t, uint64_t, ColumnType, vector[uint8_t], span[ChunkMetadata]
        ) except +raise_current
        uint64_t progress()
        bool is_complete()
        string save() except +raise_current
        void load(span[byte]) except +raise_current

    cdef cppclass CPageColumn "fastread::PageColumn":
        CPageColumn(string, vector[shared_ptr[CColumnShard]], uint8_t) except +raise_current
        void drop_from_cache(CEngine&) except +raise_current

    cdef cppclass CPageRows "fastread::PageRows":
        CSharedBytes values
        vector[int64_t] item_offsets, byte_offsets
        vector[uint8_t] row_depths, item_depths

    cdef cppclass PageRequest(CRequest):
        PageRequest(shared_ptr[CPageColumn], span[int64_t], span[byte], bool) except +raise_current
        const CPageRows& result()


def parquet_chunks(footer, size_t columns):
    """The bytes of a ChunkMetadata for each column of each row group. Damage is a RuntimeError."""
    cdef vector[ChunkMetadata] chunks = parse_chunks(bytes_of(footer, PyBUF_SIMPLE), columns)
    return (<char*>chunks.data())[: chunks.size() * sizeof(ChunkMetadata)]


cdef class ColumnShard:
    cdef shared_ptr[CColumnShard] shard
    cdef Blob blob  # kept, so that other columns of the file can find and share it

    def __cinit__(
        self,
        Blob blob not None,
        uint64_t start,
        uint64_t size,
        chunks,
        *,
        value_bytes,
        is_boolean,
        row_entries,
        max_repetition,
        vector[uint8_t] depths,
    ):
        cdef ColumnType type
        type.value_bytes, type.is_boolean, type.row_entries = value_bytes, is_boolean, row_entries
        type.max_definition, type.max_repetition = depths.size() - 1, max_repetition
        cdef span[ChunkMetadata] listed = records_of[ChunkMetadata](bytes_of(chunks, PyBUF_SIMPLE))
        self.blob = blob
        self.shard.reset(new CColumnShard(blob.blob, start, size, type, depths, listed))

    def progress(self):
        return self.shard.get().progress()

    def is_complete(self):
        return self.shard.get().is_complete()

    def save(self):
        return <bytes>self.shard.get().save()

    def load(self, bytes saved):
        self.shard.get().load(bytes_of(saved, PyBUF_SIMPLE))


cdef class PageColumn:
    cdef shared_ptr[CPageColumn] column

    def __cinit__(self, str name, shards, uint8_t item_depth):
        cdef vector[shared_ptr[CColumnShard]] members
        for shard in shards:
            members.push_back((<ColumnShard?>shard).shard)
        self.column.reset(new CPageColumn(name.encode("utf-8", "replace"), members, item_depth))

    def drop_from_cache(self, Engine engine not None):
        with nogil:
            self.column.get().drop_from_cache(dereference(engine.engine))


cdef class PageRows(Request):
    """All but `values` are copies."""

    def __cinit__(self, PageColumn column not None, rows, out, bint allows_nulls):
        cdef span[int64_t] wanted = integers_of(rows)
        self.request.reset(new PageRequest(column.column, wanted, bytes_of(out), allows_nulls))
        self.borrowed = out

    cdef const CPageRows* rows(self):
        return &(<PageRequest*>self.request.get()).result()

    def values(self, dtype):
        return array_of(self.rows().values, dtype)

    def item_offsets(self):
        return copy_of[int64_t](self.rows().item_offsets, INT64)

    def byte_offsets(self):
        return copy_of[int64_t](self.rows().byte_offsets, INT64)

    def row_depths(self):
        return copy_of[uint8_t](self.rows().row_depths, np.uint8)

    def item_depths(self):
        return copy_of[uint8_t](self.rows().item_depths, np.uint8)


ctypedef fused Number:
    int64_t
    uint8_t


cdef copy_of(const vector[Number]& numbers, dtype):
    return np.frombuffer(bytearray((<char*>numbers.data())[: numbers.size() * sizeof(Number)]), dtype)
