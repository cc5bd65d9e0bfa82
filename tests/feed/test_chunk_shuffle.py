import json
import warnings
from collections import Counter
from itertools import islice

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastread
from fastread import DataWarning, Loader, Sampler
from fastread.feed.chunk_order import ChunkShuffled

LENGTH, CHUNK_ROWS, CHUNKS = 6370, 100, 64
CHUNK_BYTES = CHUNK_ROWS * 64 * 4
# Rows of 7 straddle six chunk borders in seven, and rows of 10 none.
STRADDLING, ALIGNED = np.arange(0, LENGTH + 1, 7), np.arange(0, LENGTH + 1, 10)
window_from_cache = pytest.mark.filterwarnings("ignore:.*Pass the same window")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("chunked") / "chunked.h5"
    values = np.arange(LENGTH, dtype=np.int32).repeat(64).reshape(-1, 64)
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, chunks=(CHUNK_ROWS, 64), compression="gzip")
        file.create_dataset("tiled", data=values, chunks=(CHUNK_ROWS, 16), compression="gzip")
        file.create_dataset("by_row", data=values[:50], chunks=(1, 64), compression="gzip")
        frames = values[:CHUNKS].repeat(CHUNK_ROWS, axis=1)
        file.create_dataset("frames", data=frames, chunks=(1, frames.shape[1]), compression="gzip")
        file.create_dataset("empty", (0, 64), "i4", maxshape=(None, 64), chunks=(CHUNK_ROWS, 64))
        file["plain"] = values[:50]
        entries = np.zeros(values.size, np.int32)
        for name, index_chunk in ("csr", 6400), ("csr_uneven", 16_000):
            group = file.create_group(name)
            group.attrs.update({"encoding-type": "csr_matrix", "shape": (len(STRADDLING) - 1, 1)})
            group.create_dataset("data", data=entries, chunks=(6400,), compression="gzip")
            group.create_dataset("indices", data=entries, chunks=(index_chunk,), compression="gzip")
            group["indptr"] = 64 * STRADDLING
    return path


def opened(path, chunks_cached=8, name="x"):
    engine = fastread.Engine(cache_bytes=int(chunks_cached * CHUNK_BYTES))
    return fastread.open(path, name, engine=engine)


def chunked(source, batch_size=32, **options):
    return Sampler(source, batch_size, shuffle="chunks", **{"seed": 0, **options})


def rows_of(batches):
    return [row for batch in batches for row in batch.tolist()]


def decoded_in_an_epoch(source):
    batches = list(chunked(source))
    assert sorted(rows_of(batches)) == list(range(len(source)))
    for indices in batches:
        source.take(indices)
    return source.stats().chunks_decoded


@window_from_cache
@given(st.integers(2, 70), st.integers(2, 300), st.integers(1, 6), st.integers(0, 150))
def test_ranks_get_each_row_once_and_share_few_chunks(path, cached, size, world_size, first):
    source = opened(path, cached).subset(slice(first, None))
    shares = [list(chunked(source, size, rank=r, world_size=world_size)) for r in range(world_size)]
    assert len(set(map(len, shares))) == 1
    assert sorted(row for share in shares for row in rows_of(share)) == list(range(len(source)))
    owners = Counter(
        chunk
        for share in shares
        for chunk in {(first + row) // CHUNK_ROWS for row in rows_of(share)}
    )
    assert sum(owners.values()) - len(owners) < world_size


@pytest.mark.parametrize(("name", "tiles"), [("x", 1), ("tiled", 4)])
@pytest.mark.parametrize("prefetch", [1, 4])
def test_each_chunk_is_decoded_about_once(path, name, tiles, prefetch):
    source = opened(path, name=name)
    loader = Loader(source, 32, shuffle="chunks", seed=0, prefetch=prefetch, with_indices=True)
    for indices, batch in loader:
        np.testing.assert_array_equal(batch[:, -1], indices)
    assert CHUNKS <= source.stats().chunks_decoded / tiles <= 1.5 * CHUNKS


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.patches((4, 16), stride=(4, 16)),
        lambda x: x.reshape(-1, 32),
        lambda x: fastread.RaggedArray(
            x, np.sort(np.random.default_rng(0).integers(LENGTH, size=900))
        ),
        lambda x: fastread.concat([x.subset(slice(250)), x.subset(slice(250, None))]),
        lambda x: fastread.Table({"x": x, "label": np.arange(LENGTH)}),
    ],
    ids=["patches", "reshape", "ragged", "concat", "table"],
)
def test_views_yield_each_row_once_and_decode_little(path, view):
    x = opened(path)
    source = view(x)
    loader = Loader(source, 32, shuffle="chunks", seed=0, with_indices=True)
    assert sorted(rows_of(indices for indices, _ in loader)) == list(range(len(source)))
    assert source.stats().chunks_decoded <= 2.5 * CHUNKS  # some rows reach into the next chunk


