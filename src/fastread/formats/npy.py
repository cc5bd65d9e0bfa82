"""NumPy's own files: .npy, and .npz, which is a zip file of them."""

import zipfile
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.formats.container import Container, check_rank
from fastread.formats.format import Options
from fastread.formats.npy_header import Header, read_header
from fastread.formats.unpack import zip_errors, zip_member
from fastread.readers.layout import Layout
from fastread.readers.reader import ArrayReader
from fastread.readers.stored import Stored
from fastread.readers.views import Transposed
from fastread.runtime.engine import Engine
from fastread.runtime.warn import warn_about
from fastread.store.blob import Blob


class NpyFile(Container):
    """One array, named ``""``. If more were saved after it, all are numbered as by `np.savez`."""

    format = ".npy"

    def __init__(self, blob: Blob, options: Options) -> None:
        super().__init__(blob, options.engine)
        self.blob = blob
        with blob.open() as file:
            self._header = read_header(file.read, blob.name)

    def is_array(self, name: str) -> bool:
        return name in ("", "arr_0") or (name.startswith("arr_") and name in self._arrays)

    def names(self) -> Iterator[str]:
        return iter(self._arrays if len(self._arrays) > 1 else [""])

    def shape(self, name: str) -> tuple[int, ...]:
        return self._array(name)[1].shape

    def reader(self, name: str) -> ArrayReader:
        start, header = self._array(name)
        _check(header, self.blob.size - start, self, name)
        if not name and self._next(start, header):
            warn_about(
                "several arrays",
                f"{self.path} holds several arrays, saved one after another, and this is only the "
                "first; name one ('arr_0', 'arr_1', ...), or stack them all with 'arr_*'.",
            )
        whole = self.blob.with_header(0, self._header.size)
        return _reader(header, whole, start, name, self.engine)

    def _array(self, name: str) -> tuple[int, Header]:
        return (0, self._header) if name in ("", "arr_0") else self._arrays[name]

    @cached_property
    def _arrays(self) -> dict[str, tuple[int, Header]]:
        """Where each starts, and its header."""
        arrays = [(0, self._header)]
        while start := self._next(*arrays[-1]):
            with self.blob.open() as file:
                file.seek(start)
                arrays.append((start, read_header(file.read, self.path, f"arr_{len(arrays)}")))
        return {f"arr_{number}": array for number, array in enumerate(arrays)}

    def _next(self, start: int, header: Header) -> int | None:
        """Where another array starts after this one. A pickle's end can't be told."""
        end = start + header.size + header.value_bytes
        if header.dtype.hasobject or end >= self.blob.size:
            return None
        return end if self.blob.read(end, len(signatures.NPY)) == signatures.NPY else None


class NpzFile(Container):
    """Stored members are read in place. Compressed ones are unpacked when a reader is asked for."""

    format = ".npz"

    def __init__(self, blob: Blob, options: Options) -> None:
        super().__init__(blob, options.engine)
        self.blob = blob
        self._file, path = blob.open(), blob.name
        try:
            self._archive = zipfile.ZipFile(self._file)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
            self.close()
            raise CorruptDataError(f"the zip file is damaged or cut short: {error}", path) from None
        members = self._archive.infolist()
        self._members = {m.filename[:-4]: m for m in members if m.filename.endswith(".npy")}
        if not self._members:
            self.close()
            raise ValueError(
                f"{path} is a zip file with no .npy in it, so it is not an .npz; if it holds "
                "images, use fastread.open_images"
            )

    def is_array(self, name: str) -> bool:
        return name in self._members

    def names(self) -> Iterator[str]:
        return iter(self._members)

    def shape(self, name: str) -> tuple[int, ...]:
        return self._header(name).shape

    def reader(self, name: str) -> ArrayReader:
        header, member = self._checked_header(name), self._members[name]
        return _reader(header, zip_member(self.blob, member), 0, name, self.engine)

    def load(self, name: str) -> NDArray[Any]:
        header = self._checked_header(name)
        with zip_errors(self.path, name), self._archive.open(self._members[name]) as member:
            data = member.read(header.size + header.value_bytes)
        values = np.frombuffer(data, header.dtype, offset=header.size)
        return values.reshape(header.shape, order="F" if header.fortran_order else "C")

    def close(self) -> None:
        self._file.close()

    def _header(self, name: str) -> Header:
        self.require(name)
        if self._members[name].header_offset < 0:  # zipfile would seek there
            raise CorruptDataError("the zip file's directory is damaged", self.path, name)
        with zip_errors(self.path, name), self._archive.open(self._members[name]) as member:
            return read_header(member.read, self.path, name)

    def _checked_header(self, name: str) -> Header:
        header, member = self._header(name), self._members[name]
        is_stored = member.compress_type == zipfile.ZIP_STORED
        _check(header, member.compress_size if is_stored else member.file_size, self, name)
        return header


def _check(header: Header, size: int, container: Container, name: str) -> None:
    """Raises unless `size` bytes, the header's included, hold plain values of that shape."""
    label = container.label(name)
    if header.dtype.hasobject:
        raise ValueError(
            f"{label} holds pickled Python objects, which fastread never loads; "
            "save it with a dtype of fixed size"
        )
    if not header.dtype.itemsize:
        raise ValueError(f"{label} has dtype {header.dtype}, whose items hold no bytes")
    check_rank(header.shape, label)
    if size < header.size + header.value_bytes:
        raise CorruptDataError(
            f"the file is cut short: shape {header.shape} of {header.dtype} takes "
            f"{header.value_bytes:,} bytes, and {size - header.size:,} are there",
            container.path,
            name,
            None if name else size,
        )


def _reader(
    header: Header, blob: Blob, start: int, name: str, engine: Engine | None
) -> ArrayReader:
    """Reads the .npy that begins at byte `start`."""
    is_transposed = header.fortran_order and len(header.shape) > 1
    shape = header.shape[::-1] if is_transposed else header.shape or (1,)
    stored = Stored(
        [Layout.contiguous(blob, name, shape, header.dtype, start + header.size)], engine
    )
    return Transposed(stored) if is_transposed else stored
