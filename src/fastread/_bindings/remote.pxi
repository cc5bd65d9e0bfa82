from cpython.ref cimport Py_DECREF


cdef extern from "store/remote/callback_blob.h" namespace "fastread" nogil:
    cdef cppclass Callback:
        Callback(void*) except +raise_current
        void* handle()

    cdef cppclass CCall "fastread::Call":
        void answer(vector[string]&) except +raise_current
        void fail(int, string) except +raise_current
        shared_ptr[Callback] callback
        string name
        uint64_t offset, bytes

    cdef cppclass Calls:
        vector[CCall] waiting
        vector[void*] released

    Calls wait_for_calls "fastread::take_calls"()

    cdef cppclass RemoteObject:
        string name, scope, version, cache_folder
        optional[uint64_t] size

    cdef cppclass CRemoteBlob "fastread::RemoteBlob"(CBlob):
        bint is_open()
        uint64_t size()

    cdef cppclass CCallbackBlob "fastread::CallbackBlob"(CRemoteBlob):
        CCallbackBlob(RemoteObject, shared_ptr[Callback]) except +raise_current

cdef extern from "store/http/curl.h" nogil:
    void load_library "fastread::load_curl"(string) except +raise_current

cdef extern from "store/http/http_blob.h" namespace "fastread" nogil:
    cdef cppclass Validators:
        string etag, last_modified

    cdef struct HttpSettings:
        string ca_bundle, http_proxy, https_proxy, no_proxy
        int tries
        double first_backoff_seconds, first_stall_seconds

    cdef cppclass CHttpBlob "fastread::HttpBlob"(CRemoteBlob):
        CHttpBlob(
            RemoteObject, Validators, vector[string], shared_ptr[Callback], HttpSettings
        ) except +raise_current
        Validators validators() except +raise_current

cdef extern from "engine/metadata_requests.h" namespace "fastread" nogil:
    cdef cppclass RangesRequest(CRequest):
        RangesRequest(
            shared_ptr[CBlob], vector[uint64_t], vector[uint64_t], span[byte]
        ) except +raise_current

    cdef cppclass ProbeRequest(CRequest):
        ProbeRequest(shared_ptr[CRemoteBlob], uint64_t) except +raise_current
        string bytes() except +raise_current


def load_curl(library):
    load_library(os.fsencode(library))


cdef shared_ptr[Callback] callback_of(function) except *:
    """Its reference is dropped by `take_calls`, since the core's threads never take the GIL."""
    cdef shared_ptr[Callback] callback
    if function is not None:
        callback.reset(new Callback(<void*>function))
        Py_INCREF(function)
    return callback


cdef class Call:
    cdef CCall call
    cdef readonly object function, name
    cdef readonly uint64_t offset, size

    def answer(self, vector[string] values):
        self.call.answer(values)

    def fail(self, int code, str cause):
        self.call.fail(code, cause.encode("utf-8", "replace"))


def take_calls():
    """Waits until the core has calls for Python, or has let go of a function."""
    cdef Calls calls
    cdef Call call
    with nogil:
        calls = wait_for_calls()
    for handle in calls.released:
        Py_DECREF(<object>handle)
    taken = []
    for i in range(calls.waiting.size()):
        call = Call()
        call.call = calls.waiting[i]
        call.function = <object>call.call.callback.get().handle()
        call.name = os.fsdecode(<bytes>call.call.name)
        call.offset, call.size = call.call.offset, call.call.bytes
        taken.append(call)
    return taken


cdef RemoteObject remote_object(described) except *:
    cdef RemoteObject made
    name, size, scope, version, cache_folder = described
    made.name, made.cache_folder = os.fsencode(name), os.fsencode(cache_folder)
    made.scope, made.version = os.fsencode(scope), os.fsencode(version)
    if size is not None:
        made.size = <uint64_t>size
    return made


cdef class RemoteBlob(Blob):
    @property
    def size(self):
        cdef CRemoteBlob* blob = <CRemoteBlob*>self.blob.get()
        return blob.size() if blob.is_open() else None


cdef class HttpBlob(RemoteBlob):
    def __cinit__(self, described, etag, last_modified, address, sign, HttpSettings settings):
        cdef Validators validators
        validators.etag, validators.last_modified = os.fsencode(etag), os.fsencode(last_modified)
        self.blob.reset(
            new CHttpBlob(remote_object(described), validators, address, callback_of(sign), settings)
        )

    def validators(self):
        cdef Validators pinned = (<CHttpBlob*>self.blob.get()).validators()
        return os.fsdecode(<bytes>pinned.etag), os.fsdecode(<bytes>pinned.last_modified)


cdef class CallbackBlob(RemoteBlob):
    def __cinit__(self, described, read_ranges not None):
        self.blob.reset(new CCallbackBlob(remote_object(described), callback_of(read_ranges)))


def ranges(Blob blob not None, vector[uint64_t] offsets, vector[uint64_t] sizes, out):
    return request_of(new RangesRequest(blob.blob, offsets, sizes, bytes_of(out)), out)


cdef class Probe(Request):
    """A request for the first bytes of `blob`."""

    def __cinit__(self, RemoteBlob blob not None, uint64_t size):
        self.request.reset(
            new ProbeRequest(static_pointer_cast[CRemoteBlob, CBlob](blob.blob), size)
        )

    def result(self):
        return <bytes>(<ProbeRequest*>self.request.get()).bytes()
