"""Trains under Lightning, stops in mid-epoch, and resumes with exactly the rows left.

python examples/train_lightning.py
"""

import tempfile
from pathlib import Path

import h5py
import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import fastread
from fastread.torch import DataLoader

FEATURES = 16


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(FEATURES, 4)
        self.rows_trained = 0

    def training_step(self, batch):
        self.rows_trained += len(batch["label"])
        return torch.nn.functional.cross_entropy(self.layer(batch["x"]), batch["label"])

    def validation_step(self, batch):
        right = self.layer(batch["x"]).argmax(1) == batch["label"]
        self.log("accuracy", right.float().mean(), batch_size=len(right))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)


def write_data(path):
    x = np.random.default_rng(0).normal(size=(5000, FEATURES)).astype("float32")
    with h5py.File(path, "w") as file:
        file["x"], file["label"] = x, x[:, :4].argmax(axis=1)


def fit(folder, checkpoint=None, **limit):
    table = fastread.open(folder / "data.h5", ["x", "label"])
    train = DataLoader(table.subset(slice(4000)), batch_size=100, shuffle=True)
    validation = DataLoader(table.subset(slice(4000, None)), batch_size=100)
    saving = ModelCheckpoint(folder, "{step}", every_n_train_steps=10)
    trainer = lightning.Trainer(devices=1, logger=False, callbacks=[saving], **limit)
    model = Classifier()
    trainer.fit(model, train, validation, ckpt_path=checkpoint)
    return model.rows_trained, trainer


def main(folder):
    write_data(folder / "data.h5")
    before, trainer = fit(folder, max_steps=10)
    after, trainer = fit(folder, trainer.checkpoint_callback.best_model_path, max_epochs=2)
    print(f"{before} + {after} rows in two epochs of 4000")
    print(f"accuracy: {trainer.callback_metrics['accuracy']:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
