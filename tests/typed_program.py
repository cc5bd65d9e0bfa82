"""A user's program, which `make lint` gives to mypy. An ignore that is not needed fails too."""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import fastread


def mean_of(array: fastread.Array, rows: list[int]) -> float:
    return float(array.take(rows).mean())


def where_the_arguments_decide(
    folder: Path, mapped: np.memmap[tuple[int], np.dtype[np.uint8]]
) -> None:
    table = fastread.open(folder / "part-*.h5", ["x", "label"])
    assert_type(table, fastread.Table)
    assert_type(table.take([5, 0]), dict[str, Any])
    assert_type(fastread.open("a.h5", {"x": "train/images"}, decode=True), fastread.Table)
    assert_type(fastread.open(mapped).take([1]), NDArray[Any])
    assert_type(fastread.open_raw("a.bin", "u2", (2, 3)), fastread.Array)
    assert_type(fastread.open_tfrecord("a.tfrecord").take([0]), fastread.Ragged)
    for batch in fastread.Loader(table, 256, shuffle=True, seed=0):
        print(batch["x"].shape)


def where_the_file_decides(paths: list[Path], name: str | None) -> None:
    with fastread.open(paths, name) as x:
        x = x.reshape(-1, 28, 28).astype("float32")
        print(x.shape, x[0], x.take([3, 3]).sum(), mean_of(x, [1]), x.stats().rows)
    group: fastread.Table = fastread.open("a.h5", "train")
    print(fastread.open("a.npz").columns, fastread.open("a.npz").take([0])["x"], len(group))
    print(fastread.open("a.h5ad").dense().shape, fastread.open("a.h5ad").take([0]).toarray())
    joined = fastread.concat([fastread.open(path) for path in paths])
    print(joined.submit([0]).result(timeout=1).shape, [row for row in joined if row.any()])


def mistakes() -> None:
    print(fastread.open("a.npy").shpae)  # type: ignore[attr-defined]
    print(fastread.open("a.h5", ["x"]).shape)  # type: ignore[attr-defined]
    fastread.open("a.h5", 3)  # type: ignore[call-overload]
    fastread.open("a.h5", decod=True)  # type: ignore[call-overload]
