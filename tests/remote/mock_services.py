"""A loopback server that shows a folder as a web server, GCS, Azure or the Hugging Face Hub would.

It knows only the requests that listing and reading need, as each service's reference gives them.
"""

import hashlib
import json
import re
import threading
import time
from email.utils import formatdate
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

TOKEN = "s3cr3t-t0ken"


class Server(ThreadingHTTPServer):
    """`requests` has each one's method, target and headers."""

    request_queue_size = 512

    def __init__(self, handler, folder):
        super().__init__(("127.0.0.1", 0), handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.delay, self.waiting, self.most_waiting = [], 0, set(), 0
        #: The Hub's CDN, which is another host.
        self.cdn = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients drop connections that they no longer need."""


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, parts = self.server, urlsplit(self.path)
        server.requests.append((self.command, self.path, self.headers))
        server.waiting.add(self)
        server.most_waiting = max(server.most_waiting, len(server.waiting))
        time.sleep(server.delay)
        server.waiting.discard(self)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.query = dict(parse_qsl(parts.query))
        self.route(unquote(parts.path).lstrip("/"))

    do_HEAD = do_POST = do_GET

    def route(self, key):
        key = self.query.get("file", key)
        path = self.server.folder / key
        if not path.is_dir():
            return self.send_file(key)
        if key and not key.endswith("/"):
            return self.send(301, Location=f"/{quote(key)}/")
        names = ["../", *(each.name + "/" * each.is_dir() for each in path.iterdir())]
        links = "".join(f'<a href="{quote(name)}">{escape(name)}</a>' for name in names)
        return self.send(200, f'<!DOCTYPE HTML><a href="?C=N">Name</a>{links}'.encode())

    def send_file(self, key, **headers):
        path = self.server.folder / key
        if not path.is_file():
            return self.send(404, **{"x-ms-error-code": "BlobNotFound"})
        size, etag = path.stat().st_size, f'"{self.version(key)}"'
        headers |= {"ETag": etag, "Last-Modified": formatdate(path.stat().st_mtime, usegmt=True)}
        if self.headers.get("If-Match", etag) != etag:
            return self.send(412)
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self.send(200, path.read_bytes(), **headers)
        start, end = int(wanted[1]), min(int(wanted[2]) + 1, size)
        if start >= size:
            return self.send(416, **headers, **{"Content-Range": f"bytes */{size}"})
        with path.open("rb") as file:
            file.seek(start)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
            return self.send(206, file.read(end - start), **headers)

    def send(self, status, body=b"", **headers):
        if not isinstance(body, bytes):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def version(self, key):
        status = (self.server.folder / key).stat()
        return str(status.st_mtime_ns + status.st_ino)

    def size(self, key):
        return (self.server.folder / key).stat().st_size

    def listing(self, prefix, delimiter):
        """The keys, and the prefixes that stand for the deeper ones."""
        top = self.server.folder
        paths = (top / prefix.rpartition("/")[0]).rglob("*")
        keys = sorted(str(path.relative_to(top)) for path in paths if path.is_file())
        keys = [key for key in keys if key.startswith(prefix)]
        deep = [key for key in keys if delimiter and "/" in key[len(prefix) :]]
        prefixes = {key[: key.index("/", len(prefix)) + 1] for key in deep}
        return [key for key in keys if key not in deep], sorted(prefixes)

    def has_token(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def log_message(self, *arguments):
        pass


class Gcs(Web):
    def route(self, path):
        key = path.partition("/b/bucket/o")[2].lstrip("/")
        if not self.has_token():
            return self.send(403, {"error": {"code": 403, "message": "no access"}})
        if not key:
            keys, prefixes = self.listing(self.query.get("prefix", ""), self.query.get("delimiter"))
            items = list(map(self.item, keys))
            return self.send(200, {"kind": "storage#objects", "items": items, "prefixes": prefixes})
        if not (self.server.folder / key).is_file():
            return self.send(404, {"error": {"code": 404, "message": "no such object"}})
        if self.query.get("ifGenerationMatch", self.version(key)) != self.version(key):
            return self.send(412)
        return self.send_file(key) if "alt" in self.query else self.send(200, self.item(key))

    def item(self, key):
        # A listing's ETag is not the one that a download has.
        fields = {"size": str(self.size(key)), "generation": self.version(key), "etag": "CAE="}
        return {"kind": "storage#object", "bucket": "bucket", "name": key, **fields}


class Azure(Web):
    def route(self, path):
        key = path.removeprefix("account/bucket").lstrip("/")
        has_key = self.headers.get("Authorization", "").startswith("SharedKey account:")
        if not (has_key or "sig" in self.query) or "x-ms-version" not in self.headers:
            return self.send(403, **{"x-ms-error-code": "AuthenticationFailed"})
        if self.query.get("comp") != "list":
            return self.send_file(key, **{"x-ms-blob-type": "BlockBlob"})
        keys, prefixes = self.listing(self.query.get("prefix", ""), self.query.get("delimiter"))
        blobs = "".join(
            f"<Blob><Name>{escape(key)}</Name><Properties><Etag>{self.version(key)}</Etag>"
            f"<Content-Length>{self.size(key)}</Content-Length><BlobType>BlockBlob</BlobType>"
            "</Properties></Blob>"
            for key in keys
        ) + "".join(f"<BlobPrefix><Name>{escape(each)}</Name></BlobPrefix>" for each in prefixes)
        page = (
            f'<?xml version="1.0"?><EnumerationResults ServiceEndpoint="{self.server.url}" '
            f'ContainerName="bucket"><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>'
        )
        return self.send(200, page.encode(), **{"Content-Type": "application/xml"})


class Hub(Web):
    """Any change to the folder is a commit. A download is redirected to another host."""

    def route(self, path):
        action, _, rest = path.partition("datasets/user/data")[2].lstrip("/").partition("/")
        revision, _, key = rest.partition("/")
        if not self.has_token():
            return self.send(403)
        if action == "resolve":
            assert revision != "main"
            return self.send(302, Location=f"{self.server.cdn.url}/{quote(key)}?Signature=cdn")
        if action == "paths-info":
            keys = [value for name, value in parse_qsl(self.body) if name == "paths"]
            found = [key for key in keys if (self.server.folder / key).exists()]
            return self.send(200, list(map(self.item, found)))
        if action == "tree":
            return self.send_tree(self.server.folder / key)
        versions = repr([self.version(key) for key in self.listing("", None)[0]])
        return self.send(
            200, {"id": "user/data", "sha": hashlib.sha1(versions.encode()).hexdigest()}
        )

    def send_tree(self, folder):
        if not folder.is_dir():
            return self.send(404, **{"X-Error-Code": "EntryNotFound"})
        paths = folder.rglob("*") if self.query["recursive"].lower() == "true" else folder.iterdir()
        return self.send(200, [self.item(str(p.relative_to(self.server.folder))) for p in paths])

    def item(self, key):
        kind = "directory" if (self.server.folder / key).is_dir() else "file"
        return {"type": kind, "path": key, "size": self.size(key), "oid": self.version(key)}
