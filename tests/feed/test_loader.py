import gc
import inspect
import json
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from concurrent.futures import Future
from functools import partial
from itertools import islice

import h5py
import numpy as np
import pytest
from waiting import PATIENCE, eventually, loader_threads

import fastread
from fastread import Loader, Sampler


class Numbers:
    """A user's own source, whose rows are their indices."""

    def __init__(self, length=100, before_take=lambda indices: None):
        self.length, self.before_take, self.taken = length, before_take, []

    def __len__(self):
        return self.length

    def take(self, indices):
        self.before_take(indices)
        self.taken.append(indices.tolist())
        return indices.copy()


class SubmittingNumbers(Numbers):
    def submit(self, indices):
        future = Future()
        future.set_result(self.take(indices))
        return future


@pytest.fixture(params=["native", "take", "submit", "ndarray"])
def numbers(request, labels):
    """Each kind of source, with the rows 0 to 99."""
    kinds = {"take": Numbers(), "submit": SubmittingNumbers(), "ndarray": np.arange(100)}
    return kinds.get(request.param, labels)


def lists(batches):
    return [batch.tolist() for batch in batches]


class TestBatches:
    @pytest.mark.parametrize("prefetch", [0, 1, 3, 50])
    @pytest.mark.parametrize("transform", [None, np.copy])
    def test_they_come_in_the_samplers_order_epoch_after_epoch(self, numbers, prefetch, transform):
        loader = Loader(numbers, 8, prefetch=prefetch, transform=transform)
        sampler = Sampler(100, 8, seed=loader.seed)
        assert [lists(loader), lists(loader)] == [lists(sampler), lists(sampler)]
        assert (len(loader), loader.epoch) == (13, 2)

    def test_a_table_comes_with_its_indices(self, data_file, columns, io):
        table = fastread.open(data_file, ["x", "label"], engine=fastread.Engine(io=io))
        batches = list(Loader(table, 32, with_indices=True, drop_last=True))
        assert len(batches) == 3
        for indices, batch in batches:
            np.testing.assert_equal(batch, {name: rows[indices] for name, rows in columns.items()})

    def test_an_array_as_a_source_is_not_flattened(self, columns):
        np.testing.assert_equal(list(Loader(columns["x"], 100, shuffle=False)), [columns["x"]])

    def test_an_unused_iterator_uses_up_no_epoch_and_reads_nothing(self, labels):
        loader = Loader(labels, 8, seed=1)
        iter(loader)
        assert labels.stats().rows == 0
        assert lists(loader) == lists(Sampler(100, 8, seed=1))

    def test_an_empty_source_yields_nothing(self):
        assert list(Loader(Numbers(0), 8)) == []

    def test_any_iterable_of_batches_is_a_sampler(self, numbers):
        def reusing_its_buffer():
            buffer = np.empty(2, np.int32)
            for row in range(5):
                buffer[:] = row
                yield buffer

        assert lists(Loader(numbers, sampler=[[3, 1], (), range(2)])) == [[3, 1], [], [0, 1]]
        assert lists(Loader(numbers, sampler=reusing_its_buffer())) == [[n, n] for n in range(5)]

    def test_a_subclass_of_sampler_keeps_its_own_batches(self, labels):
        class Backwards(Sampler):
            def __iter__(self):
                return (indices[::-1] for indices in super().__iter__())

        assert lists(Loader(labels, sampler=Backwards(3, 3, shuffle=False))) == [[2, 1, 0]]

    def test_a_generator_that_is_used_up_draws_a_warning(self, labels):
        loader = Loader(labels, sampler=([row] for row in range(3)))
        assert lists(loader) == [[0], [1], [2]]
        with pytest.warns(UserWarning, match="used up"):
            assert lists(loader) == []

    def test_a_slow_sampler_is_no_timeout(self, labels):
        def sampler():
            time.sleep(1.1)
            yield [7]

        def slow(batch):
            time.sleep(0.01)
            return batch

        assert lists(Loader(labels, sampler=sampler(), transform=slow, timeout=1)) == [[7]]


