"""A dataset's filters, and whether the core or h5py can undo them."""

from importlib import import_module
from typing import NamedTuple

from h5py import h5d, h5p, h5z

from fastread.formats.hdf5.library import NotNative
from fastread.readers.layout import Codec

# By their ids in the HDF Group's register of filters.
_CODEC_NAMES = {
    1: "zlib",
    2: "shuffle",
    3: "fletcher32",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4_blocks",
    32008: "bitshuffle",
    32015: "zstd",
    32026: "blosc2",
}
_SHUFFLE = 2
_BITSHUFFLE_NAMES = {0: "bitshuffle", 2: "bitshuffle_lz4", 3: "bitshuffle_zstd"}
# What Blosc has without plugins: up to truncation; blosclz, lz4, lz4hc, zlib and zstd.
_BLOSC_FILTERS, _BLOSC_CODECS = range(5), (0, 1, 2, 4, 5)


class Filter(NamedTuple):
    """An HDF5 filter: its registered id and its parameters."""

    id: int
    parameters: tuple[int, ...] = ()

    def codec(self) -> Codec | None:
        """The core's codec that undoes it, if there is one."""
        name = _CODEC_NAMES.get(self.id)
        values = self.parameters + (0,) * 7  # writers leave out trailing defaults
        if name == "shuffle":
            return Codec(name, values[0]) if values[0] else None
        if name == "bitshuffle":
            element_bytes, block_elements, compressor = values[2:5]
            name = _BITSHUFFLE_NAMES.get(compressor)
            valid = element_bytes and block_elements % 8 == 0
            return Codec(name, element_bytes, block_elements) if name and valid else None
        if name in ("blosc", "blosc2") and not (
            values[5] in _BLOSC_FILTERS and values[6] in _BLOSC_CODECS
        ):
            return None
        return Codec(name) if name else None


def filters_of(creation: h5p.PropDCID) -> tuple[Filter, ...]:
    entries = map(creation.get_filter, range(creation.get_nfilters()))
    return tuple(Filter(id, tuple(parameters)) for id, _, parameters, _ in entries)


def codecs_of(creation: h5p.PropDCID, items_vary: bool = False) -> tuple[Codec, ...]:
    """Raises `NotNative` unless the core can undo every filter."""
    # For variable-length items HDF5 gives shuffle no width, and then skips it in every chunk.
    codecs = [
        Codec("shuffle", 1) if items_vary and filter == Filter(_SHUFFLE) else filter.codec()
        for filter in filters_of(creation)
    ]
    if None in codecs:
        raise NotNative(f"it uses {_describe(creation, codecs.index(None))}")
    return tuple(codec for codec in codecs if codec)


def h5py_decodes(creation: h5p.PropDCID) -> bool:
    return all(h5z.filter_avail(filter.id) for filter in filters_of(creation))


def prepare_h5py(dataset: h5d.DatasetID, label: str) -> None:
    """Imports hdf5plugin if h5py may need it, and raises if a filter in use is still missing."""
    creation = dataset.get_create_plist()
    # A virtual dataset does not list the filters of its sources.
    if h5py_decodes(creation) and creation.get_layout() != h5d.VIRTUAL:
        return
    has_plugins = import_plugins()
    for place, filter in enumerate(filters_of(creation)):
        if h5z.filter_avail(filter.id) or not _is_applied(dataset, place):
            continue
        needs = f"{label} needs {_describe(creation, place)}"
        if has_plugins:
            raise OSError(f"{needs}, which neither h5py nor hdf5plugin has")
        raise ImportError(f"{needs}, which h5py lacks: pip install hdf5plugin", name="hdf5plugin")


def import_plugins() -> bool:
    try:
        import_module("hdf5plugin")
    except ImportError:
        return False
    return True


def _is_applied(dataset: h5d.DatasetID, place: int) -> bool:
    """A writer that lacked an optional filter skipped it in every chunk."""
    if not hasattr(dataset, "chunk_iter"):
        return True
    return bool(dataset.chunk_iter(lambda chunk: None if chunk.filter_mask >> place & 1 else True))


def _describe(creation: h5p.PropDCID, place: int) -> str:
    id, _, _, name = creation.get_filter(place)
    # Plugins follow their name with a link to their home page.
    name = name.decode(errors="replace").split(";")[0].strip()
    return f"HDF5 filter {id} ({name})" if name else f"HDF5 filter {id}"
