"""Servers that fail, stall and refuse, and programs that are interrupted, fork and exit."""

import _thread
import errno
import threading
import time

import numpy as np
import pytest
from http_server import CUT, RESET, RIGHT, SILENT, STALLED, Server, changing, status
from served import CONTENT, output_of, reads_right, serve_blob, serve_rows, start_python

import fastread
from fastread.store import transport


@pytest.mark.parametrize(
    "fault", [*map(status, (408, 429, 500, 502, 503, 504)), RESET, CUT, SILENT, STALLED]
)
def test_a_passing_fault_is_retried(server, fault, monkeypatch):
    if fault in (SILENT, STALLED):
        monkeypatch.setitem(transport._RETRY_POLICY, "first_stall_seconds", 0.1)
    array, source = serve_rows(server, 4)
    server.script.extend([fault] * 2)
    np.testing.assert_array_equal(source.take([3]), array[[3]])
    stats = source.stats()
    assert stats.retries >= 1  # libcurl itself replaces a kept connection that is reset
    assert stats.requests == 1 + stats.retries


def test_a_redirect_that_is_cut_off_is_retried(server):
    blob = serve_blob(server)
    moved = status(302, Location=server.put("moved", CONTENT), Content_Length=100)
    server.script.append(lambda reply: moved(reply) or CUT(reply))
    assert reads_right(blob)


def test_giving_up_names_the_url_and_the_status_and_is_not_for_ever(server):
    array, source = serve_rows(server, 4)
    server.always = status(502)
    with pytest.raises(OSError, match="502; gave up after 10 tries") as raised:
        source.take([1])
    assert raised.value.filename == f"{server.origin}/x.npy"
    assert len(server.requests) == 10
    server.always = RIGHT
    np.testing.assert_array_equal(source.take([1]), array[[1]])


def test_a_server_that_never_sends_is_given_up(server, monkeypatch):
    monkeypatch.setitem(transport._RETRY_POLICY, "first_stall_seconds", 0.02)
    server.always = SILENT
    with pytest.raises(TimeoutError, match="stopped sending; gave up after 4 tries"):
        reads_right(serve_blob(server))


def test_a_server_that_never_was_there_is_given_up_sooner():
    with Server() as server:
        blob = serve_blob(server)
    with pytest.raises(OSError, match=r"connect.*after 3 tries"):
        reads_right(blob)


def test_waits_grow_and_retry_after_is_obeyed(server, monkeypatch):
    monkeypatch.setitem(transport._RETRY_POLICY, "first_backoff_seconds", 0.02)
    blob = serve_blob(server)
    overdue = status(503, Retry_After="Sat, 01 Jan 2000 00:00:00 GMT")
    in_a_second = status(429, Retry_After="1")
    for faults, least in ([status(500)] * 4, 0.15), ([overdue] * 4, 0.15), ([in_a_second], 1):
        server.script.extend(faults)
        began = time.monotonic()
        assert reads_right(blob)
        assert time.monotonic() - began >= least


def test_less_is_sent_after_being_told_to_slow_down(server):
    array, source = serve_rows(server, 128)
    server.script.extend([status(503)] * 64)
    np.testing.assert_array_equal(source[::2], array[::2])
    server.most_in_flight, server.always = 0, changing(delay=0.02)
    np.testing.assert_array_equal(source[::2], array[::2])
    assert server.most_in_flight <= 40


@pytest.mark.parametrize(
    ("code", "error"), [(404, FileNotFoundError), (403, PermissionError), (401, PermissionError)]
)
def test_a_refusal_is_raised_at_once(server, code, error):
    _, source = serve_rows(server, 4)
    server.always = status(code)
    with pytest.raises(error, match=f"{code}.*x.npy"):
        source.take([1])
    assert len(server.requests) == 1


@pytest.mark.parametrize("code", [400, 401, 403])
def test_an_expired_url_is_signed_again_once_for_all_requests(server, code):
    signed = []

    def sign(name):
        signed.append(name)
        return f"{name}?token=new", {"X-Token": "new"}

    def expiring(reply):
        if (reply.request.target, reply.request.headers["X-Token"]) != ("/blob?token=new", "new"):
            status(code)(reply)

    server.always = expiring
    blob = serve_blob(server, query="?token=old", sign=sign)
    starts = range(0, 200_000, 40_000)
    for _ in range(2):
        got = transport.read_ranges(blob, [(start, 9) for start in starts])
        assert got == [CONTENT[start : start + 9] for start in starts]
    assert signed == [f"{server.origin}/blob"]


