cdef extern from "engine/heap_request.h" namespace "fastread" nogil:
    cdef cppclass HeapObject:
        pass

    cdef cppclass HeapRequest(Request):
        HeapRequest(
            CEngine&, shared_ptr[CCounters], shared_ptr[CBlob], string, span[HeapObject], span[byte]
        ) except +raise_current


def request_heap_objects(
    Submission submission not None,
    Engine engine not None,
    Counters counters not None,
    Blob blob not None,
    str name,
    objects,
    out,
):
    cdef span[byte] table = bytes_of(objects, PyBUF_SIMPLE), memory = bytes_of(out)
    cdef span[HeapObject] wanted = span[HeapObject](
        <HeapObject*>table.data(), table.size() // sizeof(HeapObject)
    )
    cdef string label = name.encode("utf-8", "replace")
    cdef shared_ptr[Request] request
    request.reset(new HeapRequest(
        dereference(engine.engine), counters.counters, blob.blob, label, wanted, memory
    ))
    submission.add(request, out)
