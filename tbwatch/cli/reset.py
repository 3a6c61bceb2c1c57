"""`tbwatch reset`: forget what a sink was sent."""

from collections.abc import Sequence
from contextlib import closing

from tbwatch.cli.arguments import Parser
from tbwatch.cli.locate import existing_state
from tbwatch.cli.output import print_lines
from tbwatch.common.text import absolute_path, printable, suggestion
from tbwatch.config.options import OPTIONS
from tbwatch.errors import ConfigError
from tbwatch.state import KnownSink, State

_DESCRIPTION = """\
Forget what a sink was sent, so that the next start sends it everything again.
Stop tbwatch first. Nothing is deleted from the sink: sqlite keeps each point
once, while jsonl and csv get their rows a second time. Pruned runs come back.

examples:
  tbwatch reset --sink sqlite
  tbwatch reset --sink csv:loss.csv --state /var/lib/tbwatch
"""


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch reset", description=_DESCRIPTION)
    sink = OPTIONS["sink"]._replace(
        metavar="NAME", help="the sink's name (by default its kind), or KIND:TARGET"
    )
    parser.add_options("what to reset", [sink, OPTIONS["state"], OPTIONS["config"]])
    flags, rest = parser.parse_flags(arguments)
    names = flags.pop("sink")
    if rest and names:
        parser.error(f"`reset` applies to every source, so leave out '{rest[0]}'")
    if not names:
        parser.error("Name the sink with --sink, as in `tbwatch reset --sink sqlite`")
    with closing(State(existing_state(flags))) as state:
        known = state.sinks()
        for found in dict.fromkeys(_find(name, known) for name in names):
            state.reset_sink(found)
            print_lines([printable(f"Reset {_spec(found)}. The next start sends it everything again.")])
    return 0


def _find(name: str, known: list[KnownSink]) -> KnownSink:
    kind, _, target = name.partition(":")
    specs = (name, f"{kind}:{absolute_path(target)}")
    matches = [sink for sink in known if sink.name == name] or [
        sink for sink in known if _spec(sink) in specs
    ]
    if not matches:
        raise ConfigError(
            f"The state has no sink named '{name}'. {suggestion(name, {sink.name for sink in known})}"
        )
    if len(matches) > 1:
        choices = " or ".join(f"--sink {_spec(sink)}" for sink in matches)
        raise ConfigError(f"Several sinks have had the name '{name}'. Choose one: {choices}")
    return matches[0]


def _spec(sink: KnownSink) -> str:
    return f"{sink.kind}:{sink.target}" if sink.target else sink.kind
