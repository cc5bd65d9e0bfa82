"""Random rows of Parquet, beside pyarrow on the same file and Lance and `datasets` on their copies.

warm     batches of 256 rows of two columns, with no chunk cache and the index already built
saved    the same, with fastread on the `datasets` folder too
cold     as warm, with the files evicted
first    from the evicted Parquet file and no index to the first batch, so the peers first convert

media is JPEGs of 68 kB as `datasets` writes them. vectors is 256 float32 a row, and text 1.3 kB a
row, both as pyarrow writes them. Every contender ends with NumPy arrays, or with `str` objects.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import fastread
from bench import page_cache
from bench.harness import Bench, Contender, Indices, Read, random_rows, require, same_values
from bench.results import Result, Timing
from bench.suites.images import training_folder

BATCH = 256
_VOCABULARY = 30_000
_WORDS_PER_ROW = 215  # on average
_LETTERS = "etaoinshrdlcumwfgypbvkjxqz"


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    #: Makes the column "x".
    make: Callable[[Bench, int], Any]
    #: The peer and the ratio, for the floor and for the goal.
    targets: tuple[tuple[str, float], tuple[str, float]]

    def length(self, bench: Bench) -> int:
        return bench.size(self.rows, quick=self.rows // 100)

    def draw(self, bench: Bench) -> Callable[[], Indices]:
        return random_rows(self.length(bench), BATCH)

    def parquet(self, bench: Bench) -> Path:
        def write(path: Path) -> None:
            import pyarrow as pa

            rows = self.length(bench)
            labels = np.random.default_rng(0).integers(1000, size=rows)
            self.write(pa.table({"x": self.make(bench, rows), "label": labels}), path)

        require("pyarrow")
        return bench.file(f"table-{self.name}.parquet", write)

    def write(self, table: Any, path: Path) -> None:
        import pyarrow.parquet as pq

        if self.name != "media":
            pq.write_table(table, path)
            return
        datasets = _datasets()
        features = {"x": datasets.Image(decode=False), "label": datasets.Value("int64")}
        schema = datasets.Features(features).arrow_schema
        # Without a fingerprint it would hash the table, which fails past 2 GB.
        datasets.Dataset(table.cast(schema), fingerprint=self.name).to_parquet(path)

    def lance(self, bench: Bench) -> Path:
        return bench.file(f"table-{self.name}.lance", partial(_to_lance, self.parquet(bench)))

    def saved(self, bench: Bench) -> Path:
        """As `save_to_disk` leaves it."""

        def write(folder: Path) -> None:
            with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
                _to_datasets(self.parquet(bench), cache).save_to_disk(folder)

        return bench.file(f"table-{self.name}-saved", write)


def _media(bench: Bench, rows: int) -> Any:
    import pyarrow as pa

    require("PIL")
    files = sorted(page_cache.files_in([training_folder(bench)]))
    chosen = (files[row % len(files)] for row in range(rows))
    return pa.array([{"bytes": file.read_bytes(), "path": file.name} for file in chosen])


def _vectors(bench: Bench, rows: int) -> Any:
    import pyarrow as pa

    values = np.random.default_rng(0).standard_normal(rows * 256, np.float32)
    return pa.FixedSizeListArray.from_arrays(values, 256)


def _text(bench: Bench, rows: int) -> Any:
    """Words and letters by Zipf's law, which Snappy shrinks about as it does English."""
    import pyarrow as pa
    import pyarrow.compute as pc

    generator = np.random.default_rng(0)

    def by_zipf(choices: int, size: int) -> Indices:
        weights = 1 / np.arange(1, choices + 1)
        return generator.choice(choices, size, p=weights / weights.sum())

    def joined(items: Any, lengths: Indices, separator: str) -> Any:
        offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
        chosen = items.take(by_zipf(len(items), offsets[-1]))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, chosen), separator)

    letters = 2 + generator.poisson(np.log10(np.arange(_VOCABULARY) + 1) * 1.5)  # rare is long
    words = joined(pa.array(list(_LETTERS)), letters, "")
    return joined(words, generator.integers(15, 2 * _WORDS_PER_ROW - 15, rows), " ")


