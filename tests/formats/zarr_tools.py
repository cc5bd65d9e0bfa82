"""Writing Zarr stores, for the tests. Importing this skips them without zarr-python."""

import json
import warnings
import zipfile

import numpy as np
import pytest

import fastread

zarr = pytest.importorskip("zarr", minversion="3.1")

DATA = np.random.default_rng(0).integers(1, 1000, (48, 10), "i4")
#: Each keeps chunks in another way.
LAYOUTS = {
    "chunks": {"chunks": (4, 10)},
    "version 2": {"chunks": (4, 10), "zarr_format": 2},
    "shards": {"chunks": (4, 10), "shards": (16, 10)},
    "plain shards": {"chunks": (4, 10), "shards": (16, 10), "compressors": None},
    "fallback": {
        "chunks": (4, 10),
        "shards": (16, 10),
        "compressors": [{"name": "numcodecs.bz2", "configuration": {}}],
    },
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))


def write(path, data=DATA, **options):
    with warnings.catch_warnings(action="ignore"):  # that other libraries may lack a codec
        array = zarr.create_array(
            path, shape=data.shape, dtype=data.dtype, overwrite=True, **options
        )
    array[...] = data
    return array


def opened(path, name=None, cache_bytes=0, **options):
    """With no word of the fallback."""
    with warnings.catch_warnings(action="ignore", category=fastread.FallbackWarning):
        return fastread.open(path, name, engine=fastread.Engine(cache_bytes=cache_bytes), **options)


def chunk_files(path):
    files = (each for each in path.rglob("*") if each.is_file())
    return sorted(each for each in files if each.name[0].isdigit())


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def zipped(folder, method=zipfile.ZIP_STORED, prefix="", extra=b""):
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w") as archive:
        for file in sorted(each for each in folder.rglob("*") if each.is_file()):
            member = zipfile.ZipInfo(f"{prefix}{file.relative_to(folder)}")
            member.extra = extra
            archive.writestr(member, file.read_bytes(), method)
    return path
