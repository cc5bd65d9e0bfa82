"""Divides an engine's `cache_bytes` among the passes that read with it."""

import weakref
from functools import partial
from typing import TYPE_CHECKING

from fastread.runtime.engine import Engine

if TYPE_CHECKING:
    from fastread.feed.lookahead import Lookahead

# The callbacks of a WeakSet are Python, and would swallow a Ctrl-C.
_members: dict[int, "weakref.ref[Lookahead]"] = {}


def join(member: "Lookahead") -> None:
    """For as long as it lives."""
    key = id(member)
    _members[key] = weakref.ref(member, partial(_members.pop, key))


def share_of(member: "Lookahead") -> float:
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


def _sharing(engine: Engine) -> list["Lookahead"]:
    members = (member() for member in _members.copy().values())
    return [member for member in members if member and member.engine is engine]
