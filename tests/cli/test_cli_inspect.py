import os
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import tfrecord_writer as tf

import fastread


def arrays_of(report):
    return {array["name"]: array for array in report["arrays"]}


def test_reports_the_layout_and_the_cost_that_the_core_pays(cli, tall):
    report = cli.json("inspect", tall)
    assert report["format_version"] == 1
    assert report["arrays"] == [
        {
            "name": "x",
            "shape": [2400, 128],
            "dtype": "float32",
            "layout": "chunked",
            "chunks": [600, 16],
            "filters": ["shuffle", "gzip"],
            "native": True,
            "reason": None,
            "row_bytes": 512,
            "row_cost_bytes": 8 * 600 * 16 * 4,
            "row_cost_ratio": 600,
        }
    ]
    with fastread.open(tall) as array:
        array.take([7])
        assert array.stats().chunks_decoded == 8
    line = next(line for line in cli.text("inspect", tall).splitlines() if line.startswith("x "))
    assert all(cell in line for cell in ("(2400, 128)", "chunks (600, 16)", "gzip", "600x"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunks": (600, 128)},
        {"chunks": (1, 128), "compression": 1},
        {"chunks": (16, 128), "compression": "lzf"},
    ],
)
def test_a_good_layout_draws_no_advice(cli, rows, options):
    with h5py.File("good.h5", "w") as file:
        file.create_dataset("x", data=rows, **options)
        file.create_dataset("label", data=np.arange(20_000), chunks=(20_000,), compression=1)
    assert cli.json("inspect", "good.h5")["advice"] == []
    assert "repack" not in cli.text("inspect", "good.h5")


@pytest.mark.parametrize(("share", "often"), [(2, "once"), (0.1, "about 7 times an epoch")])
def test_tall_chunks_draw_no_advice_where_a_loader_copes(cli, rows, tall, cache_of, share, often):
    cache_of(int(rows.nbytes * share))
    assert cli.json("inspect", tall)["advice"] == []
    assert f"each chunk only {often}." in " ".join(cli.text("inspect", tall).split())


