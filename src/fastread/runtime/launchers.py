"""What torch's process group and the launchers' variables say about a job's processes."""

import os
import re
import sys

# As torchrun and Accelerate, Open MPI, MPICH and Intel MPI, and MVAPICH set them.
_LOCAL_SIZES = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
)


def process_group() -> tuple[int, int] | None:
    """This process's rank and the world size, once ``torch.distributed`` is initialised."""
    group = sys.modules.get("torch.distributed")  # a process group implies that it is imported
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return None


def launched_world_size() -> int:
    """How many ranks the job has, by its process group or else by ``WORLD_SIZE``."""
    return group[1] if (group := process_group()) else _number("WORLD_SIZE") or 1


def local_ranks() -> int:
    """How many of the job's ranks run on this machine."""
    if told := next(filter(None, map(_number, _LOCAL_SIZES)), 0):
        return told
    if (tasks := _slurm_tasks()) > 1:  # a single task may have started ranks of its own
        return tasks
    # Lightning and mp.spawn give no count. On several machines they run a rank for each GPU.
    ranks, torch = launched_world_size(), sys.modules.get("torch")
    if ranks == 1 or os.environ.get("MASTER_ADDR", "localhost") in ("localhost", "127.0.0.1"):
        return ranks
    return min(ranks, torch.cuda.device_count() or 1) if torch else 1


def slurm_cpus() -> int:
    """The CPUs that SLURM gave all of the job's tasks on this node, or 0."""
    return _number("SLURM_CPUS_ON_NODE")


def _slurm_tasks() -> int:
    """The tasks that srun started on this node. "4(x2),3" means three nodes, with 4, 4 and 3."""
    layout, node = os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""), _number("SLURM_NODEID")
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", layout):
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks)
    return 0


def _number(variable: str) -> int:
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else 0
