"""AnnData, 10x Genomics and SciPy files, against the libraries that write them."""

import pickle

import h5py
import numpy as np
import pytest
from scipy import sparse

import fastread

ROWS = [19, 0, 7, 7, -3]
COUNTS = np.random.default_rng(0).poisson(0.5, (20, 6)).astype("f4")
GENES = ["g0", "g1", "g2", "g3", "g4", "β5"]
TYPES = ["T", "B", None, "NK"] * 5

pytestmark = pytest.mark.filterwarnings("ignore:::anndata")


@pytest.fixture
def anndata():
    return pytest.importorskip("anndata")


@pytest.fixture
def write_h5ad(anndata, tmp_path):
    import pandas as pd

    def write(name="a.h5ad", kind=sparse.csr_matrix, genes=GENES, types=TYPES, **options):
        obs = {"type": pd.Categorical(types), "dose": pd.Categorical([5, 10] * 10), "n": range(20)}
        data = anndata.AnnData(
            kind(COUNTS),
            obs=pd.DataFrame(obs, index=[f"{name}-{cell}" for cell in range(20)]),
            var=pd.DataFrame(index=genes),
            layers={"twice": kind(COUNTS * 2), "dense": COUNTS * 3},
            obsm={"pca": COUNTS[:, :2], "sparse": sparse.csr_matrix(COUNTS[:, 2:])},
        )
        data.raw = data
        data.write_h5ad(tmp_path / name, **options)
        return tmp_path / name

    return write


def assert_rows(source, expected):
    batch, expected = source.take(ROWS), dense(expected)
    assert source.shape == expected.shape
    np.testing.assert_array_equal(dense(batch), expected[ROWS], strict=True)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def assert_like_anndata(path, data):
    assert_rows(fastread.open(path), data.X)
    assert_rows(fastread.open(path, "raw/X"), data.raw.X)
    for group in "layers", "obsm":
        for name, matrix in getattr(data, group).items():
            if not hasattr(matrix, "columns"):
                assert_rows(fastread.open(path, f"{group}/{name}"), matrix)
    for name, column in data.obs.items():
        source = fastread.open(path, ["X", f"obs/{name}"])[f"obs/{name}"]
        if column.dtype == "category":
            assert_rows(source, column.cat.codes)
            assert source.categories.tolist() == column.cat.categories.tolist()
        else:
            assert_rows(source, column)
            assert source.categories is None


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array, np.array])
def test_h5ad(anndata, write_h5ad, kind, compression):
    path = write_h5ad(kind=kind, compression=compression)
    assert_like_anndata(path, anndata.read_h5ad(path))
    assert fastread.open(path).native


def test_h5ad_of_anndata_0_7(anndata, corpus):
    path = corpus / "anndata/adata.h5ad"
    assert_like_anndata(path, anndata.read_h5ad(path))


def test_h5ad_of_anndata_0_6(anndata, tmp_path):
    def write(path, genes):
        matrix = sparse.csr_matrix(COUNTS)
        with h5py.File(path, "w") as file:
            for name in "X", "raw.X":
                for part in "data", "indices", "indptr":
                    file[f"{name}/{part}"] = getattr(matrix, part)
                file[name].attrs.update(h5sparse_format="csr", h5sparse_shape=matrix.shape)
            cells = [(f"c{cell}", cell % 2, cell) for cell in range(20)]
            file["obs"] = np.array(cells, [("index", "S3"), ("type", "i1"), ("n", "f4")])
            file["var"] = file["raw.var"] = np.array(genes, [("index", "S2")])
            file["uns/type_categories"] = np.array([b"B", b"T"])
        return path

    path = write(tmp_path / "a.h5ad", list("abcdef"))
    data = anndata.read_h5ad(path)
    table = fastread.open(path, ["X", "raw.X", "obs/type", "obs/n"])
    assert_rows(table["X"], data.X)
    assert_rows(table["raw.X"], data.raw.X)
    assert_rows(table["obs/type"], data.obs["type"].cat.codes)
    assert_rows(table["obs/n"], data.obs["n"])
    assert table["obs/type"].categories.tolist() == ["B", "T"]
    other = write(tmp_path / "b.h5ad", list("abcdeg"))
    for name in "X", "raw.X":
        with pytest.raises(ValueError, match="differ in genes"):
            fastread.open([path, other], name)


