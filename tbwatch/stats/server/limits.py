"""The server's stated limits. Input past one is refused before any of it is stored."""

BODY_BYTES = 4 << 20
UNPACKED_BYTES = 16 << 20
BODY_SECONDS = 60
BATCHES = 2_000
LIST_ITEMS = 10_000
SERIES_POINTS = 50_000
SERIES_BYTES = 32 << 20  # Only very long names reach this. The page is then shorter.
SAMPLED_POINTS = 10_000
