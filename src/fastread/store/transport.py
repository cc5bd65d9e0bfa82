"""The core's remote blobs: read by libcurl where there is a URL, and else through Python."""

import functools
import os
import urllib.request
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from fastread import _core
from fastread.runtime.engine import internal_engine
from fastread.runtime.threads import check_cancelled
from fastread.store import callbacks, disk_cache
from fastread.store.blob import Account, Ranges
from fastread.store.callbacks import Address

# A request that fails at once each time is given up after about ten seconds. One that gets no byte
# is given up after four tries, each with twice the time of the last.
_RETRY_POLICY = {"tries": 10, "first_backoff_seconds": 0.05, "first_stall_seconds": 5.0}
_CA_VARIABLES = "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"
_POLL_SECONDS = 0.1


def http_blob(
    name: str,
    address: Address | None,
    *,
    sign: Callable[[str], Address] | None = None,
    size: int | None = None,
    etag: str = "",
    last_modified: str = "",
    version: str = "",
    scope: str = "",
    ca_bundle: str | None = None,
    proxy: str | None = None,
) -> _core.HttpBlob:
    """One version of an object that ranged GETs read. Making it sends nothing.

    Parameters
    ----------
    name
        For messages and the disk cache, so it holds no secret.
    address
        None to have it signed when it is first needed.
    sign
        Gives a fresh address for `name`, after a refusal. It must not refer to the blob.
    size
        If None, the first reply tells it. Only `probe` and whole reads may come before that.
    etag, last_modified
        As the server writes them. If neither is given, those of the first reply are pinned.
    version
        What the disk cache tells versions apart by, in place of those two.
    scope
        What tells objects of one name apart, such as the endpoint. It is only ever hashed.
    ca_bundle, proxy
        In place of the usual environment variables.
    """
    default_bundle = _load_curl()
    bundle = ca_bundle or next(filter(None, map(os.environ.get, _CA_VARIABLES)), default_bundle)
    proxies = {"all": proxy} if proxy else urllib.request.getproxies_environment()
    settings = {
        "ca_bundle": os.fsencode(bundle),
        "http_proxy": os.fsencode(proxies.get("http") or proxies.get("all", "")),
        "https_proxy": os.fsencode(proxies.get("https") or proxies.get("all", "")),
        "no_proxy": os.fsencode(proxies.get("no", "")),
    }
    if sign:
        callbacks.serve()
    described = name, size, scope, version, str(disk_cache.folder())
    fields = callbacks.fields_of(address) if address else []
    return _core.HttpBlob(described, etag, last_modified, fields, sign, settings | _RETRY_POLICY)


def callback_blob(
    name: str,
    read_ranges: Callable[[list[int], list[int]], Sequence[bytes]],
    *,
    size: int,
    version: str = "",
    scope: str = "",
) -> _core.CallbackBlob:
    """An object that `read_ranges(starts, ends)` reads, and checks for being the same version.

    The other arguments are as `http_blob`'s. With no `version`, nothing of it is kept on disk.
    """
    callbacks.serve()
    return _core.CallbackBlob((name, size, scope, version, str(disk_cache.folder())), read_ranges)


def read_ranges(blob: _core.Blob, ranges: Ranges, account: Account | None = None) -> list[bytes]:
    """Each (offset, size), all in flight at once. With an account, through its disk cache."""
    offsets, sizes = [offset for offset, _ in ranges], [size for _, size in ranges]
    out = np.empty(sum(sizes), np.uint8)
    _complete(_core.ranges(blob, offsets, sizes, out), account)
    ends = accumulate(sizes)
    return [out[end - size : end].tobytes() for size, end in zip(sizes, ends, strict=True)]


def probe(blob: _core.RemoteBlob, size: int) -> bytes:
    """Up to `size` first bytes, by one request that tells the blob's size and version."""
    request = _core.Probe(blob, size)
    _complete(request)
    return request.result()


def _complete(request: _core.Request, account: Account | None = None) -> None:
    submission = _core.Submission()
    submission.add(request, *account or (internal_engine()._core, _core.Counters()))
    try:
        submission.start()
        while not submission.wait(_POLL_SECONDS):
            check_cancelled()
    finally:
        submission.abandon()
    submission.raise_failure()


@functools.cache
def _load_curl() -> str:
    """Gives the core the libcurl that pycurl is linked to, and returns certifi's bundle."""
    try:
        import certifi
        from pycurl import _pycurl
    except ImportError as error:
        raise ImportError(
            'reading from a URL needs pycurl and certifi: pip install "fastread[remote]"'
        ) from error
    _core.load_curl(_pycurl.__file__)
    return certifi.where()
