import gzip
import struct

import numpy as np
import pytest

import fastread

CODES = {"u1": 0x08, "i1": 0x09, ">i2": 0x0B, ">i4": 0x0C, ">f4": 0x0D, ">f8": 0x0E}


def idx_bytes(values, dtype="u1"):
    header = struct.pack(f">2x2B{values.ndim}I", CODES[dtype], values.ndim, *values.shape)
    return header + values.astype(dtype).tobytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("shape", [(7,), (7, 3), (300, 4, 5), (7, 1, 2, 3, 2)])
@pytest.mark.parametrize("dtype", CODES)
def test_every_type_and_rank(tmp_path, dtype, shape, pack):
    values = np.random.default_rng(0).integers(-30_000, 30_000, shape).astype(dtype)
    (tmp_path / "data").write_bytes(pack(idx_bytes(values, dtype)))
    with fastread.open(tmp_path / "data") as array:
        assert array.native
        rows = [6, 0, -1, 6]
        np.testing.assert_array_equal(array.take(rows), values[rows], strict=True)


def test_no_rows(tmp_path):
    (tmp_path / "data").write_bytes(idx_bytes(np.zeros((0, 28, 28))))
    assert fastread.open(tmp_path / "data").take([]).shape == (0, 28, 28)


@pytest.mark.parametrize("empty_axis", [0, 3])
def test_an_empty_array_with_an_absurd_shape_is_corrupt(tmp_path, empty_axis):
    shape = [0 if axis == empty_axis else 2**32 - 1 for axis in range(4)]
    (tmp_path / "data").write_bytes(b"\0\0\x08\x04" + struct.pack(">4I", *shape))
    with pytest.raises(fastread.CorruptDataError, match=r"data.*too large for any file"):
        fastread.open(tmp_path / "data")


@pytest.mark.parametrize(
    ("size", "cause"), [(6, "header is cut short"), (20, "takes 24 bytes"), (30, "use open_raw")]
)
def test_a_file_of_the_wrong_size_is_corrupt(tmp_path, size, cause):
    (tmp_path / "data").write_bytes(idx_bytes(np.ones((4, 3))).ljust(size)[:size])
    with pytest.raises(fastread.CorruptDataError, match=f"data.*{cause}"):
        fastread.open(tmp_path / "data")


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_mnist_labels(corpus, suffix):
    labels = fastread.open(corpus / f"tensorflow-io/t10k-labels-idx1-ubyte{suffix}")
    expected = np.fromfile(corpus / "tensorflow-io/t10k-labels-idx1-ubyte", "u1", offset=8)
    np.testing.assert_array_equal(labels[:], expected, strict=True)
