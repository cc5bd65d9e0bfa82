"""A full shuffle of data beyond the cache: the same batches, for a few decodes of each chunk."""

import gc
import os
import shutil
import threading
import weakref
from itertools import islice

import h5py
import numpy as np
import pytest

import fastread
from fastread.feed import kept_rows
from tests.fault_tools import backdate
from tests.feed.waiting import PATIENCE, eventually
from tests.http_server import Server

ROWS, WIDTH, HEIGHT, BATCH = 12_000, 64, 300, 64
VALUES = (np.arange(ROWS)[:, None] * WIDTH + np.arange(WIDTH)).astype(np.int32)
OFFSETS = np.append(0, np.cumsum(np.random.default_rng(0).integers(0, 2 * WIDTH - 8, ROWS)))
CHUNKS, TENTH = ROWS // HEIGHT, VALUES.nbytes // 10

pytestmark = pytest.mark.filterwarnings("ignore::fastread.FallbackWarning")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("exact") / "data.h5"
    with h5py.File(path, "w") as file:

        def put(name, values, chunks, **options):
            options = options or {"compression": "lzf"}
            file.create_dataset(name, data=values, chunks=chunks, **options)

        put("x", VALUES, (HEIGHT, WIDTH))
        put("tiled", VALUES, (2 * HEIGHT, 16))
        put("by_column", VALUES.T, (WIDTH, HEIGHT))
        put("a_row_each", VALUES[:2000], (1, WIDTH))
        put("scaled", VALUES, (HEIGHT, WIDTH), scaleoffset=0)
        put("label", np.arange(ROWS), (700,))
        put("flat", VALUES.ravel()[: OFFSETS[-1]], (HEIGHT * WIDTH,))
        put("csr/data", VALUES.ravel()[: OFFSETS[-1]], (HEIGHT * WIDTH,))
        put("csr/indices", np.arange(OFFSETS[-1], dtype=np.int32) % 500, (HEIGHT * 50,))
        file["csr/indptr"], file["plain"] = OFFSETS, VALUES
        file["csr"].attrs.update({"encoding-type": "csr_matrix", "shape": (ROWS, 500)})
    return backdate(path)


def opened(path, name="x", cache_bytes=TENTH, engine=None):
    return fastread.open(path, name, engine=engine or fastread.Engine(cache_bytes=cache_bytes))


def read_all(loader):
    for indices, batch in loader:
        assert np.array_equal(batch, VALUES[indices])


def loader_of(source, **options):
    batching = {} if "sampler" in options else {"batch_size": BATCH, "seed": 1}
    return fastread.Loader(source, with_indices=True, **batching | options)


def decodes(source):
    return source.stats().chunks_decoded / CHUNKS


@pytest.fixture
def pools(monkeypatch):
    """Weak references to all that have been made."""
    made, init = [], kept_rows.KeptRows.__init__

    def noting(self, *arguments):
        init(self, *arguments)
        made.append(weakref.ref(self._pool))

    monkeypatch.setattr(kept_rows.KeptRows, "__init__", noting)
    gc.disable()
    yield made
    gc.enable()


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_tenth_of_the_data_takes_seven_decodes_a_chunk(path, prefetch):
    x = opened(path)
    read_all(loader := loader_of(x, prefetch=prefetch))
    assert decodes(x) <= 7
    assert x.stats().rows == ROWS
    assert TENTH / 2 < loader.stats().kept_bytes <= TENTH + 4 * BATCH * WIDTH * 4


def test_stats_foretell_what_twice_the_cache_buys(path):
    small, large = (loader_of(opened(path, cache_bytes=size)) for size in (TENTH, 2 * TENTH))
    read_all(small), read_all(large)
    stats = small.stats()
    assert stats.decodes_per_chunk == decodes(small.source)
    assert stats.decodes_with_twice_the_cache == pytest.approx(decodes(large.source), rel=0.2)
    assert f"each decoded {stats.decodes_per_chunk:.1f} times a pass; about" in str(stats)


