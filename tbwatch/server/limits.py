"""The server's stated limits. Input past one is refused before any of it is stored."""

BODY_BYTES = 4 << 20
UNPACKED_BYTES = 16 << 20
BODY_SECONDS = 60  # For each `sockets.PIECE` of it.
BATCHES = 2_000
VERDICTS = 200  # Also of runs with hyperparameters, and of renames.
HPARAM_KEYS = 50_000  # Of one run, and also its folders.
JSON_VALUES = 200_000  # Each costs memory, however well it compresses.
NAME_LENGTH = 16_384  # Of a source, a run, a file, a hyperparameter, and all labels together.
HEAD_BYTES = 64 << 10
HEADERS = 100
LIST_ITEMS = 10_000
SERIES_POINTS = 50_000
PAGE_BYTES = 16 << 20  # Only very long names reach this. The page is then shorter.
SAMPLED_POINTS = 10_000
TABLE_ROWS = 1_000
COLUMNS = 40  # That are chosen, or that runs are grouped by.
GROUP_POINTS = 5_000_000  # Of one tag in one group. All are in memory at once.

# All clients together. Past one of these, those that have stalled make way, or else the newcomer is refused.
CONNECTIONS = 1_500
REPLY_BYTES = 64 << 20
WAITING_QUERIES = 250
# Uploads have a lane for each size, so that a catch-up, however slow, holds up no live write.
UPLOAD_LANES = {  # By the largest body: the bytes in memory, and those together with the bytes that wait.
    128 << 10: (8 << 20, 128 << 20),
    2 << 20: (40 << 20, 256 << 20),
    BODY_BYTES: (16 << 20, 48 << 20),
}
