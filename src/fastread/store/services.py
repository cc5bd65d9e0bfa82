"""What differs between fsspec's filesystems: an object's version, and the request that gets it."""

import copy
import glob
import inspect
import os
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any, ClassVar, TypeAlias
from urllib.parse import urlencode

from fastread.store.callbacks import Address
from fastread.store.urls import Origin

#: What fsspec says of one file.
Info: TypeAlias = Mapping[str, Any]

# A URL that has expired is signed again, at the price of one refused request.
_SIGNED_SECONDS = 3600
# What one filesystem or another calls the things that change with a file's content.
_VERSION_FIELDS = "ETag", "etag", "sha", "CRC", "mtime", "modify", "modificationTime", "created"
#: All that is used of an `Info`.
INFO_FIELDS = "type", "size", "generation", *_VERSION_FIELDS


class Service:
    """One process's client for any filesystem. It gives no URL, so `cat_ranges` reads."""

    package: ClassVar[str] = "fsspec"
    #: Which field of an `Info` has the ETag that a GET's reply will have, if any.
    etag_field: ClassVar[str] = ""

    endpoint = ""
    ca_bundle: str | None = None
    proxy: str | None = None
    fallback_reason: str | None = "its filesystem gives no URL to fetch"

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        from fsspec.core import url_to_fs

        root = f"{origin.scheme}://{origin.login}{origin.host}/"
        # fsspec writes to the dicts that are nested in its options.
        options = {k: copy.copy(v) if type(v) is dict else v for k, v in options.items()}
        if "::" not in origin.scheme + origin.archive:
            options = self._completed(origin, options.get(origin.scheme, options))
        self.filesystem, self.root = url_to_fs(root + origin.archive, **options)
        self.is_thread_safe: bool = self.filesystem.async_impl

    def fresh(self) -> Any:
        """The filesystem, with no listing remembered."""
        self.filesystem.invalidate_cache()
        return self.filesystem

    def info(self, key: str) -> Info:
        info: Info = self.fresh().info(key)
        return info

    def listing(self, folder: str, prefix: str) -> list[Info]:
        """What is directly in `folder`. Names that don't start with `prefix` may be left out."""
        return list(self.fresh().ls(folder, detail=True))

    def etag(self, info: Info) -> str:
        return str(info.get(self.etag_field) or "")

    def version(self, key: str, info: Info) -> str:
        """Changes whenever the content does. Empty if nothing does."""
        values = filter(None, map(info.get, _VERSION_FIELDS))
        # A listing may give as a number the time that `info` gives as a datetime.
        texts = (str(each.timestamp() if isinstance(each, datetime) else each) for each in values)
        return self.etag(info) or " ".join(texts)

    def folder_version(self, key: str) -> str:
        """One that all files in a folder share. Most stores have none."""
        return ""

    def address(self, key: str, version: str) -> Address:
        raise NotImplementedError(self.fallback_reason)

    def _completed(self, origin: Origin, options: dict[str, Any]) -> dict[str, Any]:
        return options


class _ObjectStore(Service):
    fallback_reason: str | None = None

    def fresh(self) -> Any:
        return self.filesystem

    def _completed(self, origin: Origin, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"use_listings_cache": False}


class _S3(_ObjectStore):
    """A presigned URL, pinned by the ETag."""

    package, etag_field = "s3fs", "ETag"

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        super().__init__(origin, options)
        s3 = self.filesystem
        self.endpoint = s3.s3.meta.endpoint_url
        verify = s3.client_kwargs.get("verify") or os.environ.get("AWS_CA_BUNDLE")
        self.ca_bundle = os.fspath(verify) if isinstance(verify, str | os.PathLike) else None
        self.proxy = (s3.config_kwargs.get("proxies") or {}).get(self.endpoint.partition(":")[0])
        if "SSECustomerKey" in s3.s3_additional_kwargs:
            self.fallback_reason = "its objects are encrypted with the customer's own key"

    def listing(self, folder: str, prefix: str) -> list[Info]:
        # Only through `glob` does s3fs send a prefix, and there a failure may look like no match.
        pattern = f"{folder}/{prefix}*"
        can_filter = prefix and not glob.has_magic(folder)
        found = self.filesystem.glob(pattern, detail=True) if can_filter else {}
        return list(found.values()) or super().listing(folder, prefix)

    def address(self, key: str, version: str) -> Address:
        payer = self.filesystem.req_kw
        url = self.filesystem.sign(key, _SIGNED_SECONDS, **payer)
        return url, {"x-amz-request-payer": "requester"} if payer else {}

    def _completed(self, origin: Origin, options: dict[str, Any]) -> dict[str, Any]:
        # Left to itself botocore presigns by version 2, which newer buckets refuse.
        config = {"signature_version": "s3v4", **(options.get("config_kwargs") or {})}
        versions = {"version_aware": True} if origin.query.startswith("?versionId=") else {}
        # A signature names a region. With this, s3fs asks for the bucket's unless it is given.
        regions = {"cache_regions": True}
        return super()._completed(origin, regions | options | versions | {"config_kwargs": config})