class TestPrefetch:
    @pytest.mark.parametrize("prefetch", [0, 1, 4])
    @pytest.mark.parametrize("transform", [None, np.copy])
    def test_exactly_that_many_are_in_flight(self, labels, prefetch, transform):
        for count, _ in enumerate(Loader(labels, 10, prefetch=prefetch, transform=transform), 1):
            asked = 10 * min(count + prefetch, 10)
            eventually(lambda asked=asked: labels.stats().rows >= asked)
            time.sleep(0.002)
            assert labels.stats().rows == asked

    def test_an_own_source_is_read_ahead_in_order_and_by_one_thread_at_a_time(self):
        inside = threading.Lock()

        def alone(indices):
            assert inside.acquire(blocking=False)
            time.sleep(0.001)
            inside.release()

        source = Numbers(before_take=alone)
        batches = iter(Loader(source, 10, prefetch=4))
        first = next(batches)
        eventually(lambda: len(source.taken) == 5)
        assert lists([first, *batches]) == source.taken

    @pytest.mark.parametrize("fails_first", [True, False])
    def test_an_error_that_is_never_delivered_keeps_no_batch(self, numbers, fails_first):
        batches, left = [], threading.Event()

        def fail_at_one(batch):
            if batch[0]:
                batches.append(weakref.ref(batch))
                if not fails_first:
                    left.wait(PATIENCE)
                raise ValueError

        iterator = iter(Loader(numbers, sampler=[[0], [1]], transform=fail_at_one))
        gc.disable()
        try:
            next(iterator)
            eventually(lambda: batches)
            del iterator
            left.set()
            eventually(lambda: batches[0]() is None)
        finally:
            gc.enable()

    @pytest.mark.parametrize("transform", [None, np.asarray])
    def test_leaving_early_leaks_no_thread_and_no_buffer(self, numbers, transform, monkeypatch):
        monkeypatch.setattr("fastread.runtime.threads._IDLE_SECONDS", 0.01)
        buffers = []

        def allocator(shape, dtype):
            array = np.empty(shape, dtype)
            buffers.append(weakref.ref(array))
            return array

        loader = Loader(numbers, 10, prefetch=4, transform=transform, allocator=allocator)
        gc.disable()
        try:
            for _ in range(3):
                next(iter(loader))
            eventually(lambda: not loader_threads())
            # The core lets go of an abandoned read's buffers at its next submission.
            eventually(
                lambda: (
                    len(numbers.take(np.arange(1))) and not any(b() is not None for b in buffers)
                )
            )
        finally:
            gc.enable()
        assert len(buffers) >= 3

    @pytest.mark.parametrize("stuck", ["source = Stuck()", "transform = Stuck().take"])
    def test_a_stuck_thread_does_not_hold_up_exit(self, stuck):
        program = f"""
            import threading, numpy, fastread
            entered = threading.Event()
            class Stuck:
                def __len__(self):
                    return 9
                def take(self, indices):
                    if indices[0]:
                        entered.set()
                        threading.Event().wait()
            source, transform = numpy.arange(9), None
            {stuck}
            batches = iter(fastread.Loader(source, 1, shuffle=False, transform=transform))
            next(batches)
            entered.wait()
        """
        subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=60)


class TestTransform:
    def test_a_generator_that_the_user_has_bound_is_kept(self, labels):
        own = np.random.default_rng(0)
        transform = partial(lambda batch, rng: rng, rng=own)
        assert next(iter(Loader(labels, 10, transform=transform))) is own

    def test_several_run_at_once_in_the_background_and_keep_their_order(self, numbers):
        together = threading.Barrier(3, timeout=PATIENCE)

        def transform(batch):
            assert threading.current_thread() is not threading.main_thread()
            together.wait()
            time.sleep((90 - batch[0]) / 20_000)
            return -batch

        loader = Loader(numbers, 10, shuffle=False, num_samples=90, prefetch=3, transform=transform)
        assert np.concatenate(list(loader)).tolist() == [-row for row in range(90)]

    def test_rng_differs_by_seed_epoch_position_and_rank_alone(self, numbers):
        def draws(**options):
            loader = Loader(numbers, 10, transform=lambda batch, *, rng: rng.random(), **options)
            return [*loader, *loader]

        assert draws(seed=1, prefetch=1) == draws(seed=1, prefetch=5)
        ranks = [draws(seed=1, rank=rank, world_size=2) for rank in range(2)]
        assert len({*ranks[0], *ranks[1], *draws(seed=2)}) == 40

    @pytest.mark.parametrize("batching", [{"batch_size": 10}, {"sampler": [[0]] * 10}])
    def test_a_resumed_run_augments_alike(self, labels, batching):
        def make():
            return Loader(labels, transform=lambda batch, rng: batch + rng.random(), **batching)

        loader, resumed = make(), make()
        list(loader)
        batches = iter(loader)
        list(islice(batches, 3))
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert lists([*resumed, *resumed]) == lists([*batches, *loader])

    def test_it_may_return_none_or_have_no_signature(self, labels):
        assert list(Loader(labels, 50, transform=lambda batch: None)) == [None, None]
        assert list(Loader(labels, 50, shuffle=False, transform=max)) == [49, 99]


