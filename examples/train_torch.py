"""Trains a classifier from an HDF5 file, through torch's DataLoader and then through fastread's.

python examples/train_torch.py
"""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader

import fastread
import fastread.torch

FEATURES = 16


def write_data(path):
    x = np.random.default_rng(0).normal(size=(4096, FEATURES)).astype("float32")
    with h5py.File(path, "w") as file:
        file["x"], file["label"] = x, x[:, :4].argmax(axis=1)


def train(batches, device):
    """Returns the accuracy of the last epoch."""
    model = torch.nn.Linear(FEATURES, 4, device=device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    for _ in range(3):
        right = rows = 0
        for batch in batches:
            x, label = (batch[name].to(device, non_blocking=True) for name in ("x", "label"))
            scores = model(x)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(scores, label).backward()
            optimizer.step()
            right, rows = right + (scores.argmax(1) == label).sum(), rows + len(label)
    return float(right / rows)


def main(path):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with fastread.open(path, ["x", "label"]) as table:
        data_loader = DataLoader(fastread.torch.Dataset(table), batch_size=128, shuffle=True)
        print(f"accuracy through torch's: {train(data_loader, device):.2f}")

        loader = fastread.torch.DataLoader(table, 128, shuffle=True, pin_memory=device == "cuda")
        print(f"accuracy through fastread's: {train(loader, device):.2f}")
        print(loader.stats())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_data(Path(folder, "data.h5"))
        main(Path(folder, "data.h5"))
