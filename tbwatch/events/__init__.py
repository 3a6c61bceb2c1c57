"""Event files: their records, how a growing one is followed, and what can be wrong with one."""
