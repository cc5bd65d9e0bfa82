cdef extern from "engine/heap_request.h" namespace "fastread" nogil:
    cdef cppclass HeapObject:
        pass

    cdef cppclass HeapRequest(CRequest):
        HeapRequest(shared_ptr[CBlob], string, span[HeapObject], span[byte]) except +raise_current


def heap_objects(Blob blob not None, str name, objects, out):
    cdef span[HeapObject] wanted = records_of[HeapObject](bytes_of(objects, PyBUF_SIMPLE))
    cdef string label = name.encode("utf-8", "replace")
    return request_of(new HeapRequest(blob.blob, label, wanted, bytes_of(out)), out)
