from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

MAX_RANK: int
MAX_FILTERED_CHUNK_BYTES: int

def load_libdeflate(path: str) -> bool: ...
def limit_memory(allowed_bytes: int) -> None: ...
def are_rows(indices: object, length: int) -> bool: ...
def wrap_indices(indices: NDArray[np.int64], length: int) -> None: ...
def close_idle_descriptors() -> int: ...
def release_spare_buffers() -> None: ...

@final
class Buffer:
    def __init__(self, size: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Engine:
    def __init__(
        self, threads: int, cache_bytes: int, io: str, disk_cache_bytes: int | None
    ) -> None: ...

@final
class Counters:
    def add_fallback_read(self, size: int, seconds: float) -> None: ...
    def add_decoded(self, count: int, seconds: float) -> None: ...
    def totals(self) -> dict[str, int]: ...

class Blob:
    @property
    def remote(self) -> bool: ...

@final
class File(Blob):
    def __init__(
        self,
        path: str,
        device: int,
        inode: int,
        size: int,
        mtime_ns: int,
        samples: Sequence[tuple[int, bytes]],
    ) -> None: ...

class Request: ...

@final
class Submission:
    def add(self, request: Request, engine: Engine, counters: Counters) -> None: ...
    def cache_nothing(self) -> None: ...
    def read(self, drain: bool) -> None: ...
    def start(self) -> None: ...
    def wait(self, timeout: float | None) -> bool: ...
    def done(self) -> bool: ...
    def inherited(self) -> bool: ...
    def raise_failure(self) -> None: ...
    def replace_stuck_threads(self) -> None: ...
    def abandon(self) -> None: ...
    def outstanding(self) -> tuple[int, str]: ...

# _bindings/arrays.pxi

class ChunkIndex: ...

@final
class ChunkTable(ChunkIndex):
    def __init__(
        self,
        file: Blob,
        shape: Sequence[int],
        chunks: Sequence[int],
        item_size: int,
        table: NDArray[np.void],
        filtered: bool,
    ) -> None: ...

@final
class StoredArray:
    def __init__(
        self, name: str, index: ChunkIndex, codecs: Sequence[tuple[str, int, int]], fill: bytes
    ) -> None: ...

@final
class Dataset:
    def __init__(self, arrays: Sequence[StoredArray]) -> None: ...
    def rows(
        self, starts: NDArray[np.int64], lengths: NDArray[np.int64] | None, out: NDArray[Any]
    ) -> Request: ...
    def boxes(
        self,
        corners: NDArray[np.int64],
        extent: Sequence[int],
        step: Sequence[int],
        out: NDArray[Any],
    ) -> Request: ...
    def preload(self) -> Request: ...
    def drop_from_cache(self, engine: Engine) -> None: ...

# _bindings/arrow.pxi

@final
class ArrowColumn:
    def __init__(
        self,
        name: str,
        files: list[Blob],
        nodes: Sequence[tuple[int, int, NDArray[np.void], Sequence[int]]],
    ) -> None: ...
    def drop_from_cache(self, engine: Engine) -> None: ...

@final
class ArrowRows(Request):
    def __init__(
        self, column: ArrowColumn, rows: NDArray[np.int64], out: NDArray[Any] | None
    ) -> None: ...
    def items(self, node: int) -> tuple[int, NDArray[np.bool_] | None, NDArray[np.uint8]]: ...

# _bindings/global_heap.pxi

def heap_objects(
    blob: Blob, name: str, objects: NDArray[np.void], out: NDArray[Any]
) -> Request: ...

# _bindings/images.pxi

DECODES_JPEG: bool

@final
class Jpegs(Request):
    def __init__(
        self,
        options: Any,
        max_pixels: int,
        encoded: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        seeds: NDArray[np.int64],
        out: NDArray[Any],
    ) -> None: ...
    def undecoded(self) -> list[tuple[int, str]]: ...

# _bindings/pages.pxi

def parquet_chunks(footer: bytes, columns: int) -> bytes: ...

@final
class ColumnShard:
    def __init__(
        self,
        blob: Blob,
        start: int,
        size: int,
        chunks: NDArray[Any],
        *,
        value_bytes: int,
        is_boolean: bool,
        row_entries: int,
        max_repetition: int,
        depths: Sequence[int],
    ) -> None: ...
    def progress(self) -> int: ...
    def is_complete(self) -> bool: ...
    def save(self) -> bytes: ...
    def load(self, saved: bytes) -> None: ...

@final
class PageColumn:
    def __init__(self, name: str, shards: Sequence[ColumnShard], item_depth: int) -> None: ...
    def drop_from_cache(self, engine: Engine) -> None: ...

@final
class PageRows(Request):
    def __init__(
        self,
        column: PageColumn,
        rows: NDArray[np.int64],
        out: NDArray[Any] | None,
        allows_nulls: bool,
    ) -> None: ...
    def values(self, dtype: np.dtype[Any]) -> NDArray[Any]: ...
    def item_offsets(self) -> NDArray[np.int64]: ...
    def byte_offsets(self) -> NDArray[np.int64]: ...
    def row_depths(self) -> NDArray[np.uint8]: ...
    def item_depths(self) -> NDArray[np.uint8]: ...

# _bindings/remote.pxi

def load_curl(library: str) -> None: ...
def take_calls() -> list[Call]: ...
def ranges(
    blob: Blob, offsets: Sequence[int], sizes: Sequence[int], out: NDArray[np.uint8]
) -> Request: ...

@final
class Call:
    @property
    def function(self) -> Callable[..., Any]: ...
    @property
    def name(self) -> str: ...
    @property
    def offset(self) -> int: ...
    @property
    def size(self) -> int: ...
    def answer(self, values: Sequence[bytes]) -> None: ...
    def fail(self, code: int, cause: str) -> None: ...

class RemoteBlob(Blob):
    @property
    def size(self) -> int | None: ...

@final
class HttpBlob(RemoteBlob):
    def __init__(
        self,
        described: tuple[str, int | None, str, str, str],
        etag: str,
        last_modified: str,
        address: Sequence[bytes],
        sign: Callable[[str], Any] | None,
        settings: dict[str, bytes | float],
    ) -> None: ...
    def validators(self) -> tuple[str, str]: ...

@final
class CallbackBlob(RemoteBlob):
    def __init__(
        self,
        described: tuple[str, int | None, str, str, str],
        read_ranges: Callable[[list[int], list[int]], Sequence[bytes]],
    ) -> None: ...

@final
class Probe(Request):
    def __init__(self, blob: RemoteBlob, size: int) -> None: ...
    def result(self) -> bytes: ...

# _bindings/whole_files.pxi

@final
class WholeFiles(Request):
    def __init__(self, files: Sequence[str | RemoteBlob]) -> None: ...
    def write_offsets(self, offsets: NDArray[np.int64]) -> None: ...
    def write_bytes(self, out: NDArray[np.uint8]) -> None: ...

# _bindings/zip.pxi

@final
class ZipFile:
    def __init__(self, file: Blob) -> None: ...

@final
class ZipMembers(Request):
    def __init__(
        self, file: ZipFile, members: NDArray[np.void], out: NDArray[np.uint8]
    ) -> None: ...
    def first_damage(self) -> tuple[int, str] | None: ...

# _bindings/kept_rows.pxi

_Numbers: TypeAlias = NDArray[np.int64]

@final
class KeptRows:
    def __init__(self, period: int, limit_bytes: int, page_bytes: int, pages: int) -> None: ...
    def add_batch(self) -> None: ...
    def add(
        self, kind: int, starts: _Numbers, lengths: _Numbers, sizes: _Numbers, units: _Numbers
    ) -> int: ...
    def matches(self, first: int, starts: _Numbers, lengths: _Numbers) -> bool: ...
    def claim(self, first: int, count: int, horizon: int) -> _Numbers: ...
    def keep(self, items: _Numbers, sizes: _Numbers) -> _Numbers: ...
    def give_up(self, items: _Numbers) -> None: ...
    def sizes(self, first: int, out: _Numbers) -> bool: ...
    def locate(self, first: int, count: int) -> _Numbers: ...
    def release(self, batch: int) -> None: ...
    @property
    def nbytes(self) -> int: ...

@final
class CacheLoan:
    def __init__(self, engine: Engine, size: int) -> None: ...

def verification(blobs: Sequence[Blob]) -> Request: ...

# _bindings/zarr.pxi

class Folder: ...

@final
class Directory(Folder):
    def __init__(self, path: str, on_network: bool) -> None: ...

@final
class Archive(Folder):
    def __init__(self, blob: Blob, members: Sequence[tuple[str, int, int, int]]) -> None: ...

@final
class HttpFolder(Folder):
    def __init__(self, prefix: HttpBlob) -> None: ...

@final
class ZarrIndex(ChunkIndex):
    def __init__(
        self,
        grid: tuple[Sequence[int], Sequence[int], int, Sequence[int]],
        filtered: bool,
        folder: Folder,
        keys: tuple[str, str, int],
        sharding: Any,
        metadata: tuple[str, bytes] | None,
    ) -> None: ...
