"""Takes all of a run's measurements."""

import math
import os
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from fastread.cli.bench import peers, storage
from fastread.cli.bench.timing import Opener, Read, State, Stopwatch, Timing
from fastread.cli.parts import Part, image_files_of, layouts_of, parts_of
from fastread.cli.subject import Subject
from fastread.cli.tiling import PAGE_BYTES
from fastread.feed.loader import Loader
from fastread.readers.batch import Indices
from fastread.runtime.engine import Engine, default_engine
from fastread.runtime.progress import track
from fastread.runtime.resources import allowed_memory, sharing_processes
from fastread.sources.source import Source

PREFETCH_DEPTHS = 2, 16  # the Loader's default, and the one that is tried against it

# Of more, an even sample is timed, so that opening and evicting them take little of the run.
_MOST_SHARDS = 100
_MOST_IMAGES = 2000
_MOST_REMOTE_IMAGES = 300
_MOST_TFRECORD_BYTES = 10**9  # which a first open has to scan
# The other half is for the model and for everything else.
_MEMORY_SHARE = 0.5


@dataclass
class Survey:
    subject: Subject
    batch_size: int
    description: str
    length: int
    storage: storage.Storage
    parts: list[Part]
    fallback_reason: str | None
    #: Of all the data, not only of the sample: as it is stored, and what of it is decoded.
    nbytes: int
    decoded_bytes: int
    #: What the data may take up, and what the chunk cache has now.
    memory_bytes: int
    cache_bytes: int
    timings: list[Timing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def timing(self, state: State, reader: str = "fastread") -> Timing | None:
        return next((t for t in self.timings if (t.state, t.reader) == (state, reader)), None)


def loader_name(prefetch: int) -> str:
    return f"Loader(prefetch={prefetch})"


def survey(subject: Subject, batch_size: int) -> Survey:
    trial = _Trial(subject, batch_size)
    found = trial.found
    states: list[State] = ["cold", "warm"] if found.storage.evictable else ["warm"]
    with track("measuring", len(states) + 2) as advance:
        for state in states:
            found.timings.append(trial.ours(state))
            found.timings += trial.peers(state)
            advance()
        if found.decoded_bytes and found.cache_bytes and not found.fallback_reason:
            found.timings.append(trial.ours("cached"))
        advance()
        if found.storage.evictable and (found.storage.remote or found.nbytes > found.memory_bytes):
            found.timings += map(trial.loader, PREFETCH_DEPTHS)
        advance()
    found.timings.sort(key=lambda timing: get_args(State).index(timing.state))
    return found


class _Trial:
    """The subject, or a sample of it, ready to be timed."""

    def __init__(self, subject: Subject, batch_size: int) -> None:
        self._subject = replace(subject, paths=_sample(subject))
        self._uncached = Engine(cache_bytes=0, io=default_engine().io)
        self._images: Source[Any] | None = None
        self._chosen: Indices | None = None
        source = self._subject.open(self._uncached)
        if not len(source):
            raise ValueError(f"{source._label} has no rows to time")
        parts, description, notes = parts_of(source), source._description(), []
        if subject.kind == "images":
            self._paths, share, stored = self._choose_images(source)
        else:
            self._paths, stored = _files_and_bytes(source, self._subject)
            share = _bytes_of(self._subject.paths) / _bytes_of(subject.paths)
            self._peer = peers.peers_for(source._reader, subject.kind == "hdf5")
            source.close()
        if share < 1:
            notes.append(f"A sample of {share:.1%} of the data was timed.")
        if not self._peer[1]:
            notes.append("There is no plain way to read the same rows, to compare with.")

        self._length = len(source if self._chosen is None else self._chosen)
        self._row_bytes = stored / self._length
        self._parts, self._watch = parts, Stopwatch(self._length, batch_size)
        decoded = sum(_decoded_sizes(source))
        self.found = Survey(
            subject,
            batch_size,
            description,
            round(self._length / share),
            storage.probe([path for path in self._paths if os.path.getsize(path)]),
            parts,
            source.fallback_reason,
            int(stored / share),
            int(decoded / share),
            int(_MEMORY_SHARE * allowed_memory() / sharing_processes()),
            default_engine().cache_bytes,
            notes=notes,
        )
        if not self.found.storage.evictable:
            notes.append("Nothing is cold: the pages can't be evicted, being in memory or mapped.")

    def ours(self, state: State) -> Timing:
        timing = Timing("fastread", state)
        if state == "cold":
            self._cold(timing, partial(self._taking, timing))
            return timing
        with self._opened(default_engine() if state == "cached" else self._uncached) as source:
            batches = self._watch.rehearse(timing, source.take, self._most_rows(state))
            before = source.stats().reads_by_path
            self._watch.replay(timing, source.take, batches)
            timing.reads_by_path.update(source.stats().reads_by_path)
            timing.reads_by_path -= Counter(before)
        return timing

    def peers(self, state: State) -> list[Timing]:
        """The peer at its best, if there is one."""
        name, openers = self._peer
        timings = [Timing(name, state) for _ in openers]
        for timing, opener in zip(timings, openers, strict=True):
            if state == "cold":
                self._cold(timing, opener)
            else:
                with opener() as read:
                    batches = self._watch.rehearse(timing, read, self._most_rows(state))
                    self._watch.replay(timing, read, batches)
        return sorted(timings, key=lambda timing: timing.p50)[:1]

    def loader(self, prefetch: int) -> Timing:
        """Cold, with a consumer that takes no time. Timed over several batches at once."""
        batch_size, count = self.found.batch_size, 2 * max(PREFETCH_DEPTHS)

        @contextmanager
        def opener() -> Iterator[Read]:
            with self._opened(self._uncached) as source:

                def read(rows: Indices) -> None:
                    batches = np.array_split(rows, -(-len(rows) // batch_size))
                    deque(Loader(source, sampler=batches, prefetch=prefetch), maxlen=0)

                yield read

        timing = Timing(loader_name(prefetch), "cold")
        evict = partial(storage.evict, self._paths)
        Stopwatch(self._length, count * batch_size).cold(timing, opener, evict, self._sharing)
        return replace(timing, seconds=[seconds / count for seconds in timing.seconds])

    @property
    def _sharing(self) -> int:
        """How many rows come into memory with one."""
        heights = [part.tiling.cost_in_rows for part in self._parts]
        return math.ceil(max([*heights, PAGE_BYTES / max(1, self._row_bytes)]))

    def _most_rows(self, state: State) -> int:
        """How many rows may be read without pushing the first of them out again."""
        room = self.found.cache_bytes if state == "cached" else self.found.memory_bytes
        size = self.found.decoded_bytes if state == "cached" else self.found.nbytes
        cost = max(1, self._row_bytes, *(part.tiling.cost_bytes for part in self._parts))
        return sys.maxsize if size < room else max(1, int(room / 2 / cost))

    def _cold(self, timing: Timing, opener: Opener) -> None:
        self._watch.cold(timing, opener, partial(storage.evict, self._paths), self._sharing)

    @contextmanager
    def _taking(self, timing: Timing) -> Iterator[Read]:
        with self._opened(self._uncached) as source:
            before = Counter(source.stats().reads_by_path)
            yield source.take
            timing.reads_by_path += Counter(source.stats().reads_by_path) - before

    @contextmanager
    def _opened(self, engine: Engine) -> Iterator[Source[Any]]:
        if self._images is not None:  # listed once; it keeps no file open
            yield self._images
        else:
            with self._subject.open(engine) as source:
                yield source

    def _choose_images(self, table: Source[Any]) -> tuple[list[str], float, int]:
        """Their paths, their share of all, and their bytes."""
        files = image_files_of(table)
        most = _MOST_REMOTE_IMAGES if storage.is_remote(files.paths[0]) else _MOST_IMAGES
        self._chosen = np.arange(0, len(table), -(-len(table) // most))
        self._images = table.subset(self._chosen)
        ways = [] if self._subject.size else [partial(peers.whole_files, files, self._chosen)]
        self._peer = "open().read()", list(ways)
        paths = [files.paths[row] for row in self._chosen.tolist()]
        return paths, len(paths) / len(table), _bytes_of(paths)


def _sample(subject: Subject) -> list[str]:
    most = _MOST_SHARDS
    if subject.kind == "tfrecord":
        mean_bytes = _bytes_of(subject.paths) / len(subject.paths)
        most = min(most, max(1, int(_MOST_TFRECORD_BYTES / max(1, mean_bytes))))
    return subject.paths[:: -(-len(subject.paths) // most)]


def _files_and_bytes(source: Source[Any], subject: Subject) -> tuple[list[str], int]:
    """The files that are read, which may be unpacked copies, and the source's bytes in them."""
    layouts = layouts_of(source)
    paths = list(dict.fromkeys(layout.file.path for layout in layouts))
    if not paths or not source.native:
        paths = list(dict.fromkeys(paths + subject.paths))
        return paths, _bytes_of(paths)
    sizes = (
        int(layout.table["size"].sum())
        if layout.filters
        else math.prod(layout.shape) * layout.dtype.itemsize
        for layout in layouts
    )
    return paths, min(sum(sizes), _bytes_of(paths))


def _decoded_sizes(source: Source[Any]) -> Iterator[int]:
    """What each filtered array would take up in the chunk cache."""
    for layout in layouts_of(source):
        if layout.filters and layout.chunks:
            yield len(layout.table) * math.prod(layout.chunks) * layout.dtype.itemsize


def _bytes_of(paths: list[str]) -> int:
    return sum(map(os.path.getsize, paths))
