"""The formats that fastread knows, each told from the content."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from importlib import import_module
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.formats.arrays import Arrays
from fastread.formats.container import Container
from fastread.formats.format import Format, Head, Name, Options
from fastread.formats.tar import signature as tar
from fastread.formats.unpack import unpack_stream
from fastread.formats.zarr.signature import is_zarr
from fastread.runtime.progress import track
from fastread.store.blob import Blob, Folder
from fastread.store.paths import OPENING_THREADS, find, map_blobs, store_of

T = TypeVar("T")

# Enough of a gzip or zlib stream to get past its header and its first code tables.
_HEAD_BYTES = 8192


class Registered(NamedTuple):
    #: What its users call it.
    name: str
    recognise: Callable[[Head], bool]
    #: ``module:function`` below this package, imported on first use. It takes a blob or a folder
    #: and the `Options`, and returns a `Container` or a `Format`.
    opener: str
    #: In a folder, these mark the shards among the notes and lists that lie beside them.
    suffixes: tuple[str, ...] = ()
    #: Whether it is also read gzipped, from a copy in the cache folder.
    unpacks: bool = False
    #: Whether the opener takes the list of all shards, in place of one at a time.
    all_shards: bool = False
    #: Like `opener`. It takes a remote blob and the name that will be opened, and fetches the
    #: metadata that the opener will read. Many shards do so at once, before any is opened.
    prefetcher: str | None = None
    #: The public function that opens it. `open` refuses a format that has its own, and then only
    #: `open_own` calls the opener, with the paths as the user gave them.
    function: str = "open"


#: The first that recognises a file has it. An array's values may look like HDF5's superblock, so
#: NumPy's come before that; and the last two signatures are only guesses.
FORMATS = [
    Registered(  # first, since any of the others may be its first member
        "tar", tar.is_tar, "tar.table:TarShards", tar.SUFFIXES, unpacks=True, all_shards=True
    ),
    Registered(".npy", signatures.is_npy, "npy:NpyFile", (".npy",), unpacks=True),
    Registered("Zarr", is_zarr, "zarr.container:ZarrStore"),
    Registered(
        ".npz", signatures.is_zip, "npy:NpzFile", (".npz",), prefetcher="unpack:prefetch_zip"
    ),
    Registered(
        "Parquet",
        signatures.is_parquet,
        "parquet.table:ParquetTable",
        (".parquet",),
        all_shards=True,
    ),
    Registered(
        "HDF5",
        signatures.is_hdf5,
        "hdf5.remote_container:open_hdf5",
        (".h5", ".hdf5", ".h5ad", ".nc", ".nc4"),
        prefetcher="hdf5.prefetch:prefetch_metadata",
    ),
    Registered(
        "TFRecord",
        signatures.is_tfrecord,
        "tfrecord.format:RecordShards",
        unpacks=True,
        function="open_tfrecord",
    ),
    Registered(
        "Arrow",
        signatures.is_arrow,
        "arrow.table:ArrowTable",
        (".arrow", ".feather"),
        unpacks=True,
        all_shards=True,
    ),
    Registered("a datasets folder", signatures.is_saved_dataset, "arrow.saved:SavedDataset"),
    Registered(
        "JSON Lines",
        signatures.is_json_lines,
        "jsonl.table:JsonLines",
        (".jsonl", ".jsonl.gz", ".jsonl.zst"),
        unpacks=True,
        all_shards=True,
    ),
    Registered("Megatron", signatures.is_megatron, "megatron:Megatron"),
    Registered(
        "Parquet", signatures.is_parquet_folder, "parquet.table:ParquetTable", all_shards=True
    ),
    Registered("images", signatures.is_folder, "images.format:Images", function="open_images"),
    Registered(
        "safetensors",
        signatures.is_safetensors,
        "safetensors:open_safetensors",
        (".safetensors",),
        unpacks=True,
    ),
    Registered("IDX", signatures.is_idx, "idx:open_idx", unpacks=True),
]
SUFFIXES = tuple(suffix for each in FORMATS for suffix in each.suffixes)


def identify(found: Blob | Folder) -> Registered:
    """Its format. If it has none, a ValueError says what it is and what to do."""
    return _recognise(found)[0]


def opened(
    paths: Sequence[str], options: Options, name: Name = None
) -> Generator[Format, None, None]:
    """Each file in turn, open until the next is asked for; or one `Format` for all of them."""

    def recognise(path: str) -> tuple[Blob | Folder, Registered, Blob | Folder]:
        found = find(path)
        return found, *(prefetch(found, name) if len(paths) > 1 else _recognise(found))

    first, shards = None, []
    with track("opening files", len(paths)) as advance:
        for found, format, plain in map_ahead(recognise, paths):
            first = first or format
            if format.function != "open":
                raise _refusal(found)
            if format is not first and (format.all_shards or first.all_shards):
                raise ValueError(
                    f"can't join {found.name}, which is {format.name}, to {paths[0]}, which is "
                    f"{first.name}; open them apart, and use fastread.concat"
                )
            if format.all_shards:
                shards.append(plain)
            else:
                with closing(_open(format, plain, options, plain is not found)) as one:
                    yield one
            advance()
    if first and shards:
        with closing(_open(first, shards, options)) as all_of_them:
            yield all_of_them


def open_one(found: Blob | Folder, options: Options) -> Format:
    """One file, apart from any others. The caller closes it."""
    format, plain = _recognise(found)
    if format.function != "open":
        raise _refusal(found)
    return _open(format, [plain] if format.all_shards else plain, options, plain is not found)


def open_own(format: Registered, paths: Sequence[str], options: Options) -> Format:
    """Files of a format that has a function of its own."""
    return _open(format, paths, options)


def prefetch(found: Blob | Folder, name: Name) -> tuple[Registered, Blob | Folder]:
    """As `_recognise`. Of a remote file it also fetches what opening `name` will read."""
    format, plain = _recognise(found)
    if format.prefetcher and plain.store.is_remote:
        _imported(format.prefetcher)(plain, name)
    return format, plain


def map_ahead(work: Callable[[str], T], paths: Sequence[str]) -> Iterator[T]:
    """Remote files go in groups, small enough that what was fetched is still kept when read."""
    if not any(store_of(path).is_remote for path in paths):
        return map(work, paths)
    groups = (paths[at : at + OPENING_THREADS] for at in range(0, len(paths), OPENING_THREADS))
    return chain.from_iterable(map_blobs(work, group) for group in groups)


def _recognise(found: Blob | Folder) -> tuple[Registered, Blob | Folder]:
    """The format, and what its opener is given: `found`, or its unpacked copy."""
    head = Head(found.read(0, _HEAD_BYTES) if isinstance(found, Blob) else b"", found)
    if format := next((each for each in FORMATS if each.recognise(head)), None):
        return format, found
    inner = Head(signatures.inflated(head.data, _HEAD_BYTES) or b"", None)
    format = next((each for each in FORMATS if each.unpacks and each.recognise(inner)), None)
    if format and format.function != "open":
        return format, found
    is_opaque = head.data.startswith(signatures.GZIP) and not inner.data
    if isinstance(found, Blob) and (format or is_opaque):
        format, plain = _recognise(unpack_stream(found))
        if format.unpacks or not found.store.is_remote:  # a copy's links would lead to local files
            return format, plain
    raise _refusal(found)


def _open(format: Registered, found: object, options: Options, is_copy: bool = False) -> Format:
    try:
        one = _imported(format.opener)(found, options)
    except CorruptDataError as error:
        if is_copy:  # whose offsets the user can't look up
            raise CorruptDataError(f"once unpacked, {error._cause}", error.path) from None
        raise
    return Arrays(one, options.decode) if isinstance(one, Container) else one


def _imported(place: str) -> Any:
    module, _, function = place.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), function)


def _refusal(found: Blob | Folder) -> Exception:
    if isinstance(found, Folder):
        database = found.find("data.mdb")  # LMDB is a folder to its users
        return _refusal(database) if isinstance(database, Blob) else found.is_no_file()
    start = found.read(0, _HEAD_BYTES)
    inner = signatures.inflated(start, _HEAD_BYTES) or b""
    readable = [each for each in FORMATS if each.function == "open"]
    if not (what := signatures.describe(start) or (inner and signatures.describe(inner))):
        if found.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
            what = "a table in text, which fastread does not read; convert it to Parquet"
        elif start.startswith(signatures.GZIP):
            names = ", ".join(each.name for each in readable if each.unpacks)
            what = f"gzipped, and holds none of {names}; unpack it with `gunzip`"
        else:
            names = ", ".join(dict.fromkeys(each.name for each in readable if each.name != "HDF5"))
            what = f"not HDF5, {names}; if it is an array without a header, use fastread.open_raw"
    return ValueError(f"{found.name} is {what}")
