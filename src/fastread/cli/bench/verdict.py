"""From the figures to its bottleneck and the next steps, the best first."""

import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fastread.cli.advice import (
    FEW_DECODES,
    Advice,
    layout_advice,
    loader_decodes,
    needs_rewriting,
    repack_command,
)
from fastread.cli.bench.survey import PREFETCH_DEPTHS, Survey, loader_name
from fastread.cli.bench.timing import Timing
from fastread.cli.text import duration, times
from fastread.runtime.engine import Engine, default_engine
from fastread.runtime.progress import size_in_words
from fastread.store import cache_folder

# Smaller differences are within the noise of so short a measurement.
_CLEAR_GAIN = 2
_CLEAR_PREFETCH_GAIN = 1.3
# For the cache's own bookkeeping.
_CACHE_HEADROOM = 1.1
_FREE_PER_DISK_CACHE_BYTE = 10  # the default budget
_OPENING_BLOCKS = "because opening files blocks, so many threads do it at once"
_REMOTE_PATHS = {
    "http": "because a whole batch of requests in flight hides the latency",
    "fsspec": "because the filesystem gives no URL to fetch",
    "disk_cache": "because the bytes were fetched before",
}


@dataclass(frozen=True)
class Verdict:
    bottleneck: str  # "storage", "decoding", "h5py", "pyarrow", "opening files" or "copying"
    explanation: str
    advice: list[Advice]
    notes: list[str]


def judge(found: Survey) -> Verdict:
    cold, warm = found.timing("cold"), found.timing("warm")
    assert warm is not None
    waits = cold is not None and cold.p50 >= _CLEAR_GAIN * warm.p50
    advice, notes = _rewriting(found)
    advice += *_packing_images(found, waits), *_caching(found, warm)
    if cold and waits:
        given = {each.kind for each in advice}
        advice += (a for a in _hiding_the_storage(found, cold, warm) if a.kind not in given)
        bottleneck = "storage"
        explanation = f"A cold batch takes {times(cold.p50 / warm.p50)} as long as a warm one."
    else:
        bottleneck, why = _warm_bottleneck(found)
        explanation = f"A batch takes {duration(warm.p50)} even from memory{why}."
    advice = [replace(each, access=found.subject.access) for each in advice]
    return Verdict(bottleneck, explanation, advice, notes)


def why_io_path(found: Survey, timing: Timing) -> str | None:
    """Why the engine chose the I/O path that it did."""
    if timing.io_path is None:
        return None
    if timing.io_path == found.fallback_library:
        return f"because {found.fallback_reason}"
    if timing.io_path in _REMOTE_PATHS:
        return _REMOTE_PATHS[timing.io_path]
    if default_engine().io != "auto":
        return f"because FASTREAD_IO is {default_engine().io}"
    if found.subject.format == "images":
        return _OPENING_BLOCKS
    if timing.io_path == "mmap":
        return "because rows in the page cache are copied fastest from a mapping"
    if timing.io_path == "uring":
        return "because a deep queue of reads keeps a local device busy"
    if timing.io_path == "direct":
        return "because data far larger than the memory is read faster past the page cache"
    if found.disk.remote:
        return "because on a network's file system many waiting threads hide the latency"
    if found.subject.format == "Zarr" and os.path.isdir(found.subject.paths[0]):
        return _OPENING_BLOCKS
    if timing.state != "cold":
        return "because the data is in the page cache, where a read does not wait"
    if not _has_uring():
        return "because the kernel or the container refuses io_uring"
    return "because the first reads fetch so much of the data that later ones find theirs"


def _warm_bottleneck(found: Survey) -> tuple[str, str]:
    """Its name, and the end of a sentence about it."""
    if library := found.fallback_library:
        return library, f". {library} reads it, because {found.fallback_reason}"
    if found.decoded_bytes or found.subject.size:
        return "decoding", ", where only decoding is left to do"
    if found.subject.format == "images":
        return "opening files", ", where each row still needs its file"
    return "copying", ", where only finding and copying rows is left to do"


def _rewriting(found: Survey) -> tuple[list[Advice], list[str]]:
    """All the arrays and shards go by one name, so one of them speaks for the others."""
    if not found.tilings:
        return [], []
    decodes = _decodes(found)
    worst = max(found.tilings, key=lambda t: (t.suffers, needs_rewriting(t, decodes), t.nbytes))
    return layout_advice(found.subject, {found.subject.name or "": worst}, decodes)