def follow(cli, *arguments):
    """Runs the one command that inspect advises. Returns what that wrote, which draws none."""
    (advice,) = cli.json("inspect", *arguments)["advice"]
    program, *command = shlex.split(advice["step"])
    assert (program, advice["kind"]) == ("fastread", "repack")
    assert advice["step"] in cli.text("inspect", *arguments)
    written = cli.json(*command)["open"]
    assert cli.json("inspect", written)["advice"] == []
    return written


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (600, 16), "compression": 1},
        {"chunks": (600, 128), "compression": "lzf"},
        {"chunks": (600, 4)},
        {"chunks": (4, 128), "scaleoffset": 0},
    ],
)
def test_the_advised_command_mends_a_bad_layout(cli, rows, options, cache_of):
    cache_of(rows.nbytes // 30)
    with h5py.File("it's bad.h5", "w") as file:
        file.create_dataset("x", data=rows.astype("i4"), **options)
    Path("it's bad-repacked.h5").touch()
    with fastread.open(follow(cli, "it's bad.h5")) as array:
        assert array.native
        np.testing.assert_array_equal(array[:], rows)


def test_the_advised_command_mends_fortran_order(cli, rows):
    np.save("columns.npy", np.asfortranarray(rows))
    np.testing.assert_array_equal(fastread.open(follow(cli, "columns.npy"))[:], rows)


def test_shards_are_summed_and_the_worst_layout_counts(cli, rows, tall, cache_of):
    cache_of(rows.nbytes // 30)
    os.mkdir("shards")
    with h5py.File("shards/0.h5", "w") as file:
        file["x"] = rows[:5]
    tall.rename("shards/1.h5")
    for path in "shards", "shards/*.h5":
        report = cli.json("inspect", path)
        assert report["files"]["count"] == 2
        assert report["files"]["largest_bytes"] == os.path.getsize("shards/1.h5")
        assert arrays_of(report)["x"]["shape"] == [2405, 128]
        assert arrays_of(report)["x"]["chunks"] == [600, 16]
    assert "tf.data" not in cli.text("inspect", "shards")
    assert len(fastread.open(follow(cli, "shards/*.h5"))) == 2405

    with h5py.File("shards/2.h5", "w") as file:
        file["x"] = rows[:5, :3]
    assert "2.h5" in arrays_of(cli.json("inspect", "shards"))["x"]["reason"]


def test_an_empty_shard_does_not_hide_what_a_row_costs(cli):
    for rows in range(2):
        np.save(f"{rows}.npy", np.zeros((rows, 2)))
    (array,) = cli.json("inspect", "*.npy")["arrays"]
    assert array["row_bytes"] == 16


def test_many_small_shards_are_explained_but_draw_no_advice(cli):
    for number in range(21):
        tf.write(Path(f"{number}.tfrecord"), [tf.example(label=tf.integers([number]))])
    report = cli.json("inspect", "*.tfrecord")
    assert (report["format"], report["files"]["count"], report["advice"]) == ("TFRecord", 21, [])
    assert "100 MB or more each, and ten or more per host" in report["notes"][-1]
    assert "too small, and enough for 2 hosts" in report["notes"][-1]
    assert arrays_of(report)["label"]["shape"] == [21]


def test_says_why_h5py_reads_an_array_and_advises_only_what_helps(cli):
    with h5py.File("text.h5", "w") as file:
        words = np.array(["word"] * 140_000, object)
        file.create_dataset("words", data=words, chunks=(70_000,), compression=1)
        file["records"] = np.array([("a",)], [("s", h5py.string_dtype())])
        file["scalar"] = 1
        file["nowhere"] = h5py.SoftLink("/gone")
    report = cli.json("inspect", "text.h5")
    assert arrays_of(report)["words"]["native"]
    assert not arrays_of(report)["records"]["native"]
    assert "variable-length" in arrays_of(report)["records"]["reason"]
    assert arrays_of(report)["scalar"]["layout"] == "scalar"
    assert report["advice"] == []


def test_other_formats(cli, photos):
    np.savez("pair.npz", x=np.zeros((4, 3), "f2"), y=np.arange(4))
    assert arrays_of(cli.json("inspect", "pair.npz"))["x"]["row_bytes"] == 6
    assert list(arrays_of(cli.json("inspect", "pair.npz", "y"))) == ["y"]

    np.zeros(31, "u2").tofile("raw.bin")
    raw = cli.json("inspect", "raw.bin", "--dtype", "u2", "--row-shape", "2,3", "--offset", 2)
    assert raw["arrays"][0]["shape"] == [5, 2, 3]

    Path("digits").write_bytes(b"\0\0\x08\x01\0\0\0\x03abc")
    assert cli.json("inspect", "digits")["arrays"][0]["shape"] == [3]

    report = cli.json("inspect", photos)
    assert report["files"]["count"] == 12
    assert arrays_of(report)["image"]["shape"] == [12, None]
    os.mkdir("splits")
    photos.rename("splits/train")
    assert arrays_of(cli.json("inspect", "splits", "train"))["label"]["shape"] == [12]
    assert cli.json("inspect", "splits")["files"]["count"] == 12


def test_a_sparse_matrix_is_one_array(cli):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.csr_array(np.eye(10, dtype="f4"))
    sparse.save_npz("csr.npz", matrix, compressed=False)
    sparse.save_npz("csc.npz", matrix.tocsc(), compressed=False)
    (array,) = cli.json("inspect", "csr.npz")["arrays"]
    assert (array["shape"], array["row_bytes"]) == ([10, 10], 8)
    assert "tocsr" in cli.text("inspect", "csc.npz")


def test_other_peoples_files_get_a_report_or_one_message(cli, corpus):
    paths = sorted(path for path in corpus.glob("*/*.*") if path.is_file())[::3]
    outcomes = {path: cli.run("inspect", path, "--json") for path in paths}
    failed = {path: outcome.err for path, outcome in outcomes.items() if outcome.status}
    assert all(path.name in message for path, message in failed.items()), failed
    assert len(failed) < len(paths) / 4
