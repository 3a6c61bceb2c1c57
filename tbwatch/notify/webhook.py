"""A POST of JSON. A server may repeat the URL in any spelling, so none of its own words are passed on."""

import json
from contextlib import closing

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.notify.channel import refusal
from tbwatch.notify.messages import Message
from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.login import Login, trusting, unescaped
from tbwatch.sinks.http.replies import Refused

_TIMEOUT = 30.0


class Webhook:
    def __init__(self, text: str) -> None:
        try:
            url = parse_url(text)
        except LocationParseError:
            url = None
        if not (url and url.host):
            raise ConfigError("its host or port is not valid. Write it as in https://HOST/PATH.")
        self.name = url.host
        name, _, password = (url.auth or "").partition(":")
        self._user = (unescaped(name), unescaped(password)) if url.auth else None
        self._url = url._replace(auth=None, fragment=None).url

    def send(self, message: Message) -> None:
        login = Login(trusting(None), ca_goes_in="SSL_CERT_FILE", if_denied="", user=self._user)
        with closing(HttpClient(self._url, lambda body: "", _TIMEOUT)) as client:
            client.open(login)
            try:
                client.post("", json.dumps(message).encode(), {"Content-Type": "application/json"})
            except Refused as error:
                raise refusal(error.status, "", error.retry_after) from None
            except RemoteError as error:
                raise (refusal(307) if error.cause == "redirect" else error) from None