@pytest.mark.parametrize(
    ("name", "view", "tiles"),
    [
        ("x", lambda x: x.patches(16), 1),
        ("x", lambda x: x.patches((250, 8), stride=(5, 56)), 1),
        ("x", lambda x: x.patches(30, stride=30), 1),
        ("tiled", lambda x: x.patches((32, 32), stride=8), 4),
        ("frames", lambda x: x.patches(4), 1),
        ("x", lambda x: x.patches(16).astype("f4").subset(np.arange(0, LENGTH - 16, 3)), 1),
        ("x", lambda x: fastread.Table({"x": x.patches(16), "label": np.arange(LENGTH - 15)}), 1),
    ],
    ids=["overlapping", "tall", "unaligned", "tiled", "frames", "subset", "table"],
)
@pytest.mark.parametrize("cached", [16, 32])
def test_patches_that_reach_into_later_chunks_decode_each_about_once(
    path, name, view, tiles, cached
):
    source = view(opened(path, cached, name))
    assert decoded_in_an_epoch(source) / tiles <= 1.35 * CHUNKS


@window_from_cache
@given(st.integers(1, 350), st.integers(1, 250), st.integers(8, 70), st.integers(1, 4))
def test_ranks_that_resume_with_another_cache_get_each_patch_once(
    path, height, stride, cached, world_size
):
    rows = []
    for rank in range(world_size):
        options = {"rank": rank, "world_size": world_size, "even": False}
        with warnings.catch_warnings(action="ignore"):  # that long strides leave nothing to gain
            sampler, resumed = (
                chunked(opened(path, size).patches(height, stride), **options)
                for size in (cached, 20)
            )
        rows += rows_of(islice(sampler, LENGTH // stride // world_size // 64))
        resumed.load_state_dict(sampler.state_dict())
        rows += rows_of(resumed)
    assert sorted(rows) == list(range((LENGTH - height) // stride + 1))


def ragged(x, offsets=STRADDLING):
    return fastread.RaggedArray(x, offsets)


@pytest.mark.parametrize(
    "view",
    [
        ragged,
        lambda x: ragged(x, np.arange(0, LENGTH, 130)),
        lambda x: ragged(x).subset(np.flatnonzero(np.arange(910) % 9)),
        lambda x: fastread.concat([ragged(x, STRADDLING[:400]), ragged(x, STRADDLING[399:])]),
        lambda x: fastread.concat([ragged(x).subset(s) for s in (slice(400), slice(400, None))]),
        lambda x: fastread.Table({"x": ragged(x), "label": np.arange(910)}),
        lambda x: x.reshape(-1, 7 * 64),
        lambda x: x.reshape(-1, 130 * 64),
        lambda x: x.reshape(-1, 49).astype("f4").subset(slice(5, None)),
    ],
    ids=["ragged", "long", "subset", "concat", "subsets", "table", "reshape", "wide", "cast"],
)
def test_rows_that_straddle_borders_decode_each_chunk_about_once(path, view):
    assert decoded_in_an_epoch(view(opened(path, 16))) <= 1.35 * CHUNKS


def test_a_wide_column_without_chunks_does_not_narrow_the_window(path):
    x = opened(path, 16)
    table = fastread.Table({"x": x, "wide": np.zeros((LENGTH, 1000))})
    assert chunked(table).state_dict()["window"] == chunked(x).state_dict()["window"]


def test_a_wide_column_without_chunks_does_not_hide_straddling_rows(path):
    table = fastread.Table({"x": ragged(opened(path, 64)), "wide": np.zeros((910, 1000))})
    assert chunked(table)._order.reach == 1


@pytest.mark.parametrize(("name", "chunks"), [("csr", 2 * CHUNKS), ("csr_uneven", CHUNKS + 26)])
def test_sparse_rows_decode_each_chunk_about_once(path, name, chunks):
    assert decoded_in_an_epoch(opened(path, 32, name).astype("f4").dense()) <= 1.35 * chunks


def test_repacked_lists_of_byte_strings_decode_each_chunk_about_once(tmp_path):
    strings = {"kind": "ragged", "path": "x/values", "values": {"kind": "array", "path": "bytes"}}
    with h5py.File(tmp_path / "lists.h5", "w") as file:
        schema = json.dumps({"kind": "ragged", "path": "x", "values": strings})
        file.attrs.update(fastread_format_version=1, fastread_schema=schema)
        values = np.zeros(LENGTH * 256, np.uint8)
        file.create_dataset("bytes", data=values, chunks=(CHUNK_BYTES,), compression="gzip")
        file["x/values/offsets"] = 256 * STRADDLING
        file["x/offsets"] = np.arange(0, len(STRADDLING), 2)
    assert decoded_in_an_epoch(opened(tmp_path / "lists.h5", 16, None)) <= 1.35 * CHUNKS


@pytest.mark.parametrize(
    "view",
    [
        lambda x: ragged(x, ALIGNED),
        lambda x: x.reshape(-1, 640),
        lambda x: ragged(x, np.setdiff1d(ALIGNED, np.arange(1000, LENGTH, 1000))),
        lambda x: ragged(x, np.arange(1, LENGTH, 2)).subset(slice(0, None, 9)),
        lambda x: fastread.Table({"x": x.reshape(-1, 640), "y": ragged(x, np.arange(1, 1276, 2))}),
        lambda x: fastread.concat([x.reshape(-1, 640), x.subset(slice(5, 505)).reshape(-1, 640)]),
    ],
    ids=["ragged", "reshape", "few borders", "thin subset", "table", "concat"],
)
def test_chunks_are_shuffled_singly_where_few_rows_straddle(path, view):
    sampler = chunked(view(opened(path, 16)), 64)
    assert sampler._order.reach == 0
    assert sampler.chunks_per_batch > 8


@pytest.mark.parametrize(
    "view", [lambda x: ragged(x, np.arange(0, LENGTH, 910)), lambda x: x.reshape(7, -1)]
)
def test_rows_that_span_many_chunks_are_shuffled_fully(path, view):
    with warnings.catch_warnings(action="ignore"):  # that there is nothing to gain
        assert chunked(view(opened(path, 32))).chunks_per_batch is None


@pytest.mark.parametrize("first", [0, 3010])
def test_offsets_that_cover_few_values_need_only_their_chunks_cached(path, first):
    source = ragged(opened(path, 3), np.arange(first, first + 390, 2))
    with warnings.catch_warnings(action="error"):
        assert decoded_in_an_epoch(source) == 4


def test_patches_are_mixed_freely_where_the_cache_holds_all_chunks(path):
    source = opened(path, 2 * CHUNKS).patches(16)
    assert len(set(next(iter(chunked(source, 2000))) // CHUNK_ROWS)) == CHUNKS


def test_unsorted_patches_of_frames_are_shuffled_fully(path):
    source = opened(path, name="frames").patches(4).subset(np.random.default_rng(0).permutation(61))
    assert rows_of(chunked(source)) == rows_of(Sampler(61, 32, seed=0))


def test_a_sorted_split_is_decoded_about_once(path):
    source = opened(path).subset(np.flatnonzero(np.random.default_rng(0).random(LENGTH) < 0.5))
    list(Loader(source, 32, shuffle="chunks", seed=0))
    assert source.stats().chunks_decoded <= 1.5 * CHUNKS


@pytest.mark.parametrize(("cached", "least", "most"), [(1, 1, 1.5), (8, 6, 8), (100, 22, 28)])
def test_it_mixes_as_many_chunks_as_the_cache_holds_and_says_so(path, cached, least, most):
    sampler = chunked(opened(path, cached))
    reported = sampler.chunks_per_batch
    assert f"about {reported:.1f} of the shuffled chunks" in repr(sampler)
    measured = np.mean([len(np.unique(batch // CHUNK_ROWS)) for batch in sampler])
    assert least <= measured <= most
    assert reported == pytest.approx(measured, rel=0.15)


def test_each_epoch_groups_other_chunks(path):
    sampler = chunked(opened(path))
    first, second = (set(next(iter(sampler)) // CHUNK_ROWS) for _ in range(2))
    assert len(first & second) < 4


@window_from_cache
def test_the_order_and_the_state_are_pinned(path):
    sampler = chunked(opened(path), 6, seed=2024, rank=1, world_size=2)
    assert next(iter(sampler)).tolist() == [3142, 3186, 15, 727, 4753, 941]
    state = sampler.state_dict()
    assert (state["order"], state["chunks"], state["window"], state["world_size"]) == (
        "chunks",
        64,
        7,
        2,
    )


def test_the_order_of_grouped_chunks_is_pinned_and_follows_the_state(path):
    sampler = chunked(opened(path, 32).patches(150), 6, seed=2024)
    assert next(iter(sampler)).tolist() == [4810, 5533, 5416, 5561, 4890, 5899]
    state = sampler.state_dict()
    assert (state["reach"], state["window"]) == (2, 29)
    del state["reach"]  # then no chunks were grouped
    sampler.load_state_dict(state)
    ungrouped = ChunkShuffled(LENGTH - 149, sampler._order.starts, 0, 29, 1)
    assert next(iter(sampler)).tolist() == ungrouped.rows(np.arange(6, 12), (2024, 0)).tolist()


@pytest.mark.parametrize("num_samples", [1000, 2 * LENGTH])
@window_from_cache
def test_num_samples_repeats_no_row_within_a_lap(path, num_samples):
    options = {"num_samples": num_samples, "world_size": 3}
    counts = Counter(
        r for rank in range(3) for r in rows_of(chunked(opened(path), rank=rank, **options))
    )
    assert counts.total() == num_samples
    assert set(counts.values()) == {-(-num_samples // LENGTH)}


@window_from_cache
def test_resuming_with_another_cache_and_batch_size_yields_just_the_rest(path):
    rows = []
    for rank in range(3):
        sampler = chunked(opened(path, 8), 32, rank=rank, world_size=3)
        rows += rows_of(islice(sampler, 13))
        resumed = chunked(opened(path, 3), 50, rank=rank, world_size=3)
        resumed.load_state_dict(json.loads(json.dumps(sampler.state_dict())))
        rows += rows_of(resumed)
        assert resumed.state_dict()["window"] == 2
    assert sorted(rows) == list(range(LENGTH))


def test_another_world_size_resumes_only_between_epochs(path):
    sampler, resumed = chunked(opened(path)), chunked(opened(path), rank=0, world_size=2)
    batches = iter(sampler)
    next(batches)
    with pytest.raises(ValueError, match="begun on 1 ranks can't go on with 2"):
        resumed.load_state_dict(sampler.state_dict())
    list(batches)
    resumed.load_state_dict(sampler.state_dict())
    assert (resumed.epoch, len(rows_of(resumed))) == (1, LENGTH // 2)


@pytest.mark.parametrize("name", ["plain", "by_row"])
def test_rows_that_share_no_chunk_are_shuffled_fully(path, name):
    with warnings.catch_warnings(action="error"):
        sampler = chunked(opened(path, 0, name))
    assert sampler.chunks_per_batch is None
    assert rows_of(sampler) == rows_of(Sampler(50, 32, seed=0)) == rows_of(chunked([0] * 50))


def test_ragged_rows_without_any_values_are_yielded_too(path):
    empty = fastread.RaggedArray(opened(path, name="empty"), [0] * 6)
    filled = fastread.RaggedArray(opened(path), np.arange(0, LENGTH + 1, 10))
    joined = fastread.concat([empty.subset(slice(4)), filled])
    for source in empty, joined:
        assert sorted(rows_of(chunked(source))) == list(range(len(source)))


def test_it_warns_where_it_cannot_help(path):
    with pytest.warns(UserWarning, match="can't hold the 25,600"):
        assert len(rows_of(chunked(opened(path, 0.5)))) == LENGTH
    with pytest.warns(UserWarning, match="can't hold the 51,3"):
        chunked(opened(path, 1.5).patches(16))
    with pytest.warns(UserWarning, match="sort its indices"):
        chunked(opened(path).subset(np.random.default_rng(0).permutation(LENGTH)))


def patches_on_two_ranks(path, **options):
    sources = (opened(path, cached).patches(150) for cached in (33, 29))
    return [chunked(x, rank=rank, world_size=2, **options) for rank, x in enumerate(sources)]


def test_ranks_with_other_caches_agree_on_a_given_window(path):
    samplers = patches_on_two_ranks(path, window=25)
    assert sorted(rows_of([*samplers[0], *samplers[1]])) == list(range(LENGTH - 149))
    assert Loader(opened(path), 8, shuffle="chunks", window=5).state_dict()["window"] == 5


def test_a_window_from_the_cache_warns_once_when_sharded(path):
    sampler, _ = patches_on_two_ranks(path)
    with pytest.warns(DataWarning, match="window=30") as caught:
        rows_of([*sampler, *sampler])
    assert len(caught) == 1
    list(chunked(opened(path, 100), rank=0, world_size=2))  # all chunks fit


@pytest.mark.parametrize("steps", [0, 3])
def test_a_restored_window_is_quiet_for_as_long_as_it_holds(path, steps):
    before = patches_on_two_ranks(path, window=30)
    rows = [row for sampler in before for row in rows_of(islice(sampler, steps))]
    same, smaller = patches_on_two_ranks(path)
    for sampler in same, smaller:
        sampler.load_state_dict(before[0].state_dict())
        rows += rows_of(sampler)
    assert sorted(rows) == list(range(LENGTH - 149))
    list(same)
    with pytest.warns(DataWarning, match="window"):
        list(smaller)
