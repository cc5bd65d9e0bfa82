"""What the values under each key are like, which settles a column's kind for every batch."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

# An object with more keys, or deeper down, is a mapping of the user's and no set of columns.
_MOST_FIELDS = 256
_MOST_DEPTH = 32


@dataclass
class Survey:
    #: How many values are not null.
    count: int = 0
    #: Of those values, and of their items if they are lists. See `types_of`.
    types: set[str] = field(default_factory=set)
    item_types: set[str] = field(default_factory=set)
    fields: dict[str, "Survey"] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Sequence[Any], depth: int = 0) -> Self:
        """`values` has no None."""
        survey = cls(len(values), types_of(values))
        if survey.types == {"list"}:
            survey.item_types = types_of(list(itertools.chain.from_iterable(values)))
        elif survey.types == {"dict"}:
            by_key: dict[str, list[Any]] = defaultdict(list)
            for key, value in itertools.chain.from_iterable(map(dict.items, values)):
                by_key[key].append(value)
            if depth and (len(by_key) > _MOST_FIELDS or depth > _MOST_DEPTH):
                survey.types = {"mapping"}
                return survey
            for key, each in by_key.items():
                survey.fields[key] = cls.of([v for v in each if v is not None], depth + 1)
        return survey

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        count, types, item_types, fields = stored
        return cls(count, set(types), set(item_types), {k: cls.from_json(v) for k, v in fields})

    def as_json(self) -> list[Any]:
        fields = [(key, each.as_json()) for key, each in self.fields.items()]
        return [self.count, sorted(self.types), sorted(self.item_types), fields]

    def merge(self, other: "Survey", is_root: bool = True) -> None:
        self.count += other.count
        self.types |= other.types
        self.item_types |= other.item_types
        for key, each in other.fields.items():
            self.fields.setdefault(key, Survey()).merge(each, False)
        if not is_root and ("mapping" in self.types or len(self.fields) > _MOST_FIELDS):
            self.types, self.fields = {"mapping"}, {}


def number_dtype(types: set[str]) -> np.dtype[Any] | None:
    """The dtype that holds such values exactly, if there is one."""
    if types == {"bool"}:
        return np.dtype(bool)
    if types and types <= {"int", "int64"}:
        return np.dtype(np.int64)
    return np.dtype(np.float64) if types and types <= {"int", "float"} else None


def types_of(values: Sequence[Any]) -> set[str]:
    """Python's names. An int that no float holds is an "int64", and beyond that a "bigint"."""
    types = {each.__name__ for each in set(map(type, values))}
    if "int" in types:
        ints: Iterable[int] = values if len(types) == 1 else [v for v in values if type(v) is int]
        least, most = min(ints), max(ints)
        if max(-least, most) > 2**53:
            types.add("int64" if least >= -(2**63) and most < 2**63 else "bigint")
    return types
