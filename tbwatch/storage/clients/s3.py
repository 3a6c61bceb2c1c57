"""Amazon S3 and its likes, on the client that s3fs sets up.

Not through its `find` and `cat_file`, which cannot start a listing at a key, and hide a reply's range.
"""

import os
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import aiobotocore  # noqa: F401  Beside boto3, pip may settle on an s3fs from 2020, which lacks it.
from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError
from fsspec.asyn import sync
from s3fs import S3FileSystem

from tbwatch.errors import RemoteError
from tbwatch.storage.clients.options import checked
from tbwatch.storage.clients.protocol import CONNECTIONS, BucketObject, Connector, Page, Query, content_md5
from tbwatch.storage.clients.replies import Span, garbled, refusal
from tbwatch.storage.location import Location

T = TypeVar("T")

_CHUNK = 1 << 18
_DENIED = "Check the key, and that it has s3:ListBucket and s3:GetObject."
_DENIED_TO_WRITE = "Check the key, and that it has s3:ListBucket, s3:GetObject and s3:PutObject."
_NO_CREDENTIALS = (
    "No credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
    "for a public bucket, put anon = true in storage_options."
)


def connector(location: Location, writes: bool) -> Connector:
    texts = dict.fromkeys(("key", "secret", "token", "profile", "endpoint_url", "region"), (str,))
    switches = dict.fromkeys(("anon", "requester_pays", "use_ssl"), (bool,))
    own, timeout = checked(
        location.options, **texts, **switches, client_kwargs=(dict,), config_kwargs=(dict,)
    )
    return Connector(partial(S3Client, own, timeout, writes), timeout)


class S3Client:
    filters_names = False

    def __init__(self, options: Mapping[str, Any], timeout: float, writes: bool, bucket: str) -> None:
        own = dict(options)
        config = {
            "retries": {"total_max_attempts": 1},
            "connect_timeout": timeout,
            "read_timeout": timeout,
            "max_pool_connections": CONNECTIONS,
            # Some servers send the whole object's checksum with a range of it. Records have their own.
            "response_checksum_validation": "when_required",
            "request_checksum_calculation": "when_required",  # Many of S3's likes refuse the newer ones.
            **own.pop("config_kwargs", {}),
        }
        # AWS_REGION is what the other AWS SDKs read, and what EKS sets.
        if region := own.pop("region", None) or os.environ.get("AWS_REGION"):
            own["client_kwargs"] = {"region_name": region, **own.get("client_kwargs", {})}
        self._fs = S3FileSystem(
            **own, config_kwargs=config, use_listings_cache=False, skip_instance_cache=True
        )
        self._client = sync(self._fs.loop, self._fs.set_session)
        self._denied = _DENIED_TO_WRITE if writes else _DENIED
        payer = {"RequestPayer": "requester"} if own.get("requester_pays") else {}
        self._common = {"Bucket": bucket, **payer}

    def page(self, query: Query) -> Page:
        optional = {"StartAfter": query.after, "ContinuationToken": query.token}
        given = {name: value for name, value in optional.items() if value}
        request = partial(
            self._client.list_objects_v2, **self._common, Prefix=query.prefix, MaxKeys=query.size, **given
        )
        reply = self._send(request, is_listing=True)
        token = reply.get("NextContinuationToken", "") if reply.get("IsTruncated") else ""
        if reply.get("IsTruncated") != bool(token):  # botocore takes an empty body for an empty listing.
            raise garbled("no whole listing")
        return Page([_stored(item) for item in reply.get("Contents", [])], token)

    def fill(self, key: str, span: Span) -> None:
        async def read() -> None:
            try:
                reply = await self._client.get_object(**self._common, Key=key, Range=span.range)
            except ClientError as error:
                if _status(error) == 416:  # The range starts past the object's end.
                    return
                raise
            try:
                span.begin(reply["ResponseMetadata"]["HTTPHeaders"])
                while (chunk := await reply["Body"].read(_CHUNK)) and span.add(chunk):
                    pass
            finally:
                reply["Body"].close()

        self._send(read, is_listing=False)

    def upload(self, key: str, data: bytes) -> None:
        digest = content_md5(data)
        request = partial(self._client.put_object, **self._common, Key=key, Body=data, ContentMD5=digest)
        if "ETag" not in self._send(request, is_listing=False):
            raise garbled("no confirmation of the upload")

    def _send(self, request: Callable[[], Awaitable[T]], *, is_listing: bool) -> T:
        try:
            result: T = sync(self._fs.loop, request)
        except ClientError as error:
            code, message = (error.response.get("Error", {}).get(name) or "" for name in ("Code", "Message"))
            raise refusal(_status(error), code, message, is_listing=is_listing, advice=self._denied) from None
        except NoCredentialsError:
            raise RemoteError(_NO_CREDENTIALS, "credentials", may_pass=False) from None
        except ParamValidationError as error:
            raise RemoteError(
                f"{' '.join(str(error).split())}. Check the URL.", "url", may_pass=False
            ) from None
        return result


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _stored(item: Mapping[str, Any]) -> BucketObject:
    modified = item["LastModified"].timestamp()
    return BucketObject(item["Key"], item["Size"], item.get("ETag", "").strip('"') or str(modified), modified)
