"""Plain ``http://`` and ``https://``. One GET gives a file's size, its version and its first bytes.

A folder is listed from the links in its index page, where the server makes one.
"""

import errno
import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urljoin, urlsplit

from fastread import _core
from fastread.store import transport
from fastread.store.blob import Blob, Folder, natural_key
from fastread.store.read_ahead import BLOCK_BYTES
from fastread.store.remote import RemoteStore, digest, matches
from fastread.store.urls import Origin, Url

_OPTIONS = "headers", "auth", "params", "proxy", "ca_bundle"
# These tune fsspec's own reading, and mean nothing to ours.
_IGNORED_OPTIONS = "block_size", "cache_type", "cache_options", "encoded", "trust_env", "timeout"
# These change each time that S3, GCS, Azure or a CDN signs a URL for the same object.
_SIGNATURE_PARAMETER = re.compile(
    r"x-(amz|goog)-.*|signature|expires|policy|key-pair-id|\w*access(key)?id|sig|s[etp]|sk\w+", re.I
)
_SIGNATURE = re.compile(r"(x-(amz|goog)-)?signature|sig", re.I)
_LONE_PERCENT = re.compile("%(?![0-9a-fA-F]{2})")
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.I)
_MOST_INDEX_BYTES = 64 << 20
_MOST_LEVELS = 32  # a server may follow a link to a folder above, for ever


class WebStore(RemoteStore):
    """Its paths are as the user wrote them: ``%20`` and a space are the same."""

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        super().__init__(origin, options)
        self._headers, known = _headers_and_rest(options.get(origin.scheme, options))
        self._whole: dict[str, _core.HttpBlob] = {}
        self._login = origin.login and f"{quote(unquote(origin.login[:-1]), safe=':')}@"
        if auth := known.get("auth"):
            self._login = f"{quote(auth[0], safe='')}:{quote(auth[1], safe='')}@"
        parts = origin.query.removeprefix("?"), urlencode(known.get("params") or {})
        self._query = "&".join(filter(None, parts))
        selectors = parse_qsl(self._query, keep_blank_values=True)
        # In a URL that is not signed, "st" or "sku" may well say which file is meant.
        if any(_SIGNATURE.fullmatch(name) for name, _ in selectors):
            selectors = [pair for pair in selectors if not _SIGNATURE_PARAMETER.fullmatch(pair[0])]
        self.scope = digest(selectors) if selectors else ""
        self._settings = {key: known[key] for key in ("proxy", "ca_bundle") if key in known}

    def glob(self, pattern: str) -> list[str]:
        """``*`` makes it a pattern, since ``?`` begins the query."""
        if "*" not in pattern:
            is_zarr_node = ".zarr/" in pattern and not posixpath.splitext(pattern)[1]
            return [Url(pattern.rstrip("/") + "/" if is_zarr_node else pattern, self)]
        folder = pattern[: pattern.rindex("/", 0, pattern.index("*"))]
        matches = self._matches(Url(folder, self), pattern[len(folder) + 1 :].split("/"))
        if paths := sorted(set(matches), key=lambda path: natural_key(unquote(path))):
            return paths
        raise FileNotFoundError(errno.ENOENT, "No link in the server's index matches", pattern)

    def children(self, folder: str) -> list[str]:
        return [name.rstrip("/") for name in self._links(folder)]

    def find(self, path: str) -> Blob | Folder:
        """A server has no word for a folder, so that is told from the name and the reply."""
        suffix = posixpath.splitext(path)[1]
        if path.endswith("/") or suffix == ".zarr":
            return Folder(self, Url(path.rstrip("/"), self))
        core = self._connect(path)
        head = transport.probe(core, BLOCK_BYTES)
        if not suffix and _PAGE.match(head):
            return Folder(self, Url(path, self))
        # A time counts whole seconds, and some servers make their ETag from it.
        etag, modified = core.validators()
        size, pin = core.size or 0, etag or modified
        version = pin and digest(self.scope, pin, head)
        pins = {"size": size, "etag": etag, "last_modified": modified, "version": version}
        blob = self.blob_of(path, size, version, partial(self._connect, path, **pins))
        blob.kept.put(0, head)
        return blob

    def files_under(self, folder: str) -> Iterator[tuple[str, str]]:
        for link in self._links(folder):
            path = self.join(folder, link)
            if not link.endswith("/"):
                yield link, path
            elif path.count("/") < _MOST_LEVELS:
                yield from ((link + name, inner) for name, inner in self.files_under(path))

    def core_blob(self, path: str) -> _core.HttpBlob:
        """Kept, since the first reply pins its version."""
        return self._whole.get(path) or self._whole.setdefault(path, self._connect(path))

    def core_folder(self, path: str) -> _core.Folder:
        return _core.HttpFolder(self._connect(f"{path}/"))

    def join(self, folder: str, name: str) -> str:
        return super().join(folder, name.replace("%", "%25").replace("?", "%3F"))

    def unescaped(self, path: str) -> str:
        return unquote(path)

    def _connect(self, path: str, **known: Any) -> _core.HttpBlob:
        address = self._address(path), self._headers
        return transport.http_blob(str(path), address, scope=self.scope, **self._settings, **known)

    def _address(self, path: str) -> str:
        host, slash, rest = path.partition("://")[2].partition("/")
        target = slash + rest + (f"?{self._query}" if self._query else "")
        target = quote(_LONE_PERCENT.sub("%25", target), safe="%/?:@!$&'()*+,;=")
        return f"{self.origin.scheme}://{self._login}{host}{target}"

    def _matches(self, folder: str, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        links = self._links(folder) if "*" in part else [unquote(part) + "/"]
        if part == "**" and rest:
            yield from self._matches(folder, rest)
        for link in links:
            name = link.rstrip("/")
            if "*" in part and not matches(name, unquote(part)):
                continue
            if not rest:
                yield self.join(folder, name)
            if link.endswith("/") and (rest or part == "**"):
                yield from self._matches(self.join(folder, name), parts if part == "**" else rest)

    def _links(self, folder: str) -> list[str]:
        """The names in a folder's index page. Those of folders end in a slash."""
        from bs4 import BeautifulSoup

        index = folder.rstrip("/") + "/"
        here, page = self._address(index), transport.probe(self._connect(index), _MOST_INDEX_BYTES)
        if len(page) == _MOST_INDEX_BYTES:
            raise ValueError(f"the index page of {folder} is too long; give a list of URLs")
        names = set()
        for link in BeautifulSoup(page, "html.parser").find_all("a", href=True):
            target = urlsplit(urljoin(here, str(link["href"])))
            name = unquote(target.path).removeprefix(unquote(urlsplit(here).path))
            if target.hostname == urlsplit(here).hostname and re.fullmatch("[^/]+/?", name):
                names.add(name)
        return list(names)


def _headers_and_rest(options: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """Headers come as fsspec takes them, under "headers", or as pandas does, at the top."""
    client = options.get("client_kwargs") or {}
    rest = {**client, **options}
    headers = {**client.get("headers", {}), **options.get("headers", {})}
    for key, value in rest.items():
        if key[:1].isupper() or "-" in key or key in ("authorization", "cookie"):
            headers[key] = value
        elif key not in (*_OPTIONS, *_IGNORED_OPTIONS, "client_kwargs"):
            raise ValueError(
                f"storage_options for http and https are {', '.join(_OPTIONS)} and the names of "
                f"headers, not {key!r}"
            )
    return headers, rest
