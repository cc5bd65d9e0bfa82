"""Variable-length strings and sequences: a dataset holds references into the file's global heap."""

import math
from functools import partial
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5i, h5p, h5t
from numpy.typing import NDArray

from fastread import _core, _text
from fastread._errors import CorruptDataError
from fastread.formats.format import Options
from fastread.formats.hdf5 import self_check
from fastread.formats.hdf5.layouts import REFERENCE, layout_of
from fastread.formats.hdf5.library import NotNative
from fastread.formats.hdf5.types import check_stored_as
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import Boxes, offsets_of
from fastread.readers.locality import Locality
from fastread.readers.outputs import empty
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Storage
from fastread.readers.stored import Stored
from fastread.readers.views import View
from fastread.store.blob import Blob

#: As in csrc/engine/heap_request.h.
HEAP_OBJECT = np.dtype([(name, "u8") for name in ("collection", "number", "bytes", "target")])

_PRELOAD_ITEMS = 1024


def is_variable_length(dataset: h5d.DatasetID) -> bool:
    return h5py.check_vlen_dtype(dataset.dtype) is not None


def open_items(
    dataset: h5d.DatasetID, creation: h5p.PropDCID, blob: Blob, name: str, options: Options
) -> "HeapItems":
    """Raises `NotNative` unless they would be what h5py does."""
    if creation.get_layout() not in (h5d.CONTIGUOUS, h5d.CHUNKED):
        raise NotNative("it holds variable-length data, and is compact or virtual")
    if h5i.get_file_id(dataset).get_create_plist().get_sizes() != (8, 8):
        raise NotNative("it holds variable-length data, in a file with short addresses")
    if (file_type := dataset.get_type()).get_class() == h5t.VLEN:
        item = np.dtype(h5py.check_vlen_dtype(dataset.dtype))
        if item.kind not in "biufc" or not item.isnative:
            raise NotNative(f"it holds variable-length sequences of {item}")
        check_stored_as(file_type.get_super(), item)
    layout = layout_of(dataset, creation, blob, name)
    items = HeapItems(Stored([layout], options.engine), dataset.dtype)
    self_check.check_items(items, layout, dataset, options.seen)
    return items


class HeapItems(View, Storage):
    """As h5py gives them: a string is `bytes`, and a sequence an array."""

    base: Stored

    def __init__(self, references: Stored, dtype: np.dtype[Any]) -> None:
        View.__init__(self, references, references.shape, references.chunks, dtype)
        Storage.__init__(self, references.engine)
        self._layout = references.layouts[0]
        self._is_string = h5py.check_string_dtype(dtype) is not None
        self._item = np.dtype(np.uint8 if self._is_string else h5py.check_vlen_dtype(dtype))

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        self.base.fill_rows(batch, starts, lengths, self._follow_later(batch, out))

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        self.base.fill_boxes(batch, boxes, self._follow_later(batch, out))

    def locality(self) -> Locality:
        return Locality.of_grid(self.shape, self.chunks, self.dtype.itemsize)

    def file_of(self, row: int) -> str:
        return self._layout.file.name

    def preload(self) -> None:
        self.read_through(max(1, _PRELOAD_ITEMS // max(1, math.prod(self.shape[1:]))))

    def close(self) -> None:
        """The references' reader has the file."""

    def _follow_later(self, batch: Batch, out: NDArray[Any]) -> NDArray[np.void]:
        """Where the references are to be read to."""
        references = empty((out.size,), REFERENCE)
        engine, counters = batch.account(self.engine, self.counters)
        batch.then(partial(self._follow, engine, counters, references, out.reshape(-1)))
        return references

    def _follow(
        self,
        engine: _core.Engine,
        counters: _core.Counters,
        references: NDArray[np.void],
        out: NDArray[Any],
    ) -> None:
        blob, name = self._layout.file, self._layout.name
        lengths = np.where(references["collection"], references["length"], 0).astype(np.int64)
        offsets, item_bytes = offsets_of(lengths), self._item.itemsize
        if lengths.max() * item_bytes > blob.size:
            raise CorruptDataError("an item claims to be larger than the file", blob.name, name)
        objects = np.empty(len(references), HEAP_OBJECT)
        # Addresses count from the superblock, which follows any user block.
        objects["collection"] = references["collection"] + np.uint64(
            blob.start + blob.header_offset
        )
        objects["number"] = references["number"]
        objects["bytes"], objects["target"] = lengths * item_bytes, offsets[:-1] * item_bytes
        values, submission = empty((int(offsets[-1]),), self._item), _core.Submission()
        request = _core.heap_objects(blob.core_file(), name, objects, values)
        submission.add(request, engine, counters)
        submission.read(False)
        if self._is_string:
            _text.cut(values, offsets, out)
        else:  # copies, so that a row which is kept does not keep its batch
            out[...] = np.fromiter(map(np.copy, Ragged(values, offsets)), object, len(out))
