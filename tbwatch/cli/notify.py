"""`tbwatch notify`: send a trial message."""

import os
import time
from collections.abc import Sequence

from tbwatch.cli import start_logs
from tbwatch.cli.arguments import Parser
from tbwatch.cli.output import print_lines
from tbwatch.common.background import in_background
from tbwatch.config.layers import from_file, from_flags, from_variables, parse
from tbwatch.config.options import OPTIONS
from tbwatch.errors import Exit, RemoteError
from tbwatch.notify.messages import trial
from tbwatch.notify.recipients import recipients_of

_DESCRIPTION = """\
Send a trial message to each URL, and say whether it was taken. With no URL,
it goes to those of TBWATCH_NOTIFY or the config file. The exit status is 0 if
all took it, 1 if any did not, and 2 for a wrong URL.

examples:
  tbwatch notify https://hooks.slack.com/services/...
  tbwatch notify --config tbwatch.toml
"""
_OPTIONS = {key: OPTIONS[key] for key in ("notify", "config")}
_PATIENCE = 45.0


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch notify", usage="%(prog)s [URL...] [OPTIONS]", description=_DESCRIPTION)
    parser.add_options("whom to tell", _OPTIONS.values())
    flags, rest = parser.parse_flags(arguments)
    flags["notify"] = [*rest, *(flags["notify"] or [])] or None
    given = from_variables(os.environ, _OPTIONS) | from_flags(flags, _OPTIONS)
    if not (urls := given.get("notify") or ("config" in given and _in_file(given["config"]))):
        parser.error("Name a URL, or set TBWATCH_NOTIFY")
    start_logs(None, "error")  # It also silences the libraries' warnings.
    sendings = {each.name: in_background(each.send, trial()) for each in recipients_of(urls)}
    status, deadline = Exit.DELIVERED, time.monotonic() + _PATIENCE
    for name, sending in sendings.items():
        try:
            sending.result(deadline - time.monotonic())
            print_lines([f"Sent a trial message to {name}."])
        except (RemoteError, TimeoutError) as error:
            cause = str(error) or "it did not answer in time. Check the server and the network."
            print_lines([f"Cannot notify {name}: {cause}"])
            status = Exit.INCOMPLETE
    return status


def _in_file(path: str) -> list[str]:
    """The watcher's and the server's."""
    file = from_file(path)
    servers = file["serve"].get("notify", []) if isinstance(file.get("serve"), dict) else []
    return [*file.get("notify", ()), *parse(OPTIONS["notify"].parse, servers, f"{path}: serve: notify")]
