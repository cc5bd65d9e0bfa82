"""`concat(join=)` against `anndata.concat`."""

import pickle

import h5py
import numpy as np
import pytest

import fastread
from fastread.readers.stored import Stored

anndata = pytest.importorskip("anndata")
pd = pytest.importorskip("pandas")
sparse = pytest.importorskip("scipy.sparse")

GENES = [list("dabc"), list("cbef"), list("bgcad"), list("dabc")]
TYPES = [["T", "B", None], ["NK", "T"], [f"kind {n}" for n in range(200)], ["B"]]
LENGTHS = [7, 5, 200, 3]


def write(folder, kinds="ssss", dtypes="ffff", genes=GENES):
    parts, rng = [], np.random.default_rng(0)
    for number, (kind, dtype, names) in enumerate(zip(kinds, dtypes, genes, strict=False)):
        length = LENGTHS[number]
        x = rng.integers(-3, 9, (length, len(names))).clip(0).astype(dtype)
        obs = pd.DataFrame(index=[f"{number}-{cell}" for cell in range(length)])
        obs["type"] = pd.Categorical(np.resize(np.array(TYPES[number], object), length))
        obs["depth"] = x.sum(axis=1)
        if number == 1:
            obs["donor"], obs["age"], obs["ill"] = pd.Categorical(["x"] * length), 40, True
        x = sparse.csr_matrix(x) if kind == "s" else x
        parts.append(anndata.AnnData(x, obs, pd.DataFrame(index=names)))
        parts[-1].write_h5ad(folder / f"{number}.h5ad")
    return parts


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def names_of(column):
    return [None if code < 0 else column.categories[code] for code in column[:]]


@pytest.mark.parametrize("dtypes", ["ffff", "fhfd"])
@pytest.mark.parametrize("kinds", ["ssss", "dddd", "dsds"])
@pytest.mark.parametrize(
    ("join", "names"), [("inner", "bc"), ("outer", "dabcefg"), (list("gzab"), "gzab")]
)
def test_matrices_and_columns_equal_anndatas(tmp_path, kinds, dtypes, join, names):
    whole = anndata.concat(write(tmp_path, kinds, dtypes), join="outer", fill_value=0)
    expected = whole.to_df().reindex(columns=list(names), fill_value=0).to_numpy(whole.X.dtype)
    tables = fastread.open_each(tmp_path / "*.h5ad", ["X", "obs/type", "obs/depth"])
    atlas = pickle.loads(pickle.dumps(fastread.concat(tables, join=join)))
    assert atlas["X"].column_names.tolist() == atlas.column_names.tolist() == list(names)

    rows = np.random.default_rng(1).integers(len(whole), size=600)
    batch = atlas.submit(rows).result()
    assert sparse.issparse(batch["X"]) == sparse.issparse(whole.X)
    np.testing.assert_array_equal(dense(batch["X"]), expected[rows], strict=True)
    np.testing.assert_array_equal(batch["obs/depth"], whole.obs["depth"].to_numpy()[rows])
    types = whole.obs["type"].astype(object)
    assert names_of(atlas["obs/type"]) == types.where(types.notna(), None).tolist()
    assert atlas["obs/type"].categories[:3].tolist() == ["B", "T", "NK"]
    assert atlas.take([])["X"].shape == (0, len(names))
    matrix = atlas["X"].dense() if "s" in kinds else atlas["X"]
    np.testing.assert_array_equal(matrix[5:9, 1:], expected[5:9, 1:])


def test_a_batch_asks_the_core_once_for_each_array_however_many_files(tmp_path, monkeypatch):
    write(tmp_path)
    tables = fastread.open_each(tmp_path / "*.h5ad", ["X", "obs/type"])
    atlas, requests, fill_rows = fastread.concat(tables * 5, join="outer"), [], Stored.fill_rows
    monkeypatch.setattr(Stored, "fill_rows", lambda *args: requests.append(1) or fill_rows(*args))
    atlas[:]
    assert len(requests) == 4  # data, indices, and the codes of each of two dtypes


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")
def test_columns_that_some_lack_are_dropped_or_missing(tmp_path):
    parts = write(tmp_path)
    frames = fastread.open_each(tmp_path / "*.h5ad", "obs")
    assert set(fastread.concat(frames, join="inner").columns) == {"_index", "type", "depth"}
    obs = pickle.loads(pickle.dumps(fastread.concat(frames, join="outer")))
    expected = anndata.concat(parts, join="outer").obs
    np.testing.assert_array_equal(obs["age"][:], expected["age"].to_numpy(float, na_value=np.nan))
    assert obs["donor"][:].tolist() == expected["donor"].cat.codes.tolist()
    assert obs["ill"][:].mask.tolist() == expected["ill"].isna().tolist()


@pytest.mark.parametrize("name", ["X", "obs/type"])
@pytest.mark.parametrize("other", ["1", "2"])
def test_without_join_the_error_points_to_it(tmp_path, name, other):
    write(tmp_path)
    with pytest.raises(ValueError, match=f'{other}.h5ad.*join="inner"'):
        fastread.open([tmp_path / "0.h5ad", tmp_path / f"{other}.h5ad"], name)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_a_repeated_gene_is_refused_only_where_it_has_to_be_matched(tmp_path):
    parts = write(tmp_path, "sss", genes=[list("aab"), list("aab"), list("ba")])
    matrices = fastread.open_each(tmp_path / "*.h5ad")
    alike = fastread.concat(matrices[:2], join="outer")
    np.testing.assert_array_equal(dense(alike[:]), np.vstack([dense(p.X) for p in parts[:2]]))
    assert fastread.concat(matrices, join=["b"]).shape == (212, 1)
    with pytest.raises(ValueError, match=r"h5ad:X has 2 genes named 'a'.*var_names_make_unique"):
        fastread.concat(matrices, join="inner")


