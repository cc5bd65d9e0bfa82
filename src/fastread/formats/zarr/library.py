"""zarr-python, reading through our folders and blobs."""

import asyncio
import errno
import json
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from fastread._errors import CorruptDataError
from fastread.formats.zarr.hierarchy import Json, Node, read_document
from fastread.runtime.warn import ignoring_warnings
from fastread.store.blob import Blob, Folder
from fastread.store.local import LOCAL

try:
    import zarr
    from zarr.abc import store as stores
    from zarr.storage import StorePath
except ImportError as error:
    raise ImportError('Zarr needs zarr-python 3: pip install "fastread[zarr]"') from error


def parsed(node: Node, label: str) -> Any:
    """The `zarr.Array` that a node describes. Making it reads nothing."""
    metadata = {key: value for key, value in node.metadata.items() if key != "attributes"}
    text = json.dumps(metadata)
    if '"id": "pickle"' in text:
        raise ValueError(f"{label} holds pickles, which fastread never loads")
    try:
        # It warns of what other libraries may be unable to read, which is the writer's concern.
        with ignoring_warnings(f"zarr|numcodecs|{__name__}"):
            return zarr.Array.from_dict(StorePath(_Snapshot(node.folder)), json.loads(text))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"zarr-python can't read the metadata of {label}: {cause}") from None


@contextmanager
def for_one_batch(node: Node, array: Any) -> Iterator[Any]:
    """`array` on one version of each file, with the checks that the core makes after a batch."""
    snapshot = _Snapshot(node.folder)
    try:
        yield zarr.Array(zarr.AsyncArray(array.metadata, StorePath(snapshot)))
    except Exception as error:
        snapshot.verify(node)  # that a file was rewritten explains it better
        while isinstance(error, ExceptionGroup):  # as zarr-python 3.5 raises for a shard's reads
            error = error.exceptions[0]
        raise error from error.__cause__
    snapshot.verify(node)


class _Snapshot(stores.Store):
    """Finds each file once, so that a shard's index and its chunks come from one version."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, folder: Folder) -> None:
        super().__init__(read_only=True)
        self._folder = folder
        self._found: dict[str, Blob | None] = {}

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if self._folder.store.is_remote:
            data = await asyncio.to_thread(self._read, key, byte_range)
        else:
            data = self._read(key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> Any:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("this store only reads chunks")

    exists = set = delete = list = list_prefix = list_dir = _refuse

    def verify(self, node: Node) -> None:
        is_remote = self._folder.store.is_remote  # whose requests are each pinned to a version
        for blob in self._found.values():
            if blob and not is_remote and not blob.is_unchanged():
                raise blob.changed()
        if None not in self._found.values() and (is_remote or not node.text):
            return
        if not (now := read_document(self._folder, node.key)):
            cause = "the array's metadata is gone, so its store has been removed or moved"
            raise FileNotFoundError(errno.ENOENT, cause, self._folder.name)
        if node.text and not _has_only_grown(node.metadata, now.metadata):
            cause = "the array has been replaced or has shrunk since it was opened; open it again"
            raise CorruptDataError(cause, now.blob.name)

    def _read(self, key: str, wanted: Any) -> bytes | None:
        if key not in self._found:
            self._found.setdefault(key, self._find(key))
        if not (blob := self._found[key]):
            return None
        if isinstance(wanted, stores.RangeByteRequest):
            start, end = wanted.start, wanted.end
        elif isinstance(wanted, stores.SuffixByteRequest):
            start, end = blob.size - wanted.suffix, blob.size
        else:
            start, end = wanted.offset if wanted else 0, blob.size
        # In a shard, zarr-python takes an empty reply for a chunk that was never written.
        if not 0 <= start < end <= blob.size:
            raise CorruptDataError("the chunk or shard is damaged or cut short", blob.name)
        return blob.read(start, end - start)

    def _find(self, key: str) -> Blob | None:
        store, path = self._folder.store, self._folder.subfolder(key).path
        try:
            return store.blob(path)
        except FileNotFoundError:
            pass
        # As Directory::check_absent in csrc/store/folder.cpp.
        for part in [Path(path), *Path(path).parents[: key.count("/")]] if store is LOCAL else ():
            if part.is_symlink() and not part.is_dir():
                cause = "it is a link to a file or folder that is missing"
                raise CorruptDataError(cause, str(part))
        return None


def _has_only_grown(old: Json, new: Json) -> bool:
    """Shrinking deletes chunks, which would then read as the fill value."""
    return _lasting(new) == _lasting(old) and all(map(operator.ge, new["shape"], old["shape"]))


def _lasting(metadata: Json) -> str:
    """All but what appending changes. As text, in which NaN equals itself."""
    fields = {key: value for key, value in metadata.items() if key not in ("shape", "attributes")}
    return json.dumps(fields, sort_keys=True)
