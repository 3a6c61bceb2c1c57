"""Alibaba Cloud OSS, on the official SDK.

Not ossfs, which takes a denied listing for an empty one, and some ranges for the whole object.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import alibabacloud_oss_v2 as sdk

from tbwatch.errors import ConfigError
from tbwatch.storage.clients.options import checked
from tbwatch.storage.clients.protocol import CONNECTIONS, BucketObject, Connector, Page, Query
from tbwatch.storage.clients.replies import Span, garbled, refusal
from tbwatch.storage.location import Location

_CHUNK = 1 << 18
# Some endpoints of the finance cloud, such as oss-cn-hzfinance, are not named for their regions.
_REGION_OF_ENDPOINT = re.compile(
    r"(?:https?://)?(?:oss-)?(?!cn-hzjbp|[a-z-]+finance(?!-\d))"
    r"([a-z]{2}-[a-z0-9-]+?)(?:-pub)?(?:-internal)?\.(?:oss\.)?aliyun"
)
_VARIABLES = {"key": "OSS_ACCESS_KEY_ID", "secret": "OSS_ACCESS_KEY_SECRET", "token": "OSS_SESSION_TOKEN"}
_PLACE_VARIABLES = {"endpoint": "OSS_ENDPOINT", "region": "OSS_REGION"}
_DENIED = "Check the key and the region, and that the key has oss:ListObjects and oss:GetObject."
_DENIED_TO_WRITE = f"{_DENIED} Writing also needs oss:PutObject."
_ANONYMOUS = "No credentials were used. Set OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET."


def connector(location: Location, writes: bool) -> Connector:
    options = location.options
    # A key is taken whole from one place: a session token belongs to its own key alone.
    has_key = options.get("key") or options.get("secret") or options.get("anon")
    variables = _PLACE_VARIABLES | ({} if has_key else _VARIABLES)
    own, timeout = checked(
        {**{name: os.environ.get(variable, "") for name, variable in variables.items()}, **options},
        **dict.fromkeys([*_VARIABLES, *_PLACE_VARIABLES, "signature_version"], (str,)),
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
    version = own.get("signature_version", "v4")
    if version not in ("v1", "v4"):
        raise ConfigError('storage_options: signature_version is "v4" or "v1".')
    if version == "v4" and "key" in own and not own.get("anon") and "region" not in own:
        raise ConfigError(
            "OSS signs requests with the bucket's region, and the endpoint names none. "
            "Set OSS_REGION, as in cn-hangzhou, or region in storage_options."
        )
    return Connector(partial(OssClient, timeout=timeout, writes=writes, **own), timeout)


class OssClient:
    filters_names = False

    def __init__(self, bucket: str, timeout: float, writes: bool, **options: Any) -> None:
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
            signature_version=options.get("signature_version", "v4"),
            credentials_provider=credentials,
            # The SDK's version 1 misnames this header.
            default_request_headers={"x-oss-security-token": options.get("token", "")},
            retry_max_attempts=1,
            http_client=http,
        )
        self._client = sdk.Client(config)

    def page(self, query: Query) -> Page:
        request = sdk.ListObjectsV2Request(
            self._bucket,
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


def _stored(item: Any) -> BucketObject:
    modified = item.last_modified.timestamp()
    return BucketObject(item.key, item.size, item.etag.strip('"'), modified, item.object_type == "Symlink")
