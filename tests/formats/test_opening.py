"""The forms of `open` and `take`: paths, shards, names, patterns, and files of other kinds."""

import gzip
import os
import pickle
import zipfile

import h5py
import numpy as np
import pytest
from format_checks import assert_reads_as, assert_same, run_python, values, write_hdf5

import fastread
from fastread.readers.stored import Stored

DATA = values((12, 3))
LABELS = np.arange(12)


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["train/x"], file["train/label"], file["train/note"] = DATA, LABELS, "a scalar"
        file["train/more/y"], file["short"], file["nothing"] = DATA, DATA[:5], h5py.Empty("f4")
        file["train"].attrs["split"] = "train"
    return tmp_path / "data.h5"


class TestPaths:
    @pytest.mark.parametrize("name", ["données 数据.npy", "a[1]*.bin", os.fsdecode(b"\xff")])
    def test_any_name_and_any_suffix(self, tmp_path, name):
        path = write_hdf5(tmp_path / name, DATA)
        for form in path, str(path), os.fsencode(path), [path]:
            assert_reads_as(pickle.loads(pickle.dumps(fastread.open(form))), DATA)

    def test_a_pickle_outlives_the_working_directory_and_the_glob(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        np.save("1.npy", DATA)
        source = fastread.open("*.npy")
        np.save("0.npy", DATA + 1)
        os.chdir("/")
        assert_reads_as(pickle.loads(pickle.dumps(source)), DATA)

    @pytest.mark.parametrize("name", ["gone.h5", "gone-*.h5"])
    def test_missing_files(self, tmp_path, name):
        with pytest.raises(FileNotFoundError, match="gone"):
            fastread.open(tmp_path / name)

    def test_a_glob_in_a_folder_whose_name_looks_like_one(self, tmp_path):
        for folder, data in ("run [2]", DATA), ("run 2", DATA + 1):
            (tmp_path / folder).mkdir()
            np.save(tmp_path / folder / "x.npy", data)
        assert_reads_as(fastread.open(tmp_path / "run [2]" / "*.npy"), DATA)
        assert_reads_as(fastread.open(tmp_path / "run [12]" / "*.npy"), DATA + 1)

    def test_a_name_for_a_file_that_is_one_array(self, tmp_path):
        np.save(tmp_path / "x.npy", DATA)
        with pytest.raises(KeyError, match="one array, so give no name"):
            fastread.open(tmp_path / "x.npy", "x")

    def test_names_from_numpy_become_plain_strings(self, path):
        assert list(map(type, fastread.open(path, np.array(["short"])).columns)) == [str]

    def test_bad_arguments(self, path):
        for arguments in (3,), (None,), (path, 3), (path, [b"x"]):
            with pytest.raises(TypeError):
                fastread.open(*arguments)
        with pytest.raises(TypeError, match="Engine"):
            fastread.open(path, "short", engine="pread")
        with pytest.raises(ValueError, match="list of paths is empty"):
            fastread.open([])
        with pytest.raises(ValueError, match="none twice"):
            fastread.open(path, ["short", "short"])


class TestShards:
    def test_a_glob_is_in_natural_order_and_a_list_as_given(self, tmp_path):
        paths = [
            write_hdf5(tmp_path / "part-2", DATA[:5], compression="gzip"),
            write_hdf5(tmp_path / "part-9", DATA[:0]),
            write_hdf5(tmp_path / "part-10", DATA[5:], chunks=(2, 2)),
        ]
        source = fastread.open(tmp_path / "part-*", "x")
        assert_reads_as(source, DATA)
        assert isinstance(source._reader, Stored)
        assert_reads_as(fastread.open(paths[::-1]), np.roll(DATA, -5, 0))

    def test_formats_may_be_mixed(self, tmp_path):
        write_hdf5(tmp_path / "1.h5", DATA[:5])
        np.save(tmp_path / "2.npy", np.asfortranarray(DATA[5:]))
        assert_reads_as(fastread.open(tmp_path / "*"), DATA)

    @pytest.mark.parametrize("odd", [DATA[:, :2], DATA.astype("f4")])
    def test_a_shard_that_does_not_fit_is_named(self, tmp_path, odd):
        for name, data in ("a", DATA), ("odd", odd), ("z", DATA):
            np.save(tmp_path / name, data)
        with pytest.raises(ValueError, match=r"can't join .*odd\.npy"):
            fastread.open(tmp_path / "*.npy")

    def test_tables_and_their_columns_pickle(self, path):
        table = fastread.open([path, path], "train")
        assert pickle.loads(pickle.dumps(table)).take([13])["label"].tolist() == [1]
        assert_reads_as(pickle.loads(pickle.dumps(table["x"])), np.tile(DATA, (2, 1)))

    def test_far_more_shards_than_descriptors(self, tmp_path):
        shard = write_hdf5(tmp_path / "template", [123456789], dtype="<i4").read_bytes()
        for number in range(1000):
            content = shard.replace((123456789).to_bytes(4, "little"), number.to_bytes(4, "little"))
            (tmp_path / f"{number}.h5").write_bytes(content)
        script = """
            import resource, sys
            resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
            import numpy, fastread
            rows = numpy.random.default_rng(0).permutation(1000)
            print((fastread.open(sys.argv[1]).take(rows) == rows).all())
        """
        assert run_python(script, tmp_path / "*.h5") == "True\n"


class TestNames:
    @pytest.mark.parametrize("name", ["train/x", "/train/x", "train/x/"])
    def test_a_dataset(self, path, name):
        assert_reads_as(fastread.open(path, name), DATA)

    def test_a_group_is_a_table_of_its_arrays(self, path):
        table = fastread.open(path, "train")
        assert (table.columns, table.attrs) == (["label", "x"], {"split": "train"})
        assert_same(table.take([3, 1])["x"], DATA[[3, 1]])
        assert fastread.open(path, "/").columns == ["short"]

    def test_a_list_is_a_table_with_those_names(self, path):
        table = pickle.loads(pickle.dumps(fastread.open(path, ("train/x", "/train/label"))))
        assert table.columns == ["train/x", "/train/label"]
        assert table.take([4])["/train/label"].tolist() == [4]
        assert isinstance(fastread.open(path, ["short"]), fastread.Table)

    def test_columns_of_unequal_length_are_both_named(self, path):
        with pytest.raises(ValueError, match=r"'train/x'.*'short'"):
            fastread.open(path, ["train/x", "short"])

    def test_the_only_array_needs_no_name(self, tmp_path):
        with h5py.File(tmp_path / "data.h5", "w") as file:
            file["deep/down/x"], file["version"], file["type"] = DATA, 3, np.dtype("f4")
        assert_reads_as(fastread.open(tmp_path / "data.h5"), DATA)

    def test_several_arrays_need_a_name(self, path):
        with pytest.raises(ValueError, match=r"data\.h5 holds several.*'short'.*'train/x'"):
            fastread.open(path)

    @pytest.mark.parametrize("name", ["y", "train/y", "short/y", "a/b/c", "*/z", ["short", "y"]])
    def test_a_missing_name_lists_what_there_is(self, path, name):
        with pytest.raises(KeyError, match=r"data\.h5; it holds .*'short'.*'train/x'"):
            fastread.open(path, name)

    def test_a_sparse_matrix_is_listed_in_place_of_its_parts(self, tmp_path):
        with h5py.File(tmp_path / "data.h5ad", "w") as file:
            file["X/data"], file["X/indices"], file["X/indptr"] = [1], [0], [0, 1]
            file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (1, 1)})
        with pytest.raises(KeyError, match=r"it holds 'X'; did you mean 'X'"):
            fastread.open(tmp_path / "data.h5ad", "x")

    def test_a_long_listing_is_cut(self, tmp_path):
        np.savez(tmp_path / "data.npz", *[DATA] * 100)
        with pytest.raises(KeyError, match="'arr_29' and 70 more"):
            fastread.open(tmp_path / "data.npz", "x")

    @pytest.mark.parametrize("name", ["train/note", "nothing"])
    def test_a_scalar_has_no_rows(self, path, name):
        with pytest.raises(ValueError, match=rf"data\.h5:{name} is a scalar"):
            fastread.open(path, name)

    def test_a_scalar_npy_has_no_rows(self, tmp_path):
        np.save(tmp_path / "data.npy", 3)
        with pytest.raises(ValueError, match=r"data\.npy is a scalar"):
            fastread.open(tmp_path / "data.npy")