class TestAllocator:
    def test_every_batch_lies_in_a_buffer_of_its_own(self, numbers):
        buffers = []

        def allocator(shape, dtype):
            buffers.append(np.empty(shape, dtype))
            return buffers[-1]

        batches = list(Loader(numbers, 30, shuffle=False, allocator=allocator))
        assert np.concatenate(batches).tolist() == list(range(100))
        assert sorted(map(id, batches)) == sorted(map(id, buffers))

    def test_a_wrong_buffer_is_refused(self, numbers):
        with pytest.raises(ValueError, match="allocator's array has dtype float64"):
            list(Loader(numbers, 30, allocator=lambda shape, dtype: np.empty(shape)))


class TestErrors:
    @staticmethod
    def assert_fails_at_the_third_of_five(loader, error):
        batches = iter(loader)
        assert lists(islice(batches, 2)) == [[0], [1]]
        with pytest.raises(error):
            next(batches)
        assert loader.state_dict()["position"] == 2
        assert lists(batches) == [[3], [4]]

    @pytest.mark.parametrize("transform", [None, np.copy])
    def test_a_bad_index(self, labels, transform):
        loader = Loader(
            labels, sampler=[[0], [1], [100], [3], [4]], prefetch=4, transform=transform
        )
        self.assert_fails_at_the_third_of_five(loader, IndexError)

    @pytest.mark.parametrize("transform", [None, np.copy])
    def test_a_damaged_chunk(self, tmp_path, transform):
        with h5py.File(tmp_path / "damaged.h5", "w") as file:
            rows = file.create_dataset("x", data=np.arange(5), chunks=(1,), compression="gzip")
            rows.id.write_direct_chunk((2,), b"no zlib stream")
        source = fastread.open(tmp_path / "damaged.h5")
        loader = Loader(source, 1, shuffle=False, prefetch=4, transform=transform)
        self.assert_fails_at_the_third_of_five(loader, fastread.CorruptDataError)

    @pytest.mark.parametrize(("raised", "seen"), [(KeyError,) * 2, (StopIteration, RuntimeError)])
    @pytest.mark.parametrize("kind", [Numbers, SubmittingNumbers])
    def test_an_own_source_or_a_transform(self, labels, kind, raised, seen):
        def refuse_two(batch):
            if batch[0] == 2:
                raise raised
            return batch

        options = {"batch_size": 1, "shuffle": False, "num_samples": 5, "prefetch": 4}
        self.assert_fails_at_the_third_of_five(Loader(kind(5, refuse_two), **options), seen)
        self.assert_fails_at_the_third_of_five(
            Loader(labels, transform=refuse_two, **options), seen
        )

    def test_a_failing_sampler_comes_after_its_good_batches(self, labels):
        batches = iter(Loader(labels, sampler=[[0], [1], 2], prefetch=4))
        assert lists(islice(batches, 2)) == [[0], [1]]
        with pytest.raises(TypeError, match="batches of integer indices, not 2"):
            next(batches)

    @pytest.mark.parametrize(
        ("options", "error", "complaint"),
        [
            ({}, TypeError, "batch_size or a sampler"),
            ({"batch_size": 2, "sampler": []}, TypeError, "batch_size can't be given"),
            ({"sampler": [], "shuffle": True}, TypeError, "shuffle can't be given"),
            ({"sampler": 3}, TypeError, "iterable of index batches"),
            ({"batch_size": 2, "prefetch": -1}, ValueError, "prefetch"),
            ({"batch_size": 2, "timeout": 0}, ValueError, "timeout"),
            ({"batch_size": 2, "transform": 1}, TypeError, "transform must be callable"),
            ({"batch_size": 2, "num_workers": 4}, TypeError, "'num_workers': it needs no workers"),
            ({"batch_size": 2, "shufle": True}, TypeError, "Loader has no option 'shufle'"),
            ({"batch_size": 2, "drop_last": "False"}, TypeError, "drop_last must be True or False"),
            ({"batch_size": 2, "source": "x.npy"}, TypeError, "fastread.open makes one"),
        ],
    )
    def test_bad_arguments_fail_at_once(self, options, error, complaint):
        with pytest.raises(error, match=complaint):
            Loader(**{"source": Numbers(), **options})


def test_its_signature_has_every_option_of_the_sampler():
    _, _, *options = inspect.signature(Sampler).parameters.values()
    ours = inspect.signature(Loader).parameters
    assert [ours[option.name] for option in options] == options
    assert all(each.kind != each.VAR_KEYWORD for each in ours.values())


