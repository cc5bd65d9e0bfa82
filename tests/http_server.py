"""An object store on loopback, whose replies a test can script.

`server.script` is a queue of faults. Each request takes the next, or else `server.always`. A fault
is a function that changes the right `Reply` before it is sent.
"""

import hashlib
import re
import socket
import ssl
import struct
import subprocess
import threading
from collections import deque
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"


@dataclass
class Request:
    target: str
    headers: Message
    port: int

    @property
    def range(self):
        return self.headers.get("Range", "").removeprefix("bytes=")


@dataclass
class Reply:
    request: Request
    status: int
    headers: dict
    body: bytes = b""
    #: The whole object.
    content: bytes = b""
    delay: float = 0
    #: How many bytes of the body are sent, and what then becomes of the connection.
    sent: int | None = None
    then: str = "keep"


def status(code, **headers):
    def fault(reply):
        reply.status, reply.body = code, b"<Error/>"
        reply.headers = {name.replace("_", "-"): value for name, value in headers.items()}

    return fault


def changing(**fields):
    return lambda reply: vars(reply).update(fields)


def with_headers(**headers):
    """None removes one."""
    return lambda reply: reply.headers.update({k.replace("_", "-"): v for k, v in headers.items()})


def ignoring_range(reply):
    reply.status, reply.body = 200, reply.content
    reply.headers.pop("Content-Range", None)


def etag_of(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


RIGHT = changing()
RESET = changing(status=0, then="reset")
CUT = changing(sent=10, then="close")
SILENT = changing(status=0, then="stall")
STALLED = changing(sent=10, then="stall")


class Server(ThreadingHTTPServer):
    """Serves `objects`, by path. It answers a proxy's requests for absolute URLs too."""

    request_queue_size = 1024

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.etags = {}, {}
        self.script, self.always = deque(), RIGHT
        self.obeys_preconditions = True
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.origin = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def put(self, key, content):
        """Stores an object, and returns its URL."""
        self.objects[f"/{key}"], self.etags[f"/{key}"] = content, etag_of(content)
        return f"{self.origin}/{key}"

    def reply_to(self, request):
        path = unquote(urlsplit(request.target).path)
        if path not in self.objects:
            return Reply(request, 404, {})
        content, etag = self.objects[path], self.etags[path]
        headers = {"ETag": etag, "Last-Modified": MODIFIED}
        if self.obeys_preconditions and request.headers.get("If-Match", etag) != etag:
            return Reply(request, 412, {})
        if not request.range:
            return Reply(request, 200, headers, content, content)
        first, last = re.fullmatch(r"(\d*)-(\d*)", request.range).groups()
        size = len(content)
        start = int(first) if first else max(0, size - int(last))
        stop = min(size, int(last) + 1) if first and last else size
        if start >= size:
            return Reply(request, 416, {"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        return Reply(request, 206, headers, content[start:stop], content)

    def handle_error(self, request, client_address):
        """Clients hang up in the middle of replies, as they should."""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, request = self.server, Request(self.path, self.headers, self.client_address[1])
        if server.closing.is_set():
            self.close_connection = True
            return
        reply = server.reply_to(request)
        with server.lock:
            server.requests.append(request)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            (server.script.popleft() if server.script else server.always)(reply)
        server.closing.wait(reply.delay)
        with server.lock:
            server.in_flight -= 1
        self._send(reply)

    do_CONNECT = do_GET

    def _send(self, reply):
        if reply.status:
            self.send_response(reply.status)
            for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body[: reply.sent])
        if reply.then == "stall":
            self.server.closing.wait(60)
        elif reply.then == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        self.close_connection |= reply.then != "keep"

    def log_message(self, *_):
        pass


def make_certificate(path, address="127.0.0.1"):
    """Writes a self-signed certificate for `address`, with its key, to one file."""
    key = path.with_suffix(".key")
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    files = ["-keyout", key, "-out", path, "-addext", f"subjectAltName=IP:{address}"]
    subprocess.run(["openssl", "req", *options.split(), *files], check=True, capture_output=True)
    path.write_text(path.read_text() + key.read_text())
    return path
