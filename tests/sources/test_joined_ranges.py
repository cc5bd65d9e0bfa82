"""Ragged rows over arrays that Python joins, since the core does not read them all alike."""

from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fastread

VALUES = np.arange(120).reshape(60, 2)
BOUNDS = st.lists(st.integers(0, len(VALUES)), min_size=2, max_size=8).map(sorted)


@given(borders=BOUNDS, offsets=BOUNDS, data=st.data())
def test_rows_may_cross_any_borders(tmp_path_factory, borders, offsets, data):
    path = tmp_path_factory.mktemp("joined") / "values.npy"
    np.save(path, VALUES)
    whole = fastread.open(path)
    parts = [whole.subset(slice(*part)) for part in pairwise([0, *borders, len(VALUES)])]
    rows = data.draw(st.lists(st.integers(0, len(offsets) - 2), max_size=9))
    batch = fastread.RaggedArray(fastread.concat(parts), offsets).take(rows)
    expected = [VALUES[offsets[row] : offsets[row + 1]].tolist() for row in rows]
    assert [values.tolist() for values in batch] == expected
