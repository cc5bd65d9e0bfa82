"""Runs the training examples against the real packages, on the loopback interface."""

import importlib.util
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(package, *arguments):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def torchrun(processes, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = "--master-addr=127.0.0.1", f"--master-port={port}", f"--nproc-per-node={processes}"
    script = EXAMPLES / "train_torchrun.py"
    return output_of("torch", "-m", "torch.distributed.run", *options, script, *arguments)


def test_torch_learns_through_both_loaders():
    accuracies = re.findall(r"accuracy .*: (.*)", output_of("torch", EXAMPLES / "train_torch.py"))
    assert [float(accuracy) > 0.9 for accuracy in accuracies] == [True, True]


def test_two_ranks_checkpoint_and_three_resume(tmp_path):
    assert "[320, 0] of 1001" in torchrun(2, tmp_path, "--steps=5")
    assert "[1001, 1001] of 1001" in torchrun(3, tmp_path)


@pytest.mark.parametrize(
    ("package", "rows"), [("lightning", "1000 + 7000 rows"), ("accelerate", "100 + 3900 rows")]
)
def test_a_framework_resumes_and_learns(package, rows):
    output = output_of(package, EXAMPLES / f"train_{package}.py")
    assert rows in output
    assert float(re.findall(r"accuracy: (.*)", output)[-1]) > 0.9


def test_grain():
    assert "10 batches, 1000 distinct rows" in output_of("grain", EXAMPLES / "read_grain.py")


def test_ray():
    assert "1000 rows, total 288000" in output_of("ray", EXAMPLES / "read_ray.py")
