import json
import subprocess
import sys
import threading
import time
from itertools import count

import pytest

from tbwatch.notify import courier, pace, webhook
from tbwatch.notify.notifier import Notifier
from tbwatch.notify.recipients import recipients_of
from tbwatch.verdict import TOLD_BY_DEFAULT
from tests.notify.notices import notice
from tests.support.hook import SECRET
from tests.support.process import TIMEOUT, wait_until
from tests.support.prometheus import free_address


class Outbox:
    """In memory. `before` gets the name and the last argument of each call."""

    def __init__(self):
        self.rows, self.before = {}, lambda call, argument: None
        self._numbers, self._lock = count(), threading.Lock()

    def add(self, rows):
        with self._lock:
            self.rows |= {next(self._numbers): row for row in rows}

    def waiting(self, recipient, limit):
        self.before("waiting", limit)
        with self._lock:
            return [(n, item) for n, (key, item) in sorted(self.rows.items()) if key == recipient][:limit]

    def replace(self, recipient, numbers, item):
        self.before("replace", item)
        with self._lock:
            gone = [self.rows.pop(number, None) for number in numbers]
            if item and gone[0]:
                self.rows[numbers[0]] = recipient, item


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(webhook, "trusting", lambda file: None)  # Loading certificates takes most of a try.
    monkeypatch.setattr(courier, "backoff", lambda failures: 0.005)
    monkeypatch.setattr(courier, "_LOOK_EVERY", 10 * TIMEOUT)
    for module in (courier, pace):
        monkeypatch.setattr(module, "GATHER", 0.01)


@pytest.fixture
def outbox():
    return Outbox()


@pytest.fixture
def start(outbox, lines):
    started = []

    def start(urls, *notices):
        started.append(notifier := Notifier(recipients_of(urls), TOLD_BY_DEFAULT, outbox))
        outbox.add(notifier.items(notices))
        notifier.start()
        return notifier

    yield start
    for notifier in started:
        notifier.finish(0)
    assert SECRET not in f"{lines} {outbox.rows} {[each.statuses() for each in started]}"


def events(lines):
    return [line["event"] for line in lines]


def stop(notifier):
    notifier.finish(0)
    wait_until(lambda: not [each for each in threading.enumerate() if each.name.startswith("notify ")])


def test_each_recipient_gets_the_wanted_events_in_order(start, outbox, make_hook, lines):
    hooks = make_hook(), make_hook()
    notifier = start(
        [hook.url for hook in hooks], notice("a", "diverged"), notice("a", "overfit"), notice("a")
    )
    assert [len(hook.until(2)) for hook in hooks] == [2, 2]
    outbox.add(notifier.items([notice("b", "finished")]))
    notifier.wake()
    for hook in hooks:
        hook.until(3)
    assert notifier.finish(TIMEOUT)
    assert hooks[0].told() == hooks[1].told() == [("diverged", "a"), ("failed", "a"), ("finished", "b")]
    assert notifier.statuses() == [("127.0.0.1", True, 3), ("127.0.0.1-2", True, 3)]
    assert (outbox.rows, lines) == ({}, [])


def test_rows_of_another_process_are_found(start, outbox, hook, monkeypatch):
    monkeypatch.setattr(courier, "_LOOK_EVERY", 0.01)
    looks = []
    outbox.before = lambda *call: looks.append(call)
    notifier = start([hook.url])
    wait_until(lambda: len(looks) > 1)
    outbox.add(notifier.items([notice()]))
    assert hook.until()[0]["id"] == notice().id


def test_the_end_does_not_wait_to_gather(start, hook, monkeypatch):
    for module in (courier, pace):
        monkeypatch.setattr(module, "GATHER", 10 * TIMEOUT)
    assert start([hook.url], *map(notice, range_of_runs(10_000))).finish(TIMEOUT)
    assert [message["count"] for message in hook.messages] == [10_000]


def range_of_runs(number):
    return [f"run-{n}" for n in range(number)]


@pytest.mark.parametrize("runs", [1, 5])
def test_a_message_is_the_same_after_a_restart_though_more_have_come(start, hook, runs, lines):
    hook.fail(503)
    first = start([hook.url], *map(notice, range_of_runs(runs)))
    wait_until(lambda: len(hook.requests) > 3)
    assert first.statuses() == [("127.0.0.1", False, 0)]
    stop(first)
    assert events(lines) == ["notify_failing", "notifications_left"]
    hook.heal()
    assert start([hook.url], *map(notice, "abcd")).finish(TIMEOUT)
    assert len({request.body for request in hook.requests[:-1]}) == 1
    assert [run for _, run in hook.told()] == [*range_of_runs(runs), *"abcd"]


def test_a_recipient_that_starts_late_gets_it(start, make_hook, lines):
    address = free_address()
    notifier = start([f"http://{address}/{SECRET}"], notice())
    wait_until(lambda: lines)
    assert make_hook(int(address.split(":")[1])).until()
    assert notifier.finish(TIMEOUT)
    assert events(lines) == ["notify_failing", "notify_recovered"]


