"""A `torch.utils.data.DataLoader` that runs on `Loader`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, cast

import torch
from torch.utils.data import Subset, default_collate

from fastread.feed import checks, frameworks
from fastread.feed.loader import Loader
from fastread.feed.sampler import SEED_BITS, Sampler
from fastread.feed.stats import LoaderStats
from fastread.runtime.warn import warn
from fastread.sources.foreign import check_source
from fastread.sources.source import Source
from fastread.torch.batch_dataset import BatchDataset
from fastread.torch.dataset import Dataset
from fastread.torch.sharding import Batches, ShardedSampler

_SAMPLER_OPTIONS = inspect.signature(Sampler).parameters
_LOADER_OPTIONS = ("prefetch", "warn_after")
_REFUSED = {
    "worker_init_fn": "there are no workers; a transform's rng parameter is seeded for each batch",
    "multiprocessing_context": "there are no workers",
    "pin_memory_device": "memory is pinned for the current accelerator",
}


class DataLoader(torch.utils.data.DataLoader[Any]):
    """Yields batches of tensors at `Loader`'s speed, with no worker processes.

    Each pass is the next epoch. Under a process group each rank gets its share of the rows, also
    if the group is formed later. It can be given to Lightning and to ``accelerator.prepare``.

    Parameters
    ----------
    source : source or Dataset
        One of fastread's, or anything with a length and ``take(indices)``. Also named `dataset`.
    batch_size : int
        Rows in a batch of one rank.
    shuffle : bool or "chunks"
        As for `Sampler`.
    seed : int, optional
        By default it is drawn from `generator` or from torch's own, and all ranks take rank 0's.
        Ranks that shuffle with different ones get a `DataWarning`.
    drop_last : bool
        Leave out the rows that don't fill a batch on every rank.
    transform : callable, optional
        Gets each whole batch as tensors, on a background thread. If it has an ``rng`` parameter,
        that gets a NumPy generator derived from seed, epoch and position.
    pin_memory : bool
        Read straight into pinned memory.
    sampler, batch_sampler : iterable, optional
        As in torch: they decide this rank's rows, and are not sharded again.
    collate_fn : callable, optional
        Gets the list of a batch's rows, after `transform`, which is faster.
    timeout : float
        Seconds of waiting for one batch after which `ReadTimeout` is raised; 0 waits for ever.
    num_workers, persistent_workers, prefetch_factor, in_order
        Accepted, so that existing calls run. `prefetch_factor` batches are kept in flight.
    **options
        `Sampler`'s (``weights``, ``num_samples``, ``window``, ``even``, ``distributed``, ``rank``,
        ``world_size``), and `Loader`'s ``prefetch`` and ``warn_after``.
    """

    dataset: BatchDataset

    def __init__(
        self,
        source: Any = None,
        batch_size: int = 1,
        shuffle: bool | Literal["chunks"] | None = False,
        *,
        seed: int | None = None,
        drop_last: bool = False,
        transform: Callable[..., Any] | None = None,
        pin_memory: bool = False,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        generator: torch.Generator | None = None,
        timeout: float = 0,
        num_workers: int = 0,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        in_order: bool = True,
        dataset: Any = None,
        **options: Any,
    ) -> None:
        if (source is None) == (dataset is None):
            raise TypeError("a DataLoader needs one source, as its first argument or as dataset=")
        if isinstance(sampler, Sampler):
            raise TypeError("a fastread.Sampler yields batches: pass it as batch_sampler")
        checks.integer("batch_size", batch_size, at_least=1)
        checks.integer("num_workers", num_workers)
        if pin_memory and not torch.cuda.is_available():
            warn("pin_memory=True has no effect, since torch finds no CUDA device.")
        # Lightning's copy of a loader gets the first one's arguments again, or its attributes.
        is_copy = isinstance(getattr(batch_sampler, "_batch_sampler", batch_sampler), Batches)
        reading = {name: options.pop(name) for name in _LOADER_OPTIONS if name in options}
        if prefetch_factor is not None:
            reading.setdefault("prefetch", checks.integer("prefetch_factor", prefetch_factor))
        if timeout < 0:
            raise ValueError(f"timeout must not be negative, but is {timeout}")
        reading |= {"timeout": timeout} if timeout else {}
        options = {} if is_copy else _sampler_options(options)
        if seed is None:
            own_seed = int(torch.randint(1 << SEED_BITS, (), generator=generator, device="cpu"))
        else:
            own_seed = checks.integer("seed", seed)
        dataset = _batch_dataset(
            dataset if source is None else source,
            transform,
            None if collate_fn is default_collate else collate_fn,
            pin_memory and torch.cuda.is_available(),
            own_seed,
            reading,
        )

        # To torch and the frameworks this is a loader without workers, whatever was asked for.
        shuffle = False if shuffle is None else shuffle
        if sampler is None and batch_sampler is None:
            options |= {"shuffle": shuffle, "drop_last": drop_last}
            sampler = ShardedSampler(dataset.source, batch_size, seed, own_seed, **options)
            super().__init__(dataset, batch_size, sampler=sampler, drop_last=drop_last)
            vars(self)["batch_sampler"] = Batches(sampler, batch_size, drop_last, of_all_ranks=True)
        elif options:
            raise TypeError(f"the sampler decides the rows, so {', '.join(options)} can't be given")
        else:
            super().__init__(
                dataset, batch_size, bool(shuffle), sampler, batch_sampler, drop_last=drop_last
            )
        self.pin_memory = pin_memory
        dataset.sampler = sampler if batch_sampler is None else batch_sampler
        self._own_seed = own_seed
        self._latest: Loader[Any] | None = None
        self._given_epoch = getattr(sampler, "epoch", None)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return _Pass(self)

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        if isinstance(self.sampler, ShardedSampler):
            return self.sampler.batches(self.sampler.batching())
        return super().__len__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    @property
    def seed(self) -> int:
        """Reproduces the order and the transform's generators."""
        return self._loader().seed

    @property
    def epoch(self) -> int:
        """The epoch under way, or after a whole pass the next one. It counts from 0."""
        return (self.sampler if isinstance(self.sampler, ShardedSampler) else self._loader()).epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch, from its start or from its restored position."""
        if isinstance(self.sampler, ShardedSampler):
            self.sampler._epochs.set(checks.integer("epoch", epoch))
        else:
            self._loader().set_epoch(epoch)
            self.dataset.set_epoch(epoch)

    def stats(self) -> LoaderStats:
        """As `Loader.stats`."""
        return self._loader().stats()

    def state_dict(self) -> dict[str, Any]:
        """As `Loader.state_dict`, whose states it also loads."""
        own = isinstance(self.sampler, ShardedSampler)
        return (cast(ShardedSampler, self.sampler) if own else self._loader()).state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass yield the rows that `state` had yet to deliver, on any ranks."""
        if isinstance(self.sampler, ShardedSampler):
            self.sampler.load_state_dict(state)
        else:
            loader = self._loader()
            loader.load_state_dict(state)
            position, length = state["position"], _length(self.batch_sampler)
            if state["order"] == "given" and position == length:
                # Going through a finished pass again would fail with a sampler that has no seed.
                loader.set_epoch(state["epoch"] + 1)
            elif state["order"] == "given" and position and length:
                frameworks.realign_lightning(length, length - position)
            self.dataset.set_epoch(loader.epoch)
            self._given_epoch = getattr(self.sampler, "epoch", None)

    def _loader(self) -> Loader[Any]:
        batches: Any = self.batch_sampler
        if isinstance(self.sampler, ShardedSampler):
            batches = self.sampler.sampler(self.sampler.batching())
        if self._latest is None or self._latest.sampler is not batches:
            has_seed = isinstance(batches, Sampler) and type(batches).__iter__ is Sampler.__iter__
            options = {} if has_seed else {"seed": self._own_seed}
            self._latest = self.dataset.loader(batches, **options)
        return self._latest

    def _begin_pass(self) -> Iterator[Any]:
        loader = self._loader()
        # A script or Lightning tells only the user's sampler which epoch this is.
        epoch = getattr(self.sampler, "epoch", None)
        if not isinstance(self.sampler, ShardedSampler) and epoch not in (None, self._given_epoch):
            self._given_epoch = epoch
            loader.set_epoch(cast(int, epoch))
        return iter(loader)


