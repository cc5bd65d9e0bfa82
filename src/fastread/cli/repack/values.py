"""HDF5 values in their own type, so that not a bit changes between two files.

In memory, a type is plain bytes but for its slots: pointers to strings and sequences, and
references, which are addresses in their file. Only those need handling.
"""

import ctypes
import mmap
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from h5py import h5a, h5d, h5f, h5i, h5o, h5r, h5s, h5t
from numpy.typing import NDArray

from fastread.cli.repack.library import DEFAULT, call, make

_POINTER = struct.Struct("P")
_SEQUENCE = struct.Struct("NP")  # hvl_t: a count and a pointer
_NO_SELECTION = -1
_HEAP_BYTES = 1 << 17  # at most; malloc's own first threshold


class _Slot(NamedTuple):
    offset: int
    size: int
    kind: str  # "string", "sequence", "object" or "region"
    items: "Structure | None" = None


class Structure:
    """Where a type's slots are."""

    def __init__(self, type: h5t.TypeID) -> None:
        self.type, self.size = type, type.get_size()
        self.slots = list(_slots(type, 0))

    @property
    def has_references(self) -> bool:
        return any(
            slot.items.has_references if slot.items else slot.kind != "string"
            for slot in self.slots
        )


class References:
    """Reads and makes the references of one file. `names` are its objects', by address."""

    def __init__(self, file: h5f.FileID, names: Mapping[int, bytes]) -> None:
        self._file, self._names = file, names

    def follow(self, kind: str, reference: bytes) -> tuple[bytes, h5s.SpaceID | None] | None:
        """The name and the region; None if it is null, or its object has been deleted."""
        code, target = h5r.OBJECT if kind == "object" else h5r.DATASET_REGION, None
        if any(reference):
            with suppress(OSError):
                target = h5i.wrap_identifier(
                    make("H5Rdereference2", self._file, DEFAULT, code, reference)
                )
        if target is None:
            return None
        info = h5o.get_info(target)
        if info.addr not in self._names:
            raise ValueError("it refers to an object that has no name")
        if kind == "object":
            return self._names[info.addr], None
        return self._names[info.addr], h5s.SpaceID(
            make("H5Rget_region", self._file, code, reference)
        )

    def make(self, name: bytes, region: h5s.SpaceID | None, size: int) -> bytes:
        reference = np.zeros(size, np.uint8)
        code = h5r.OBJECT if region is None else h5r.DATASET_REGION
        call("H5Rcreate", reference, self._file, name, code, region or _NO_SELECTION)
        return reference.tobytes()


class Values:
    """Items in memory, which point to more that HDF5 has allocated."""

    def __init__(self, structure: Structure, count: int) -> None:
        self.structure = structure
        size = count * structure.size
        # From the heap, blocks would leave holes that HDF5's small allocations then split.
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE) if size > _HEAP_BYTES else bytearray(size)
        self.buffer: NDArray[np.uint8] = np.frombuffer(memory, np.uint8)

    def update(self, digest: Any, references: References) -> None:
        """Feeds `digest` with what the values mean, which is the same in any file."""
        _digest(self.buffer.data, self.structure, digest, references)

    def retarget(self, source: References, target: References) -> None:
        """Points each reference to the same object of another file."""
        if self.structure.has_references:
            _retarget(self.buffer.data, self.structure, source, target)


@contextmanager
def read(holder: Any, structure: Structure, selection: h5s.SpaceID) -> Iterator[Values]:
    """An attribute's values, or the selected ones of a dataset."""
    values, memory = Values(structure, selection.get_select_npoints()), _memory_for(selection)
    if not values.buffer.size:
        yield values
        return
    if isinstance(holder, h5a.AttrID):
        call("H5Aread", holder, structure.type, values.buffer)
    else:
        call("H5Dread", holder, structure.type, memory, selection, DEFAULT, values.buffer)
    yield values
    if structure.slots:
        call("H5Treclaim", structure.type, memory, DEFAULT, values.buffer)


def fill_of(dataset: h5d.DatasetID) -> Values | None:
    """The fill value, if its author set one."""
    creation = dataset.get_create_plist()
    if creation.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return None
    fill = Values(Structure(dataset.get_type()), 1)
    call("H5Pget_fill_value", creation, fill.structure.type, fill.buffer)
    return fill


