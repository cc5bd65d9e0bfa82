"""Comparisons with h5py and NumPy that the tests of formats share."""

import os
import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pytest

import fastread


def values(shape, dtype="i4", seed=0):
    return np.random.default_rng(seed).integers(1, 100, shape).astype(dtype)


def write_hdf5(path, data, file_options=None, **options):
    """Writes `data` as the dataset "x"."""
    with h5py.File(path, "w", **(file_options or {})) as file:
        file.create_dataset("x", data=data, **options)
    return path


def assert_same(ours, theirs):
    """The same shape, dtype and bits, but for the padding in records."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if ours.dtype.names:
        for name in ours.dtype.names:
            assert_same(ours[name], theirs[name])
    elif not ours.dtype.hasobject:
        assert ours.tobytes() == theirs.tobytes()
    else:
        for our, their in zip(ours.flat, theirs.flat, strict=True):
            assert type(our) is type(their)
            if isinstance(our, np.ndarray):
                assert_same(our, their)
            elif isinstance(our, h5py.Reference):  # opaque, and not comparable
                assert bool(our) == bool(their)
            else:
                assert our == their


def assert_reads_as(source, expected):
    """Whole, as shuffled rows with repeats, and as a strided box."""
    assert (source.shape, source.dtype) == (expected.shape, expected.dtype)
    assert_same(source[...], expected)
    rows = np.random.default_rng(0).integers(0, len(expected) or 1, min(2 * len(expected), 40))
    assert_same(source.take(rows), expected[rows])
    box = (slice(1, None, 2),) * expected.ndim
    assert_same(source[box], expected[box])


def assert_native(path, name="x"):
    """Holds fastread equal to h5py, and returns the source."""
    source = fastread.open(path, name)
    assert source.native
    with h5py.File(path) as file:
        assert_reads_as(source, file[name][...])
    return source


def assert_falls_back(path, reason, name="x"):
    """Likewise, with exactly one warning, which gives the reason."""
    with pytest.warns(fastread.FallbackWarning, match=reason) as caught:
        source = fastread.open(path, name)
    assert len(caught) == 1
    assert source.fallback_reason in str(caught[0].message)
    with h5py.File(path) as file:
        assert_reads_as(source, file[name][...])
    return source


def python(script, *arguments):
    """The command that runs `script` in a new interpreter."""
    return [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]


def run_python(script, *arguments):
    # Importing netCDF4 points every HDF5 at its plugins.
    env = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    done = subprocess.run(python(script, *arguments), capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout
