"""Checks of arguments and state dicts, with complaints that show the offending value."""

import operator
from collections.abc import Mapping
from typing import Any


def integer(name: str, value: Any, *, at_least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if (number := operator.index(value)) < at_least:
        raise ValueError(f"{name} must be at least {at_least}, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    if isinstance(value, str):  # as from a command line, where "False" would be true
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def state_version(state: Any, known: int) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"a state is the dict from state_dict(), not a {type(state).__name__}")
    if (version := state_integer(state, "version")) != known:
        raise ValueError(f"the state has format version {version}; this fastread reads {known}")


def state_integer(state: Mapping[str, Any], key: str, *, at_least: int = 0) -> int:
    if key not in state:
        raise ValueError(f"the state has no {key!r}, only {list(state)}: is it from state_dict()?")
    return integer(f"the state's {key!r}", state[key], at_least=at_least)


def state_matches(state: Mapping[str, Any], key: str, ours: object) -> None:
    if state.get(key) != ours:
        raise ValueError(
            f"the state was saved with {key} {state.get(key)!r}, but here it is {ours!r}"
        )
