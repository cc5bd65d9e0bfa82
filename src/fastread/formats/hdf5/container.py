"""An open HDF5 file: its names, its attributes, and a reader for each dataset."""

import posixpath
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5i, h5l, h5o, h5p, h5s
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.container import Container, Dimension, as_one_row, as_text
from fastread.formats.format import Options
from fastread.formats.hdf5 import files, heap, self_check, virtual
from fastread.formats.hdf5.attributes import UNREADABLE, Attributes, keys_of
from fastread.formats.hdf5.dimensions import Scales
from fastread.formats.hdf5.files import decode_name, encode_name, explained
from fastread.formats.hdf5.filters import prepare_h5py
from fastread.formats.hdf5.layouts import check_limits, fill_of, layout_of
from fastread.formats.hdf5.library import NotNative, lock
from fastread.formats.hdf5.object_header import has_sound_attributes
from fastread.formats.hdf5.types import check_stored_as, is_pytables_bool
from fastread.readers.fallback import Fallback, Opener
from fastread.readers.layout import CHUNK, Layout
from fastread.readers.memory import InMemory
from fastread.readers.reader import ArrayReader
from fastread.readers.stored import Stored
from fastread.runtime.engine import Engine
from fastread.store.blob import Blob

_NETCDF_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_REMEMBERED_NAMES = 8
# A dataset with one of these attributes has scales, may be one, or has names for its axes.
_OF_DIMENSIONS = "DIMENSION_LIST", "CLASS", "DIMENSION_LABELS"
_MATLAB_INTERNALS = "#refs#/", "#subsystem#/"


