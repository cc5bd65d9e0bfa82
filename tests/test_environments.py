"""The places where training runs: containers, shared clusters, RAM disks."""

import contextlib
import os
import pickle
import re
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from fault_tools import LAYOUTS, child_cgroup, evict, make_rows, open_uncached, run_child, save

import fastread
from fastread.runtime import system

ROWS = make_rows(2048)
INDICES = np.random.default_rng(0).integers(len(ROWS), size=300)
MIB = 1 << 20

READ_ALL = """
    def read_all(folder, engine):
        '''Checks every file of the folder, and returns the I/O paths that were used.'''
        used = set()
        expected = np.load(folder + "/npy")
        indices = np.random.default_rng(0).integers(len(expected), size=300)
        for name in sorted(os.listdir(folder)):
            with fastread.open(f"{folder}/{name}", engine=engine) as source:
                with open(f"{folder}/{name}") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                for _ in "cold", "warm":
                    assert np.array_equal(source.take(indices), expected[indices]), name
                assert source.native
                used |= set(source.stats().reads_by_path)
        return used
"""


@pytest.fixture(scope="module")
def folder():
    """A file of each layout, which everyone may read and nobody write."""
    with tempfile.TemporaryDirectory() as name:
        for layout in "npy", *LAYOUTS:
            path = save(Path(name, layout), ROWS, layout)
            evict(path)
            path.chmod(0o444)
        os.chmod(name, 0o555)
        yield name


BECOME_NOBODY = """
    import resource

    read_all(sys.argv[1], None)  # Finishes the imports, from folders that nobody may not enter.
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(65534)
        os.setuid(65534)
    assert not os.access(sys.argv[1] + "/npy", os.W_OK)
"""


def test_an_unprivileged_user_with_no_lockable_memory(folder):
    run_child(
        READ_ALL,
        BECOME_NOBODY,
        """
        for io in "auto", "pread", "mmap":
            read_all(sys.argv[1], fastread.Engine(io=io))
        """,
        args=[folder],
    )


def test_a_user_who_does_not_own_a_file_still_tells_cold_from_warm(folder):
    # To such a user, mincore says that every page is resident.
    if os.geteuid() != 0:
        pytest.skip("only root can read as a user who does not own the file")
    child = run_child(
        READ_ALL,
        BECOME_NOBODY,
        """
        source = fastread.open(sys.argv[1] + "/npy", engine=fastread.Engine())
        with open(sys.argv[1] + "/npy") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        source[100::32]
        print(resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks)
        print(source.stats().reads_by_path["mmap"])
        for _ in range(20):
            source[100::32]
        print(source.stats().reads_by_path["mmap"])
        """,
        args=[folder],
    )
    blocks_read, mapped_when_cold, mapped_when_warm = map(int, child.stdout.split())
    if not blocks_read:
        pytest.skip("the temporary folder is not on a block device")
    assert mapped_when_cold == 0
    assert mapped_when_warm > 0


DENY_SYSTEM_CALL = """
    import ctypes, errno, os, struct, sys

    LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
    RET_ERRNO, RET_ALLOW = 0x0005_0000, 0x7FFF_0000
    PR_SET_NO_NEW_PRIVS, SET_MODE_FILTER, ALL_THREADS = 38, 1, 1
    SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    steps = [
        (LOAD_NUMBER, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, int(sys.argv[2])),
        (RETURN, 0, 0, RET_ERRNO | getattr(errno, sys.argv[3])),
        (RETURN, 0, 0, RET_ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    assert libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert libc.syscall(*map(ctypes.c_long, (SECCOMP, SET_MODE_FILTER, ALL_THREADS)), program) == 0
"""


# These numbers are the same on x86-64 and aarch64.
@pytest.mark.parametrize("number", ["425", "426"], ids=["io_uring_setup", "io_uring_enter"])
def test_io_uring_denied_by_seccomp(folder, number):
    child = run_child(
        READ_ALL,
        """
        used = read_all(sys.argv[1], None)
        assert "pread" in used and "uring" not in used, used
        try:
            fastread.Engine(io="uring")
        except OSError as error:
            print(error)
        """,
        before_import=DENY_SYSTEM_CALL,
        args=[folder, number, "EPERM"],
    )
    assert "io_uring" in child.stdout
    assert child.stderr == ""


