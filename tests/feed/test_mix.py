"""A mix gives each part its share of every batch, and repeats no row early."""

import json
import pickle
import tracemalloc
from itertools import islice

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastread

PARTS = st.lists(st.tuples(st.integers(1, 60), st.floats(0.01, 1)), min_size=1, max_size=6)


def mix_of(lengths, weights):
    """Its values are its row numbers."""
    firsts = np.cumsum([0, *lengths])
    return fastread.mix(list(map(np.arange, firsts[:-1], firsts[1:])), weights)


def counts(rows, lengths):
    return np.bincount(np.searchsorted(np.cumsum(lengths), rows, "right"), minlength=len(lengths))


def on_ranks(source, batch_size, ranks, state=None, **options):
    samplers = [
        fastread.Sampler(source, batch_size, seed=3, rank=rank, world_size=ranks, **options)
        for rank in range(ranks)
    ]
    for sampler in samplers if state else ():
        sampler.load_state_dict(json.loads(json.dumps(state)))
    return samplers


@given(PARTS, st.integers(2, 40), st.integers(1, 4), st.booleans())
def test_shares_hold_in_each_batch_and_rows_take_turns(parts, batch_size, ranks, shuffle):
    lengths, weights = zip(*parts, strict=True)
    shares = np.array(weights) / sum(weights)
    samplers = on_ranks(
        mix_of(lengths, weights), batch_size, ranks, shuffle=shuffle, num_samples=90
    )
    seen = np.zeros(sum(lengths), int)
    for _ in range(3):
        for step in zip(*samplers, strict=True):
            for rows in step:
                assert np.abs(counts(rows, lengths) - shares * len(rows)).max() < 2
                np.add.at(seen, rows, 1)
            assert all(np.ptp(part) <= 1 for part in np.split(seen, np.cumsum(lengths)[:-1]))
    assert seen.sum() == 270


def test_one_process_sees_a_whole_part_before_any_row_again():
    sampler = fastread.Sampler(mix_of([23, 200], [0.7, 0.3]), 16, seed=0)
    rows = np.concatenate([*sampler, *sampler])
    cycles = rows[rows < 23][: 13 * 23].reshape(13, 23)
    assert (np.sort(cycles) == np.arange(23)).all()
    assert len(np.unique(cycles, axis=0)) == 13


def test_many_small_parts_do_not_crowd_out_a_large_one():
    lengths = [1000] + [10] * 100
    for rows in fastread.Sampler(mix_of(lengths, [100] + [1] * 100), 64, drop_last=True):
        assert counts(rows, lengths)[0] == 32


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 3), (4, 1)])
def test_a_state_resumes_with_the_rows_left(before, after):
    source = mix_of([70, 500], [0.7, 0.3])
    samplers = on_ranks(source, 8, before)
    for sampler in samplers:
        sampler.set_epoch(2)
    passes = [iter(sampler) for sampler in samplers]
    assert all(len(list(islice(batches, 5))) == 5 for batches in passes)
    resumed = on_ranks(source, 8, after, samplers[0].state_dict())
    left, found = ([rows.tolist() for each in run for rows in each] for run in (passes, resumed))
    assert sorted(np.concatenate(found)) == sorted(np.concatenate(left))
    assert found == left or before != after


def test_the_order_never_changes():
    sampler = fastread.Sampler(mix_of([5000, 7, 30], [5, 2, 1]), 8, seed=1)
    sampler.set_epoch(1)
    assert next(iter(sampler)).tolist() == [2693, 5004, 3618, 4476, 5025, 2535, 5004, 946]


def test_a_state_under_other_weights_warns():
    state = fastread.Sampler(mix_of([5, 5], [1, 3]), 2).state_dict()
    fastread.Sampler(mix_of([5, 5], [0.25, 0.75]), 2).load_state_dict(state)
    for other in mix_of([5, 5], [3, 1]), mix_of([4, 6], [1, 3]):
        with pytest.warns(fastread.DataWarning, match="weights"):
            fastread.Sampler(other, 2).load_state_dict(state)


def test_memory_does_not_grow_with_the_rows(tmp_path):
    with h5py.File(tmp_path / "corpus.h5", "w") as file:
        file.create_dataset("tokens", (10**12,), "u2", chunks=(10**6,))
    blocks = fastread.open(tmp_path / "corpus.h5").reshape(-1, 1000)
    tracemalloc.start()
    batch = next(iter(fastread.Loader(fastread.mix([blocks, blocks], [7, 3]), 10)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert batch.shape == (10, 1000)
    assert peak < 4 << 20


@pytest.mark.parametrize(
    "view",
    [
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: x.astype("f4").reshape(-1, 1).lazy[:, 0],
        lambda x: fastread.Table({"x": x, "y": np.zeros(100)})[["y", "x"]],
        lambda x: fastread.stack([x, x], axis=1),
    ],
)
def test_views_of_the_same_rows_keep_the_weights(view):
    rows = next(iter(fastread.Sampler(view(mix_of([10, 90], [1, 1])), 10)))
    assert counts(rows, [10, 90]).tolist() == [5, 5]


@pytest.mark.parametrize(
    "view", [lambda x: x.subset(slice(None, None, -1)), lambda x: fastread.concat([x, x])]
)
def test_views_of_other_rows_warn(view):
    with pytest.warns(fastread.DataWarning, match="mix last"):
        fastread.Sampler(view(mix_of([10, 90], [1, 1])), 10)


def test_tables_and_mixes_are_parts_too():
    tables = [fastread.Table({"part": np.full(20, part)}) for part in range(4)]
    source = fastread.mix([fastread.mix(tables[:2], [1, 3]), *tables[2:]], [1, 0, 1])
    batch = next(iter(fastread.Loader(source, 16)))
    assert np.bincount(batch["part"]).tolist() == [2, 6, 0, 8]


@pytest.mark.parametrize(
    ("lengths", "weights", "message"),
    [
        ([3, 3], [1], "one weight for each"),
        ([3, 3], [1, -1], "not negative"),
        ([3, 3], [0, 0], "not all zero"),
        ([3, 0], [1, 1], "no rows"),
    ],
)
def test_bad_weights_are_refused(lengths, weights, message):
    with pytest.raises(ValueError, match=message):
        mix_of(lengths, weights)


@pytest.mark.parametrize("options", [{"shuffle": "chunks"}, {"weights": [1] * 6}])
def test_other_orders_are_refused(options):
    with pytest.raises(ValueError, match="mix"):
        fastread.Sampler(mix_of([3, 3], [1, 1]), 2, **options)
