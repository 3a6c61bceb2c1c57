"""Opens a storage as a scanner does."""

from tbwatch.selection import Globs
from tbwatch.storage import open_storage
from tbwatch.storage.location import resolve
from tbwatch.storage.protocol import Observer


def opened(logdir, follow=True, options=None, **globs):
    return open_storage(
        resolve(str(logdir), options), Globs(**globs), follow, Observer(lambda _: None, print)
    )
