"""A folder of 50,000 JPEGs, beside the imagefolder of `datasets` and Pillow in a DataLoader.

first   opening the folder and decoding one batch, with the files evicted
epoch   a shuffled epoch of 224 x 224 batches, with the files evicted

The pictures have ImageNet's usual sizes and, as files, about its density. Eviction drops their
bytes but not the kernel's record of the folders, for every contender alike.
"""

import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import fastread
from bench import page_cache
from bench.harness import Bench, Indices, require
from bench.results import Result, Timing

SIDE = 224
_LEGS = 5  # of the epoch, run in turn, so that a machine whose speed drifts treats all alike
_TRIAL_BATCH = 16  # small, so that the last few don't leave most workers of a short trial idle
_DISTINCT_PICTURES = 200  # each is copied to many files; nobody caches pixels
_QUALITY = 90
# Width and height, and how many in a hundred. Only the last three are large enough for a draft.
_SHAPES = {
    (500, 375): 45,
    (500, 333): 20,
    (375, 500): 15,
    (333, 500): 5,
    (300, 225): 5,
    (640, 480): 6,
    (800, 600): 3,
    (1600, 1200): 1,
}
# The size of a blotch in pixels, and its contrast: coarse shapes down to grain.
_OCTAVES = {256: 45, 64: 30, 16: 22, 4: 16, 2: 12, 1: 5}


def first_batch(bench: Bench) -> Result:
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    require("PIL")
    folder, batch_size = _folder(bench), _batch_size(bench)
    files = page_cache.files_in([folder])

    def ours(folder: Path) -> None:
        with fastread.open_images(folder, size=(SIDE, SIDE)) as table:
            next(iter(fastread.Loader(table, batch_size, seed=0)))

    def theirs(cache: str, folder: Path, *, streaming: bool) -> None:
        import datasets

        datasets.disable_progress_bars()
        rows = datasets.load_dataset(
            "imagefolder", data_dir=str(folder), split="train", cache_dir=cache, streaming=streaming
        )
        # A stream is left unshuffled, to spare it filling a buffer.
        batch = islice(rows if streaming else rows.shuffle(seed=0), batch_size)
        np.stack([_fitted(row["image"].convert("RGB")) for row in batch])

    result = Result()
    with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
        contenders: dict[str, Callable[[Path], None]] = {"fastread": ours}
        if bench.wants("datasets"):
            require("datasets")
            contenders |= {
                "datasets:first time": partial(theirs, cache, streaming=False),
                "datasets:from its cache": partial(theirs, cache, streaming=False),
                "datasets:streaming": partial(theirs, cache, streaming=True),
            }
        for name, contender in contenders.items():
            contender(files[0].parent)  # one class, so that nobody is timed importing modules
            page_cache.evict(files)
            start = time.perf_counter()
            contender(folder)
            result.timings[name] = Timing([time.perf_counter() - start])
    result.expect_speedup("datasets", 5)
    return result


def cold_epoch(bench: Bench) -> Result:
    require("PIL")
    folder, batch_size = _folder(bench), _batch_size(bench)
    files = sorted(page_cache.files_in([folder]))
    table = fastread.open_images(folder, size=(SIDE, SIDE))
    result = Result(statistic="mean")
    generator = np.random.default_rng(0)
    loaders: dict[str, Callable[[Indices], Iterable[Any]]] = {
        "fastread": lambda rows: fastread.Loader(table.subset(rows), batch_size, seed=0)
    }

    if bench.wants("DataLoader"):
        require("torch")
        rows = generator.integers(len(files), size=batch_size)
        _check_same(table.take(rows), [_PillowDataset(files, _drafted)[row] for row in rows])
        trial = files[:: bench.size(40, quick=4)]
        workers = _best_worker_count(bench, trial, result)
        usual = _trial(trial, _data_loader(trial, _as_torchvision, _TRIAL_BATCH, workers))
        result.figures[f"trial, images a second: {workers} workers, the usual way"] = usual
        loaders[f"DataLoader:{workers} workers"] = lambda rows: _data_loader(
            [files[row] for row in rows], _drafted, batch_size, workers
        )

    for rows in np.array_split(generator.permutation(len(files)), bench.size(_LEGS, quick=1)):
        for name, loader in loaders.items():
            page_cache.evict([files[row] for row in rows])
            result.timings.setdefault(name, Timing()).seconds += _batch_seconds(loader(rows))
    for name, timing in result.timings.items():
        result.figures[f"images a second: {name}"] = len(files) / sum(timing.seconds)
    result.expect_speedup("DataLoader", 1.5)
    return result


