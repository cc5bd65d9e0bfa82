"""The loader: a sampler's batches, read ahead of their use."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypedDict, TypeGuard, TypeVar, Unpack, cast, overload

from numpy.typing import ArrayLike

from fastread.feed import checks
from fastread.feed.given_batches import GivenBatches
from fastread.feed.in_flight import Feed
from fastread.feed.prefetcher import Prefetcher
from fastread.feed.sampler import Sampler
from fastread.feed.stalls import Timeouts
from fastread.feed.stats import LoaderStats, Totals
from fastread.feed.submitter import Submitter
from fastread.readers.outputs import Allocator
from fastread.sources.foreign import check_source
from fastread.sources.source import Source

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Init = TypeVar("Init", bound=Callable[..., None])

_SAMPLER_OPTIONS = inspect.signature(Sampler).parameters
_SAMPLER_DECIDES = "the sampler decides the batches, so {} can't be given"
_INSTEAD_OF_TORCHS = {
    "num_workers": "it needs no workers; Engine(threads=...) sets its threads",
    "persistent_workers": "it needs no workers",
    "prefetch_factor": "use prefetch",
    "pin_memory": "use allocator=fastread.torch.pinned",
    "collate_fn": "batches come stacked; use transform",
    "batch_sampler": "use sampler",
    "generator": "use seed",
}


class _Options(TypedDict, total=False):
    """Those that leave the type of a batch as it is, for the overloads."""

    sampler: Iterable[Any] | None
    prefetch: int
    allocator: Allocator | None
    timeout: float | None
    warn_after: float | None
    shuffle: bool | Literal["chunks"]
    seed: int | None
    drop_last: bool
    num_samples: int | None
    weights: ArrayLike | None
    window: int | None
    distributed: bool | None
    rank: int | None
    world_size: int | None
    even: bool


def _checking_keywords(init: Init) -> Init:
    """Refuses what a signature can't: a default given beside `sampler`. Explains torch's names."""
    known = inspect.signature(init).parameters

    @functools.wraps(init)
    def checked(*arguments: Any, **options: Any) -> None:
        for name in options:
            if name not in known:
                instead = _INSTEAD_OF_TORCHS.get(name, "see help(fastread.Loader)")
                raise TypeError(f"a Loader has no option {name!r}: {instead}")
        if (sampler := options.get("sampler")) is not None:
            allowed = ["batch_size"] if _is_ours(sampler) else ["batch_size", "seed"]
            if names := [n for n in options if n in _SAMPLER_OPTIONS and n not in allowed]:
                raise TypeError(_SAMPLER_DECIDES.format(", ".join(names)))
        init(*arguments, **options)

    return cast(Init, checked)


class Loader(Generic[T_co]):
    """Yields ready batches in order, while the engine's threads read the next ones.

    Each pass is the next epoch. An error is raised at the batch that it belongs to. Where shuffled
    rows share chunks that don't fit in the cache, those that are due soon are kept in their place.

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
        The loader never reuses one. It may call this on a background thread, one call at a time.
    timeout : float, optional
        Seconds of waiting for one batch after which `ReadTimeout` is raised.
    warn_after : float or None
        Seconds of waiting for one batch after which a `StallWarning` says what holds it up.
    shuffle, seed, drop_last, num_samples, weights, window, distributed, rank, world_size, even
        As `Sampler` takes them. Left out when `sampler` is given.

    Attributes
    ----------
    source
        As given.
    sampler
        As given, or the `Sampler` that the loader made.
    """

    @overload
    def __init__(
        self: "Loader[T]",
        source: Source[T],
        batch_size: int | None = None,
        *,
        transform: None = None,
        with_indices: Literal[False] = False,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "Loader[T]",
        source: Any,
        batch_size: int | None = None,
        *,
        transform: Callable[..., T],
        with_indices: Literal[False] = False,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "Loader[Any]",
        source: Any,
        batch_size: int | None = None,
        *,
        transform: Callable[..., Any] | None = None,
        with_indices: bool = False,
        **options: Unpack[_Options],
    ) -> None: ...

    @_checking_keywords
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
        shuffle: bool | Literal["chunks"] = True,
        seed: int | None = None,
        drop_last: bool = False,
        num_samples: int | None = None,
        weights: ArrayLike | None = None,
        window: int | None = None,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        even: bool = True,
    ) -> None:
        check_source(source)
        if sampler is None:
            if batch_size is None:
                raise TypeError("a Loader needs a batch_size or a sampler")
            sampler = Sampler(
                source,
                batch_size,
                shuffle=shuffle,
                seed=seed,
                drop_last=drop_last,
                num_samples=num_samples,
                weights=weights,
                window=window,
                distributed=distributed,
                rank=rank,
                world_size=world_size,
                even=even,
            )
        elif batch_size is not None:
            raise TypeError(_SAMPLER_DECIDES.format("batch_size"))
        self.source, self.sampler = source, sampler
        self._feed = Feed(
            sampler=sampler if _is_ours(sampler) else GivenBatches(sampler, len(source), seed),
            submitter=Submitter(source, allocator, transform),
            timeouts=Timeouts(timeout, warn_after),
            totals=Totals(source),
            prefetch=checks.integer("prefetch", prefetch),
            with_indices=with_indices,
        )

    def __iter__(self) -> Iterator[T_co]:
        return Prefetcher(self._feed)

    def __len__(self) -> int:
        """The number of batches that this rank gets in a whole epoch."""
        return len(self._feed.sampler)

    def __repr__(self) -> str:
        return f"<fastread.Loader of {self.source!r}, prefetch {self._feed.prefetch}>"

    @property
    def batch_sampler(self) -> Iterable[Any]:
        """`sampler` under torch's name, which Lightning looks up on a validation loader."""
        return self.sampler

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
        return self._feed.totals.summary()

    def state_dict(self) -> dict[str, Any]:
        """As `Sampler.state_dict`. It counts the batches delivered, not those in flight."""
        return self._feed.sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass yield the batches that `state` had yet to deliver."""
        self._feed.sampler.load_state_dict(state)

    def _succeed(self, previous: "Loader[Any]") -> None:
        """Takes the rows that a loader over the same source has kept for the next epoch."""
        self._feed.idle[:], previous._feed.idle[:] = previous._feed.idle, []


def _is_ours(sampler: object) -> TypeGuard[Sampler]:
    # A subclass with its own __iter__ decides the batches itself.
    return isinstance(sampler, Sampler) and type(sampler).__iter__ is Sampler.__iter__