WORKLOADS = [
    Workload("media", 6_000, _media, (("Lance", 4), ("datasets", 1.2))),
    Workload("vectors", 100_000, _vectors, (("Lance", 1.5), ("datasets", 1.5))),
    Workload("text", 100_000, _text, (("pyarrow", 25), ("Lance", 0.8))),
]


def with_fastread(path: Any, name: str = "fastread") -> Contender:
    @contextmanager
    def opener() -> Iterator[Read]:
        with fastread.open(path, engine=fastread.Engine(cache_bytes=0)) as table:
            x = table["x"]["bytes"] if isinstance(table["x"], fastread.Table) else table["x"]
            take = fastread.Table({"x": x, "label": table["label"]}).take

            def read(indices: Indices) -> dict[str, Any]:
                batch = take(indices)
                return batch | {"x": getattr(batch["x"], "values", batch["x"])}

            yield read

    return Contender(name, opener)


def with_pyarrow(path: Path) -> Contender:
    @contextmanager
    def opener() -> Iterator[Read]:
        import pyarrow.parquet as pq

        with pq.ParquetFile(path, memory_map=True) as file:
            described = map(file.metadata.row_group, range(file.num_row_groups))
            sizes = np.array([group.num_rows for group in described])

            def read(indices: Indices) -> dict[str, Any]:
                groups = np.searchsorted(np.cumsum(sizes), indices, side="right")
                is_read = np.isin(np.arange(len(sizes)), groups)
                table = file.read_row_groups(np.flatnonzero(is_read))
                return _as_batch(_gathered(table, indices - np.cumsum(sizes * ~is_read)[groups]))

            yield read

    return Contender("pyarrow", opener)


def with_lance(folder: Path) -> list[Contender]:
    @contextmanager
    def dataset() -> Iterator[Read]:
        import lance

        take = lance.dataset(folder).take
        yield lambda indices: _as_batch(take(indices))

    @contextmanager
    def file() -> Iterator[Read]:
        from lance.file import LanceFileReader

        reader = LanceFileReader(str(*folder.glob("data/*.lance")))

        def read(indices: Indices) -> dict[str, Any]:
            rows, positions = np.unique(indices, return_inverse=True)
            return _as_batch(
                reader.take_rows(rows, batch_size=len(rows)).to_table().take(positions)
            )

        yield read

    return [Contender("Lance:take", dataset), Contender("Lance:file", file)]


def with_datasets(folder: Path) -> Contender:
    @contextmanager
    def opener() -> Iterator[Read]:
        rows = _datasets().load_from_disk(folder).with_format("arrow")  # its quickest format
        yield lambda indices: _as_batch(rows[indices])

    return Contender("datasets", opener)


def _peers(workload: Workload, bench: Bench) -> tuple[list[Contender], list[Path]]:
    """Those that are wanted, and all the files."""
    files = [workload.parquet(bench)]
    peers = [with_pyarrow(files[0])]
    if bench.wants("Lance"):
        files.append(workload.lance(bench))
        peers += with_lance(files[-1])
    if bench.wants("datasets"):
        files.append(workload.saved(bench))
        peers.append(with_datasets(files[-1]))
    return peers, files


def _gathered(table: Any, indices: Indices) -> Any:
    """`Table.take` would first join the column's chunks."""
    import pyarrow as pa

    return pa.concat_tables(table.slice(index, 1) for index in indices.tolist())


