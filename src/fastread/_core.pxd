# What _core.pyx and all of _bindings/ use of csrc/. The headers there hold the contracts.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.memory cimport shared_ptr
from libcpp.optional cimport optional
from libcpp.pair cimport pair
from libcpp.span cimport span
from libcpp.string cimport string
from libcpp.vector cimport vector

cdef int raise_current() except -1

cdef extern from "<cstddef>" namespace "std":
    cdef cppclass byte:
        pass

cdef extern from "<span>" nogil:
    """
    template <class T>
    std::span<T> records_of(std::span<std::byte> bytes) {
      return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
    }
    """
    span[T] records_of[T](span[byte])

cdef extern from "engine/failure.h" namespace "fastread" nogil:
    enum FailureKind "fastread::Failure::Kind":
        CORRUPT "fastread::Failure::kCorrupt"
        SYSTEM "fastread::Failure::kSystem"
        MEMORY "fastread::Failure::kMemory"
        ARGUMENT "fastread::Failure::kArgument"

    cdef cppclass Failure:
        FailureKind kind
        string cause, path, dataset
        int code
        int64_t offset

    Failure current_failure()

cdef extern from "engine/buffer.h" nogil:
    cdef cppclass CBuffer "fastread::Buffer":
        CBuffer(size_t) except +raise_current
        byte* data()

cdef extern from "engine/request.h" namespace "fastread" nogil:
    enum BackendKind "fastread::BackendKind":
        URING "fastread::BackendKind::kUring"
        DIRECT "fastread::BackendKind::kDirect"
        PREAD "fastread::BackendKind::kPread"
        MMAP "fastread::BackendKind::kMmap"
        HTTP "fastread::BackendKind::kHttp"
        CALLBACK "fastread::BackendKind::kCallback"
        DISK_CACHE "fastread::BackendKind::kDiskCache"

    cdef cppclass EngineOptions:
        size_t threads
        uint64_t cache_bytes, disk_cache_bytes
        optional[BackendKind] forced_backend

    cdef cppclass CEngine "fastread::Engine":
        CEngine(EngineOptions) except +raise_current

    cdef cppclass Traffic:
        atomic[uint64_t] requests, retries, hedges, bytes_fetched

    cdef cppclass CCounters "fastread::Counters":
        atomic[uint64_t] bytes_requested, bytes_read, cache_hits, cache_misses, chunks_decoded
        atomic[uint64_t] fallback_reads, read_ns, decode_ns
        Traffic traffic
        uint64_t reads_by(BackendKind)

    cdef cppclass FileVersion:
        string path
        uint64_t device, inode, size
        int64_t mtime_ns
        vector[pair[uint64_t, string]] samples

    cdef cppclass Profile:
        bool may_block

    cdef cppclass CBlob "fastread::Blob":
        Profile profile()

    cdef cppclass CFile "fastread::File"(CBlob):
        CFile(FileVersion) except +raise_current

    cdef cppclass CRequest "fastread::Request":
        pass

cdef extern from "store/remote/disk_budget.h" namespace "fastread" nogil:
    const uint64_t kTenthOfDisk

cdef extern from "engine/submission.h" namespace "fastread" nogil:
    cdef cppclass Outstanding:
        uint64_t reads
        string path

    cdef cppclass CSubmission "fastread::Submission":
        void add(shared_ptr[CRequest], CEngine&, shared_ptr[CCounters]) except +raise_current
        void cache_nothing()
        void start(bool) except +raise_current
        bool finished()
        bool inherited()
        bool wait(double)
        void check() except +raise_current
        void abandon()
        void replace_stuck_threads()
        Outstanding outstanding()
