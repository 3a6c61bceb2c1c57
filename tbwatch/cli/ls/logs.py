"""The rows of log directories."""

import os
from collections.abc import Callable, Mapping, Sequence

from tbwatch.cli.ls.listing import Listing, listing_of
from tbwatch.cli.ls.request import Request
from tbwatch.config.load import load_settings
from tbwatch.health.check import check


def from_logs(
    request: Request,
    flags: Mapping[str, object],
    logdirs: Sequence[str],
    on_fault: Callable[[str], None],
    on_warning: Callable[[str], None],
) -> Listing:
    given = {"logdir": logdirs or None, "include_run": list(request.run) or None, "once": True}
    settings = load_settings({**flags, **given}, os.environ)

    def warn(place: str, event: str, message: str) -> None:
        on_warning(f"{place}: {message}")

    rows = [
        row
        for source in settings.sources
        for row in check(source, settings, on_fault, source.selection.tags.admits, warn)
    ]
    return listing_of(request, rows)
