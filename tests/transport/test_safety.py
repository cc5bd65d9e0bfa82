"""Certificates, proxies, redirects and secrets."""

import shutil

import pytest
from http_server import CUT, Server, ignoring_range, make_certificate, status
from served import CONTENT, reads_right, serve_blob

import fastread
from fastread.store import transport

SECRET = "hunter2"
CREDENTIALS = {"Authorization": SECRET, "Cookie": SECRET, "X-Api-Key": SECRET}


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("no openssl to make a certificate with")
    return make_certificate(tmp_path_factory.mktemp("tls") / "server.pem")


@pytest.mark.parametrize("variable", transport._CA_VARIABLES)
def test_a_certificate_is_trusted_only_if_the_bundle_has_it(certificate, variable, monkeypatch):
    with Server(certificate) as server:
        assert reads_right(serve_blob(server, ca_bundle=str(certificate)))
        with pytest.raises(OSError, match="certificate could not be verified"):
            reads_right(serve_blob(server))  # not on the connection that was kept, either
        monkeypatch.setenv(variable, str(certificate))
        assert reads_right(serve_blob(server))
        assert len(server.requests) == 2


def test_a_trusted_certificate_for_another_host_is_refused(certificate, tmp_path):
    wrong = make_certificate(tmp_path / "wrong.pem", "127.0.0.2")
    with Server(wrong) as server, pytest.raises(OSError, match="certificate"):
        reads_right(serve_blob(server, ca_bundle=str(wrong)))


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_the_proxy_variables_are_obeyed(server, other_server, variable, monkeypatch):
    other_server.put("blob", CONTENT)
    monkeypatch.setenv(variable, other_server.origin)
    assert reads_right(serve_blob(server))
    assert [request.target for request in other_server.requests] == [f"{server.origin}/blob"]
    assert not server.requests

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert reads_right(serve_blob(server))
    assert len(server.requests) == len(other_server.requests) == 1


def test_a_tunnel_is_asked_for_without_the_servers_credentials(certificate, server, monkeypatch):
    server.always = status(407)
    monkeypatch.setenv("HTTPS_PROXY", server.origin.replace("//", f"//me:{SECRET}@"))
    with Server(certificate) as target, pytest.raises(PermissionError, match="proxy") as raised:
        reads_right(serve_blob(target, CREDENTIALS))
    (request,) = server.requests
    assert request.target == f"127.0.0.1:{target.server_port}"
    assert SECRET not in str(request.headers) + str(raised.value)


def test_credentials_follow_a_redirect_only_within_their_origin(server, other_server):
    there = other_server.put("there", CONTENT).removeprefix("http:")
    server.script.extend([status(307, Location="/moved"), status(302, Location=there)])
    url = server.put("blob", CONTENT).replace("//", "//me:password@")
    blob = transport.http_blob("x", (url, CREDENTIALS), size=200_000, etag=server.etags["/blob"])
    assert reads_right(blob)
    assert reads_right(blob)
    assert [request.headers["X-Api-Key"] for request in server.requests] == [SECRET] * 2
    assert len(other_server.requests) == 2  # the redirect was remembered
    for request in other_server.requests:
        assert not set(CREDENTIALS) & set(request.headers)
        assert request.headers["If-Match"] == server.etags["/blob"]


def test_a_redirect_that_has_expired_is_asked_for_again(server, other_server):
    server.always = status(302, Location=other_server.put("there", CONTENT))
    blob = serve_blob(server)
    assert reads_right(blob)
    other_server.script.append(status(403))
    assert reads_right(blob)
    assert len(server.requests) == 2
    other_server.always = status(403)
    with pytest.raises(PermissionError):
        reads_right(blob)


def test_redirects_lead_to_no_file_no_loop_and_no_plain_text(server, certificate, tmp_path):
    (tmp_path / "local").write_bytes(CONTENT)
    for location, message in ((tmp_path / "local").as_uri(), "not HTTP"), ("/blob", "without end"):
        server.always = status(302, Location=location)
        with pytest.raises(OSError, match=message):
            reads_right(serve_blob(server))
    with Server(certificate) as secure:
        secure.always = status(302, Location=f"{server.origin}/blob")
        with pytest.raises(OSError, match="from https to http"):
            reads_right(serve_blob(secure, ca_bundle=str(certificate)))


@pytest.mark.parametrize(
    "fault",
    [*map(status, (403, 404, 412, 500)), status(302, Location=f"?{SECRET}"), CUT, ignoring_range],
)
def test_no_error_shows_a_secret(server, fault):
    server.always = fault
    with pytest.raises(OSError, match="/blob") as raised:
        reads_right(serve_blob(server, CREDENTIALS, query=f"?signature={SECRET}"))
    assert SECRET not in f"{raised.value} {raised.value!r}"


def test_no_cache_file_holds_a_secret(server, cache_folder):
    blob = serve_blob(server, CREDENTIALS, f"?signature={SECRET}", scope=SECRET, version=SECRET)
    engine = fastread.Engine(disk_cache_bytes=10**7)
    transport.read_ranges(blob, [(0, 5000)], (engine._core, fastread._core.Counters()))
    kept = b"".join(bytes(p) + p.read_bytes() for p in cache_folder.rglob("*") if p.is_file())
    assert CONTENT[:5000] in kept
    assert SECRET.encode() not in kept


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"X-A": f"{SECRET}\r\nX-B: 1"}},
        {"headers": {"X-A": f"{SECRET}\nX-B: 1"}},
        {"headers": {"X-A": f"{SECRET}\0"}},
        {"headers": {f"X-A: {SECRET}\r\nX-B": "1"}},
        {"headers": {"": SECRET}},
        {"query": f"?{SECRET} HTTP/1.1\r\nX-B: 1"},
        {"etag": f"{SECRET}\r\nX-B: 1"},
    ],
)
def test_nothing_can_add_a_header_line(server, options):
    with pytest.raises(ValueError, match="/blob") as raised:
        serve_blob(server, **options)
    assert SECRET not in str(raised.value)


def test_nor_can_a_signer(server):
    url = server.put("blob", CONTENT)
    blob = transport.http_blob(url, None, sign=lambda name: (name, {"X-A": "1\r\nX-B: 1"}))
    with pytest.raises(ValueError, match="line break"):
        transport.probe(blob, 1)
    assert not server.requests


def test_no_header_changes_which_bytes_come(server):
    assert reads_right(serve_blob(server, {"range": "bytes=0-499", "Accept-Encoding": "gzip"}))
    assert server.requests[0].headers.get_all("Accept-Encoding") == ["identity"]


def test_a_key_is_sent_as_it_is(server):
    server.put("a/../b //#%é", CONTENT)
    url = f"{server.origin}/a/../b%20//%23%25%C3%A9"
    assert reads_right(transport.http_blob("x", (url, {}), size=len(CONTENT)))
