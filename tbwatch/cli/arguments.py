"""Turns the table of options into flags."""

import argparse
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

from tbwatch.common.text import suggestion
from tbwatch.config.options import Option
from tbwatch.errors import ConfigError


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, max_help_position=28)
        # An abbreviation that works today would break when a later release adds a flag.
        super().__init__(allow_abbrev=False, formatter_class=formatter, **keywords)
        self._flags = ["--help", "--version"]

    def add_options(self, title: str, options: Iterable[Option]) -> None:
        group = self.add_argument_group(title)
        for option in options:
            self._flags.append(option.flag)
            if option.metavar:
                action = "append" if option.repeatable else "store"
                help_text = option.help + ("; repeatable" if option.repeatable else "")
                group.add_argument(option.flag, action=action, metavar=option.metavar, help=help_text)
            else:
                group.add_argument(option.flag, action=argparse.BooleanOptionalAction, help=option.help)

    def add_switch(self, flag: str, help_text: str) -> None:
        """One that is no setting, so it has no variable and no --no- form."""
        self._flags.append(flag)
        self.add_argument(flag, action="store_true", help=help_text)

    def parse_flags(self, arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
        """The flags by key, and the other arguments, which may stand anywhere among them."""
        arguments = list(arguments)
        end = arguments.index("--") if "--" in arguments else len(arguments)
        namespace, rest = self.parse_known_args(arguments[:end])
        notified = [url.partition(":")[0] for url in getattr(namespace, "notify", None) or []]
        notified = notified if "--logdir" in self._flags else []
        for word in rest:
            if notified and "://" in word and word.partition(":")[0] in ("http", "https", *notified):
                self.error(
                    "Each URL needs its own --notify"
                )  # As a log directory, the secret would be logged.
            if word.startswith("-"):
                flag = word.partition("=")[0]
                nearest = suggestion(flag, self._flags, otherwise=f"See `{self.prog} --help`.")
                raise ConfigError(f"There is no option {flag}. {nearest}")
        return vars(namespace), rest + arguments[end + 1 :]

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See `{self.prog} --help`.")