class _Gcs(_ObjectStore):
    """A bearer token, since few of Google's credentials can sign. Pinned by the generation."""

    package = "gcsfs"

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        super().__init__(origin, options)
        self.endpoint = self.filesystem.base

    def version(self, key: str, info: Info) -> str:
        return str(info.get("generation") or "")

    def address(self, key: str, version: str) -> Address:
        gcs, headers = self.filesystem, dict[str, str]()
        gcs.credentials.apply(headers)
        payer = gcs.project if gcs.requester_pays is True else gcs.requester_pays
        query = {"ifGenerationMatch": version, "userProject": payer}
        return f"{gcs.url(key)}&{urlencode({k: v for k, v in query.items() if v})}", headers


class _Azure(_ObjectStore):
    """A shared access signature or a bearer token, pinned by the ETag."""

    package, etag_field = "adlfs", "etag"

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        super().__init__(origin, options)
        self.endpoint = self.filesystem.service_client.url.partition("?")[0]
        # adlfs parses each key as a URL again, and so would find the blob "a" for "a#b".
        self.filesystem._strip_protocol = lambda key: key.lstrip("/")

    def address(self, key: str, version: str) -> Address:
        from azure.storage.blob import generate_blob_sas
        from fsspec.asyn import sync

        container, name, version_id = self.filesystem.split_path(key)
        client = self.filesystem.service_client.get_blob_client(container, name)
        url, _, signature = client.url.partition("?")
        credential, headers = client.credential, {}
        if account_key := getattr(credential, "account_key", None):
            signature = generate_blob_sas(
                client.account_name,
                container,
                name,
                account_key=account_key,
                permission="r",
                expiry=datetime.now(UTC) + timedelta(seconds=_SIGNED_SECONDS),
                version_id=version_id,
            )
        elif get_token := getattr(credential, "get_token", None):
            scope = "https://storage.azure.com/.default"
            is_async = inspect.iscoroutinefunction(get_token)
            token = sync(self.filesystem.loop, get_token, scope) if is_async else get_token(scope)
            headers = {"Authorization": f"Bearer {token.token}"}
        elif credential:
            signature = credential.signature.lstrip("?")
        query = "&".join(filter(None, [signature, version_id and f"versionid={version_id}"]))
        # Without a version, an anonymous request gets that of 2009, whose ETags have no quotes.
        return f"{url}?{query}".rstrip("?"), headers | {"x-ms-version": client.api_version}


class _HuggingFace(Service):
    """A file at the commit that its branch was at when it was opened."""

    package = "huggingface_hub"
    fallback_reason: str | None = None

    def __init__(self, origin: Origin, options: Mapping[str, Any]) -> None:
        super().__init__(origin, options)
        self.endpoint, self.is_thread_safe = self.filesystem.endpoint, True
        self._commits: dict[tuple[str, str, str], str] = {}
        if origin.host == "buckets":
            self.fallback_reason = "a bucket on the Hub has no commits to pin requests to"

    def info(self, key: str) -> Info:
        info: Info = self.filesystem.info(key, refresh=True)
        return info

    def version(self, key: str, info: Info) -> str:
        from huggingface_hub import HfApi

        if self.fallback_reason:
            return super().version(key, info)
        file = self.filesystem.resolve_path(key)
        if (branch := (file.repo_type, file.repo_id, file.revision)) not in self._commits:
            hub = HfApi(self.endpoint, self.filesystem.token)
            repo = hub.repo_info(file.repo_id, repo_type=file.repo_type, revision=file.revision)
            self._commits.setdefault(branch, repo.sha or "")
        return self._commits[branch]

    def folder_version(self, key: str) -> str:
        return self.version(key, {})

    def address(self, key: str, version: str) -> Address:
        from huggingface_hub import hf_hub_url, utils

        file = self.filesystem.resolve_path(key)
        url = hf_hub_url(
            file.repo_id,
            file.path_in_repo,
            repo_type=file.repo_type,
            revision=version or file.revision,
            endpoint=self.endpoint,
        )
        return url, utils.build_hf_headers(token=self.filesystem.token)  # type: ignore[attr-defined, unused-ignore]


_SERVICES: dict[str, type[Service]] = {
    **dict.fromkeys(["s3", "s3a"], _S3),
    **dict.fromkeys(["gs", "gcs"], _Gcs),
    **dict.fromkeys(["az", "abfs", "abfss"], _Azure),
    "hf": _HuggingFace,
}


def service_of(origin: Origin) -> type[Service]:
    """Raises an ImportError that gives the command, if its packages are missing."""
    service = _SERVICES.get(origin.scheme, Service)
    try:
        fsspec, _ = import_module("fsspec"), import_module(service.package)
    except ModuleNotFoundError as error:
        packages = f'"fastread[remote]" {service.package}'.removesuffix(" fsspec")
        message = f"{origin.scheme}:// needs more packages: pip install {packages}"
        raise ModuleNotFoundError(message, name=error.name) from error
    for protocol in origin.scheme.split("::"):
        fsspec.get_filesystem_class(protocol)  # an unknown one is a ValueError
    return service
