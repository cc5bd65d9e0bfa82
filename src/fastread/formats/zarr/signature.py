"""How a Zarr store is known. This module alone does not need zarr-python."""

import posixpath
import re

from fastread._errors import CorruptDataError
from fastread.formats import signatures
from fastread.formats.format import Head
from fastread.formats.zip import read_directory
from fastread.store.blob import Blob

#: One of these lies at the top of every store.
DOCUMENTS = "zarr.json", ".zgroup", ".zarray", ".zmetadata"

_FIRST_MEMBER_IS_NPY = re.compile(rb"PK\x03\x04.{26}[^\0]*?\.npy", re.DOTALL)


def is_zarr(head: Head) -> bool:
    if not isinstance(head.found, Blob):
        return _has_document(head)
    if posixpath.basename(head.found.name) in DOCUMENTS:  # for `ZarrStore` to explain
        return True
    if not signatures.is_zip(head) or _FIRST_MEMBER_IS_NPY.match(head.data):
        return False
    if any(name.encode() in head.data for name in DOCUMENTS):  # spares a second listing
        return True
    try:
        names = [entry.filename for entry in read_directory(head.found)]
    except CorruptDataError:
        return False
    return any(posixpath.basename(name) in DOCUMENTS for name in names)


def _has_document(head: Head) -> bool:
    """S3 refuses a key that is missing to those who may not list the bucket."""
    refusals = []
    for name in DOCUMENTS:
        try:
            if head.has_child(name):
                return True
        except PermissionError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return False
