"""`windows` equals a loop over episodes in NumPy."""

import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import fastread

FRAMES = np.arange(1, 361, dtype="i4").reshape(60, 2, 3)
OFFSETS = st.lists(st.integers(-4, 4), min_size=1, max_size=4)
PADS = st.sampled_from([None, "edge", 0, -7])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "episodes.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("frame", data=FRAMES, chunks=(4, 2, 3), compression="gzip")
        file["step"] = np.arange(60)
    return path


def by_loop(values, ends, offsets, pad, needs=None):
    """The windows, which of their frames pad, and each one's step."""
    windows, pads, steps = [], [], []
    for first, stop in zip([0, *ends], ends, strict=False):
        for step in range(first, stop):
            if pad is None and not all(first <= step + o < stop for o in needs or offsets):
                continue
            outside = [not first <= step + offset < stop for offset in offsets]
            window = values[[min(max(step + offset, first), stop - 1) for offset in offsets]]
            if pad not in (None, "edge"):
                window[outside] = pad
            windows.append(window), pads.append(outside), steps.append(step)
    return np.array(windows), np.array(pads), steps


@st.composite
def episode_ends(draw):
    return [*sorted(draw(st.lists(st.integers(0, 45), max_size=5))), 60]


@given(episode_ends(), OFFSETS, PADS, st.data())
def test_an_arrays_windows(path, ends, offsets, pad, data):
    expected, _, _ = by_loop(FRAMES, ends, offsets, pad)
    view = fastread.windows(fastread.open(path, "frame"), offsets, ends=ends, pad=pad)
    assert view.shape == expected.shape
    rows = data.draw(st.lists(st.integers(0, len(view) - 1), max_size=8))
    assert_array_equal(view.take(rows), expected[rows], strict=True)
    assert_array_equal(view[1::3, ::2, 1, 1:], expected[1::3, ::2, 1, 1:])
    assert_array_equal(view.lazy[:, -1, :, [2, 0]][...], expected[:, -1, :, [2, 0]])


@given(episode_ends(), OFFSETS, OFFSETS, PADS)
def test_a_list_of_tables_with_offsets_by_column(path, ends, past, future, pad):
    stored = fastread.open(path, ["frame", "step"])
    table = fastread.Table({**stored, "action": -stored["step"][:]})
    episodes = [table.subset(slice(*span)) for span in zip([0, *ends], ends, strict=False)]
    view = fastread.windows(episodes, {"frame": past, "action": future}, pad=pad)

    frames, frame_pads, steps = by_loop(FRAMES, ends, past, pad, past + future)
    actions, action_pads, _ = by_loop(-np.arange(60), ends, future, pad, past + future)
    expected = {"frame": frames, "step": steps, "action": actions}
    if pad is not None:
        expected |= {"frame_is_pad": frame_pads, "action_is_pad": action_pads}
    assert_equal(view[:], expected)
    assert_array_equal(pickle.loads(pickle.dumps(view["action"]))[:], actions)


@pytest.mark.parametrize(
    ("pad", "expected"),
    [
        (None, [[[1], [2, 3]]]),
        ("edge", [[[1], [1]], [[1], [2, 3]], [[4], [4]]]),
        (0, [[[], [1]], [[1], [2, 3]], [[], [4]]]),
    ],
)
def test_frames_of_differing_length(pad, expected):
    frames = fastread.RaggedArray([1, 2, 3, 4], [0, 1, 3, 4])
    table = fastread.Table({"past": frames, "now": frames})
    batch = fastread.windows(table, {"past": [-1, 0]}, ends=[2, 3], pad=pad)[:]
    assert [[frame.tolist() for frame in window] for window in batch["past"]] == expected
    assert [frame.tolist() for frame in batch["now"]] == [window[1] for window in expected]


def test_a_frame_that_windows_share_is_read_once(path):
    view = fastread.windows(fastread.open(path, "step"), range(16))
    view.take([3, 4, 5])
    assert view.stats().bytes_read == 18 * 8


def test_shuffled_chunks_are_each_decoded_about_once(tmp_path):
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file.create_dataset("x", data=np.arange(4000), chunks=(20,), compression="gzip")
    frames = fastread.open(tmp_path / "long.h5", engine=fastread.Engine(cache_bytes=8000))
    view = fastread.windows(frames, range(-8, 8), ends=range(500, 4001, 500), pad="edge")
    steps = [view.take(rows)[:, 8] for rows in fastread.Sampler(view, 8, shuffle="chunks", seed=0)]
    assert sorted(np.concatenate(steps)) == list(range(4000))
    assert view.stats().chunks_decoded < 2 * 200


@pytest.mark.parametrize(
    ("offsets", "options", "error", "message"),
    [
        ([], {}, ValueError, "one or more integers"),
        ([0.5], {}, ValueError, "one or more integers"),
        ({"frames": [0]}, {}, KeyError, "frames"),
        ([0], {"ends": [10, 59]}, ValueError, "ascend to the 60 rows"),
        ([0], {"ends": [30, 10, 60]}, ValueError, "ascend"),
        ([0], {"ends": [30.0, 60.0]}, ValueError, "integers"),
        ([0, 40], {"ends": [30, 60]}, ValueError, "41 steps.*longest has 30"),
        ([0], {"pad": "wrap"}, ValueError, "edge"),
        ([0], {"pad": np.nan}, ValueError, "int32.*nan"),
    ],
)
def test_bad_arguments_are_named(path, offsets, options, error, message):
    with pytest.raises(error, match=message):
        fastread.windows(fastread.open(path, ["frame"]), offsets, **options)


def test_a_source_that_needs_no_view_still_pickles():
    array = fastread.Table({"x": np.arange(3)})["x"]
    for source in fastread.windows(array, None), array:
        assert pickle.loads(pickle.dumps(source))[:].tolist() == [0, 1, 2]