SOURCES = {
    "a row in many chunks": lambda o: o("tiled"),
    "columns with different chunks": lambda o: fastread.Table(
        {"x": o("x"), "label": o("label"), "plain": o("plain"), "in memory": np.arange(ROWS)}
    ),
    "shards": lambda o: fastread.concat([o("x"), o("tiled")]).subset(slice(6000, 18_000)),
    "unlike shards": lambda o: fastread.concat([o("x").astype("f8"), o("tiled").astype("f8")]),
    "a listed subset": lambda o: o("x").subset(np.random.default_rng(0).permutation(ROWS)[:9000]),
    "ragged rows": lambda o: fastread.RaggedArray(o("flat"), OFFSETS),
    "sparse rows": lambda o: o("csr"),
    "windows": lambda o: fastread.windows(o("x"), [0, 1], ends=[5000, ROWS]),
    "a mixture": lambda o: fastread.mix([o("x"), o("tiled")], [3, 1]),
    "some columns": lambda o: o("tiled").lazy[:, 8:40],
    "samples by column": lambda o: o("by_column").T,
    "a reshaped array": lambda o: o("x").reshape(-1, 2, WIDTH),
    "patches side by side": lambda o: o("tiled").patches((4, 16), stride=(4, 16)),
}


def plain(batch):
    if isinstance(batch, dict):
        return {name: plain(column) for name, column in batch.items()}
    if isinstance(batch, fastread.Ragged):
        return plain(batch.values), plain(batch.offsets)
    if hasattr(batch, "indptr"):
        return plain(batch.data), plain(batch.indices), plain(batch.indptr)
    return batch.dtype, batch.shape, batch.tobytes()


@pytest.mark.parametrize("name", SOURCES)
def test_each_kind_of_source_gives_the_same_batches_for_a_few_scans(path, name):
    if name == "sparse rows":
        pytest.importorskip("scipy")
    cached = SOURCES[name](lambda name: opened(path, name, 100 * TENTH))
    expected = [plain(batch) for batch in fastread.Loader(cached, BATCH, seed=1)]
    doubled = name in ("unlike shards", "sparse rows", "windows", "a mixture")
    engine = fastread.Engine(cache_bytes=TENTH * (1 + doubled))
    source = SOURCES[name](lambda name: opened(path, name, engine=engine))
    assert [plain(batch) for batch in fastread.Loader(source, BATCH, seed=1)] == expected
    assert source.stats().chunks_decoded <= 10 * cached.stats().chunks_decoded


