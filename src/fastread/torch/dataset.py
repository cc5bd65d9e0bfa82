"""A source as a map-style dataset, for torch's own `DataLoader`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fastread.sources.foreign import check_source, take_rows
from fastread.torch.collation import marked_rows
from fastread.torch.tensors import as_tensors, split_rows


class Dataset(torch.utils.data.Dataset[Any]):
    """A source as a map-style dataset, which a `DataLoader` reads with one `take` a batch.

    A batch is a tensor, or for a `Table` a dict. Ragged rows come as a list of tensors, sparse rows
    as a dense tensor, records as a dict of their fields, and strings and objects as a list.
    A masked array becomes a dict of its ``data`` and its ``mask``.

    Parameters
    ----------
    source : source
        One of fastread's, or anything with a length and ``take(indices)``.
    transform : callable, optional
        Gets each whole batch, as tensors. It returns a batch, or a dict or tuple of batches.
    """

    def __init__(self, source: Any, transform: Callable[[Any], Any] | None = None) -> None:
        check_source(source)
        self.source = source
        self.transform = transform

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: Any) -> Any:
        """One row, or for a sequence of indices a whole batch."""
        if np.ndim(index):
            return self._batch(index)
        return split_rows(self._batch([index]))[0]

    def __getitems__(self, indices: Any) -> list[Any]:
        """The rows of one batch. A subclass's own `__getitem__` is called for each of them."""
        if type(self).__getitems__ is Dataset.__getitems__ and self._reads_rows_itself:
            return [self[index] for index in indices]
        return marked_rows(self._batch(indices))

    @property
    def _reads_rows_itself(self) -> bool:
        return type(self).__getitem__ is not Dataset.__getitem__

    def _batch(self, indices: Any) -> Any:
        batch = as_tensors(take_rows(self.source, np.asarray(indices)))
        return batch if self.transform is None else as_tensors(self.transform(batch))
