from tbwatch.verdict import Notice


def notice(run="seed-1", event="failed", **fields):
    usual = Notice(
        f"{run} {event}", event, "/runs", run, {}, 1200, "gpu-7", "Its command exited with status 1."
    )
    return usual._replace(**fields)
