"""Any remote virtual dataset, for the fallback. HDF5 reads each source; we say which they are."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from h5py import h5d, h5p, h5s, h5t
from numpy.typing import NDArray

from fastread.formats.hdf5 import files
from fastread.formats.hdf5.library import projected
from fastread.store.blob import Blob


def check_bounded(creation: h5p.PropDCID, label: str) -> None:
    for number in range(creation.get_virtual_count()):
        space = creation.get_virtual_vspace(number)
        if space.get_select_type() == h5s.SEL_HYPERSLABS and space.is_regular_hyperslab():
            _, _, counts, blocks = space.get_regular_hyperslab()
            if h5s.UNLIMITED in counts + blocks:
                raise ValueError(
                    f"{label} is a virtual dataset that grows with its sources, which only a local "
                    "file can be; open the sources themselves"
                )


@contextmanager
def reopened(
    blob: Blob, name: str, sources: Sequence[tuple[Blob, str]], access: h5p.PropDAID
) -> Iterator["_Assembled"]:
    """`sources` has a file and a name for each of the dataset's mappings."""
    with files.reopened([blob], name, access) as dataset, ExitStack() as stack:
        opened = cache(lambda at, inner: stack.enter_context(files.reopened([at], inner, access)))
        yield _Assembled(dataset, lambda number: opened(*sources[number]))


class _Assembled:
    """As much of an `h5d.DatasetID` as the fallback uses."""

    def __init__(self, dataset: h5d.DatasetID, source_of: Callable[[int], h5d.DatasetID]) -> None:
        self.dtype, self.rank, self.get_space = dataset.dtype, dataset.rank, dataset.get_space
        self._creation = creation = dataset.get_create_plist()
        self._source_of = source_of
        self._targets = list(map(creation.get_virtual_vspace, range(creation.get_virtual_count())))
        self._fill = np.zeros(1, self.dtype)
        if not self.dtype.hasobject:
            creation.get_fill_value(self._fill)

    def read(
        self, memory: h5s.SpaceID, wanted: h5s.SpaceID, values: NDArray[Any], kind: h5t.TypeID
    ) -> None:
        values[...] = b"" if self.dtype.kind == "O" else self._fill
        for number, target in enumerate(self._targets):
            if (in_memory := projected(wanted, memory, target)).get_select_npoints():
                source = self._source_of(number)
                mapped = self._creation.get_virtual_srcspace(number)
                mapped.extent_copy(source.get_space())
                source.read(in_memory, projected(target, mapped, wanted), values, kind)
