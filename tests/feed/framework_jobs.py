"""What test_frameworks.py runs on each rank: ``python framework_jobs.py JOB FOLDER``.

A job is a generator of named scenarios, since starting torch costs more than all of them. Each
rank writes what they returned, or the error that they raised, to a JSON file.
"""

import json
import os
import sys
import traceback
import warnings
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import fastread
from fastread.torch import DataLoader, Dataset
from fastread.torch.tensors import as_tensors

BATCH = 8
STEPS = 3  # before a checkpoint
FOLDER = Path(sys.argv[2])
RANK, RANKS = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])


def table(cache_bytes=None):
    engine = fastread.Engine(cache_bytes=cache_bytes)
    return fastread.open(FOLDER / "rows.h5", ["x", "row"], engine=engine)


def rows_of(batch):
    assert torch.equal(batch["x"][:, 0], batch["row"].float())
    return batch["row"].tolist()


def one_pass(batches):
    return [rows_of(batch) for batch in batches]


def epochs(loader, count=2):
    return [one_pass(loader) for _ in range(count)]


def with_sampler(**options):
    sampler = fastread.Sampler(table(), BATCH, **options)
    return torch.utils.data.DataLoader(Dataset(table()), batch_sampler=sampler)


def interrupted(loader, batches=None, steps=STEPS):
    """A pass cut by a state, and finished by a new loader with larger batches."""
    before = one_pass(islice(loader if batches is None else batches, steps))
    resumed = DataLoader(table(), BATCH + 3, shuffle=True)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    return before, resumed


