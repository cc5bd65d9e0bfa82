# cython: freethreading_compatible=True, auto_pickle=False, cdivision=True
"""A callback for H5Dchunk_iter. h5py's own builds three Python objects for every chunk."""

from libc.stdint cimport UINT32_MAX, int64_t, uint32_t, uint64_t, uintptr_t

ctypedef int (*Callback)(const uint64_t*, unsigned, uint64_t, uint64_t, void*) noexcept
ctypedef int (*ChunkIter)(int64_t, int64_t, Callback, void*) noexcept

cdef enum:
    H5P_DEFAULT = 0
    H5_ITER_CONT = 0
    H5_ITER_ERROR = -1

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
    Record* records
    size_t room
    size_t count


cdef int note(
    const uint64_t* corner, unsigned skipped, uint64_t offset, uint64_t size, void* state
) noexcept:
    cdef Listing* listing = <Listing*>state
    cdef uint64_t number = 0, length, width
    cdef size_t axis
    for axis in range(listing.rank):
        length, width = listing.shape[axis], listing.chunks[axis]
        if corner[axis] >= length:  # shrinking may leave chunks behind
            return H5_ITER_CONT
        if listing.raw_edges and length - corner[axis] < width:
            skipped = UINT32_MAX
        number = number * ((length - 1) // width + 1) + corner[axis] // width
    if listing.count == listing.room:
        return H5_ITER_ERROR
    cdef Record* record = listing.records + listing.count
    record.number, record.offset, record.skipped = number, offset, skipped
    record.size = size if size < UINT32_MAX else UINT32_MAX
    listing.count += 1
    return H5_ITER_CONT


def list_chunks(
    uintptr_t chunk_iter,
    int64_t dataset,
    const uint64_t[::1] shape,
    const uint64_t[::1] chunks,
    bint raw_edges,
    Record[::1] table,
):
    cdef Listing listing = Listing(
        shape.shape[0], &shape[0], &chunks[0], raw_edges, &table[0], table.shape[0], 0
    )
    if (<ChunkIter>chunk_iter)(dataset, H5P_DEFAULT, note, &listing) < 0:
        return None
    return listing.count
