"""Takes all the measurements."""

import math
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from fastread.cli.bench import peers
from fastread.cli.bench.disk import Disk, evict, probe
from fastread.cli.bench.sample import share_of, some_images, some_rows, some_shards
from fastread.cli.bench.timing import Opener, Read, State, Stopwatch, Timing
from fastread.cli.subject import Subject
from fastread.cli.tiling import PAGE_BYTES, Tiling, layouts_of, tilings_of
from fastread.feed.loader import Loader
from fastread.formats.zarr.layout import ZarrLayout
from fastread.readers.batch import Indices
from fastread.readers.reader import Reader, RowCost
from fastread.runtime.engine import Engine, default_engine
from fastread.runtime.progress import track
from fastread.runtime.resources import allowed_memory, sharing_processes
from fastread.sources.source import Source

PREFETCH_DEPTHS = 2, 16  # the Loader's default, and the one that is tried against it

# The other half is for the model and for everything else.
_MEMORY_SHARE = 0.5


@dataclass
class Survey:
    subject: Subject
    batch_size: int
    description: str
    length: int
    disk: Disk
    tilings: list[Tiling]
    fallback_reason: str | None
    fallback_library: str | None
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
    found, (peer, ways) = trial.found, trial.peer
    can_be_cold = found.disk.evictable or subject.is_remote
    states: list[State] = ["cold", "warm"] if can_be_cold else ["warm"]
    with track("measuring", len(states) + 2) as advance:
        for state in states:
            found.timings.append(trial.ours(state))
            theirs = [trial.time(Timing(peer, state), way) for way in ways]
            found.timings += sorted(theirs, key=lambda timing: timing.p50)[:1]
            advance()
        if found.decoded_bytes and found.cache_bytes and not found.fallback_reason:
            found.timings.append(trial.ours("cached"))
        advance()
        if can_be_cold and (found.disk.remote or found.nbytes > found.memory_bytes):
            found.timings += map(trial.loader, PREFETCH_DEPTHS)
        advance()
    found.timings.sort(key=lambda timing: get_args(State).index(timing.state))
    return found


