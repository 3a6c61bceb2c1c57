"""Any service that Apprise knows. Its words may quote the URL, so only a status is taken from them."""

import re

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.notify.channel import UNEXPLAINED, refusal
from tbwatch.notify.messages import Message
from tbwatch.verdict import CRITICAL, Kind, RunState

_TYPES: dict[str, str] = {
    **dict.fromkeys([*Kind, RunState.SILENT], "warning"),
    **dict.fromkeys(CRITICAL, "failure"),
    RunState.FINISHED: "success",
}


class Service:
    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise ConfigError(
                "any scheme but http:// and https:// needs Apprise. "
                "Check the scheme, or run: pip install apprise"
            ) from None
        if [int(part) for part in re.findall(r"\d+", apprise.__version__)] < [2, 4]:
            raise ConfigError("it needs Apprise 2.4 or later. Run: pip install --upgrade apprise")
        self.name = url.partition(":")[0]
        if self.name not in apprise.NotificationManager():  # type: ignore[no-untyped-call]
            raise ConfigError("Apprise knows no such scheme. Check its spelling, as in https:// or ntfy://.")
        # With a time-out, Apprise sends from a pool whose threads keep the process from ending.
        asset = apprise.AppriseAsset(
            app_id="tbwatch", app_desc="tbwatch", service_timeout=0, async_mode=False, http_redirects=False
        )
        try:
            service = apprise.Apprise.instantiate(url, asset)
        except Exception:
            service = None
        if service is None:
            raise ConfigError(
                f"Apprise does not take it. See its page on {self.name}:// for the form, "
                "and for any package that it needs."
            )
        if self.name in ("ntfy", "ntfys") and not getattr(service, "topics", True):
            raise ConfigError(
                "it has no topic of letters, digits, - and _. Write it as in ntfy://TOPIC or ntfys://HOST/TOPIC."
            )
        self._apprise = apprise.Apprise(service, asset)

    def send(self, message: Message) -> None:
        kind = _TYPES.get(message["event"], "info")
        with self._apprise.notify(message["text"], "tbwatch", kind, body_format="text") as result:
            if result:
                return
            said = "\n".join(entry.message for entry in result.logs())
        if statuses := re.findall(r"\berror=([345]\d\d)\.?$", said, re.MULTILINE):
            raise refusal(int(statuses[-1]))
        if "connection error" in said.lower():
            raise RemoteError("it cannot be reached. Check the URL and the network.", may_pass=True)
        remedy = "To see why, run: apprise -vv -b trial URL"
        raise RemoteError(f"Apprise could not send it. {remedy}", UNEXPLAINED, may_pass=True)
