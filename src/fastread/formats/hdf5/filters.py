"""A dataset's filters, and whether the core or h5py can undo them."""

from importlib import import_module

from h5py import h5d, h5p, h5z

from fastread import _core
from fastread.formats.hdf5.library import NotNative
from fastread.readers.layout import Filter


def filters_of(creation: h5p.PropDCID) -> tuple[Filter, ...]:
    entries = map(creation.get_filter, range(creation.get_nfilters()))
    return tuple(Filter(id, tuple(parameters)) for id, _, parameters, _ in entries)


def check_core_decodes(creation: h5p.PropDCID) -> None:
    for place, (id, parameters) in enumerate(filters_of(creation)):
        if not _core.is_supported_filter(id, parameters):
            raise NotNative(f"it uses {_describe(creation, place)}")


def h5py_decodes(filters: tuple[Filter, ...]) -> bool:
    return all(h5z.filter_avail(filter.id) for filter in filters)


def prepare_h5py(dataset: h5d.DatasetID, label: str) -> None:
    """Imports hdf5plugin if h5py may need it, and raises if a filter in use is still missing."""
    creation = dataset.get_create_plist()
    filters = filters_of(creation)
    # A virtual dataset does not list the filters of its sources.
    if h5py_decodes(filters) and creation.get_layout() != h5d.VIRTUAL:
        return
    has_plugins = import_plugins()
    for place, filter in enumerate(filters):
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
