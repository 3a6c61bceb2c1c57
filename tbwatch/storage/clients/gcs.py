"""Google Cloud Storage, on gcsfs's credentials and endpoint.

Not through its `find` and `cat_file`, which drop `matchGlob`, hide a reply's status and range, and retry
for half a minute.
"""

import io
import json
import os
import ssl
import weakref
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
from fsspec.asyn import sync
from gcsfs.core import GCSFileSystem
from google.auth.credentials import Credentials
from google.auth.exceptions import DefaultCredentialsError, TransportError
from google.auth.transport.mtls import get_default_ssl_context

from tbwatch.errors import RemoteError
from tbwatch.storage.clients.options import checked
from tbwatch.storage.clients.protocol import BucketObject, Connector, Page, Query, content_md5
from tbwatch.storage.clients.replies import Span, garbled, refusal
from tbwatch.storage.location import Location
from tbwatch.storage.names import CONFIG_FILES, MARK

T = TypeVar("T")

_FIELDS = "kind,nextPageToken,items(name,size,generation,crc32c,updated)"
_DENIED = "Check the credentials, and that they have storage.objects.list and storage.objects.get."
_DENIED_TO_WRITE = "Check the credentials, and that they have the role Storage Object User."
_ANONYMOUS = (
    "No credentials were used. Set GOOGLE_APPLICATION_CREDENTIALS, or run "
    "`gcloud auth application-default login`."
)


def connector(location: Location, writes: bool) -> Connector:
    own, timeout = checked(
        location.options,
        token=(str, dict, Credentials),
        project=(str,),
        endpoint_url=(str,),
        requester_pays=(bool, str),
    )
    return Connector(partial(GcsClient, own, timeout, writes), timeout)


class GcsClient:
    filters_names = True

    def __init__(self, options: Mapping[str, Any], timeout: float, writes: bool, bucket: str) -> None:
        make = partial(
            GCSFileSystem,
            project="",  # gcsfs refuses default credentials from any other project than this.
            access="read_write" if writes else "read_only",
            endpoint_url=options.get("endpoint_url"),
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        self._fs = _with_credentials(make, options.get("token"))
        self._objects = f"{self._fs.base}b/{bucket}/o"
        self._denied = _DENIED_TO_WRITE if writes else _DENIED
        # Where a client certificate is set up, gcsfs picks the endpoint that asks for it.
        self._session = sync(self._fs.loop, _open_session, timeout, get_default_ssl_context())
        weakref.finalize(self, GCSFileSystem.close_session, self._fs.loop, self._session)
        self._payer = options.get("requester_pays")
        if self._payer is True:
            self._payer = options.get("project") or self._fs.project

    def page(self, query: Query) -> Page:
        marks = f"{{{','.join((MARK, *CONFIG_FILES))}}}" if query.with_configs else MARK
        parameters = {
            "prefix": query.prefix,
            "startOffset": query.after,
            "pageToken": query.token,
            "maxResults": str(query.size),
            "matchGlob": "" if query.any_name else f"**{marks}*",
            "fields": _FIELDS,
        }
        reply = json.loads(self._request(self._objects, parameters, {}, aiohttp.ClientResponse.read))
        if reply.get("kind") != "storage#objects":
            raise garbled("no listing")
        return Page([_stored(item) for item in reply.get("items", [])], reply.get("nextPageToken", ""))

    def fill(self, key: str, span: Span) -> None:
        async def read(response: aiohttp.ClientResponse) -> None:
            if response.status != 416:  # The range starts past the object's end.
                span.begin(response.headers)
                async for chunk in response.content.iter_any():
                    if not span.add(chunk):
                        break

        url = f"{self._objects.replace('/storage/v1/', '/download/storage/v1/', 1)}/{quote(key, safe='')}"
        self._request(url, {"alt": "media"}, {"Range": span.range, "Accept-Encoding": "identity"}, read)

    def upload(self, key: str, data: bytes) -> None:
        url = self._objects.replace("/storage/v1/", "/upload/storage/v1/", 1)
        body = aiohttp.MultipartWriter("related")
        body.append_json({"name": key, "md5Hash": content_md5(data)})
        body.append(io.BytesIO(data), {"Content-Type": "application/octet-stream"})
        reply = self._request(url, {"uploadType": "multipart"}, {}, aiohttp.ClientResponse.read, body)
        if int(json.loads(reply).get("size", -1)) != len(data):
            raise garbled("no confirmation of the upload")

    def _request(
        self,
        url: str,
        parameters: dict[str, Any],
        headers: dict[str, str],
        read: Callable[[aiohttp.ClientResponse], Awaitable[T]],
        body: aiohttp.MultipartWriter | None = None,
    ) -> T:
        given = {name: value for name, value in {**parameters, "userProject": self._payer}.items() if value}
        self._authorize(headers)

        async def request() -> T:
            send = self._session.get if body is None else partial(self._session.post, data=body)
            async with send(url, params=given, headers=headers) as response:
                if response.status in (200, 206, 416):
                    return await read(response)
                advice = self._denied if self._fs.credentials.credentials else _ANONYMOUS
                code, message = _error_fields(await response.read())
                raise refusal(response.status, code, message, is_listing=url == self._objects, advice=advice)

        result: T = sync(self._fs.loop, request)
        return result

    def _authorize(self, headers: dict[str, str]) -> None:
        """On the caller's thread: a refresh blocks, and every source shares fsspec's event loop."""
        try:
            self._fs.credentials.apply(headers)
        except Exception as error:
            cause = error.__cause__ or error
            may_pass = isinstance(cause, TransportError) or getattr(cause, "retryable", False)
            message = f"Cannot get an access token: {cause.args[0] if cause.args else cause}. {self._denied}"
            raise RemoteError(message, "token", may_pass=may_pass) from None


async def _open_session(timeout: float, tls: ssl.SSLContext | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls or True),
        timeout=aiohttp.ClientTimeout(total=None, connect=timeout, sock_read=timeout),
        trust_env=True,  # HTTPS_PROXY
    )


def _with_credentials(make: Callable[..., Any], token: object) -> Any:
    if os.environ.get("STORAGE_EMULATOR_HOST", "") not in ("", "default"):
        return make(token="anon")
    if isinstance(token, str) and (token.endswith(".json") or token.startswith(("/", "~", "./"))):
        token = os.path.expanduser(token)
        if not os.path.isfile(token):  # gcsfs would send the path to Google, as a token.
            message = "The key file that storage_options names as `token` does not exist. Check its path."
            raise RemoteError(message, "connect", may_pass=False)
    try:
        # gcsfs's own default goes on anonymously even where the user's key file is broken.
        return make(token=token or "google_default")
    except DefaultCredentialsError:
        if token or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        return make(token="anon")


def _stored(item: Mapping[str, str]) -> BucketObject:
    # Emulators count generations in seconds.
    version = f"{item['generation']}.{item.get('crc32c', '')}"
    return BucketObject(
        item["name"], int(item["size"]), version, datetime.fromisoformat(item["updated"]).timestamp()
    )


def _error_fields(body: bytes) -> tuple[str, str]:
    try:
        error = json.loads(body)["error"]
        return str(error.get("errors", [{}])[0].get("reason", "")), str(error["message"])
    except (ValueError, LookupError, TypeError, AttributeError):  # Downloads fail in plain text.
        return "", body.decode(errors="replace")
