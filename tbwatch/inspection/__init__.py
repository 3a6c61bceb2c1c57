"""What a log directory holds and what is wrong with it: `survey` reads, and `as_text` or `as_json` tells."""