def in_torch():
    early = DataLoader(table(), BATCH, shuffle=True)
    len(early)
    torch.distributed.init_process_group(
        "gloo", rank=RANK, world_size=RANKS, timeout=timedelta(seconds=40)
    )
    world_size = os.environ.pop("WORLD_SIZE")  # as under mp.spawn
    torch.manual_seed(RANK)

    def after_rank_0_peeked():
        if RANK == 0:
            next(iter(DataLoader(table(), BATCH, shuffle=True)))
        return [one_pass(DataLoader(table(), BATCH, shuffle=True)) for _ in range(2)]

    def resumed():
        before, loader = interrupted(DataLoader(table(), BATCH, shuffle=True))
        return [before + one_pass(loader), one_pass(loader)]

    def given_sampler():
        def make():
            sampler = torch.utils.data.DistributedSampler(table())
            return DataLoader(table(), BATCH, sampler=sampler)

        first, second = make(), make()
        whole = one_pass(first)
        first.sampler.set_epoch(4)
        before, state = one_pass(islice(first, 2)), [first.state_dict()]
        torch.distributed.broadcast_object_list(state)
        second.load_state_dict(state[0])
        return [whole, before + one_pass(second)]

    def sampler_warning():
        with warnings.catch_warnings(record=True, action="always") as caught:
            fastread.Sampler(10, 2)
        return [str(warning.message) for warning in caught]

    def warnings_of(seeds, **options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            for seed in seeds:
                one_pass(DataLoader(table(), BATCH + 1, **{"shuffle": True} | options, seed=seed))
        return [f"{each.category.__name__}: {each.message}" for each in caught]

    def own_seeds():
        if RANK == 0:  # alone, so that a wait for the others would never end
            next(iter(DataLoader(table(), BATCH + 1, shuffle=True, seed=1)))
        torch.distributed.barrier()
        return {
            "same": warnings_of([1, 2, 1, 3]),
            "unshuffled": warnings_of([10 + RANK], shuffle=False),
            "unsharded": warnings_of([20 + RANK], distributed=False),
            "weights": warnings_of([30 + RANK], weights=np.ones(101)),
            "different": warnings_of([40 + RANK] * 2),
            "numbered": warnings_of([50 + RANK], rank=RANK, world_size=RANKS),
        }

    yield "own seeds", own_seeds
    yield "made early", partial(epochs, early)
    yield "made each epoch", after_rank_0_peeked
    yield "chunks", partial(epochs, DataLoader(table(400 + 300 * RANK), BATCH, "chunks"))
    yield "resumed", resumed
    yield "given sampler", given_sampler
    yield "drop_last", partial(epochs, DataLoader(table(), BATCH, True, drop_last=True))
    yield "weights", partial(epochs, DataLoader(table(), BATCH, True, weights=np.arange(101) < 9))
    yield "unsharded", partial(one_pass, DataLoader(table(), BATCH, distributed=False))
    yield "batches of one", partial(one_pass, DataLoader(table()))
    yield "sampler warning", sampler_warning
    yield "cache", lambda: fastread.Engine().cache_bytes
    os.environ["WORLD_SIZE"] = world_size


def in_accelerate():
    from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches

    def prepared(loader, **configuration):
        options = DataLoaderConfiguration(**configuration)
        return Accelerator(cpu=True, dataloader_config=options).prepare(loader)

    def shuffled(shuffle=True, source=None, size=BATCH, **configuration):
        return prepared(DataLoader(source or table(), size, shuffle), **configuration)

    def read_once(size, **configuration):
        class Counting:
            taken = 0

            def __len__(self):
                return 48 * RANKS * 4

            def take(self, indices):
                self.taken += len(indices)
                return indices

        source = Counting()
        return sum(map(len, shuffled(source=source, size=size, **configuration))), source.taken

    def skipped():
        def noise(batch, rng):
            return batch | {"noise": rng.random(1)}

        def passes(loader, epoch):
            loader.set_epoch(epoch)
            return [[*rows_of(batch), batch["noise"].item()] for batch in loader]

        first, second = (
            prepared(DataLoader(table(), BATCH, True, seed=5, transform=noise)) for _ in range(2)
        )
        return passes(first, 4)[2:], passes(skip_first_batches(second, 2), 4)

    def resumed(steps):
        loader = DataLoader(table(), BATCH, shuffle=True)
        batches = prepared(loader)
        one_pass(batches)
        before, loader = interrupted(loader, batches, steps)
        batches = prepared(loader)
        return [before + one_pass(batches), one_pass(batches)]

    def stateful():
        first, second = (
            prepared(DataLoader(table(), BATCH, True, seed=5), use_stateful_dataloader=True)
            for _ in range(2)
        )
        before = one_pass(islice(first, STEPS))
        second.load_state_dict(first.state_dict())
        return [before + one_pass(second), one_pass(second)]

    def gathered():
        accelerator = Accelerator(cpu=True)
        batches = accelerator.prepare(DataLoader(table(), BATCH))
        return [accelerator.gather_for_metrics(batch["row"]).tolist() for batch in batches]

    def restored_sampler():
        sampler, loader = fastread.Sampler(101, BATCH, seed=5), with_sampler()
        sampler.set_epoch(3)
        before = [rows.tolist() for rows in islice(sampler, RANKS)]
        loader.batch_sampler.load_state_dict(sampler.state_dict())
        batches = prepared(loader)
        return [[before[RANK], *one_pass(batches)], one_pass(batches)]

    yield "shuffled", lambda: epochs(shuffled())
    yield "chunks", lambda: epochs(shuffled("chunks", table(400 + 300 * RANK)))
    yield "split_batches", lambda: epochs(shuffled(size=6, split_batches=True))
    yield "dispatch_batches", lambda: epochs(shuffled(dispatch_batches=True))
    yield (
        "distributed=True",
        lambda: epochs(prepared(DataLoader(table(), 8, True, distributed=True))),
    )
    yield "resumed", partial(resumed, STEPS)
    yield "resumed before the last step", partial(resumed, 101 // (BATCH * RANKS))
    yield "stateful", stateful
    yield "sampler", lambda: epochs(prepared(with_sampler(seed=5)))
    yield "restored sampler", restored_sampler
    yield "sharded sampler", lambda: prepared(with_sampler(seed=5, distributed=True))
    yield "unseeded sampler", lambda: prepared(with_sampler())
    yield "unprepared skip", lambda: one_pass(skip_first_batches(DataLoader(table(), BATCH), 1))
    yield "read once", lambda: [read_once(BATCH), read_once(6, split_batches=True)]
    yield "skipped", skipped
    yield "gathered", gathered


def in_torch_and_accelerate():
    yield from ((f"torch: {name}", scenario) for name, scenario in in_torch())
    yield from in_accelerate()


def in_lightning():
    import lightning
    from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint

    class Model(lightning.LightningModule):
        def __init__(self, **hooks):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)
            self.seen = {"train": {}, "validation": {}}
            for name, hook in hooks.items():
                setattr(self, f"{name}_dataloader", hook)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0)

        def training_step(self, batch):
            self.seen["train"].setdefault(self.current_epoch, []).append(rows_of(batch))
            return self.layer(batch["x"]).mean()

        def validation_step(self, batch):
            if not self.trainer.sanity_checking:
                self.seen["validation"].setdefault(self.current_epoch, []).append(rows_of(batch))

        def predict_step(self, batch):
            return rows_of(batch)

    class Writer(BasePredictionWriter):
        def write_on_epoch_end(self, trainer, model, predictions, batch_indices):
            assert predictions == batch_indices[0]

    def trainer(*callbacks, **options):
        silent = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
        options |= {"callbacks": list(callbacks), "enable_checkpointing": saves}
        options = {"max_epochs": 2} | options
        return lightning.Trainer(accelerator="cpu", devices=RANKS, **silent, **options)

    def fit(model, *loaders, callbacks=(), checkpoint=None, **options):
        trainer(*callbacks, **options).fit(model, *loaders, ckpt_path=checkpoint)
        return {stage: list(seen.values()) for stage, seen in model.seen.items()}

    def shuffled():
        return DataLoader(table(), BATCH, True, num_workers=2, persistent_workers=True)

    def saving():
        every_step = ModelCheckpoint(
            FOLDER / str(RANKS), "{step}", every_n_train_steps=1, save_top_k=-1
        )
        return fit(Model(), shuffled(), DataLoader(table(), BATCH), callbacks=[every_step])

    def resumed(ranks, step):
        checkpoint = FOLDER / str(ranks) / f"step={step}.ckpt"
        return fit(Model(), shuffled(), DataLoader(table(), BATCH), checkpoint=checkpoint)

    def extended(make, steps):
        """Two epochs' steps, as a run that `max_steps` stopped and one that goes on from it."""
        folder = FOLDER / f"{make.__name__}-{RANKS}-{steps}"
        limits = {"max_epochs": -1, "max_steps": 2 * len(make())}
        at_end = ModelCheckpoint(folder, "end", enable_version_counter=False)
        before = fit(Model(), make(), callbacks=[at_end], **limits | {"max_steps": steps})
        after = fit(Model(), make(), checkpoint=folder / "end.ckpt", **limits)
        return [rows for run in (before, after) for epoch in run["train"] for rows in epoch]

    def with_torchs_sampler():
        sampler = torch.utils.data.DistributedSampler(table(), RANKS, RANK)
        return DataLoader(table(), BATCH, sampler=sampler)

    def reloaded(train, **options):
        return fit(Model(train=train), reload_dataloaders_every_n_epochs=1, **options)

    def predicted(model, *loaders):
        return trainer(Writer("epoch")).predict(model, *loaders)

    def doubled():
        source = fastread.Table({"half": np.arange(101) / 2})
        return DataLoader(source, batch_size=BATCH, drop_last=True, transform=whole_rows)

    def whole_rows(batch):
        return {"row": (batch["half"] * 2).long(), "x": batch["half"][:, None].float() * 2}

    def bare_loader():
        options = {"shuffle": False, "rank": RANK, "world_size": RANKS}
        return fastread.Loader(table(), BATCH, transform=as_tensors, **options)

    def in_fabric():
        fabric = lightning.Fabric(accelerator="cpu", devices=RANKS)
        fabric.launch()
        loader = shuffled()
        batches = fabric.setup_dataloaders(loader)
        one_pass(batches)
        before, loader = interrupted(loader, batches)
        batches = fabric.setup_dataloaders(loader)
        return [before + one_pass(batches), one_pass(batches)]

    torch.manual_seed(RANK)
    yield "fit", saving
    yield "extended", partial(extended, shuffled, 3)
    yield "extended from an epoch's end", partial(extended, shuffled, len(shuffled()))
    yield "extended with torch's sampler", partial(extended, with_torchs_sampler, 3)
    if not (checkpoints := json.loads(os.environ["CHECKPOINTS"])):
        return
    for ranks, step in checkpoints:
        yield f"resumed from {ranks} at {step}", partial(resumed, ranks, step)
    yield "reloaded", partial(reloaded, shuffled)
    yield "limited", lambda: fit(Model(), shuffled(), limit_train_batches=2)
    yield "overfit", lambda: fit(Model(), shuffled(), overfit_batches=2)
    yield "batches of one", lambda: fit(Model(), shuffled(), DataLoader(table()))
    yield "predict", lambda: predicted(Model(), doubled())
    yield "predict from a hook", lambda: predicted(Model(predict=doubled))
    yield "sampler", partial(reloaded, partial(with_sampler, seed=5))
    yield (
        "predict with a sampler",
        lambda: trainer().predict(
            Model(), with_sampler(shuffle=False, rank=RANK, world_size=RANKS)
        ),
    )
    yield "bare loader", lambda: fit(Model(), shuffled(), bare_loader())
    yield "fabric", in_fabric


def outcome(scenario):
    try:
        return {"value": scenario()}
    except Exception as error:
        return {"error": str(error), "traceback": traceback.format_exc()}


if __name__ == "__main__":
    warnings.simplefilter("error", fastread.DataWarning)
    job = sys.argv[1]
    outcomes = {name: outcome(scenario) for name, scenario in globals()[job]()}
    (FOLDER / f"{job}-{RANK}-of-{RANKS}.json").write_text(json.dumps(outcomes))
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
