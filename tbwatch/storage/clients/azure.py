"""Azure Blob Storage, on the official SDK's signed pipeline.

Not through its `download_blob`, which retries whatever it is told and hides a reply's range, nor its
`list_blobs`, which takes seconds to decode a page.
"""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlencode
from xml.etree import ElementTree

import requests
from azure.core.exceptions import ClientAuthenticationError, ServiceRequestError
from azure.core.rest import HttpRequest
from azure.identity import ClientSecretCredential, DefaultAzureCredential
from azure.storage.blob import BlobServiceClient

from tbwatch.common.secrets import blanked
from tbwatch.errors import RemoteError
from tbwatch.storage.clients.azure_account import Account, find_account
from tbwatch.storage.clients.protocol import (
    CONNECTIONS,
    LONG_PAGE_SIZE,
    PAGE_SIZE,
    BucketObject,
    Connector,
    Page,
    Query,
    content_md5,
)
from tbwatch.storage.clients.replies import Span, garbled, refusal
from tbwatch.storage.location import Location

_API_VERSION = "2021-12-02"  # Its listings tell directories, and hold any name.
_UNHEARD = logging.Logger(__name__, logging.CRITICAL)  # The SDK would log each request.
_FOLDER_FLAGS = ("hdi_isfolder", "is_directory")  # Of Hadoop and blobfuse, and of adlfs.
# Its id, its signature, and the text that was signed.
_OF_THIS_REQUEST = re.compile(r"\n.*| '[^']{40,}'|\. [\w ]*string to sign.*", re.DOTALL | re.IGNORECASE)
_POINTERS = re.compile(r"Visit \S+ to troubleshoot this issue\.|To mitigate this issue.*")
_SIGN_IN = (
    "Set AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_SAS_TOKEN, check the identity, or run `az login`; "
    "for a public container, put anon = true in storage_options."
)
_ANONYMOUS = "No credentials were used. Give some, or check that the container's access level is Container."
_OF_A_SAS = (
    "AuthorizationResourceTypeMismatch",
    "AuthorizationServiceMismatch",
    "AuthorizationProtocolMismatch",
)
_REMEDIES = {
    **dict.fromkeys(
        _OF_A_SAS, "Make a SAS token for the Blob service, its containers and objects, and HTTPS."
    ),
    "AuthorizationSourceIPMismatch": "Make a SAS token that admits this machine's address.",
    "AuthorizationFailure": "Check that the account's firewall admits this machine, and the credentials.",
    "KeyBasedAuthenticationNotPermitted": "The account takes no keys. Remove the key, and use an identity.",
    "InvalidAuthenticationInfo": "Check that the identity is of the account's tenant.",
    "AccountIsDisabled": "Check the account's subscription.",
}


def connector(location: Location, writes: bool) -> Connector:
    account, timeout = find_account(location)
    # A hierarchical account sorts / first, and some of Azure's services get a listing's start wrong.
    return Connector(partial(AzureClient, account, timeout, writes), timeout, can_leap=False)


