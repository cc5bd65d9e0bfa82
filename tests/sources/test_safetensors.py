import json
import os

import numpy as np
import pytest
from safetensors.numpy import save_file

import fastread

DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"]
GOOD = {"dtype": "U8", "shape": [2, 2], "data_offsets": [0, 4]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tensors"


def write(path, header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + bytes(range(8)))


def test_every_dtype_as_one_table(path):
    generator = np.random.default_rng(0)
    tensors = {f"layer.{d}": generator.integers(0, 5, (9, 3, 5)).astype(d) for d in DTYPES}
    save_file(tensors, path, metadata={"made by": "a test"})
    table = fastread.open(path, list(tensors))
    batch = table.take([8, 0, 8])
    for name, values in tensors.items():
        np.testing.assert_array_equal(batch[name], values[[8, 0, 8]], strict=True)
    assert table.native
    assert table["layer.f4"].attrs == {"made by": "a test"}


def test_a_lone_tensor_needs_no_name(path):
    save_file({"embedding": np.eye(4)}, path)
    np.testing.assert_array_equal(fastread.open(path)[[2], 1:], [[0, 1, 0]])


def test_scalars_empty_tensors_and_wrong_names(path):
    save_file({"step": np.array(3), "none": np.zeros((0, 4))}, path)
    assert fastread.open(path, "none")[:].shape == (0, 4)
    with pytest.raises(ValueError, match="scalar"):
        fastread.open(path, "step")
    with pytest.raises(KeyError, match="'none', 'step'"):
        fastread.open(path, "x")


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_a_dtype_that_numpy_lacks_spoils_no_other_tensor(path, dtype):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    save_file({"odd": torch.ones(4).to(getattr(torch, dtype)), "x": torch.arange(4)}, path)
    with pytest.raises(ValueError, match=r"'odd' has dtype (BF16|F8_E4M3), which NumPy lacks"):
        fastread.open(path, "odd")
    assert fastread.open(path, "x")[:].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "header",
    [
        b'{"x": ',
        b'{"x": "\xff"}',
        b'{"x": ' + b"[" * 100_000,
        {"__metadata__": 3, "x": GOOD},
        {"x": 3},
        {"x": GOOD | {"shape": [-2, -2]}},
        {"x": GOOD | {"shape": [2.0, 2]}},
        {"x": GOOD | {"shape": [2, 3]}},
        {"x": GOOD | {"data_offsets": [-4, 0]}},
        {"x": GOOD | {"data_offsets": [6, 10]}},
    ],
    ids=lambda header: str(header)[:70],
)
def test_a_damaged_header_is_corrupt(path, header):
    write(path, {"x": GOOD})
    assert fastread.open(path, "x")[:].tolist() == [[0, 1], [2, 3]]
    write(path, header)
    with pytest.raises(fastread.CorruptDataError, match="tensors"):
        fastread.open(path, "x")


@pytest.mark.parametrize("shape", [[0, 2**40, 2**40], [2**62, 2, 0]])
def test_an_empty_tensor_with_an_absurd_shape_is_corrupt(path, shape):
    write(path, {"x": GOOD, "vast": GOOD | {"shape": shape, "data_offsets": [0, 0]}})
    with pytest.raises(fastread.CorruptDataError, match=r"tensors.*vast.*too large for any file"):
        fastread.open(path, "vast")
    assert fastread.open(path, "x").shape == (2, 2)


@pytest.mark.parametrize(("claimed", "size"), [(1000, 100), (2**63, 100), (2**27, 2**28)])
def test_the_header_is_bounded(path, claimed, size):
    path.write_bytes(claimed.to_bytes(8, "little") + b'{"x": 1}')
    os.truncate(path, size)
    with pytest.raises(fastread.CorruptDataError, match=f"header claims {claimed:,} bytes"):
        fastread.open(path)
