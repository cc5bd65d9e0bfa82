import os

import pytest
from http_server import Server

from fastread.store import transport


@pytest.fixture(autouse=True)
def _direct_and_quick(monkeypatch):
    """No proxy of the machine's is used, and no test waits seconds for a retry."""
    pytest.importorskip("pycurl")
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in transport._CA_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setitem(transport._RETRY_POLICY, "first_backoff_seconds", 0.001)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def other_server():
    with Server() as server:
        yield server
