"""Sources that are sampled in given proportions."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastread.readers.mixture import Mixture, mixture_of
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
        inner = mixture_of(member._reader, member._label) or Mixture((len(member),), (1.0,))
        lengths += inner.lengths
        shares += (share * weight for weight in inner.weights)
    mixed: S = concat(members)._mixed(Mixture(tuple(lengths), tuple(shares)))
    return mixed._with_recipe(partial(mix, members, given))
