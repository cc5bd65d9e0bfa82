"""What is sent when nothing goes wrong."""

import gc
import threading
import weakref

import numpy as np
import pytest
from http_server import MODIFIED, SILENT, changing
from served import CONTENT, as_hdf5, as_npy, open_url, random_rows, serve_blob, serve_rows

import fastread
from fastread import _core
from fastread.store import transport


@pytest.mark.parametrize("disk_cache_bytes", [0, 10**8, 300_000])
@pytest.mark.parametrize(
    "options", [{}, {"chunks": (7, 100)}, {"chunks": (3, 701), "compression": "gzip"}]
)
def test_rows_and_columns_are_those_of_the_array(server, options, disk_cache_bytes):
    array = random_rows(1000, 701)
    source = open_url(server, server.put("x.h5", as_hdf5(array, **options)), disk_cache_bytes)
    rng = np.random.default_rng(1)
    for count in (1, 5, 40, 40, 1000, 40):
        rows = rng.integers(0, 1000, count)
        np.testing.assert_array_equal(source.take(rows), array[rows])
        np.testing.assert_array_equal(source[rows, 5::9], array[rows, 5::9])


def test_a_whole_batch_is_in_flight_at_once_on_kept_connections(server):
    array, source = serve_rows(server)
    together = threading.Barrier(32, timeout=30)
    answer = server.reply_to
    server.reply_to = lambda request: (together.wait(), answer(request))[1]
    np.testing.assert_array_equal(source[::2], array[::2])
    ports = {request.port for request in server.requests}

    server.reply_to = answer
    server.requests.clear()
    source[1:16:2]
    assert len({request.port for request in server.requests} - ports) <= source.stats().hedges


def test_near_rows_share_a_request_and_far_ones_do_not(server):
    _, source = serve_rows(server, 1000, 1000)
    source.take([20, 0, 10, 10, 500, 999])
    stats = source.stats()
    assert (stats.requests, stats.retries, stats.bytes_fetched) == (3, 0, 23_000)
    assert stats.reads_by_path == {"http": 3}
    assert "3 requests (0 retries, 0 hedges), 23,000 bytes fetched" in str(stats)


def test_a_large_chunk_is_split_among_requests(server):
    array = random_rows(1, 5 << 20)
    content = as_hdf5(array, chunks=array.shape, fletcher32=True)
    source = open_url(server, server.put("x.h5", content))
    np.testing.assert_array_equal(source.take([0]), array)
    assert source.stats().requests == len(server.requests) == 5


def test_chunks_are_decoded_while_others_are_awaited(server):
    content = as_hdf5(random_rows(16, 40_000), chunks=(1, 40_000), compression="gzip")
    source = open_url(server, server.put("x.h5", content))
    server.script.append(SILENT)
    pending = source.submit([0, 5, 10, 15])
    while source.stats().chunks_decoded < 3:
        assert not pending.wait(0.005)
    pending.cancel()


def test_a_slow_request_is_sent_again(server, monkeypatch):
    monkeypatch.setitem(transport._RETRY_POLICY, "first_stall_seconds", 1000)
    array, source = serve_rows(server)
    server.script.append(SILENT)
    pending = source.submit([3])
    while not server.requests:
        pending.wait(0.001)
    for _ in range(50):  # these show what is usual, and earn the allowance
        source[::2]
        if pending.wait(0.05):
            break
    assert pending.done()
    np.testing.assert_array_equal(pending.result(), array[[3]])
    assert source.stats().hedges > 0
    assert source.stats().retries == 0


def test_second_tries_stay_within_a_few_percent(server):
    _, source = serve_rows(server)
    for _ in range(10):
        server.script.extend([changing(delay=0.06)] * 8)
        source[::2]
    stats = source.stats()
    assert stats.requests - stats.hedges == 320
    assert stats.hedges <= 0.035 * 320


def test_local_and_remote_shards_are_read_together(server, tmp_path):
    array = random_rows(200, 300)
    np.save(tmp_path / "a.npy", array[:100])
    parts = fastread.open(tmp_path / "a.npy"), fastread.open(server.put("b", as_npy(array[100:])))
    rows = np.random.default_rng(0).permutation(200)[:50]
    for _ in range(2):
        np.testing.assert_array_equal(fastread.concat(parts).take(rows), array[rows])


@pytest.mark.parametrize("size", [0, 10, 5000])
def test_one_probe_gives_the_start_the_size_and_the_version(server, size):
    content = CONTENT[:size]
    blob = transport.http_blob("x", (server.put("x", content), {}))
    assert blob.size is None
    assert transport.probe(blob, 100) == content[:100]
    assert (blob.size, len(server.requests)) == (size, 1)
    if size:
        assert blob.validators() == (server.etags["/x"], MODIFIED)


def test_whole_blobs_take_one_request_each_and_then_come_from_the_disk(server):
    contents = [CONTENT[:3000], b"", CONTENT]
    urls = [server.put(str(key), content) for key, content in enumerate(contents)]
    blobs = [transport.http_blob(url, None, sign=lambda name: (name, {})) for url in urls]
    engine = fastread.Engine(disk_cache_bytes=10**7)
    for _ in range(2):
        submission, out = _core.Submission(), np.empty(206_000, np.uint8)
        files = _core.WholeFiles([*blobs, blobs[0]])
        submission.add(files, engine._core, _core.Counters())
        submission.read(False)
        files.write_bytes(out)
        assert out.tobytes() == b"".join([*contents, contents[0]])
        assert [request.range for request in server.requests] == [""] * 3


def test_a_range_past_the_end_is_refused_unsent(server):
    with pytest.raises(fastread.CorruptDataError, match="past the end"):
        transport.read_ranges(serve_blob(server), [(len(CONTENT) - 1, 2)])
    assert not server.requests


def test_a_function_can_stand_in_for_a_url():
    asked = []

    def read(starts, ends):
        asked.extend(zip(starts, ends, strict=True))
        return [CONTENT[start:end] for start, end in zip(starts, ends, strict=True)]

    blob = transport.callback_blob("x", read, size=len(CONTENT))
    got = transport.read_ranges(blob, [(150_000, 10), (0, 5), (100, 5)])
    assert got == [CONTENT[150_000:150_010], CONTENT[:5], CONTENT[100:105]]
    assert sorted(asked) == [(0, 105), (150_000, 150_010)]

    dropped = threading.Event()
    weakref.finalize(read, dropped.set)
    del read, blob
    gc.collect()
    assert dropped.wait(30)


@pytest.mark.parametrize(
    ("read", "error", "message"),
    [
        (lambda starts, ends: [b"short"], fastread.CorruptDataError, "gave 5"),
        (lambda starts, ends: [], OSError, "raised ValueError"),
        (lambda starts, ends: open("/no/such/file"), FileNotFoundError, "bucket/key"),  # noqa: SIM115
    ],
)
def test_that_function_is_not_trusted(read, error, message):
    with pytest.raises(error, match=message):
        transport.read_ranges(transport.callback_blob("bucket/key", read, size=100), [(0, 50)])
