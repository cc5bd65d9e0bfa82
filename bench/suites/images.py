"""A folder of 50,000 JPEGs, beside the imagefolder of `datasets` and Pillow in a DataLoader.

first      opening the folder and decoding one batch, with the files evicted
epoch      a shuffled epoch of 224 x 224 batches, with the files evicted
training   the ImageNet recipe on warm photographs of 500 x 375, also beside simplejpeg's decoding

The pictures have ImageNet's usual sizes and, as files, about its density. Eviction drops their
bytes but not the kernel's record of the folders, for every contender alike.
"""

import io
import os
import random
import tarfile
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import fastread
from bench import page_cache
from bench.harness import Bench, Indices, require
from bench.results import Result, Timing
from fastread import _image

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

_TRAINING_QUALITY = 89  # gives files of about 68 kB
_TRAINING_ROUNDS = 5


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


def training(open_column: Callable[[Bench], Any], bench: Bench) -> Result:
    """`open_column` gives the files of `training_folder`, in order, wherever they are kept."""
    require("PIL")
    files = sorted(page_cache.files_in([training_folder(bench)]))
    batch_size, threads = _batch_size(bench), fastread.Engine().threads
    column = open_column(bench).preload()
    contents = [file.read_bytes() for file in files]
    if list(map(bytes, column[:batch_size])) != contents[:batch_size]:
        raise AssertionError("the column does not hold the folder's files")

    images = fastread.decode_images(column, (SIDE, SIDE), crop="random", flip=True)
    loader = fastread.Loader(images, batch_size, seed=0)
    epochs: dict[str, Callable[[], Iterable[Any]]] = {"fastread": lambda: loader}
    if bench.wants("DataLoader"):
        require("torch")
        theirs = _data_loader(files, _augmented, batch_size, threads, persistent_workers=True)
        epochs[f"DataLoader:{threads} workers"] = lambda: theirs
    if bench.wants("simplejpeg"):
        require("simplejpeg")
        epochs["simplejpeg"] = partial(_only_decoded, contents, threads)

    result = Result()
    for timed in [False] + [True] * bench.size(_TRAINING_ROUNDS, quick=1) * bench.longer:
        for name, epoch in epochs.items():
            seconds = sum(_batch_seconds(epoch()))
            if timed:
                result.timings.setdefault(name, Timing()).seconds.append(seconds)
    result.figures["kB an image"] = sum(map(len, contents)) / len(files) / 1000
    for name, timing in result.timings.items():
        result.figures[f"images a second: {name}"] = len(files) / timing.p50
    for peer, floor, goal in ("DataLoader", 1.8, 2.4), ("simplejpeg", 0.85, 1.15):
        result.expect_speedup(peer, floor)
        result.expect_speedup(peer, goal, "goal")
    return result


def _only_decoded(contents: list[bytes], threads: int) -> Iterable[None]:
    """Whole pictures from memory: nothing is read, cropped, scaled or kept."""
    import simplejpeg

    def decode(first: int) -> None:
        for data in contents[first::threads]:
            simplejpeg.decode_jpeg(data)

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(decode, range(threads))


def _augmented(path: str) -> Any:
    """RandomResizedCrop and a flip in Pillow, without torchvision's copy of the crop."""
    from PIL import Image

    with Image.open(path) as image:
        box = _image.random_box(
            *image.size[::-1], (0.08, 1), (3 / 4, 4 / 3), random.getrandbits(63)
        )
        scaled = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box)
    if random.getrandbits(1):
        scaled = scaled.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return np.array(scaled)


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
    files: list[Path], load: Callable[[str], Any], batch_size: int, workers: int, **options: Any
) -> Any:
    from torch.utils.data import DataLoader

    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores
    return DataLoader(
        _PillowDataset(files, load), batch_size, shuffle=True, num_workers=workers, **options
    )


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
    return _photographs(bench, "photographs", 50_000, _SHAPES, _QUALITY)


def training_folder(bench: Bench) -> Path:
    return _photographs(bench, "training", 2048, {(500, 375): 1}, _TRAINING_QUALITY)


def _training_tar(bench: Bench) -> Path:
    def write(path: Path) -> None:
        with tarfile.open(path, "w") as tar:
            for file in sorted(page_cache.files_in([training_folder(bench)])):
                tar.add(file, file.name)

    return bench.file("training.tar", write)


def _training_parquet(bench: Bench) -> Path:
    """As `datasets` writes images: their bytes and paths, in groups of 100 rows."""

    def write(path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        files = sorted(page_cache.files_in([training_folder(bench)]))
        rows = [{"image": {"bytes": file.read_bytes(), "path": file.name}} for file in files]
        options = {"compression": "none", "use_dictionary": False, "row_group_size": 100}
        pq.write_table(pa.Table.from_pylist(rows), path, **options)

    require("pyarrow")
    return bench.file("training.parquet", write)


def _photographs(
    bench: Bench, name: str, images: int, shares: dict[tuple[int, int], int], quality: int
) -> Path:
    def write(folder: Path) -> None:
        generator = np.random.default_rng(0)
        shapes = np.repeat(list(shares), list(shares.values()), axis=0)
        count = bench.size(_DISTINCT_PICTURES, quick=2)
        pictures = [_photograph(generator, *shapes[i % len(shapes)], quality) for i in range(count)]
        for number, picture in enumerate(generator.integers(count, size=images)):
            path = folder / f"{number * classes // images:03}" / f"{number:05}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pictures[picture])

    images, classes = bench.size((images, 100), quick=(32, 2))
    return bench.file(name, write)


def _photograph(generator: np.random.Generator, width: int, height: int, quality: int) -> bytes:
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
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream, "JPEG", quality=quality)
    return stream.getvalue()


CASES = {
    "cold/first": first_batch,
    "cold/epoch": cold_epoch,
    "warm/training/folder": partial(
        training, lambda bench: fastread.open_images(training_folder(bench))["image"]
    ),
    "warm/training/tar": partial(
        training, lambda bench: fastread.open(_training_tar(bench), "jpg")
    ),
    "warm/training/parquet": partial(
        training, lambda bench: fastread.open(_training_parquet(bench), "image/bytes")
    ),
}
