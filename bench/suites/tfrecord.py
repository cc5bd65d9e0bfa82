"""Random parsed batches of 1 KB Examples from TFRecord shards, large and small."""

import functools
import os
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import fastread
from bench import page_cache
from bench.harness import Bench, Contender, Indices, Read, random_rows, require
from bench.results import Result

BATCH_SIZE = 256
FEATURES = {"embedding": "float", "label": "int", "name": "byte", "tokens": "int"}
LIST_NAMES = {"byte": "bytes_list", "float": "float_list", "int": "int64_list"}
DISTINCT_RECORDS = 4096  # drawn from again and again, since protobuf takes minutes to make 1 GB
SMALL_SHARD_RECORDS = 1000  # 1 MB
HEADER_BYTES, FOOTER_BYTES = 12, 4


@functools.cache
def _distinct_frames() -> list[bytes]:
    from tfrecord import TFRecordWriter

    rng = np.random.default_rng(0)
    frames = []
    for number in range(DISTINCT_RECORDS):
        values = {
            "embedding": rng.normal(size=192),
            "label": int(rng.integers(1000)),
            "name": f"samples/{number:08}.jpg".encode(),
            "tokens": rng.integers(30_000, size=rng.integers(20, 80)),
        }
        record = TFRecordWriter.serialize_tf_example({n: (values[n], FEATURES[n]) for n in values})
        pieces = struct.pack("<Q", len(record)), record
        frames.append(b"".join(piece + TFRecordWriter.masked_crc(piece) for piece in pieces))
    return frames


def _records(bench: Bench) -> int:
    return bench.size(1_000_000, quick=4 * SMALL_SHARD_RECORDS)


def _shards(bench: Bench, small: bool) -> list[Path]:
    """The same 1 GB of records, as one shard or as a thousand, with the peer's index files."""
    require("tfrecord")

    def write(folder: Path) -> None:
        folder.mkdir()
        distinct = _distinct_frames()
        picks = np.random.default_rng(0).integers(len(distinct), size=_records(bench))
        for number, part in enumerate(picks.reshape(-1, SMALL_SHARD_RECORDS) if small else [picks]):
            frames = [distinct[pick] for pick in part]
            with (folder / f"{number:04}.tfrecord").open("wb") as file:
                file.writelines(frames)
            sizes = np.array(list(map(len, frames)))
            index = np.column_stack([sizes.cumsum() - sizes, sizes])
            np.savetxt(folder / f"{number:04}.index", index, "%d")

    return sorted(bench.file(f"tfrecord-{'1mb' if small else '1gb'}", write).glob("*.tfrecord"))


@contextmanager
def _cache_in(folder: Path | str) -> Iterator[None]:
    with mock.patch.dict(os.environ, FASTREAD_CACHE_DIR=str(folder)):
        yield


def _ours(name: str, shards: list[Path]) -> Contender:
    @contextmanager
    def open_table() -> Iterator[Read]:
        with (
            _cache_in(shards[0].parent / "cache"),
            fastread.open_tfrecord(shards, "infer") as table,
        ):
            yield table.take

    return Contender(name, open_table)


def _peer(shard: Path) -> Contender:
    """The package itself only iterates. This is its parsing, after one pread at its index."""
    from tfrecord import example_pb2, reader

    index = np.loadtxt(shard.with_suffix(".index"), np.int64)

    @contextmanager
    def open_shard() -> Iterator[Read]:
        with shard.open("rb", buffering=0) as file:
            descriptor = file.fileno()
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
            example = example_pb2.Example()

            def parse(start: int, size: int) -> Any:
                size -= HEADER_BYTES + FOOTER_BYTES
                example.ParseFromString(os.pread(descriptor, size, start + HEADER_BYTES))
                return reader.extract_feature_dict(example.features, FEATURES, LIST_NAMES)

            def read(rows: Indices) -> dict[str, Any]:
                parsed = [parse(*frame) for frame in index[rows].tolist()]
                batch: dict[str, Any] = {name: [row[name] for row in parsed] for name in FEATURES}
                batch["embedding"] = np.array(batch["embedding"])
                batch["label"] = np.concatenate(batch["label"])
                return batch

            yield read

    return Contender("tfrecord", open_shard)


def _same(expected: dict[str, Any], actual: dict[str, Any]) -> bool:
    return all(list(map(bytes, expected[n])) == list(map(bytes, actual[n])) for n in FEATURES)


def warm(bench: Bench) -> Result:
    large = _shards(bench, small=False)
    contenders = [_ours("fastread", large), _peer(large[0])]
    result = bench.race_warm(
        contenders, random_rows(_records(bench), BATCH_SIZE), large, same=_same
    )
    result.expect_speedup("tfrecord", 10)
    return result


def cold(bench: Bench) -> Result:
    large, small = _shards(bench, small=False), _shards(bench, small=True)
    ours = [_ours("fastread:1 GB shard", large), _ours("fastread:1 MB shards", small)]
    draw = random_rows(_records(bench), BATCH_SIZE)
    result = bench.race_cold(
        [*ours, _peer(large[0])], draw, large + small, same=_same, rounds=6, batches=20
    )
    times = [result.timings[contender.name].p50 for contender in ours]
    result.expect_at_most("slower shard size over faster", max(times) / min(times), 1.3)
    result.expect_speedup("tfrecord", 10, "goal", of=ours[0].name)
    return result


def opening(bench: Bench) -> Result:
    result = Result()
    for size, small in ("1 GB shard", False), ("1 MB shards", True):
        shards = _shards(bench, small)
        page_cache.evict(shards)
        with tempfile.TemporaryDirectory(dir=bench.data) as folder, _cache_in(folder):
            for state in "first open, cold", "reopening":
                start = time.perf_counter()
                fastread.open_tfrecord(shards, "infer").close()
                result.figures[f"{size}: {state} (s)"] = time.perf_counter() - start
    return result


CASES = {"warm/examples": warm, "cold/examples": cold, "open/examples": opening}
