"""Alibaba Cloud OSS: a small fsspec file system on the official SDK.

Not ossfs, which takes a denied listing for an empty one, and some ranges for the whole object.
"""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import alibabacloud_oss_v2 as sdk
from fsspec import AbstractFileSystem

from tbwatch.errors import ConfigError
from tbwatch.storage.clients.options import checked
from tbwatch.storage.clients.protocol import CONNECTIONS, Connector, Page, Query, Stored
from tbwatch.storage.clients.replies import Span, garbled, refusal

_CHUNK = 1 << 18
_REGION_OF_ENDPOINT = re.compile(
    r"(?:https?://)?(?:oss-)?([a-z]{2}-[a-z0-9-]+?)(?:-internal)?\.(?:oss\.)?aliyun"
)
_VARIABLES = {"key": "OSS_ACCESS_KEY_ID", "secret": "OSS_ACCESS_KEY_SECRET", "token": "OSS_SESSION_TOKEN"}
_PLACE_VARIABLES = {"endpoint": "OSS_ENDPOINT", "region": "OSS_REGION"}
_DENIED = "Check the key and the region, and that the key has oss:ListObjects and oss:GetObject."
_DENIED_TO_WRITE = f"{_DENIED} Writing also needs oss:PutObject."
_ANONYMOUS = "No credentials were used. Set OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET."


def connector(options: Mapping[str, Any], writes: bool) -> Connector:
    # A key is taken whole from one place: a session token belongs to its own key alone.
    has_key = options.get("key") or options.get("secret") or options.get("anon")
    variables = _PLACE_VARIABLES | ({} if has_key else _VARIABLES)
    own, timeout = checked(
        {**{name: os.environ.get(variable, "") for name, variable in variables.items()}, **options},
        **dict.fromkeys([*_VARIABLES, *_PLACE_VARIABLES], (str,)),
        **dict.fromkeys(("anon", "use_cname"), (bool,)),
    )
    if "endpoint" in own:
        own["endpoint"] = own["endpoint"].rstrip("/")
        if not re.fullmatch(r"(https?://)?[\w.-]+(:\d+)?", own["endpoint"]):
            raise ConfigError("the endpoint is no host name. Write it as in oss-cn-hangzhou.aliyuncs.com.")
        if "region" not in options and (named := _REGION_OF_ENDPOINT.match(own["endpoint"])):
            own["region"] = named[1]
    elif "region" not in own:
        raise ConfigError(
            "OSS needs a region or an endpoint. Set OSS_REGION, as in cn-hangzhou, or OSS_ENDPOINT."
        )
    if "region" in own:
        own["region"] = own["region"].removeprefix("oss-")  # The console shows it with that.
    return Connector(partial(OssFileSystem, timeout=timeout, writes=writes, **own), timeout)


class OssFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """One bucket. Paths are its keys."""

    protocol = "oss"
    cachable = False
    filters_names = False

    def __init__(self, bucket: str, timeout: float, writes: bool, **options: Any) -> None:
        super().__init__()
        self._bucket = bucket
        if "key" in options and not options.get("anon"):
            keys = (options["key"], options["secret"], options.get("token"))
            credentials = sdk.credentials.StaticCredentialsProvider(*keys)
            self._advice = _DENIED_TO_WRITE if writes else _DENIED
        else:
            credentials, self._advice = sdk.credentials.AnonymousCredentialsProvider(), _ANONYMOUS
        http = sdk.transport.RequestsHttpClient(
            connect_timeout=timeout, readwrite_timeout=timeout, max_connections=CONNECTIONS
        )
        http.open()  # Else threads race to open it.
        config = sdk.Config(
            region=options.get("region"),
            endpoint=options.get("endpoint"),
            use_cname=options.get("use_cname"),
            signature_version="v4" if "region" in options else "v1",  # Version 4 signs the region.
            credentials_provider=credentials,
            # The SDK's version 1 misnames this header.
            default_request_headers={"x-oss-security-token": options.get("token", "")},
            retry_max_attempts=1,
            http_client=http,
        )
        self._client = sdk.Client(config)

    def page(self, query: Query) -> Page:
        reply, token = self._list(query)
        return Page([_stored(item) for item in reply.contents or []], token)

    def fill(self, key: str, span: Span) -> None:
        # Without "standard", a range that passes the object's end gets the whole object.
        request = sdk.GetObjectRequest(self._bucket, key, range_header=span.range, range_behavior="standard")
        with self._translated(is_listing=False):
            reply = self._client.get_object(request)
            with closing(reply.body) as body:
                span.begin(reply.headers)
                for chunk in body.iter_bytes(block_size=_CHUNK):
                    if not span.add(chunk):
                        break

    def upload(self, key: str, data: bytes) -> None:
        with self._translated(is_listing=False):
            reply = self._client.put_object(sdk.PutObjectRequest(self._bucket, key, body=data))
        if not reply.etag:
            raise garbled("no confirmation of the upload")

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        path = self._strip_protocol(path)
        query, entries = Query(path and path + "/"), []
        while True:
            reply, token = self._list(query, delimiter="/")
            entries += [(below.prefix[:-1], "directory", 0) for below in reply.common_prefixes or []]
            entries += [(item.key, "file", item.size) for item in reply.contents or []]
            if not token:
                break
            query = query._replace(token=token)
        if path and not entries:
            raise FileNotFoundError(errno.ENOENT, "No object has this prefix", path)
        found = [{"name": n, "type": kind, "size": size} for n, kind, size in entries if n != query.prefix]
        return found if detail else [entry["name"] for entry in found]

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        if end is None or min(start or 0, end) < 0:
            start, end, _step = slice(start, end).indices(self.size(path))
        span = Span(start or 0, end)
        if (start or 0) < end:
            self.fill(self._strip_protocol(path), span)
        return span.result()

    def _list(self, query: Query, delimiter: str | None = None) -> tuple[Any, str]:
        request = sdk.ListObjectsV2Request(
            self._bucket,
            delimiter=delimiter,
            prefix=query.prefix or None,
            start_after=query.after or None,
            continuation_token=query.token or None,
            max_keys=query.size,
        )
        with self._translated(is_listing=True):
            reply = self._client.list_objects_v2(request)
        token = (reply.is_truncated and reply.next_continuation_token) or ""
        if reply.is_truncated != bool(token):
            raise garbled("no whole listing")
        return reply, token

    @contextmanager
    def _translated(self, *, is_listing: bool) -> Iterator[None]:
        try:
            yield
        except sdk.exceptions.OperationError as wrapper:
            error = wrapper.unwrap()
            if not isinstance(error, sdk.exceptions.ServiceError):
                raise error.unwrap() if hasattr(error, "unwrap") else error from None
            if is_listing or error.status_code != 416:  # The range starts past the object's end.
                code, message = error.code or "", error.message or ""
                raise refusal(
                    error.status_code, code, message, is_listing=is_listing, advice=self._advice
                ) from None


def _stored(item: Any) -> Stored:
    modified = item.last_modified.timestamp()
    return Stored(item.key, item.size, item.etag.strip('"'), modified, item.object_type == "Symlink")
