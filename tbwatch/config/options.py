"""Every option, once. Its flag, its variable and its key in the file all come from here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tbwatch.config import values


class Option(NamedTuple):
    key: str
    parse: Callable[[object], Any]
    metavar: str | None  # None for a switch.
    help: str
    repeatable: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def variable(self) -> str:
        return "TBWATCH_" + self.key.upper()


# fmt: off
GROUPS = {
    "what goes where": [
        Option("logdir", values.as_list, "LOGDIR", "the same as the argument", True),
        Option("name", values.name, "NAME", "the source's name (its path; HOST:PATH in a shared sink)"),
        Option("sink", values.as_list, "KIND[:TARGET]",
               "sqlite:FILE, postgresql://..., stats:URL, jsonl:FILE, csv:FILE, parquet:DIR, "
               "mlflow:URL, prometheus, remote-write:URL, otlp:URL or mlops:URL; "
               "FILE - is standard output "
               "(sqlite:tbwatch.db, and prometheus when watching)", True),
        Option("label", values.labels, "KEY=VALUE", "goes with every point", True),
        Option("include_tag", values.globs, "GLOB", "only these tags; * also matches /", True),
        Option("exclude_tag", values.globs, "GLOB", "not these tags", True),
        Option("include_run", values.globs, "GLOB", "only these runs", True),
        Option("exclude_run", values.globs, "GLOB", "not these runs", True),
    ],
    "how runs are doing": [
        Option("notify", values.texts, "URL", "tell a webhook, or an Apprise URL such as ntfy://TOPIC", True),
        Option("notify_on", values.events, "EVENT",
               "a state or a kind of incident to tell of (all but running, overfit and slowdown)", True),
        Option("stall_after", values.period, "TIME",
               "how long a run may not write (5 times its longest pause, and at least 30m)"),
        Option("loss_tag", values.globs, "GLOB", "the training losses (found by their names)", True),
        Option("ignore_incident", values.kinds, "KIND",
               "do not look for nonfinite, diverged, overfit, slowdown or restart_loop", True),
    ],
    "running": [
        Option("once", values.boolean, None, "forward what is there, and exit"),
        Option("config", values.path, "FILE", "a TOML file of these options, sources and sinks"),
        Option("state", values.path, "DIR", "where cursors are kept ($STATE_DIRECTORY, else .tbwatch)"),
        Option("listen", values.address, "HOST:PORT",
               "serve /metrics, /healthz and /readyz, or off (127.0.0.1:9606; off with --once)"),
        Option("exit_when", values.path, "FILE", "drain and exit once FILE exists"),
        Option("final_drain", values.boolean, None,
               "no later start will read on, so a signal drains as --exit-when does"),
        Option("drain_timeout", values.duration, "TIME",
               "time to deliver after SIGTERM; with --once, how long a sink or a source may fail (20s)"),
        Option("termination_log", values.path, "FILE",
               "at the end, say in this existing file what is missing, as Kubernetes shows it"),
        Option("log_format", values.one_of("console", "json"), "FORMAT",
               "console or json (console on a terminal, else json)"),
        Option("log_level", values.one_of("debug", "info", "warning", "error"), "LEVEL",
               "debug, info, warning or error (info)"),
    ],
    "several machines": [
        Option("shard", values.shard, "I/N", "only this share of the runs, with I from 0"),
        Option("dask", values.scheduler, "ADDRESS", "with --once: spread the runs over a Dask cluster"),
    ],
    "reading": [
        Option("interval", values.period, "TIME", "look at files being written (200ms; 10s for a URL)"),
        Option("rescan", values.period, "TIME", "list the whole tree (30s; 2m for a URL)"),
        Option("settle", values.duration, "TIME", "believe damage or a shrink after this long (30s)"),
        Option("wait_for_logdir", values.duration_or_forever, "TIME",
               "wait for a missing log directory (forever; 0 with --once)"),
        Option("forget_after", values.duration, "TIME", "keep the cursors of a file that vanished (7d)"),
        Option("follow_symlinks", values.boolean, None, "follow symbolic links (yes)"),
        Option("hparams", values.boolean, None, "read hyperparameters (yes)"),
        Option("max_record_size", values.size, "SIZE", "step over larger records unread (64MiB)"),
    ],
}
# fmt: on

OPTIONS = {option.key: option for group in GROUPS.values() for option in group}

_SELECTION_KEYS = ("label", "include_tag", "exclude_tag", "include_run", "exclude_run")
READING_KEYS = tuple(option.key for option in GROUPS["reading"])
SOURCE_KEYS = ("logdir", "name", "storage_options", *_SELECTION_KEYS, *READING_KEYS)
SINK_KEYS = ("kind", "target", "name", *_SELECTION_KEYS)
