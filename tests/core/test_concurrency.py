"""Threads, forks and Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from arrays import assert_same, random_array, store

import fastread

VALUES = random_array((400, 3000), "<i2")
GZIP = {"chunks": (10, 1000), "compression": "gzip"}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def table(tmp_path, io):
    engine = fastread.Engine(threads=3, cache_bytes=200_000, io=io)
    plain, packed = store(tmp_path, VALUES, engine), store(tmp_path, VALUES, engine, **GZIP)
    return fastread.Table({"plain": plain, "packed": packed})


def read_and_check(table, seed):
    rows = np.random.default_rng(seed).integers(0, len(VALUES), 20)
    batch = table.take(rows) if seed % 2 else table.submit(rows).result()
    assert_same(batch["plain"], VALUES[rows])
    assert_same(batch["packed"], VALUES[rows])


def exit_code_of_fork(body):
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            body()
        except BaseException:
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_many_threads_share_a_source(table):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: read_and_check(table, seed), range(64)))
    assert table.stats().rows == 64 * 20


def test_forking_while_another_thread_reads(table):
    done = threading.Event()

    def keep_reading():
        while not done.is_set():
            read_and_check(table, 1)

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(keep_reading)
        try:
            codes = [exit_code_of_fork(lambda: read_and_check(table, 2)) for _ in range(10)]
        finally:
            done.set()
        reading.result()
    assert codes == [0] * 10


def test_a_batch_submitted_before_a_fork_stays_the_parents(table):
    pending = table.submit(range(400))

    def child():
        with pytest.raises(RuntimeError, match="fork"):
            pending.result()
        pending.cancel()
        read_and_check(table, 0)

    assert exit_code_of_fork(child) == 0
    assert_same(pending.result()["packed"], VALUES)


def test_a_batch_outlives_the_thread_and_the_engine_that_began_it(tmp_path, io):
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(
            lambda: store(tmp_path, VALUES, fastread.Engine(io=io), **GZIP).submit(range(400))
        ).result()
    assert_same(pending.result(), VALUES)


def test_dropped_batches_never_write_into_later_ones(tmp_path):
    """The batch is dropped while its one chunk is being decoded, straight into its output."""
    noise = np.random.default_rng(0).integers(1, 9, (1, 8 << 20), "u1")
    options = {"chunks": noise.shape, "compression": 1}
    slow = store(tmp_path, noise, fastread.Engine(cache_bytes=0), **options)
    zeros = store(tmp_path, np.zeros_like(noise), fastread.Engine())

    def wait_until(condition, *args):
        deadline = time.monotonic() + 60
        while not condition(*args):
            assert time.monotonic() < deadline
            time.sleep(0.0002)

    for turn in range(1, 9):
        dropped = slow.submit([0])
        wait_until(lambda count: slow.stats().cache_misses == count, turn)
        del dropped
        later = zeros.take([0])  # of the same size, so it gets any buffer that was let go
        # A decoder whose output is overwritten fails its checksum, and is never counted.
        wait_until(
            lambda count, out: out.any() or slow.stats().chunks_decoded == count, turn, later
        )
        assert not later.any()


@pytest.fixture(scope="module")
def slow_file(tmp_path_factory):
    """Small on disk, but 20,000 chunks of 1 MB to decode."""
    path = tmp_path_factory.mktemp("slow") / "slow.h5"
    chunk = zlib.compress(bytes([1]) * (1 << 20))
    with h5py.File(path, "w") as file:
        stored = file.create_dataset(
            "x", (20_000, 1 << 20), "u1", chunks=(1, 1 << 20), compression=4
        )
        for row in range(20_000):
            stored.id.write_direct_chunk((row, 0), chunk)
    return path


def test_ctrl_c_ends_a_long_read_and_out_is_left_alone_afterwards(slow_file, io):
    source = fastread.open(slow_file, engine=fastread.Engine(threads=1, cache_bytes=0, io=io))
    firsts = source.patches((1, 1), stride=(1, 1 << 20))

    def interrupt_once_decoding():
        while source.stats().chunks_decoded == 0:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    out = np.zeros((20_000, 1, 1), "u1")
    threading.Thread(target=interrupt_once_decoding).start()
    with pytest.raises(KeyboardInterrupt):
        firsts.take(range(20_000), out=out)
    written = out.sum()
    assert firsts.take(range(50)).sum() == 50
    assert out.sum() == written < 20_000


def test_the_interpreter_exits_with_reads_in_flight(slow_file):
    script = (
        "import sys, fastread;"
        "a = fastread.open(sys.argv[1]).patches((1, 1), stride=(1, 1 << 20));"
        "kept = a.submit(range(20_000)), a.astype('f4').submit(range(20_000))"
    )
    finished = subprocess.run([sys.executable, "-c", script, slow_file], capture_output=True)
    assert (finished.returncode, finished.stderr) == (0, b"")
