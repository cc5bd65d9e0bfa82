import copy
import pickle
import subprocess
import sys
import textwrap
from collections import namedtuple
from itertools import islice

import numpy as np
import pytest
import scipy.sparse

import fastread
from fastread.runtime.engine import default_engine

torch = pytest.importorskip("torch")

from torch.utils.data import DataLoader, StackDataset, Subset, default_collate  # noqa: E402

from fastread.torch import Dataset, pinned  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Own:
    """A user's own source, which gives what `make` makes of the indices and keeps it."""

    def __init__(self, make, length=10):
        self.make, self.length, self.batches = make, length, []

    def __len__(self):
        return self.length

    def take(self, indices):
        self.batches.append(self.make(indices))
        return self.batches[-1]


@pytest.fixture
def table(data_file):
    return fastread.open(data_file, ["x", "label", "big_endian", "names"])


def first_batch(source, batch_size=4, transform=None, **options):
    return next(iter(DataLoader(Dataset(source, transform), batch_size, **options)))


def assert_right(batches, columns, rows):
    batches = list(batches)
    assert sorted(row for batch in batches for row in batch["label"].tolist()) == list(rows)
    for batch in batches:
        expected = torch.from_numpy(columns["x"])[batch["label"]]
        assert type(batch["x"]) is torch.Tensor
        torch.testing.assert_close([batch["x"], batch["big_endian"]], [expected, expected])
        assert batch["names"] == [b"row %d" % row for row in batch["label"].tolist()]


def engine_size(batch):
    return torch.tensor([[default_engine().threads, default_engine().cache_bytes]])


def test_a_batch_is_one_take_and_is_not_stacked_again():
    source = Own(lambda indices: {"x": indices * 1.0, "pair": (indices + 1, indices + 2)})
    batches = list(DataLoader(Subset(Dataset(source), range(1, 9)), 3, shuffle=True))
    assert len(source.batches) == len(batches) == 3
    for batch, taken in zip(batches, source.batches, strict=True):
        assert np.shares_memory(batch["x"].numpy(), taken["x"])
        assert np.shares_memory(batch["pair"][1].numpy(), taken["pair"][1])


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_table_arrives_as_tensors_also_through_workers(table, columns, start):
    table.take([0])  # the parent's engine is running when it forks
    workers = {None: 0, "fork": 2, "spawn": 1}[start]
    options = {"num_workers": workers, "multiprocessing_context": start}
    loader = DataLoader(Subset(Dataset(table), range(10, 100)), 16, shuffle=True, **options)
    assert_right(loader, columns, range(10, 100))


