from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

MAX_RANK: int
MAX_FILTERED_CHUNK_BYTES: int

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
    def __init__(self, threads: int, cache_bytes: int, io: str) -> None: ...

@final
class Counters:
    def add_fallback_read(self, size: int, seconds: float) -> None: ...
    def add_decoded(self, count: int, seconds: float) -> None: ...
    def totals(self) -> dict[str, int]: ...

@final
class File:
    def __init__(
        self,
        path: str,
        device: int,
        inode: int,
        size: int,
        mtime_ns: int,
        samples: Sequence[tuple[int, bytes]],
    ) -> None: ...
    @property
    def remote(self) -> bool: ...

@final
class Submission:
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
        file: File,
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
    def request_rows(
        self,
        submission: Submission,
        engine: Engine,
        counters: Counters,
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64] | None,
        out: NDArray[Any],
    ) -> None: ...
    def request_boxes(
        self,
        submission: Submission,
        engine: Engine,
        counters: Counters,
        corners: NDArray[np.int64],
        extent: Sequence[int],
        step: Sequence[int],
        out: NDArray[Any],
    ) -> None: ...
    def request_preload(
        self, submission: Submission, engine: Engine, counters: Counters
    ) -> None: ...
    def drop_from_cache(self, engine: Engine) -> None: ...

# _bindings/images.pxi

DECODES_JPEG: bool

@final
class Jpegs:
    def __init__(
        self,
        submission: Submission,
        engine: Engine,
        counters: Counters,
        recipe: Any,
        max_pixels: int,
        encoded: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        seeds: NDArray[np.int64],
        out: NDArray[Any],
    ) -> None: ...
    def undecoded(self) -> list[tuple[int, str]]: ...

# _bindings/whole_files.pxi

@final
class WholeFiles:
    def __init__(
        self, submission: Submission, engine: Engine, counters: Counters, paths: Sequence[str]
    ) -> None: ...
    def write_offsets(self, offsets: NDArray[np.int64]) -> None: ...
    def write_bytes(self, out: NDArray[np.uint8]) -> None: ...
