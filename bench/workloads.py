"""The arrays that the benchmark reads, and their files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from bench.harness import Bench, Draw, Read, random_rows, require

DATASET = "x"  # its name in every file
COLD_SHARE = 0.2  # of a file: a reader that has fetched more no longer finds it cold

_BLOCK_BYTES = 64 << 20  # written at a time
_BLOCK_CHUNKS = 10_000  # at most: HDF5 takes kilobytes for each chunk of a write
_LEVELS = 64  # values are random integers below this, which compress about as pictures do
_QUICK_BYTES = 1 << 20
_QUICK_ROWS = 1000
_QUICK_BATCH = 16
_GZIP_LEVEL = 4  # h5py's default
_ZSTD_LEVEL = 3  # hdf5plugin's default


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, ...]
    dtype: str
    batch_size: int
    chunks: tuple[int, ...] | None = None
    codec: Literal["gzip", "lzf", "zstd"] | None = None
    shuffle: bool = False

    @property
    def rows(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def batch_bytes(self) -> int:
        return self.batch_size * self.row_bytes

    def sized(self, bench: Bench) -> Self:
        """This workload, or in a quick run a small one of its kind."""
        if not bench.quick:
            return self
        rows = min(_QUICK_ROWS, max(2, _QUICK_BYTES // self.row_bytes))
        shape = (rows, *self.shape[1:])
        chunks = tuple(map(min, self.chunks, shape)) if self.chunks else None
        return replace(self, shape=shape, chunks=chunks, batch_size=min(rows, _QUICK_BATCH))

    def draw(self) -> Draw:
        return random_rows(self.rows, self.batch_size)

    def read_every_row(self, read: Read) -> None:
        """Fills a reader's page tables."""
        # In random order, since a reader may copy a run of rows without its mapping.
        self._read_in_batches(read, np.random.default_rng(0).permutation(self.rows))

    def read_every_chunk(self, read: Read) -> None:
        """Fills a reader's chunk cache."""
        self._read_in_batches(read, np.arange(0, self.rows, (self.chunks or self.shape)[0]))

    def _read_in_batches(self, read: Read, rows: NDArray[np.int64]) -> None:
        for start in range(0, len(rows), self.batch_size):
            read(rows[start : start + self.batch_size])

    def blocks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        """The values, always the same, in runs of whole chunks."""
        generator = np.random.default_rng(0)
        chunk_rows = self.chunks[0] if self.chunks else 1
        step = chunk_rows * max(1, _BLOCK_BYTES // (chunk_rows * self.row_bytes))
        if self.chunks:
            step = min(step, chunk_rows * _BLOCK_CHUNKS)
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            values = generator.integers(_LEVELS, size=(stop - start, *self.shape[1:]), dtype="u1")
            yield slice(start, stop), values.astype(self.dtype, copy=False)

    def hdf5(self, bench: Bench) -> Path:
        return bench.file(f"{self.name}.h5", self.write_hdf5)

    def zarr(self, bench: Bench) -> Path:
        """A copy with the same chunks and compressor."""
        return bench.file(f"{self.name}.zarr", self._write_zarr)

    def lance(self, bench: Bench) -> Path:
        """A copy as one column of fixed-size lists, in Lance's default encoding."""
        return bench.file(f"{self.name}.lance", self._write_lance)

    def write_hdf5(self, path: Path) -> None:
        filters: dict[str, Any] = {"compression": self.codec}
        if self.codec == "zstd":
            require("hdf5plugin")
            import hdf5plugin

            filters = dict(hdf5plugin.Zstd(clevel=_ZSTD_LEVEL))
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset(
                DATASET, self.shape, self.dtype, chunks=self.chunks, shuffle=self.shuffle, **filters
            )
            for rows, values in self.blocks():
                dataset[rows] = values

    def _write_zarr(self, path: Path) -> None:
        require("tensorstore")
        import tensorstore

        compressor: dict[str, Any] = {"id": "zlib", "level": _GZIP_LEVEL}
        if self.codec == "zstd":
            compressor = {"id": "zstd", "level": _ZSTD_LEVEL}
        elif self.shuffle:  # TensorStore shuffles only inside Blosc
            compressor = {"id": "blosc", "cname": "zlib", "clevel": _GZIP_LEVEL, "shuffle": 1}
        spec = {
            "driver": "zarr",
            "kvstore": {"driver": "file", "path": str(path)},
            "context": {"file_io_sync": False},
            "metadata": {
                "shape": self.shape,
                "chunks": self.chunks,
                "dtype": np.dtype(self.dtype).str,
                "compressor": compressor,
            },
        }
        store = tensorstore.open(spec, create=True).result()
        for rows, values in self.blocks():
            store[rows] = values

    def _write_lance(self, path: Path) -> None:
        require("lance")
        import lance
        import pyarrow as pa

        width = math.prod(self.shape[1:])
        schema = pa.schema({DATASET: pa.list_(pa.from_numpy_dtype(np.dtype(self.dtype)), width)})
        batches = (
            pa.record_batch([pa.FixedSizeListArray.from_arrays(values.ravel(), width)], schema)
            for _, values in self.blocks()
        )
        lance.write_dataset(batches, str(path), schema=schema, max_rows_per_file=self.rows)


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("image", (400_000, 32, 32, 3), "uint8", 256),
        Workload("embed", (2_000_000, 128), "float32", 4096),
        Workload("wide", (1280, 401_408), "float32", 64),
        Workload("bigchunk", (400_000, 32, 32, 3), "uint8", 256, (1000, 32, 32, 3)),
        Workload("gzrow", (20_000, 64, 64, 3), "uint8", 256, (1, 64, 64, 3), "gzip"),
        Workload("gzsmall", (16_000, 1200), "float32", 192, (1, 1200), "gzip"),
        Workload("gzlarge", (2000, 224, 224, 3), "uint8", 64, (1, 224, 224, 3), "gzip"),
        # The chunks are those that h5py picks for this shape.
        Workload("gzauto", (100_000, 512), "float32", 256, (1563, 16), "gzip", shuffle=True),
        Workload("lzf", (100_000, 512), "float32", 256, (32, 512), "lzf"),
        Workload("zstd", (100_000, 512), "float32", 256, (32, 512), "zstd"),
    ]
}
