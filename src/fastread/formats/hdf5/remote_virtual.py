"""Any remote virtual dataset, for the fallback. HDF5 reads each source; we say which they are."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import h5py
from h5py import h5d, h5p, h5s, h5t
from numpy.typing import NDArray

from fastread.formats.hdf5 import files
from fastread.formats.hdf5.library import lock, projected
from fastread.readers.fallback import read_slabs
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


def fill_value(dataset: h5d.DatasetID) -> NDArray[Any]:
    """One item, as h5py reads it where no source is mapped. A blank dataset in memory shows it."""
    creation, file_type = dataset.get_create_plist(), dataset.get_type().copy()
    creation.set_layout(h5d.CONTIGUOUS)
    # A virtual dataset is filled whatever these two say.
    creation.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    creation.set_fill_time(h5d.FILL_TIME_IFSET)
    with lock, h5py.File("fastread's fill value", "w", driver="core", backing_store=False) as file:
        blank = h5d.create(file.id, b"x", file_type, h5s.create_simple((1,)), creation)
        return read_slabs(blank, [((0,), (1,))])


@contextmanager
def reopened(
    blob: Blob,
    name: str,
    sources: Sequence[tuple[Blob, str]],
    fill: NDArray[Any],
    access: h5p.PropDAID,
) -> Iterator["_Assembled"]:
    """`sources` has a file and a name for each of the dataset's mappings."""
    with files.reopened([blob], name, access) as dataset, ExitStack() as stack:
        opened = cache(lambda at, inner: stack.enter_context(files.reopened([at], inner, access)))
        yield _Assembled(dataset, lambda number: opened(*sources[number]), fill)


class _Assembled:
    """As much of an `h5d.DatasetID` as the fallback uses."""

    def __init__(
        self, dataset: h5d.DatasetID, source_of: Callable[[int], h5d.DatasetID], fill: NDArray[Any]
    ) -> None:
        self.dtype, self.rank, self.get_space = dataset.dtype, dataset.rank, dataset.get_space
        self._creation = creation = dataset.get_create_plist()
        self._source_of, self._fill = source_of, fill
        self._targets = list(map(creation.get_virtual_vspace, range(creation.get_virtual_count())))

    def read(
        self, memory: h5s.SpaceID, wanted: h5s.SpaceID, values: NDArray[Any], kind: h5t.TypeID
    ) -> None:
        values[...] = self._fill
        for number, target in enumerate(self._targets):
            if (in_memory := projected(wanted, memory, target)).get_select_npoints():
                source = self._source_of(number)
                mapped = self._creation.get_virtual_srcspace(number)
                mapped.extent_copy(source.get_space())
                source.read(in_memory, projected(target, mapped, wanted), values, kind)
