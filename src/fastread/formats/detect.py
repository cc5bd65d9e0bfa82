"""For the command line, until it uses `registry`."""

from collections.abc import Hashable

from fastread.formats import registry
from fastread.formats.arrays import Arrays
from fastread.formats.container import Container
from fastread.formats.format import Options
from fastread.store.blob import Blob


def open_container(blob: Blob, engine: None = None, seen: set[Hashable] | None = None) -> Container:
    format, plain = registry._recognise(blob)
    if not format.opener:
        raise registry._refusal(blob)
    options = Options(seen=set() if seen is None else seen)
    arrays = registry._open(format, plain, options, plain is not blob)
    assert isinstance(arrays, Arrays)
    return arrays.container
