"""Small servers for what no real one here can show, written from the services' documentation."""

import base64
import hashlib
import hmac
import itertools
import json
import re
import time
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode
from xml.sax.saxutils import escape

from tests.support.buckets import KEY, SECRET
from tests.support.buckets.web import Server

REGION = "cn-hangzhou"


class Blob(NamedTuple):
    data: bytes
    generation: int
    modified: str
    headers: dict


class FakeBucketServer(Server):
    def __init__(self):
        self.buckets = {}
        self._generations = itertools.count(1)
        super().__init__()

    def make_bucket(self, bucket):
        self.buckets[bucket] = {}

    def put(self, bucket, key, data, headers=None, age=0):
        modified = datetime.fromtimestamp(time.time() - age, UTC).isoformat(timespec="milliseconds")
        blob = Blob(data, next(self._generations), modified.replace("+00:00", "Z"), headers or {})
        self.buckets[bucket][key] = blob

    def delete(self, bucket, key):
        del self.buckets[bucket][key]

    def sorted(self, bucket, prefix):
        return sorted(item for item in self.buckets[bucket].copy().items() if item[0].startswith(prefix))


def wanted_range(exchange, header="Range"):
    first, last = re.fullmatch(r"bytes=(\d+)-(\d+)", exchange.headers[header]).groups()
    return int(first), int(last)


def send_range(exchange, blob, first, last):
    part = blob.data[first : last + 1]
    sent = f"bytes {first}-{first + len(part) - 1}/{len(blob.data)}"
    exchange.reply(206, part, {**blob.headers, "Content-Range": sent})


class FakeGcs(FakeBucketServer):
    """Has the paging, the start offsets, the 416 and the tokens that the emulator lacks."""

    SCANNED_PER_PAGE = 5000  # A page may end early, even empty, when a glob matches few names.

    def __init__(self):
        self.private = set()
        super().__init__()

    def answer(self, exchange):
        if exchange.route == "/token":
            return exchange.reply(200, json.dumps({"access_token": "granted", "expires_in": 3600}))
        bucket, key = re.fullmatch(
            r"(?:/download|/upload)?/storage/v1/b/([^/]+)/o/?(.*)", exchange.route, re.S
        ).groups()
        if bucket in self.private and exchange.headers["Authorization"] != "Bearer granted":
            return exchange.reply(401, json.dumps({"error": {"message": "Anonymous caller has no access."}}))
        if bucket not in self.buckets:
            return exchange.reply(404, json.dumps({"error": {"message": "The bucket does not exist."}}))
        if exchange.command == "POST":
            boundary = b"\r\n--" + exchange.headers.get_boundary().encode()
            about, data = (part.partition(b"\r\n\r\n")[2] for part in exchange.body.split(boundary)[:2])
            self.put(bucket, json.loads(about)["name"], data)
            return exchange.reply(200, json.dumps({"size": str(len(data))}))
        if not key:
            return exchange.reply(200, json.dumps(self._page(bucket, exchange.query)))
        if not (blob := self.buckets[bucket].get(key)):
            return exchange.reply(404, "No such object")
        first, last = wanted_range(exchange)
        return send_range(exchange, blob, first, last) if first < len(blob.data) else exchange.reply(416)

    def _page(self, bucket, query):
        start = max(query.get("startOffset", ""), query.get("pageToken", ""))
        glob = re.escape(query.get("matchGlob", "**")).replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
        glob = re.sub(r"\\{([^/*]*)\\}", lambda choices: f"({choices[1].replace(',', '|')})", glob)
        left = [item for item in self.sorted(bucket, query.get("prefix", "")) if item[0] >= start]
        page = {"kind": "storage#objects"}
        for scanned, (key, blob) in enumerate(left):
            size = min(int(query.get("maxResults", 1000)), 1000)
            if len(page.get("items", ())) == size or scanned == self.SCANNED_PER_PAGE:
                return page | {"nextPageToken": key}
            if re.fullmatch(glob, key, re.S):
                item = {
                    "size": str(len(blob.data)),
                    "generation": str(blob.generation),
                    "updated": blob.modified,
                }
                page.setdefault("items", []).append({"name": key, **item})
        return page


