"""`fastread.torch.DataLoader` under torch, Accelerate and Lightning, with gloo on loopback.

The scenarios are in framework_jobs.py. Their results are indexed by rank, epoch and step.
"""

import importlib.util
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastread

ROWS, BATCH = 101, 8
EVERY_ROW = list(range(ROWS))
# The ranks that saved, the step, and the ranks that resume. An epoch has 13 steps, or 7 on two.
RESUMED = [(1, 3, 2), (1, 9, 2), (1, 13, 2), (2, 3, 2), (2, 3, 1), (2, 7, 1)]


class Launch:
    def __init__(self, package, folder, job, ranks, **variables):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1]}
        variables |= {"WORLD_SIZE": ranks, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
        variables |= {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": 1, "FASTREAD_CACHE_BYTES": ""}
        command = [sys.executable, Path(__file__).with_name("framework_jobs.py"), job, folder]
        with ExitStack() as stack:
            children = []
            for rank in range(ranks):
                own = variables | {"RANK": rank, "LOCAL_RANK": rank}
                environment = os.environ | {name: str(value) for name, value in own.items()}
                children.append(subprocess.Popen(command, env=environment, cwd=folder))
                stack.callback(children[-1].kill)
            assert [child.wait(240) for child in children] == [0] * ranks
        reports = (folder / f"{job}-{rank}-of-{ranks}.json" for rank in range(ranks))
        self.ranks, self._reports = ranks, [json.loads(path.read_text()) for path in reports]

    def __getitem__(self, scenario):
        for report in self._reports:
            assert "value" in report[scenario], report[scenario]["traceback"]
        return [report[scenario]["value"] for report in self._reports]

    def stage(self, scenario, stage):
        return [seen[stage] for seen in self[scenario]]

    def refuses(self, scenario, words):
        return all(words in report[scenario].get("error", "") for report in self._reports)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frameworks")
    with h5py.File(folder / "rows.h5", "w") as file:
        x = np.arange(ROWS, dtype=">f4").repeat(4).reshape(ROWS, 4)
        file.create_dataset("x", data=x, chunks=(5, 4), compression="gzip")
        file["row"] = np.arange(ROWS)
    return folder


@pytest.fixture(scope="module")
def three(folder):
    return Launch("accelerate", folder, "in_torch_and_accelerate", 3)


@pytest.fixture(scope="module")
def lightning(folder):
    """By the number of ranks. One rank saves, two resume and save, and one resumes again."""

    def launch(ranks, resumed):
        checkpoints = [(saved, step) for saved, step, after in resumed if after == ranks]
        return Launch(
            "lightning", folder, "in_lightning", ranks, CHECKPOINTS=json.dumps(checkpoints)
        )

    launch(1, [])
    return {ranks: launch(ranks, RESUMED) for ranks in (2, 1)}


def flat(nested):
    return [nested] if isinstance(nested, int) else [row for part in nested for row in flat(part)]


def assert_every_row(epoch, padding=0):
    """`epoch` has each rank's batches."""
    assert len(set(map(len, epoch))) == 1
    assert sorted(set(flat(epoch))) == EVERY_ROW
    assert len(flat(epoch)) <= ROWS + padding


def assert_whole_epochs(by_rank, padding=0):
    first, second = zip(*by_rank, strict=True)
    assert_every_row(first, padding)
    assert_every_row(second, padding)
    assert flat(first)[:BATCH] != flat(second)[:BATCH]


class TestTorch:
    @pytest.mark.parametrize("case", ["different", "numbered"])
    def test_ranks_whose_seed_is_not_the_first_ones_warn_once(self, three, case):
        caught = three.stage("torch: own seeds", case)
        assert sorted(map(len, caught)) == [0, 1, 1]
        assert max(caught)[0].startswith("DataWarning")
        assert "their shares overlap" in max(caught)[0]

    @pytest.mark.parametrize("case", ["same", "unshuffled", "unsharded", "weights"])
    def test_seeds_that_do_no_harm_give_no_warning(self, three, case):
        assert three.stage("torch: own seeds", case) == [[], [], []]

    @pytest.mark.parametrize("scenario", ["made early", "made each epoch", "chunks", "resumed"])
    def test_unseeded_ranks_get_each_row_once_in_a_new_order(self, three, scenario):
        assert_whole_epochs(three[f"torch: {scenario}"])

    def test_a_distributed_sampler_is_not_sharded_again_and_resumes_from_rank_0(self, three):
        assert_whole_epochs(three["torch: given sampler"], padding=1)

    def test_drop_last_gives_full_steps(self, three):
        for epoch in zip(*three["torch: drop_last"], strict=True):
            assert np.shape(epoch) == (3, 4, BATCH)
            assert len(set(flat(epoch))) == 96

    def test_weighted_draws_are_shared_out(self, three):
        epoch = [epochs[0] for epochs in three["torch: weights"]]
        assert len(flat(epoch)) == ROWS
        assert max(flat(epoch)) == 8
        assert epoch[0][0] != epoch[1][0]

    def test_sharding_can_be_turned_off(self, three):
        assert [flat(rows) for rows in three["torch: unsharded"]] == [EVERY_ROW] * 3

    def test_equal_counts_that_cannot_be_had_name_the_ways_out(self, three):
        assert three.refuses("torch: batches of one", "even=False")

    def test_a_group_without_variables_is_noticed(self, three, monkeypatch):
        monkeypatch.delenv("FASTREAD_CACHE_BYTES", raising=False)
        assert all("every row" in message for [message] in three["torch: sampler warning"])
        assert three["torch: cache"] == [fastread.Engine().cache_bytes // 3] * 3


class TestAccelerate:
    @pytest.mark.parametrize(
        "scenario",
        [
            "shuffled",
            "chunks",
            "split_batches",
            "dispatch_batches",
            "distributed=True",
            "resumed",
            "resumed before the last step",
            "stateful",
            "sampler",
            "restored sampler",
        ],
    )
    def test_each_row_comes_once_but_for_the_last_steps_padding(self, three, scenario):
        padding = 3 * (BATCH + 3) if "resumed" in scenario else -ROWS % (3 * BATCH)
        assert_whole_epochs(three[scenario], padding)

    @pytest.mark.parametrize("scenario", ["sharded sampler", "unseeded sampler", "unprepared skip"])
    def test_what_would_go_wrong_points_to_the_dataloader(self, three, scenario):
        assert three.refuses(scenario, "fastread.torch.DataLoader")

    def test_a_rank_reads_only_its_own_rows(self, three):
        assert flat(three["read once"]) == [192] * 12

    def test_skipping_leaves_the_same_batches_and_random_numbers(self, three):
        assert all(expected == resumed != [] for expected, resumed in three["skipped"])
        assert len({resumed[0][-1] for _, resumed in three["skipped"]}) == 3

    def test_metrics_are_gathered_without_the_padding(self, three):
        assert [flat(rows) for rows in three["gathered"]] == [EVERY_ROW] * 3


@pytest.mark.parametrize("ranks", [1, 2])
class TestLightning:
    @pytest.mark.parametrize("scenario", ["fit", "reloaded"])
    def test_training_has_each_row_once(self, lightning, ranks, scenario):
        assert_whole_epochs(lightning[ranks].stage(scenario, "train"))

    @pytest.mark.parametrize(
        ("scenario", "padding"), [("fit", 0), ("batches of one", 1), ("bare loader", 0)]
    )
    def test_validation_has_each_row_after_the_sanity_check(
        self, lightning, ranks, scenario, padding
    ):
        first, second = zip(*lightning[ranks].stage(scenario, "validation"), strict=True)
        assert_every_row(first, padding * (ranks - 1))
        assert_every_row(second, padding * (ranks - 1))

    @pytest.mark.parametrize(("scenario", "same"), [("limited", False), ("overfit", True)])
    def test_short_epochs(self, lightning, ranks, scenario, same):
        first, second = zip(*lightning[ranks].stage(scenario, "train"), strict=True)
        assert len(set(flat(first))) == len(set(flat(second))) == 2 * BATCH * ranks
        assert (first == second) == same

    @pytest.mark.parametrize(
        "scenario", ["predict", "predict from a hook", "predict with a sampler"]
    )
    def test_prediction_has_each_row_in_order(self, lightning, ranks, scenario):
        shares = [flat(batches) for batches in lightning[ranks][scenario]]
        assert shares == [EVERY_ROW[rank::ranks] for rank in range(ranks)]

    def test_fabric_resumes(self, lightning, ranks):
        assert_whole_epochs(lightning[ranks]["fabric"])


@pytest.mark.parametrize(("saved", "step", "ranks"), RESUMED)
def test_lightning_resumes_with_the_rows_left_and_validates(lightning, saved, step, ranks):
    before = [epochs[0][:step] for epochs in lightning[saved].stage("fit", "train")]
    scenario = f"resumed from {saved} at {step}"
    *left, following = zip(*lightning[ranks].stage(scenario, "train"), strict=True)
    assert sorted(flat([before, left])) == EVERY_ROW
    assert_every_row(following)
    assert len(lightning[ranks].stage(scenario, "validation")[0]) >= 1 + len(left)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("how", ["", " from an epoch's end", " with torch's sampler"])
def test_a_run_that_max_steps_stopped_goes_on_with_the_rows_left(lightning, how, ranks):
    by_rank = lightning[ranks][f"extended{how}"]
    steps = len(by_rank[0]) // 2
    halves = [(batches[:steps], batches[steps:]) for batches in by_rank]
    assert_whole_epochs(halves, padding=int("sampler" in how))


def test_a_sampler_in_lightning_follows_the_epochs_or_points_to_the_dataloader(lightning):
    assert_whole_epochs(lightning[1].stage("sampler", "train"))
    assert lightning[2].refuses("sampler", "fastread.torch.DataLoader")
