import sys

from tbwatch.cli import main

sys.exit(main())