def test_a_group_of_matrices_is_a_table(write_h5ad):
    layers = fastread.open(write_h5ad(), "layers")
    assert_rows(layers["twice"], COUNTS * 2)
    assert_rows(layers["dense"], COUNTS * 3)


def test_shards_join_and_keep_their_categories(write_h5ad):
    paths = [write_h5ad("a.h5ad"), write_h5ad("b.h5ad", compression="gzip")]
    table = pickle.loads(pickle.dumps(fastread.open(paths, ["X", "obs/type"]).subset(range(1, 40))))
    batch = table.take([38, 0])
    np.testing.assert_array_equal(batch["X"].toarray(), COUNTS[[19, 1]])
    assert table["obs/type"].categories[batch["obs/type"]].tolist() == ["NK", "B"]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, np.array])
def test_differing_genes_do_not_join(write_h5ad, kind):
    paths = [write_h5ad("a.h5ad", kind), write_h5ad("b.h5ad", kind, genes=GENES[::-1])]
    for name in None, "raw/X", "layers/twice", "layers/dense", ["X", "obs/n"]:
        with pytest.raises(ValueError, match=r"b\.h5ad.*differ in genes"):
            fastread.open(paths, name)
    assert len(fastread.open(paths, "obsm/pca")) == 40


def test_genes_may_be_stored_as_nullable_strings(anndata, write_h5ad):
    import pandas as pd

    plain = write_h5ad("a.h5ad")
    with anndata.settings.override(allow_write_nullable_strings=True):
        same = write_h5ad("b.h5ad", genes=pd.Index(GENES, dtype="string"))
        other = write_h5ad("c.h5ad", genes=pd.Index(GENES[::-1], dtype="string"))
    assert len(fastread.open([plain, same])) == 40
    with pytest.raises(ValueError, match="differ in genes"):
        fastread.open([same, other])


@pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")  # the cells' names are strings
def test_a_data_frame_keeps_its_nullable_columns(anndata, tmp_path):
    import pandas as pd

    obs = pd.DataFrame({"age": pd.array([None, 40], "Int64")}, index=["a", "b"])
    anndata.AnnData(obs=obs).write_h5ad(tmp_path / "a.h5ad")
    ages = pickle.loads(pickle.dumps(fastread.open(tmp_path / "a.h5ad", "obs")["age"]))[:]
    assert (ages["mask"].tolist(), ages["values"][1]) == ([True, False], 40)


def test_differing_categories_do_not_join(write_h5ad):
    paths = [write_h5ad("a.h5ad"), write_h5ad("b.h5ad", types=["T", "B", None, "DC"] * 5)]
    with pytest.raises(ValueError, match=r"b\.h5ad.*differ in categories"):
        fastread.open(paths, ["X", "obs/type"])


def test_csc_h5ad_is_read_by_gene(write_h5ad):
    first, second = (fastread.open(write_h5ad(n, sparse.csc_matrix)) for n in ("a.h5ad", "b.h5ad"))
    with pytest.raises(ValueError, match="rows would be slow"):
        first.take([0])
    np.testing.assert_array_equal(first.T.take([5, 1]).toarray(), COUNTS.T[[5, 1]])
    with pytest.raises(ValueError, match="differ in cells"):
        fastread.concat([first.T, second.T])


