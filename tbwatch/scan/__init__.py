"""One source: when to look, what has changed, and what to say of it once. Start at `scanner`."""
