"""The parts of a mixture and their weights, which views that keep its rows keep too."""

from typing import TYPE_CHECKING, Any, NamedTuple

from fastread._errors import DataWarning
from fastread.runtime.warn import warn

if TYPE_CHECKING:
    from fastread.readers.reader import Reader


class Mixture(NamedTuple):
    """The parts lie end to end. The weights sum to 1."""

    lengths: tuple[int, ...]
    weights: tuple[float, ...]


def mixture_of(reader: "Reader[Any]", label: str) -> Mixture | None:
    """The mixture that the rows are. Warns of one that a view has cut up or rearranged."""
    kept, waiting = set(), [reader]
    while waiting:
        each = waiting.pop()
        if each.mixture:
            kept.add(each.mixture)
        else:
            waiting += each.row_for_row
    if len(kept) > 1:
        raise ValueError(f"the columns of {label} are mixed differently; mix whole tables instead")
    if not kept and any(each.mixture for each in reader.descendants()):
        warn(
            f"{label} is made from a mix but has other rows, so the weights of the mix do not "
            "apply to it. Make the subset, patches or join of each part first, and mix last.",
            DataWarning,
        )
    return next(iter(kept), None)
