"""After a long step, a consumer who was not kept waiting leaves starting a batch to a thread."""

import gc
import os
import threading
import time
import weakref

import numpy as np
import pytest
from waiting import PATIENCE, eventually

from fastread import Loader, ReadTimeout, Sampler

STEP_SECONDS = 0.002  # ample for a batch of these


class Allocator:
    """Calls `on_thread` whenever a batch is started off the consumer's thread."""

    def __init__(self, on_thread=lambda: None):
        self.on_thread, self.helped, self.buffers = on_thread, threading.Event(), []

    def __call__(self, shape, dtype):
        if threading.current_thread() is not threading.main_thread():
            self.helped.set()
            self.on_thread()
        array = np.empty(shape, dtype)
        self.buffers.append(weakref.ref(array))
        return array


def slowly(batches):
    for batch in batches:
        yield batch.tolist()
        time.sleep(STEP_SECONDS)


def until_helped(batches, allocator):
    """The batches up to the one whose replacement a thread has begun."""
    taken = []
    while not allocator.helped.is_set():
        taken.append(next(batches).tolist())
        allocator.helped.wait(10 * STEP_SECONDS)
    return taken


@pytest.mark.parametrize("prefetch", [1, 3])
@pytest.mark.parametrize("transform", [None, np.copy])
def test_it_changes_neither_the_order_nor_the_state(labels, prefetch, transform):
    allocator, sampler = Allocator(), Sampler(labels, 2, seed=1)
    loader = Loader(labels, 2, seed=1, prefetch=prefetch, transform=transform, allocator=allocator)
    for batch, expected in zip(slowly(loader), sampler, strict=True):
        assert batch == expected.tolist()
        assert loader.state_dict() == sampler.state_dict()
    assert allocator.helped.is_set()


def test_a_users_own_sampler_and_source_stay_on_the_consumers_thread(labels):
    threads, allocator = set(), Allocator()

    def sampler():
        for row in range(50):
            threads.add(threading.current_thread())
            yield [row]

    class Own:
        __len__, take = labels.__len__, labels.take

        def submit(self, indices):
            threads.add(threading.current_thread())
            return labels.submit(indices)

    for source, options in (labels, {"allocator": allocator}), (Own(), {}):
        loader = Loader(source, sampler=sampler(), **options)
        assert list(slowly(loader)) == [[row] for row in range(50)]
    assert allocator.helped.is_set()
    assert threads == {threading.main_thread()}


def test_its_error_is_raised_at_the_batch_that_it_belongs_to(labels):
    def fail_once():
        allocator.on_thread = lambda: None
        raise MemoryError

    allocator = Allocator(fail_once)
    batches = iter(Loader(labels, 1, shuffle=False, allocator=allocator))
    failed = len(until_helped(batches, allocator)) + 1
    assert next(batches).tolist() == [failed - 1]
    with pytest.raises(MemoryError):
        next(batches)
    assert list(slowly(batches)) == [[row] for row in range(failed + 1, 100)]


def test_a_timeout_covers_it_and_loses_no_batch(labels):
    released = threading.Event()
    allocator = Allocator(lambda: released.wait(PATIENCE))
    batches = iter(Loader(labels, 1, shuffle=False, allocator=allocator, timeout=0.3))
    taken = until_helped(batches, allocator)
    for _ in range(2):
        with pytest.raises(ReadTimeout, match="allocator"):
            next(batches)
    released.set()
    assert taken + list(slowly(batches)) == [[row] for row in range(100)]


@pytest.mark.parametrize("transform", [None, np.asarray])
def test_leaving_while_it_works_neither_waits_nor_leaks(labels, transform):
    released, returned = threading.Event(), threading.Event()
    allocator = Allocator(lambda: (released.wait(PATIENCE), returned.set()))
    batches = iter(Loader(labels, 1, allocator=allocator, transform=transform))
    until_helped(batches, allocator)
    gc.disable()
    try:
        del batches
        assert not returned.is_set()
        released.set()
        # The core lets go of an abandoned read's buffers at its next submission.
        eventually(lambda: len(labels[:1]) and all(b() is None for b in allocator.buffers))
    finally:
        gc.enable()


def test_the_consumer_does_the_work_where_no_thread_can_start(labels, monkeypatch):
    def refuse(thread):
        refused.append(thread)
        raise RuntimeError("can't start new thread")

    refused = []
    monkeypatch.setattr("fastread.runtime.threads._groups", {})  # with no idle thread
    monkeypatch.setattr(threading.Thread, "start", refuse)
    for source in labels, np.arange(100):
        loader = Loader(source, 1, shuffle=False, num_samples=9, transform=np.copy)
        assert list(slowly(loader)) == [[row] for row in range(9)]
    assert refused


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("prefetch", [1, 2])
def test_a_forked_child_goes_on_without_the_parents_thread(labels, prefetch):
    released = threading.Event()
    allocator = Allocator(lambda: released.wait(PATIENCE))
    batches = iter(Loader(labels, 1, allocator=allocator, prefetch=prefetch, timeout=PATIENCE))
    taken = until_helped(batches, allocator)

    def goes_on():
        return sorted(taken + list(slowly(batches))) == [[row] for row in range(100)]

    if not (child := os.fork()):
        try:
            allocator.on_thread = lambda: None
            with pytest.raises(RuntimeError, match="fork"):
                next(batches)
            os._exit(not goes_on())
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    released.set()
    assert goes_on()