def test_views_carry_the_names_of_the_genes_that_they_pick(tmp_path):
    parts = write(tmp_path, "dsd")
    first, second, _ = fastread.open_each(tmp_path / "*.h5ad")
    for key in np.s_[[3, 2], [2], [2, 2], 1:2, ::-2, np.array([True, False, False, True])]:
        assert first.lazy[2:, key].column_names.tolist() == np.array(GENES[0])[key].tolist()
    assert first.T.column_names is first.lazy[:, 1].column_names is second.T.column_names is None
    assert first.T.subset([1, 0]).T.astype("f8").column_names.tolist() == ["a", "d"]
    picked = fastread.concat([first.lazy[:, [2, 3]], second.dense().lazy[:, 1::-1]])
    np.testing.assert_array_equal(picked[:], dense(anndata.concat(parts[:2])[:, ["b", "c"]].X))
    with pytest.raises(ValueError, match="differ in genes"):
        fastread.concat([first.lazy[:, :2], first.lazy[:, 2:]])


def test_loom_joins_as_its_transpose_also_with_h5ad(tmp_path):
    parts = write(tmp_path, "dd")
    with h5py.File(tmp_path / "1.loom", "w") as file:
        file["matrix"], file["row_attrs/Gene"] = parts[1].X.T, np.array(GENES[1], "S")
        file.create_group("col_attrs")
    first, loom = fastread.open_each([tmp_path / "0.h5ad", tmp_path / "1.loom"])
    joined = fastread.concat([first, loom.T], join="inner")
    np.testing.assert_array_equal(joined[:], anndata.concat(parts)[:, joined.column_names].X)
    with pytest.raises(ValueError, match=r"rows of .*1.loom:matrix are genes.*file.T"):
        fastread.concat([loom, loom], join="inner")


def test_the_classes_of_image_folders_are_united(tmp_path):
    image = pytest.importorskip("PIL.Image").new("RGB", (2, 2))
    for folder in "a/cat", "a/dog", "b/ant", "b/cat":
        (tmp_path / folder).mkdir(parents=True)
        image.save(tmp_path / folder / "0.png")
    folders = [fastread.open_images(tmp_path / name, size=(2, 2)) for name in "ab"]
    both = fastread.concat(folders, join="outer")
    assert both.classes == ["cat", "dog", "ant"]
    assert both[:]["label"].tolist() == [0, 1, 2, 0]


def test_bad_joins_and_damaged_files(tmp_path):
    write(tmp_path)
    with h5py.File(tmp_path / "1.h5ad", "a") as file:
        file["X/indices"][0] = 4  # which the next file has
        file["obs/type/codes"][0] = 2
    tables = fastread.open_each(tmp_path / "*.h5ad", ["X", "obs/type"])
    for column in fastread.concat(tables, join="outer").columns:
        with pytest.raises(fastread.CorruptDataError, match=r"1.h5ad.*row 0"):
            fastread.concat(tables, join="outer")[column][:]
    for join in "left", [], [1], ["a", "a"]:
        with pytest.raises(ValueError, match=r"^join "):
            fastread.concat(tables, join=join)
    with pytest.raises(ValueError, match="does not name its genes"):
        fastread.concat([tables[0]["X"], np.ones((2, 4))], join="inner")
    with pytest.raises(ValueError, match="does not name its columns"):
        fastread.concat([np.ones((2, 4))], join=["a"])
    with pytest.warns(fastread.DataWarning, match="keeps no gene"):
        assert not fastread.concat(tables[:1], join=["ENSG1"])[:]["X"].nnz


def test_dense_files_with_the_same_genes_are_one_request(tmp_path, monkeypatch):
    parts = write(tmp_path, "dddd")
    matrices = fastread.open_each(tmp_path / "*.h5ad", "X")
    atlas, requests, fill_rows = fastread.concat(matrices * 5, join="outer"), [], Stored.fill_rows
    monkeypatch.setattr(Stored, "fill_rows", lambda *args: requests.append(1) or fill_rows(*args))
    expected = anndata.concat(parts, join="outer", fill_value=0)[:, atlas.column_names].X
    np.testing.assert_array_equal(atlas[:], np.tile(expected, (5, 1)))
    assert len(requests) == len(set(map(tuple, GENES)))


def test_a_chunk_shuffle_of_a_few_genes_counts_the_chunks_at_their_stored_size(tmp_path):
    with h5py.File(tmp_path / "wide.h5ad", "w") as file:
        x, genes = np.ones((64, 100), "f"), pd.DataFrame(index=list(map(str, range(100))))
        anndata.io.write_elem(file, "/", anndata.AnnData(x, var=genes))
        del file["X"]
        file.create_dataset("X", data=x, chunks=(4, 100), compression="gzip")
    whole = fastread.open(tmp_path / "wide.h5ad", "X", engine=fastread.Engine(cache_bytes=8000))
    few = fastread.concat([whole], join=["3", "1"])
    windows = [
        fastread.Sampler(x, 4, shuffle="chunks").state_dict()["window"] for x in (whole, few)
    ]
    assert windows == [4, 4]
