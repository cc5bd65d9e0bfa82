# cython: freethreading_compatible=True, auto_pickle=False, cdivision=True
"""Asks HDF5 about groups, datasets and chunks. h5py wraps each answer in objects, which cost more."""

from collections import namedtuple

from libc.stdint cimport UINT32_MAX, UINT64_MAX, int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset
from libcpp.vector cimport vector

# Those that read may raise, since h5py's driver for file objects calls Python.
ctypedef int64_t Id
ctypedef int (*NameCallback)(Id, const char*, const void*, void*) noexcept
ctypedef int (*ChunkCallback)(const uint64_t*, unsigned, uint64_t, uint64_t, void*) noexcept
ctypedef int (*Query)(Id) noexcept
ctypedef Id (*Getter)(Id) noexcept
ctypedef uint64_t (*Measure)(Id) except *
ctypedef int (*Iterate)(Id, int, int, uint64_t*, NameCallback, void*) except *
ctypedef Id (*Open)(Id, const char*, Id) except *
ctypedef int (*SetCallback)(Id, void*, void*) noexcept
ctypedef int (*Encode)(Id, void*, size_t*) noexcept
ctypedef int (*GetDims)(Id, uint64_t*, uint64_t*) noexcept
ctypedef int (*GetChunk)(Id, int, uint64_t*) noexcept
ctypedef int (*GetOptions)(Id, unsigned*) noexcept
ctypedef int (*GetFilter)(Id, unsigned, unsigned*, size_t*, unsigned*, size_t, char*, unsigned*) noexcept
ctypedef int (*ChunkIter)(Id, Id, ChunkCallback, void*) except *

cdef enum:
    DEFAULT = 0  # H5P_DEFAULT
    BY_NAME = 0  # H5_INDEX_NAME
    ASCENDING = 0  # H5_ITER_INC; the native order differs between groups that are alike
    GROUP = 2  # H5I_GROUP
    DATASET = 5  # H5I_DATASET
    CHUNKED = 2  # H5D_CHUNKED
    MAX_RANK = 32  # H5S_MAX_RANK
    MAX_PARAMETERS = 16
    MAX_TYPE_BYTES = 256

# As `CHUNK` in readers/layout.py.
cdef struct Record:
    uint64_t number
    uint64_t offset
    uint32_t size
    uint32_t skipped

cdef struct Listing:
    size_t rank
    const uint64_t* shape
    const uint64_t* chunks
    bint raw_edges
    vector[Record]* records

Description = namedtuple("Description", "attributes members placement")
Placement = namedtuple("Placement", "type filters shape chunks table")


cdef int refuse_link(
    const char* file, const char* group, const char* target_file, const char* target,
    unsigned* flags, Id access, void* state,
) noexcept:
    return -1


cdef int note_name(Id location, const char* name, const void* info, void* names) noexcept:
    try:
        (<list>names).append(name.decode("utf-8", "surrogateescape"))
    except MemoryError:
        return -1
    return 0