class TestState:
    @pytest.mark.parametrize("delivered", [0, 1, 9, 10])
    def test_it_counts_only_delivered_batches(self, numbers, delivered):
        loader, resumed = Loader(numbers, 10, prefetch=4), Loader(numbers, 7)
        rows = [row for batch in islice(loader, delivered) for row in batch]
        resumed.load_state_dict(loader.state_dict())
        resumed.set_epoch(0)
        rows += [row for batch in resumed for row in batch]
        assert rows == next(iter(Sampler(100, 100, seed=loader.seed))).tolist()

    def test_a_given_sampler_shares_the_true_count(self, labels):
        sampler = Sampler(labels, 10)
        next(iter(Loader(labels, sampler=sampler, prefetch=4)))
        assert sampler.state_dict()["position"] == 10

    def test_given_batches_resume_twice_without_being_read_again(self):
        source, given = Numbers(), [[row] for row in range(6)]
        state = Loader(source, sampler=given, seed=3).state_dict()
        for _ in range(2):
            loader = Loader(source, sampler=given, prefetch=0)
            loader.load_state_dict(state)
            assert loader.state_dict() == state
            list(islice(loader, 2))
            state = loader.state_dict()
        assert source.taken == given[:4]
        pinned = {"version": 1, "seed": 3, "epoch": 0, "position": 4, "length": 100}
        assert state == pinned | {"order": "given", "checksum": 2432700938}

    def test_given_batches_that_have_changed_are_refused(self, labels):
        loader, resumed = Loader(labels, sampler=[[0], [1]]), Loader(labels, sampler=[[1], [0]])
        next(iter(loader))
        resumed.load_state_dict(loader.state_dict())
        with pytest.raises(ValueError, match="not those of the saved run"):
            list(resumed)


class TestStats:
    def test_before_any_batch_they_are_zero(self, labels):
        stats = Loader(labels, 10).stats()
        assert (stats.batches, stats.wait_seconds, stats.wait_p99) == (0, 0, 0)

    def test_a_slow_consumer_is_the_limit(self, labels):
        loader = Loader(labels, 50)
        for _ in loader:
            time.sleep(0.3)
        stats = loader.stats()
        assert (stats.limit, stats.batches, stats.rows) == ("consumer", 2, 100)
        assert stats.consumer_seconds >= 0.6
        assert "limit   consumer" in str(stats)

    def test_a_slow_transform_is_the_limit(self, labels):
        loader = Loader(labels, 25, prefetch=1, transform=lambda batch: time.sleep(0.05))
        list(loader)
        stats = loader.stats()
        assert stats.limit == "transform"
        assert stats.transform_seconds >= 0.2
        assert 0 < stats.wait_p50 <= stats.wait_p99 <= stats.wait_seconds

    def test_a_slow_source_is_the_limit(self):
        loader = Loader(Numbers(before_take=lambda _: time.sleep(0.05)), 25, transform=np.copy)
        list(loader)
        assert loader.stats().limit == "storage"

    @pytest.mark.parametrize("kind", ["native", "ndarray"])
    def test_python_is_the_limit_of_tiny_batches(self, labels, kind):
        loader = Loader(labels if kind == "native" else np.arange(100), 1, num_samples=3000)
        list(loader)
        assert "limit   python" in str(loader.stats())

    def test_a_slow_sampler_is_not_storage(self, labels):
        loader = Loader(labels, sampler=(time.sleep(0.03) or [row] for row in range(5)))
        list(loader)
        assert loader.stats().limit == "python"

    def test_decoding_by_the_fallback_is_the_limit(self, tmp_path):
        values = np.random.default_rng(0).integers(99, size=(2000, 500))
        with h5py.File(tmp_path / "scaled.h5", "w") as file:
            file.create_dataset("x", data=values, chunks=(500, 500), scaleoffset=0)
        with pytest.warns(fastread.FallbackWarning):
            source = fastread.open(tmp_path / "scaled.h5")
        loader = Loader(source, 200)
        list(loader)
        assert loader.stats().limit == "decoding"
        assert source.fallback_reason in str(loader.stats())

    def test_large_compressed_chunks_are_the_limit(self, tmp_path):
        values = np.random.default_rng(0).integers(4, size=(4000, 1000), dtype=np.uint8)
        with h5py.File(tmp_path / "packed.h5", "w") as file:
            file.create_dataset("x", data=values, chunks=(1000, 1000), compression=1)
        source = fastread.open(tmp_path / "packed.h5", engine=fastread.Engine(cache_bytes=0))
        loader = Loader(source, 200)
        list(loader)
        assert loader.stats().limit == "decoding"


def test_an_image_folders_augmentation_follows_the_loaders_seed(tmp_path):
    image = pytest.importorskip("PIL.Image")
    for name in "abcd":
        image.new("L", (2, 2)).save(tmp_path / f"{name}.png")

    def noise(picture, rng):
        return image.fromarray(rng.integers(256, size=(2, 2), dtype=np.uint8))

    images = fastread.open_images(tmp_path, size=(2, 2), mode="L", transform=noise)["image"]
    first, again, other = (lists(Loader(images, 2, shuffle=False, seed=s)) for s in (1, 1, 2))
    assert first == again != other
    assert first[0] != first[1]
