"""Any service that Apprise knows."""

import logging

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.notify.messages import Message


class Service:
    def __init__(self, url: str) -> None:
        logging.getLogger("apprise").addHandler(logging.NullHandler())
        logging.getLogger("apprise").propagate = False
        try:
            import apprise
        except ImportError:
            raise ConfigError("it needs Apprise. Run: pip install 'tbwatch[apprise]'") from None
        self.name = url.partition(":")[0].lower()
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise ConfigError("Apprise does not take it. Check it against Apprise's page for that service.")

    def send(self, message: Message) -> None:
        if not self._apprise.notify(message["text"], "tbwatch"):
            raise RemoteError("Apprise could not send it. Check the URL.", may_pass=True)