def test_a_lasting_refusal_is_logged_once_and_waits_but_not_at_the_end(start, outbox, hook, lines):
    hook.fail(404)
    notifier = start([hook.url], notice("a"), notice("b"))
    wait_until(lambda: len(hook.requests) > 25)
    assert not notifier.finish(10 * TIMEOUT)
    assert events(lines) == ["notify_failing", "notifications_left"]
    assert "404 Not Found. Check that the URL is whole" in lines[0]["message"]
    assert "2 messages" in lines[1]["message"]
    assert (len(outbox.rows), len({request.body for request in hook.requests})) == (2, 1)


def test_a_pause_that_was_asked_for_is_kept_even_at_the_end(start, hook):
    hook.fail(429, headers={"Retry-After": 3000})
    notifier = start([hook.url], notice())
    assert not notifier.finish(2000)
    assert len(hook.requests) == 1


def test_it_is_sent_after_the_pause(start, hook):
    times = []
    hook.answer = lambda request: (
        times.append(time.monotonic()) or ((429, {"Retry-After": 0.2}, b"") if len(times) == 1 else None)
    )
    start([hook.url], notice())
    hook.until()
    assert times[1] - times[0] >= 0.2


@pytest.mark.parametrize("status", [400, 413, 403, 500])
def test_a_message_that_is_refused_for_its_size_arrives_shorter(start, hook, status, lines):
    hook.answer = lambda request: (status, {}, b"") if len(request.body) > 1000 else None
    big = notice("a", labels={"note": "x" * 1000})
    start([hook.url], big, notice("b"))
    short, next_one = hook.until(2)
    assert (short["id"], short["event"], next_one["run"]) == (big.id, "failed", "b")
    assert short["text"].startswith("Failed: a in /runs on gpu-7, at step 1,200.")
    assert "notification_cut" in events(lines)


def test_a_message_that_is_never_wanted_is_logged_and_makes_way(start, hook, lines):
    hook.answer = lambda request: (400, {}, b"") if b"unwanted" in request.body else None
    assert start([hook.url], notice("unwanted"), notice("b")).finish(TIMEOUT)
    assert hook.told() == [("failed", "b")]
    assert events(lines) == ["notify_failing", "notification_dropped", "notify_recovered"]
    assert "Failed: unwanted in /runs" in lines[1]["text"]


def test_a_hung_recipient_holds_up_neither_another_nor_the_end(start, outbox, make_hook, lines):
    hung, well = make_hook(), make_hook()
    hung.hang()
    notifier = start([hung.url, well.url], notice())
    wait_until(lambda: hung.requests and well.messages and len(outbox.rows) == 1)
    assert not notifier.finish(0.05)
    assert [(line["event"], line["recipient"]) for line in lines] == [("notifications_left", "127.0.0.1")]
    calls = []
    outbox.before = lambda *call: calls.append(call)
    hung.heal()
    wait_until(lambda: not [each for each in threading.enumerate() if each.name.startswith("notify ")])
    assert calls == []  # Its owner may have closed it.


@pytest.mark.parametrize("failing", ["read", "seal", "remove"])
def test_a_failing_outbox_is_logged_once_and_nothing_is_sent_twice(start, outbox, hook, failing, lines):
    sent_by_failure = []

    def before(call, item):
        what = "read" if call == "waiting" else "seal" if item else "remove"
        if what == failing and len(sent_by_failure) < 5:
            sent_by_failure.append(len(hook.requests))
            raise OSError("The disk is full")

    outbox.before = before
    assert start([hook.url], notice()).finish(TIMEOUT)
    assert sent_by_failure == [failing == "remove"] * 5
    assert (len(hook.requests), outbox.rows) == (1, {})
    assert events(lines) == ["notify_failing", "notify_recovered"]
    assert "The disk is full" in lines[0]["message"]


def test_a_damaged_item_is_logged_and_makes_way(start, outbox, hook, lines):
    key = recipients_of([hook.url])[0].key
    outbox.add((key, item) for item in ("{", "[]", '{"message": {}}', '{"notice": {"id": 1}}'))
    assert start([hook.url], notice()).finish(TIMEOUT)
    assert (hook.told(), outbox.rows) == ([("failed", "seed-1")], {})
    assert events(lines) == ["notification_dropped"] * 4


def test_items_of_format_1_are_sent(start, outbox, hook):
    fields = {"id": "1", "event": "ended", "source": "s", "run": "r", "labels": {}, "step": 3}
    sealed, waiting = fields | {"text": "As it was."}, fields | {"id": "2", "host": "h", "detail": "Gone."}
    key = recipients_of([hook.url])[0].key
    outbox.add(
        (key, json.dumps({"version": 1} | each)) for each in ({"message": sealed}, {"notice": waiting})
    )
    assert start([hook.url]).finish(TIMEOUT)
    assert hook.messages == [sealed, fields | {"id": "2", "text": "Ended: r in s on h, at step 3. Gone."}]


def test_with_no_recipient_there_is_no_thread_and_no_client():
    script = """
import sys, threading
from tbwatch.notify.notifier import Notifier
from tbwatch.notify.recipients import recipients_of
notifier = Notifier(recipients_of([]), frozenset(), None)
notifier.start()
print(threading.active_count(), notifier.finish(0), {"apprise", "urllib3", "numpy"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 True set()\n"