def write(holder: Any, values: Values, selection: h5s.SpaceID) -> None:
    if not values.buffer.size:
        return
    type = values.structure.type
    if isinstance(holder, h5a.AttrID):
        call("H5Awrite", holder, type, values.buffer)
    else:
        call("H5Dwrite", holder, type, _memory_for(selection), selection, DEFAULT, values.buffer)


def _memory_for(selection: h5s.SpaceID) -> h5s.SpaceID:
    """Of the selected box's shape, or HDF5 would map it to chunks one item at a time."""
    if not selection.shape or not selection.get_select_npoints():
        return h5s.create(h5s.SCALAR)
    first, last = selection.get_select_bounds()
    return h5s.create_simple(tuple(b - a + 1 for a, b in zip(first, last, strict=True)))


def _slots(type: h5t.TypeID, offset: int) -> Iterator[_Slot]:
    kind, size = type.get_class(), type.get_size()
    if kind == h5t.STRING and type.is_variable_str():
        yield _Slot(offset, size, "string")
    elif kind == h5t.VLEN:
        yield _Slot(offset, size, "sequence", Structure(type.get_super()))
    elif kind == h5t.REFERENCE:
        if not (type.equal(h5t.STD_REF_OBJ) or type.equal(h5t.STD_REF_DSETREG)):
            raise ValueError("it holds references of HDF5 1.12's kind, which h5py does not know")
        yield _Slot(offset, size, "object" if type.equal(h5t.STD_REF_OBJ) else "region")
    elif kind == h5t.COMPOUND:
        for member in sorted(range(type.get_nmembers()), key=type.get_member_offset):
            yield from _slots(type.get_member_type(member), offset + type.get_member_offset(member))
    elif kind == h5t.ARRAY and (item := Structure(type.get_super())).slots:
        for start in range(offset, offset + size, item.size):
            yield from (slot._replace(offset=start + slot.offset) for slot in item.slots)


def _filled(data: memoryview, structure: Structure) -> Iterator[tuple[_Slot, int, memoryview]]:
    """Each slot of each item: its kind, its place in `data`, and its bytes."""
    for start in range(0, len(data) if structure.slots else 0, structure.size):
        for slot in structure.slots:
            place = start + slot.offset
            yield slot, place, data[place : place + slot.size]


def _sequence(slot: memoryview, items: Structure) -> memoryview:
    count, address = _SEQUENCE.unpack(slot)
    if not count:
        return memoryview(b"")
    return memoryview((ctypes.c_ubyte * (count * items.size)).from_address(address)).cast("B")


def _digest(data: memoryview, structure: Structure, digest: Any, references: References) -> None:
    done = 0
    for slot, place, content in _filled(data, structure):
        digest.update(data[done:place])
        done = place + slot.size
        meaning: object
        if slot.items:
            sequence = _sequence(content, slot.items)
            _digest(sequence, slot.items, digest, references)
            meaning = len(sequence)
        elif slot.kind == "string":
            meaning = ctypes.c_char_p(_POINTER.unpack(content)[0]).value
        else:
            found = references.follow(slot.kind, bytes(content))
            meaning = found and (found[0], found[1] and _selected(found[1]))
        digest.update(repr(meaning).encode())
    digest.update(data[done:])


def _selected(region: h5s.SpaceID) -> object:
    """HDF5's own encoding of a region differs between versions of the file format."""
    kind = region.get_select_type()
    if kind == h5s.SEL_POINTS:
        return region.get_select_elem_pointlist().tolist()
    return region.get_select_hyper_blocklist().tolist() if kind == h5s.SEL_HYPERSLABS else kind


def _retarget(data: memoryview, structure: Structure, old: References, new: References) -> None:
    for slot, _, content in _filled(data, structure):
        if slot.items:
            _retarget(_sequence(content, slot.items), slot.items, old, new)
        elif slot.kind != "string":
            found = old.follow(slot.kind, bytes(content))
            content[:] = new.make(*found, slot.size) if found else bytes(slot.size)
