"""Reads a small file of every format, as an installed fastread does.

every_format.py write FOLDER    needs the extra `all`
every_format.py read FOLDER
every_format.py bare FOLDER     without extras: each is read, or the error says what to install

The folder `tests` must be on PYTHONPATH, for its writer and its server.
"""

import io
import json
import os
import struct
import sys
import tarfile
from pathlib import Path

import h5py
import numpy as np
from http_server import Server
from tfrecord_writer import framed

import fastread

VALUES = np.arange(5)


def write() -> None:
    import pyarrow as pa
    import pyarrow.feather
    import pyarrow.parquet
    import scipy.sparse
    import zarr
    from PIL import Image

    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=VALUES, compression="gzip")
    np.save("x.npy", VALUES)
    np.savez_compressed("x.npz", x=VALUES)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(VALUES[:, None]))
    VALUES.tofile("x.raw")
    Path("x.idx").write_bytes(b"\0\0\x08\x01" + struct.pack(">I5B", 5, *VALUES))
    header = json.dumps({"x": {"dtype": "I64", "shape": [5], "data_offsets": [0, 40]}}).encode()
    Path("x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + VALUES.tobytes())
    pyarrow.parquet.write_table(pa.table({"x": VALUES}), "x.parquet")
    pyarrow.feather.write_feather(pa.table({"x": VALUES}), "x.arrow")
    Path("x.jsonl").write_text("".join(f'{{"x": {value}}}\n' for value in VALUES))
    zarr.create_array("x.zarr", data=VALUES, chunks=(2,))
    with tarfile.open("x.tar", "w") as archive:
        for value in VALUES:
            member = tarfile.TarInfo(f"{value}.cls")
            member.size = 1
            archive.addfile(member, io.BytesIO(b"%d" % value))
    os.mkdir("images")
    for value in VALUES:
        Image.new("L", (8, 8), int(value)).save(f"images/{value}.jpg", quality=100)

    Path("x.tfrecord").write_bytes(framed([bytes([value]) for value in VALUES]))


def from_url() -> np.ndarray:
    with Server() as server:
        return fastread.open(server.put("x.npy", Path("x.npy").read_bytes()))[:]


BUILT_IN = {
    "HDF5": lambda: fastread.open("x.h5")[:],
    ".npy": lambda: fastread.open("x.npy")[:],
    ".npz": lambda: fastread.open("x.npz")[:],
    "raw": lambda: fastread.open_raw("x.raw", VALUES.dtype)[:],
    "IDX": lambda: fastread.open("x.idx")[:],
    "safetensors": lambda: fastread.open("x.safetensors")[:],
    "TFRecord": lambda: fastread.open_tfrecord("x.tfrecord")[:].values,
    "tar": lambda: fastread.open("x.tar", "cls")[:],
}
WITH_EXTRAS = {
    "sparse": lambda: fastread.open("sparse.npz")[:].toarray()[:, 0],
    "Parquet": lambda: fastread.open("x.parquet", "x")[:],
    "Arrow": lambda: fastread.open("x.arrow", "x")[:],
    "JSON Lines": lambda: fastread.open("x.jsonl", "x")[:],
    "Zarr": lambda: fastread.open("x.zarr")[:],
    "images": lambda: fastread.open_images("images", size=(4, 4))["image"][:, 0, 0, 0],
    "URL": from_url,
}


def read(bare: bool) -> None:
    for name, values in (BUILT_IN | WITH_EXTRAS).items():
        try:
            np.testing.assert_array_equal(values(), VALUES, name)
        except ImportError as error:
            if not (bare and name in WITH_EXTRAS and "pip install" in str(error)):
                raise
            print(f"{name}: {error}")


if __name__ == "__main__":
    _, action, folder = sys.argv
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    os.environ["FASTREAD_CACHE_DIR"] = "cache"
    write() if action == "write" else read(bare=action == "bare")
