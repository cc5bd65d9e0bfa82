"""A file cut in the middle of a copy from its mapping raises SIGBUS, which must become an error."""

import signal

import pytest
from fault_tools import run_child

CUTTER = """
    import faulthandler, resource, threading

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ROWS = np.random.default_rng(0).integers(1, 256, (4096, 1024), dtype="u1")

    def mapped_source(path):
        ROWS.tofile(path)
        source = fastread.open_raw(path, "u1", (1024,), engine=fastread.Engine(io="mmap"))
        assert np.array_equal(source[:], ROWS) and source.stats().reads_by_path["mmap"]
        return source

    def cut_during_copy(path, size, meanwhile=lambda: None):
        '''Cuts the file once the first row has arrived; retries if the copy wins the race.'''
        indices = np.tile(np.arange(len(ROWS)), 32)
        for _ in range(50):
            source = mapped_source(path)
            meanwhile()
            out = np.zeros((len(indices), 1024), "u1")

            def cut():
                while not out[0, 0]:
                    pass
                os.truncate(path, size)

            cutter = threading.Thread(target=cut)
            cutter.start()
            try:
                source.take(indices, out=out)
            except fastread.CorruptDataError as error:
                assert error.path == path
                assert np.array_equal(source[:100], ROWS[:100])
                return True
            finally:
                cutter.join()
            assert (out.reshape(-1, *ROWS.shape) == ROWS).all(), "wrong bytes"
        raise AssertionError("no copy was ever interrupted")
"""

HANDLERS = {
    "none": "pass",
    "faulthandler": "faulthandler.enable()",
    "faulthandler-gone": "faulthandler.enable(); source[:]; faulthandler.disable()",
    "python": "signal.signal(signal.SIGBUS, lambda *_: None)",
    "default": "signal.signal(signal.SIGBUS, signal.SIG_DFL)",
}


@pytest.mark.parametrize("handler", HANDLERS)
def test_a_cut_during_a_copy_with_a_handler_installed_since(tmp_path, handler):
    child = run_child(
        CUTTER,
        f"""
        source = mapped_source(sys.argv[1] + ".other")

        def install():
            {HANDLERS[handler]}

        cut_during_copy(sys.argv[1], ROWS.nbytes // 2, install)
        cut_during_copy(sys.argv[1], ROWS.nbytes // 2)
        """,
        args=[tmp_path / "a"],
    )
    assert child.stderr == ""


def test_a_cut_within_the_last_page_raises_no_signal_but_gives_no_zeros(tmp_path):
    run_child(CUTTER, "cut_during_copy(sys.argv[1], ROWS.nbytes - 100)", args=[tmp_path / "a"])


def test_a_cut_during_a_copy_in_a_dataloader_worker(tmp_path):
    pytest.importorskip("torch")
    child = run_child(
        CUTTER,
        """
        import torch.utils.data

        mapped_source(sys.argv[1] + ".other")  # Our handler comes first, and the worker's second.
        loader = torch.utils.data.DataLoader(
            [sys.argv[1]],
            batch_size=None,
            num_workers=1,
            collate_fn=lambda path: cut_during_copy(path, ROWS.nbytes // 2),
        )
        assert list(loader) == [True]
        """,
        args=[tmp_path / "a"],
    )
    assert "bus error" not in child.stderr


FOREIGN = {
    "fault": """
        other = np.memmap(sys.argv[1], "u1", "r")
        os.truncate(sys.argv[1], 0)
        other[-1]
    """,
    "kill": "os.kill(os.getpid(), signal.SIGBUS); threading.Event().wait(10)",
}


@pytest.mark.parametrize("cause", FOREIGN)
@pytest.mark.parametrize("faulthandler", ["never", "before", "since"])
def test_a_sigbus_that_is_not_ours_still_kills(tmp_path, cause, faulthandler):
    child = run_child(
        CUTTER,
        f"""
        if {faulthandler == "before"}:
            faulthandler.enable()
        source = mapped_source(sys.argv[1])
        if {faulthandler == "since"}:
            faulthandler.enable()
        source[:]
        """,
        FOREIGN[cause],
        args=[tmp_path / "a"],
        returncode=-signal.SIGBUS,
    )
    assert child.stderr.count("Fatal Python error: Bus error") == (faulthandler != "never")


def test_a_fault_that_is_not_ours_kills_after_faulthandler_has_come_and_gone(tmp_path):
    # A disabled faulthandler ignores the signal, so the fault would repeat for ever.
    run_child(
        CUTTER,
        """
        source = mapped_source(sys.argv[1])
        faulthandler.enable()
        source[:]
        faulthandler.disable()
        signal.alarm(10)
        """,
        FOREIGN["fault"],
        args=[tmp_path / "a"],
        returncode=-signal.SIGBUS,
    )
