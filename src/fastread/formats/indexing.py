"""For formats that have no index, such as tar: each file is scanned once, and the result cached."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, TypeVar

import numpy as np

from fastread.readers.layout import Layout
from fastread.readers.stored import Stored
from fastread.runtime.engine import Engine
from fastread.runtime.progress import Advance, track
from fastread.runtime.threads import parallel_map
from fastread.store.blob import Blob
from fastread.store.cache_folder import cached

T = TypeVar("T")
#: An index by its fields' names. Each is `bytes`, or else of the types that JSON has.
Fields = dict[str, Any]
#: Is told what share of a file has been scanned.
Reached = Callable[[float], None]

# Scans also wait for the storage, so a small machine gets more threads than it has CPUs.
_FEWEST_THREADS, _FEWEST_REMOTE_THREADS = 4, 16


def cached_index(kind: str, version: int, blob: Blob, scan: Callable[[], Fields]) -> Fields:
    """An entry is one line of JSON, and then the fields that are bytes, end to end."""

    def build(out: BinaryIO) -> None:
        fields = scan()
        raw = {name: fields.pop(name) for name in list(fields) if isinstance(fields[name], bytes)}
        sizes = {name: len(data) for name, data in raw.items()}
        out.writelines([json.dumps([fields, sizes]).encode(), b"\n", *raw.values()])

    with cached(f"{kind}-index", blob, f"version {version}", build).open("rb") as file:
        fields, sizes = json.loads(file.readline())
        return {**fields, **{name: file.read(size) for name, size in sizes.items()}}


def index_shards(
    format: str, blobs: Sequence[Blob], open_shard: Callable[[Blob, Reached], T], cpus: int
) -> list[T]:
    """Opens them in parallel, with progress. `cpus` is how many the scans can keep busy."""

    def open_one(blob: Blob, advance: Advance) -> T:
        reported = 0

        def reached(share: float) -> None:
            nonlocal reported
            advance(int(share * blob.size) - reported)
            reported = int(share * blob.size)

        shard = open_shard(blob, reached)
        reached(1)
        return shard

    fewest = _FEWEST_REMOTE_THREADS if any(b.store.is_remote for b in blobs) else _FEWEST_THREADS
    with track(f"indexing {format} files", sum(b.size for b in blobs), unit="bytes") as advance:
        return parallel_map(lambda blob: open_one(blob, advance), blobs, max(cpus, fewest))


def bytes_of(blobs: Iterable[Blob], engine: Engine | None) -> Stored:
    """The files, end to end."""
    return Stored([Layout.contiguous(b, "", (b.size,), np.dtype("u1"), 0) for b in blobs], engine)
