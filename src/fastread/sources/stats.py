"""What a source has read so far."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from fastread.readers.reader import Storage

_LIBRARIES = "h5py", "pyarrow", "zarr-python"
_PATHS = "uring", "direct", "pread", "mmap", "http", "fsspec", "disk_cache", *_LIBRARIES


class _ReadsByPath(dict[str, int]):
    def __missing__(self, path: str) -> int:
        return 0


@dataclass(frozen=True)
class Stats:
    """The user's reads since opening. A view shares the figures of the source that it views.

    Attributes
    ----------
    rows : int
        Rows asked for, repeats included.
    bytes_requested, bytes_read : int
        The size of those rows as stored but decoded, and the bytes taken from files for them.
    reads : int
        Read requests, or copies from a mapping.
    reads_by_path : dict
        `reads` by ``"uring"``, ``"direct"`` (io_uring past the page cache), ``"pread"``,
        ``"mmap"``, ``"http"``, ``"disk_cache"``, and the fallbacks ``"fsspec"``, ``"h5py"``,
        ``"pyarrow"`` and ``"zarr-python"``. An unused path gives 0.
    cache_hits, cache_misses, chunks_decoded : int
        Filtered chunks, each counted once a batch.
    read_seconds, decode_seconds : float
        Time with reads in flight, summed over batches; time decoding, summed over threads.
    requests, retries, hedges : int
        All that were sent to a remote store; those of them that followed a failure; and those that
        were a second try of a request that was far slower than the others.
    bytes_fetched : int
        The bodies of their replies, used or not.
    """

    rows: int
    bytes_requested: int
    bytes_read: int
    reads: int
    reads_by_path: dict[str, int]
    cache_hits: int
    cache_misses: int
    chunks_decoded: int
    read_seconds: float
    decode_seconds: float
    requests: int = 0
    retries: int = 0
    hedges: int = 0
    bytes_fetched: int = 0

    @classmethod
    def _sum(cls, rows: int, storages: Iterable[Storage]) -> Self:
        total: Counter[str] = Counter()
        for storage in storages:
            totals = storage.counters.totals()
            totals[storage.fallback_library] = totals.pop("h5py")
            total.update(totals)
        by_path = _ReadsByPath({path: total[path] for path in _PATHS if total[path]})
        return cls(
            rows=rows,
            bytes_requested=total["bytes_requested"],
            bytes_read=total["bytes_read"],
            reads=sum(by_path.values()),
            reads_by_path=by_path,
            cache_hits=total["cache_hits"],
            cache_misses=total["cache_misses"],
            chunks_decoded=total["chunks_decoded"],
            read_seconds=total["read_ns"] / 1e9,
            decode_seconds=total["decode_ns"] / 1e9,
            requests=total["requests"],
            retries=total["retries"],
            hedges=total["hedges"],
            bytes_fetched=total["bytes_fetched"],
        )

    def __str__(self) -> str:
        paths = ", ".join(f"{path} {count:,}" for path, count in self.reads_by_path.items())
        remote = (
            f"\nremote  {self.requests:,} requests ({self.retries:,} retries, "
            f"{self.hedges:,} hedges), {self.bytes_fetched:,} bytes fetched"
        )
        return (
            f"rows    {self.rows:,}\n"
            f"bytes   {self.bytes_requested:,} requested, {self.bytes_read:,} read\n"
            f"reads   {self.reads:,}{f' ({paths})' if paths else ''} in {self.read_seconds:.3f} s\n"
            f"cache   {self.cache_hits:,} hits, {self.cache_misses:,} misses\n"
            f"chunks  {self.chunks_decoded:,} decoded in {self.decode_seconds:.3f} s"
            f"{remote if self.requests else ''}"
        )
