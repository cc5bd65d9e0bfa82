"""Lets the ranks of a process group agree on a number."""

import torch.distributed


def first_ranks(key: str, proposal: int) -> int:
    """What rank 0 first proposed under `key`. The other ranks wait until it has.

    It goes through the group's store. A collective would hang where rank 0 alone looks at a batch
    or saves a state, and under NCCL it would need a device.
    """
    store, key = torch.distributed.distributed_c10d._get_default_store(), f"fastread/{key}"
    if torch.distributed.get_rank() == 0:
        store.compare_set(key, "", str(proposal))
    return int(store.get(key))
