"""How a source is pickled: as the call that makes it again."""

from collections.abc import Callable
from typing import Any

# How deep pickle may follow a source that was made from another, and that from another.
_PICKLE_DEPTH = 16


class Recipe:
    """`make` is picklable, and its paths are absolute.

    If it is a partial, its first argument may hold the sources that it starts from: one, a list or
    a dict.
    """

    __slots__ = ("_ancestors", "_depth", "_make")

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self._depth = make, 0
        #: Every `_PICKLE_DEPTH`th source that it descends from, oldest first. Pickled first, they
        #: end the recursion early.
        self._ancestors: tuple[Any, ...] = ()
        if parents := _sources_in(make):
            parent = max(parents, key=lambda source: source._recipe._depth)
            self._depth, self._ancestors = parent._recipe._depth + 1, parent._recipe._ancestors
            if self._depth % _PICKLE_DEPTH == 0:
                self._ancestors += (parent,)

    def reduced(self, description: str) -> tuple[Any, ...]:
        """For `__reduce__`. Loading fails unless the source still has this description."""
        return _reopen, (self._ancestors, self._make, description)


def _sources_in(make: Callable[[], Any]) -> list[Any]:
    first: Any = next(iter(getattr(make, "args", ())), None)
    if isinstance(first, dict):
        first = list(first.values())
    items = first if isinstance(first, list) else [first]
    return [item for item in items if isinstance(getattr(item, "_recipe", None), Recipe)]


def _reopen(_ancestors: object, make: Callable[[], Any], description: str) -> Any:
    source = make()
    if source._description() != description:
        raise ValueError(
            f"{source._label} has changed since it was pickled: "
            f"it had {description}, and now has {source._description()}"
        )
    return source
