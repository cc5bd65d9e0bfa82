"""One Parquet file: its schema, where its column chunks are, and pyarrow's reader of it."""

import re
from os.path import basename
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastread import _core
from fastread._errors import CorruptDataError
from fastread.formats.signatures import PARQUET
from fastread.formats.tables.convert import field_at
from fastread.formats.tables.shards import Names
from fastread.store.blob import Blob

#: ChunkMetadata in csrc/decode/page/metadata.h, which explains the fields.
CHUNK = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("rows", "entries", "nulls", "null_leaves", "compression", "encodings", "data_pages"),
            *("dictionary_offset", "data_offset", "stored_bytes", "decoded_bytes"),
            *("index_offset", "index_bytes", "has_file_path", "is_encrypted"),
        )
    ]
)

_TRAILER_BYTES = 8  # the footer's length, and the signature again
# Most footers are within this much of the end, and so take one read.
_LIKELY_FOOTER_BYTES = 32 << 10
# With an offset index each page must start a row, but arrow-rs before 41, arrow-go and hyparquet
# have split lists all the same. Only the next page would show that a row is cut short.
_KEEPS_ROWS_WHOLE = re.compile(
    r"parquet-mr|parquet-cpp-arrow|Polars|parquet-rs version (?!([1-3]?\d|40)\.)"
)


class Footer:
    """
    Attributes
    ----------
    schema : pyarrow.Schema
    leaves : pyarrow.parquet.ParquetSchema
        The columns as they are stored: one for each leaf of `schema`.
    chunks : numpy.ndarray
        A `CHUNK` for each leaf of each row group that has rows.
    """

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        footer = _read_footer(blob)
        try:
            reader = pq.ParquetFile(pa.BufferReader(footer))
            self.schema, self.leaves = reader.schema_arrow, reader.schema
            writer = reader.metadata.created_by or ""
            listed = _core.parquet_chunks(footer, len(self.leaves))
        except (OSError, ValueError, RuntimeError, pa.ArrowException) as error:
            raise CorruptDataError(f"its footer can't be read: {error}", blob.name) from None
        self._metadata = reader.metadata
        chunks = np.frombuffer(listed, CHUNK).reshape(reader.num_row_groups, len(self.leaves))
        rows = chunks["rows"].max(axis=1, initial=0)
        self._groups = np.flatnonzero(rows)
        self.chunks, self.group_rows = chunks[self._groups], rows[self._groups]
        self.rows = sum(self.group_rows.tolist())
        # Some writers leave the total at 0.
        if len(self.leaves) and reader.metadata.num_rows not in (0, self.rows):
            raise CorruptDataError("its row groups do not add up to its rows", blob.name)
        self._refuse_chunks_elsewhere()
        if not _KEEPS_ROWS_WHOLE.match(writer):
            is_repeated = [leaf.max_repetition_level > 0 for leaf in self.leaves]
            self.chunks["index_bytes"][:, is_repeated] = 0

    def read_group(self, group: int, names: Names, int96_unit: str = "ns") -> pa.ChunkedArray:
        """A column of a row group, through pyarrow."""
        type = self.schema.field(names[0]).type
        for name in names[1:]:
            if pa.types.is_null(type):  # a struct in other shards
                return pa.chunked_array([pa.nulls(self.group_rows[group])])
            type = type.field(name).type
        label = "/".join(names)
        try:
            with self.blob.open() as file:
                reader = pq.ParquetFile(
                    file,
                    metadata=self._metadata,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit=int96_unit,
                )
                table = reader.read_row_group(
                    self._groups[group], [".".join(names)], use_threads=False
                )
            if len(table) != self.group_rows[group]:
                raise pa.ArrowInvalid("a row group does not hold the rows that the footer counts")
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            if getattr(error, "errno", None) or isinstance(error, CorruptDataError):
                raise
            if str(error).endswith("had size=0"):
                raise ValueError(
                    f"{self.blob.name}:{label} has null lists of a fixed size, which pyarrow "
                    f"{pa.__version__} can't read; upgrade it"
                ) from None
            raise CorruptDataError(str(error).strip(), self.blob.name, label) from None
        finally:
            if not self.blob.is_unchanged():
                raise self.blob.changed(label)
        return field_at(table.column(names[0]), names[1:])

    def _refuse_chunks_elsewhere(self) -> None:
        """pyarrow would look for them in this file."""
        for group, leaf in np.argwhere(self.chunks["has_file_path"]).tolist():
            other = self._metadata.row_group(self._groups[group]).column(leaf).file_path
            if other and basename(other) != basename(self.blob.name):
                raise ValueError(
                    f"{self.blob.name} only describes data that is in other files, such as "
                    f"{other}; open those"
                )


def read_rows(data: bytes, path: str) -> list[dict[str, Any]]:
    """All the rows of a small file."""
    try:
        table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        rows: list[dict[str, Any]] = table.to_pylist()
    except (OSError, ValueError, pa.ArrowException) as error:
        raise CorruptDataError(str(error).strip(), path) from None
    return rows


def _read_footer(blob: Blob) -> bytes:
    """With its trailer."""
    tail = blob.read(max(0, blob.size - _LIKELY_FOOTER_BYTES), _LIKELY_FOOTER_BYTES)
    size = int.from_bytes(tail[-_TRAILER_BYTES : -len(PARQUET)], "little") + _TRAILER_BYTES
    if not tail.endswith(PARQUET) or size > blob.size - len(PARQUET):
        cause = "it has no Parquet footer, so it is cut short or is still being written"
        raise CorruptDataError(cause, blob.name)
    return tail[-size:] if size <= len(tail) else blob.read(blob.size - size, size)
