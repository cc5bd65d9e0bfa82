"""Divides an engine's `cache_bytes` among the passes that read with it."""

import weakref
from functools import partial
from typing import Protocol

from fastread.runtime.engine import Engine


class Member(Protocol):
    engine: Engine
    #: The most that it could use, in kept rows or in cached chunks.
    wanted_bytes: float
    #: Whether its pass has ended, so that it holds rows only for the next.
    is_idle: bool

    @property
    def held_bytes(self) -> int: ...

    def drop(self) -> None:
        """Lets go of `held_bytes`. Any thread may call it."""


# The callbacks of a WeakSet are Python, and would swallow a Ctrl-C.
_members: dict[int, weakref.ref[Member]] = {}


def join(member: Member) -> None:
    """For as long as it lives."""
    key = id(member)
    _members[key] = weakref.ref(member, partial(_members.pop, key))


def share_of(member: Member) -> float:
    """An equal part, and an equal part of what the modest leave."""
    others = [m for m in _sharing(member.engine) if m is not member and not m.is_idle]
    left, sharing = float(member.engine.cache_bytes), len(others) + 1
    for wanted in sorted(other.wanted_bytes for other in others):
        if wanted >= left / sharing:
            break
        left, sharing = left - wanted, sharing - 1
    return left / sharing


def make_room(engine: Engine) -> None:
    """Drops what is held beyond a share. The idle get only what nobody else wants."""
    members = _sharing(engine)
    left = engine.cache_bytes - sum(
        m.held_bytes or m.wanted_bytes for m in members if not m.is_idle
    )
    for member in members:
        if member.held_bytes > (left if member.is_idle else share_of(member)):
            member.drop()
        elif member.is_idle:
            left -= member.held_bytes


def _sharing(engine: Engine) -> list[Member]:
    members = (member() for member in _members.copy().values())
    return [member for member in members if member and member.engine is engine]
