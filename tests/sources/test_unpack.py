import gzip
import os
import random
import zipfile
import zlib
from pathlib import Path

import pytest

from fastread import CorruptDataError
from fastread.formats import unpack
from fastread.store.paths import blob_at

CONTENT = bytes(random.Random(0).choices(b"abcd", k=3000))
GZIP = gzip.compress(CONTENT)


def unpack_stream(path, **options):
    return Path(unpack.unpack_stream(blob_at(path), **options).path)


def unpack_member(path, name):
    with zipfile.ZipFile(path) as archive:
        return Path(unpack.zip_member(blob_at(path), archive.getinfo(name)).path)


@pytest.fixture(params=[(1, 1), (7, 64), (len(GZIP), len(CONTENT)), (1 << 18, 1 << 22)], ids=str)
def block_sizes(request, monkeypatch):
    """Puts the borders of the blocks everywhere, the very end of a stream included."""
    monkeypatch.setattr(unpack, "_INPUT_BLOCK_BYTES", request.param[0])
    monkeypatch.setattr(unpack, "_OUTPUT_BLOCK_BYTES", request.param[1])


@pytest.fixture
def write(tmp_path):
    def write(content):
        (tmp_path / "packed").write_bytes(content)
        return str(tmp_path / "packed")

    return write


@pytest.mark.parametrize(
    ("packed", "expected"),
    [
        (GZIP, CONTENT),
        (zlib.compress(CONTENT), CONTENT),
        (gzip.compress(b""), b""),
        (gzip.compress(bytes(5000)), bytes(5000)),
        (GZIP + gzip.compress(b"") + GZIP, CONTENT * 2),
        (GZIP + bytes(100) + GZIP + bytes(9), CONTENT * 2),
    ],
    ids=["gzip", "zlib", "empty", "zeros", "members", "padded"],
)
def test_a_stream_unpacks_whole(write, block_sizes, packed, expected):
    assert unpack_stream(write(packed)).read_bytes() == expected


def test_only_the_first_unpacking_is_announced(write, capsys, cache_folder):
    path = write(GZIP)
    assert unpack_stream(path) == unpack_stream(path)
    assert capsys.readouterr().err == f"fastread: unpacking {path} once, into {cache_folder}\n"


@pytest.mark.parametrize("size", [0, 1, 10, 400, len(GZIP) - 1, len(GZIP) + 1, len(GZIP) + 400])
def test_a_cut_stream_is_corrupt_and_can_be_salvaged(write, block_sizes, size, cache_folder):
    path = write((GZIP * 2)[:size])
    with pytest.raises(CorruptDataError, match="cut short") as raised:
        unpack_stream(path)
    assert (raised.value.path, raised.value.offset) == (path, size)
    assert os.listdir(cache_folder) == []

    whole, rest = divmod(size, len(GZIP))
    expected = CONTENT * whole + zlib.decompressobj(31).decompress(GZIP[:rest])
    assert unpack_stream(path, salvage=True).read_bytes() == expected
    with pytest.raises(CorruptDataError):
        unpack_stream(path)


@pytest.mark.parametrize(
    "packed", [GZIP[:-8] + b"1234" + GZIP[-4:], GZIP + b"junk"], ids=["checksum", "junk"]
)
def test_a_damaged_stream_is_corrupt_and_can_be_salvaged(write, block_sizes, packed):
    path = write(packed)
    with pytest.raises(CorruptDataError, match="is damaged"):
        unpack_stream(path)
    assert unpack_stream(path, salvage=True).read_bytes() == CONTENT


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_members_unpack_apart_and_damage_spoils_only_one(tmp_path, write, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a", CONTENT)
        archive.writestr("b", CONTENT[::-1])
    packed = (tmp_path / "a.zip").read_bytes()
    path = write(packed)
    assert unpack_member(path, "a").read_bytes() == CONTENT
    assert unpack_member(path, "b").read_bytes() == CONTENT[::-1]

    write(packed[:200] + bytes(8) + packed[208:])
    with pytest.raises(CorruptDataError, match="dataset 'a': the compressed member is damaged"):
        unpack_member(path, "a")
    assert unpack_member(path, "b").read_bytes() == CONTENT[::-1]
