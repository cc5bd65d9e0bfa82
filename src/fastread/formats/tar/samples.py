"""Groups the members of tar files into WebDataset's samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastread._errors import DataWarning
from fastread.formats.tar.index import split_keys
from fastread.formats.tar.shard import Shard
from fastread.readers.batch import Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.ragged import Ragged, join, pick
from fastread.runtime.warn import warn

KEY = "__key__"
# Each costs memory for every row. So many come from names whose first dot was not meant as such.
_MOST_COLUMNS = 1000


class Places(NamedTuple):
    """Where one column's members lie in all the shards' bytes. A missing one is empty."""

    starts: Indices
    stops: Indices
    #: None if no member is.
    is_missing: NDArray[np.bool_] | None


class Samples:
    """The members of a shard that share a key are one row, wherever in it they lie."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = shards
        #: The number of each column, by its members' extension in lower case.
        self.columns: dict[str, int] = {}
        #: For each member of each shard: its column, or -1, and its row in the shard.
        self._members: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []
        self._has_warned = False
        keys = list(map(self._add, shards))
        #: Each ends with a zero byte.
        self.keys = join(keys)
        self._first_rows = offsets_of(np.array(list(map(len, keys))))

    def __len__(self) -> int:
        return len(self.keys)

    def keys_of(self, rows: Indices) -> list[str]:
        return split_keys(pick(self.keys, rows).values.tobytes())

    def file_of(self, row: int) -> str:
        return self.shards[int(np.searchsorted(self._first_rows, row, side="right")) - 1].name

    def places(self, name: str) -> Places:
        starts, sizes = np.zeros((2, len(self)), np.int64)
        is_missing, first_byte = np.ones(len(self), bool), 0
        for shard, first_row, (columns, rows) in zip(
            self.shards, self._first_rows[:-1], self._members, strict=True
        ):
            is_ours = columns == self.columns[name]
            for number, cause in shard.index.unreadable:
                if is_ours[number]:
                    member = shard.index.names()[number]
                    raise ValueError(f"{shard.name}: can't read {member!r}: {cause}")
            members, filled = shard.index.members[is_ours], first_row + rows[is_ours]
            starts[filled], sizes[filled] = first_byte + members["start"], members["size"]
            is_missing[filled] = False
            first_byte += shard.size
        return Places(starts, starts + sizes, is_missing if is_missing.any() else None)

    def _add(self, shard: Shard) -> Ragged:
        """Returns the keys of its rows."""
        index = shard.index
        of_suffix = [self._column_of(suffix[1:].lower(), shard) for suffix in index.suffixes]
        columns = np.array(of_suffix, np.int32)[index.members["suffix"]]
        used = np.flatnonzero(columns >= 0)
        keys = index.members["key"][used].astype(np.int64)
        text = np.frombuffer(index.keys, np.uint8)
        all_keys = Ragged(text, np.append(0, np.flatnonzero(text == 0) + 1))

        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        leaders = firsts[places]
        cells = np.sort(keys * _MOST_COLUMNS + columns[used])
        if len(repeated := cells[1:][cells[1:] == cells[:-1]] // _MOST_COLUMNS):
            _part_repeats(leaders, np.flatnonzero(np.isin(keys, repeated)), keys, columns[used])
            self._warn_of_repeat(shard, *split_keys(all_keys[repeated[0]].tobytes()))
        rows = np.zeros(len(columns), np.int32)
        firsts, rows[used] = np.unique(leaders, return_inverse=True)
        self._members.append((columns, rows))
        return pick(all_keys, keys[firsts])

    def _column_of(self, extension: str, shard: Shard) -> int:
        if extension in ("", KEY):
            return -1
        if (column := self.columns.setdefault(extension, len(self.columns))) == _MOST_COLUMNS:
            raise ValueError(
                f"{shard.name} has more than {_MOST_COLUMNS:,} extensions, such as {extension!r}, "
                "and each would be a column: a key ends at the first dot of a file's name. "
                "For a folder of images in a tar file, use fastread.open_images"
            )
        return column

    def _warn_of_repeat(self, shard: Shard, key: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"{shard.name} has the key {key!r} more than once, and each is a row. If the later "
                "was to replace the earlier, as by `tar --update`, unpack it and pack it again",
                DataWarning,
            )


def _part_repeats(leaders: Indices, members: Indices, keys: Indices, columns: Indices) -> None:
    """Where a key has two members for one column, only neighbours can be told to belong together.

    `leaders` has, for each member, the first member of its row.
    """
    seen: set[int] = set()
    for member, column in zip(members.tolist(), columns[members].tolist(), strict=True):
        if not seen or keys[member - 1] != keys[member] or column in seen:
            leaders[member], seen = member, {column}
        else:
            leaders[member] = leaders[member - 1]
            seen.add(column)
