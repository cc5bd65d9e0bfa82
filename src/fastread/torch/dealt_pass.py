"""A pass whose batches Accelerate deals to the ranks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from fastread.feed.epochs import Pass
from fastread.feed.given_batches import KeyedBatches
from fastread.feed.permutation import Indices
from fastread.feed.sampler import Sampler
from fastread.feed.upcoming import sampled_from


@dataclass(frozen=True)
class DealtPass:
    """A pass over all ranks' batches, and the loader of Accelerate's that deals them, if any."""

    sampler: Sampler
    current: Pass
    dealer: Any

    def state_dict(self) -> dict[str, Any]:
        if self.dealer is None or self.dealer.end_of_dataloader:
            return self.sampler.state_dict()
        if not hasattr(self.dealer, "total_batch_size"):
            raise RuntimeError(
                "under dispatch_batches only your loop knows how far the epoch has come: save the "
                "epoch and the step, and resume with set_epoch and skip_first_batches"
            )
        # Accelerate has drawn one step more than it has delivered.
        a_step = self.dealer.total_batch_size // self.sampler._batching.batch_size
        return self.sampler.state_dict(max(self.current.delivered - 1, 0) // a_step * a_step)


@dataclass(frozen=True)
class Place:
    """Where a batch stands in its pass, and which part of it a rank took."""

    sampler: Sampler
    current: Pass
    step: int
    part: slice | None = None

    def onward(self, stride: int) -> KeyedBatches:
        """This batch and each `stride`-th after it."""
        part = self.part or slice(0, None)

        def key(number: int) -> tuple[int, ...]:
            *epoch, position = self.sampler._batch_key(self.current, self.step + number * stride)
            return *epoch, position + (part.start or 0)

        def foresee(number: int) -> Iterator[Indices]:
            batches = sampled_from(self.sampler, self.current, self.step + number * stride, stride)
            return (rows[part] for rows in batches)

        batches = islice(self.sampler._batches(self.current), self.step, None, stride)
        return KeyedBatches((rows[part] for rows in batches), key, foresee)


class NumberedRows(list[int]):
    """A batch's rows, from which whoever reads them can tell the batches that follow."""

    def __init__(self, rows: Iterable[int], place: Place) -> None:
        super().__init__(rows)
        self.place = place

    def __getitem__(self, index: Any) -> Any:
        rows = super().__getitem__(index)
        if isinstance(index, slice):  # as under split_batches
            return NumberedRows(rows, replace(self.place, part=index))
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)
