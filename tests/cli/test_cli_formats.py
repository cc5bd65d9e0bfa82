"""A format or a store that the command line has never heard of."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fastread.cli.bench import disk, timing
from fastread.formats import registry
from fastread.formats.format import Format
from fastread.formats.raw import open_raw
from fastread.store import paths
from fastread.store.blob import Blob, Folder, Profile, Store
from fastread.store.local import LOCAL
from fastread.store.urls import Url


class Columns(Format):
    """A folder with a file of int32s for each column."""

    def __init__(self, folder, options):
        super().__init__(folder.name, {"made by": "a test"})
        self._folder, self._engine = folder, options.engine

    def names(self):
        return sorted(set(self._folder.children()) - {"MARK"})

    def source(self, name):
        return open_raw(self._folder.find(name).path, "i4", engine=self._engine)


@dataclass(frozen=True, kw_only=True)
class Object(Blob):
    local: Blob

    def read(self, offset, size):
        return self.local.read(offset, size)

    def core_file(self):
        return self.local.core_file()


class Bucket(Store):
    """The working directory, under ``mock://``."""

    def glob(self, pattern):
        return [Url(pattern, self)]

    def children(self, folder):
        return LOCAL.children(folder.removeprefix("mock://"))

    def find(self, path):
        path = Url(path, self)
        found = LOCAL.find(str(Path(path.removeprefix("mock://")).absolute()))
        if isinstance(found, Folder):
            return Folder(self, path)
        fields = {"size": found.size, "identity": found.identity, "profile": Profile(True, 4096)}
        return Object(store=self, path=path, name=path, local=found, **fields)


@pytest.fixture(autouse=True)
def novelties(monkeypatch):
    added = registry.Registered("Columns", lambda head: head.has_child("MARK"), "columns:Columns")
    monkeypatch.setattr(registry, "FORMATS", [added, *registry.FORMATS])
    monkeypatch.setitem(sys.modules, "fastread.formats.columns", SimpleNamespace(Columns=Columns))
    monkeypatch.setattr(paths, "_remote_store", lambda origin, options: Bucket())
    monkeypatch.setattr(timing, "_SECONDS", 0.005)
    monkeypatch.setattr(disk, "_PROBE_SECONDS", 0.005)


@pytest.mark.parametrize("scheme", ["", "mock://"])
def test_a_new_format_is_inspected_and_timed(cli, scheme):
    Path("set").mkdir()
    Path("set/MARK").touch()
    for name in "a", "b":
        np.arange(100, dtype="i4").tofile(f"set/{name}")

    report = cli.json("inspect", f"{scheme}set")
    assert (report["format"], report["attributes"]) == ("Columns", {"made by": "a test"})
    assert (report["files"]["count"], report["files"]["bytes"]) == (3, 800)
    assert [(a["name"], a["shape"]) for a in report["arrays"]] == [("a", [100]), ("b", [100])]

    report = cli.json("bench", f"{scheme}set", "a", "--batch-size", 4)
    warm = [each["reader"] for each in report["timings"] if each["state"] == "warm"]
    assert warm == (["fastread"] if scheme else ["fastread", "memmap"])
    assert (report["storage"]["filesystem"] == "mock") == bool(scheme)


def test_a_folder_of_shards_in_another_store(cli):
    Path("set").mkdir()
    Path("set/README").touch()
    for number in range(2):
        np.save(f"set/{number}.npy", np.zeros((5, 3)))
    assert cli.json("inspect", "mock://set")["arrays"][0]["shape"] == [10, 3]
