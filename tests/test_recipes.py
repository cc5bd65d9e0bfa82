"""The recipes of docs/recipes.md, as they stand there, against NumPy, Pillow or anndata."""

import io
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(heading):
    """What the recipe defines, and each argument of `train` over the whole epoch."""
    recipe = re.search(rf"## {heading}\n.*?```python notest\n(.*?)```", PAGE, re.DOTALL)[1]
    steps = []
    names = {"train": lambda *arguments: steps.append(arguments)}
    exec(recipe, names)
    return names, [np.concatenate(each) for each in zip(*steps, strict=True)]


def assert_same_samples(trained, expected):
    """In any order."""
    ours, theirs = (
        sorted(tuple(np.asarray(part).tobytes() for part in sample) for sample in each)
        for each in (zip(*trained, strict=True), expected)
    )
    assert ours == theirs


def test_imagenet():
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    image = pytest.importorskip("PIL.Image")
    Path("imagenet").mkdir()
    rows, colours = [], []
    for label, colour in enumerate(["orange", "teal", "navy", "olive"]):
        jpeg = io.BytesIO()
        image.new("RGB", (500, 375), colour).save(jpeg, "JPEG")
        rows.append({"image": {"bytes": jpeg.getvalue(), "path": f"{label}.JPEG"}, "label": label})
        colours.append(image.open(jpeg).getpixel((0, 0)))
    for shard in range(2):
        pq.write_table(pa.Table.from_pylist(rows[shard::2]), f"imagenet/train-{shard}.parquet")
    _, (pixels, labels) = run("ImageNet")
    assert sorted(labels) == [0, 1, 2, 3]
    expected = (np.array(colours) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    expected = np.broadcast_to(expected[labels, :, None, None], (4, 3, 224, 224))
    np.testing.assert_allclose(pixels, expected, atol=1e-5)


def test_robot_learning():
    rng, expected = np.random.default_rng(0), []
    with h5py.File("lift.hdf5", "w") as file:
        for number, length in enumerate([40, 1, 17, 30]):
            images = rng.integers(256, size=(length, 84, 84, 3), dtype=np.uint8)
            actions = rng.random((length, 7))
            demo = file.create_group(f"data/demo_{number}")
            demo["obs/agentview_image"], demo["actions"] = images, actions
            demo["obs/robot0_eef_pos"] = rng.random((length, 3))
            for step in range(length):
                ahead = step + np.arange(16)
                seen = images[[max(step - 1, 0), step]]
                expected.append((seen, actions[np.minimum(ahead, length - 1)], ahead < length))
    assert_same_samples(run("Robot learning")[1], expected)


def test_language_models():
    rng, sequences = np.random.default_rng(0), {}
    for name, count in ("web", 42), ("code", 8):
        tokens = rng.integers(50_000, size=count * 1024 + 99, dtype=np.uint16)
        for number, shard in enumerate(np.array_split(tokens, 3)):
            shard.tofile(f"{name}-{number}.bin")
        sequences |= {tuple(tokens[at * 1024 :][:1025].tolist()): name for at in range(count)}
    _, (inputs, targets) = run("Language models")
    np.testing.assert_array_equal(inputs[:, 1:], targets[:, :-1])
    drawn = list(map(tuple, np.column_stack([inputs, targets[:, -1]]).tolist()))
    is_web = np.array([sequences[each] == "web" for each in drawn])
    assert np.abs(is_web.reshape(5, 10).sum(axis=1) - 7).max() <= 1
    assert len(set(drawn)) == is_web.sum() + 8  # only the code is used up, and so repeated


def test_weather():
    netcdf = pytest.importorskip("netCDF4")
    values = np.random.default_rng(0).integers(999, size=(2, 30, 5, 4, 6)) * 0.5
    for year, times in (2020, slice(0, 18)), (2021, slice(18, 30)):
        with netcdf.Dataset(f"era5-{year}.nc", "w") as file:
            sizes = {"time": None, "level": 5, "latitude": 4, "longitude": 6}
            for name, size in sizes.items():
                file.createDimension(name, size)
            file.createVariable("level", "i4", "level")[:] = [50, 250, 500, 700, 850]
            for name, units, field in zip("tz", ("K", "m"), values, strict=True):
                variable = file.createVariable(name, "i2", tuple(sizes), zlib=True)
                variable.scale_factor, variable.units = 0.5, units
                variable[:] = field[times]
    channels = np.concatenate(values[:, :, [1, 2, 4]], axis=1)
    assert_same_samples(run("Weather")[1], zip(channels, channels[6:], strict=False))


def test_single_cell_atlases():
    anndata, pd = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    sparse = pytest.importorskip("scipy.sparse")
    rng, studies = np.random.default_rng(0), []
    Path("atlas").mkdir()
    for number, types in enumerate([["B", "T"], ["NK", "T", None], ["B"]]):
        genes = pd.DataFrame(index=[f"gene {n}" for n in rng.permutation(40)[:30]])
        cells = [f"{number}-{cell}" for cell in range(70)]
        obs = pd.DataFrame({"cell_type": pd.Categorical(rng.choice(types, 70))}, cells)
        counts = sparse.csr_matrix(rng.poisson(0.3, (70, 30)).astype(np.float32))
        studies.append(anndata.AnnData(counts, obs, genes))
        studies[-1].write_h5ad(f"atlas/{number}.h5ad")
    names, trained = run("Single-cell atlases")
    whole = anndata.concat(studies, join="outer")
    assert sorted(names["genes"]) == sorted(whole.var_names)
    labels = pd.Categorical(whole.obs["cell_type"], names["cell_types"]).codes
    assert_same_samples(trained, zip(whole[:, names["genes"]].X.toarray(), labels, strict=True))
