import json
import pickle
import random
import tracemalloc
import warnings
from itertools import islice

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fastread import DataWarning, Sampler


def rows_of(batches):
    return [row for batch in batches for row in batch.tolist()]


def ranks_of(length, batch_size, world_size, **options):
    options.setdefault("seed", 1)
    return [
        Sampler(length, batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


def saved(sampler, **options):
    return json.loads(json.dumps(sampler.state_dict(**options)))


def restored(state, *arguments, **options):
    sampler = Sampler(*arguments, **options)
    sampler.load_state_dict(state)
    return sampler


class TestOrder:
    @pytest.mark.parametrize("length", [0, 1, 2, 7, 4096, 4097, 8192, 20_011])
    def test_an_epoch_has_each_row_once(self, length):
        sampler = Sampler(length, 100)
        batches = list(sampler)
        assert sorted(rows_of(batches)) == list(range(length))
        assert len(batches) == len(sampler)
        assert all(batch.dtype == np.int64 for batch in batches)
        assert all(len(batch) == 100 for batch in batches[:-1])

    def test_without_shuffle_rows_come_in_order(self):
        assert [b.tolist() for b in Sampler([7, 7, 7, 7], 3, shuffle=False)] == [
            [0, 1, 2],
            [3],
        ]

    def test_global_seeds_do_not_repeat_the_order_but_its_own_does(self):
        def run():
            random.seed(0)
            np.random.seed(0)
            sampler = Sampler(1000, 10)
            return sampler.seed, rows_of(sampler)

        (seed, first), (_, second) = run(), run()
        assert first != second
        assert rows_of(Sampler(1000, 10, seed=seed)) == first

    def test_the_order_does_not_depend_on_batch_size_or_world_size(self):
        whole = rows_of(Sampler(30_000, 7, seed=1))
        assert rows_of(Sampler(30_000, 10_000, seed=1)) == whole
        for rank, sampler in enumerate(ranks_of(30_000, 64, 7)):
            assert rows_of(sampler) == whole[rank::7]

    @pytest.mark.parametrize(
        ("length", "options", "expected"),
        [
            (10, {}, [9, 4, 2, 6, 7, 1]),
            (4096, {}, [294, 1980, 2587, 514, 1851, 3226]),
            (4097, {}, [1442, 1754, 1963, 632, 3246, 3261]),
            (
                10**12,
                {},
                [
                    797172324402,
                    152940900047,
                    191918966506,
                    870201385741,
                    885367287809,
                    404157632225,
                ],
            ),
            (3, {"num_samples": 6}, [2, 1, 0, 0, 1, 2]),
            (4, {"weights": [1, 2, 3, 4], "num_samples": 6}, [1, 3, 2, 3, 3, 2]),
        ],
    )
    def test_the_order_is_pinned_because_checkpoints_refer_to_it(self, length, options, expected):
        sampler = Sampler(length, 6, seed=2024, **options)
        sampler.set_epoch(3)
        assert next(iter(sampler)).tolist() == expected

    @pytest.mark.parametrize("length", [10**12, 2**62 - 1, 2**62])
    def test_a_huge_length_starts_and_resumes_in_constant_memory(self, length):
        tracemalloc.start()
        sampler = Sampler(length, 256, seed=0)
        first = next(iter(sampler))
        sampler.load_state_dict(sampler.state_dict() | {"position": length - 300})
        rows = np.concatenate([first, *iter(sampler)])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2 << 20
        assert len(np.unique(rows)) == 556
        assert 0 <= rows.min() < length // 20
        assert length - length // 20 < rows.max() < length

    def test_changing_a_batch_changes_no_other(self):
        seen = []
        for batch in Sampler(100, 10, seed=0):
            seen += batch.tolist()
            batch[:] = 0
        assert seen == rows_of(Sampler(100, 10, seed=0))

    def test_num_samples_shortens_an_epoch_to_fresh_distinct_rows(self):
        sampler = Sampler(1000, 32, num_samples=100, seed=0)
        first, second = rows_of(sampler), rows_of(sampler)
        assert len(set(first)) == len(first) == 100
        assert set(first) != set(second)

    def test_num_samples_beyond_the_length_runs_new_laps(self):
        rows = rows_of(Sampler(50, 16, num_samples=120, seed=0))
        assert sorted(rows[:50]) == sorted(rows[50:100]) == list(range(50))
        assert rows[:50] != rows[50:100]
        assert len(set(rows[100:])) == 20
        assert rows_of(Sampler(3, 2, num_samples=5, shuffle=False)) == [0, 1, 2, 0, 1]


class TestEpochs:
    @staticmethod
    def epoch(number):
        sampler = Sampler(100, 10, seed=5)
        sampler.set_epoch(number)
        return rows_of(sampler)

    def test_each_pass_is_the_next_epoch(self):
        sampler = Sampler(100, 10, seed=5)
        assert [rows_of(sampler) for _ in range(3)] == [self.epoch(n) for n in range(3)]
        assert self.epoch(0) != self.epoch(1)
        assert sampler.epoch == 3

    def test_a_pass_left_early_uses_up_its_epoch(self):
        sampler = Sampler(100, 10, seed=5)
        next(iter(sampler))
        assert rows_of(sampler) == self.epoch(1)

    def test_an_unused_iterator_uses_up_none(self):
        sampler = Sampler(100, 10, seed=5)
        iter(sampler), iter(sampler)
        assert rows_of(sampler) == self.epoch(0)

    def test_set_epoch_undoes_a_peek(self):
        sampler = Sampler(100, 10, seed=5)
        next(iter(sampler))
        sampler.set_epoch(0)
        assert rows_of(sampler) == self.epoch(0)

    def test_two_open_passes_do_not_disturb_each_other(self):
        sampler = Sampler(100, 10, seed=5)
        first, second = zip(*zip(sampler, sampler, strict=True), strict=True)
        assert (rows_of(first), rows_of(second)) == (self.epoch(0), self.epoch(1))

    @pytest.mark.parametrize("peeks", [0, 1, 2])
    def test_setting_the_restored_epoch_keeps_its_position(self, peeks):
        state = Sampler(100, 10, seed=5).state_dict() | {"epoch": 2, "position": 30}
        sampler = restored(state, 100, 10)
        for _ in range(peeks):
            next(iter(sampler))
        sampler.set_epoch(2)
        assert rows_of(sampler) == self.epoch(2)[30:]
        sampler.set_epoch(2)
        assert rows_of(sampler) == self.epoch(2)

    def test_setting_another_epoch_starts_it_whole(self):
        sampler = restored(Sampler(100, 10, seed=5).state_dict() | {"position": 30}, 100, 10)
        sampler.set_epoch(1)
        assert rows_of(sampler) == self.epoch(1)

    def test_a_pickled_sampler_goes_on_alike(self):
        sampler = Sampler(100, 10)
        next(iter(sampler))
        assert rows_of(pickle.loads(pickle.dumps(sampler))) == rows_of(sampler)


class TestSharding:
    @given(st.integers(1, 200), st.integers(2, 9), st.integers(1, 7))
    def test_ranks_get_equally_many_batches_and_each_row_once(self, length, size, world_size):
        assume(length >= world_size)
        samplers = ranks_of(length, size, world_size)
        shares = [list(sampler) for sampler in samplers]
        assert {len(share) for share in shares} == {len(sampler) for sampler in samplers}
        assert {len(share) for share in shares} == {-(-length // (size * world_size))}
        assert all(1 <= len(batch) <= size for share in shares for batch in share)
        assert all(len(batch) == size for share in shares for batch in share[:-2])
        assert sorted(row for share in shares for row in rows_of(share)) == list(range(length))

    @given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 7))
    def test_drop_last_gives_only_full_batches(self, length, size, world_size):
        steps = length // (size * world_size)
        with warnings.catch_warnings(record=True, action="always") as caught:
            shares = [list(s) for s in ranks_of(length, size, world_size, drop_last=True)]
        said = [w for w in caught if w.category is DataWarning and "drop_last" in str(w.message)]
        assert len(said) == (world_size if length and not steps else 0)
        assert [[len(batch) for batch in share] for share in shares] == [
            [size] * steps
        ] * world_size
        assert len({row for share in shares for row in rows_of(share)}) == steps * size * world_size

    @given(st.integers(0, 200), st.integers(1, 9), st.integers(1, 7))
    def test_uneven_ranks_get_each_row_once(self, length, size, world_size):
        samplers = ranks_of(length, size, world_size, even=False)
        shares = [list(sampler) for sampler in samplers]
        assert [len(share) for share in shares] == [len(sampler) for sampler in samplers]
        assert all(1 <= len(batch) <= size for share in shares for batch in share)
        assert sorted(row for share in shares for row in rows_of(share)) == list(range(length))

    @pytest.mark.parametrize(("length", "size"), [(10, 1), (2, 8)])
    def test_impossible_equal_counts_name_the_ways_out(self, length, size):
        with pytest.raises(ValueError, match=r"drop_last=True.*even=False"):
            ranks_of(length, size, 3)

    def test_batches_of_one_are_fine_when_they_divide(self):
        assert [len(list(sampler)) for sampler in ranks_of(9, 1, 3)] == [3, 3, 3]

    @pytest.mark.parametrize("options", [{}, {"weights": np.ones(10)}])
    def test_sharded_shuffling_needs_a_seed(self, options):
        with pytest.raises(ValueError, match="needs a seed"):
            Sampler(10, 2, rank=0, world_size=2, **options)

    def test_unshuffled_ranks_need_no_seed_to_agree(self):
        first, second = ranks_of(10, 2, 2, shuffle=False, seed=None)
        assert first.state_dict() == second.state_dict()

    def test_distributed_reads_the_environment(self, monkeypatch):
        monkeypatch.setenv("RANK", "2")
        monkeypatch.setenv("WORLD_SIZE", "3")
        assert rows_of(Sampler(9, 2, shuffle=False, distributed=True)) == [2, 5, 8]

    def test_distributed_without_a_launcher_is_an_error(self, monkeypatch):
        monkeypatch.delenv("RANK", raising=False)
        with pytest.raises(ValueError, match="RANK and WORLD_SIZE"):
            Sampler(9, 2, seed=0, distributed=True)

    def test_saying_nothing_under_a_launcher_warns_at_the_users_line(self, monkeypatch):
        monkeypatch.setenv("WORLD_SIZE", "4")
        with pytest.warns(UserWarning, match="WORLD_SIZE is 4") as caught:
            assert len(rows_of(Sampler(9, 2))) == 9
        assert caught[0].filename == __file__
        with warnings.catch_warnings(action="error"):
            Sampler(9, 2, distributed=False)
            Sampler(9, 2, rank=0, world_size=1)


class TestState:
    def test_its_format_is_pinned(self):
        sampler = Sampler(np.int64(100), np.int32(8), seed=np.uint8(7), rank=1, world_size=2)
        next(iter(sampler))
        assert saved(sampler) == {
            "version": 1,
            "seed": 7,
            "epoch": 0,
            "position": 16,
            "length": 100,
            "num_samples": 100,
            "order": "shuffled",
        }

    @given(st.integers(7, 150), st.booleans(), st.data())
    def test_resuming_under_other_sizes_yields_just_the_rest(self, length, weighted, data):
        options = {"weights": np.arange(length)} if weighted else {}
        state, delivered = Sampler(length, 2, seed=1, **options).state_dict(), []
        for last_run in (False, False, True):
            size, world_size = data.draw(st.integers(2, 9)), data.draw(st.integers(1, 7))
            assume(not 0 < length - state["position"] < world_size)
            samplers = ranks_of(length, size, world_size, seed=99, **options)
            steps = None if last_run else data.draw(st.integers(0, 6))
            for sampler in samplers:
                sampler.load_state_dict(state)
                delivered += rows_of(islice(sampler, steps))
            state = saved(samplers[0])
            assert all(sampler.state_dict() == state for sampler in samplers)
            if state["epoch"]:
                break
        assert sorted(delivered) == sorted(rows_of(Sampler(length, 2, seed=1, **options)))

    @pytest.mark.parametrize("steps", range(5))
    def test_a_resumed_run_is_the_uninterrupted_one(self, steps):
        whole, sampler = Sampler(19, 3, seed=3, rank=1, world_size=2), ranks_of(19, 3, 2, seed=3)[1]
        batches = list(islice(sampler, steps))
        sampler = restored(saved(sampler), 19, 3, seed=0, rank=1, world_size=2)
        batches += [*sampler, *sampler]
        assert [b.tolist() for b in batches] == [b.tolist() for b in [*whole, *whole]]

    def test_after_a_whole_pass_comes_the_next_epoch(self):
        sampler = Sampler(20, 8)
        list(sampler)
        assert rows_of(restored(saved(sampler), 20, 8)) == rows_of(sampler)

    def test_fewer_rows_than_ranks_are_skipped_with_a_warning(self):
        state = Sampler(10, 4, seed=1).state_dict() | {"position": 8}
        for sampler in ranks_of(10, 4, 3):
            with pytest.warns(UserWarning, match="last 2 rows"):
                sampler.load_state_dict(state)
            assert list(sampler) == []
            assert (sampler.epoch, len(list(sampler))) == (1, 1)

    def test_uneven_ranks_skip_nothing(self):
        state = Sampler(10, 4, seed=1).state_dict() | {"position": 8}
        options = {"seed": 1, "world_size": 3, "even": False}
        assert [len(rows_of(restored(state, 10, 4, rank=r, **options))) for r in range(3)] == [
            1,
            1,
            0,
        ]

    @pytest.mark.parametrize("ahead", [5, None])
    def test_batches_consumed_undoes_running_ahead(self, ahead):
        sampler = Sampler(100, 10)
        rows = rows_of(Sampler(100, 10, seed=sampler.seed))
        list(islice(sampler, ahead))
        assert rows_of(restored(saved(sampler, batches_consumed=3), 100, 10)) == rows[30:]

    def test_more_cannot_be_consumed_than_was_yielded(self):
        sampler = Sampler(100, 10)
        next(iter(sampler))
        with pytest.raises(ValueError, match="yielded only 1"):
            sampler.state_dict(batches_consumed=2)

    @pytest.mark.parametrize(
        ("change", "complaint"),
        [
            ({"length": 99}, "length 99, but here it is 100"),
            ({"num_samples": 50}, "num_samples 50"),
            ({"order": "sequential"}, "order 'sequential'"),
            ({"version": 2}, "format version 2"),
            ({"position": 101}, "beyond"),
            ({"epoch": -1}, "at least 0"),
        ],
    )
    def test_a_foreign_state_is_refused_and_changes_nothing(self, change, complaint):
        sampler = Sampler(100, 10, seed=1)
        before = sampler.state_dict()
        with pytest.raises(ValueError, match=complaint):
            sampler.load_state_dict(before | {"seed": 2} | change)
        assert sampler.state_dict() == before

    def test_other_weights_warn_but_scaled_or_unrecorded_ones_do_not(self):
        state = saved(Sampler(4, 2, weights=[1, 1, 1, 7]))
        restored(state, 4, 2, weights=[0.1, 0.1, 0.1, 0.7])
        with pytest.warns(DataWarning, match="other weights"):
            restored(state, 4, 2, weights=[7, 1, 1, 1])
        del state["weights_checksum"]
        restored(state, 4, 2, weights=[7, 1, 1, 1])

    def test_a_whole_checkpoint_is_no_state(self):
        with pytest.raises(ValueError, match=r"no 'version', only \['model'\]"):
            Sampler(100, 10).load_state_dict({"model": {}})


@pytest.mark.parametrize(
    ("arguments", "options", "error", "complaint"),
    [
        ((10, 0), {}, ValueError, "batch_size must be at least 1, not 0"),
        ((10, 2.0), {}, TypeError, "batch_size must be an integer"),
        ((-1, 2), {}, ValueError, "length must be at least 0"),
        ((2**62 + 1, 2), {}, ValueError, "length must be at most"),
        (("x.npy", 2), {}, TypeError, "open it first"),
        ((10, 2), {"seed": -1}, ValueError, "seed"),
        ((10, 2), {"shuffle": "rows"}, ValueError, "shuffle must be"),
        ((10, 2), {"shuffle": "chunks"}, TypeError, "the source itself"),
        ((10, 2), {"window": 4}, ValueError, "window goes with"),
        (([0], 2), {"shuffle": "chunks", "window": 0}, ValueError, "window must be at least 1"),
        ((0, 2), {"num_samples": 1}, ValueError, "empty source"),
        ((10, 2), {"rank": 0}, ValueError, "both rank and world_size"),
        ((10, 2), {"rank": 2, "world_size": 2}, ValueError, "below world_size 2"),
        ((10, 2), {"rank": 0, "world_size": 2, "distributed": False}, ValueError, "contradicts"),
        ((3, 2), {"weights": [1, 1]}, ValueError, r"shape \(3,\)"),
        ((3, 2), {"weights": [1, -1, 1]}, ValueError, "row 1 has -1"),
        ((3, 2), {"weights": [1, 1, np.nan]}, ValueError, "row 2 has nan"),
        ((3, 2), {"weights": [0, 0, 0]}, ValueError, "all be zero"),
        ((3, 2), {"weights": [1, 1, 1], "shuffle": False}, ValueError, "shuffle=False"),
    ],
)
def test_bad_arguments_fail_at_once(arguments, options, error, complaint):
    with pytest.raises(error, match=complaint):
        Sampler(*arguments, **options)