class FakeOss(FakeBucketServer):
    """Checks signatures, lists 100 keys unless told otherwise, and has OSS's own way with ranges."""

    def answer(self, exchange):
        def fail(status, code):
            exchange.reply(status, f"<Error><Code>{code}</Code><Message>See the code.</Message></Error>")

        bucket, _, key = exchange.route[1:].partition("/")
        if refusal := self._refusal(exchange):
            return fail(403, refusal)
        if bucket not in self.buckets:
            return fail(404, "NoSuchBucket")
        if exchange.command == "PUT":
            self.put(bucket, key, exchange.body)
            return exchange.reply(200, headers={"ETag": f'"{hashlib.md5(exchange.body).hexdigest()}"'})
        if not key:
            return exchange.reply(200, self._page(bucket, exchange.query))
        if not (blob := self.buckets[bucket].get(key)):
            return fail(404, "NoSuchKey")
        first, last = wanted_range(exchange)
        if exchange.headers["x-oss-range-behavior"] != "standard" and last >= len(blob.data):
            return exchange.reply(200, blob.data)
        return (
            send_range(exchange, blob, first, last) if first < len(blob.data) else fail(416, "InvalidRange")
        )

    def _page(self, bucket, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        after = bytes.fromhex(query.get("continuation-token", "")).decode() or query.get("start-after", "")
        entries = {}
        for key, blob in self.sorted(bucket, prefix):
            if delimiter and delimiter in key[len(prefix) :]:
                key = key[: key.index(delimiter, len(prefix)) + 1]
                entries[key] = f"<CommonPrefixes><Prefix>{quote(key)}</Prefix></CommonPrefixes>"
            else:
                entries[key] = (
                    f"<Contents><Key>{quote(key)}</Key><LastModified>{blob.modified}</LastModified>"
                    f'<ETag>"{hashlib.md5(blob.data).hexdigest().upper()}"</ETag><Size>{len(blob.data)}</Size>'
                    f"<Type>{blob.headers.get('x-oss-object-type', 'Normal')}</Type></Contents>"
                )
        left = [key for key in entries if key > after]
        keys = left[: min(int(query.get("max-keys", 100)), 1000)]
        token = (
            f"<NextContinuationToken>{keys[-1].encode().hex()}</NextContinuationToken>"
            if keys != left
            else ""
        )
        return (
            f"<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>{str(keys != left).lower()}"
            f"</IsTruncated>{token}{''.join(entries[key] for key in keys)}</ListBucketResult>"
        )

    def _refusal(self, exchange):
        given = exchange.headers.get("Authorization", "")
        if not given:
            return "AccessDenied"
        is_version_4 = given.startswith("OSS4-")
        key = re.search(r"(?:Credential=|OSS )([^/:]+)", given)[1]
        if (key, exchange.headers["x-oss-security-token"]) not in (
            (KEY, None),
            (f"STS.{KEY}", "session-token"),
        ):
            return "InvalidAccessKeyId"
        signature = _signature_4(exchange) if is_version_4 else _signature_1(exchange)
        return None if given.endswith(signature) else "SignatureDoesNotMatch"


class FakeDataLake(FakeBucketServer):
    """An Azure account with a hierarchical namespace, which Azurite lacks.

    It lists directories as empty blobs, sorts / first, and refuses a prefix that goes through a file.
    """

    def answer(self, exchange):
        def fail(status, code):
            exchange.reply(status, f"<Error><Code>{code}</Code><Message>See the code.</Message></Error>")

        bucket, _, key = exchange.route.removeprefix(f"/{KEY}/").partition("/")
        if bucket not in self.buckets:
            return fail(404, "ContainerNotFound")
        if exchange.command == "PUT":
            self.put(bucket, key, exchange.body)
            return exchange.reply(201, headers={"ETag": '"0x1"'})
        if not key:
            directory = exchange.query.get("prefix", "").rpartition("/")[0]
            is_file = directory in self.buckets[bucket]
            return (
                fail(409, "PathConflict")
                if is_file
                else exchange.reply(200, self._page(bucket, exchange.query))
            )
        if not (blob := self.buckets[bucket].get(key)):
            return fail(404, "BlobNotFound")
        first, last = wanted_range(exchange, "x-ms-range")
        return (
            send_range(exchange, blob, first, last) if first < len(blob.data) else fail(416, "InvalidRange")
        )

    def _page(self, bucket, query):
        entries = {}
        for key, blob in self.buckets[bucket].copy().items():
            parts = tuple(key.split("/"))
            entries |= {parts[:end]: ("directory", blob._replace(data=b"")) for end in range(1, len(parts))}
            entries |= {parts: ("file", blob)} if parts[-1] else {}
        first = tuple(bytes.fromhex(query.get("marker", "")).decode().split("/"))
        names = ["/".join(parts) for parts in sorted(entries) if parts >= first]
        names = [name for name in names if name.startswith(query.get("prefix", ""))]
        size = min(int(query.get("maxresults", 5000)), 5000)
        blobs = "".join(self._entry(name, *entries[tuple(name.split("/"))]) for name in names[:size])
        marker = "".join(names[size : size + 1]).encode().hex()
        return (
            f"\ufeff<EnumerationResults><Blobs>{blobs}</Blobs>"
            f"<NextMarker>{marker}</NextMarker></EnumerationResults>"
        )

    def _entry(self, name, kind, blob):
        name = f'<Name Encoded="true">{quote(name)}' if "\uffff" in name else f"<Name>{escape(name)}"
        modified = format_datetime(datetime.fromisoformat(blob.modified), usegmt=True)
        return (
            f"<Blob>{name}</Name><Properties><Last-Modified>{modified}</Last-Modified>"
            f"<Etag>0x{blob.generation:X}</Etag><ResourceType>{kind}</ResourceType>"
            f"<Content-Length>{len(blob.data)}</Content-Length></Properties></Blob>"
        )


class FakeWebHdfs(Server):
    """A name node and a data node over a local tree, as Hadoop 2.7's answer."""

    def __init__(self):
        self.listed = {}  # By path: the size at which the listing of an open file stands.
        self.unreadable = set()
        self.hides_offset = False  # As a gateway that seals the data node's address.
        self.bytes_read = 0
        super().__init__()

    def answer(self, exchange):
        def fail(status, kind, message):
            exchange.reply(status, json.dumps({"RemoteException": {"exception": kind, "message": message}}))

        path, query = Path(exchange.route.removeprefix("/webhdfs/v1")), exchange.query
        query = dict(parse_qsl(bytes.fromhex(query["sealed"]).decode())) if "sealed" in query else query
        if not path.exists():
            return fail(404, "FileNotFoundException", f"File {path} not found.")
        if query["op"] == "GETFILESTATUS":
            return exchange.reply(200, json.dumps({"FileStatus": self._status(path)}))
        if query["op"] == "LISTSTATUS":
            statuses = [self._status(child) for child in path.iterdir()]
            return exchange.reply(200, json.dumps({"FileStatuses": {"FileStatus": statuses}}))
        offset, listed = int(query["offset"]), self._status(path)["length"]
        if "namenoderpcaddress" not in query:
            if offset >= listed > 0:
                return fail(403, "IOException", f"Offset={offset} out of the range [0, {listed}); OPEN")
            onward = urlencode(query | {"namenoderpcaddress": "here"})
            onward = f"sealed={onward.encode().hex()}" if self.hides_offset else onward
            location = f"http://127.0.0.1:{self.port}{quote(exchange.route)}?{onward}"
            return exchange.reply(307, headers={"Location": location})
        if path in self.unreadable:
            return fail(403, "IOException", "Cannot obtain block length")
        data = path.read_bytes()[offset : offset + int(query["length"])]
        self.bytes_read += len(data)
        return exchange.reply(200, data)

    def _status(self, path):
        return {
            "pathSuffix": path.name,
            "type": "DIRECTORY" if path.is_dir() else "FILE",
            "length": self.listed.get(path, path.stat().st_size),
            "modificationTime": 1_700_000_000_000,  # That of an open file stands still too.
        }


def _signed_headers(exchange, *prefixes):
    headers = sorted((name.lower(), value) for name, value in exchange.headers.items())
    return "".join(f"{name}:{value}\n" for name, value in headers if name.startswith(prefixes))


def _signature_4(exchange):
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in exchange.query.items())
    query = "&".join(f"{name}={value}" if value else name for name, value in pairs)
    headers = _signed_headers(exchange, "x-oss-", "content-type", "content-md5")
    request = f"{exchange.command}\n{quote(exchange.route)}\n{query}\n{headers}\n\nUNSIGNED-PAYLOAD"
    moment = exchange.headers["x-oss-date"]
    scope = (moment[:8], REGION, "oss", "aliyun_v4_request")
    text = f"OSS4-HMAC-SHA256\n{moment}\n{'/'.join(scope)}\n{hashlib.sha256(request.encode()).hexdigest()}"
    digest = f"aliyun_v4{SECRET}".encode()
    for part in (*scope, text):
        digest = hmac.digest(digest, part.encode(), "sha256")
    return digest.hex()


def _signature_1(exchange):
    fixed = "".join(f"{exchange.headers.get(name, '')}\n" for name in ("Content-MD5", "Content-Type", "Date"))
    token = exchange.query.get("continuation-token")
    resource = exchange.route + (f"?continuation-token={token}" if token else "")
    text = f"{exchange.command}\n{fixed}{_signed_headers(exchange, 'x-oss-')}{resource}"
    return base64.b64encode(hmac.digest(SECRET.encode(), text.encode(), "sha1")).decode()
