"""A user's `h5py.Dataset`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import h5py
from h5py import h5d, h5f, h5i, h5o, h5r

from fastread.formats.conventions.packing import with_packing
from fastread.formats.hdf5.attributes import read_all
from fastread.formats.hdf5.container import fallback_for
from fastread.formats.hdf5.files import check_not_written, decode_name, explained, path_of
from fastread.formats.hdf5.layouts import check_limits
from fastread.formats.hdf5.library import lock
from fastread.sources.array import Array


def locate(dataset: h5py.Dataset) -> tuple[str, str] | None:
    """The path and the name under which it can be opened again, if there are any."""
    if not dataset:
        raise ValueError("the h5py.Dataset is closed")
    file = h5i.get_file_id(dataset.id)
    check_not_written(file, os.fsdecode(file.name))
    path = path_of(file)
    name = path and _name_of(dataset, file)
    return (path, decode_name(name).lstrip("/")) if path and name else None


def borrow(dataset: h5py.Dataset, decode: bool) -> Array:
    """One that has no path to open it by, read through the user's own handle."""
    path, name = dataset.file.filename, dataset.name or ""
    label = f"{path}:{name}"
    if not dataset.shape:
        raise ValueError(f"{label} is a scalar, so it has no rows to read")
    check_limits(dataset.id, dataset.id.get_create_plist(), label)
    driver = dataset.file.driver
    reason = "no path leads to it" if driver == "sec2" else f"it is open with the {driver} driver"
    reader = fallback_for(dataset.id, partial(_borrowed, dataset, path, name), label, reason)
    return with_packing(Array(reader, label, read_all(dataset.id)), decode)


@contextmanager
def _borrowed(dataset: h5py.Dataset, path: str, name: str) -> Iterator[h5d.DatasetID]:
    with lock:
        if not dataset:
            raise ValueError(f"{path} is read through the h5py.Dataset, which has been closed")
        with explained(path, name):
            yield dataset.id


def _name_of(dataset: h5py.Dataset, file: h5f.FileID) -> bytes | None:
    """Its name in the file that holds it. The one that it was opened by may be another file's."""
    name: bytes | None = h5i.get_name(dataset.id)
    with suppress(KeyError):
        if name and h5o.open(file, name) == dataset.id:
            return name
    return h5r.get_name(dataset.ref, file) or None  # searches the whole file
