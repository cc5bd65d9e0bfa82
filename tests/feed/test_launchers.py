"""Ranks divide a machine's threads and cache, whatever started them."""

import pytest

import fastread
from fastread.runtime import resources


@pytest.fixture(autouse=True)
def twelve_cpus(monkeypatch):
    monkeypatch.setattr(resources, "allowed_cpus", lambda: 12)
    for name in ("FASTREAD_THREADS", "FASTREAD_CACHE_BYTES", "MASTER_ADDR"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("variables", "ranks", "threads"),
    [
        ({"LOCAL_WORLD_SIZE": 2, "WORLD_SIZE": 8, "SLURM_STEP_TASKS_PER_NODE": "1(x4)"}, 2, 6),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": 3}, 3, 4),
        ({"MPI_LOCALNRANKS": 4}, 4, 3),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": 1}, 4, 3),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": 2}, 3, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_CPUS_ON_NODE": 48}, 4, 12),  # bound already
        ({"SLURM_TASKS_PER_NODE": "4"}, 1, 12),  # a batch script that has not called srun
        ({"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1"}, 2, 6),  # as Lightning sets them
    ],
)
def test_the_defaults_are_divided(monkeypatch, variables, ranks, threads):
    whole = fastread.Engine().cache_bytes
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    engine = fastread.Engine()
    assert (engine.cache_bytes, engine.threads) == (whole // ranks, threads)