class Hdf5File(Container):
    format = "HDF5"

    def __init__(self, blob: Blob, options: Options) -> None:
        super().__init__(blob, options.engine)
        self.blob, self._options = files.with_superblock(blob), options
        # A few names are asked about many times in a row.
        self._found: dict[str, Any] = {}
        self._attrs: dict[str, Mapping[str, Any]] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._given: list[tuple[str, weakref.ref[Attributes]]] = []
        self._file: Any = files.open_file(self.blob)
        self._scales: Any = Scales(self._file)
        try:
            files.check_not_written(self._file, blob.name)
        except BaseException:
            self.close()
            raise

    def is_array(self, name: str) -> bool:
        return isinstance(self._find(name), h5d.DatasetID)

    def is_group(self, name: str) -> bool:
        return isinstance(self._find(name), h5g.GroupID)

    def has_rows(self, name: str) -> bool:
        if name.startswith(_MATLAB_INTERNALS) or not super().has_rows(name):
            return False
        return not self.is_bare_dimension(name)

    def is_bare_dimension(self, name: str) -> bool:
        if not (self.is_array(name) and self.has_attribute("NAME", name)):
            return False
        # netCDF never writes to one. That spares reading the attribute of any that has data.
        is_blank = not self._get(name).get_storage_size()
        return is_blank and self.text("NAME", name).startswith(_NETCDF_DIMENSION)

    def has_dimension_names(self, name: str) -> bool:
        return any(map(self.attrs(name).__contains__, _OF_DIMENSIONS))

    def dimensions(self, name: str) -> list[Dimension]:
        attrs = self.attrs(name)
        with explained(self.path, name):
            scales = self._scales.names(self._get(name), name, attrs)
        labels = attrs.get("DIMENSION_LABELS")
        if not isinstance(labels, np.ndarray) or labels.shape != (len(scales),):
            labels = [""] * len(scales)
        found = [
            Dimension(as_text(label) or posixpath.basename(scale), scale)
            for label, scale in zip(labels, scales, strict=True)
        ]
        return found if any(map(any, found)) else []

    def full_shape(self, name: str) -> tuple[int, ...]:
        dataset, shape = self._get(name), self.shape(name)
        with explained(self.path, name):
            own: tuple[int, ...] = self._scales.full_shape(dataset, self.attrs(name))
        return own + shape[len(own) :]

    def holds_booleans(self, name: str) -> bool:
        return is_pytables_bool(self._get(name).get_type())

    def children(self, group: str = "") -> list[str]:
        with explained(self.path, group):
            return [decode_name(child) for child in self._get(group)]

    def names(self) -> Iterator[str]:
        links: list[bytes] = []
        with explained(self.path):
            self._file.links.visit(links.append)
        for name in map(decode_name, links):
            try:
                is_array = self.is_array(name)
            except KeyError:  # a link that leads nowhere
                continue
            except CorruptDataError:  # damaged, or of a later HDF5; opening it will say so
                is_array = True
            if is_array:
                yield name

    def shape(self, name: str) -> tuple[int, ...]:
        dataset = self._get(name)
        if name in self._shapes:
            return self._shapes[name]
        with explained(self.path, name):
            shape: tuple[int, ...] = dataset.shape or ()
            if shape:
                with suppress(TypeError, ValueError):  # `reader` reports a type that h5py lacks
                    shape += np.empty(0, dataset.dtype).shape[1:]
        self._shapes[name] = shape
        return shape

    def attrs(self, name: str = "") -> Mapping[str, Any]:
        if name not in self._attrs:
            attrs: Mapping[str, Any] = {}
            if keys := keys_of(self._get(name)):
                attrs = Attributes(keys, partial(self._handle, name))
                self._given.append((name, weakref.ref(attrs)))
            self._attrs[name] = attrs
        return self._attrs[name]

    def load_attrs(self) -> None:
        """Not those that may be damaged, nor those of a remote file, where each is a request."""
        self._attrs.clear()  # so that only sources hold any
        for name, given in self._given if self.blob.is_file else ():
            if attrs := given():
                handle = self._get(name)
                if has_sound_attributes(handle, self._home(handle)):
                    attrs.load()

    def has_attribute(self, key: str, name: str = "") -> bool:
        handle = self._get(name)
        with UNREADABLE:
            return bool(h5a.exists(handle, encode_name(key)))
        return False

    def reader(self, name: str) -> ArrayReader:
        dataset = self._get(name)
        with explained(self.path, name):
            if dataset.shape is None:
                raise ValueError(f"{self.label(name)} is empty: it has no shape and no data")
            creation, home = dataset.get_create_plist(), self._home(dataset)
            check_limits(dataset, creation, self.label(name))
            try:
                return self._native(dataset, creation, home, name)
            except NotNative as reason:
                opener = self._opener(dataset, creation, home, name)
                return fallback_for(dataset, opener, self.label(name), str(reason), self.engine)

    def load(self, name: str) -> NDArray[Any]:
        dataset = self._get(name)
        with explained(self.path, name):
            if dataset.get_offset() is None:  # only contiguous data has one, and that has no filter
                prepare_h5py(dataset, self.label(name))
            dtype, shape = dataset.dtype, self.shape(name)
            if dtype.kind in "iuf" and shape:  # as coordinates are: twice as quick
                dataset.read(h5s.ALL, h5s.ALL, values := np.zeros(shape, dtype))
                return values
            return np.asarray(h5py.Dataset(dataset)[...])

    def close(self) -> None:
        # Sources keep this object, and h5py visits each handle that exists whenever a file closes.
        file, self._file, self._scales = self._file, None, None
        self._forget()
        self._given.clear()
        if file is not None:
            files.close_file(file)

    @contextmanager
    def reopened(self) -> Iterator[Any]:
        if self._file is not None:
            yield self
            return
        with lock:  # so that no fork inherits the descriptor
            files.check_unchanged([self.blob], "")
            with type(self)(self.blob, self._options) as file:
                yield file

    @contextmanager
    def _handle(self, name: str) -> Iterator[Any]:
        with self.reopened() as file:
            yield file._get(name)

    def _get(self, name: str) -> Any:
        if (handle := self._find(name)) is None:
            self.require(name)
        return handle

    def _find(self, name: str) -> Any:
        """h5py's handle on the object, or None if there is no such name."""
        if name not in self._found:
            if len(self._found) == _REMEMBERED_NAMES:
                self._forget()
            with explained(self.path, name):
                self._found[name] = self._open(name)
        return self._found[name]

    def _forget(self) -> None:
        for remembered in self._found, self._attrs, self._shapes:
            remembered.clear()

    def _open(self, name: str) -> Any:
        link = encode_name(name)
        try:
            return h5o.open(self._file, link)
        except (KeyError, RuntimeError) as error:
            parent = name.strip("/").rpartition("/")[0]
            if (parent and not self.is_group(parent)) or not self._file.links.exists(link):
                return None
            kind = self._file.links.get_info(link).type
            if kind == h5l.TYPE_HARD:
                raise
            is_known = kind in (h5l.TYPE_SOFT, h5l.TYPE_EXTERNAL)
            target = self._file.links.get_val(link) if is_known else b"a user-defined target"
            target = decode_name(b":".join(target) if isinstance(target, tuple) else target)
            message = f"{self.label(name)} is a link to {target}, which can't be opened"
            raise KeyError(f"{message}: {error.args[0]}") from None

    def _home(self, handle: Any) -> Blob:
        """The file that holds an object: another, if an external link led to it."""
        if handle.fileno == self._file.fileno:
            return self.blob
        return files.linked_blob(h5i.get_file_id(handle))

    def _native(
        self, dataset: h5d.DatasetID, creation: h5p.PropDCID, home: Blob, name: str
    ) -> ArrayReader:
        if home.growing:
            raise NotNative("an SWMR writer has the file open, so it is read as a snapshot")
        if heap.is_variable_length(dataset):
            return heap.open_items(dataset, creation, home, name, self._options)
        check_stored_as(dataset.get_type(), dataset.dtype)
        kind = creation.get_layout()
        if kind == h5d.COMPACT:
            values = self.load(name)
            return InMemory(values if dataset.shape else values[None])
        if kind == h5d.VIRTUAL:
            return Stored(self._virtual_layouts(dataset, creation, home, name), self.engine)
        stored = Stored([layout_of(dataset, creation, home, name)], self.engine)
        self_check.check(stored, dataset, self._options.seen)
        return stored

    def _opener(
        self, dataset: h5d.DatasetID, creation: h5p.PropDCID, home: Blob, name: str
    ) -> Opener:
        """How the fallback opens the dataset for each batch."""
        # HDF5 would read a virtual dataset's source that has gone as fill values.
        sources = map(files.with_superblock, virtual.source_files(creation, home))
        blobs = list(dict.fromkeys([self.blob, home, *sources]))
        return partial(files.reopened, blobs, name, files.access_for(dataset, creation))

    def _virtual_layouts(
        self, dataset: h5d.DatasetID, creation: h5p.PropDCID, home: Blob, name: str
    ) -> list[Layout]:
        shape, dtype = self.shape(name), np.empty(0, dataset.dtype).dtype
        layouts: list[Layout] = []
        row = 0

        def fill_up_to(stop: int) -> None:
            if stop > row:
                gap, fill = (stop - row, *shape[1:]), fill_of(dataset, creation)
                layouts.append(Layout(home, name, gap, dtype, np.empty(0, CHUNK), fill=fill))

        for piece in virtual.pieces_of(dataset, creation, home):
            fill_up_to(piece.start)
            layouts.append(self._piece_layout(piece, dataset))
            row = piece.stop
        fill_up_to(shape[0])
        return layouts

    def _piece_layout(self, piece: virtual.Piece, whole: h5d.DatasetID) -> Layout:
        with type(self)(piece.blob, self._options) as file:
            source = f"it is a virtual dataset, and its source {file.label(piece.name)}"
            if not file.is_array(piece.name):
                raise NotNative(f"{source} is missing")
            dataset = file._get(piece.name)
            virtual.check_whole(piece, dataset.shape, whole.shape)
            is_plain = dataset.get_create_plist().get_layout() in (h5d.CONTIGUOUS, h5d.CHUNKED)
            if not is_plain or dataset.dtype != whole.dtype:
                raise NotNative(f"{source} has another dtype, or is compact or virtual")
            reader = file.reader(piece.name)
            if not isinstance(reader, Stored):
                raise NotNative(f"{source} is not native")
            layout = reader.layouts[0]
            return layout if dataset.rank in (0, whole.rank) else as_one_row(layout)


def fallback_for(
    dataset: h5d.DatasetID, opener: Opener, label: str, reason: str, engine: Engine | None = None
) -> Fallback:
    prepare_h5py(dataset, label)
    creation = dataset.get_create_plist()
    chunks = creation.get_chunk() if creation.get_layout() == h5d.CHUNKED else None
    return Fallback(opener, label, dataset.shape or (1,), chunks, dataset.dtype, reason, engine)