def _as_batch(table: Any) -> dict[str, Any]:
    import pyarrow as pa

    x = table["x"].flatten()[0] if pa.types.is_struct(table["x"].type) else table["x"]
    x = x.chunk(0) if x.num_chunks == 1 else x.combine_chunks()
    if pa.types.is_binary(x.type):
        offsets = np.frombuffer(x.buffers()[1], np.int32)[x.offset :]
        values = np.frombuffer(x.buffers()[2], np.uint8)[offsets[0] : offsets[len(x)]]
    elif pa.types.is_string(x.type):
        values = x.to_numpy(zero_copy_only=False)
    else:
        values = np.asarray(x.flatten()).reshape(len(x), -1)
    return {"x": values, "label": table["label"].to_numpy()}


def _datasets() -> Any:
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1")
    require("datasets")
    import datasets

    datasets.disable_progress_bars()
    return datasets


def _to_datasets(parquet: Path, cache: str | Path) -> Any:
    return _datasets().Dataset.from_parquet(str(parquet), cache_dir=str(cache))


def _to_lance(parquet: Path, folder: Path) -> Any:
    require("lance")
    import lance
    import pyarrow.dataset

    return lance.write_dataset(pyarrow.dataset.dataset(parquet), folder)


def indexed(path: Any) -> Any:
    with fastread.open(path) as table:
        table.preload()
    return path


def _with_rates(result: Result) -> Result:
    for name in dict.fromkeys(name.partition(":")[0] for name in result.timings):
        result.figures[f"rows a second: {name}"] = BATCH / (result.time(name) or np.nan)
    return result


def warm(workload: Workload, bench: Bench) -> Result:
    peers, files = _peers(workload, bench)
    contenders = [with_fastread(indexed(files[0])), *peers]
    result = bench.race_warm(contenders, workload.draw(bench), files)
    floor, goal = workload.targets
    result.expect_speedup(*floor)
    result.expect_speedup(*goal, "goal")
    return _with_rates(result)


def saved(workload: Workload, bench: Bench) -> Result:
    """Both read the `datasets` folder."""
    folder = workload.saved(bench)
    contenders = [with_fastread(folder), with_datasets(folder)]
    result = bench.race_warm(contenders, workload.draw(bench), [folder])
    floor, goal = (1, 1.5) if workload.name == "media" else (2, 4)
    result.expect_speedup("datasets", floor)
    result.expect_speedup("datasets", goal, "goal")
    return _with_rates(result)


def cold(workload: Workload, bench: Bench) -> Result:
    peers, files = _peers(workload, bench)
    contenders = [with_fastread(indexed(files[0])), *peers]
    return _with_rates(bench.race_cold(contenders, workload.draw(bench), files, batches=1))


def first_batch(workload: Workload, bench: Bench) -> Result:
    path, rows = workload.parquet(bench), workload.draw(bench)()

    def ours(parquet: Path, folder: Path) -> Any:
        with (
            mock.patch.dict(os.environ, FASTREAD_CACHE_DIR=str(folder)),
            with_fastread(parquet).open() as read,
        ):
            return read(rows)

    contenders = {
        "fastread": ours,
        "Lance": lambda parquet, folder: _as_batch(_to_lance(parquet, folder).take(rows)),
        "datasets": lambda *paths: _as_batch(_to_datasets(*paths).with_format("arrow")[rows]),
    }
    result, batches = Result(), []
    for name in filter(bench.wants, contenders):
        for _ in range(2):  # the first time imports modules
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                page_cache.evict([path])
                start = time.perf_counter()
                batches.append(contenders[name](path, Path(folder, "made")))
                result.timings[name] = Timing([time.perf_counter() - start])
                written = sum(file.stat().st_size for file in page_cache.files_in([Path(folder)]))
        result.figures[f"MB written: {name}"] = written / 1e6
    if not all(same_values(batches[0], batch) for batch in batches):
        raise AssertionError("the contenders returned different rows")
    return result


_KINDS = {"warm": warm, "saved": saved, "cold": cold, "first": first_batch}
CASES = {
    f"{name}/{workload.name}": partial(case, workload)
    for name, case in _KINDS.items()
    for workload in WORKLOADS
}
