"""Times contenders in turn on the same job, so that noise hits all alike.

Every timed batch has fresh indices, so nobody finds rows in the CPU's cache that another has just
read. `bench.suites` shows how a suite uses this.
"""

import gc
import importlib
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bench import page_cache
from bench.process import MemoryWatch, device_bytes
from bench.results import Result, Timing, Unavailable, peer_of

T = TypeVar("T")
Indices = NDArray[np.int64]
Draw = Callable[[], Any]
"""Makes the next request, usually random indices. It is not timed."""
Read = Callable[[Any], Any]
"""Answers a request with a batch."""
Same = Callable[[Any, Any], bool]
"""Whether a batch (the second) equals the first contender's."""

DEFAULT_DATA = Path(__file__).parents[1] / "build" / "bench-data"

_WARM_TURN_SECONDS = 0.04  # long beside waking threads, short beside a noisy neighbour's bursts
_FEWEST_BATCHES = 3  # for a median
_HOPELESS = 2  # times slower than the same peer's best way


@dataclass(frozen=True)
class Contender:
    """One way to do the job. Name a peer's several ways "peer:way"; the fastest counts."""

    name: str
    open: Callable[[], AbstractContextManager[Read]]  # may raise Unavailable
    needs: Sequence[str] = ()  # modules, imported before any timing; skipped if one is missing
    prime: Callable[[Read], object] | None = None  # before warm timing: fills mappings or caches


