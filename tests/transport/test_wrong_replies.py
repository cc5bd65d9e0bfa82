"""A reply is of the version and the range that were asked for, or it is not used."""

import gzip

import pytest
from http_server import MODIFIED, changing, ignoring_range, status, with_headers
from served import CONTENT, as_npy, random_rows, reads_right, serve_blob, serve_rows

import fastread
from fastread.store import transport


@pytest.mark.parametrize("obeys_preconditions", [True, False])
@pytest.mark.parametrize("rows", [64, 65, 1])
def test_a_replaced_object_is_an_error(server, obeys_preconditions, rows):
    _, source = serve_rows(server)
    etag = server.etags["/x.npy"]
    server.obeys_preconditions = obeys_preconditions
    server.put("x.npy", as_npy(random_rows(rows, 40_000, seed=1)))
    with pytest.raises(fastread.CorruptDataError, match=r"x\.npy.*has changed"):
        source.take([9])
    assert [request.headers["If-Match"] for request in server.requests] == [etag]


def test_a_version_that_was_not_given_is_that_of_the_first_reply(server):
    blob = serve_blob(server, etag="")
    assert reads_right(blob)
    server.put("blob", CONTENT[::-1])
    with pytest.raises(fastread.CorruptDataError):
        reads_right(blob)


def test_a_weak_etag_is_compared_but_is_no_precondition(server):
    blob = serve_blob(server, etag='W/"1"')
    server.script.extend([with_headers(ETag='W/"1"'), with_headers(ETag='W/"2"')])
    assert reads_right(blob)
    with pytest.raises(fastread.CorruptDataError):
        reads_right(blob)
    assert "If-Match" not in server.requests[0].headers


def test_without_an_etag_the_time_and_the_size_are_pinned(server):
    blob = serve_blob(server, etag="", last_modified=MODIFIED)
    server.always = with_headers(ETag=None)
    assert reads_right(blob)
    assert server.requests[0].headers["If-Unmodified-Since"] == MODIFIED
    server.script.append(with_headers(ETag=None, Last_Modified="Tue, 02 Jan 2024 00:00:00 GMT"))
    with pytest.raises(fastread.CorruptDataError):
        reads_right(blob)
    server.put("blob", CONTENT + b"more")
    with pytest.raises(fastread.CorruptDataError):
        reads_right(blob)


def compressing(reply):
    reply.body, reply.headers["Content-Encoding"] = gzip.compress(reply.body), "gzip"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (ignoring_range, "ignores Range"),
        (changing(status=200, headers={}), "ignores Range"),
        (compressing, "compresses"),
        (with_headers(Content_Encoding="br"), "compresses"),
        (with_headers(Content_Encoding="identity", content_encoding="gzip"), "compresses"),
        (with_headers(Content_Range="bytes 1001-1500/200000"), "another range"),
        (with_headers(Content_Range="bytes 1000-1499/1200"), "another range"),
        (with_headers(Content_Range="lines 1000-1499/200000"), "another range"),
        (with_headers(Content_Range=None), "another range"),
        (with_headers(Content_Range="bytes 1000-1500/200000"), "length"),
        (changing(body=CONTENT[1000:1499]), "length"),
        (changing(body=CONTENT[1000:1501]), "length"),
        (changing(status=204, body=b""), "204"),
    ],
)
def test_a_reply_that_does_not_fit_is_a_clear_error(server, fault, message):
    blob = serve_blob(server)
    server.script.append(fault)
    with pytest.raises(OSError, match=f"{message}.*{server.origin}/blob"):
        reads_right(blob)
    assert server.requests[0].headers["Accept-Encoding"] == "identity"
    assert reads_right(blob)


def test_a_server_may_send_a_range_in_parts_and_not_tell_the_size(server):
    def capped(reply):
        first = int(reply.request.range.partition("-")[0])
        reply.body = reply.body[:200]
        reply.headers["Content-Range"] = f"bytes {first}-{first + len(reply.body) - 1}/*"

    server.always = capped
    assert reads_right(serve_blob(server))
    assert [request.range for request in server.requests] == ["1000-1499", "1200-1499", "1400-1499"]


def test_a_size_that_no_reply_tells_is_named_as_the_cause(server):
    server.always = with_headers(Content_Range="bytes 0-999/*")
    with pytest.raises(OSError, match="how long the file is"):
        fastread.open_raw(server.put("blob", CONTENT[:1000]), "u1")


def test_the_unit_of_a_range_may_have_capitals(server):
    server.always = with_headers(Content_Range="Bytes 1000-1499/200000")
    assert reads_right(serve_blob(server))


def test_an_error_gives_the_stores_code_and_no_more_of_its_page(server):
    page = b"<Error><Code>InvalidObjectState</Code><Signature>secret</Signature></Error>"
    server.always = changing(status=403, body=page)
    with pytest.raises(PermissionError, match=r"answered 403 \(InvalidObjectState\): 'http"):
        reads_right(serve_blob(server))


def test_ignoring_range_does_no_harm_where_all_was_asked_for(server):
    server.always = ignoring_range
    assert transport.read_ranges(serve_blob(server), [(0, len(CONTENT))]) == [CONTENT]


def test_a_range_that_comes_as_a_200_is_not_taken_for_a_whole_file(server):
    server.always = changing(status=200)
    source = fastread.open_raw(server.put("blob", CONTENT), "u1")
    assert source[...].tobytes() == CONTENT


def test_a_file_whose_range_is_refused_is_not_taken_for_empty(server):
    server.always = status(416, Content_Range="bytes */1000")
    with pytest.raises(OSError, match="refuses a range"):
        fastread.open_raw(server.put("blob", CONTENT[:1000]), "u1")


@pytest.mark.parametrize("coding", [None, "identity"])
def test_a_body_of_unknown_length_is_not_taken_for_a_whole_file(server, coding):
    def unframed(reply):
        ignoring_range(reply)
        reply.headers["Transfer-Encoding"] = coding
        reply.headers["Content-Length"], reply.sent, reply.then = None, 10, "close"

    server.always = unframed
    with pytest.raises(OSError, match="how long"):
        transport.probe(serve_blob(server, size=None), 10**6)


def test_a_whole_file_may_come_in_chunks(server):
    headers = {"Transfer-Encoding": "Chunked", "Content-Length": None}
    server.always = changing(status=200, headers=headers, body=b"3\r\nabc\r\n0\r\n\r\n")
    assert transport.probe(serve_blob(server, size=None), 10**6) == b"abc"
