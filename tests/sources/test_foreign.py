"""A user's own source as a column of a table, a part of a join, or the frames of windows."""

import pickle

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