class AzureClient:
    filters_names = False

    def __init__(self, account: Account, timeout: float, writes: bool, container: str) -> None:
        self._account, self._writes = account, writes
        self._url = f"{account.endpoint}/{quote(container)}"
        fields = (each.partition("=") for each in account.login.get("sas_token", "").lstrip("?").split("&"))
        self._sas = {name: unquote(value) for name, _, value in fields if value}  # A + in it is no space.
        session = requests.Session()
        session.mount(account.endpoint, requests.adapters.HTTPAdapter(pool_maxsize=CONNECTIONS))
        timeouts = {"connection_timeout": timeout, "read_timeout": timeout}
        self._pipeline = BlobServiceClient(
            account.endpoint,
            _credential(account, timeouts),
            session=session,
            retry_total=0,
            permit_redirects=False,
            logger=_UNHEARD,
            **timeouts,  # type: ignore[arg-type]
        )._pipeline

    def page(self, query: Query) -> Page:
        parameters = {
            "restype": "container",
            "comp": "list",
            "include": "metadata",
            "prefix": query.prefix,
            "marker": query.token,
            "maxresults": str(LONG_PAGE_SIZE if query.size == PAGE_SIZE else query.size),
        }
        with self._reply("GET", "", parameters, {}) as reply:
            listing = _parsed(reply.read())
        if listing.tag != "EnumerationResults" or (blobs := listing.find("Blobs")) is None:
            raise garbled("no whole listing")
        return Page([*map(_stored, blobs)], listing.findtext("NextMarker", ""))

    def fill(self, key: str, span: Span) -> None:
        with self._reply("GET", key, {}, {"x-ms-range": span.range, "Accept-Encoding": "identity"}) as reply:
            if reply.status_code == 416:  # The range starts past the blob's end.
                reply.read()
                return
            span.begin(reply.headers)
            for chunk in reply.iter_raw():
                if not span.add(chunk):
                    break

    def upload(self, key: str, data: bytes) -> None:
        headers = {"x-ms-blob-type": "BlockBlob", "Content-MD5": content_md5(data)}
        with self._reply("PUT", key, {}, headers, data) as reply:
            reply.read()
            if "ETag" not in reply.headers:
                raise garbled("no confirmation of the upload")

    @contextmanager
    def _reply(
        self,
        method: str,
        key: str,
        parameters: dict[str, str],
        headers: dict[str, str],
        body: bytes | None = None,
    ) -> Iterator[Any]:
        given = {name: value for name, value in (self._sas | parameters).items() if value}
        url = f"{self._url}{key and '/'}{quote(key)}{'?' * bool(given)}{urlencode(given, quote_via=quote)}"
        request = HttpRequest(method, url, headers={"x-ms-version": _API_VERSION, **headers}, content=body)
        with closing(self._send(request)) as reply:
            if reply.status_code not in (200, 201, 206) and not (key and reply.status_code == 416):
                raise self._refusal(reply, is_listing=not key)
            yield reply

    def _send(self, request: HttpRequest) -> Any:
        try:
            return self._pipeline.run(request, stream=True).http_response
        except ClientAuthenticationError as error:
            said = " ".join(_POINTERS.sub("", str(error)).split())[:1200].rstrip(".")
            message = f"Cannot get an access token: {said}. {_SIGN_IN}"
            raise RemoteError(message, "token", may_pass=False) from None
        except ServiceRequestError as error:
            if not (unknown := re.search(r"Failed to resolve '([^']+)'", str(error))):
                raise
            message = f"No host is named {unknown[1]}. Check the account's name, and this machine's DNS."
            raise RemoteError(message, "host", may_pass=True) from None

    def _refusal(self, reply: Any, *, is_listing: bool) -> OSError:
        error, status = _parsed(reply.read()), reply.status_code
        code = reply.headers.get("x-ms-error-code") or error.findtext("Code", "")
        said = error.findtext("AuthenticationErrorDetail") or error.findtext("Message", "")
        secrets = (self._sas.get("sig", ""), self._account.login.get("account_key", ""))
        said = blanked(_OF_THIS_REQUEST.sub("", said), secrets)
        return refusal(status, code, said, is_listing=is_listing, advice=self._advice(code, said))

    def _advice(self, code: str, said: str) -> str:
        """What to do if access was denied."""
        login = self._account.login
        if "anon" in login:
            return _ANONYMOUS
        with suppress(KeyError, ValueError):
            expiry = datetime.fromisoformat(self._sas["se"]).replace(tzinfo=UTC)
            if expiry < datetime.now(UTC):
                return f"The SAS token expired on {expiry:%Y-%m-%d at %H:%M} UTC. Make a new one."
        if "date header" in said:
            return "Set this machine's clock."
        if code in _REMEDIES:
            return _REMEDIES[code]
        if "account_key" in login:
            return "Check the account's name and its key, which may have been rotated."
        if self._sas:
            may = "read, list and write" if self._writes else "read and list"
            return f"Check that the SAS token is whole, is for this container, and may {may}."
        role = "Contributor" if self._writes else "Reader"
        return f"Give the identity the role Storage Blob Data {role}, which Owner does not include."


def _credential(account: Account, timeouts: Mapping[str, Any]) -> Any:
    login = account.login
    if "account_key" in login:
        return {"account_name": account.name, "account_key": login["account_key"]}
    if "client_secret" in login:
        return ClientSecretCredential(**login, **timeouts)
    if login.keys() & {"credential", "sas_token", "anon"}:
        return login.get("credential")
    identity = {"managed_identity_client_id": "client_id", "workload_identity_tenant_id": "tenant_id"}
    return DefaultAzureCredential(
        **{name: login[option] for name, option in identity.items() if option in login}, **timeouts
    )


def _parsed(body: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(body)
    except ElementTree.ParseError:
        return ElementTree.Element("")


def _stored(blob: ElementTree.Element) -> BucketObject:
    """A directory's placeholder gets the / that it has in other clouds."""
    key = blob.findtext("Name", "")
    if blob.find("Name[@Encoded='true']") is not None:
        key = unquote(key)
    about = {each.tag: each.text or "" for each in blob.iterfind("Properties/*")}
    size = int(about["Content-Length"])
    is_flagged = any(
        each.tag.lower() in _FOLDER_FLAGS and each.text == "true" for each in blob.iterfind("Metadata/*")
    )
    if about.get("ResourceType") == "directory" or (is_flagged and not size):
        key = key.rstrip("/") + "/"
    return BucketObject(key, size, about["Etag"], parsedate_to_datetime(about["Last-Modified"]).timestamp())
