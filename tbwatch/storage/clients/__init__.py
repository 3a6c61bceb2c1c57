"""One module per cloud: its credentials, a page of keys, a range of bytes and an upload."""

import importlib

from tbwatch.errors import ConfigError
from tbwatch.storage.clients.protocol import Connector
from tbwatch.storage.location import Location

# The module here, the package that it needs, and how to get that.
_CLOUDS = {
    "gs": ("gcs", "gcsfs", "Install tbwatch again, with its dependencies."),
    "s3": ("s3", "s3fs", "Install tbwatch's extra 's3', or run: pip install --upgrade s3fs"),
    "oss": (
        "oss",
        "alibabacloud-oss-v2",
        "Install tbwatch's extra 'oss', or run: pip install alibabacloud-oss-v2",
    ),
    "az": (
        "azure",
        "Azure's SDK",
        "Install tbwatch's extra 'azure', or run: pip install azure-storage-blob azure-identity",
    ),
}


def load_client(location: Location, *, writes: bool = False) -> Connector:
    """Checks the options, and looks up nothing."""
    name, package, remedy = _CLOUDS[location.scheme]
    try:
        module = importlib.import_module(f"{__name__}.{name}")
    except ImportError as error:
        raise ConfigError(f"{location.scheme}:// needs {package} ({error}). {remedy}") from None
    connector: Connector = module.connector(location, writes)
    return connector