def test_a_fresh_signature_that_is_refused_is_believed(server):
    server.always = status(403)
    with pytest.raises(PermissionError):
        reads_right(serve_blob(server, sign=lambda name: (name, {})))
    assert len(server.requests) == 2


def test_a_signer_that_fails_shows_no_secret_and_is_asked_again(server):
    url, answers = server.put("blob", CONTENT), [KeyError("hunter2")]

    def sign(name):
        if answers:
            raise answers.pop()
        return name, {}

    blob = transport.http_blob(url, None, sign=sign, size=len(CONTENT))
    with pytest.raises(OSError, match="signing its URL raised KeyError") as raised:
        reads_right(blob)
    assert "hunter2" not in str(raised.value)
    assert reads_right(blob)


def test_timeout_and_cancel_work_as_on_a_disk(server):
    array, source = serve_rows(server, 4)
    server.always = SILENT
    pending = source.submit([0, 2])
    while len(server.requests) < 2:
        time.sleep(0.001)
    with pytest.raises(fastread.ReadTimeout, match=r"x\.npy.*2 reads outstanding"):
        pending.result(timeout=0.05)
    pending.cancel()
    assert pending.wait(3)
    with pytest.raises(OSError, match="cancel") as raised:
        pending.result()
    assert raised.value.errno == errno.ECANCELED
    server.always = RIGHT
    np.testing.assert_array_equal(source.take([2]), array[[2]])


def test_a_loader_warns_of_a_stall_and_then_times_out(server):
    _, source = serve_rows(server, 4)
    server.always = SILENT
    with (
        pytest.warns(fastread.StallWarning, match=r"x\.npy"),
        pytest.raises(fastread.ReadTimeout, match=r"x\.npy"),
    ):
        next(iter(fastread.Loader(source, 2, warn_after=0.05, timeout=0.3)))


def test_ctrl_c_ends_a_wait_for_the_server_or_the_signer(server):
    array, source = serve_rows(server, 4)
    released = threading.Event()

    def interrupt(reply):
        SILENT(reply)
        _thread.interrupt_main()

    def stuck_once(name):
        if not released.is_set():
            released.set()
            _thread.interrupt_main()
            server.closing.wait(60)
        return name, {}

    server.script.append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        source.take([1], out=np.empty_like(array[:1]))
    np.testing.assert_array_equal(source.take([1]), array[[1]])

    blob = transport.http_blob(server.put("blob", CONTENT), None, sign=stuck_once, size=200_000)
    with pytest.raises(KeyboardInterrupt):
        reads_right(blob)
    time.sleep(0.2)  # for the request to be dropped, which the next would otherwise wait with
    assert reads_right(blob)


def test_a_fork_has_its_own_connections_and_signs_for_itself(server):
    code = """
        import os, sys, warnings
        from fastread.store import transport

        def read(offset):
            blob = transport.http_blob(sys.argv[1], None, sign=lambda url: (url, {}), size=200_000)
            print(transport.read_ranges(blob, [(offset, 2)])[0].hex(), flush=True)

        warnings.simplefilter("ignore", DeprecationWarning)
        read(0)
        if os.fork() == 0:
            read(2)
            sys.exit()
        os.wait()
        read(4)
    """
    output = output_of(start_python(code, server.put("blob", CONTENT)))
    assert "".join(output.split()) == CONTENT[:6].hex()
    parent, child, parent_again = (request.port for request in server.requests)
    assert parent == parent_again != child


def test_exit_waits_for_neither_the_server_nor_the_signer(server):
    code = """
        import sys, threading
        from fastread.store import transport

        def sign(name):
            signing.set()
            threading.Event().wait()

        signing = threading.Event()
        for address in (sys.argv[1], {}), None:
            blob = transport.http_blob("x", address, sign=sign)
            threading.Thread(target=transport.probe, args=(blob, 1), daemon=True).start()
        print(signing.wait())
    """
    server.always = SILENT
    assert output_of(start_python(code, server.put("blob", CONTENT))) == "True"
