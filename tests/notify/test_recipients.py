import base64
import io
import json
import logging
import shutil
import ssl
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import trustme

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.notify.channel import Unwanted
from tbwatch.notify.messages import message_of
from tbwatch.notify.recipients import recipients_of
from tbwatch.notify.webhook import Webhook
from tests.notify.notices import notice
from tests.support.hook import SECRET
from tests.support.process import http_get, wait_until
from tests.support.prometheus import free_address
from tests.support.tiers import need

URL = f"https://chat.example/hooks/{SECRET}"
MESSAGE = message_of([notice()])


@pytest.fixture
def root_log(caplog):
    """What a plugin that turns on all logging would show. `caplog` also gets what does not propagate."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream.getvalue
    logging.root.removeHandler(handler)


def send(url, message=MESSAGE):
    recipients_of([url])[0].send(message)


def refusal(url):
    with pytest.raises(RemoteError) as caught:
        send(url)
    assert SECRET.lower() not in str(caught.value).lower()
    return caught.value


def test_a_url_counts_once_however_it_was_pasted():
    forms = ["{}", " {}\r\n", '"{}"', "'{}'", "<{}>", "`{}`", "\u201c{}\u201d", "\ufeff{}\u00a0"]
    assert len(recipients_of([*(form.format(URL) for form in forms), "HTTPS" + URL[5:]])) == 1


def test_keys_and_names_tell_recipients_apart_and_keep_the_secret():
    urls = [URL, f"{URL}2", f"http://{SECRET}:{SECRET}@[::1]:9/?{SECRET}"]
    recipients = recipients_of(urls)
    assert [each.name for each in recipients] == ["chat.example", "chat.example-2", "[::1]"]
    assert len({each.key for each in recipients}) == 3
    assert recipients_of(urls[1:])[0].key == recipients[1].key
    assert SECRET not in repr(recipients)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("''", "empty"),
        (URL.removeprefix("https://"), "no scheme"),
        (URL.replace("//", "/"), "no scheme"),
        (f"[hook]({URL})", "no scheme"),
        (f"{URL} {URL}", "second URL"),
        (f"{URL},{URL}", "second URL"),
        (f"{URL}\nabc", "line break"),
        (f"{URL}\u200babc", "does not show"),
        (f"{URL}\udcff", "does not show"),
        (f"<{URL}|hook>", "bare URL"),
        (f"{URL}/...", "placeholder"),
        (f"{URL}/${{TOKEN}}", "variable"),
        (f"{URL}?a=1&amp;b=2", "Write &"),
        (f"{URL}\\?a\\=1", "backslash"),
        (f"{URL}?channel=#runs", "%23"),
        (f"https://{URL}", "host"),
        (f"https:///{SECRET}", "host"),
        (f"https://chat..example/{SECRET}", "host"),
        (f"https://chat.example:99999/{SECRET}", "port"),
        (f"https://me:{SECRET}/x@chat.example", "%2F"),
    ],
    ids=ascii,
)
def test_a_wrong_url_is_refused_without_being_quoted(url, cause):
    with pytest.raises(ConfigError, match=rf"^URL 2 of the 2 .*{cause}") as caught:
        recipients_of([URL, url])
    assert SECRET not in str(caught.value)


def test_a_webhook_gets_the_agreed_json_with_its_query_and_login(hook):
    send(hook.url.replace("//", "//me:p%40ss%2F@") + "/?sig=a%2Fb&x=1")
    [request] = hook.requests
    assert request.path == f"/hooks/{SECRET}/?sig=a%2Fb&x=1"
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss/").decode()
    assert request.headers["Content-Type"] == "application/json"
    assert list(hook.messages[0]) == ["id", "event", "source", "run", "labels", "step", "text"]


def test_a_hook_of_discord_is_reached_by_its_route_for_slack():
    url = "https://discord.com/api/webhooks/1/a-b"
    assert Webhook(f"{url}?thread_id=2").url == f"{url}/slack?thread_id=2"
    assert Webhook(f"{url}/slack").url == f"{url}/slack"


@pytest.mark.parametrize("status", [200, 302, 400, 403, 404, 429, 500, 599])
def test_nothing_that_a_server_repeats_is_passed_on(hook, status, root_log):
    echo = f"{hook.url} {quote(hook.url)} {SECRET.lower()}"
    hook.fail((status, echo), json.dumps({"error": echo}).encode(), {"Location": f"http://{SECRET}:0x/"})
    refusal(hook.url)
    assert SECRET not in root_log()


def test_a_refusal_says_whether_it_may_pass_and_what_slack_meant(hook):
    hook.fail(410, b"channel_is_archived")
    assert "410 Gone: channel_is_archived. Check" in str(error := refusal(hook.url))
    assert not error.may_pass
    hook.fail(429, headers={"Retry-After": 7})
    assert ((error := refusal(hook.url)).may_pass, error.retry_after) == (True, 7)
    assert refusal(f"http://{free_address()}/{SECRET}?{SECRET}").may_pass


def test_a_redirect_is_followed_on_the_same_server_only(hook, make_hook):
    hook.answer = lambda request: None if request.path == "/new" else (307, {"Location": "/new"}, b"")
    send(hook.url)
    assert hook.messages == [MESSAGE]
    other = make_hook()
    hook.fail(307, headers={"Location": other.url})
    assert "another server" in str(refusal(hook.url))
    assert other.requests == []


def test_a_web_page_is_no_success(hook):
    page = (200, {}, b"<!DOCTYPE html><title>Sign in</title>")
    hook.answer = lambda request: page
    assert isinstance(refusal(hook.url), Unwanted)
    hook.answer = lambda request: page if request.path == "/login" else (302, {"Location": "/login"}, b"")
    assert not isinstance(refusal(hook.url), Unwanted)


def test_a_private_authority_is_trusted_once_it_is_named(make_hook, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    hook = make_hook(tls=tls)
    assert "SSL_CERT_FILE" in str(refusal(hook.url))
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    send(hook.url)
    assert hook.messages == [MESSAGE]


def test_an_unforeseen_error_shows_only_its_kind(hook, monkeypatch):
    monkeypatch.setattr(Webhook, "send", lambda self, message: int(self.url))
    assert "ValueError" in str(refusal(hook.url))


def test_without_apprise_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ConfigError, match="pip install apprise"):
        recipients_of(["ntfy://my-topic"])
    monkeypatch.setitem(sys.modules, "apprise", SimpleNamespace(__version__="1.9.4"))
    with pytest.raises(ConfigError, match="upgrade apprise"):
        recipients_of(["ntfy://my-topic"])


@pytest.mark.slow
class TestApprise:
    def test_urls_are_checked_and_named_by_their_scheme(self):
        assert [each.name for each in recipients_of(["ntfy://my-topic", "NTFY://b"])] == ["ntfy", "ntfy-2"]
        for url, cause in {"htps://": "no such scheme", "slack://": "slack://", "ntfy://a.": "topic"}.items():
            with pytest.raises(ConfigError, match=cause) as caught:
                recipients_of([url + SECRET])
            assert SECRET not in str(caught.value)

    def test_events_have_their_types(self, hook):
        events = {"stalled": "failure", "diverged": "warning", "finished": "success", "ended": "info"}
        messages = [message_of([notice(event=event)]) for event in events]
        for message in messages:
            send(hook.url.replace("http", "json"), message)
        assert [each["type"] for each in hook.messages] == list(events.values())
        assert [each["message"] for each in hook.messages] == [each["text"] for each in messages]

    def test_refusals_are_told_apart_and_nothing_leaks(self, hook, make_hook, root_log, capfd):
        url, other = f"ntfy://127.0.0.1:{hook.port}/{SECRET}", make_hook()
        hook.fail(413, SECRET.encode())
        assert isinstance(refusal(url), Unwanted)
        hook.fail(403)
        assert "403 Forbidden" in str(refusal(url))
        hook.fail(307, headers={"Location": other.url})
        assert "redirect" in str(refusal(url))
        assert "cannot be reached" in str(refusal(f"ntfy://{free_address()}/{SECRET}"))
        assert (other.requests, root_log(), *capfd.readouterr()) == ([], "", "", "")

    def test_a_real_ntfy_shows_the_text(self, tmp_path):
        address, config = free_address(), tmp_path / "server.yml"
        config.write_text(f"listen-http: {address}\n")
        command = [need(shutil.which("ntfy"), "ntfy; run `make services`"), "serve", "--config", config]
        messages = [message_of(notice(f"实验 {n}") for n in range(count)) for count in (1, 500)]

        def is_ready():
            with suppress(OSError):
                return http_get(f"http://{address}/v1/health")

        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                wait_until(is_ready)
                for message in messages:
                    send(f"ntfy://{address}/my-topic", message)
                shown = http_get(f"http://{address}/my-topic/json?poll=1").splitlines()
            finally:
                server.kill()
        assert [json.loads(line)["message"] for line in shown] == [each["text"] for each in messages]