def _packing_images(found: Survey, waits: bool) -> Iterator[Advice]:
    subject = found.subject
    if subject.format != "images":
        return
    if subject.size and not waits:
        size = size_in_words(found.length * math.prod(subject.size) * len("RGB"))
        reason = f"Decode each image once, into {size} of pixels. That gives up random crops:"
    elif subject.is_remote:
        reason = "Each image is a request, with a signature of its own. Pack them into a few files:"
    elif not waits or _CLEAR_GAIN * found.disk.open_seconds >= found.disk.latency_seconds:
        opening = duration(found.disk.open_seconds)
        reason = f"Opening each image's file takes {opening}. Pack them into a few files:"
    else:
        return
    yield Advice("repack", reason, repack_command(subject))


def _caching(found: Survey, warm: Timing) -> Iterator[Advice]:
    """For compressed chunks. Without a cache there is no figure for one, but decoding is known."""
    cached = found.timing("cached")
    if not found.decoded_bytes or found.fallback_reason:
        return
    if cached and warm.p50 < _CLEAR_GAIN * cached.p50:
        return
    size, needed = size_in_words(found.decoded_bytes), _CACHE_HEADROOM * found.decoded_bytes
    gain = f", where a batch takes {duration(cached.p50)}" if cached else ""
    if needed <= found.cache_bytes:
        reason = f"Decoded, its {size} fit the chunk cache{gain}. Fill that before training:"
        yield Advice("preload", reason, "source.preload()")
    elif needed <= found.memory_bytes:
        reason = (
            f"Decoded, its {size} exceed the chunk cache of {size_in_words(found.cache_bytes)}"
            f"{gain}. They fit in memory, so open it with a larger cache:"
        )
        megabytes = math.ceil(needed / 10**6)
        yield Advice("cache", reason, f"engine=fastread.Engine(cache_bytes={megabytes * 10**6:_})")
    elif _decodes(found) > FEW_DECODES and _rows_share_chunks(found):
        reason = (
            f"Decoded, its {size} are far beyond the cache, and rows share their chunks. An order "
            "that is less random decodes each chunk once an epoch:"
        )
        yield Advice("shuffle", reason, _loader(found, 'shuffle="chunks"'))


def _rows_share_chunks(found: Survey) -> bool:
    """What is decoded and has no tiling is in pages or record batches, of many rows each."""
    return not found.tilings or any(tiling.decodes_other_rows for tiling in found.tilings)


def _decodes(found: Survey) -> float:
    return loader_decodes(found.subject, found.length, found.decoded_bytes, found.cache_bytes)


def _hiding_the_storage(found: Survey, cold: Timing, warm: Timing) -> Iterator[Advice]:
    room, place = found.memory_bytes, "memory"
    if found.subject.is_remote:
        room, place = _disk_cache_bytes(), "the disk cache"
    if found.nbytes <= room:
        reason = (
            f"Its {size_in_words(found.nbytes)} fit in {place}, and load in about "
            f"{duration(found.nbytes / found.disk.bytes_per_second)}. A batch then takes "
            f"{duration(warm.p50)} instead of {duration(cold.p50)}:"
        )
        yield Advice("preload", reason, "source.preload()")
    shallow, deep = (found.timing("cold", loader_name(depth)) for depth in PREFETCH_DEPTHS)
    if shallow and deep and shallow.p50 >= _CLEAR_PREFETCH_GAIN * deep.p50:
        reason = f"More batches in flight were {times(shallow.p50 / deep.p50)} as fast:"
        yield Advice("prefetch", reason, _loader(found, f"prefetch={PREFETCH_DEPTHS[1]}"))


def _disk_cache_bytes() -> int:
    if (budget := default_engine().disk_cache_bytes) is not None:
        return budget
    folder = cache_folder.folder()
    return shutil.disk_usage(folder).free // _FREE_PER_DISK_CACHE_BYTE if folder.is_dir() else 0


def _loader(found: Survey, option: str) -> str:
    return f"fastread.Loader(source, {found.batch_size}, {option})"


def _has_uring() -> bool:
    try:
        Engine(threads=1, cache_bytes=0, io="uring")
    except OSError:
        return False
    return True
