"""Reads an HDF5 file as a Ray Data dataset, on a Ray of its own.

    python examples/read_ray.py

On a cluster, connect with `ray.init()` as usual. Every node must see the file at the same path.
"""

import os
import site
import tempfile
from pathlib import Path

import h5py
import numpy as np


def offline_environment(folder):
    """What keeps a Ray on this machine and off the network. Set it before importing Ray."""
    # Without this file in the home folder, Ray asks cloud metadata servers where it is running.
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(folder),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: use the loopback address
    }


def main(folder):
    os.environ.update(offline_environment(folder))
    import ray

    import fastread.ray

    with h5py.File(folder / "data.h5", "w") as file:
        file["x"], file["label"] = np.ones((1000, 8, 8), "float32"), np.arange(1000) % 10

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    dataset = fastread.ray.read(fastread.open(folder / "data.h5", ["x", "label"]))
    sums = dataset.map_batches(lambda batch: {"sum": batch["x"].sum(axis=(1, 2)) * batch["label"]})
    total = sum(batch["sum"].sum() for batch in sums.iter_batches(batch_size=256))
    print(f"{dataset.count()} rows, total {total:.0f}")
    ray.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