@pytest.mark.parametrize("io", ["uring"], indirect=True)
@pytest.mark.parametrize(("mode", "code"), [("auto", "EPERM"), ("uring", "ENOMEM")])
def test_batches_in_flight_finish_when_io_uring_enter_starts_to_fail(tmp_path, io, mode, code):
    evict(path := save(tmp_path / "a", make_rows(32_768)))
    run_child(
        """
        source = fastread.open(sys.argv[1], engine=fastread.Engine(io=sys.argv[4]))
        batches = np.random.default_rng(0).permutation(4096).reshape(16, -1) * 8
        pending = [source.submit(indices) for indices in batches[:-1]]
        pending[0].result(30)
        """,
        DENY_SYSTEM_CALL,
        """
        results = [each.result(30) for each in [*pending, source.submit(batches[-1])]]
        assert np.array_equal(results, np.load(sys.argv[1])[batches])
        assert source.stats().reads_by_path["pread"] > 0
        """,
        args=[path, "426", code, mode],
    )


@pytest.mark.parametrize("io", ["uring"], indirect=True)
def test_idle_rings_sleep_outside_io_uring_where_it_would_count_as_iowait(folder, io):
    def calls_of_rings():
        tasks = Path("/proc/self/task").iterdir()
        rings = (task for task in tasks if (task / "comm").read_text() == "fastread-uring\n")
        return {(ring / "syscall").read_text().split()[0] for ring in rings}

    with open_uncached(folder + "/npy", io) as source:
        source.take(INDICES)
        while True:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # a thread has exited
                if "running" not in (calls := calls_of_rings()):
                    break
            time.sleep(0.01)
        assert calls
        assert "426" not in calls


@pytest.fixture
def overlay(folder, tmp_path):
    """`folder` as a container sees the files of its image."""
    for name in "empty", "merged":
        (tmp_path / name).mkdir()
    options = f"lowerdir={folder}:{tmp_path}/empty"
    command = ["mount", "-t", "overlay", "-o", options, "overlay", tmp_path / "merged"]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"can't mount an overlay: {done.stderr.strip()}")
    yield tmp_path / "merged"
    subprocess.run(["umount", "--lazy", tmp_path / "merged"], check=True)


@pytest.mark.parametrize("io", ["uring"], indirect=True)
@pytest.mark.parametrize(("layout", "warm_path"), [("npy", "mmap"), ("gzip", "pread")])
def test_overlayfs_tells_cold_from_warm(folder, overlay, io, layout, warm_path):
    with open_uncached(overlay / layout, "auto") as source:
        evict(Path(folder, layout))
        np.testing.assert_array_equal(source.take(INDICES), ROWS[INDICES])
        if system.mount_of(folder)[1] != "tmpfs":
            assert set(source.stats().reads_by_path) == {"uring"}
        for _ in range(20):
            np.testing.assert_array_equal(source.take(INDICES), ROWS[INDICES])
        assert source.stats().reads_by_path[warm_path] > source.stats().reads / 2


@pytest.mark.parametrize(
    ("groups", "kind", "name", "text"),
    [
        ("0::/job", "cgroup2", "job/memory.high", "4096"),
        ("0::/job/step", "cgroup2", "job/memory.max", "4096"),
        ("4:memory:/job", "cgroup", "memory.limit_in_bytes", "4096"),
        ("4:memory:/", "cgroup", "memory.stat", "cache 7\nhierarchical_memory_limit 4096"),
    ],
)
def test_each_kind_of_memory_limit_is_found(tmp_path, monkeypatch, groups, kind, name, text):
    (tmp_path / "job").mkdir()
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / name).write_text(text + "\n")
    (tmp_path / "cgroup").write_text(groups + "\n")
    (tmp_path / "mountinfo").write_text(f"30 25 0:26 / {tmp_path} rw - {kind} none rw,memory\n")
    monkeypatch.setattr(system, "_PROC", tmp_path)
    assert list(system.memory_limits()) == [4096]


