"""A user's own `zarr.Array`."""

import os
import posixpath
from contextlib import nullcontext
from functools import partial
from typing import Any

from zarr.storage import FsspecStore, LocalStore
from zarr.storage import ZipStore as TheirZipStore

from fastread.formats.conventions.packing import with_packing
from fastread.formats.zarr.container import with_fill_value
from fastread.formats.zarr.fallback import ZarrFallback
from fastread.formats.zarr.zipped import ZipStore
from fastread.sources.array import Array
from fastread.store.local import LOCAL, absolute
from fastread.store.paths import expand


def locate(array: Any) -> tuple[str, str] | None:
    """The path and the name that `open` takes for it, if there are any."""
    store = array.store
    if type(store) is LocalStore:
        return absolute(os.path.abspath(store.root / array.path)), ""
    if type(store) is TheirZipStore and store.read_only:  # a writer's has no directory yet
        path = absolute(os.path.abspath(store.path))
        root = ZipStore(LOCAL.blob(path)).root().path
        return path, posixpath.join(path, array.path).removeprefix(root).strip("/")
    if type(store) is FsspecStore and not hasattr(store.fs, "sync_fs"):
        url = store.fs.unstrip_protocol(posixpath.join(store.path, array.path, ""))
        options = {k: v for k, v in store.fs.storage_options.items() if k != "asynchronous"}
        return expand(url, options)[0], ""
    return None


def borrow(array: Any, decode: bool) -> Array:
    """Reads through the array itself."""
    label, attributes = str(array.store_path), dict(array.attrs)
    if not array.shape:
        raise ValueError(f"{label} is a scalar, so it has no rows to read")
    reason = f"only it can read a {type(array.store).__name__}"
    reader = ZarrFallback(array, lambda: nullcontext(array), label, reason)
    is_variable = "_ARRAY_DIMENSIONS" in attributes or array.metadata.zarr_format == 3
    attrs = with_fill_value(attributes, array) if is_variable else attributes
    return with_packing(Array(reader, label, attrs), decode)._with_recipe(
        partial(borrow, array, decode)
    )
