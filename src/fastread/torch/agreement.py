"""Lets the ranks of a process group agree on a number, or find that they don't.

It goes through the group's store. A collective would hang where rank 0 alone looks at a batch or
saves a state, and under NCCL it would need a device.
"""

from collections import defaultdict
from typing import Any

import torch.distributed
from torch.utils.data import get_worker_info

from fastread._errors import DataWarning
from fastread.runtime.warn import warn

_checked_seeds: defaultdict[str, set[int]] = defaultdict(set)


def first_ranks(key: str, proposal: int) -> int:
    """What rank 0 first proposed under `key`. The other ranks wait until it has."""
    if torch.distributed.get_rank() == 0:
        return _first_proposed(key, proposal)
    return int(_store().get(f"fastread/{key}"))


def check_same_seed(key: str, seed: int) -> None:
    """Compares this rank's n-th seed under `key` with the first n-th of any. It waits for none."""
    checked = _checked_seeds[key]
    if seed in checked or get_worker_info():  # a forked worker shares its parent's connection
        return
    checked.add(seed)
    try:
        theirs = _first_proposed(f"{key}/{len(checked)}", seed)
    except RuntimeError:  # the store has ended with rank 0
        return
    if theirs != seed:
        warn(
            f"Rank {torch.distributed.get_rank()} shuffles with seed {seed} and another with "
            f"{theirs}, so their shares overlap and an epoch misses rows. Give every rank the same "
            "seed, or none; or pass distributed=False if each is meant to get every row.",
            DataWarning,
        )


def _first_proposed(key: str, proposal: int) -> int:
    return int(_store().compare_set(f"fastread/{key}", "", str(proposal)))


def _store() -> Any:
    return torch.distributed.distributed_c10d._get_default_store()
