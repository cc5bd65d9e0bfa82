"""Random batches from the files you already have, as fast as the storage allows.

The names in ``__all__``, ``fastread.torch`` and ``fastread.ray`` are the public interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fastread._errors import CorruptDataError as CorruptDataError
    from fastread._errors import DataWarning as DataWarning
    from fastread._errors import FallbackWarning as FallbackWarning
    from fastread._errors import ReadTimeout as ReadTimeout
    from fastread._errors import StallWarning as StallWarning
    from fastread.api.opening import open as open
    from fastread.api.opening import open_each as open_each
    from fastread.api.taking import take as take
    from fastread.feed.loader import Loader as Loader
    from fastread.feed.sampler import Sampler as Sampler
    from fastread.formats.images import decode_images as decode_images
    from fastread.formats.images import open_images as open_images
    from fastread.formats.raw import open_raw as open_raw
    from fastread.formats.tfrecord import open_tfrecord as open_tfrecord
    from fastread.readers.ragged import Ragged as Ragged
    from fastread.runtime.engine import Engine as Engine
    from fastread.sources.array import Array as Array
    from fastread.sources.concat import concat as concat
    from fastread.sources.mix import mix as mix
    from fastread.sources.ragged import RaggedArray as RaggedArray
    from fastread.sources.sparse import SparseArray as SparseArray
    from fastread.sources.stack import stack as stack
    from fastread.sources.table import Table as Table
    from fastread.sources.windows import windows as windows
else:
    # Each name loads on first use, so that `fastread --help` need not wait for NumPy and h5py.
    _HOMES = {
        "Array": "sources.array",
        "CorruptDataError": "_errors",
        "DataWarning": "_errors",
        "Engine": "runtime.engine",
        "FallbackWarning": "_errors",
        "Loader": "feed.loader",
        "Ragged": "readers.ragged",
        "RaggedArray": "sources.ragged",
        "ReadTimeout": "_errors",
        "Sampler": "feed.sampler",
        "SparseArray": "sources.sparse",
        "StallWarning": "_errors",
        "Table": "sources.table",
        "concat": "sources.concat",
        "decode_images": "formats.images",
        "mix": "sources.mix",
        "open": "api.opening",
        "open_each": "api.opening",
        "open_images": "formats.images",
        "open_raw": "formats.raw",
        "open_tfrecord": "formats.tfrecord",
        "stack": "sources.stack",
        "take": "api.taking",
        "windows": "sources.windows",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name in ("ray", "torch"):
            return import_module(f"fastread.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fastread' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fastread.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return [*__all__, "__version__"]
