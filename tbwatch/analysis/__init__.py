"""What the points say about a run. Nothing here does I/O or reads a clock."""
