"""tbwatch with its judge of runs taken out, to measure what that costs. Its imports remain."""

import sys

from tbwatch.cli import loading, main

if __name__ == "__main__":
    with loading():
        from tbwatch.app import watcher

    vars(watcher)["_needs_judge"] = lambda *_: False
    sys.exit(main())
