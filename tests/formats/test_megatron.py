"""Megatron's .idx with its .bin."""

import pickle
import struct

import numpy as np
import pytest

import fastread

SEQUENCES = [[1, 2, 3], [], [4], [5, 6], []]


def write(prefix, code=8, dtype="u2", has_documents=True):
    lengths = np.array(list(map(len, SEQUENCES)), np.int32)
    pointers = (np.cumsum(lengths) - lengths) * np.dtype(dtype).itemsize
    documents = np.array([0, 2, 5] * has_documents, np.int64)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, code, len(lengths))
    header += struct.pack("<Q", len(documents)) * has_documents
    np.concatenate(SEQUENCES).astype(dtype).tofile(prefix.with_suffix(".bin"))
    index = prefix.with_suffix(".idx")
    index.write_bytes(header + lengths.tobytes() + pointers.tobytes() + documents.tobytes())
    return index


@pytest.mark.parametrize("has_documents", [True, False])
@pytest.mark.parametrize(("code", "dtype"), [(8, "u2"), (4, "i4"), (6, "f8"), (6, "f4"), (7, "f4")])
def test_a_row_is_a_sequence(tmp_path, code, dtype, has_documents):
    for name in "ab":
        write(tmp_path / name, code, dtype, has_documents)
    source = pickle.loads(pickle.dumps(fastread.open(tmp_path / "*.idx")))
    assert source.dtype == dtype
    assert [row.tolist() for row in source[::-1]] == SEQUENCES[::-1] * 2


@pytest.mark.parametrize(("suffix", "size"), [(".idx", 12), (".idx", 50), (".bin", 10)])
def test_a_file_that_is_cut_short_is_named(tmp_path, suffix, size):
    index = write(tmp_path / "a")
    cut = index.with_suffix(suffix)
    cut.write_bytes(cut.read_bytes()[:size])
    with pytest.raises(fastread.CorruptDataError) as error:
        fastread.open(index)
    assert error.value.path == str(cut)


def test_a_missing_bin_is_named(tmp_path):
    write(tmp_path / "a").with_suffix(".bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.bin is not beside it"):
        fastread.open(tmp_path / "a.idx")
