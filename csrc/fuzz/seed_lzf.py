"""Fills a folder with inputs for fuzz_lzf.cpp: LZF streams as h5py writes them."""

import io
import sys
from pathlib import Path

import h5py
import numpy as np


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    arrays = [random.integers(0, high, 400).astype("f4") for high in (2, 16, 256)]
    arrays += [np.resize(random.integers(0, 256, n, "u1"), 900) for n in (1, 3, 15, 17, 40, 500)]
    with h5py.File(io.BytesIO(), "w") as file:
        for i, array in enumerate(arrays):
            dataset = file.create_dataset(str(i), data=array, chunks=array.shape, compression="lzf")
            file.flush()
            (folder / str(i)).write_bytes(dataset.id.read_direct_chunk((0,))[1])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
