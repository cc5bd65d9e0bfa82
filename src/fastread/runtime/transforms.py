"""What the loader and image folders both need to know of a user's transform."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any


def takes_rng(transform: Callable[..., Any]) -> bool:
    if isinstance(transform, partial) and "rng" in transform.keywords:
        return False  # it has the user's own
    # A torch module is called through *args and **kwargs; `forward` has its parameters.
    try:
        return "rng" in inspect.signature(getattr(transform, "forward", transform)).parameters
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False
