cdef extern from "store/http/http_blob.h" namespace "fastread" nogil:
    cdef cppclass CFolder "fastread::Folder":
        pass

    cdef cppclass CDirectory "fastread::Directory"(CFolder):
        CDirectory(string, bool) except +raise_current

    cdef cppclass CArchive "fastread::Archive"(CFolder):
        CArchive(shared_ptr[CBlob]) except +raise_current
        void add(string, uint64_t, uint64_t, uint32_t) except +raise_current

    cdef cppclass CHttpFolder "fastread::HttpFolder"(CFolder):
        CHttpFolder(shared_ptr[CHttpBlob]) except +raise_current

cdef extern from "engine/zarr_index.h" namespace "fastread" nogil:
    cdef cppclass Grid:
        Grid(vector[int64_t], vector[int64_t], uint64_t, vector[int64_t]) except +raise_current

    cdef cppclass ChunkKeys:
        string prefix, separator
        size_t rank

    cdef cppclass Sharding:
        vector[int64_t] chunks, strides
        vector[Codec] index_codecs
        uint64_t index_bytes
        bool index_at_end, index_is_big_endian

    cdef cppclass CZarrMetadata "fastread::ZarrMetadata":
        CZarrMetadata(shared_ptr[CFolder], string, string) except +raise_current

    cdef cppclass CZarrIndex "fastread::ZarrIndex"(CChunkIndex):
        CZarrIndex(
            Grid&, bool, shared_ptr[CFolder], ChunkKeys, Sharding, shared_ptr[CZarrMetadata]
        ) except +raise_current


cdef class Folder:
    cdef shared_ptr[CFolder] folder


cdef class Directory(Folder):
    def __cinit__(self, path, bint on_network):
        self.folder.reset(new CDirectory(os.fsencode(path), on_network))


cdef class Archive(Folder):
    cdef Blob blob  # kept, so that other arrays of the file can find and share it

    def __cinit__(self, Blob blob not None, members):
        cdef CArchive* archive = new CArchive(blob.blob)
        self.blob = blob
        self.folder.reset(archive)
        for key, start, size, skipped in members:
            archive.add(os.fsencode(key), start, size, skipped)


cdef class HttpFolder(Folder):
    def __cinit__(self, HttpBlob prefix not None):
        self.folder.reset(new CHttpFolder(static_pointer_cast[CHttpBlob, CBlob](prefix.blob)))


cdef class ZarrIndex(ChunkIndex):
    cdef Folder folder  # kept for its blob

    def __cinit__(self, grid, bint filtered, Folder folder not None, keys, sharding, metadata):
        cdef unique_ptr[Grid] cells
        cdef ChunkKeys naming
        cdef Sharding shards
        cdef shared_ptr[CZarrMetadata] document
        shape, chunks, item_size, order = grid
        cells.reset(new Grid(shape, chunks, item_size, order))
        prefix, separator, naming.rank = keys
        naming.prefix, naming.separator = prefix.encode(), separator.encode()
        if sharding is not None:
            shards.chunks, shards.strides = sharding.chunks, sharding.strides
            shards.index_codecs = as_codecs(sharding.index_codecs)
            shards.index_bytes, shards.index_at_end = sharding.index_bytes, sharding.index_at_end
            shards.index_is_big_endian = sharding.index_is_big_endian
        if metadata is not None:
            key, text = metadata
            document.reset(new CZarrMetadata(folder.folder, key.encode(), text))
        self.folder = folder
        self.index.reset(
            new CZarrIndex(dereference(cells), filtered, folder.folder, naming, shards, document)
        )
