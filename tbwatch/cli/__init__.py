"""The `tbwatch` command. Heavy modules load only after the arguments are read, so --help answers at once."""

import importlib
import re
import sys
from collections.abc import Sequence

from tbwatch.cli.commands import COMMANDS
from tbwatch.common.text import printable
from tbwatch.errors import ConfigError, Exit, Failure

# A URL in the wrong place, as a duration say, is quoted back. The remedies' own examples are in capitals.
_LOGIN = re.compile(r"://(?!KEY:|USER@|bucket\?id=ID)[^\s']*(@|key=|password=|token=)[^\s']*")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "watch"
    try:
        status: int = importlib.import_module(f"{__name__}.{command}").main(arguments)
        return status
    except (ConfigError, Failure) as error:
        print(f"tbwatch: {printable(_LOGIN.sub('://...', str(error)))}", file=sys.stderr)
        return Exit.USAGE if isinstance(error, ConfigError) else Exit.INCOMPLETE
    except KeyboardInterrupt:  # Before the signal handlers are in place.
        return Exit.INCOMPLETE
