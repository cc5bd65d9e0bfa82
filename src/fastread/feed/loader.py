"""The loader: a sampler's batches, read ahead of their use."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fastread.feed import checks
from fastread.feed.given_batches import GivenBatches
from fastread.feed.own_source import check_source
from fastread.feed.pipeline import Pipeline
from fastread.feed.prefetcher import Feed, Prefetcher
from fastread.feed.sampler import Sampler
from fastread.feed.stalls import Patience, seconds
from fastread.feed.stats import LoaderStats, Tally
from fastread.readers.batch import Allocator

_SAMPLER_OPTIONS = inspect.signature(Sampler).parameters
_INSTEAD_OF_TORCHS = {
    "num_workers": "it needs no workers; Engine(threads=...) sets its threads",
    "persistent_workers": "it needs no workers",
    "prefetch_factor": "use prefetch",
    "pin_memory": "use allocator=fastread.torch.pinned",
    "collate_fn": "batches come stacked; use transform",
    "batch_sampler": "use sampler",
    "generator": "use seed",
}


class Loader:
    """Yields ready batches in order, while the engine's threads read the next ones.

    Each pass is the next epoch. An error is raised at the batch that it belongs to.

    Parameters
    ----------
    source : source
        One of fastread's, or anything with a length and ``take(indices)``.
    batch_size : int
        Rows in a batch. Left out when `sampler` is given.
    sampler : iterable, optional
        A `Sampler`, or any iterable of index batches.
    prefetch : int
        Batches in flight. With 0, a batch is read when it is asked for.
    transform : callable, optional
        Gets each whole batch, on a background thread, up to `prefetch` at a time. If it has an
        ``rng`` parameter, that gets a NumPy generator derived from seed, epoch and position.
    with_indices : bool
        Yield ``(indices, batch)``.
    allocator : callable, optional
        ``allocator(shape, dtype)`` supplies each output array, as `fastread.torch.pinned` does.
        The loader never reuses one. It may be called on a background thread.
    timeout : float, optional
        Seconds of waiting for one batch after which `ReadTimeout` is raised.
    warn_after : float or None
        Seconds of waiting for one batch after which a `StallWarning` says what holds it up.
    **sampler_options
        As `Sampler` takes them: ``shuffle``, ``seed``, ``drop_last``, ``distributed`` and so on.

    Attributes
    ----------
    source
        As given.
    sampler
        As given, or the `Sampler` that the loader made.
    """

    def __init__(
        self,
        source: Any,
        batch_size: int | None = None,
        *,
        sampler: Iterable[Any] | None = None,
        prefetch: int = 2,
        transform: Callable[..., Any] | None = None,
        with_indices: bool = False,
        allocator: Allocator | None = None,
        timeout: float | None = None,
        warn_after: float | None = 30,
        **sampler_options: Any,
    ) -> None:
        check_source(source)
        _check_options(sampler_options)
        if sampler is None:
            if batch_size is None:
                raise TypeError("a Loader needs a batch_size or a sampler")
            sampler, sampler_options = Sampler(source, batch_size, **sampler_options), {}
        elif batch_size is not None:
            sampler_options["batch_size"] = batch_size
        self.source, self.sampler = source, sampler
        self._feed = Feed(
            sampler=_adopt(sampler, len(source), sampler_options),
            pipeline=Pipeline(source, allocator, transform),
            patience=Patience(seconds("timeout", timeout), seconds("warn_after", warn_after)),
            tally=Tally(source),
            prefetch=checks.integer("prefetch", prefetch),
            with_indices=with_indices,
        )

    def __iter__(self) -> Iterator[Any]:
        return Prefetcher(self._feed)

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return len(self._feed.sampler)

    def __repr__(self) -> str:
        return f"<fastread.Loader of {self.source!r}, prefetch {self._feed.prefetch}>"

    @property
    def seed(self) -> int:
        """Reproduces the order and the transform's generators."""
        return self._feed.sampler.seed

    @property
    def epoch(self) -> int:
        """The epoch under way, or after a whole pass the next one. It counts from 0."""
        return self._feed.sampler._epochs.unfinished().epoch

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch, from its start or from its restored position."""
        self._feed.sampler.set_epoch(epoch)

    def stats(self) -> LoaderStats:
        """How long the consumer has waited, and what the limit is. It prints well."""
        return self._feed.tally.summary()

    def state_dict(self) -> dict[str, Any]:
        """As `Sampler.state_dict`. It counts the batches delivered, not those in flight."""
        return self._feed.sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass yield the batches that `state` had yet to deliver."""
        self._feed.sampler.load_state_dict(state)


def _check_options(options: Iterable[str]) -> None:
    for name in options:
        if name not in _SAMPLER_OPTIONS:
            instead = _INSTEAD_OF_TORCHS.get(name, "see help(fastread.Loader)")
            raise TypeError(f"a Loader has no option {name!r}: {instead}")


def _adopt(sampler: Iterable[Any], length: int, options: dict[str, Any]) -> Sampler | GivenBatches:
    # A subclass with its own __iter__ decides the batches itself.
    if isinstance(sampler, Sampler) and type(sampler).__iter__ is Sampler.__iter__:
        adopted: Sampler | GivenBatches = sampler
    else:
        adopted = GivenBatches(sampler, length, options.pop("seed", None))
    if options:
        raise TypeError(f"the sampler decides the batches, so {', '.join(options)} can't be given")
    return adopted
