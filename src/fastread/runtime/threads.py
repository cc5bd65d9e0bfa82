"""The one pool of Python threads, and what becomes of its work at a fork and at exit.

A `Task` never queues: it gets an idle thread or a new one, so one that is stuck, or waits for
another, holds up no third. `parallel_map` limits how many threads work at once. Where no thread
can start, the caller does the work.

`ThreadPoolExecutor` won't do: its threads are gone after a fork, and exit waits for them.
"""

import atexit
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

_IDLE_SECONDS = 1.0  # a thread with no task for this long ends
_STUCK_SECONDS = 1.0  # threads that begin no item for this long are no longer waited for
# Ctrl-C wakes no wait that begins just after it, so waits are this short.
_POLL_SECONDS = 0.1
# A thread that is inside torch when the interpreter stops it aborts the process. So exit gives the
# user's code this long to return, and then goes ahead.
_EXIT_GRACE_SECONDS = 1.0

_current: ContextVar["Task[Any] | None"] = ContextVar("task", default=None)
_own_group: ContextVar["_Group | None"] = ContextVar("group", default=None)
_groups: dict[float, "_Group"] = {}  # by their limits
_unfinished: set["Task[Any]"] = set()
_at_exit: list[Callable[[], object]] = []
_exiting = False


class Task(Generic[T]):
    """One call of `work`. It is always made, and ends early only where it calls `check_cancelled`.

    A task is cancelled by `cancel`, with its `parent`, or once its `owner` has been dropped. That
    takes no finaliser, which would swallow a Ctrl-C that struck while it ran.
    """

    def __init__(
        self, work: Callable[[], T], *, owner: object = None, parent: "Task[Any] | None" = None
    ) -> None:
        self._work: Callable[[], T] | None = work
        self._owner = None if owner is None else weakref.ref(owner)
        self._parent = parent
        self._cancelled = self._done = False
        self._value: Any = None
        self._error: BaseException | None = None
        self._running = threading.Lock()  # much quicker to make than an Event
        self._running.acquire()

    @classmethod
    def failed(cls, error: Exception) -> "Task[Any]":
        """A task that has ended with `error`."""
        task: Task[Any] = Task(lambda: None)
        task._end(error)
        return task

    def start(self) -> Self:
        if not _group(math.inf).give(self):
            self._run_here()
        return self

    def done(self) -> bool:
        return self._done

    def wait(self, timeout: float | None = None) -> bool:
        """Waits at most `timeout` seconds, and says whether it has ended."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self._done and (left := deadline - time.monotonic()) > 0:
            if self._running.acquire(timeout=min(left, _POLL_SECONDS)):
                self._running.release()
        return self._done

    def result(self) -> T:
        """Waits for what `work` returns or raises, unless the task that asks is cancelled."""
        while not (self._done or self.wait(_POLL_SECONDS)):
            check_cancelled()
        if self._error is None:
            return self._value  # type: ignore[no-any-return]
        try:
            raise self._error
        finally:
            del self  # the traceback holds this frame: a cycle would keep the error's buffers

    def cancel(self) -> None:
        self._cancelled = True

    def cancelled(self) -> bool:
        dropped = self._owner is not None and self._owner() is None
        return self._cancelled or dropped or bool(self._parent and self._parent.cancelled())

    def _run(self) -> None:
        assert self._work
        outer = _current.set(self)
        try:
            self._value = self._work()
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)
        finally:
            _current.reset(outer)
            del self, outer  # as in `result`

    def _run_here(self) -> None:
        _unfinished.add(self)
        self._run()
        if self._error is not None and not isinstance(self._error, Exception):
            raise self._error  # Ctrl-C is for the caller, whether or not it asks for the result

    def _end(self, error: BaseException | None) -> None:
        _unfinished.discard(self)
        if not self._done:  # in a child that `work` forked, it ends twice
            self._work, self._error, self._done = None, error, True
            self._running.release()


def check_cancelled() -> None:
    """Raises if nobody wants this thread's work any longer. Long work calls it now and then."""
    if _exiting and threading.current_thread() is not threading.main_thread():
        raise SystemExit  # which ends a user's daemon thread without a traceback
    if _current_is_cancelled():
        raise CancelledError("the read was cancelled")


def parallel_map(work: Callable[[Item], T], items: Iterable[Item], threads: int) -> list[T]:
    """``list(map(work, items))``, on up to `threads` threads.

    Calls with the same `threads` share them, first come first served; one that finds them all
    stuck does its own work. The error raised is that of the first item to have one, and later items
    are cancelled. No call of `work` outlasts this one, unless Ctrl-C is pressed twice.
    """
    return _Map(work, list(items), _group(threads)).results()


