"""Finds out which share of an epoch this process gets."""

import os

from fastread.feed.checks import integer
from fastread.runtime.launchers import process_group


def find_rank(
    distributed: bool | None, rank: int | None, world_size: int | None
) -> tuple[int, int]:
    """The rank and the world size that a sampler's arguments stand for."""
    if rank is None and world_size is None:
        if not distributed:
            return 0, 1
        rank, world_size = _from_launcher()
    elif rank is None or world_size is None:
        raise ValueError(f"give both rank and world_size or neither, not {rank=} and {world_size=}")
    elif distributed is False:
        raise ValueError(f"distributed=False contradicts {rank=} and {world_size=}")
    rank, world_size = integer("rank", rank), integer("world_size", world_size, at_least=1)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size {world_size}, not {rank}")
    return rank, world_size


def _from_launcher() -> tuple[int, int]:
    if group := process_group():
        return group
    rank, world_size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    try:
        return int(rank or ""), int(world_size or "")
    except ValueError:
        raise ValueError(
            "distributed=True needs an initialised torch.distributed, or integers in RANK and "
            f"WORLD_SIZE, which are {rank!r} and {world_size!r}; or pass rank and world_size"
        ) from None
