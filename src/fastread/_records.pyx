# cython: freethreading_compatible=True, boundscheck=False, auto_pickle=False
"""The binding of csrc/decode/record. _records.pyi documents it."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint64_t
from libcpp.memory cimport make_unique, unique_ptr
from libcpp.optional cimport optional
from libcpp.span cimport span
from libcpp.string cimport string
from libcpp.utility cimport move
from libcpp.vector cimport vector


cdef extern from "<span>" nogil:
    cdef cppclass byte "std::byte":
        pass

    cdef cppclass Offsets "std::span<const int64_t>":
        Offsets()
        Offsets(const int64_t*, size_t)


cdef extern from "decode/record/frame.h" namespace "fastread::record" nogil:
    const size_t kFramingBytes

    cdef cppclass Bytes:
        Bytes()
        Bytes(const byte*, size_t)

    cdef cppclass Failure:
        uint64_t where
        string cause

    cdef cppclass Frames:
        Frames(Bytes, Offsets) except +

    bint c_starts_with_header "fastread::record::starts_with_header"(Bytes)
    optional[Failure] verify(const Frames&) except +
    void c_unframe "fastread::record::unframe"(const Frames&, byte*)


cdef extern from "decode/record/scanner.h" namespace "fastread::record" nogil:
    cdef enum class Kind:
        pass

    cdef cppclass Range:
        uint64_t start, size

    cdef cppclass SeenFeature:
        string name
        bint is_list
        Kind kind, other_kind
        uint64_t first_record, other_record, records, min_count, max_count

    cdef cppclass Survey:
        const vector[SeenFeature]& features()
        bint only_examples()
        const optional[Failure]& failure()

    cdef cppclass Scanner:
        Scanner(uint64_t, uint64_t, bint) except +
        Range wanted()
        void feed(Bytes) except +
        const vector[Range]& frames()
        const Survey& survey()
        uint64_t damaged_records()
        const optional[Failure]& first_damage()


cdef extern from "decode/record/parser.h" namespace "fastread::record" nogil:
    cdef cppclass Column:
        string name
        Kind kind
        optional[uint64_t] count
        optional[vector[string]] defaults
        bint is_list

    cdef cppclass ColumnSize:
        size_t steps, count, value_bytes

    cdef cppclass ColumnOutput:
        span[byte] values
        span[int64_t] step_offsets, string_offsets, row_offsets

    cdef cppclass Parser:
        Parser(vector[Column]) except +
        optional[Failure] measure(const Frames&) except +
        const vector[ColumnSize]& sizes()
        optional[Failure] write(const vector[ColumnOutput]&) except +


FRAMING_BYTES = kFramingBytes

# In the order of Kind.
cdef tuple KINDS = (None, "bytes", "float32", "int64")


class DamagedRecord(Exception):
    pass


class UnfitRecord(Exception):
    pass


cdef Bytes as_bytes(const unsigned char[::1] data) noexcept nogil:
    return Bytes(<const byte*>&data[0], data.shape[0])


cdef unique_ptr[Frames] frames_of(const unsigned char[::1] data, const int64_t[::1] offsets):
    return move(make_unique[Frames](as_bytes(data), Offsets(&offsets[0], offsets.shape[0])))


cdef object as_tuple(optional[Failure] failure):
    if not failure.has_value():
        return None
    return failure.value().where, failure.value().cause.decode("utf-8", "backslashreplace")


cdef raise_if(const optional[Failure]& failure, error):
    if failure.has_value():
        raise error(*as_tuple(failure))


def starts_with_header(const unsigned char[::1] head):
    return c_starts_with_header(as_bytes(head))


def unframe(unsigned char[::1] data, const int64_t[::1] offsets):
    cdef unique_ptr[Frames] frames = frames_of(data, offsets)
    cdef optional[Failure] damage
    with nogil:
        damage = verify(frames.get()[0])
        if not damage.has_value():
            c_unframe(frames.get()[0], <byte*>&data[0])
    raise_if(damage, DamagedRecord)


def scan(read, uint64_t file_bytes, uint64_t window_bytes, bint skip_corrupt):
    cdef unique_ptr[Scanner] owner = make_unique[Scanner](file_bytes, window_bytes, skip_corrupt)
    cdef Scanner* scanner = owner.get()
    cdef const unsigned char[::1] window
    while scanner.wanted().size:
        window = read(scanner.wanted().start, scanner.wanted().size)
        with nogil:
            scanner.feed(as_bytes(window))
    cdef vector[SeenFeature] features = scanner.survey().features()
    return {
        "frames": (<const char*>scanner.frames().data())[:scanner.frames().size() * sizeof(Range)],
        "features": [as_fields(seen) for seen in features],
        "only_examples": scanner.survey().only_examples(),
        "survey_failure": as_tuple(scanner.survey().failure()),
        "damaged_records": scanner.damaged_records(),
        "first_damage": as_tuple(scanner.first_damage()),
    }


cdef tuple as_fields(const SeenFeature& seen):
    return (
        seen.name.decode("utf-8", "surrogateescape"),
        seen.is_list,
        KINDS[<int>seen.kind],
        seen.first_record,
        KINDS[<int>seen.other_kind],
        seen.other_record,
        seen.records,
        seen.min_count,
        seen.max_count,
    )


cdef span[byte] memory_of(array) except *:
    """Of a contiguous, writable array of any dtype, which the caller keeps alive. None is empty."""
    cdef Py_buffer view
    cdef span[byte] memory
    if array is not None:
        PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
        memory = span[byte](<byte*>view.buf, <size_t>view.len)
        PyBuffer_Release(&view)
    return memory


cdef span[int64_t] integers_of(array) except *:
    cdef span[byte] memory = memory_of(array)
    return span[int64_t](<int64_t*>memory.data(), <size_t>(memory.size() // sizeof(int64_t)))


cdef Column as_column(given):
    cdef Column column
    column.is_list = given.is_list
    column.name = given.name.encode("utf-8", "surrogateescape")
    column.kind = <Kind><int>KINDS.index(given.kind)
    if (count := given.count) is not None:
        column.count = <uint64_t>count
    if given.defaults is not None:
        column.defaults = <vector[string]>given.defaults
    return column


cdef ColumnOutput as_output(arrays):
    cdef ColumnOutput output
    values, row_offsets, step_offsets, string_offsets = arrays
    output.values = memory_of(values)
    output.row_offsets = integers_of(row_offsets)
    output.step_offsets = integers_of(step_offsets)
    output.string_offsets = integers_of(string_offsets)
    return output


def parse(columns, const unsigned char[::1] data, const int64_t[::1] offsets, allocate):
    cdef vector[Column] wanted
    for column in columns:
        wanted.push_back(as_column(column))
    cdef unique_ptr[Parser] parser = make_unique[Parser](move(wanted))
    cdef unique_ptr[Frames] frames = frames_of(data, offsets)
    cdef optional[Failure] damage, misfit
    with nogil:
        damage = verify(frames.get()[0])
        if not damage.has_value():
            misfit = parser.get().measure(frames.get()[0])
    raise_if(damage, DamagedRecord)
    raise_if(misfit, UnfitRecord)

    cdef vector[ColumnSize] sizes = parser.get().sizes()
    cdef vector[ColumnOutput] outputs
    for size in sizes:
        arrays = allocate(outputs.size(), (size.steps, size.count, size.value_bytes))
        outputs.push_back(as_output(arrays))
    with nogil:
        misfit = parser.get().write(outputs)
    raise_if(misfit, UnfitRecord)
