"""The server's stated limits. Input past one is refused before any of it is stored."""

BODY_BYTES = 4 << 20
UNPACKED_BYTES = 16 << 20
BODY_SECONDS = 60
BATCHES = 2_000
JSON_VALUES = 200_000  # Each costs memory, however well it compresses.
NAME_LENGTH = 16_384  # Of a source, a run, a file, and all labels together. No path is longer.
HEAD_BYTES = 64 << 10
LIST_ITEMS = 10_000
SERIES_POINTS = 50_000
PAGE_BYTES = 32 << 20  # Only very long names reach this. The page is then shorter.
SAMPLED_POINTS = 10_000