ORDERS = {
    "weights": {"weights": np.arange(ROWS) % 7 * (np.arange(ROWS) % 2)},
    "a rank": {"rank": 1, "world_size": 4},
    "a list": {"sampler": [b.tolist() for b in fastread.Sampler(ROWS, BATCH, seed=2)]},
    "an array": {"sampler": np.random.default_rng(0).integers(-ROWS, ROWS, (150, BATCH))},
    "small batches": {"batch_size": 5, "num_samples": ROWS // 2},
}


@pytest.mark.parametrize("name", ORDERS)
def test_each_known_order_takes_a_few_scans(path, name):
    x = opened(path)
    read_all(loader_of(x, **ORDERS[name]))
    assert decodes(x) <= 8


def test_a_resumed_run_goes_on_with_the_same_batches_and_states(path):
    first, cached = loader_of(opened(path)), loader_of(opened(path, cache_bytes=100 * TENTH))
    read_all(islice(first, 90)), read_all(islice(cached, 90))
    state = first.state_dict()
    assert state == cached.state_dict()
    resumed = loader_of(x := opened(path), seed=5)
    resumed.load_state_dict(state), cached.load_state_dict(state)
    assert [plain(batch) for _, batch in resumed] == [plain(batch) for _, batch in cached]
    assert decodes(x) <= 4.5


def test_h5py_reads_less_too(path):
    x = opened(path, "scaled")
    read_all(loader := loader_of(x))
    assert x.fallback_reason
    assert loader.stats().kept_bytes > TENTH / 2


def test_small_remote_rows_are_fetched_in_large_ranges(tmp_path):
    pytest.importorskip("pycurl")
    np.save(tmp_path / "x.npy", VALUES)
    with Server() as server:
        url = server.put("x.npy", (tmp_path / "x.npy").read_bytes())
        x = fastread.open(url, engine=fastread.Engine(cache_bytes=TENTH, disk_cache_bytes=0))
        read_all(loader_of(x))
        assert len(server.requests) < ROWS / 50


@pytest.mark.parametrize("as_lightning", [False, True])
def test_the_work_is_even_also_across_an_epochs_border(path, as_lightning):
    x = opened(path)
    loader, counts = loader_of(x), []
    for epoch in range(2):
        if as_lightning:
            loader.set_epoch(epoch)
        batches = islice(loader, len(loader) if as_lightning else None)
        counts += [x.stats().chunks_decoded for _ in batches]
    # Five batches are under way at once, and each lacks one or two chunks.
    assert np.diff(counts[10:]).max() <= CHUNKS / 3


def test_the_first_batch_decodes_only_its_own_chunks(path):
    indices, _ = next(iter(loader_of(x := opened(path), batch_size=16, prefetch=0)))
    assert x.stats().chunks_decoded == len(np.unique(indices // HEIGHT))


def test_a_timeout_names_the_reads_that_hold_the_rows_up(tmp_path):
    pytest.importorskip("pycurl")
    np.save(tmp_path / "x.npy", VALUES)
    with Server() as server:
        url = server.put("x.npy", (tmp_path / "x.npy").read_bytes())
        x = fastread.open(url, engine=fastread.Engine(cache_bytes=TENTH, disk_cache_bytes=0))
        passing, released = iter(loader_of(x, timeout=0.5)), threading.Event()
        server.always = lambda reply: released.wait(PATIENCE) and reply
        with pytest.raises(fastread.ReadTimeout, match=r"[1-9]\d* reads outstanding on .*x.npy"):
            next(passing)
        released.set()


def test_another_epoch_than_the_next_is_planned_anew(path):
    read_all(loader := loader_of(x := opened(path)))
    loader.set_epoch(7)
    read_all(loader)
    assert decodes(x) <= 14


def test_a_list_that_changes_gives_its_new_batches(path):
    batches = list(fastread.Sampler(ROWS, BATCH, seed=2))[:40]
    for step, (indices, batch) in enumerate(loader_of(opened(path), sampler=batches)):
        assert np.array_equal(batch, VALUES[indices])
        if step == 10:
            batches[20][0] = batches[21][1] = 7


def test_a_bad_batch_in_a_list_fails_when_it_is_due(path):
    batches = list(fastread.Sampler(ROWS, BATCH, seed=2))[:20]
    batches[9], batches[15] = [ROWS], "no batch"
    passing = iter(loader_of(opened(path), sampler=batches))
    read_all(islice(passing, 9))
    with pytest.raises(IndexError):
        next(passing)
    read_all(islice(passing, 5))
    with pytest.raises(TypeError, match="integer indices"):
        next(passing)


NO_HELP = {
    "it fits": lambda o: loader_of(o("x", 11 * TENTH)),
    "the subset fits": lambda o: loader_of(o("x").subset(slice(600))),
    "there is no cache": lambda o: loader_of(o("x", 0)),
    "no chunks": lambda o: loader_of(o("plain")),
    "a chunk a row": lambda o: loader_of(o("a_row_each", 10_000)),
    "in order": lambda o: loader_of(o("x"), shuffle=False),
    "a list in order": lambda o: loader_of(o("x"), sampler=np.arange(ROWS).reshape(-1, 50)),
    "by chunks": lambda o: loader_of(o("x"), shuffle="chunks"),
    "a generator": lambda o: loader_of(o("x"), sampler=iter(fastread.Sampler(ROWS, BATCH))),
    "overlapping patches": lambda o: loader_of(o("x").patches(HEIGHT), batch_size=4),
}


@pytest.mark.parametrize("name", NO_HELP)
def test_nothing_is_kept_where_it_cannot_help(path, pools, name):
    assert len(list(islice(NO_HELP[name](lambda *arguments: opened(path, *arguments)), 5))) == 5
    assert not pools


def test_planning_does_not_grow_with_the_dataset(tmp_path):
    with h5py.File(tmp_path / "vast.h5", "w") as file:
        file.create_dataset("x", (2**44, 4), "i4", chunks=(16, 4), compression="lzf", fillvalue=3)
    x = opened(tmp_path / "vast.h5", cache_bytes=1 << 30)
    assert all((batch == 3).all() for _, batch in islice(loader_of(x), 5))


def test_leaving_the_loop_frees_the_rows_and_gives_the_cache_back(path, pools):
    loader = loader_of(x := opened(path))
    read_all(islice(loader, 20))
    assert len(pools) == 1
    eventually(lambda: pools[0]() is None)
    x[:900]
    before = decodes(x)
    x[:900]
    assert decodes(x) == before


def test_kept_rows_take_the_place_of_cached_chunks(path):
    engine = fastread.Engine(cache_bytes=TENTH)
    passing, other = iter(loader_of(opened(path, engine=engine))), opened(path, engine=engine)
    next(passing)
    other[0], other[0]
    assert other.stats().chunks_decoded == 2


def test_loaders_on_one_engine_get_equal_shares(path):
    engine = fastread.Engine(cache_bytes=2 * TENTH)
    loaders = [loader_of(opened(path, engine=engine), seed=seed) for seed in (1, 2)]
    for both in zip(*loaders, strict=True):
        read_all(both)
    assert all(5 <= decodes(loader.source) <= 9 for loader in loaders)


def test_a_loader_whose_data_fits_its_share_stays_cached(path):
    engine = fastread.Engine(cache_bytes=2 * TENTH)
    small = loader_of(opened(path, engine=engine).subset(slice(2 * HEIGHT)), num_samples=ROWS)
    for both in zip(small, loader_of(opened(path, engine=engine)), strict=True):
        read_all(both)
    assert small.source.stats().chunks_decoded <= 4


def test_a_finished_pass_yields_its_memory_to_a_running_one(path, pools):
    engine = fastread.Engine(cache_bytes=TENTH)
    read_all(first := loader_of(opened(path, engine=engine)))
    assert pools[0]() is not None
    read_all(second := loader_of(opened(path, engine=engine)))
    assert pools[0]() is None
    assert max(decodes(first.source), decodes(second.source)) <= 7


def test_a_damaged_chunk_fails_only_the_batches_that_need_it(path, tmp_path):
    shutil.copy(path, copy := tmp_path / "damaged.h5")
    with h5py.File(copy) as file:
        chunk = file["x"].id.get_chunk_info(7)
    with open(copy, "r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(b"\xff" * chunk.size)
    batches = list(islice(fastread.Sampler(ROWS, 16, seed=3), 60))
    passing = iter(loader := loader_of(opened(copy), sampler=batches))
    damaged = [(indices // HEIGHT == 7).any() for indices in batches]
    for needs_it in damaged:
        if needs_it:
            with pytest.raises(fastread.CorruptDataError):
                next(passing)
        else:
            read_all([next(passing)])
    assert 10 < sum(damaged) < 50
    assert loader.stats().kept_bytes


@pytest.mark.parametrize("name", ["x", "scaled"])
def test_kept_rows_of_a_file_that_has_changed_are_not_delivered(path, tmp_path, name):
    copy = backdate(shutil.copy(path, tmp_path / "changing.h5"))
    passing = iter(loader_of(opened(copy, name), batch_size=2, prefetch=0))
    read_all(islice(passing, 200))
    os.utime(copy)
    with pytest.raises(fastread.CorruptDataError, match="changed"):
        next(passing)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_plans_for_itself(path):
    read_all(loader := loader_of(opened(path)))
    if not (child := os.fork()):
        try:
            read_all(islice(loader, 30))
            os._exit(0)
        finally:
            os._exit(1)
    read_all(islice(loader, 30))
    assert os.waitpid(child, 0)[1] == 0


def test_chance_is_the_same_with_and_without_kept_rows(path):
    def noisy(batch, rng):
        return batch + rng.integers(100, size=batch.shape)

    sources = (opened(path, cache_bytes=size) for size in (TENTH, 100 * TENTH))
    kept, cached = (islice(loader_of(x, transform=noisy), 30) for x in sources)
    assert [plain(batch) for _, batch in kept] == [plain(batch) for _, batch in cached]


@pytest.mark.parametrize("how", ["shuffle", "a list", "under Accelerate"])
def test_the_dataloader_keeps_rows_too(path, how):
    pytest.importorskip("torch")
    from fastread.torch import DataLoader

    x, order = opened(path), np.random.default_rng(0).permutation(ROWS).tolist()
    loader = DataLoader(x, BATCH, **{"sampler": order} if how == "a list" else {"shuffle": True})
    if how == "under Accelerate":
        loader = pytest.importorskip("accelerate").Accelerator(cpu=True).prepare(loader)
    for _ in range(2):
        rows = np.concatenate([batch.numpy() for batch in loader])
        assert np.array_equal(rows[rows[:, 0].argsort()], VALUES)
    assert decodes(x) <= 13
