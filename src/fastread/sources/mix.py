"""Sources that are sampled in given proportions."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastread._errors import DataWarning
from fastread.readers.reader import Mixture
from fastread.runtime.warn import warn
from fastread.sources.concat import concat
from fastread.sources.foreign import as_sources
from fastread.sources.source import Source

S = TypeVar("S", bound=Source[Any])


def mix(sources: Iterable[S], weights: ArrayLike) -> S:
    """The rows of ``concat(sources)``, which a `Sampler` or `Loader` draws in given proportions.

    Each part gets its share of every batch, to within a row or two, and repeats no row until it is
    used up, across epochs too. An epoch has as many rows as all the parts, or ``num_samples``.

    Parameters
    ----------
    weights : sequence of float
        One for each source, in any unit: ``[0.7, 0.3]`` or ``[7, 3]``.
    """
    members = as_sources(sources, "mix")
    given = np.array(weights, np.float64)
    if given.shape != (len(members),):
        raise ValueError(
            f"mix needs one weight for each of {len(members)} sources, not {weights!r}"
        )
    if not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
        raise ValueError(
            f"weights must be finite, not negative and not all zero, unlike {weights!r}"
        )
    given /= given.max()  # so that the sum can't overflow

    lengths: list[int] = []
    shares: list[float] = []
    for member, share in zip(members, (given / math.fsum(given)).tolist(), strict=True):
        if share and not len(member):
            raise ValueError(f"{member._label} has no rows to fill its share of the mix")
        inner = mixture_of(member) or Mixture((len(member),), (1.0,))
        lengths += inner.lengths
        shares += (share * weight for weight in inner.weights)
    mixed: S = concat(members)._mixed(Mixture(tuple(lengths), tuple(shares)))
    return mixed._with_recipe(partial(mix, members, given))


def mixture_of(source: Source[Any]) -> Mixture | None:
    """The mixture that the rows are. Warns of one that a view has cut up or rearranged."""
    reader, label = source._reader, source._label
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
