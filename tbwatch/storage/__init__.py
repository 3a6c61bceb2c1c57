"""Where logs are kept: list, poll and read."""

from collections.abc import Collection

from tbwatch.errors import ConfigError
from tbwatch.selection import Globs
from tbwatch.storage.local import LocalStorage
from tbwatch.storage.location import Location
from tbwatch.storage.protocol import Observer, Storage


def open_storage(
    location: Location,
    runs: Globs,
    follow_symlinks: bool,
    observer: Observer,
    neighbours: Collection[str] = (),
    *,
    is_unnamed: bool = False,
) -> Storage:
    """Sends no request. Only the storage that is used gets its packages imported.

    `neighbours` are the real paths of other sources, into which links are not followed. A path that
    `is_unnamed` stays with the directory that it first led to.
    """
    if not location.is_remote:
        return LocalStorage(location.name, runs, follow_symlinks, observer, neighbours, is_unnamed)
    if not location.is_bucket:
        from tbwatch.storage.other import OtherStorage

        return OtherStorage(location, runs, observer)
    from tbwatch.storage.bucket import BucketStorage
    from tbwatch.storage.clients import load_client

    try:
        return BucketStorage(location, load_client(location), runs, observer)
    except ConfigError as error:
        raise ConfigError(f"{location.name}: {error}") from None