def _batch_seconds(loader: Iterable[Any]) -> list[float]:
    ends = [time.perf_counter(), *(time.perf_counter() for _ in loader)]
    return np.diff(ends).tolist()


def _trial(files: list[Path], loader: Iterable[Any]) -> float:
    """Images a second in a short cold epoch."""
    page_cache.evict(files)
    return len(files) / sum(_batch_seconds(loader))


def _best_worker_count(bench: Bench, files: list[Path], result: Result) -> int:
    cpus = fastread.Engine().threads
    counts = bench.size([0, cpus, cpus * 3 // 2, cpus * 2, cpus * 4], quick=[0, 1])
    rates = {n: _trial(files, _data_loader(files, _drafted, _TRIAL_BATCH, n)) for n in counts}
    result.figures |= {f"trial, images a second: {n} workers": rate for n, rate in rates.items()}
    return max(rates, key=rates.__getitem__)


def _check_same(ours: dict[str, Any], theirs: list[tuple[Any, int]]) -> None:
    images, labels = map(np.array, zip(*theirs, strict=True))
    # The two scale in another order, so they round differently.
    if np.abs(ours["image"] - images.astype(int)).max() > 1 or (ours["label"] != labels).any():
        raise AssertionError("fastread and Pillow returned different images")


class _PillowDataset:
    def __init__(self, files: list[Path], load: Callable[[str], Any]) -> None:
        self._samples = [(str(file), int(file.parent.name)) for file in files]
        self._load = load

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, row: int) -> tuple[Any, int]:
        path, label = self._samples[row]
        return self._load(path), label


def _data_loader(
    files: list[Path], load: Callable[[str], Any], batch_size: int, workers: int
) -> Any:
    from torch.utils.data import DataLoader

    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores
    return DataLoader(_PillowDataset(files, load), batch_size, shuffle=True, num_workers=workers)


def _drafted(path: str) -> Any:
    """Pillow's best way: a draft, no needless copy, and only the kept part scaled."""
    from PIL import Image

    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        return _fitted(image if image.mode == "RGB" else image.convert("RGB"))


def _fitted(image: Any) -> Any:
    from PIL import Image, ImageOps

    return np.array(ImageOps.fit(image, (SIDE, SIDE), Image.Resampling.BILINEAR))


def _as_torchvision(path: str) -> Any:
    """The usual way: what ImageFolder does with Resize and CenterCrop."""
    from PIL import Image

    with Image.open(path) as stored:
        image = stored.convert("RGB")
    width, height = (side * SIDE // min(image.size) for side in image.size)
    left, top = (width - SIDE) // 2, (height - SIDE) // 2
    scaled = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.array(scaled.crop((left, top, left + SIDE, top + SIDE)))


def _batch_size(bench: Bench) -> int:
    return bench.size(64, quick=4)


def _folder(bench: Bench) -> Path:
    def write(folder: Path) -> None:
        generator = np.random.default_rng(0)
        shapes = np.repeat(list(_SHAPES), list(_SHAPES.values()), axis=0)
        count = bench.size(_DISTINCT_PICTURES, quick=2)
        pictures = [_photograph(generator, *shapes[i % len(shapes)]) for i in range(count)]
        for number, picture in enumerate(generator.integers(count, size=images)):
            path = folder / f"{number * classes // images:03}" / f"{number:05}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pictures[picture])

    images, classes = bench.size((50_000, 100), quick=(32, 2))
    return bench.file("photographs", write)


def _photograph(generator: np.random.Generator, width: int, height: int) -> bytes:
    """A JPEG with detail at every scale, more in brightness than in colour."""
    from PIL import Image

    spread = 40  # of a layer as bytes, which leaves little to clip
    pixels = np.full((height, width, 3), 128, np.float32)
    for blotch, contrast in _OCTAVES.items():
        grid = height // blotch + 2, width // blotch + 2
        noise = generator.normal(size=(*grid, 1)) + 0.4 * generator.normal(size=(*grid, 3))
        layer = Image.fromarray((128 + spread * noise).clip(0, 255).astype(np.uint8))
        pixels += (np.asarray(layer.resize((width, height)), np.float32) - 128) * contrast / spread
    stream = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream, "JPEG", quality=_QUALITY)
    return stream.getvalue()


CASES = {"cold/first": first_batch, "cold/epoch": cold_epoch}
