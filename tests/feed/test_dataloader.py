"""`fastread.torch.DataLoader` in one process."""

import pickle
import threading
from itertools import islice

import numpy as np
import pytest

import fastread

torch = pytest.importorskip("torch")

from fastread.torch import DataLoader, Dataset, pinned  # noqa: E402
from fastread.torch.tensors import as_tensors  # noqa: E402


@pytest.fixture
def table(data_file):
    with fastread.open(data_file, ["x", "label", "big_endian", "names"]) as source:
        yield source


def lists(batches):
    return [batch.tolist() for batch in batches]


def test_it_has_the_order_and_the_states_of_a_loader(labels):
    ours, loader = DataLoader(labels, 8, True, seed=3), fastread.Loader(labels, 8, seed=3)
    assert isinstance(ours, torch.utils.data.DataLoader)
    assert (len(ours), len(iter(ours)), len(ours.dataset), len(ours.sampler)) == (13, 13, 100, 100)
    assert lists(ours) == lists(loader)
    assert lists(islice(ours, 3)) == lists(islice(loader, 3))
    assert ours.state_dict() == loader.state_dict()
    assert (ours.seed, ours.epoch, ours.stats().batches) == (3, 1, 16)


def test_torchs_seed_or_a_generator_reproduces_the_order(labels):
    def order(**options):
        return lists(DataLoader(labels, 50, True, **options))

    first, second = ([torch.manual_seed(0) and order(), order()] for _ in range(2))
    assert first == second
    assert first[0] != first[1]
    assert order(generator=torch.Generator().manual_seed(0)) == first[0]


def test_every_kind_of_column_becomes_tensors(table, columns):
    offsets = np.arange(101) // 2
    source = fastread.Table(
        {"inner": table, "ragged": fastread.RaggedArray(table["label"], offsets)}
    )
    batch = next(iter(DataLoader(source, 4)))
    assert lists(batch["ragged"]) == [[], [0], [], [1]]
    assert batch["inner"]["names"] == [b"row 0", b"row 1", b"row 2", b"row 3"]
    assert torch.equal(batch["inner"]["big_endian"], torch.from_numpy(columns["x"][:4]))


def test_a_mask_is_kept():
    masked = np.ma.masked_equal([4, 5, 6], 5)
    for loader in DataLoader(masked, 3), torch.utils.data.DataLoader(Dataset(masked), 3):
        [batch] = loader
        assert (batch["data"][::2].tolist(), batch["mask"].tolist()) == (
            [4, 6],
            [False, True, False],
        )


def test_a_batch_is_not_copied():
    class Kept:
        batch = np.arange(6)

        def __len__(self):
            return 6

        def take(self, indices):
            return self.batch

    assert next(iter(DataLoader(Kept(), 6))).data_ptr() == Kept.batch.ctypes.data


@pytest.mark.parametrize("dtype", ["uint8", "float32", "datetime64[s]"])
def test_slices_of_a_pinned_array_have_the_storage_that_torch_allocated(dtype):
    array = pinned((6, 4), dtype)
    array[...] = np.arange(24).reshape(6, 4)
    allocated = array.base.base.untyped_storage()
    ragged = as_tensors(fastread.Ragged(array, np.array([0, 2, 6])))
    for tensor in as_tensors(array)[2:], as_tensors(array[2:]), ragged[1]:
        assert tensor.untyped_storage()._cdata == allocated._cdata
        assert tensor.tolist() == np.arange(8, 24).reshape(4, 4).tolist()


def test_pin_memory_reads_into_torchs_own_allocations(table, monkeypatch):
    allocated, empty = [], torch.empty

    def noting(*arguments, pin_memory=False, **options):
        memory = empty(*arguments, **options)
        if pin_memory:
            allocated.append(memory.untyped_storage())
        return memory

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty", noting)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor)
    batches = list(DataLoader(table["x"], 30, pin_memory=True))
    assert [batch[1:].untyped_storage()._cdata for batch in batches] == [
        s._cdata for s in allocated
    ]
    assert np.array_equal(torch.cat(batches), table["x"][:])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_pinned_batch_is_not_reused_while_a_slice_is_being_copied(table):
    torch.cuda._sleep(1 << 30)  # holds the copies back while later batches are read
    loader = DataLoader(table["label"], 4, pin_memory=True)
    copies = [batch[1:].to("cuda", non_blocking=True) for batch in loader]
    assert torch.cat(copies).tolist() == [row for row in range(100) if row % 4]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_pin_memory_without_a_device_says_so(labels):
    with pytest.warns(UserWarning, match="no effect"):
        assert len(list(DataLoader(labels, 50, pin_memory=True))) == 2


