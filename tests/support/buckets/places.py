"""A log directory that a test fills, on disk or in a bucket, behind one interface."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.buckets import KEY, SECRET
from tests.support.buckets.fakes import REGION
from tests.support.buckets.proxy import Proxy
from tests.support.buckets.servers import connection_string
from tests.support.events import write


class LogPlace:
    """Keys are relative to `top`. The log directory is `logs` in it."""

    @property
    def logs(self):
        return f"{self.top}/logs"

    def put_all(self, objects):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.put, objects, objects.values()))


class Disk(LogPlace):
    def __init__(self, directory, scheme=""):
        self.top, self.variables = f"{scheme}{directory}", {}
        self._directory = directory

    def put(self, key, data):
        if key.endswith("/"):
            (self._directory / key).mkdir(parents=True, exist_ok=True)
        else:
            write(self._directory / "upload", data)  # Whole or not at all, as in a bucket.
            (self._directory / key).parent.mkdir(parents=True, exist_ok=True)
            (self._directory / "upload").rename(self._directory / key)

    def put_all(self, objects):
        for key, data in objects.items():
            self.put(key, data)

    def delete(self, key):
        (self._directory / key).unlink()


class Bucket(LogPlace):
    """tbwatch reaches it through `proxy`, and the test goes straight to the server."""

    def __init__(self, scheme, server, latency=0.0):
        self.scheme, self.server = scheme, server
        self.name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.top = f"{scheme}://{self.name}"
        self.proxy = Proxy(server.port, latency)
        self.endpoint = f"http://127.0.0.1:{self.proxy.port}"
        self.variables = {
            "s3": {"AWS_ENDPOINT_URL": self.endpoint},
            "gs": {"STORAGE_EMULATOR_HOST": self.endpoint},
            "az": {"AZURE_STORAGE_CONNECTION_STRING": connection_string(self.endpoint)},
            "oss": {
                "OSS_ENDPOINT": self.endpoint,
                "OSS_REGION": REGION,
                "OSS_ACCESS_KEY_ID": KEY,
                "OSS_ACCESS_KEY_SECRET": SECRET,
            },
        }[scheme]
        server.make_bucket(self.name)

    def put(self, key, data, **keywords):
        self.server.put(self.name, key, data, **keywords)

    def delete(self, key):
        self.server.delete(self.name, key)

    def write_service_account_key(self, path):
        """One that gets its tokens from this bucket's fake GCS."""
        pem = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {
            "type": "service_account",
            "project_id": "some-project",
            "private_key": pem.decode(),
            "client_email": "watcher@example.com",
            "token_uri": f"{self.endpoint}/token",
        }
        path.write_text(json.dumps(account))
        return str(path)
