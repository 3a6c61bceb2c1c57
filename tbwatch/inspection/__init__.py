"""What a log directory holds and what is wrong with it: `survey` reads, and `output` tells."""
