"""`make fuzz`: the compiled cores under sanitizers, held to the results of the reference paths."""