def test_workers_divide_the_default_engine(table):
    whole = default_engine()
    share = first_batch(table, transform=engine_size, num_workers=2)
    assert share.tolist() == [[max(whole.threads // 2, 1), whole.cache_bytes // 2]]


def test_our_sampler_resumes_behind_prefetching_workers(table, columns):
    sampler, resumed = fastread.Sampler(table, 8), fastread.Sampler(table, 8)
    batches = list(islice(DataLoader(Dataset(table), batch_sampler=sampler, num_workers=1), 3))
    assert sampler.state_dict()["position"] > 24
    resumed.load_state_dict(sampler.state_dict(batches_consumed=3))
    assert resumed.epoch == 0
    batches += DataLoader(Dataset(table), batch_sampler=resumed)
    assert_right(batches, columns, range(100))


def test_rows_and_whole_batches_can_be_indexed(table, columns):
    dataset = Dataset(table)
    assert dataset[-1]["x"].tolist() == columns["x"][-1].tolist()
    assert [row["label"].item() for row in Dataset(table.subset(slice(3)))] == [0, 1, 2]
    assert_right(
        DataLoader(dataset, None, sampler=fastread.Sampler(table, 16)), columns, range(100)
    )


def test_torchs_own_wrappers_work(table):
    labels = Dataset(table["label"])
    stacked = next(iter(DataLoader(StackDataset(a=labels, b=labels), 3)))
    assert stacked["a"].tolist() == stacked["b"].tolist() == [0, 1, 2]
    assert next(iter(DataLoader(labels + labels, batch_sampler=[[99, 101]]))).tolist() == [99, 1]


@pytest.mark.parametrize(
    "collate",
    [
        torch.stack,
        lambda rows: torch.cat([row * 2 for row in rows]),
        lambda rows: torch.nn.utils.rnn.pad_sequence(rows),
        lambda rows: torch.from_numpy(np.stack([row.numpy() for row in rows])),
        lambda rows: default_collate(rows[:2]),
        lambda rows: default_collate(rows[::-1]),
        lambda rows: default_collate([rows[0], rows[2], rows[1], rows[3]]),
        lambda rows: default_collate([row.add_(1) for row in rows]),
        lambda rows: default_collate([row.unsqueeze_(0) for row in rows]),
        lambda rows: default_collate(copy.deepcopy(rows)),
        lambda rows: default_collate(pickle.loads(pickle.dumps(rows))),
    ],
)
def test_a_users_collate_fn_sees_ordinary_rows(table, columns, collate):
    batch = first_batch(table["x"], collate_fn=collate)
    assert type(batch) is torch.Tensor
    torch.testing.assert_close(batch, collate(list(torch.tensor(columns["x"][:4]))))


def test_a_users_collate_fn_may_change_the_dicts(table):
    def collate(rows):
        rows[2]["label"] = torch.tensor(-1)
        return default_collate(rows)

    assert first_batch(table, collate_fn=collate)["label"].tolist() == [0, 1, -1, 3]


def test_uncollated_rows_cross_from_a_worker(table):
    rows = first_batch(table["label"], collate_fn=list, num_workers=1)
    assert [(type(row), row.item()) for row in rows] == [(torch.Tensor, n) for n in range(4)]


def test_the_transform_gets_a_whole_batch_of_tensors(table):
    pair = namedtuple("pair", "total label")
    batch = first_batch(table, transform=lambda b: pair(b["x"][:, 0].cumsum(0), b["label"].numpy()))
    assert (batch.total.tolist(), batch.label.tolist()) == ([0, 1, 3, 6], [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("transform", "error", "complaint"),
    [
        (lambda x: (x, x[:2]), ValueError, r"equally many rows, not \[2, 4\]"),
        (lambda x: (x, 0.5), TypeError, "list of rows, not 0.5"),
    ],
)
def test_a_transform_must_return_rows(table, transform, error, complaint):
    with pytest.raises(error, match=complaint):
        first_batch(table["x"], transform=transform)


def test_ragged_sparse_record_and_time_columns():
    records = np.array([(1, 2.5), (3, 4.5)], [("a", "u1"), ("b", ">f8")])
    source = fastread.Table(
        {
            "tokens": fastread.RaggedArray(np.arange(4, dtype=">i2"), np.array([0, 1, 4])),
            "record": records,
            "time": np.array([5, 6], ">M8[s]"),
            "text": np.array(["a", None], object),
        }
    )
    batch = first_batch(source)
    assert [row.tolist() for row in batch["tokens"]] == [[0], [1, 2, 3]]
    assert (batch["record"]["a"].tolist(), batch["record"]["b"].tolist()) == ([1, 3], [2.5, 4.5])
    assert (batch["time"].tolist(), batch["text"]) == ([5, 6], ["a", None])
    sparse = Own(scipy.sparse.csr_array(np.eye(10)).__getitem__)
    assert first_batch(sparse).tolist() == np.eye(10)[:4].tolist()


def objects(*rows):
    return np.fromiter(rows, object)


@pytest.mark.parametrize("workers", [0, 1])
def test_objects_stay_a_list_of_rows_whichever_comes_first(workers):
    rows = [None, "a", 1, ["b", "c"], ["d", "e"], [], {"f": 1}, {"g": 2}]
    inner = fastread.Table({"any": objects(*rows)})
    dataset = Dataset(fastread.Table({"any": inner["any"], "inner": inner}))
    pairs = [[first, (first + 1) % len(rows)] for first in range(len(rows))]
    batches = DataLoader(dataset, batch_sampler=pairs, num_workers=workers)
    for pair, batch in zip(pairs, batches, strict=True):
        expected = [rows[row] for row in pair]
        assert batch == {"any": expected, "inner": {"any": expected}}
        assert list(map(type, batch["any"])) == list(map(type, expected))


@pytest.mark.parametrize("rows", [[["a", "b"], ["c", "d"]], [[], ["a"]], [{"a": 1}, {"b": 2}]])
def test_lists_and_dicts_are_not_transposed(rows):
    source = Own(lambda _: objects(*rows), length=2)
    assert first_batch(source) == rows
    assert first_batch(source, transform=lambda batch: (batch, batch)) == [rows, rows]
    copies = pickle.loads(pickle.dumps(first_batch(source, collate_fn=list)))
    assert [(type(row), row) for row in copies] == [(type(row), row) for row in rows]


def test_nested_ragged_variable_length_and_opaque_rows():
    strings = fastread.Ragged(np.arange(4, dtype="u1"), np.array([0, 1, 2, 4]))
    columns = {
        "tags": fastread.Ragged(strings, np.array([0, 1, 3])),
        "vlen": objects(np.arange(2), np.arange(1)),
        "opaque": np.array([b"ab", b"cd"], "V2"),
    }
    batch = first_batch(Own(lambda _: columns, length=2))
    assert [[tag.tolist() for tag in row] for row in batch["tags"]] == [[[0]], [[1], [2, 3]]]
    torch.testing.assert_close(batch["vlen"], [torch.arange(2), torch.arange(1)])
    assert batch["opaque"] == [b"ab", b"cd"]


def test_a_lone_row_of_packed_records():
    records = np.array([(1, 2), (3, 4)], [("a", "i2"), ("b", "u1")])
    assert Dataset(records)[1] == {"a": 3, "b": 4}


def test_a_workers_error_keeps_its_type(table):
    with pytest.raises(IndexError, match="100"):
        list(DataLoader(Dataset(table), batch_sampler=[[100]], num_workers=1))


@pytest.mark.parametrize("dtype", ["f4", ">i8", "S3", "u1,f8"])
@pytest.mark.parametrize("shape", [(4, 3), (0, 3)])
def test_pinned_allocates_any_dtype(shape, dtype):
    array = pinned(shape, dtype)
    assert (array.shape, array.dtype, array.flags.writeable) == (shape, np.dtype(dtype), True)


def test_pinned_serves_a_loader(table, columns):
    (batch,) = fastread.Loader(table["x"], 100, shuffle=False, allocator=pinned)
    np.testing.assert_array_equal(batch, columns["x"])
    assert torch.from_numpy(batch).is_pinned() == torch.cuda.is_available()


def test_exit_is_clean_while_a_transform_is_inside_torch():
    program = """
        import sys, threading, time, numpy, fastread
        fastread.Loader, fastread.Sampler
        assert not {"torch", "ray"} & set(sys.modules)
        import torch
        entered = threading.Event()
        def transform(batch):
            until = time.monotonic() + (0.3 if batch[0] else 0)
            while time.monotonic() < until:
                entered.set()
                torch.ones(64, 64).sum()
        batches = iter(fastread.Loader(numpy.arange(9), 1, shuffle=False, transform=transform))
        next(batches)
        entered.wait()
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=120)
