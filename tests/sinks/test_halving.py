"""The search for the items that a server refuses, which all sinks over HTTP share."""

import pytest

from tbwatch.sinks.http.writes import refused_alone


def test_each_item_is_taken_once_or_refused_alone_in_few_requests_and_in_order():
    sent = []

    def send(request):
        sent.append(request)
        return "bad" if {5, 700} & {*request} else []

    assert list(refused_alone([[], [*range(1024)]], send)) == [(5, "bad"), (700, "bad")]
    taken = [item for request in sent if not {5, 700} & {*request} for item in request]
    assert taken == [item for item in range(1024) if item not in (5, 700)]
    assert len(sent) <= 1 + 2 * 2 * 10  # Two halves at each of ten levels, for each bad item.


def test_an_error_leaves_what_is_unsent():
    def send(request):
        if request == [3, 4]:
            raise ConnectionError
        return "too large" if len(request) > 2 else []

    requests = [[1, 2, 3, 4], [5]]
    with pytest.raises(ConnectionError):
        list(refused_alone(requests, send))
    assert requests == [[3, 4], [5]]


def test_an_item_stays_unsent_until_the_caller_has_dealt_with_its_refusal():
    requests = [[1, 2]]
    assert next(refused_alone(requests, lambda request: "bad")) == (1, "bad")
    assert requests == [[1], [2]]
