"""Packs a source into plain HDF5 files, in the form that `formats.packed` reads."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, cast

import h5py
import numpy as np
from h5py import h5f, h5p
from numpy.typing import NDArray

from fastread.api import opening
from fastread.cli.repack.blocks import BLOCK_BYTES
from fastread.cli.repack.child import Progress
from fastread.cli.repack.compression import filters_for, set_filters
from fastread.cli.repack.schema import Piece, flatten, schema_of
from fastread.cli.repack.tree import METADATA_CACHE_BYTES
from fastread.cli.subject import IMAGE_FORMATS, Subject
from fastread.cli.text import explain
from fastread.cli.tiling import Tiling
from fastread.formats import packed
from fastread.formats.hdf5 import files
from fastread.formats.tfrecord import open_tfrecord
from fastread.formats.tfrecord.readers import Records
from fastread.runtime.engine import Engine
from fastread.runtime.warn import warn
from fastread.sources.source import Source

_FIRST_BATCH_ROWS = 1
# So that rows which suddenly grow can't take much memory.
_MOST_BATCH_ROWS = 4096
# A shard ends at the first batch past its size.
_BATCHES_PER_SHARD = 16
# Rows are read one by one from uncompressed chunks. Larger ones would pad small columns.
_PLAIN_CHUNK_BYTES = 64 << 10
# In small shards they shrink, or that padding alone would fill one.
_CHUNKS_PER_BATCH, _LEAST_CHUNK_BYTES = 16, 512
# A shard's length is unknown as its chunks are chosen. This one limits no chunk's height.
_ASSUMED_ROWS = _PLAIN_CHUNK_BYTES


def is_shard_name(name: str) -> bool:
    return bool(re.fullmatch(r"part-[0-9]{5,}\.h5", name))


def open_source(subject: Subject, as_records: bool) -> Source[Any]:
    if subject.name is not None and subject.format not in IMAGE_FORMATS:
        raise ValueError(f"all of {subject.given} is packed, so it takes no --name")
    if subject.format == "TFRecord":
        return _open_records(subject, as_records)
    if subject.format not in (*IMAGE_FORMATS, ".npy"):
        raise ValueError(
            f"{subject.given} is {subject.format}, but repack takes only HDF5, image folders, "
            "TFRecords and .npy; `fastread inspect` says whether it needs another layout"
        )
    return subject.open(_engine())


def write(
    source: Source[Any], staged: Path, shard_bytes: int | None, compression: str, progress: Progress
) -> None:
    """Writes and checks the file `staged`, or with `shard_bytes`, files in that folder."""
    schema, first = schema_of(source), 0
    progress.expect(2 * len(source))
    most_bytes = min(BLOCK_BYTES, shard_bytes // _BATCHES_PER_SHARD) if shard_bytes else BLOCK_BYTES
    batches = _batches(source, schema, most_bytes)
    chunk_bytes = max(_LEAST_CHUNK_BYTES, min(_PLAIN_CHUNK_BYTES, most_bytes // _CHUNKS_PER_BATCH))
    for number in count():
        path = staged / f"part-{number:05}.h5" if shard_bytes else staged
        shard = _Shard(path, schema, source._meaning.get("classes"), compression, chunk_bytes)
        sizes, digest = [], hashlib.sha256()
        for rows, pieces in batches:
            shard.append(pieces)
            sizes.append(rows)
            _update(digest, pieces)
            progress.advance(rows)
            if shard_bytes and shard.size >= shard_bytes:
                break
        shard.close()
        if _digest_of(path, source, schema, sizes, progress) != digest.digest():
            raise ValueError(f"the copy of {source._label} differs from it, from row {first} on")
        first += sum(sizes)
        if first == len(source):
            return


class _Shard:
    """A file whose datasets grow by a batch at a time."""

    def __init__(
        self,
        path: Path,
        schema: packed.Node,
        classes: list[str] | None,
        compression: str,
        chunk_bytes: int,
    ) -> None:
        access = files.access_list().copy()
        access.set_libver_bounds(h5f.LIBVER_V18, h5f.LIBVER_V18)  # for large attributes
        self._file = h5py.File(h5f.create(bytes(path), h5f.ACC_EXCL, fapl=access))
        files.limit_metadata_cache(self._file.id, METADATA_CACHE_BYTES)
        self._compression, self._chunk_bytes = compression, chunk_bytes
        self._datasets: dict[str, h5py.Dataset] = {}
        self._ends: dict[str, int] = {}
        self._file.attrs[packed.VERSION] = packed.FORMAT_VERSION
        self._file.attrs[packed.SCHEMA] = json.dumps(schema)
        if classes is not None:
            encoded = [name.encode(errors="surrogateescape") for name in classes]
            self._file.attrs[packed.CLASSES] = np.array(encoded, h5py.string_dtype())

    @property
    def size(self) -> int:
        return int(self._file.id.get_filesize())

    def append(self, pieces: list[Piece]) -> None:
        for name, values, are_lengths in pieces:
            if are_lengths:
                start = [] if name in self._ends else [0]
                end = self._ends.get(name, 0)
                self._ends[name] = end + int(values.sum())
                values = np.concatenate([np.array(start, np.int64), end + np.cumsum(values)])
            if name not in self._datasets:
                self._datasets[name] = self._create(name, values)
            dataset = self._datasets[name]
            dataset.resize(len(dataset) + len(values), axis=0)
            if values.size:
                dataset[len(dataset) - len(values) :] = values

    def close(self) -> None:
        self._file.close()

    def _create(self, name: str, values: NDArray[Any]) -> h5py.Dataset:
        row, is_text = values.shape[1:], values.dtype.hasobject
        filters = () if is_text else filters_for(self._compression, values.itemsize, ())
        tiling = Tiling((_ASSUMED_ROWS, *row), values.itemsize)
        creation = h5p.create(h5p.DATASET_CREATE)
        set_filters(creation, filters)
        return self._file.create_dataset(
            name,
            (0, *row),
            h5py.string_dtype() if is_text else values.dtype,
            maxshape=(None, *(size or None for size in row)),
            chunks=tiling.row_chunks() if filters else tiling.row_chunks(self._chunk_bytes),
            dcpl=creation,
        )


def _batches(
    source: Source[Any], schema: packed.Node, most_bytes: int
) -> Iterator[tuple[int, list[Piece]]]:
    """Each one's number of rows, and its pieces. An empty source has one, for its types."""
    first, size = 0, _FIRST_BATCH_ROWS
    while True:
        rows = np.arange(first, min(first + size, len(source)))
        pieces = list(flatten(source.take(rows), schema))
        yield len(rows), pieces
        first += len(rows)
        if first == len(source):
            return
        taken = sum(values.nbytes for _, values, _ in pieces)
        size = max(1, min(2 * size, _MOST_BATCH_ROWS, size * most_bytes // max(1, taken)))


def _digest_of(
    path: Path, source: Source[Any], schema: packed.Node, sizes: list[int], progress: Progress
) -> bytes | None:
    """Reads the file as a user would. None if it is not the same kind of source."""
    digest, first = hashlib.sha256(), 0
    with opening.open([path], engine=_engine()) as copy:
        alike = copy._row_description() == source._row_description()
        if not alike or copy._meaning != source._meaning or len(copy) != sum(sizes):
            return None
        for size in sizes:
            _update(digest, list(flatten(copy.take(np.arange(first, first + size)), schema)))
            progress.advance(size)
            first += size
    return digest.digest()


def _update(digest: Any, pieces: list[Piece]) -> None:
    for _, values, _ in pieces:
        is_text = values.dtype.hasobject
        digest.update(repr(values.tolist()).encode() if is_text else values.ravel().view(np.uint8))


def _open_records(subject: Subject, as_records: bool) -> Source[Any]:
    """As columns, unless those would lose something."""
    records = open_tfrecord(subject.paths, engine=_engine())
    if as_records:
        return records
    try:
        if not cast(Records, records._reader).only_examples:
            raise ValueError("they hold more than a tf.train.Example does")
        return open_tfrecord(subject.paths, "infer", engine=_engine())
    except ValueError as error:
        cause = explain(error).split("; without")[0]
        warn(f"packing the records as bytes, not as features: {cause}")
        return records


def _engine() -> Engine:
    """Each byte is read once, so neither a cache nor a mapping would be of use."""
    return Engine(cache_bytes=0, io="pread")
