"""One pass of `tarfile` over a tar's headers."""

import shutil
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from fastread._errors import CorruptDataError
from fastread.formats.indexing import Fields, Reached
from fastread.formats.member_names import follow_links, link_target, plain_name
from fastread.formats.tar.index import member_fields
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import Blob

# Zeros fill a tar's last record, which has 10 KiB by default, and up to this size for a tape.
_MOST_PADDING_BYTES = 4 << 20


def scan(blob: Blob, reached: Reached) -> Fields:
    """Those of its `Index`."""
    names: list[str] = []
    places: list[tuple[int, int]] = []
    numbers: dict[str, int] = {}
    links: dict[int, str] = {}
    folders, sparse_bytes = [], 0
    for _, member in _members(blob):
        reached(member.offset / blob.size)
        name, place = member.name.partition("\0")[0], (member.offset_data, member.size)
        if member.issym():
            links[len(names)] = link_target(name, member.linkname)
        elif member.islnk():
            # It means the file that had the name when it was written, not a later one.
            target = numbers.get(plain_name(member.linkname))
            if target is None or target in links:
                links[len(names)] = plain_name(member.linkname)
            else:
                place = places[target]
        elif not member.isfile():
            folders += [name] if member.isdir() else []
            continue
        elif member.issparse():
            place = blob.size + sparse_bytes, member.size
            sparse_bytes += member.size
        numbers[plain_name(name)] = len(names)
        names.append(name)
        places.append(place)
    targets, unreadable = follow_links(links, numbers)
    for link in links:
        places[link] = places[targets[link]] if link in targets else (0, 0)
    return member_fields(names, places) | {
        "folders": folders,
        "unreadable": list(unreadable.items()),
        "sparse_bytes": sparse_bytes,
    }


def write_sparse_members(blob: Blob, out: BinaryIO) -> None:
    """End to end, with their holes filled."""
    for tar, member in _members(blob):
        if member.isfile() and member.issparse() and (content := tar.extractfile(member)):
            try:
                shutil.copyfileobj(content, out)
            except tarfile.TarError as error:
                cause = f"the sparse member {member.name!r} is damaged ({error})"
                raise CorruptDataError(cause, blob.name, offset=member.offset) from None


def _members(blob: Blob) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    offset = 0
    with blob.open(sequential=True) as file:
        try:
            tar = tarfile.TarFile(fileobj=file, encoding="utf-8")
            while member := tar.next():
                check_cancelled()
                if member.size < 0 or tar.offset <= offset:
                    raise tarfile.HeaderError("its size is negative")
                if tar.offset > blob.size:
                    cause = f"the tar file is cut short, within {member.name!r}"
                    raise CorruptDataError(cause, blob.name, offset=offset)
                offset = tar.offset
                tar.members.clear()  # type: ignore[attr-defined]  # each takes a kilobyte
                yield tar, member
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
            cause = f"the tar file is cut short, or has a damaged header ({error})"
            raise CorruptDataError(cause, blob.name, offset=offset) from None
        file.seek(offset)
        if problem := _problem_with_end(file.read(_MOST_PADDING_BYTES + 1)):
            raise CorruptDataError(problem, blob.name, offset=offset)


def _problem_with_end(rest: bytes) -> str | None:
    """`tarfile` takes whatever is no header for the end. Only zeros are."""
    zeros = len(rest) - len(rest.lstrip(b"\0"))
    if len(rest) < tarfile.BLOCKSIZE:
        return "the tar file is cut short: its end mark is missing"
    if zeros < tarfile.BLOCKSIZE:
        return "the tar file has a damaged header"
    if zeros < len(rest):
        return (
            "the tar file goes on after an end mark. Either it is damaged, or several were joined "
            "by `cat`: open those as a list, or join them by `tar --concatenate`"
        )
    if zeros > _MOST_PADDING_BYTES:
        return "the tar file is cut short: megabytes of zeros follow, as in an unfinished download"
    return None