def test_a_system_without_what_only_linux_has(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=ROWS)
    run_child(
        """
        from fastread.runtime import system

        system._PROC = system.Path(sys.argv[1], "no such folder")
        expected = np.load(sys.argv[1] + "/a.npz")["x"]
        assert np.array_equal(fastread.open(sys.argv[1] + "/a.npz")[::7], expected[::7])
        assert fastread.Engine().threads == os.cpu_count()
        assert system.mount_of(sys.argv[1]) == ("/", "an unknown filesystem")
        with open(sys.argv[1] + "/a.npz") as file:
            system.advise(file.fileno(), "DONTNEED")
            assert system.is_cached(file.fileno(), 0)
        """,
        before_import="""
        import os
        del os.sched_getaffinity, os.posix_fadvise, os.O_TMPFILE, os.RWF_NOWAIT, os.fdatasync
        """,
        args=[tmp_path],
    )


@pytest.mark.parametrize("layout", ["npy", *LAYOUTS])
def test_tmpfs(io, layout):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("no /dev/shm to write to")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        source = open_uncached(save(Path(name, "a"), ROWS, layout), io)
        np.testing.assert_array_equal(source.take(INDICES), ROWS[INDICES])
        if io == "auto" and layout != "gzip":  # It is all in memory, though no probe can say so.
            assert set(source.stats().reads_by_path) == {"mmap"}
        source.close()


@pytest.mark.parametrize("layout", ["npy", "gzip"])
@pytest.mark.parametrize("name", ["données 数据 🚀", os.fsdecode(b"latin-1 \xe9")], ids=ascii)
def test_a_path_that_is_not_ascii(tmp_path, io, layout, name):
    (tmp_path / name).mkdir()
    path = save(tmp_path / name / name, ROWS[:64], layout)
    source = pickle.loads(pickle.dumps(open_uncached(path, io)))
    np.testing.assert_array_equal(source[:], ROWS[:64])
    os.truncate(path, path.stat().st_size - 1)
    with pytest.raises(fastread.CorruptDataError, match=re.escape(str(path))) as caught:
        source[-1]
    assert caught.value.path == str(path)


def test_threads_follow_a_cpu_quota(folder):
    version_1 = {"cpu.cfs_period_us": 100_000, "cpu.cfs_quota_us": 90_000}
    with child_cgroup("cpu", version_1, {"cpu.max": "90000 100000"}) as enter:
        code = "read_all(sys.argv[1], None); print(fastread.Engine().threads)"
        assert run_child(READ_ALL, code, before_import=enter, args=[folder]).stdout == "1\n"


def test_threads_follow_the_affinity_mask():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run_child("print(fastread.Engine().threads)", before_import=pin).stdout == "1\n"


def test_more_data_than_a_memory_limit_allows(tmp_path, io):
    limit, count = 192 * MIB, 512
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"dtype": "u1", "chunks": (1, MIB), "compression": "gzip"}
        lone = file.create_dataset("lone", data=np.full((1, MIB), 7), **options)
        file.flush()
        dataset = file.create_dataset("x", (count, MIB), **options)
        for row in range(count):
            dataset.id.write_direct_chunk((row, 0), lone.id.read_direct_chunk((0, 0))[1])
    with child_cgroup("memory", {"memory.limit_in_bytes": limit}, {"memory.max": limit}) as enter:
        run_child(
            f"""
            engine = fastread.Engine(io=sys.argv[2])
            assert 0 < engine.cache_bytes <= {limit // 4}
            source = fastread.open(sys.argv[1], "x", engine=engine)
            assert (source[:, ::65536] == 7).all()  # One small batch that decodes all of it.
            try:
                source[:]
            except MemoryError:
                assert (source[:8] == 7).all()
            else:
                sys.exit("a batch above the limit was allowed")
            """,
            before_import=enter,
            args=[tmp_path / "a.h5", io],
        )