def test_transforms_get_tensors_in_the_background_and_then_comes_collate_fn(labels):
    def doubled(batch, rng):
        assert threading.current_thread() is not threading.main_thread()
        assert isinstance(rng, np.random.Generator)
        return batch.mul(2).numpy()

    dataset = torch.utils.data.Subset(Dataset(labels, torch.neg), [5, 1, 7])
    loader = DataLoader(dataset=dataset, batch_size=2, transform=doubled, collate_fn=lists)
    assert list(loader) == [[-10, -2], [-14]]
    assert loader.dataset[2] == -14


def test_options_for_workers_start_none(labels):
    loader = DataLoader(labels, 50, num_workers=4, persistent_workers=True, prefetch_factor=3)
    assert (loader.num_workers, len(list(loader))) == (0, 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2, "sampler": [5, 3, 9]}, [[5, 3], [9]]),
        ({"batch_size": 2, "sampler": [5, 3, 9], "drop_last": True}, [[5, 3]]),
        ({"batch_sampler": [[5], [3, 9]]}, [[5], [3, 9]]),
        ({"batch_sampler": fastread.Sampler(3, 2, shuffle=False)}, [[0, 1], [2]]),
    ],
)
def test_given_samplers_decide_the_rows(labels, options, expected):
    assert lists(DataLoader(labels, **options)) == expected


def test_a_random_sampler_resumes_after_its_last_batch(labels):
    first, second = (
        DataLoader(labels, 50, sampler=torch.utils.data.RandomSampler(labels)) for _ in range(2)
    )
    list(islice(first, 2))  # as Lightning does, which never asks for a batch too many
    second.load_state_dict(first.state_dict())
    assert (second.epoch, len(list(second))) == (1, 2)


def test_a_pickled_loader_goes_on_with_the_next_epoch(labels):
    loader = DataLoader(labels, 8, True)
    list(loader)
    assert lists(pickle.loads(pickle.dumps(loader))) == lists(loader)


def test_a_launcher_without_a_group_warns_unless_told_to_shard(labels, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.warns(UserWarning, match="every row"):
        assert len(list(DataLoader(labels, 10))) == 10
    assert lists(DataLoader(labels, 50, distributed=True)) == [list(range(1, 100, 2))]
    with pytest.raises(ValueError, match="needs a seed"):
        list(DataLoader(labels, 50, True, distributed=True))


class Augmented(Dataset):
    def __getitem__(self, index):
        return super().__getitem__(index) + 1


def test_a_subclass_s_getitem_is_called_or_refused(labels):
    assert lists(torch.utils.data.DataLoader(Augmented(labels), 2))[0] == [1, 2]
    with pytest.raises(TypeError, match="bypass the __getitem__ of Augmented"):
        DataLoader(Augmented(labels), 2)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"worker_init_fn": print}, "can't honour worker_init_fn"),
        ({"multiprocessing_context": "spawn"}, "can't honour multiprocessing_context"),
        ({"pin_memory_device": "cuda:1"}, "can't honour pin_memory_device"),
        ({"batch_size": None}, "batch_size must be an integer"),
        ({"sampler": [1], "shuffle": True}, "mutually exclusive"),
        ({"sampler": [1], "num_samples": 3}, "num_samples can't be given"),
        ({"sampler": fastread.Sampler(3, 2)}, "as batch_sampler"),
        ({"shuffle": "rows"}, "shuffle must be"),
        ({"timeout": -1}, "timeout"),
        ({"collate_fn": 3}, "must be callable"),
        ({"workers": 2}, "no option 'workers'"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(labels, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        DataLoader(labels, **options)