def at_exit(action: Callable[[], object]) -> None:
    """Calls `action` after every `atexit` handler, once the pool has been wound down."""
    _at_exit.append(action)


class _Group:
    """The threads that serve one queue. They start when needed, and end when idle."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.last_progress = 0.0
        self._queue: SimpleQueue[Task[Any]] = SimpleQueue()
        self._lock = threading.RLock()
        self._threads = 0
        self._spare = 0  # idle threads less queued tasks

    def give(self, task: Task[Any]) -> bool:
        """Queues `task`, unless it needs a thread that can't start."""
        if _exiting:  # a thread would be stopped before it got to it
            return False
        with self._lock:
            if self._spare <= 0 and self._threads < self.limit:
                try:
                    threading.Thread(target=self._serve, name="fastread", daemon=True).start()
                except RuntimeError:  # the process is at its limit
                    return False
                self._threads += 1
            else:
                self._spare -= 1
            _unfinished.add(task)
            self._queue.put(task)
        return True

    def _serve(self) -> None:
        _own_group.set(self)
        while True:
            try:
                self._queue.get(timeout=_IDLE_SECONDS)._run()
            except Empty:
                with self._lock:
                    if self._spare > 0:
                        self._spare -= 1
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._spare += 1


class _Map(Generic[Item, T]):
    """Items that tasks take in order, until none is left or one fails."""

    def __init__(self, work: Callable[[Item], T], items: list[Item], group: _Group) -> None:
        self._work, self._group = work, group
        self._left = enumerate(items)
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, BaseException] = {}
        self._positions: dict[Task[None], int] = {}  # the latest of each task that has begun

    def results(self) -> list[T]:
        count = int(min(self._group.limit, len(self._results)))
        own, *others = tasks = [Task(self._help, parent=_current.get()) for _ in range(count + 1)]
        try:
            given = [task for task in others if len(self._results) > 1 and self._group.give(task)]
            # A nested call must not wait for the thread that it is on.
            if not given or _own_group.get() is self._group or not self._wait_for(given[0]):
                own._run_here()
            for task in self._positions.copy():
                task.result()
            if self._errors:
                raise self._errors[min(self._errors)]
            return self._results
        finally:
            for task in tasks:
                task.cancel()
            for task in self._positions.copy():
                task.wait()
            self._errors.clear()
            self._positions.clear()

    def _wait_for(self, task: Task[None]) -> bool:
        """Waits until `task` has ended, or until it is plain that no thread will come to it."""
        began = time.monotonic()
        while not task.wait(_POLL_SECONDS):
            check_cancelled()
            waited = time.monotonic() - max(began, self._group.last_progress)
            if waited > _STUCK_SECONDS and not self._positions:
                return False
        task.result()  # a fork may have ended it
        return True

    def _help(self) -> None:
        task = _current.get()
        assert task
        self._positions[task] = -1  # before it takes an item, so that it is waited for
        while not self._errors and (taken := next(self._left, None)):
            position, item = taken
            self._positions[task], self._group.last_progress = position, time.monotonic()
            try:
                check_cancelled()
                self._results[position] = self._work(item)
            except BaseException as error:
                self._errors[position] = error
                for other, at in self._positions.copy().items():
                    if at > position:
                        other.cancel()
                if not isinstance(error, Exception):
                    raise


def _group(limit: float) -> _Group:
    # `setdefault` is atomic, and leaves no lock for a fork to copy.
    return _groups.get(limit) or _groups.setdefault(limit, _Group(limit))


def _current_is_cancelled() -> bool:
    # Apart from `check_cancelled`, whose frame must not tie the task to its own error.
    task = _current.get()
    return task is not None and task.cancelled()


class _Exit:
    """Winds the pool down after all `atexit` handlers, any of which may still need it.

    `atexit` lets go of its handlers once the last has run, while daemon threads still live.
    """

    begun = False  # `multiprocessing` drops the handlers in a child, without calling them

    def begin(self) -> None:
        self.begun = True

    def __del__(self) -> None:
        global _exiting
        if self.begun:
            _exiting, deadline = True, time.monotonic() + _EXIT_GRACE_SECONDS
            for task in _unfinished.copy():
                task.wait(deadline - time.monotonic())
            for action in _at_exit:
                action()


def _leave_parents_threads() -> None:
    _groups.clear()
    for task in _unfinished.copy():
        task._end(RuntimeError("work that was started before a fork is the parent's"))


atexit.register(_Exit().begin)
os.register_at_fork(after_in_child=_leave_parents_threads)
