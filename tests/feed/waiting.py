"""Waiting for the loader's threads."""

import threading
import time

PATIENCE = 20  # seconds that a test waits for another thread before it fails


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name == "fastread"]