class _Pass(Iterator[Any]):
    """Begins at its first batch, since Lightning sets the epoch after it has made the iterator."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._batches: Iterator[Any] | None = None

    def __next__(self) -> Any:
        if self._batches is None:
            self._batches = self._loader._begin_pass()
        return self._loader.dataset.delivered(next(self._batches))

    def __len__(self) -> int:
        return len(self._loader)


def _length(batches: Any) -> int | None:
    try:
        return len(batches)
    except TypeError:  # torch's BatchSampler has the method even if its sampler has not
        return None


def _sampler_options(options: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in options.items():
        if name in _REFUSED and value:
            raise ValueError(f"fastread.torch.DataLoader can't honour {name}: {_REFUSED[name]}")
        if name not in _REFUSED and name not in _SAMPLER_OPTIONS:
            raise TypeError(f"fastread.torch.DataLoader has no option {name!r}")
    return {name: value for name, value in options.items() if name not in _REFUSED}


def _batch_dataset(
    source: Any,
    transform: Callable[..., Any] | None,
    collate_fn: Callable[[list[Any]], Any] | None,
    pin: bool,
    seed: int,
    reading: dict[str, Any],
) -> BatchDataset:
    for name, function in {"transform": transform, "collate_fn": collate_fn}.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be callable, not {function!r}")
    if isinstance(source, BatchDataset):
        collate_fn, reading = collate_fn or source.collate_fn, source.loader_options | reading
    source, transforms = _unwrapped(source)
    if transform is not None:
        transforms = [*transforms, transform]
    return BatchDataset(source, transforms, collate_fn, pin, seed, reading)


def _unwrapped(dataset: Any) -> tuple[Any, list[Callable[..., Any]]]:
    """The source within one of torch's datasets, and the transforms that come with it."""
    if isinstance(dataset, BatchDataset):
        return dataset.source, list(dataset.transforms)
    if isinstance(dataset, Dataset):
        if dataset._reads_rows_itself or type(dataset).__getitems__ is not Dataset.__getitems__:
            raise TypeError(
                f"fastread.torch.DataLoader reads whole batches, and would bypass the __getitem__ "
                f"of {type(dataset).__name__}: do its work in transform, or use torch's DataLoader"
            )
        return dataset.source, [] if dataset.transform is None else [dataset.transform]
    if type(dataset) is Subset:  # as random_split makes
        source, transforms = _unwrapped(dataset.dataset)
        if isinstance(source, Source):
            return source.subset(dataset.indices), transforms
    check_source(dataset)
    return dataset, []
