"""States and orders that fastread 0.1.0 produced, which every later version must reproduce."""

import json
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastread

RECORDED = json.loads(Path(__file__).with_name("released_states.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:.*Pass the same window")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "rows.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.arange(2000), chunks=(20,), compression="gzip")
    return fastread.open(path, engine=fastread.Engine(cache_bytes=3500))


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["name"])
def test_a_released_state_and_its_order_hold(source, case):
    source = source.patches(10) if case["name"] == "patches" else source
    weights = np.arange(2000) % 7 if case["name"] == "weights" else None
    fresh, resumed = (
        fastread.Sampler(source, 4, seed=seed, weights=weights, **case["options"])
        for seed in (11, 0)
    )
    fresh.set_epoch(2)
    assert [rows.tolist() for rows in islice(fresh, 2)] == case["before"]
    assert fresh.state_dict().items() >= case["state"].items()
    resumed.load_state_dict(case["state"])
    assert [next(iter(resumed)).tolist() for _ in range(2)] == case["after"]
