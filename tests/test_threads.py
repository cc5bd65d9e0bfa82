"""The pool of Python threads: order, errors, nesting, cancellation, and a lack of threads."""

import os
import threading
import time
from concurrent.futures import CancelledError

import pytest

from fastread.runtime import threads
from fastread.runtime.threads import Task, check_cancelled, parallel_map

LONG = 20  # seconds that a test waits for another thread before it fails


def until_cancelled():
    deadline = time.monotonic() + LONG
    while time.monotonic() < deadline:
        check_cancelled()
        time.sleep(0.001)


@pytest.mark.parametrize("count", [0, 1, 50])
def test_results_come_in_order(count):
    def slow_square(n):
        time.sleep(n % 3 / 1000)
        return n * n

    assert parallel_map(slow_square, iter(range(count)), 4) == [n * n for n in range(count)]


def test_the_first_items_error_is_raised_and_later_items_are_cancelled():
    together, ended = threading.Barrier(3, timeout=LONG), []

    def work(n):
        together.wait()
        if n == 2:
            with pytest.raises(CancelledError):
                until_cancelled()
            ended.append(n)
        elif n == 0:
            time.sleep(0.05)
            check_cancelled()
        raise KeyError(n)

    with pytest.raises(KeyError, match="0"):
        parallel_map(work, range(9), 3)
    assert ended == [2]


def test_calls_nest_on_the_same_threads():
    def total(depth):
        return sum(parallel_map(total, [depth - 1] * 3, 2)) if depth else 1

    assert total(4) == 81


def test_stuck_work_starves_no_other(monkeypatch):
    monkeypatch.setattr(threads, "_STUCK_SECONDS", 0.05)
    stuck, released = threading.Barrier(3, timeout=LONG), threading.Event()
    first = Task(lambda: parallel_map(lambda _: (stuck.wait(), released.wait(LONG)), "ab", 2))
    first.start()
    stuck.wait()
    assert Task(lambda: parallel_map(str.upper, "cd", 2)).start().result() == ["C", "D"]
    assert not first.done()
    released.set()


@pytest.mark.parametrize("dropped", [False, True])
def test_cancellation_reaches_nested_work(dropped):
    owner = threading.Event()
    task = Task(lambda: parallel_map(lambda _: until_cancelled(), "abc", 2), owner=owner).start()
    assert not task.wait(0.01)
    if dropped:
        del owner
    else:
        task.cancel()
    with pytest.raises(CancelledError):
        task.result()


def test_the_caller_works_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    def idents():
        here = parallel_map(lambda _: threading.get_ident(), "ab", 2)
        return {*here, Task(threading.get_ident).start().result()}

    monkeypatch.setattr(threads, "_groups", {})
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert idents() == {threading.get_ident()}
    assert threading.get_ident() not in idents()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_leaves_running_work_to_the_parent():
    released = threading.Event()
    task = Task(lambda: released.wait(LONG)).start()
    if not (child := os.fork()):
        try:
            with pytest.raises(RuntimeError, match="fork"):
                task.result()
            os._exit(parallel_map(abs, [-1, -2], 2) != [1, 2])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    released.set()
    assert task.result()
