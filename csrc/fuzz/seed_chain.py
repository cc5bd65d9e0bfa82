"""Fills a folder with inputs for fuzz_chain.cpp: chunks as h5py and numcodecs write them."""

import gzip
import io
import struct
import sys
import zlib
from pathlib import Path

import h5py
import hdf5plugin
import numcodecs
import numpy as np

# In the order of the target's kNames. Bitshuffle is followed by its forms with lz4 and zstd.
IDS = [0, 1, 2, 3, 32000, 32001, 32004, 32015, 32026, 32008]
GZIP, SHUFFLE, FLETCHER32, LZF = (1, (4,)), (2, ()), (3, ()), (32000, ())
CODECS = ("blosclz", "lz4", "zlib", "zstd")
PLUGINS = [
    hdf5plugin.Zstd(),
    hdf5plugin.LZ4(nbytes=200),
    *(hdf5plugin.Bitshuffle(16, cname=codec) for codec in ("none", "lz4", "zstd")),
    *(hdf5plugin.Blosc(codec, shuffle=i % 3) for i, codec in enumerate(CODECS)),
    *(hdf5plugin.Blosc2(codec, filters=i) for i, codec in enumerate(CODECS)),
]
SMALL_BLOCK_BLOSC2 = (32026, (0, 128, 0, 0, 5, 1, 1))
COMPRESSORS = [GZIP, LZF, SMALL_BLOCK_BLOSC2, *((p.filter_id, p.filter_options) for p in PLUGINS)]
CHAINS = [
    [FLETCHER32],
    [FLETCHER32, SHUFFLE, GZIP],
    [SHUFFLE, LZF, FLETCHER32],
    *([compressor] for compressor in COMPRESSORS),
    *([compressor, LZF] for compressor in COMPRESSORS if compressor != LZF),
]
# Zarr's, by their places in kNames.
ENCODERS = {
    12: gzip.compress,
    13: lambda data: zlib.compress(data, wbits=-zlib.MAX_WBITS),
    14: numcodecs.LZ4().encode,
    15: numcodecs.CRC32C().encode,
}
# A recipe, then an empty Blosc chunk that claims a block of 256 MiB, which Blosc would allocate.
HUGE_BLOCK = struct.pack("<HHBB4s", 8, 1, 0, 0, bytes([IDS.index(32001)])) + struct.pack(
    "<4B4I", 2, 1, 0, 1, 0, 1 << 28, 20, 0
)


def seed(array: np.ndarray, chain: list[tuple[int, tuple[int, ...]]]) -> bytes:
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for filter_id, parameters in chain:
        options.set_filter(filter_id, h5py.h5z.FLAG_OPTIONAL, parameters)
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("x", data=array, chunks=array.shape, dcpl=options)
        file.flush()
        skipped, stored = dataset.id.read_direct_chunk((0,) * array.ndim)
    block, inner = dict(chain).get(hdf5plugin.BSHUF_ID, (0, 0))[:2]
    forms = {hdf5plugin.BSHUF_ID: max(0, inner - 1)}
    codecs = bytes(IDS.index(filter_id) + forms.get(filter_id, 0) for filter_id, _ in chain)
    recipe = struct.pack("<HHBB4s", array.nbytes, array.itemsize, skipped, block, codecs)
    return recipe + stored


def main(folder: Path) -> None:
    (folder / "huge-block").write_bytes(HUGE_BLOCK)
    random = np.random.default_rng(0)
    arrays = [
        random.integers(0, 3, 701).astype("u1"),
        random.integers(0, 3, (13, 11)).astype("f4"),
        random.integers(0, 3, (3, 5, 7)).astype("f8"),
        random.integers(0, 3, 9).astype("S300"),
        np.zeros((20, 20), "f4"),
    ]
    for i, array in enumerate(arrays):
        for j, chain in enumerate(CHAINS):
            (folder / f"{i}-{j}").write_bytes(seed(array, chain))
        for place, encode in ENCODERS.items():
            recipe = struct.pack("<HHBB4s", array.nbytes, array.itemsize, 0, 0, bytes([place]))
            (folder / f"{i}-zarr-{place}").write_bytes(recipe + bytes(encode(array.tobytes())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