class _Trial:
    """The subject, or a sample of it, ready to be timed."""

    def __init__(self, subject: Subject, batch_size: int) -> None:
        self._subject = shards = some_shards(subject)
        self._uncached = Engine(cache_bytes=0, io=default_engine().io)
        # Remote data is cold when it comes from the network, and warm from the disk cache.
        self._cold = self._uncached
        if subject.is_remote:
            self._cold = Engine(cache_bytes=0, disk_cache_bytes=0)
        source = shards.open(self._uncached)
        if not len(source):
            raise ValueError(f"{source._label} has no rows to time")
        tilings, description = list(tilings_of(source._reader, len(source))), source._description()
        source.take([0])  # so that no timing pays for an import or an index
        share, units = share_of(shards, subject), []
        self._images: dict[Engine, Source[Any]] = {}
        if subject.format == "images":
            chosen, (self._length, files, stored) = some_images(source)
            self._images[self._uncached] = source.subset(chosen)
            if subject.is_remote:
                self._images[self._cold] = shards.open(self._cold).subset(chosen)
            self.peer = peers.peers_for_images([] if subject.size else files)
        else:
            self._length, files, stored = some_rows(source, shards)
            units = list(_costs_of_units(source))
            self.peer = peers.peers_for(source._reader, subject.format == "HDF5")
            source.close()
        timed_share = share * self._length / len(source)
        decoded = sum(_decoded_sizes(source)) + len(source) * sum(u.row_bytes for u in units)

        self._evict = partial(evict, [file.path for file in files if file.is_file])
        self._watch = Stopwatch(self._length, batch_size)
        row_bytes = max(1, stored / self._length)
        costs = [t.cost_bytes for t in tilings] + [unit.cost_bytes for unit in units]
        self._row_cost = max([row_bytes, *costs])
        # How many rows come into memory with one.
        self._sharing = math.ceil(max([PAGE_BYTES / row_bytes, *(t.cost_in_rows for t in tilings)]))
        if subject.patch:  # which overlap, so that one fetch serves very many
            self._sharing = math.ceil(self._row_cost * self._length / max(1, stored))
        # Many small arrays, such as episodes' or shards', matter as much as one large one.
        alike = Counter((t.shape[1:], t.item_bytes) for t in tilings)
        tilings = [replace(t, count=alike[t.shape[1:], t.item_bytes] / share) for t in tilings]
        self.found = found = Survey(
            subject,
            batch_size,
            description,
            round(len(source) / share),
            probe([file for file in files if file.size]),
            tilings,
            source.fallback_reason,
            source._fallback_library,
            int(stored / timed_share),
            int(decoded / share),
            int(_MEMORY_SHARE * allowed_memory() / sharing_processes()),
            default_engine().cache_bytes,
        )
        if (choice := subject.choice) and choice.name:
            where = f" in all groups {choice.groups!r}" if choice.groups else ""
            found.notes.append(f"What is read is {choice.name!r}{where}; NAME chooses another.")
        if timed_share < 1:
            found.notes.append(f"A sample of {timed_share:.1%} of the data was timed.")
        if subject.is_remote and subject.is_unlisted:
            found.notes.append("A remote Zarr store is not listed, so its size is the decoded one.")
        if not self.peer[1]:
            found.notes.append("There is no plain way to read the same rows, to compare with.")
        if subject.is_remote:
            found.notes.append("Cold is from the network, and warm from the disk cache.")
        elif not found.disk.evictable:
            cause = "being in memory or mapped" if files[0].is_file else "not being a local file's"
            found.notes.append(f"Nothing is cold: the pages can't be evicted, {cause}.")

    def time(self, timing: Timing, opener: Opener) -> Timing:
        if timing.state == "cold":
            self._watch.cold(timing, opener, self._evict, self._sharing)
        else:
            with opener() as read:
                self._watch.replay(timing, read, self._rehearse(timing, read))
        return timing

    def ours(self, state: State) -> Timing:
        timing = Timing("fastread", state)

        @contextmanager
        def counting(source: Source[Any]) -> Iterator[Read]:
            before = Counter(source.stats().reads_by_path)
            yield source.take
            timing.reads_by_path += Counter(source.stats().reads_by_path) - before

        @contextmanager
        def opener() -> Iterator[Read]:
            with self._opened(self._cold) as source, counting(source) as read:
                yield read

        if state == "cold":
            return self.time(timing, opener)
        with self._opened(default_engine() if state == "cached" else self._uncached) as source:
            batches = self._rehearse(timing, source.take)
            with counting(source) as read:
                self._watch.replay(timing, read, batches)
        return timing

    def loader(self, prefetch: int) -> Timing:
        """Cold, with a consumer that takes no time. Timed over several batches at once."""
        batch_size, count = self.found.batch_size, 2 * max(PREFETCH_DEPTHS)

        def read(source: Source[Any], rows: Indices) -> None:
            batches = np.array_split(rows, -(-len(rows) // batch_size))
            deque(Loader(source, sampler=batches, prefetch=prefetch), maxlen=0)

        @contextmanager
        def opener() -> Iterator[Read]:
            with self._opened(self._cold) as source:
                yield partial(read, source)

        timing = Timing(loader_name(prefetch), "cold")
        Stopwatch(self._length, count * batch_size).cold(timing, opener, self._evict, self._sharing)
        return replace(timing, seconds=[seconds / count for seconds in timing.seconds])

    def _rehearse(self, timing: Timing, read: Read) -> list[Indices]:
        """Reads no more rows than would push the first of them out again."""
        found, is_cached = self.found, timing.state == "cached"
        room = found.cache_bytes if is_cached else found.memory_bytes
        size = found.decoded_bytes if is_cached else found.nbytes
        most_rows = sys.maxsize if size < room else max(1, int(room / 2 / self._row_cost))
        return self._watch.rehearse(timing, read, most_rows)

    def _opened(self, engine: Engine) -> AbstractContextManager[Source[Any]]:
        """Images are listed once; they keep no file open."""
        return nullcontext(self._images[engine]) if self._images else self._subject.open(engine)


def _decoded_sizes(source: Source[Any]) -> Iterator[int]:
    """What each filtered array would take up in the chunk cache."""
    for layout in layouts_of(source):
        if layout.codecs and isinstance(layout, ZarrLayout):  # which has no table
            yield math.prod(layout.shape) * layout.dtype.itemsize
        elif layout.codecs and layout.chunks:
            yield len(layout.table) * math.prod(layout.chunks) * layout.dtype.itemsize


def _costs_of_units(source: Source[Any]) -> Iterator[RowCost]:
    """Of columns whose rows are compressed together, as in Parquet's pages or Arrow's batches."""
    costs = (storage.row_cost() for storage in source._storages() if isinstance(storage, Reader))
    return (cost for cost in costs if cost and cost.codecs and cost.cost_bytes > cost.row_bytes)
