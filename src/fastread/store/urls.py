"""URLs, taken apart into what may be shown and what is secret."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from fastread.store.blob import Store

# A scheme may be one of fsspec's chains, as in ``simplecache::s3://``.
_URL = re.compile(r"((?:[a-zA-Z][\w+.-]*::)*[a-zA-Z][\w+.-]*)://(.*)", re.DOTALL)
_WEB = "http", "https"
_CHAINED = re.compile(r"::[a-z][\w+.-]*://.*", re.DOTALL)
_SECRET_OPTION = re.compile("secret|key|token|pass|auth|cookie|credential|connection|header", re.I)
_CREDENTIALS_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@|\?[\w%.-]+=[^\s'\"<>]*")
_SHORTEST_SECRET = 4  # masking a shorter string would garble the message


class Url(str):
    """A URL without its secrets, fit for any message. Its store has them, and pickles with it."""

    store: Store
    #: What a listing said of it, which spares a request. Another process asks again.
    listed: Mapping[str, Any] | None

    def __new__(cls, public: str, store: Store, listed: Mapping[str, Any] | None = None) -> Self:
        url = super().__new__(cls, public)
        url.store, url.listed = store, listed
        return url

    def __eq__(self, other: object) -> bool:
        """``download?id=1`` and ``download?id=2`` look the same, but are not."""
        is_elsewhere = isinstance(other, Url) and other.store.scope != self.store.scope
        return not is_elsewhere and isinstance(other, str) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return Url, (str(self), self.store)


class Origin(NamedTuple):
    """All of a URL but its path. URLs with one origin share a store."""

    scheme: str
    #: ``user:password@``, or nothing.
    login: str
    #: Or the bucket.
    host: str
    #: With its ``?``. Outside the web it stays in the path too, being a version or part of a key.
    query: str
    #: ``::`` and the URL of the archive that holds the path, or nothing.
    archive: str

    @property
    def is_web(self) -> bool:
        return self.scheme in _WEB

    @property
    def hidden_query(self) -> str:
        """What its paths lack."""
        return self.query if self.scheme.endswith(_WEB) else ""

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}"


def split_url(text: str) -> tuple[Origin, str] | None:
    """Its origin and its public form, if `text` is a URL."""
    if not (match := _URL.fullmatch(text)):
        return None
    scheme, rest, archive = match[1].lower(), match[2], ""
    if scheme not in _WEB and (chained := _CHAINED.search(rest)):
        rest, archive = rest[: chained.start()], chained[0]
    before, mark, query = rest.partition("?")
    authority, slash, path = before.partition("/")
    login, at, host = authority.rpartition("@")
    # Elsewhere a lone name is no secret, and Azure writes container@account.
    if not scheme.endswith(_WEB) and ":" not in login:
        login, at, host = "", "", authority
    origin = Origin(scheme, login + at, host, mark + query, archive)
    return origin, f"{scheme}://{host}{slash}{path}{origin.query}".removesuffix(origin.hidden_query)


def public_form(path: str) -> str:
    """A URL without its secrets, and any other path as it is."""
    return split[1] if (split := split_url(path)) else path


def without_secrets(text: str, origin: Origin, options: Mapping[str, Any]) -> str:
    """Another library's message, less the logins and queries of its URLs and the options' keys."""
    password = origin.login.removesuffix("@").rpartition(":")[2]
    text = _CREDENTIALS_IN_TEXT.sub("", text)
    for secret in sorted({password, unquote(password), *_secrets_in(options)}, key=len)[::-1]:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def _secrets_in(value: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _secrets_in(inner, is_secret or bool(_SECRET_OPTION.search(str(key))))
    elif is_secret and isinstance(value, str):
        yield value
