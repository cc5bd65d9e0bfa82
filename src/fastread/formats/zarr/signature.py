"""How a Zarr store is known. This module alone does not need zarr-python."""

import posixpath
import re
import zipfile

from fastread.formats import signatures
from fastread.formats.format import Head
from fastread.store.blob import Blob

#: One of these lies at the top of every store.
DOCUMENTS = "zarr.json", ".zgroup", ".zarray", ".zmetadata"

_FIRST_MEMBER_IS_NPY = re.compile(rb"PK\x03\x04.{26}[^\0]*?\.npy", re.DOTALL)


def is_zarr(head: Head) -> bool:
    if not isinstance(head.found, Blob):
        return any(map(head.has_child, DOCUMENTS))
    if posixpath.basename(head.found.name) in DOCUMENTS:  # for `ZarrStore` to explain
        return True
    if not signatures.is_zip(head) or _FIRST_MEMBER_IS_NPY.match(head.data):
        return False
    if any(name.encode() in head.data for name in DOCUMENTS):  # spares a second listing
        return True
    try:
        with head.found.open() as file, zipfile.ZipFile(file) as archive:
            return any(posixpath.basename(name) in DOCUMENTS for name in archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
