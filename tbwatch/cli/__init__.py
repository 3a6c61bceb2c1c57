"""The `tbwatch` command. Heavy modules load only after the arguments are read, so --help answers at once."""

import sys
from collections.abc import Sequence

from tbwatch.cli import reset, watch
from tbwatch.errors import ConfigError, Exit, StateError
from tbwatch.text import printable


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        return reset.main(arguments[1:]) if arguments[:1] == ["reset"] else watch.main(arguments)
    except (ConfigError, StateError) as error:
        print(f"tbwatch: {printable(str(error))}", file=sys.stderr)
        return Exit.USAGE if isinstance(error, ConfigError) else Exit.INCOMPLETE
    except KeyboardInterrupt:  # Before the signal handlers are in place.
        return Exit.INCOMPLETE