def require(*modules: str) -> None:
    """Skips the calling case or contender unless these modules can be imported."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise Unavailable(f"needs {module} ({error})") from error


def random_rows(length: int, batch_size: int, seed: int = 0) -> Callable[[], Indices]:
    generator = np.random.default_rng(seed)
    return lambda: generator.integers(length, size=batch_size)


def same_values(expected: Any, actual: Any) -> bool:
    """Compares arrays, and dicts, lists or tuples of them."""
    if isinstance(expected, Mapping):
        return expected.keys() == actual.keys() and all(
            same_values(expected[key], actual[key]) for key in expected
        )
    if isinstance(expected, list | tuple):
        return len(expected) == len(actual) and all(map(same_values, expected, actual))
    return np.array_equal(expected, actual)


@dataclass(frozen=True)
class Bench:
    """The options of a run, and the means to build data and to time."""

    data: Path
    quick: bool = False  # tiny data and few batches: shows only that everything runs
    peers: Sequence[str] | None = None  # those to run beside fastread; None for all
    longer: int = 1  # times the rounds and the seconds of every race

    def size(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """The file or folder `name` of the data folder, which `write` makes if it is missing."""
        path = self.data / "quick" / name if self.quick else self.data / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as partial:
                write(Path(partial, path.name))
                Path(partial, path.name).rename(path)
            os.sync()  # dirty pages can't be evicted
        return path

    def wants(self, contender: str) -> bool:
        peer = peer_of(contender)
        return self.peers is None or peer == "fastread" or bool({peer, contender} & {*self.peers})

    def race_warm(
        self,
        contenders: Iterable[Contender],
        draw: Draw,
        files: Iterable[Path] = (),
        *,
        same: Same | None = same_values,
        rounds: int = 12,
        seconds: float = 1.5,
    ) -> Result:
        """Times open readers with `files` (or folders) in the page cache.

        A contender sits out the remaining rounds once it has used `seconds`. With `same=None` the
        batches are not compared.
        """
        page_cache.load(page_cache.files_in(files))
        race = _Race(draw, same)
        with ExitStack() as stack:
            entered = {}
            for contender in contenders:
                if self.wants(contender.name) and (read := race.enter(contender, stack)):
                    entered[contender.name] = read
                    if contender.prime:
                        contender.prime(read)
            turn_seconds = self.size(_WARM_TURN_SECONDS, quick=0)
            for name in race.turns(self.size(rounds, quick=2) * self.longer, seconds * self.longer):
                race.run(name, entered[name], _for_seconds(turn_seconds))
        return race.result

    def race_cold(
        self,
        contenders: Iterable[Contender],
        draw: Draw,
        files: Iterable[Path],
        *,
        same: Same | None = same_values,
        rounds: int = 12,
        seconds: float = 1.5,
        batches: int = 3,
        cold_bytes: float = math.inf,
        reset: Callable[[list[Path]], None] = page_cache.evict,
    ) -> Result:
        """As `race_warm`, but a turn evicts `files`, opens the reader anew and reads `batches`.

        A turn ends early once it has fetched `cold_bytes`, after which the files count as warm.
        `reset` may replace the eviction, to start each turn from another state.
        """
        files = page_cache.files_in(files)
        race = _Race(draw, same)
        entered = {}
        for contender in contenders:
            if self.wants(contender.name):
                reset(files)
                with ExitStack() as stack:
                    if race.enter(contender, stack):
                        entered[contender.name] = contender
        for name in race.turns(self.size(rounds, quick=1) * self.longer, seconds * self.longer):
            reset(files)
            timing = race.result.timings[name]
            first = len(timing.seconds)
            start = time.perf_counter()
            with entered[name].open() as read:
                opening = time.perf_counter() - start
                race.run(name, read, _until_warm(batches, cold_bytes))
            timing.first_seconds.append(opening + timing.seconds[first])
            del read  # it may hold a mapping
        return race.result


class _Race:
    def __init__(self, draw: Draw, same: Same | None) -> None:
        self.result = Result()
        self._draw = draw
        self._same = same
        self._shared_request = draw()
        self._reference: tuple[str, Any] | None = None

    def enter(self, contender: Contender, stack: ExitStack) -> Read | None:
        """Opens a reader, measures its memory and checks a batch; None if it can't run here."""
        request = self._draw()
        try:
            require(*contender.needs)
            with MemoryWatch() as memory:
                start = time.perf_counter()
                read = stack.enter_context(contender.open())
                batch = read(request)
                first_seconds = time.perf_counter() - start
                batch = read(self._shared_request)
        except Unavailable as reason:
            self.result.skipped[contender.name] = str(reason)
            return None
        self._reference = self._reference or (contender.name, batch)
        name, expected = self._reference
        if self._same and not self._same(expected, batch):
            raise AssertionError(f"{contender.name} and {name} returned different rows")
        self.result.timings[contender.name] = Timing(
            first_seconds=[first_seconds], peak_bytes=memory.peak_bytes
        )
        return read

    def turns(self, rounds: int, seconds: float) -> Iterator[str]:
        """Whose turn it is. The order changes, since a turn may feel the one before it."""
        generator = np.random.default_rng(0)
        gc.collect()
        gc.freeze()  # or one batch would pay for scanning all that the peers have imported
        try:
            for _ in range(rounds):
                names = [name for name in self.result.timings if not self._done(name, seconds)]
                yield from (names[i] for i in generator.permutation(len(names)))
        finally:
            gc.unfreeze()

    def _done(self, name: str, seconds: float) -> bool:
        timing = self.result.timings[name]
        if len(timing.seconds) < _FEWEST_BATCHES:
            return False
        best = self.result.time(peer_of(name)) or math.inf
        return sum(timing.seconds) > seconds or min(timing.seconds) > _HOPELESS * best

    def run(self, name: str, read: Read, pace: Iterator[None]) -> None:
        """One turn: a batch for each item of `pace`."""
        timing = self.result.timings[name]
        timing.device_bytes -= device_bytes()
        timing.cpu_seconds -= time.process_time()
        for _ in pace:
            start = time.thread_time()
            request = self._draw()
            timing.cpu_seconds -= time.thread_time() - start
            start = time.perf_counter()
            batch = read(request)  # frees the batch before, as a training loop does
            timing.seconds.append(time.perf_counter() - start)
            timing.wanted_bytes += _size_of(batch)
        timing.cpu_seconds += time.process_time()
        timing.device_bytes += device_bytes()


def _for_seconds(seconds: float) -> Iterator[None]:
    deadline = time.perf_counter() + seconds
    yield
    while time.perf_counter() < deadline:
        yield


def _until_warm(batches: int, cold_bytes: float) -> Iterator[None]:
    start = device_bytes()
    for _ in range(batches):
        yield
        if cold_bytes < math.inf and device_bytes() - start > cold_bytes:
            return


def _size_of(batch: Any) -> int:
    if isinstance(batch, Mapping):
        return sum(map(_size_of, batch.values()))
    if isinstance(batch, list | tuple):
        return sum(map(_size_of, batch))
    return len(batch) if isinstance(batch, bytes) else getattr(batch, "nbytes", 0)