class TestPatterns:
    @pytest.fixture
    def path(self, tmp_path):
        with h5py.File(tmp_path / "data.h5", "w") as file:
            for number in range(12):
                group = file.create_group(f"sample{number}")
                options = {"compression": "gzip"} if number % 2 else {}
                group.create_dataset("data", data=DATA[number], **options)
                group["target"], group["text"] = number, f"number {number}"
            file["count"] = 12
        return tmp_path / "data.h5"

    def test_each_match_is_a_row_in_natural_order(self, path):
        table = pickle.loads(pickle.dumps(fastread.open(path, ["*/data", "/sample*/target"])))
        assert_reads_as(table["*/data"], DATA)
        assert_reads_as(table["/sample*/target"], LABELS)
        assert isinstance(table["*/data"]._reader, Stored)

    def test_scalars_of_variable_length(self, path):
        assert fastread.open(path, "*/text").take([10, 2]).tolist() == [b"number 10", b"number 2"]

    def test_compact_matches(self, tmp_path):
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_layout(h5py.h5d.COMPACT)
        with h5py.File(tmp_path / "data.h5", "w") as file:
            for number, row in enumerate(DATA):
                file.create_dataset(f"rows/{number}", data=row, dcpl=creation)
        assert_reads_as(fastread.open(tmp_path / "data.h5", "rows/*"), DATA)

    def test_members_of_an_npz(self, tmp_path):
        members = {f"{number}/x": np.asfortranarray(DATA + number) for number in range(11)}
        np.savez(tmp_path / "data.npz", **members)
        assert_reads_as(fastread.open(tmp_path / "data.npz", "*/x"), np.stack([*members.values()]))

    def test_columns_that_are_out_of_step(self, path):
        with h5py.File(path, "r+") as file:
            del file["sample3/data"], file["sample7/target"]
        with pytest.raises(ValueError, match="out of step: 'sample3'"):
            fastread.open(path, ["*/data", "*/target"])

    def test_a_match_of_another_shape_is_named(self, path):
        with h5py.File(path, "r+") as file:
            file["sample12/data"] = DATA[0, :2]
        with pytest.raises(ValueError, match="sample12/data"):
            fastread.open(path, "*/data")

    def test_a_name_that_holds_a_star_is_taken_as_it_is(self, tmp_path):
        np.savez(tmp_path / "data.npz", **{"a*": DATA, "ab": DATA})
        assert_reads_as(fastread.open(tmp_path / "data.npz", "a*"), DATA)


