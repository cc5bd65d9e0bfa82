"""What the scan of one shard learns, and its form in the cache folder.

That form is one line of JSON, and then the frames as pairs of int64s.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, Self

import numpy as np

from fastread import _records
from fastread.readers.batch import Indices
from fastread.runtime.threads import check_cancelled
from fastread.store.blob import Blob

FORMAT_VERSION = 2

# Large enough for full readahead, and small enough to stay in the CPU's cache for the checksums.
_WINDOW_BYTES = 4 << 20

Kind = Literal["bytes", "float32", "int64"]


class SeenFeature(NamedTuple):
    """One feature over all the records of a shard; survey.h explains the fields."""

    name: str
    is_list: bool
    kind: Kind | None
    first_record: int
    other_kind: Kind | None
    other_record: int
    records: int
    min_count: int
    max_count: int


@dataclass(frozen=True)
class Index:
    #: The start and the size of each intact record, framing included.
    frames: Indices
    features: list[SeenFeature]
    #: Whether no record has feature lists, or any other field that an Example lacks.
    only_examples: bool
    #: The number of a record that rules out inferring columns, and the cause.
    survey_failure: tuple[int, str] | None
    damaged_records: int
    #: Its byte offset and its cause.
    first_damage: tuple[int, str] | None
    #: Where the compressed stream broke off and why, if only its beginning could be scanned.
    stream_damage: tuple[int, str] | None = None

    @classmethod
    def scan(cls, blob: Blob, skip_corrupt: bool, reached: Callable[[float], None]) -> Self:
        """Scans an uncompressed file, and tells `reached` what share of it is done."""
        with blob.open(sequential=True) as file:
            scanner = _records.Scanner(blob.size, _WINDOW_BYTES, skip_corrupt)
            start, size = scanner.wanted()
            while size:
                check_cancelled()
                reached(start / blob.size)
                file.seek(start)
                if len(window := file.read(size)) < size:
                    raise OSError(f"{blob.name} changed while it was being read")
                scanner.feed(window)
                start, size = scanner.wanted()
        return cls._of(scanner.frames(), scanner.findings())

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            fields = json.loads(file.readline())
            return cls._of(file.read(), fields)

    @classmethod
    def _of(cls, frames: bytes, fields: dict[str, Any]) -> Self:
        fields["features"] = list(map(SeenFeature._make, fields["features"]))
        return cls(np.frombuffer(frames, np.int64).reshape(-1, 2), **fields)

    def save(self, file: BinaryIO) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "frames"}
        file.write(json.dumps(fields).encode() + b"\n")
        file.write(self.frames.ravel().data)
