"""MinIO, the GCS emulator and Azurite, from `make services`. They are filled without tbwatch's code."""

import base64
import http.client
import json
import os
import subprocess
import tempfile
from contextlib import suppress
from urllib.parse import quote

from tests.support.buckets import AZURE_KEY, KEY, SECRET
from tests.support.process import free_port, wait_until


class Program:
    def start(self, command, ready_route, variables=None, ready_status=200):
        """`command` takes the port. Another test may take that first, so a start is tried again."""

        def has_ended_or_is_ready():
            with suppress(OSError, http.client.HTTPException):
                return self._process.poll() is not None or self.call("GET", ready_route) == ready_status

        for _ in range(4):
            self.port = free_port()
            with tempfile.TemporaryFile() as output:
                self._process = subprocess.Popen(
                    command(self.port), env=os.environ | (variables or {}), stdout=output, stderr=output
                )
                wait_until(has_ended_or_is_ready)
                if self._process.poll() is None:
                    return
                said = os.pread(output.fileno(), 4000, 0).decode(errors="replace")
        raise AssertionError(f"{self._process.args[0]} has ended: {said}")

    def call(self, method, route, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, route, body, headers or {})
            return connection.getresponse().status
        finally:
            connection.close()

    def close(self):
        self._process.kill()
        self._process.wait()


class Minio(Program):
    def __init__(self, program, directory):
        from botocore.session import Session

        variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        variables |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        certificates = ["--certs-dir", f"{directory}/certs"]  # Else it writes to the home directory.
        self.start(
            lambda port: [
                program,
                "server",
                f"{directory}/data",
                *certificates,
                "--address",
                f"127.0.0.1:{port}",
            ],
            "/minio/health/cluster",
            variables,
        )
        self._client = Session().create_client("s3", endpoint_url=f"http://127.0.0.1:{self.port}")

    def make_bucket(self, bucket):
        self._client.create_bucket(Bucket=bucket)

    def put(self, bucket, key, data, headers=None):
        fields = {name.replace("-", ""): value for name, value in (headers or {}).items()}
        self._client.put_object(Bucket=bucket, Key=key, Body=data, **fields)

    def delete(self, bucket, key):
        self._client.delete_object(Bucket=bucket, Key=key)


class GcsEmulator(Program):
    def __init__(self, program):
        self.start(
            lambda port: [program, "start", "-H", "127.0.0.1", "--port", str(port), "--in-memory", "-q"], "/"
        )

    def make_bucket(self, bucket):
        body = json.dumps({"name": bucket})
        assert (
            self.call("POST", "/storage/v1/b?project=test", body, {"Content-Type": "application/json"}) == 200
        )

    def put(self, bucket, key, data):
        # In parts, since it takes no empty object otherwise.
        content = f"Content-Transfer-Encoding: base64\r\n\r\n{base64.b64encode(data).decode()}"
        body = f"--part\r\n\r\n{json.dumps({'name': key})}\r\n--part\r\n{content}\r\n--part--"
        route = f"/upload/storage/v1/b/{bucket}/o?uploadType=multipart"
        assert self.call("POST", route, body, {"Content-Type": "multipart/related; boundary=part"}) == 200

    def delete(self, bucket, key):
        assert self.call("DELETE", f"/storage/v1/b/{bucket}/o/{quote(key, safe='')}") < 300


def connection_string(endpoint, account=KEY):
    return f"AccountName={account};AccountKey={AZURE_KEY};BlobEndpoint={endpoint}/{account};"


class Azurite(Program):
    """It has the accounts `test` and `other`."""

    def __init__(self, program):
        from azure.storage.blob import BlobServiceClient

        switches = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        self.start(
            lambda port: [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), *switches],
            "/",
            {"AZURITE_ACCOUNTS": f"{KEY}:{AZURE_KEY};other:{AZURE_KEY}"},
            ready_status=400,
        )
        self.service, self.other = (
            BlobServiceClient.from_connection_string(
                connection_string(f"http://127.0.0.1:{self.port}", account)
            )
            for account in (KEY, "other")
        )

    def make_bucket(self, bucket):
        self.service.create_container(bucket)

    def put(self, bucket, key, data, headers=None):
        from azure.storage.blob import ContentSettings

        settings = ContentSettings(content_encoding=(headers or {}).get("Content-Encoding"))
        self.service.get_blob_client(bucket, key).upload_blob(data, overwrite=True, content_settings=settings)

    def delete(self, bucket, key):
        self.service.get_blob_client(bucket, key).delete_blob()
