# cython: freethreading_compatible=True, auto_pickle=False
"""The binding to the C++ core. It keeps buffers alive, releases the GIL and translates errors."""

cimport cython
from cpython.buffer cimport (
    PyBUF_SIMPLE,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_FillInfo,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF
from cython.operator cimport dereference
from libcpp.memory cimport make_shared, static_pointer_cast, unique_ptr

import os
from time import monotonic

import numpy as np

from fastread._errors import CorruptDataError

cdef object INT64 = np.dtype(np.int64), NDARRAY = np.ndarray
# The longest that a wait keeps Ctrl-C waiting.
cdef double SIGNAL_CHECK_SECONDS = 0.05


cdef int raise_current() except -1:
    cdef Failure failure = current_failure()
    cause = failure.cause.decode("utf-8", "replace")
    path = os.fsdecode(<bytes>failure.path)
    if failure.kind == CORRUPT:
        dataset = failure.dataset.decode("utf-8", "replace")
        raise CorruptDataError(cause, path, dataset, failure.offset if failure.offset >= 0 else None)
    if failure.kind == SYSTEM:
        if failure.offset >= 0:
            cause += f" at byte offset {failure.offset}"
        raise OSError(failure.code, cause, path) if path else OSError(failure.code, cause)
    if failure.kind == MEMORY:
        raise MemoryError(cause)
    raise ValueError(cause) if failure.kind == ARGUMENT else RuntimeError(cause)


# These spans borrow from a C-contiguous NumPy array, whose memory stays put while it is referenced.
# That of None is empty.

cdef span[byte] bytes_of(array, int flags=PyBUF_WRITABLE) except *:
    cdef Py_buffer view
    cdef span[byte] memory
    if array is not None:
        PyObject_GetBuffer(array, &view, flags)
        memory = span[byte](<byte*>view.buf, <size_t>view.len)
        PyBuffer_Release(&view)
    return memory


cdef span[int64_t] integers_of(array, int flags=PyBUF_SIMPLE) except *:
    if array is not None and array.dtype != INT64:
        raise TypeError(f"expected int64, not {array.dtype}")
    return records_of[int64_t](bytes_of(array, flags))


cdef extern from "codec/decoders.h":
    bint c_load_libdeflate "fastread::codec::load_libdeflate"(const char* path)


def load_libdeflate(path):
    return c_load_libdeflate(os.fsencode(path))


cdef extern from *:
    cpdef void limit_memory "fastread::set_memory_limit"(uint64_t allowed_bytes)
    cpdef size_t close_idle_descriptors "fastread::DescriptorSlot::close_idle"()
    cpdef void release_spare_buffers "fastread::Buffer::release_spares"()


def are_rows(indices, int64_t length):
    """Whether `indices` can be read as they are: a plain int64 vector, all in `range(length)`."""
    if type(indices) is not NDARRAY or indices.dtype is not INT64:
        return False
    cdef Py_buffer view
    PyObject_GetBuffer(indices, &view, PyBUF_STRIDES)
    cdef bint plain = view.ndim == 1 and view.strides[0] == 8 and <size_t>view.buf % 8 == 0
    cdef const uint64_t* values = <uint64_t*>view.buf
    cdef uint64_t signs = 0
    cdef size_t i
    for i in range(view.len // sizeof(int64_t) if plain else 0):
        signs |= values[i] | (<uint64_t>length - 1 - values[i])
    PyBuffer_Release(&view)
    return plain and <int64_t>signs >= 0


def wrap_indices(indices, int64_t length):
    """Checks the indices against `length`, and makes the negative ones positive, in place."""
    cdef span[int64_t] values = integers_of(indices, PyBUF_WRITABLE)
    cdef size_t i
    for i in range(values.size()):
        if <uint64_t>values[i] >= <uint64_t>length:
            if not -length <= values[i] < 0:
                raise IndexError(f"index {values[i]} is out of bounds for length {length}")
            values[i] += length


cdef class Buffer:
    """The base of a large batch. Every view holds it, so it is reused only after the last."""

    cdef unique_ptr[CBuffer] buffer
    cdef Py_ssize_t size

    def __cinit__(self, Py_ssize_t size):
        self.buffer.reset(new CBuffer(size))
        self.size = size

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.buffer.get().data(), self.size, False, flags)


cdef class Engine:
    cdef unique_ptr[CEngine] engine

    def __cinit__(self, size_t threads, uint64_t cache_bytes, str io, disk_cache_bytes):
        cdef EngineOptions options
        options.threads = threads
        options.cache_bytes = cache_bytes
        options.disk_cache_bytes = kTenthOfDisk if disk_cache_bytes is None else disk_cache_bytes
        if io != "auto":
            options.forced_backend = <BackendKind>(URING if io == "uring" else MMAP if io == "mmap" else PREAD)
        self.engine.reset(new CEngine(options))


cdef class Counters:
    cdef shared_ptr[CCounters] counters

    def __cinit__(self):
        self.counters = make_shared[CCounters]()

    def add_fallback_read(self, uint64_t size, double seconds):
        cdef CCounters* counters = self.counters.get()
        counters.fallback_reads.fetch_add(1)
        counters.bytes_requested.fetch_add(size)
        counters.bytes_read.fetch_add(size)
        counters.read_ns.fetch_add(<uint64_t>(seconds * 1e9))

    def add_decoded(self, uint64_t count, double seconds):
        self.counters.get().chunks_decoded.fetch_add(count)
        self.counters.get().decode_ns.fetch_add(<uint64_t>(seconds * 1e9))

    def totals(self):
        cdef CCounters* counters = self.counters.get()
        return {
            "bytes_requested": counters.bytes_requested.load(),
            "bytes_read": counters.bytes_read.load(),
            "uring": counters.reads_by(URING),
            "direct": counters.reads_by(DIRECT),
            "pread": counters.reads_by(PREAD),
            "mmap": counters.reads_by(MMAP),
            "http": counters.reads_by(HTTP),
            "fsspec": counters.reads_by(CALLBACK),
            "disk_cache": counters.reads_by(DISK_CACHE),
            "h5py": counters.fallback_reads.load(),
            "cache_hits": counters.cache_hits.load(),
            "cache_misses": counters.cache_misses.load(),
            "chunks_decoded": counters.chunks_decoded.load(),
            "read_ns": counters.read_ns.load(),
            "decode_ns": counters.decode_ns.load(),
            "requests": counters.traffic.requests.load(),
            "retries": counters.traffic.retries.load(),
            "hedges": counters.traffic.hedges.load(),
            "bytes_fetched": counters.traffic.bytes_fetched.load(),
        }


cdef class Blob:
    cdef shared_ptr[CBlob] blob
    cdef object __weakref__

    @property
    def remote(self):
        return self.blob.get().profile().may_block


cdef class File(Blob):
    def __cinit__(self, path, device, inode, size, mtime_ns, samples):
        cdef FileVersion version
        version.path = os.fsencode(path)
        version.device, version.inode = device, inode
        version.size, version.mtime_ns = size, mtime_ns
        version.samples = samples
        with nogil:
            self.blob.reset(new CFile(version))


cdef class Request:
    """What to read, for one submission. A subclass's methods are for after that has finished."""

    cdef shared_ptr[CRequest] request
    cdef object borrowed  # the submission keeps it until the last read has ended


cdef Request request_of(CRequest* made, borrowed):
    cdef Request request = Request.__new__(Request)
    request.request.reset(made)
    request.borrowed = borrowed
    return request


# Submissions that were dropped with reads in flight. Each keeps its outputs until those end. The
# extra reference keeps them through interpreter exit too.
cdef list orphans = []
Py_INCREF(orphans)


@cython.no_gc
cdef class Submission:
    cdef shared_ptr[CSubmission] submission
    cdef list outputs

    def __cinit__(self):
        self.submission = make_shared[CSubmission]()
        self.outputs = []

    def add(self, Request request not None, Engine engine not None, Counters counters not None):
        self.outputs.append(request.borrowed)
        self.submission.get().add(request.request, dereference(engine.engine), counters.counters)

    def cache_nothing(self):
        self.submission.get().cache_nothing()

    def read(self, bint drain):
        """Reads the batch, with this thread's help. With `drain`, no read outlives the call."""
        cdef CSubmission* submission = self.submission.get()
        cdef bint finished
        free_orphans()
        with nogil:
            submission.start(True)
            finished = submission.wait(SIGNAL_CHECK_SECONDS)
        try:
            if not finished:
                self.wait(None)
        except BaseException:
            submission.abandon()
            if drain:
                self.wait(None)  # a second Ctrl-C gets out
            raise
        submission.check()

    def start(self):
        free_orphans()
        # With the GIL: this takes microseconds, and getting the GIL back may take milliseconds.
        self.submission.get().start(False)

    def wait(self, timeout):
        cdef CSubmission* submission = self.submission.get()
        cdef double seconds = SIGNAL_CHECK_SECONDS
        deadline = None if timeout is None else monotonic() + timeout
        while not submission.finished():
            PyErr_CheckSignals()
            if deadline is not None:
                seconds = min(deadline - monotonic(), SIGNAL_CHECK_SECONDS)
                if seconds <= 0:
                    return False
            with nogil:
                submission.wait(seconds)
        return True

    def done(self):
        return self.submission.get().finished() and not self.submission.get().inherited()

    def inherited(self):
        return self.submission.get().inherited()

    def raise_failure(self):
        self.submission.get().check()

    def replace_stuck_threads(self):
        self.submission.get().replace_stuck_threads()

    def abandon(self):
        self.submission.get().abandon()

    def outstanding(self):
        cdef Outstanding left = self.submission.get().outstanding()
        return left.reads, os.fsdecode(<bytes>left.path)

    def __dealloc__(self):
        cdef Submission orphan
        if not self.submission.get().finished():
            self.submission.get().abandon()
            orphan = Submission()
            orphan.submission, orphan.outputs = self.submission, self.outputs
            orphans.append(orphan)


cdef void free_orphans() noexcept:
    orphans.clear()  # those that have still not finished come back as they are dropped


# One file for each kind of request. They share this module because the core's state is one.
include "_bindings/shared_bytes.pxi"
include "_bindings/arrays.pxi"
include "_bindings/arrow.pxi"
include "_bindings/global_heap.pxi"
include "_bindings/images.pxi"
include "_bindings/kept_rows.pxi"
include "_bindings/pages.pxi"
include "_bindings/remote.pxi"
include "_bindings/whole_files.pxi"
include "_bindings/zarr.pxi"
include "_bindings/zip.pxi"
