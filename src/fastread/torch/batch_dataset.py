"""A `DataLoader`'s `dataset`, which holds all that decides how its batches are read."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from fastread.feed.given_batches import KeyedBatches
from fastread.feed.loader import Loader
from fastread.runtime.launchers import process_group
from fastread.runtime.transforms import takes_rng
from fastread.torch.collation import WholeBatch, marked_rows
from fastread.torch.dealt_pass import NumberedRows, Place
from fastread.torch.tensors import as_tensors, pinned, split_rows


class BatchDataset(torch.utils.data.Dataset[Any]):
    """Makes the `Loader`s of a `DataLoader`, and reads ahead for the loader that Accelerate builds.

    That one asks for a batch at a time. What it will ask for next is guessed from the batch's
    place, and a batch that was read ahead is used only if it has the very rows asked for.
    """

    def __init__(
        self,
        source: Any,
        transforms: Sequence[Callable[..., Any]],
        collate_fn: Callable[[list[Any]], Any] | None,
        pin: bool,
        seed: int,
        loader_options: dict[str, Any],
    ) -> None:
        self.source, self.transforms, self.collate_fn = source, transforms, collate_fn
        self.loader_options = loader_options
        self.sampler: Any = None  # whoever is to hear of `set_epoch`
        self._pin, self._seed = pin, seed
        self._takes_rng = [takes_rng(transform) for transform in transforms]
        self._in_background = bool(transforms or collate_fn or pin)
        self._ahead: Iterator[Any] = iter(())
        self._ahead_loader: Loader[Any] | None = None
        self._latest: Place | None = None
        self._stride = 1

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Any:
        """One row, transformed but not collated."""
        row = BatchDataset(self.source, self.transforms, None, False, self._seed, {})
        return split_rows(row._read([index]))[0]

    def __getitems__(self, indices: Sequence[int]) -> list[WholeBatch]:
        if isinstance(indices, NumberedRows):
            rows, batch = self._next_at(indices.place)
            if rows.tolist() == indices:  # Accelerate pads the last batches in place
                return [WholeBatch(self.delivered(batch))]
        return [WholeBatch(self._read(indices))]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ahead": iter(()), "_ahead_loader": None, "_latest": None}

    def set_epoch(self, epoch: int) -> None:
        """Accelerate calls this where it has wrapped the sampler too deeply to find it."""
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def loader(self, batches: Iterable[Any], **options: Any) -> Loader[Any]:
        """A loader whose batches need only `delivered`."""
        finish = self._finished if any(self._takes_rng) else partial(self._finished, rng=None)
        return Loader(
            self.source,
            sampler=batches,
            transform=finish if self._in_background else None,
            allocator=pinned if self._pin else None,
            **self.loader_options | options,
        )

    def delivered(self, batch: Any) -> Any:
        # Wrapping arrays as tensors costs less than handing them to another thread.
        return batch if self._in_background else as_tensors(batch)

    def _finished(self, batch: Any, rng: np.random.Generator | None) -> Any:
        batch = as_tensors(batch)
        for transform, random in zip(self.transforms, self._takes_rng, strict=True):
            batch = as_tensors(transform(batch, rng=rng) if random else transform(batch))
        if self.collate_fn:
            batch = self.collate_fn(marked_rows(batch))
        # This copies only what was not read into pinned memory: new tensors, and swapped bytes.
        return pin_memory(batch) if self._pin else batch  # type: ignore[no-untyped-call]

    def _next_at(self, place: Place) -> Any:
        latest, self._latest = self._latest, None
        if latest and latest.current is place.current and latest.step < place.step:
            stride = place.step - latest.step
            guessed = stride == self._stride and latest.part == place.part
        else:
            stride, guessed = 1 if place.part else (process_group() or (0, 1))[1], False
        if not guessed:
            loader = self.loader(place.onward(stride), with_indices=True)
            if self._ahead_loader is not None:
                loader._succeed(self._ahead_loader)
            self._ahead_loader, self._ahead = loader, iter(loader)
        rows_and_batch = next(self._ahead)
        self._latest, self._stride = place, stride
        return rows_and_batch

    def _read(self, indices: Sequence[int]) -> Any:
        rows = np.asarray(indices)
        key = self._seed, getattr(self.sampler, "epoch", 0), zlib.crc32(rows.tobytes())
        return self.delivered(next(iter(self.loader(KeyedBatches([rows], lambda _: key)))))
