"""Trains on several processes, stops in mid-epoch, and resumes on another number of them.

    torchrun --master-addr 127.0.0.1 --nproc-per-node 2 examples/train_torchrun.py run --steps 5
    torchrun --master-addr 127.0.0.1 --nproc-per-node 3 examples/train_torchrun.py run

The folder `run` gets the data and the checkpoint. Several machines must share it. On one machine,
GLOO_SOCKET_IFNAME=lo keeps the ranks on the loopback interface.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import fastread

ROWS, FEATURES, EPOCHS = 1001, 8, 2


def write_data(path):
    x = np.random.default_rng(0).normal(size=(ROWS, FEATURES)).astype("float32")
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["x"], file["y"] = x, x.sum(axis=1, keepdims=True)


def train(model, loader, visits, steps):
    """Trains to the end of the last epoch, or for `steps` batches."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    done = 0
    for epoch in range(loader.epoch, EPOCHS):
        loader.set_epoch(epoch)
        for indices, batch in loader:
            x, y = torch.from_numpy(batch["x"]), torch.from_numpy(batch["y"])
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            visits[epoch, indices] += 1
            if (done := done + 1) == steps:
                return


def main(folder, steps):
    first = dist.get_rank() == 0
    data, checkpoint = folder / "data.h5", folder / "checkpoint.pt"
    if first and not data.exists():
        write_data(data)
    dist.barrier()

    table = fastread.open(data, ["x", "y"])
    loader = fastread.Loader(table, 32, seed=0, distributed=True, with_indices=True)
    model = torch.nn.Linear(FEATURES, 1)
    visits = torch.zeros(EPOCHS, ROWS, dtype=torch.int64)  # only to show that each row comes once
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
        if first:
            visits = saved["visits"]

    train(DistributedDataParallel(model), loader, visits, steps)

    dist.all_reduce(visits)
    if first:  # the loader's state is the same on every rank
        state = {"model": model.state_dict(), "loader": loader.state_dict(), "visits": visits}
        torch.save(state, checkpoint)
        print(f"rows trained on once, by epoch: {(visits == 1).sum(1).tolist()} of {ROWS}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, help="stop after this many batches")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    main(options.folder, options.steps)
    dist.destroy_process_group()
