"""Trains under Accelerate, stops in mid-epoch, and resumes with exactly the rows left.

python examples/train_accelerate.py
accelerate launch examples/train_accelerate.py
"""

import tempfile
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
import torch
from accelerate import Accelerator

import fastread
from fastread.torch import DataLoader

FEATURES = 16
STEPS_BEFORE_STOP = 2


def write_data(path):
    x = np.random.default_rng(0).normal(size=(5000, FEATURES)).astype("float32")
    with h5py.File(path, "w") as file:
        file["x"], file["label"] = x, x[:, :4].argmax(axis=1)


def main(path):
    accelerator = Accelerator()
    table = fastread.open(path, ["x", "label"])
    model = torch.nn.Linear(FEATURES, 4)
    model, optimizer, train, validation = accelerator.prepare(
        model,
        torch.optim.SGD(model.parameters(), lr=1),
        # Accelerate's checkpoints hold neither the seed nor the epoch, so the script gives both.
        DataLoader(table.subset(slice(4000)), batch_size=50, shuffle=True, seed=0),
        DataLoader(table.subset(slice(4000, None)), batch_size=50),
    )

    def run(batches):
        rows = 0
        for batch in batches:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"])
            accelerator.backward(loss)
            optimizer.step()
            rows += len(batch["label"]) * accelerator.num_processes
        return rows

    run(train)
    before = run(islice(train, STEPS_BEFORE_STOP))
    rest = accelerator.skip_first_batches(train, STEPS_BEFORE_STOP)
    rest.set_epoch(1)
    accelerator.print(f"{before} + {run(rest)} rows in an epoch of 4000")

    with torch.no_grad():
        right = [
            accelerator.gather_for_metrics(model(batch["x"]).argmax(1) == batch["label"])
            for batch in validation
        ]
    accelerator.print(f"accuracy: {torch.cat(right).float().mean():.2f}")
    accelerator.end_training()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder, "data.h5"))
        main(Path(folder, "data.h5"))
