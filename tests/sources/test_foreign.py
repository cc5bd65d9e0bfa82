"""A user's own source as a column of a table, a part of a join, or the frames of windows."""

import multiprocessing
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastread


class Squares:
    def __init__(self):
        self.calls = []

    def __len__(self):
        return 5

    def take(self, rows):
        self.calls.append(rows.tolist())
        return rows[:, None] ** [1, 2]


class Everything(Squares):
    def take(self, rows):
        return {
            "square": super().take(rows),
            "name": ["x" * row for row in rows],
            "more": {
                "ones": fastread.Ragged(np.ones(rows.sum()), np.cumsum([0, *rows])),
                "hot": scipy.sparse.csr_array(np.eye(5)[rows]),
            },
        }


def test_it_is_a_column_under_a_loader():
    table = fastread.Table({"own": Squares(), "row": np.arange(5)})
    batches = list(fastread.Loader(pickle.loads(pickle.dumps(table)), 2))
    assert sorted(row for batch in batches for row in batch["row"]) == list(range(5))
    for batch in batches:
        assert_array_equal(batch["own"][:, 1], batch["row"] ** 2)


def test_it_is_a_part_of_a_join(tmp_path):
    np.save(tmp_path / "x.npy", [[-1, -2]])
    joined = fastread.concat([Squares(), fastread.open(tmp_path / "x.npy")])
    assert joined[[5, 3, 0], 1].tolist() == [-2, 9, 0]


def test_columns_of_every_kind_share_one_take():
    source = Everything()
    batch = fastread.concat([source]).take([3, 1])
    assert source.calls == [[0], [3, 1]]
    assert batch["square"].tolist() == [[3, 9], [1, 1]]
    assert batch["name"].tolist() == ["xxx", "x"]
    assert list(map(len, batch["more"]["ones"])) == [3, 1]
    assert_array_equal(batch["more"]["hot"].toarray(), np.eye(5)[[3, 1]])


def test_windows_ask_for_each_frame_once():
    source = Squares()
    assert fastread.windows(source, [0, 1]).take([2, 1])[..., 0].tolist() == [[2, 3], [1, 2]]
    assert sorted(source.calls[-1]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("take", "message"),
    [(lambda rows: rows[:1, None] ** [1, 2], "1 rows for 2"), (lambda rows: rows / 2, "float64")],
)
def test_a_batch_unlike_the_first_is_refused(take, message):
    source = Squares()
    table = fastread.Table({"x": source})
    source.take = take
    with pytest.raises(ValueError, match=message):
        table.take([1, 2])


class Gaps(Squares):
    """Row 3 is masked. `plain` rows, where they are alone, come as a plain array."""

    def __init__(self, plain=()):
        self.plain = set(plain)

    def take(self, rows):
        return rows if set(rows.tolist()) <= self.plain else np.ma.masked_equal(rows, 3)


@pytest.mark.parametrize("column", [np.ma.masked_equal(np.arange(5), 3), Gaps(), Gaps([1])])
def test_what_is_masked_stays_masked(column):
    table = pickle.loads(pickle.dumps(fastread.Table({"x": column})))
    assert table.take([4, 3, 0])["x"].tolist() == [4, None, 0]
    assert table["x"].take([1]).mask.tolist() == [False]


def test_an_array_with_nothing_masked_gives_plain_batches():
    assert type(fastread.Table({"x": np.ma.arange(5)})[:]["x"]) is np.ndarray


def test_a_mask_that_the_first_row_did_not_foretell_is_refused():
    with pytest.raises(ValueError, match="masked values, but a plain array at first"):
        fastread.Table({"x": Gaps([0])})[:]


def test_an_allocator_keeps_the_mask():
    [batch] = fastread.Loader(Gaps(), 5, shuffle=False, allocator=np.empty)
    assert batch.tolist() == [0, 1, 2, None, 4]


def test_a_nested_table_pickles_by_itself():
    more = pickle.loads(pickle.dumps(fastread.concat([Everything()])["more"]))
    own = pickle.loads(pickle.dumps(fastread.Table({"own": Everything()})["own"]["more"]))
    assert len(more[3]["ones"]) == len(own[3]["ones"]) == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_take_can_read():
    entered, leave = threading.Event(), threading.Event()

    class Slow(Squares):
        def take(self, rows):
            if 4 in rows:
                entered.set()
                leave.wait()
            return rows

    table = fastread.Table({"x": Slow()})
    pending = table.submit([4])
    assert entered.wait(10)
    child = multiprocessing.get_context("fork").Process(target=table.take, args=([1],), daemon=True)
    child.start()
    child.join(10)
    leave.set()
    assert child.exitcode == 0
    assert pending.result()["x"].tolist() == [4]


def test_a_list_of_columns_or_of_paths_is_told_the_way():
    with pytest.raises(TypeError, match="a dict of columns, not a list"):
        fastread.Table([np.arange(2)])
    with pytest.raises(TypeError, match=r"not str: use fastread\.open"):
        fastread.concat(["a.h5", "b.h5"])
