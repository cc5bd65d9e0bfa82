"""The other files that a remote file names: they lie beside it, in the same store.

HDF5 must not look for them itself. It would open a local file for external storage, and for a link
or a virtual source the same bytes again.
"""

import errno
import math
import os
import posixpath
from typing import Any

import numpy as np
from h5py import h5d, h5g, h5l, h5p

from fastread.formats.hdf5.files import decode_name, encode_name
from fastread.formats.hdf5.library import NotNative
from fastread.formats.hdf5.types import check_stored_as
from fastread.readers.layout import Layout
from fastread.store.blob import Blob

#: As many links as HDF5 follows for one name.
MOST_LINKS = 16


def beside(origin: Blob, name: str) -> Blob:
    """Of an absolute path only the last part counts, as it does for HDF5 once files have moved."""
    if origin.start:
        raise ValueError(f"{origin.name} is in an archive, so it can't link to another file")
    is_absolute = name.startswith("/") or "://" in name
    found = origin.folder.find(posixpath.basename(name) if is_absolute else name)
    if not isinstance(found, Blob):
        shown = posixpath.basename(name.partition("?")[0]) if is_absolute else name
        raise FileNotFoundError(errno.ENOENT, f"There is no {shown!r} beside it", origin.name)
    return found


def external_target(file: Any, name: str) -> tuple[str, str] | None:
    """If the way to `name` leads out of `file`: the other file, and the name in that."""
    group, left, followed = b"/", _parts(encode_name(name)), 0
    while left:
        link = posixpath.join(group, left.pop(0))
        if h5g.get_objinfo(file, group).type != h5g.GROUP or not file.links.exists(link):
            break
        kind = file.links.get_info(link).type
        if kind == h5l.TYPE_EXTERNAL:
            other, inner = file.links.get_val(link)
            return os.fsdecode(other), decode_name(b"/".join(_parts(inner) + left))
        if kind != h5l.TYPE_SOFT:
            group = link
        elif (followed := followed + 1) > MOST_LINKS:
            raise KeyError(f"{name!r} in {os.fsdecode(file.name)} is a link that leads in a circle")
        else:
            target = file.links.get_val(link)
            group, left = b"/" if target.startswith(b"/") else group, _parts(target) + left
    return None


def external_layouts(dataset: h5d.DatasetID, creation: h5p.PropDCID, origin: Blob) -> list[Layout]:
    """The items of a dataset with external storage, as one flat array for each of its pieces."""
    check_stored_as(dataset.get_type(), dataset.dtype)
    item = np.empty(0, dataset.dtype)
    left, layouts = math.prod(dataset.shape + item.shape[1:]), list[Layout]()
    for number in range(creation.get_external_count()):
        name, offset, size = creation.get_external(number)
        count = min(left, size // item.itemsize)
        if count < left and size % item.itemsize:
            raise NotNative("an item is split between two of its external files")
        if count or not layouts:
            blob = beside(origin, os.fsdecode(name))
            layouts.append(Layout.contiguous(blob, "", (count,), item.dtype, offset))
        left -= count
    return layouts


def _parts(name: bytes) -> list[bytes]:
    return [part for part in name.split(b"/") if part not in (b"", b".")]
