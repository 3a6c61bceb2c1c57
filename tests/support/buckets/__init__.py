"""Buckets on loopback. Importing this keeps every cloud client from looking for real credentials."""

import os

for name in list(os.environ):
    if name.startswith(("AWS_", "OSS_", "GOOGLE_", "GCSFS_", "FSSPEC_", "STORAGE_EMULATOR_", "AZURE_")):
        del os.environ[name]

KEY, SECRET = "test", "testtest"
AZURE_KEY = "YSBrZXkgZm9yIHRlc3Rz+/8="

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID=KEY,
    AWS_SECRET_ACCESS_KEY=SECRET,
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",  # Neither a managed identity nor `az`.
    CLOUDSDK_CONFIG=os.devnull,
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    DO_NOT_TRACK="1",
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
)
