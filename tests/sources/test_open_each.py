"""`open_each` gives what `open` gives for each file or group, the first time and from its index."""

import json
import os
import pickle
import warnings

import h5py
import numpy as np
import pytest

import fastread
from fastread.formats import registry
from fastread.formats.hdf5.container import Hdf5File

NAMES = ["action", "obs/image", "done"]
STORAGE = {
    "contiguous": lambda shape: {},
    "chunked": lambda shape: {"chunks": (2, *shape[1:]), "maxshape": (None, *shape[1:])},
    "gzip": lambda shape: {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": lambda shape: {"compression": "lzf", "chunks": shape},
}


def write_episode(group, number, storage="contiguous"):
    rng, length = np.random.default_rng(number), 3 + number % 7
    arrays = {
        "action": rng.random((length, 3)).astype(">f4"),
        "obs/image": rng.integers(256, size=(length, 4, 5), dtype=np.uint8),
        "done": np.arange(length) == length - 1,
    }
    for name, values in arrays.items():
        group.create_dataset(name, data=values, **STORAGE[storage](values.shape))
    group.attrs["number"] = number
    return arrays


def write_groups(path, count=12, storage="contiguous", **options):
    with h5py.File(path, "w", **options) as file:
        file["data/not_a_group"] = [1]
        return [
            write_episode(file.create_group(f"data/demo_{n}"), n, storage) for n in range(count)
        ]


def write_files(folder, numbers=range(12)):
    episodes = []
    for number in numbers:
        with h5py.File(folder / f"episode_{number}.h5", "w") as file:
            episodes.append(write_episode(file, number))
    return episodes


def assert_same(sources, expected):
    assert len(sources) == len(expected)
    for source, arrays in zip(sources, expected, strict=True):
        batch = source[:]
        assert list(batch) == list(arrays)
        for name, values in arrays.items():
            np.testing.assert_array_equal(batch[name], values, strict=True)


@pytest.fixture
def opened(monkeypatch):
    """The files that are opened, and the arrays that are opened the usual way."""
    calls = {"files": [], "arrays": []}
    open_one, reader = registry.open_one, Hdf5File.reader
    monkeypatch.setattr(
        registry, "open_one", lambda *args: calls["files"].append(args[0].name) or open_one(*args)
    )
    monkeypatch.setattr(
        Hdf5File, "reader", lambda *args: calls["arrays"].append(args[1]) or reader(*args)
    )
    return calls


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("storage", STORAGE)
def test_alike_groups_cost_one_usual_opening_and_then_none(tmp_path, opened, storage, libver):
    expected = write_groups(tmp_path / "a.h5", storage=storage, libver=libver)
    for _ in range(2):
        episodes = fastread.open_each(tmp_path / "a.h5", NAMES, groups="data/*")
        assert_same(episodes, expected)
        assert len(opened["files"]) == 1
        assert len(opened["arrays"]) == len(NAMES)
    assert episodes[10].attrs == {"number": 10}


def test_only_new_and_changed_files_are_opened_again(tmp_path, opened):
    expected = write_files(tmp_path)
    assert_same(fastread.open_each(tmp_path / "*.h5", NAMES), expected)
    changed = tmp_path / "episode_5.h5"
    before = changed.stat()
    with h5py.File(changed, "w") as file:
        file["padding"] = [0]
        expected[5] = write_episode(file, 6)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    expected += write_files(tmp_path, [12])
    for reopened in [str(changed), str(tmp_path / "episode_12.h5")], []:
        opened["files"].clear()
        assert_same(fastread.open_each(tmp_path / "*.h5", NAMES), expected)
        assert opened["files"] == reopened


def test_a_group_that_is_added_is_found_also_behind_a_link(tmp_path):
    expected = write_groups(tmp_path / "a.h5", 2)
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["data"] = h5py.ExternalLink("a.h5", "data")
    for count in 2, 3:
        for name in "a.h5", "links.h5":
            assert_same(fastread.open_each(tmp_path / name, NAMES, groups="data/*"), expected)
        with h5py.File(tmp_path / "a.h5", "a") as file:
            expected.append(write_episode(file.create_group(f"data/demo_{count}"), count))


def test_a_damaged_or_unwritable_index_costs_only_time(tmp_path, cache_folder, monkeypatch):
    expected = write_groups(tmp_path / "a.h5")
    fastread.open_each(tmp_path / "a.h5", NAMES, groups="data/*")
    [index] = cache_folder.glob("layouts-*.fastread")
    assert json.loads(json.loads(index.with_suffix(".fastread.json").read_text())["key"])[0] == 1
    index.write_bytes(index.read_bytes().replace(b">f4", b"<i4"))
    assert_same(fastread.open_each(tmp_path / "a.h5", NAMES, groups="data/*"), expected)
    monkeypatch.setenv("FASTREAD_CACHE_DIR", str(tmp_path / "a.h5" / "below a file"))
    assert_same(fastread.open_each(tmp_path / "a.h5", NAMES, groups="data/*"), expected)


@pytest.mark.parametrize("name", [None, "obs", "/action", "obs/*", ["obs", "done"], {"a": "done"}])
def test_each_kind_of_name_is_relative_to_the_group(tmp_path, name):
    write_groups(path := tmp_path / "a.h5", 3)
    for _ in range(2):
        source = fastread.open_each(path, name, groups="data/demo_*")[2]
        group = "data/demo_2"
        if isinstance(name, list | dict):
            stored = name if isinstance(name, dict) else {each: each for each in name}
            expected = fastread.open(path, {k: f"{group}/{v}" for k, v in stored.items()})
        else:
            expected = fastread.open(path, f"{group}/{name.strip('/')}" if name else group)
        np.testing.assert_equal(source[:], expected[:])
        np.testing.assert_equal(pickle.loads(pickle.dumps(source))[:], expected[:])


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
@pytest.mark.parametrize("user_block", [0, 512])
@pytest.mark.parametrize("decode", [False, True])
def test_odd_episodes_among_plain_ones_read_as_they_do_alone(tmp_path, decode, user_block):
    values = np.arange(12, dtype=np.int16).reshape(6, 2)
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = values + 1
    with h5py.File(path := tmp_path / "a.h5", "w", libver="latest", userblock_size=user_block) as f:
        f["0/x"], f["1/x"], f["2/x"], f["3/x"] = values, values, values[:0], values.astype("f2")
        f["1/x"].attrs["scale_factor"] = 0.5
        f["4/x"], f["5/x"] = h5py.ExternalLink("other.h5", "x"), h5py.SoftLink("/0/x")
        f.create_dataset("6/x", data=values, chunks=(2, 1))
        f.create_dataset("7/x", (6, 2), "i2", chunks=(2, 1), fillvalue=7)[:3] = values[:3]
        f.create_dataset("8/x", data=values, chunks=(2, 1), maxshape=(6, None))
        f.create_dataset("9/x", (6, 2), "i2", fillvalue=9)
        f.create_dataset("10/x", data=values, scaleoffset=0)
        f.create_dataset("11/x", data=values, dtype=h5py.enum_dtype({"a": 1}, "i2"))
        f["12/x"], f["13/x"] = ["pick", "place"], values.view([("a", "i2"), ("b", "i2")])
        f.create_dataset("14/x", data=values, external=str(tmp_path / "raw"))
        f["15/x"] = values[:, :1]
        f["15/x"].attrs["note"] = "narrow"
    for _ in range(2):
        sources = fastread.open_each(path, "x", groups="*", decode=decode)
        assert len(sources) == 16
        for number, source in enumerate(sources):
            alone = fastread.open(path, f"{number}/x", decode=decode)
            np.testing.assert_array_equal(source[:], alone[:], strict=True)
            assert repr(source) == repr(alone)
            assert source.attrs == alone.attrs
            assert source.dtype.metadata == alone.dtype.metadata


def test_units_are_compared_also_from_the_index(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number, units in enumerate(["m", "m", "mm"]):
            file.create_dataset(f"{number}/x", data=[1.0]).attrs["units"] = units
    for _ in range(2):
        episodes = fastread.open_each(tmp_path / "a.h5", groups="*")
        fastread.concat(episodes[:2])
        with pytest.warns(fastread.DataWarning, match="2/x is joined .* differ in units"):
            fastread.concat(episodes)


def test_a_column_that_h5py_reads_warns_once_and_slows_no_other(tmp_path, opened):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number in range(5):
            file.create_dataset(f"{number}/task", data=[7, 8], scaleoffset=0)
            file[f"{number}/x"] = [number, 0]
    with pytest.warns(fastread.FallbackWarning, match="4 more") as warned:
        episodes = fastread.open_each(tmp_path / "a.h5", groups="*")
    assert len(warned) == 1
    assert [name for name in opened["arrays"] if name.endswith("x")] == ["0/x"]
    with warnings.catch_warnings(action="error"):
        assert pickle.loads(pickle.dumps(episodes))[4][0] == {"task": 7, "x": 4}


def test_pickles_open_from_the_index(tmp_path, opened):
    expected = write_files(tmp_path)
    episodes = fastread.open_each(tmp_path / "*.h5", NAMES)
    windows = fastread.windows(episodes, {"action": [0, 1]}, pad="edge")
    opened["files"].clear()
    assert_same(pickle.loads(pickle.dumps(episodes)), expected)
    np.testing.assert_equal(pickle.loads(pickle.dumps(windows))[:], windows[:])
    assert not opened["files"]
    one = pickle.dumps(episodes[3]["done"])
    (tmp_path / "episode_0.h5").unlink()
    np.testing.assert_array_equal(pickle.loads(one)[:], expected[3]["done"])


def test_other_formats_and_several_files_of_groups(tmp_path):
    for number in 10, 9:
        np.save(tmp_path / f"{number}.npy", np.arange(number))
        np.savez(tmp_path / f"{number}.npz", x=np.arange(number))
        write_groups(tmp_path / f"{number}.h5", number)
    for _ in range(2):
        assert list(map(len, fastread.open_each(tmp_path / "*.npy"))) == [9, 10]
        assert fastread.open_each(tmp_path / "*.npz", ["x"])[1][9] == {"x": 9}
        episodes = fastread.open_each(tmp_path / "*.h5", groups="data/*")
        assert [each.attrs["number"] for each in episodes] == [*range(9), *range(10)]


def test_errors_name_the_file_and_the_cause(tmp_path):
    write_groups(path := tmp_path / "a.h5")
    with pytest.raises(KeyError, match=r"no group matches 'demo_\*' in .*a.h5; it holds"):
        fastread.open_each(path, groups="demo_*")
    with pytest.raises(TypeError, match="groups must be a pattern"):
        fastread.open_each(path, groups=["data/demo_0"])
    episodes = fastread.open_each(path, NAMES, groups="data/*")
    with h5py.File(path, "a") as file:
        del file["data/demo_7/done"]
        file["data/demo_9/longer"] = np.arange(99)
    with pytest.raises(fastread.CorruptDataError, match="changed"):
        episodes[0][:]
    with pytest.raises(KeyError, match="no 'data/demo_7/done' in"):
        fastread.open_each(path, NAMES, groups="data/*")
    with pytest.raises(ValueError, match=r"differ in length.*demo_9/longer"):
        fastread.open_each(path, groups="data/*")