cdef int note_chunk(
    const uint64_t* corner, unsigned skipped, uint64_t offset, uint64_t size, void* state
) noexcept:
    cdef Listing* listing = <Listing*>state
    cdef uint64_t number = 0, length, width
    cdef size_t axis
    for axis in range(listing.rank):
        length, width = listing.shape[axis], listing.chunks[axis]
        if corner[axis] >= length:  # shrinking may leave chunks behind
            return 0
        if listing.raw_edges and length - corner[axis] < width:
            skipped = UINT32_MAX
        number = number * ((length - 1) // width + 1) + corner[axis] // width
    try:
        listing.records.push_back(Record(number, offset, min(size, UINT32_MAX), skipped))
    except MemoryError:
        return -1
    return 0


def list_chunks(
    uintptr_t chunk_iter,
    Id dataset,
    const uint64_t[::1] shape,
    const uint64_t[::1] chunks,
    bint raw_edges,
    size_t count,
):
    cdef vector[Record] records
    records.reserve(count)
    cdef Listing listing = Listing(shape.shape[0], &shape[0], &chunks[0], raw_edges, &records)
    if (<ChunkIter>chunk_iter)(dataset, DEFAULT, note_chunk, &listing) < 0:
        return None
    return <bytearray>(<char*>records.data())[:records.size() * sizeof(Record)]


cdef class Describer:
    cdef object link_access
    cdef Id link_access_id
    cdef Open open
    cdef Iterate iterate_links, iterate_attributes
    cdef Getter get_type, get_space, get_creation
    cdef Query release, get_kind, get_layout, count_filters
    cdef Measure get_offset, get_storage_size, get_item_size
    cdef Encode encode_type
    cdef GetDims get_dims
    cdef GetChunk get_chunk
    cdef GetOptions get_chunk_options
    cdef GetFilter get_filter
    cdef ChunkIter iterate_chunks

    def __cinit__(self, address_of, link_access):
        self.link_access, self.link_access_id = link_access, link_access.id
        (<SetCallback><uintptr_t>address_of("H5Pset_elink_cb"))(link_access.id, <void*>refuse_link, NULL)
        self.open = <Open><uintptr_t>address_of("H5Oopen")
        self.get_kind = <Query><uintptr_t>address_of("H5Iget_type")
        self.iterate_links = <Iterate><uintptr_t>address_of("H5Literate2")
        self.iterate_attributes = <Iterate><uintptr_t>address_of("H5Aiterate2")
        self.get_type = <Getter><uintptr_t>address_of("H5Dget_type")
        self.get_space = <Getter><uintptr_t>address_of("H5Dget_space")
        self.get_creation = <Getter><uintptr_t>address_of("H5Dget_create_plist")
        self.release = <Query><uintptr_t>address_of("H5Idec_ref")
        self.get_layout = <Query><uintptr_t>address_of("H5Pget_layout")
        self.count_filters = <Query><uintptr_t>address_of("H5Pget_nfilters")
        self.get_offset = <Measure><uintptr_t>address_of("H5Dget_offset")
        self.get_storage_size = <Measure><uintptr_t>address_of("H5Dget_storage_size")
        self.get_item_size = <Measure><uintptr_t>address_of("H5Tget_size")
        self.encode_type = <Encode><uintptr_t>address_of("H5Tencode")
        self.get_dims = <GetDims><uintptr_t>address_of("H5Sget_simple_extent_dims")
        self.get_chunk = <GetChunk><uintptr_t>address_of("H5Pget_chunk")
        self.get_chunk_options = <GetOptions><uintptr_t>address_of("H5Pget_chunk_opts")
        self.get_filter = <GetFilter><uintptr_t>address_of("H5Pget_filter2")
        self.iterate_chunks = <ChunkIter><uintptr_t>address_of("H5Dchunk_iter")

    def describe(self, Id file, str name):
        link = name.encode("utf-8", "surrogateescape") or b"/"
        cdef Id handle = self.open(file, link, self.link_access_id)
        if handle < 0:
            return None
        try:
            attributes = self.names(self.iterate_attributes, handle)
            if self.get_kind(handle) == GROUP:
                links = self.names(self.iterate_links, handle)
                return None if None in (attributes, links) else Description(attributes, links, None)
            if self.get_kind(handle) != DATASET or attributes is None:
                return None
            return Description(attributes, None, self.placement(handle))
        finally:
            self.release(handle)

    cdef names(self, Iterate iterate, Id handle):
        names = []
        if iterate(handle, BY_NAME, ASCENDING, NULL, note_name, <void*>names) < 0:
            return None
        return tuple(names)

    cdef placement(self, Id dataset):
        cdef uint64_t shape[MAX_RANK]
        cdef uint64_t limits[MAX_RANK]
        cdef char encoded[MAX_TYPE_BYTES]
        memset(encoded, 0, MAX_TYPE_BYTES)  # older HDF5 leaves `size` as it is, and the rest unset
        cdef size_t size = MAX_TYPE_BYTES
        cdef Id space = self.get_space(dataset), type = self.get_type(dataset)
        cdef int rank = self.get_dims(space, shape, limits)
        cdef uint64_t item_size = self.get_item_size(type)
        cdef bint is_encoded = self.encode_type(type, encoded, &size) >= 0 and size <= MAX_TYPE_BYTES
        self.release(space)
        self.release(type)
        if rank < 1 or not is_encoded:
            return None
        dims = tuple([shape[axis] for axis in range(rank)])
        total = <object>item_size
        for length in dims:
            total *= length
        if not 0 < total < 1 << 62:
            return None

        # Only contiguous data in the file itself has an offset.
        cdef Record whole = Record(0, self.get_offset(dataset), 0, 0)
        if whole.offset != UINT64_MAX:
            if self.get_storage_size(dataset) < total:
                return None
            return Placement(encoded[:size], (), dims, None, (<char*>&whole)[:sizeof(Record)])
        # HDF5 may misplace the chunks where another axis is unlimited and the first is not.
        if limits[0] != UINT64_MAX and UINT64_MAX in [limits[axis] for axis in range(rank)]:
            return None
        cdef Id creation = self.get_creation(dataset)
        try:
            chunked = self.chunked(dataset, creation, rank, shape, item_size)
        finally:
            self.release(creation)
        return chunked and Placement(encoded[:size], chunked[0], dims, chunked[1], chunked[2])

    cdef chunked(self, Id dataset, Id creation, int rank, uint64_t* shape, uint64_t item_size):
        cdef uint64_t chunks[MAX_RANK]
        cdef unsigned options = 0
        if self.get_layout(creation) != CHUNKED or self.get_chunk(creation, rank, chunks) != rank:
            return None
        filters = self.filters(creation)
        if filters is None or self.get_chunk_options(creation, &options) < 0 or options:
            return None
        widths = tuple([chunks[axis] for axis in range(rank)])
        chunk_bytes, count = <object>item_size, 1
        for axis, width in enumerate(widths):
            chunk_bytes *= width
            count *= -(-<object>shape[<int>axis] // (width or 1))
        if not 0 < chunk_bytes < UINT32_MAX:
            return None
        cdef vector[Record] records
        cdef Listing listing = Listing(rank, shape, &chunks[0], False, &records)
        if self.iterate_chunks(dataset, DEFAULT, note_chunk, &listing) or records.size() != count:
            return None
        cdef uint64_t number, least_bytes = 0 if filters else chunk_bytes
        for number in range(records.size()):
            if records[number].number != number or not least_bytes <= records[number].size < UINT32_MAX:
                return None
        return filters, widths, (<char*>records.data())[:records.size() * sizeof(Record)]

    cdef filters(self, Id creation):
        cdef unsigned values[MAX_PARAMETERS]
        cdef size_t count
        cdef int id, place, total = self.count_filters(creation)
        filters = []
        for place in range(total):
            count = MAX_PARAMETERS
            id = self.get_filter(creation, place, NULL, &count, values, 0, NULL, NULL)
            if id < 0 or count > MAX_PARAMETERS:
                return None
            filters.append((id, tuple([values[number] for number in range(count)])))
        return None if total < 0 else tuple(filters)