def write_10x(path, group, ids, genes):
    matrix = sparse.csc_matrix(COUNTS.T.astype("i4"))
    with h5py.File(path, "a") as file:
        for part in "data", "indices", "indptr", "shape":
            file.create_dataset(f"{group}/{part}", data=getattr(matrix, part), compression="gzip")
        file[f"{group}/barcodes"] = np.arange(20).astype("S")
        file[f"{group}/{ids}"] = np.array([gene.encode() for gene in genes])
    return path


def test_10x_of_both_versions(tmp_path):
    old = write_10x(tmp_path / "v2.h5", "GRCh38", "genes", GENES)
    new = write_10x(tmp_path / "v3.h5", "matrix", "features/id", GENES)
    assert_rows(fastread.open([old, new]), np.vstack([COUNTS, COUNTS]).astype("i4"))
    batch = fastread.open(new, ["matrix", "matrix/barcodes"]).take([12])
    assert batch["matrix/barcodes"].tolist() == [b"12"]

    write_10x(old, "mm10", "genes", GENES[::-1])
    with pytest.raises(ValueError, match="mm10"):
        fastread.open(old)
    with pytest.raises(ValueError, match="differ in genes"):
        fastread.concat([fastread.open(new).dense(), fastread.open(old, "mm10").dense()])


@pytest.mark.parametrize("name", ["filtered_feature_bc_matrix.h5", "raw_probe_bc_matrix.h5"])
def test_10x_of_others(corpus, name):
    with h5py.File(corpus / "scanpy" / name) as file:
        parts = tuple(file["matrix"][part][:] for part in ("data", "indices", "indptr"))
        expected = sparse.csc_array(parts, tuple(file["matrix/shape"])).T.toarray()
        cells = len(file["matrix/barcodes"])
    source = fastread.open(corpus / "scanpy" / name)
    assert len(source) == cells
    np.testing.assert_array_equal(source[:].toarray(), expected, strict=True)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array])
def test_scipy_npz(tmp_path, kind, compressed):
    sparse.save_npz(tmp_path / "a.npz", kind(COUNTS), compressed)
    assert_rows(pickle.loads(pickle.dumps(fastread.open(tmp_path / "a.npz"))), COUNTS)
    sparse.save_npz(tmp_path / "b.npz", kind(COUNTS).T, compressed)
    assert_rows(fastread.open(tmp_path / "b.npz").T, COUNTS)


@pytest.mark.parametrize("format", ["coo", "bsr", "dia"])
def test_other_scipy_formats_say_what_to_do(tmp_path, format):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(COUNTS).asformat(format))
    with pytest.raises(ValueError, match=rf"a\.npz is .* {format.upper()} format.*tocsr"):
        fastread.open(tmp_path / "a.npz")


def test_the_four_attributes_saved_by_hand(tmp_path):
    def save(name, matrix):
        parts = {part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
        np.savez(tmp_path / name, **parts)
        return tmp_path / name

    assert_rows(fastread.open(save("csr.npz", sparse.csr_array(COUNTS))), COUNTS)
    assert_rows(fastread.open(save("csc.npz", sparse.csc_array(COUNTS.T))).T, COUNTS)
    with pytest.raises(ValueError, match="does not say whether it is CSR or CSC"):
        fastread.open(save("square.npz", sparse.csr_array(COUNTS[:6])))


def test_an_npz_that_only_shares_the_names_is_a_table(tmp_path):
    np.savez(tmp_path / "a.npz", data=[1, 2], shape=[3, 4], format=[5, 6])
    assert fastread.open(tmp_path / "a.npz")[1] == {"data": 2, "shape": 4, "format": 6}


def test_scipy_npz_of_others(corpus):
    expected = sparse.load_npz(corpus / "npyz/csr.npz").toarray()
    batch = fastread.open(corpus / "npyz/csr.npz")[:]
    np.testing.assert_array_equal(batch.toarray(), expected, strict=True)
    with pytest.raises(ValueError, match="BSR"):
        fastread.open(corpus / "npyz/bsr-f-order.npz")
