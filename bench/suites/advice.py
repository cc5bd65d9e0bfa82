"""The command line: each piece of its advice before and after following it, and its own costs.

A case first asks `inspect` or `bench`, and checks that the advice is given. A quick run asks only
`inspect`, since timings of tiny data draw no steady advice.
"""

import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import fastread
from bench.harness import Bench, Contender, Read, random_rows, require
from bench.results import Result, Unavailable
from bench.workloads import DATASET, WORKLOADS, Workload
from fastread.cli.advice import Advice
from fastread.cli.bench import disk
from fastread.cli.bench.survey import PREFETCH_DEPTHS, survey
from fastread.cli.bench.verdict import judge
from fastread.cli.contents import contents_of
from fastread.cli.groups import by_pattern
from fastread.cli.inspect import judge_layouts
from fastread.cli.subject import Subject
from tests.slow_mount import MountUnavailable, SlowMount

_GZAUTO = WORKLOADS["gzauto"]
_GZAUTO_TENTH = replace(_GZAUTO, name="gzauto-tenth", shape=(10_000, 512))
_SCATTERED = replace(_GZAUTO_TENTH, name="scattered", codec=None, shuffle=False)
_SMALL_ROWS = Workload("small-rows", (100_000, 256), "float32", 256)
_MOUNT_DELAY_SECONDS = 0.005
_IMAGE_SIZE = 64, 64
_CLEARLY = 1.3  # times faster
_MEMORY_NOISE = 1.05  # of the allocator
_PEAK_OF_WRITER = """
import resource, sys
from fastread.cli import main
if main() == 0:
    print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _output(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _inspected(path: Path, patch: tuple[int, ...] | None = None) -> list[Advice]:
    """With no cache, as the copy is timed."""
    subject = replace(Subject.find(str(path)), patch=patch)
    return judge_layouts(subject, by_pattern(contents_of(subject).entries), cache_bytes=0)[0]


def _benched(bench: Bench, subject: Subject, batch_size: int, **limits: int) -> list[Advice] | None:
    """`limits` stand in for a machine with less memory or a smaller cache."""
    return None if bench.quick else judge(replace(survey(subject, batch_size), **limits)).advice


def _judged(result: Result, advice: list[Advice] | None, kind: str, gain: float) -> Result:
    given = None if advice is None else sum(each.kind == kind for each in advice)
    result.expect_at_least(f"times that {kind} is advised", given, 1)
    result.expect_speedup("before", gain)
    return result


def _taking(name: str, opener: Callable[..., Any], *arguments: Any, **options: Any) -> Contender:
    """The one named "fastread" has followed the advice, and "before" has not."""

    @contextmanager
    def opened() -> Iterator[Read]:
        with opener(*arguments, **options) as source:
            yield source.take

    return Contender(name, opened)


def _uncached(path: Path) -> Any:
    return fastread.open(path, engine=fastread.Engine(cache_bytes=0))


def _preloaded(path: Path, cache_bytes: int | None = None) -> Any:
    return fastread.open(path, engine=fastread.Engine(cache_bytes=cache_bytes)).preload()


@contextmanager
def _repacked(bench: Bench, source: Path, *options: object) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=bench.data) as folder:
        target = Path(folder, "repacked.h5")
        _output("-m", "fastread", "repack", source, target, *options)
        yield target


def _repack(bench: Bench, path: Path, rows: int, gain: float = _CLEARLY) -> Result:
    with _repacked(bench, path) as target, warnings.catch_warnings(action="ignore"):
        contenders = [_taking("before", _uncached, path), _taking("fastread", _uncached, target)]
        result = bench.race_warm(contenders, random_rows(rows, 256), [path, target])
        result.figures["size of the copy over the source's"] = _size(target) / _size(path)
        result.expect_at_most("advice on the copy", len(_inspected(target)), 0)
    return _judged(result, _inspected(path), "repack", gain)


def _size(path: Path) -> int:
    return path.stat().st_size


def repack_chunks(workload: Workload, gain: float, bench: Bench) -> Result:
    workload = workload.sized(bench)
    return _repack(bench, workload.hdf5(bench), workload.rows, gain)


def repack_fortran(bench: Bench) -> Result:
    values = np.ones((bench.size(10_000, quick=600), 512), "f4", order="F")
    return _repack(
        bench, bench.file("fortran.npy", lambda path: np.save(path, values)), len(values)
    )


def repack_foreign_filter(bench: Bench) -> Result:
    values = np.random.default_rng(0).integers(64, size=(bench.size(10_000, quick=300), 512))

    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset(DATASET, data=values, chunks=(1, 512), scaleoffset=0)

    return _repack(bench, bench.file("scaleoffset.h5", write), len(values))


def good_layouts(bench: Bench) -> Result:
    result = Result()
    for name in "image", "embed", "wide", "bigchunk", "gzrow":
        advice = _inspected(WORKLOADS[name].sized(bench).hdf5(bench))
        result.expect_at_most(f"advice on {name}", len(advice), 0)
    return result


def crops(bench: Bench) -> Result:
    """The copy that suits rows is slower for crops, so with `--patch` it is not advised."""
    side, patch = bench.size(256, quick=128), (16, 16, 16)

    def write(path: Path) -> None:
        values = np.random.default_rng(0).integers(64, size=(64, side, side), dtype="u2")
        with h5py.File(path, "w") as file:
            file.create_dataset(DATASET, data=values, chunks=patch, compression=1)

    def patches(path: Path) -> Any:
        return _uncached(path).patches(patch)

    path = bench.file("volume.h5", write)
    with _repacked(bench, path) as target, patches(path) as source:
        contenders = [_taking("repacked", patches, target), _taking("fastread", patches, path)]
        result = bench.race_warm(contenders, random_rows(len(source), 2), [path, target])
    result.expect_at_most("advice for crops", len(_inspected(path, patch)), 0)
    result.expect_speedup("repacked", _CLEARLY)
    return result


def preload(bench: Bench) -> Result:
    workload = _SMALL_ROWS.sized(bench)
    path = workload.hdf5(bench)
    advice = _benched(bench, Subject.find(str(path)), workload.batch_size)
    contenders = [_taking("before", _uncached, path), _taking("fastread", _preloaded, path)]
    result = bench.race_cold(contenders, workload.draw(), [path], rounds=5, batches=10)
    return _judged(result, advice, "preload", _CLEARLY)


def cache(bench: Bench) -> Result:
    workload = _GZAUTO_TENTH.sized(bench)
    path, small = workload.hdf5(bench), workload.rows * workload.row_bytes // 8
    advice = _benched(bench, Subject.find(str(path)), workload.batch_size, cache_bytes=small)
    steps = [each.step for each in advice or () if each.kind == "cache"]
    advised = int(re.findall(r"cache_bytes=(\w+)", steps[0])[0]) if steps else None
    sizes = {"before": small, "fastread": advised}
    contenders = [_taking(name, _preloaded, path, size) for name, size in sizes.items()]
    result = bench.race_warm(contenders, workload.draw(), [path])
    return _judged(result, advice, "cache", _CLEARLY)


def _loading(
    name: str, path: Path, batch_size: int, batches: int, cache_bytes: int, **options: Any
) -> Contender:
    """A timed read is a short epoch, so that no batch is read ahead for free."""

    @contextmanager
    def opened() -> Iterator[Read]:
        with fastread.open(path, engine=fastread.Engine(cache_bytes=cache_bytes)) as source:
            loader = fastread.Loader(
                source, batch_size, num_samples=batch_size * batches, **options
            )
            yield lambda _: list(loader)

    return Contender(name, opened)


def shuffle(bench: Bench) -> Result:
    workload = _GZAUTO.sized(bench)
    path, small = workload.hdf5(bench), workload.rows * workload.row_bytes // 25
    limits = {"cache_bytes": small, "memory_bytes": 2 * small}
    advice = _benched(bench, Subject.find(str(path)), workload.batch_size, **limits)
    epoch = partial(_loading, path=path, batch_size=workload.batch_size, batches=16)
    budget = bench.size(small, quick=50 * small)
    contenders = [
        epoch("before", cache_bytes=budget),
        epoch("fastread", cache_bytes=budget, shuffle="chunks"),
    ]
    result = bench.race_warm(contenders, lambda: None, [path], same=None, seconds=1)
    return _judged(result, advice, "shuffle", _CLEARLY)


@contextmanager
def _mounted(folder: Path) -> Iterator[SlowMount]:
    with ExitStack() as stack:
        try:
            mount = stack.enter_context(SlowMount(folder))
        except MountUnavailable as reason:
            raise Unavailable(str(reason)) from None
        yield mount


def prefetch(bench: Bench) -> Result:
    """Small batches on a slow mount, of which two leave it mostly idle."""
    workload, batch_size = _SMALL_ROWS.sized(bench), 2

    def write(folder: Path) -> None:
        folder.mkdir()
        workload.write_hdf5(folder / "rows.h5")

    with _mounted(bench.file("advice-mount", write)) as mount:
        mount.delay(_MOUNT_DELAY_SECONDS)
        path = mount.path / "rows.h5"
        advice = _benched(bench, Subject.find(str(path)), batch_size)
        contenders = [
            _loading(name, path, batch_size, bench.size(32, quick=2), 0, prefetch=depth)
            for name, depth in zip(["before", "fastread"], PREFETCH_DEPTHS, strict=True)
        ]
        result = bench.race_cold(
            contenders, lambda: None, [path], same=None, rounds=4, batches=1, reset=disk.evict
        )
    return _judged(result, advice, "prefetch", _CLEARLY)


def _photos(bench: Bench) -> Path:
    require("PIL")
    from PIL import Image

    def write(folder: Path) -> None:
        folder.mkdir()
        generator = np.random.default_rng(0)
        for number in range(bench.size(1000, quick=8)):
            coarse = Image.fromarray(generator.integers(256, size=(16, 16, 3), dtype="u1"))
            coarse.resize((128, 128)).save(folder / f"{number}.jpg")

    return bench.file("advice-photos", write)


def _same_images(expected: Any, actual: Any) -> bool:
    return all(map(np.array_equal, expected["image"], actual["image"]))


def pack_images(bench: Bench) -> Result:
    """On a FUSE mount without a delay, where opening a file costs a round trip as a read does."""
    folder = _photos(bench)
    with _repacked(bench, folder) as target, _mounted(bench.data) as mount:
        loose, packed = (mount.path / path.relative_to(bench.data) for path in (folder, target))
        advice = _benched(bench, Subject.find(str(loose)), 64)
        contenders = [
            _taking("before", fastread.open_images, loose),
            _taking("fastread", fastread.open, packed),
        ]
        draw = random_rows(len(list(folder.iterdir())), bench.size(64, quick=2))
        result = bench.race_cold(
            contenders, draw, [loose, packed], same=_same_images, rounds=4, reset=disk.evict
        )
    return _judged(result, advice, "repack", _CLEARLY)


def pack_pixels(bench: Bench) -> Result:
    folder = _photos(bench)
    advice = _benched(bench, Subject.find(str(folder), size=list(_IMAGE_SIZE)), 64)
    with _repacked(bench, folder, "--size", *_IMAGE_SIZE) as target:
        contenders = [
            _taking("before", fastread.open_images, folder, size=_IMAGE_SIZE),
            _taking("fastread", fastread.open, target),
        ]
        draw = random_rows(len(list(folder.iterdir())), 64)
        result = bench.race_warm(contenders, draw, [folder, target])
    return _judged(result, advice, "repack", _CLEARLY)


def memory(bench: Bench) -> Result:
    """The peak of the process that writes, which starts with all that the command has."""
    result, peaks = Result(), []
    for workload in _GZAUTO_TENTH, _GZAUTO:
        path = workload.sized(bench).hdf5(bench)
        with tempfile.TemporaryDirectory(dir=bench.data) as folder:
            printed = _output("-c", _PEAK_OF_WRITER, "repack", path, Path(folder, "repacked.h5"))
        peaks.append(int(printed.split()[-1]))
        result.figures[f"peak MB for {workload.name}"] = peaks[-1] / 1e6
    result.expect_at_most("peak for ten times the rows", peaks[1] / peaks[0], _MEMORY_NOISE)
    return result


def help_time(bench: Bench) -> Result:
    seconds = []
    for _ in range(bench.size(9, quick=1)):
        start = time.perf_counter()
        _output("-m", "fastread", "--help")
        seconds.append(time.perf_counter() - start)
    result = Result()
    result.expect_at_most("seconds for --help", float(np.median(seconds)), 0.3)
    return result


CASES: dict[str, Callable[[Bench], Result]] = {
    "repack/gzauto": partial(repack_chunks, _GZAUTO, 20),
    "repack/scattered": partial(repack_chunks, _SCATTERED, _CLEARLY),
    "repack/fortran": repack_fortran,
    "repack/filter": repack_foreign_filter,
    "repack/images": pack_images,
    "repack/pixels": pack_pixels,
    "preload": preload,
    "cache": cache,
    "shuffle": shuffle,
    "prefetch": prefetch,
    "none": good_layouts,
    "none/crops": crops,
    "memory": memory,
    "help": help_time,
}
