"""`tbwatch serve`: the stats API and its page."""

import argparse
import os
import signal
from collections.abc import Sequence

from tbwatch.cli import loading, start_logs
from tbwatch.cli.arguments import Parser
from tbwatch.cli.locate import located_store
from tbwatch.config.serving import SERVE_GROUPS, load_serve_settings
from tbwatch.errors import ConfigError

_DESCRIPTION = """\
Serve a database of scalars: a page to look at them, an API to query them, and
ingest for watchers that have the sink stats:URL.

examples:
  tbwatch serve                          show what `tbwatch runs/` writes to tbwatch.db
  tbwatch serve --db postgresql://db.example.com/tbwatch
  tbwatch serve --notify https://hooks.slack.com/...   tell of all watchers' runs
  tbwatch serve --listen 0.0.0.0:9607 --allow-host stats.example.com \\
      --read-token-file read.token --write-token-file write.token
  tbwatch serve --tokens tokens.toml     keep teams to their own sources
"""
_EPILOG = """\
Defaults are in parentheses. Each option is also a variable, such as TBWATCH_DB.
On an address other than loopback, the server needs a token or --no-auth.
"""


def main(arguments: Sequence[str]) -> int:
    # Until it serves. PID 1 ignores the signal by default, and an import may swallow a SystemExit.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    parser = Parser(
        prog="tbwatch serve", usage="%(prog)s [OPTIONS]", description=_DESCRIPTION, epilog=_EPILOG
    )
    for title, options in SERVE_GROUPS.items():
        parser.add_options(title, options)
    parser.add_argument("--logdir", help=argparse.SUPPRESS)  # TensorBoard's habit gets the same answer.
    flags, rest = parser.parse_flags(arguments)
    if rest or flags["logdir"]:
        parser.error(
            "`serve` takes options only. Name a database with --db, and watch logs in another process"
        )
    settings = load_serve_settings(flags, os.environ)
    try:
        with loading():
            start_logs(settings.log_format, settings.log_level)

            from tbwatch.server.run import serve
    except ImportError as error:
        raise ConfigError(
            f"`serve` needs tbwatch's extra 'server' ({error}). In a clone, run: pip install '.[server]'"
        ) from None
    with located_store(settings.db) as database:
        serve(settings, database)
    return 0