# An empty record: its length, and the masked checksums of that and of no data.
TFRECORD = bytes(8) + bytes.fromhex("29039807d8ea82a2")


class TestOtherFiles:
    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (b"", "is empty"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
            (b"\x0e\x03\x13\x01" + bytes(100), "HDF4"),
            (b"CDF\x02" + bytes(100), "classic netCDF"),
            (b"MATLAB 5.0 MAT-file", "-v7.3"),
            (pickle.dumps([1]), "pickle"),
            (b"\x89PNG\r\n", "open_images"),
            (TFRECORD, "open_tfrecord"),
            (gzip.compress(TFRECORD), "open_tfrecord"),
            (gzip.compress(b"a,b\n1,2\n"), "gunzip"),
            (DATA.tobytes(), "open_raw"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_what_it_is_and_what_to_do(self, tmp_path, content, message, cache_folder):
        (tmp_path / "data.h5").write_bytes(content)
        with pytest.raises(ValueError, match=rf"data\.h5 .*{message}"):
            fastread.open(tmp_path / "data.h5")
        assert not any(cache_folder.iterdir())

    def test_safetensors_whose_first_bytes_are_a_pickles(self, tmp_path):
        header = b'{"x": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}'.ljust(0x0280)
        (tmp_path / "data").write_bytes(len(header).to_bytes(8, "little") + header + b"\5\6")
        assert fastread.open(tmp_path / "data")[...].tolist() == [5, 6]

    def test_a_folder(self, tmp_path):
        with pytest.raises(IsADirectoryError, match=f"{tmp_path} is a folder.*open_images"):
            fastread.open(tmp_path)

    def test_a_pipe_does_not_hang(self, tmp_path):
        os.mkfifo(tmp_path / "fifo")
        with pytest.raises(ValueError, match="fifo is a pipe"):
            fastread.open(tmp_path / "fifo")

    def test_a_zip_file_of_other_things(self, tmp_path):
        with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
            archive.writestr("data.pkl", b"")
        with pytest.raises(ValueError, match=r"model\.pt is a zip file with no \.npy"):
            fastread.open(tmp_path / "model.pt")

    @pytest.mark.parametrize("size", [9, 100, -1])
    def test_hdf5_that_is_cut_short(self, path, size):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(fastread.CorruptDataError, match=r"data\.h5"):
            fastread.open(path, "short")

    @pytest.mark.parametrize("signature", [b"OHDR", b"FAHD"])
    def test_hdf5_with_damaged_metadata(self, tmp_path, signature):
        path = write_hdf5(tmp_path / "data.h5", DATA, {"libver": "latest"}, chunks=(2, 3))
        head, _, tail = path.read_bytes().rpartition(signature)
        path.write_bytes(head + b"junk" + tail)
        with pytest.raises(fastread.CorruptDataError, match=r"data\.h5"):
            fastread.open(path, "x")


class TestTake:
    def test_from_anything_that_has_rows(self, tmp_path):
        path = tmp_path / "data.npy"
        np.save(path, DATA)
        for source in path, [path], fastread.open(path), np.load(path, mmap_mode="r"), DATA:
            assert_same(fastread.take(source, [5, -1, 5]), DATA[[5, -1, 5]])

    def test_with_a_name_an_axis_and_an_out(self, path):
        out = np.empty((1, 3), "i4")
        assert fastread.take(path, [2], name="short", out=out) is out
        assert_same(out, DATA[2:3])
        assert_same(fastread.take(path, [2], 1, name="train/x"), DATA[:, 2:])

    def test_from_the_innermost_block(self, path):
        with fastread.open(path, "train/x"):
            with fastread.open(path, "train/label"):
                assert fastread.take([4, 2]).tolist() == [4, 2]
            assert_same(fastread.take(path, [0], name="short"), DATA[:1])
            assert_same(fastread.take(indices=[4, 2]), DATA[[4, 2]])
        with pytest.raises(ValueError, match=r"with fastread\.open"):
            fastread.take([0])

    def test_without_indices(self, path):
        for arguments in (), (fastread.open(path, "short"),), (path,):
            with pytest.raises(TypeError, match="needs indices"):
                fastread.take(*arguments)


class TestADictOfNames:
    NAMES = (("x", "train/images"), ("label", "x"), ("again", "x"), ("group", "train"))

    @pytest.fixture
    def shards(self, tmp_path):
        for number in 0, 1:
            with h5py.File(tmp_path / f"{number}.h5", "w") as file:
                file.update({"x": [number], "train/images": [10 + number]})
        return tmp_path / "*.h5"

    def test_names_the_columns_over_shards_and_in_pickles(self, shards):
        table = fastread.open(shards, dict(self.NAMES))
        for each in table, pickle.loads(pickle.dumps(table)):
            assert each.columns == ["x", "label", "again", "group"]
            assert each[1] == {"x": 11, "label": 1, "again": 1, "group": {"images": 11}}
        assert pickle.loads(pickle.dumps(table["x"]))[:].tolist() == [10, 11]
        assert pickle.loads(pickle.dumps(table[["label"]]))[1] == {"label": 1}
        assert fastread.take(shards, [1], name={"y": "x"})["y"].tolist() == [1]

    @pytest.mark.parametrize(
        ("name", "error"),
        [({}, ValueError), ({"x": 1}, TypeError), ({1: "x"}, TypeError), ({"x": "y"}, KeyError)],
    )
    def test_that_is_wrong(self, shards, name, error):
        with pytest.raises(error):
            fastread.open(shards, name)


def test_refusals_name_the_way_out(tmp_path):
    with h5py.File(episodes := tmp_path / "episodes.h5", "w") as file:
        file["data/0/x"], file["data/0/y"], file["data/1/x"] = [1, 2], [1], [1, 2, 3]
    with pytest.raises(ValueError, match=r"differ in length.*name of one array.*'data/0/y'"):
        fastread.open(episodes, "data/0")
    with pytest.raises(ValueError, match=r"can't join.*open_each"):
        fastread.open(episodes, "data/*/x")
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        archive.writestr("cat/1.jpg", b"")
    with pytest.raises(ValueError, match="open_images"):
        fastread.open(tmp_path / "pets.zip")
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="convert it to Parquet"):
        fastread.open(tmp_path / "rows.csv")
