"""Ten times the rows, the shards and the batch of each table format, warm and with no chunk cache.

The tables are those of the `tables` suite. `scaling` does the same for HDF5, and `zarr` for Zarr.
"""

import io
import json
import struct
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastread
from bench.harness import Bench, Contender, Read, require
from bench.results import Result
from bench.suites.tables import BATCH, WORKLOADS, Workload, indexed

_MOST_SLOWDOWN = 2  # for each row read: larger tables miss the CPU's caches more
_MEGATRON_UINT16 = 8


def _rows_of(table: Any) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(10_000):
        yield from batch.to_pylist()


def _write_arrow(table: Any, path: Path) -> None:
    """As `datasets` does: a stream, in batches of 1,000 rows."""
    import pyarrow as pa

    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, max_chunksize=1000)


def _write_jsonl(table: Any, path: Path) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in _rows_of(table))


def _write_tar(table: Any, path: Path) -> None:
    with tarfile.open(path, "w") as archive:
        for number, row in enumerate(_rows_of(table)):
            for extension, value in {"txt": row["x"], "cls": row["label"]}.items():
                member = tarfile.TarInfo(f"{path.stem}-{number:07}.{extension}")
                member.size = len(data := str(value).encode())
                archive.addfile(member, io.BytesIO(data))
            archive.members.clear()  # or it would hold them all


def _write_megatron(table: Any, path: Path) -> None:
    """Each two bytes of the text are a token."""
    sizes = []
    with path.with_suffix(".bin").open("wb") as file:
        for row in _rows_of(table):
            sizes.append(file.write(row["x"].encode()[: len(row["x"]) // 2 * 2]))
    ends = np.cumsum(sizes)
    with path.open("wb") as file:
        file.write(struct.pack("<9sQBQQ", b"MMIDIDX", 1, _MEGATRON_UINT16, len(ends), 2))
        for part in [np.array(sizes, np.int32) // 2, ends - sizes, np.array([0, len(ends)])]:
            file.write(part.tobytes())


_WRITERS = {"arrow": _write_arrow, "jsonl": _write_jsonl, "tar": _write_tar, "idx": _write_megatron}


def _copies(bench: Bench, workload: Workload, suffix: str, count: int, shards: int) -> list[Path]:
    """The table `count` times over, in that many files."""
    write_shard = _WRITERS.get(suffix, workload.write)

    def write(folder: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pa.concat_tables([pq.read_table(workload.parquet(bench))] * count)
        folder.mkdir()
        for shard, rows in enumerate(np.array_split(np.arange(len(table)), shards)):
            write_shard(table.slice(rows[0], len(rows)), folder / f"{shard:03}.{suffix}")

    folder = bench.file(f"tenfold-{workload.name}-{suffix}-{count}-in-{shards}", write)
    return sorted(folder.glob(f"*.{suffix}"))


def _contender(name: str, paths: list[Path], batch_size: int) -> Contender:
    """A request is fractions of the length, of which it takes as many as it needs."""

    @contextmanager
    def opener() -> Iterator[Read]:
        with fastread.open(indexed(paths), engine=fastread.Engine(cache_bytes=0)) as source:
            source.preload()  # now, since indexing takes so long that pages may have been reclaimed
            length = len(source)
            yield lambda fractions: source.take((fractions[:batch_size] * length).astype(np.int64))

    return Contender(name, opener)


def tenfold(suffix: str, workload: Workload, bench: Bench) -> Result:
    require("pyarrow")
    copies = partial(_copies, bench, workload, suffix)
    shapes = {
        "plain": (copies(1, 1), BATCH),
        "rows": (copies(10, 1), BATCH),
        "shards": (copies(1, 10), BATCH),
        "batch": (copies(1, 1), 10 * BATCH),
    }
    result = replace(bench, peers=None).race_warm(
        [_contender(name, *shape) for name, shape in shapes.items()],
        partial(np.random.default_rng(0).random, 10 * BATCH),
        {paths[0].parent for paths, _ in shapes.values()},
        same=None,
    )
    a_row = {name: result.timings[name].p50 / size for name, (_, size) in shapes.items()}
    for name in ("rows", "shards", "batch"):
        slowdown = a_row[name] / a_row["plain"]
        result.expect_at_most(
            f"a row's time at ten times the {name}", slowdown, _MOST_SLOWDOWN, "goal"
        )
    return result


_TABLES = {workload.name: workload for workload in WORKLOADS}
CASES: dict[str, Callable[[Bench], Result]] = {
    **{f"parquet/{name}": partial(tenfold, "parquet", each) for name, each in _TABLES.items()},
    **{f"{suffix}/text": partial(tenfold, suffix, _TABLES["text"]) for suffix in _WRITERS},
}
