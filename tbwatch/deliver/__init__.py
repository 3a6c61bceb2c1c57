"""One sink: what it lacks, read in turn, written, retried, and only then committed. Start at `worker`."""
