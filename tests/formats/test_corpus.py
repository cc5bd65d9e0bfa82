"""Files that other people's software wrote read as they do in h5py and NumPy."""

import posixpath
import warnings
from contextlib import suppress

import h5py
import hdf5plugin  # noqa: F401 (for the reference)
import numpy as np
import pytest
from format_checks import assert_reads_as, assert_same

import fastread

FAILURES = OSError, TypeError, ValueError


def dataset_names(file):
    """Those that links lead to as well, but not the stand-ins of netCDF and MATLAB."""
    links = []
    file.id.links.visit(links.append)
    datasets = [link for link in links if isinstance(file.get(link), h5py.Dataset)]
    return [link.decode() for link in datasets if not is_stand_in(file[link].attrs)]


def is_stand_in(attrs):
    return "MATLAB_empty" in attrs or "not a netCDF variable" in str(attrs.get("NAME"))


def check(path, name, read_reference):
    """Returns the source, or None if it rightly fails."""
    try:
        expected = read_reference()
    except FAILURES:
        with pytest.raises(FAILURES, match=path.name), warnings.catch_warnings(action="ignore"):
            fastread.open(path, name)[...]
        return None
    if not getattr(expected, "shape", None):
        with pytest.raises(ValueError, match="scalar"):
            fastread.open(path, name)
        return None
    with warnings.catch_warnings(record=True, action="always") as caught:
        source = fastread.open(path, name)
        assert_reads_as(source, expected)
    assert [each.category for each in caught] == [fastread.FallbackWarning] * (not source.native)
    assert "self-check" not in (source.fallback_reason or "")
    return source


def test_hdf5(corpus, monkeypatch):
    numeric = []
    for path in filter(h5py.is_hdf5, sorted(corpus.glob("*/*"))):
        monkeypatch.chdir(path.parent)  # external storage is looked for there
        with h5py.File(path) as file:
            for name in dataset_names(file):
                try:
                    source = check(path, name, lambda name=name: file[name][...])
                except BaseException as error:
                    error.add_note(f"in {path}, {name}")
                    raise
                if source is not None and source.dtype.kind in "biufc":
                    numeric.append(source.native)
    print(f"{sum(numeric)} of {len(numeric)} numeric datasets are native")
    assert sum(numeric) >= 0.85 * len(numeric) > 0


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning", "error::fastread.DataWarning")
def test_ordinary_files_give_no_data_warning(corpus, monkeypatch):
    """Also decoded, and joined to themselves. `test_hdf5` opens every array by itself."""
    opened = 0
    for path in filter(h5py.is_hdf5, sorted(corpus.glob("*/*"))):
        monkeypatch.chdir(path.parent)
        with h5py.File(path) as file:
            names = [name for name in dataset_names(file) if len(file[name].attrs)]
        for name in {None, *names, *map(posixpath.dirname, names)}:
            with suppress(*FAILURES, KeyError):
                source = fastread.open(path, name, decode=True)
                opened += len(fastread.concat([source, source])) > 0
    assert opened > 200


def test_every_hdf5_file_lists_what_it_holds(corpus):
    for path in filter(h5py.is_hdf5, sorted(corpus.glob("*/*"))):
        with pytest.raises(KeyError, match=f"{path.name}; it holds"):
            fastread.open(path, "no such name")


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_npy(corpus):
    sources = [check(path, None, lambda p=path: np.load(p)) for path in corpus.glob("*/*.npy")]
    assert {source.native for source in sources if source is not None} == {True}


def test_npz(corpus):
    sources = []
    for path in corpus.glob("*/*.npz"):
        with np.load(path) as archive:
            sources += [check(path, name, lambda name=name: archive[name]) for name in archive]
    assert {source.native for source in sources if source is not None} == {True}


@pytest.mark.parametrize(
    ("file", "name", "dataset"),
    [("scopeloomr/example.loom", None, "matrix"), ("mat-jl/partial.mat", "var1", "var1")],
)
def test_samples_that_are_columns(corpus, file, name, dataset):
    with h5py.File(corpus / file) as reference:
        expected = reference[dataset][...].T
    source = fastread.open(corpus / file, name).T
    assert source.native
    assert_reads_as(source, expected)


def test_packed_netcdf(corpus):
    xarray = pytest.importorskip("xarray")
    path = corpus / "netcdf4-python" / "20171025_2056.Cloud_Top_Height.nc"
    with xarray.open_dataset(path, decode_times=False) as reference:
        packed = [
            name for name in reference.variables if "scale_factor" in reference[name].encoding
        ]
        assert packed
        for name in packed:
            assert_same(fastread.open(path, name, decode=True)[...], reference[name].values)
