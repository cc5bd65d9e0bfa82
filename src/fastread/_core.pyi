from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

MAX_RANK: int
MAX_FILTERED_CHUNK_BYTES: int

def limit_memory(allowed_bytes: int) -> None: ...
def is_supported_filter(id: int, parameters: Sequence[int]) -> bool: ...
def wrap_indices(indices: NDArray[np.int64], length: int) -> None: ...
def release_spare_buffers() -> None: ...

@final
class Buffer:
    def __init__(self, size: int) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Engine:
    def __init__(self, threads: int, cache_bytes: int, io: str) -> None: ...
    def forget(self, dataset: Dataset) -> None: ...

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
        landmarks: Sequence[tuple[int, bytes]],
    ) -> None: ...
    @property
    def remote(self) -> bool: ...

@final
class Part:
    def __init__(
        self,
        file: File,
        name: str,
        shape: Sequence[int],
        chunks: Sequence[int],
        item_size: int,
        table: NDArray[np.void],
        filters: Sequence[tuple[int, Sequence[int]]],
        fill: bytes,
    ) -> None: ...

@final
class Dataset:
    def __init__(self, parts: Sequence[Part]) -> None: ...

@final
class WholeFiles:
    def write_offsets(self, offsets: NDArray[np.int64]) -> None: ...
    def write_bytes(self, out: NDArray[np.uint8]) -> None: ...

@final
class Submission:
    def add_rows(
        self,
        engine: Engine,
        counters: Counters,
        dataset: Dataset,
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64] | None,
        out: NDArray[Any],
    ) -> None: ...
    def add_boxes(
        self,
        engine: Engine,
        counters: Counters,
        dataset: Dataset,
        corners: NDArray[np.int64],
        extent: Sequence[int],
        step: Sequence[int],
        out: NDArray[Any],
    ) -> None: ...
    def add_preload(self, engine: Engine, counters: Counters, dataset: Dataset) -> None: ...
    def add_files(self, engine: Engine, counters: Counters, paths: Sequence[str]) -> WholeFiles: ...
    def run(self, drain: bool) -> None: ...
    def start(self) -> None: ...
    def wait(self, timeout: float | None) -> bool: ...
    def inherited(self) -> bool: ...
    def raise_failure(self) -> None: ...
    def replace_stuck_threads(self) -> None: ...
    def abandon(self) -> None: ...
    def outstanding(self) -> tuple[int, str]: ...
