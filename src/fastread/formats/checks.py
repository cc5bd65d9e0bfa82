"""Checks of arguments that all the opening functions take."""

from fastread.runtime.engine import Engine


def check_engine(engine: object) -> None:
    if not isinstance(engine, Engine | None):
        raise TypeError(f"engine must be a fastread.Engine, not {engine!r}")
