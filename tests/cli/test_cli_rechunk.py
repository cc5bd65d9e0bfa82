"""`repack` on HDF5. What is kept is compared through h5py, apart from repack's own check."""

import shutil
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastread
from fastread.cli.repack import blocks, datasets, library, values


def name_of(item):
    """The first of its names. h5py's `name` is any of them."""
    return item.file.visititems(lambda name, other: name if other == item else None) or "/"


def plain(value, file):
    """A value with its references followed, as something that == compares."""
    if isinstance(value, h5py.RegionReference):
        return value and (name_of(file[value]), file[value][value].tolist())
    if isinstance(value, h5py.Reference):
        with suppress(KeyError, ValueError):
            return name_of(file[value])
        return None
    if isinstance(value, np.void) and value.dtype.hasobject:
        return [plain(value[name], file) for name in value.dtype.names]
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return [plain(item, file) for item in value.flat]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.names:
        return [plain(value[name], file) for name in value.dtype.names]
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, value.dtype, value.tobytes()
    return value


def read(function, file):
    try:
        return plain(function(), file)
    except (OSError, RuntimeError, TypeError, ValueError) as error:  # what h5py can't read
        return type(error)


def contents(path):
    found = []

    def visit(group, seen):
        for name in group:
            link = group.get(name, getlink=True)
            found.append((group.name, name, type(link), vars(link)))
            if isinstance(link, h5py.HardLink):
                describe(group[name], seen)

    def describe(item, seen):
        found.append(seen.get(item.id))
        if item.id in seen:
            return
        seen[item.id] = item.name
        for name in item.attrs:
            value = read(lambda name=name: item.attrs[name], file)
            found.append((name, item.attrs.get_id(name).get_type().copy(), value))
        if isinstance(item, h5py.Group):
            visit(item, seen)
        elif isinstance(item, h5py.Dataset):
            stored = item.id.get_type()
            found.append((item.shape, item.maxshape, stored.copy(), stored.committed()))
            found.append([read(get, file) for get in (lambda: item[()], lambda: item.fillvalue)])

    with h5py.File(path) as file:
        describe(file["/"], {})
        return found, Path(path).read_bytes()[: file.userblock_size]


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_keeps_everything(cli, rows, libver):
    with h5py.File("other.h5", "w") as file:
        file["x"] = [1, 2, 3]
    with h5py.File("all.h5", "w", userblock_size=512, track_order=True, libver=libver) as file:
        x = file.create_dataset(
            "z/x", data=rows, chunks=(600, 16), compression=1, fletcher32=True, fillvalue=7
        )
        file.create_dataset("grows", data=rows[:50], chunks=(50, 1), maxshape=(None, 128))
        file["time"] = np.arange(len(rows))
        file["time"].make_scale("time")
        x.dims[0].attach_scale(file["time"])
        file["pair"] = np.dtype([("a", ">i2"), ("b", h5py.string_dtype())])
        file["pair"].attrs["of"] = "a type"
        file.create_dataset(
            "pairs", data=np.array([(1, "é")], file["pair"].dtype), dtype=file["pair"]
        )
        file["refs"] = np.array([x.ref, file.ref, h5py.Reference()], h5py.ref_dtype)
        file.create_dataset("regions", (1,), h5py.regionref_dtype)[0] = x.regionref[3:5, 1:4]
        file.create_dataset("lists", (2,), h5py.vlen_dtype("i4"))[0] = [1, 2, 3]
        file.create_dataset("vast", (10**7, 8), "f4", chunks=(1000, 1), compression=1)[5] = 1
        file["none"], file["scalar"], file["no rows"] = h5py.Empty("f4"), 3.5, np.zeros((0, 2))
        file["z/same"], file["z/up"] = x, file["/"]
        file["soft"], file["dead"] = h5py.SoftLink("/z/x"), h5py.SoftLink("/gone")
        file["far"] = h5py.ExternalLink("other.h5", "x")
        layout = h5py.VirtualLayout((3,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "x", (3,))
        file.create_virtual_dataset("virtual", layout)
        file.attrs["large"] = np.arange(20_000)
        x.attrs.update(
            text="é", fixed=np.bytes_("ab"), big=np.array([1], ">u2"), empty=h5py.Empty("i1")
        )
        x.attrs.update(flag=True, me=x.ref, texts=["a", ""], nothing=np.zeros(0))
        x.attrs.create("enum", 1, dtype=h5py.enum_dtype({"a": 0, "b": 1}, "i1"))
        file.id.set_comment(b"z", b"a comment")
    with open("all.h5", "r+b") as file:
        file.write(b"a user block")

    changed = cli.json("repack", "all.h5", "new.h5")["changed"]
    assert {change["name"] for change in changed} == {"z/same", "grows"}
    for name in "all.h5", "new.h5":
        with h5py.File(name, "r+") as file:
            assert file["vast"][4:6].tolist() == [[0] * 8, [1] * 8]
            del file["vast"]
    assert contents("new.h5") == contents("all.h5")
    with h5py.File("new.h5") as file:
        x = file["z/x"]
        assert (x.chunks, x.compression_opts, x.fletcher32) == ((8, 128), 1, True)
        assert file["grows"].chunks == (50, 128)
        assert x.dims[0][0] == file["time"]
        assert file.id.get_comment(b"z") == b"a comment"


@pytest.mark.parametrize("compression", ["none", "gzip", "lzf", "lz4", "zstd"])
def test_compression_and_name(cli, tall, rows, compression):
    pytest.importorskip("hdf5plugin")
    with h5py.File(tall, "r+") as file:
        file.copy("x", "y")
    cli.text("repack", tall, "new.h5", "--compression", compression, "--name", "x")
    x, y = cli.json("inspect", "new.h5")["arrays"]
    assert x["filters"] == ([] if compression == "none" else ["shuffle", compression])
    assert (x["chunks"], y["chunks"]) == (None if compression == "none" else [8, 128], [600, 16])
    np.testing.assert_array_equal(fastread.open("new.h5", "x")[:], rows)


@pytest.mark.parametrize("plugin", ["Blosc", "Blosc2", "Bitshuffle", "LZ4", "Zstd"])
def test_keeps_a_plugins_filter(cli, rows, plugin):
    options = getattr(pytest.importorskip("hdf5plugin"), plugin)()
    with h5py.File("old.h5", "w") as file:
        file.create_dataset("x", data=rows, chunks=(600, 16), **options)
    cli.text("repack", "old.h5", "new.h5")
    (x,) = cli.json("inspect", "new.h5")["arrays"]
    assert (x["filters"], x["chunks"]) == ([plugin.lower()], [8, 128])
    np.testing.assert_array_equal(fastread.open("new.h5")[:], rows)


@pytest.mark.parametrize("compression", ["keep", "none"])
def test_any_shape_in_small_blocks(cli, monkeypatch, compression):
    """Small blocks take these arrays down every route, the scratch file's too."""
    for module in blocks, datasets:
        monkeypatch.setattr(module, "BLOCK_BYTES", 8192)
    generator = np.random.default_rng(1)
    with h5py.File("old.h5", "w") as file:
        file.create_dataset(
            "columns", data=generator.random((900, 70)), chunks=(900, 1), compression=1
        )
        for number in range(15):
            shape = generator.integers(1, [300, 30, 5])[: 1 + number % 3]
            chunks = tuple(generator.integers(shape // 4 + 1, shape + 1).tolist())
            data = generator.integers(99, size=shape).astype(["u1", ">f8", "i2,f4"][number // 5])
            file.create_dataset(str(number), data=data, chunks=chunks, compression=1)
    assert len(cli.json("repack", "old.h5", "new.h5", "--compression", compression)["changed"]) > 3
    assert contents("new.h5") == contents("old.h5")


def test_a_fill_value_may_be_a_reference(cli):
    """As in MATLAB's cell arrays."""
    with h5py.File("old.h5", "w") as file:
        file["padding"], file["refs/empty"] = np.zeros(1000), 0
        creation, address = h5py.h5p.create(h5py.h5p.DATASET_CREATE), np.zeros(1, "u8")
        library.call("H5Rcreate", address, file.id, b"refs/empty", h5py.h5r.OBJECT, -1)
        library.call("H5Pset_fill_value", creation, h5py.h5t.STD_REF_OBJ, address)
        file.create_dataset("cells", (2,), h5py.ref_dtype, dcpl=creation)
    cli.text("repack", "old.h5", "new.h5")
    with h5py.File("new.h5") as file:
        assert file[file["cells"][0]].name == "/refs/empty"


def test_a_copy_that_differs_is_not_placed(cli, tall, monkeypatch):
    write = values.write

    def write_wrongly(holder, read, selection):
        read.buffer[-1] ^= 1
        write(holder, read, selection)

    monkeypatch.setattr(values, "write", write_wrongly)
    assert "differs in its values" in cli.error("repack", tall, "new.h5")
    with h5py.File(tall, "r+") as file:
        file.attrs["n"] = 1
    assert "differs in its attribute 'n'" in cli.error("repack", tall, "new.h5")
    assert list(Path().iterdir()) == [Path(tall.name)]


def test_refuses_to_break_a_link_to_another_file(cli, tall):
    with h5py.File("links.h5", "w") as file:
        file["x"] = h5py.ExternalLink("tall.h5", "x")
    Path("elsewhere").mkdir()
    assert "in the source's folder" in cli.error("repack", "links.h5", "elsewhere/new.h5")
    assert "which is the target" in cli.error("repack", "links.h5", "tall.h5", "--force")
    assert "another file" in cli.error("repack", "links.h5", "new.h5", "--name", "x")


def test_a_damaged_chunk_is_named(cli, tall):
    with h5py.File(tall) as file:
        offset = file["x"].id.get_chunk_info(3).byte_offset
    with tall.open("r+b") as file:
        file.seek(offset + 20)
        file.write(bytes(50))
    assert "tall.h5:/x" in cli.error("repack", tall, "new.h5")


def test_netcdf_stays_netcdf(cli, rows):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset("old.nc", "w") as file:
        file.createDimension("time", None)
        file.createDimension("place", 128)
        file.title = "rows"
        file.createVariable("time", "f8", ("time",))[:] = np.arange(len(rows))
        file.createVariable("x", "f4", ("time", "place"), zlib=True, chunksizes=(600, 16))[:] = rows
        inner = file.createGroup("inner")
        inner.createVariable("names", str, ("place",))[0] = "first"
        kind = inner.createEnumType("u1", "kind", {"a": 0, "b": 1})
        inner.createVariable("kinds", kind, ("place",), fill_value=0)[3] = 1
    cli.text("repack", "old.nc", "new.nc")
    with netcdf.Dataset("old.nc") as old, netcdf.Dataset("new.nc", "a") as new:
        assert (str(new), str(new["inner"])) == (str(old), str(old["inner"]))
        assert (new["x"].dimensions, new["x"].chunking()) == (("time", "place"), [8, 128])
        assert (new["inner/names"][0], new["inner/kinds"].datatype.name) == ("first", "kind")
        new["x"][len(rows)] = 1
        np.testing.assert_array_equal(new["x"][:-1], rows)


def test_other_peoples_files_are_kept_whole(cli, corpus):
    pytest.importorskip("hdf5plugin")
    paths = [path for path in shutil.copytree(corpus, Path("c")).glob("*/*") if h5py.is_hdf5(path)]
    refused = {}
    for path in paths:
        status, _, message = cli.run("repack", path, f"{path}.new")
        if status:
            refused[path.name] = message
        else:
            assert contents(f"{path}.new") == contents(path), path
    assert list(refused) == ["twithub513.h5"], refused
    assert "user-defined" in refused["twithub513.h5"]
