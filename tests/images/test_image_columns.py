"""`decode_images` over each table format: the same pixels, and a bad row's own shard."""

import io
import tarfile

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastread
from fastread import CorruptDataError, decode_images


def write_tar(path, files):
    with tarfile.open(path, "w") as tar:
        for number, data in enumerate(files):
            member = tarfile.TarInfo(f"{number}.image")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def write_hdf5(path, files):
    with h5py.File(path, "w") as file:
        column = file.create_dataset("image", (len(files),), h5py.vlen_dtype("u1"))
        for row, data in enumerate(files):
            column[row] = np.frombuffer(data, "u1")


def as_datasets_has_them(files):
    rows = [{"image": {"bytes": data, "path": "a.jpg"}} for data in files]
    return pytest.importorskip("pyarrow").Table.from_pylist(rows)


def write_arrow(path, files):
    table = as_datasets_has_them(files)
    with pytest.importorskip("pyarrow").ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def write_parquet(path, files):
    pytest.importorskip("pyarrow.parquet").write_table(as_datasets_has_them(files), path)


@pytest.mark.parametrize("write", [write_tar, write_hdf5, write_arrow, write_parquet])
def test_a_column_of_two_shards(tmp_path, noise, write):
    files = []
    for side, kind in (20, "JPEG"), (9, "PNG"):
        noise(side, side).save(stream := io.BytesIO(), kind)
        files.append(stream.getvalue())
    write(tmp_path / "shard-0", files)
    write(tmp_path / "shard-1", [files[0], files[0][:-100]])
    column = fastread.open(tmp_path / "shard-*", "image")
    assert column.native
    images = decode_images(column, (8, 8))
    assert_array_equal(images[[2, 1, 0]], decode_images(files, (8, 8))[[0, 1, 0]])
    with pytest.raises(CorruptDataError, match=r"row 3.*truncated") as caught:
        images[:]
    assert caught.value.path == str(tmp_path / "shard-1")
