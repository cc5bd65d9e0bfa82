"""The filters of a dataset that is written anew."""

from h5py import h5p, h5z

from fastread.formats.hdf5.filters import Filter, import_plugins

_SHUFFLE, _CHECKSUM = Filter(h5z.FILTER_SHUFFLE), Filter(h5z.FILTER_FLETCHER32)
_CODECS = {
    "gzip": Filter(h5z.FILTER_DEFLATE, (4,)),  # h5py's default level
    "lzf": Filter(h5z.FILTER_LZF),
    "lz4": Filter(32004),
    "zstd": Filter(32015, (3,)),  # zstd's default level
}
_BITSHUFFLE = 32008
_BITSHUFFLE_OWN_PARAMETERS = 3  # it puts these before the user's each time that it is set


def filters_for(compression: str, item_bytes: int, old: tuple[Filter, ...]) -> tuple[Filter, ...]:
    """For a value of --compression. What only h5py decodes is not kept, but becomes gzip."""
    if compression == "none":
        return ()
    if compression == "keep":
        if all(filter.codec() for filter in old):
            return old
        compression = "gzip"
    codec = _CODECS[compression]
    if not (h5z.filter_avail(codec.id) or import_plugins()):
        raise ImportError(f"writing {compression} needs hdf5plugin: pip install hdf5plugin")
    had_checksum = any(filter.id == _CHECKSUM.id for filter in old)
    return (_SHUFFLE,) * (item_bytes > 1) + (codec,) + (_CHECKSUM,) * had_checksum


def set_filters(creation: h5p.PropDCID, filters: tuple[Filter, ...]) -> None:
    if creation.get_nfilters():
        creation.remove_filter(h5z.FILTER_ALL)
    for id, parameters in filters:
        own = _BITSHUFFLE_OWN_PARAMETERS if id == _BITSHUFFLE else 0
        flags = h5z.FLAG_MANDATORY if id == _CHECKSUM.id else h5z.FLAG_OPTIONAL
        creation.set_filter(id, flags, parameters[own:])
