import h5py
import numpy as np
import pytest

import fastread


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def columns():
    """100 rows, each of which shows its own index."""
    index = np.arange(100)
    return {"x": (index[:, None] + np.arange(3) / 4).astype(np.float32), "label": index}


@pytest.fixture(scope="session")
def data_file(tmp_path_factory, columns):
    path = tmp_path_factory.mktemp("feed") / "data.h5"
    with h5py.File(path, "w") as file:
        file.update(columns)
        file["big_endian"] = columns["x"].astype(">f4")
        file["names"] = np.array([f"row {row}" for row in columns["label"]], "S")
    return path


@pytest.fixture
def labels(data_file):
    with fastread.open(data_file, "label") as source:
        yield source
