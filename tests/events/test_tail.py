"""The tail's decisions, on bytes in memory and a clock that the test turns."""

import gzip
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tbwatch.events.decode import _core
from tbwatch.events.tail import Clock, Next, ShorterThanListed, Tail
from tbwatch.model import Cursor, FileInfo
from tests.support.events import flipped, frame, header, log, record, scalar, scalars

SETTLE = 30


class Follower:
    def __init__(self, decoder, window=1 << 20, max_record=1 << 26, always_checks_head=True):
        self.always_checks_head = always_checks_head
        self.limits = (decoder, window, max_record)
        self.cursor, self.doubt = Cursor(), None
        self.steps, self.findings, self.reads = [], [], []

    def sees(self, data, at=0, listed_size=None):
        """Follow `data` as far as it goes at that time, and say what comes next."""

        def read(start, end):
            self.reads.append((start, end))
            return data[start:end]

        tail = Tail(
            FileInfo("f", listed_size or len(data), str(hash(data)), 0),
            read,
            *self.limits,
            self.always_checks_head,
        )
        while True:
            step = tail.step(self.cursor, self.doubt, set(), Clock(at, SETTLE))
            self.cursor, self.doubt = step.cursor, step.doubt
            self.steps += step.decoded.columns["step"] if step.decoded else []
            self.findings += step.findings
            if step.next is not Next.GO_ON:
                return step.next

    @property
    def events(self):
        return [finding.event for finding in self.findings]


@pytest.fixture(params=[(16, True), (100, False), (1 << 20, True), (1 << 20, False)], ids=str)
def follower(request, decoder):
    window, always_checks_head = request.param
    return Follower(decoder, window, always_checks_head=always_checks_head)


def test_a_file_that_arrives_byte_by_byte_is_never_doubted(follower):
    data = log(1, 3)
    assert {follower.sees(data[:size], at=size * SETTLE) for size in range(len(data) + 1)} == {Next.REST}
    assert (follower.steps, follower.events) == ([1, 2, 3], [])


def test_damage_is_skipped_only_once_it_has_settled(follower):
    data = log(1, 2) + b"junk" * 100 + scalar(3)
    assert follower.sees(data, at=0) is follower.sees(data, at=SETTLE - 0.1) is Next.WAIT
    assert (follower.steps, follower.events) == ([1, 2], [])
    assert follower.sees(data, at=SETTLE) is Next.REST
    assert follower.steps == [1, 2, 3]
    assert [(f.event, f.offset, f.size) for f in follower.findings] == [
        ("damage_skipped", len(log(1, 2)), 400)
    ]


def test_damage_seen_together_settles_together_and_later_damage_gets_its_own_time(follower):
    data = header() + b"".join(flipped(scalar(step)) + scalar(step + 1) for step in (1, 3, 5))
    follower.sees(data, at=0)
    hole = bytes(len(scalar(7)))
    assert follower.sees(data + hole + scalar(8), at=SETTLE) is Next.WAIT
    assert follower.steps == [2, 4, 6]
    follower.sees(data + scalars(7, 8), at=2 * SETTLE - 1)
    assert (follower.steps, follower.events) == ([2, 4, 6, 7, 8], ["damage_skipped"] * 3)


def test_the_cursor_never_passes_damage_at_the_end(follower):
    data = log(1, 2) + bytes(500)
    follower.sees(data, at=0)
    assert follower.sees(data, at=SETTLE) is Next.REST
    assert (follower.cursor.offset, follower.events) == (len(log(1, 2)), ["damage_at_end"])
    follower.sees(log(1, 20), at=10 * SETTLE)
    assert follower.steps == list(range(1, 21))


@pytest.mark.parametrize("junk", [b"x", b"some text that is longer than a header\n", bytes(300)])
def test_records_behind_damage_at_the_very_start_are_read(follower, junk):
    follower.sees(junk + log(1, 2), at=0)
    follower.sees(junk + log(1, 2), at=SETTLE)
    follower.sees(junk + log(1, 3), at=SETTLE)
    assert (follower.steps, follower.events) == ([1, 2, 3], ["damage_skipped"])


def test_records_behind_one_that_was_cut_for_good_are_read(decoder):
    follower = Follower(decoder)
    data = log(1, 2) + record(graph_def=bytes(5000))[:100] + log(3, 4, writer=1)
    follower.sees(data, at=0)
    follower.sees(data, at=SETTLE)
    assert (follower.steps, follower.events) == ([1, 2, 3, 4], ["damage_skipped"])


def test_an_invalid_event_is_skipped_at_once(follower):
    assert follower.sees(log(1, 1) + frame(b"\xff") + scalar(2)) is Next.REST
    assert (follower.steps, follower.events) == ([1, 2], ["damage_skipped"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [(gzip.compress(log(1, 9), compresslevel=0), "gzip"), (b"\n<!DOCTYPE html><html>", "web page")],
    ids=["gzip", "html"],
)
def test_a_known_other_format_is_named_at_once(decoder, data, cause):
    follower = Follower(decoder)
    assert follower.sees(data) is Next.REST
    assert (follower.steps, follower.events) == ([], ["not_an_event_file"])
    assert cause in follower.findings[0].message


def test_a_file_of_zeros_may_still_be_filled_in(follower):
    assert follower.sees(bytes(300), at=0) is Next.WAIT
    follower.sees(bytes(300), at=SETTLE)
    assert follower.events == ["not_an_event_file"]


def test_on_disk_another_first_record_starts_over_at_once_even_if_the_place_matches(follower):
    follower.always_checks_head = True
    follower.sees(log(1, 2))
    follower.sees(header(1) + scalars(1, 3))
    assert (follower.steps, follower.events) == ([1, 2, 1, 2, 3], ["file_replaced"])


@pytest.mark.parametrize(
    "rewritten", [log(1, 2), header() + scalars(1, 6, writer=1)], ids=["shorter", "other"]
)
def test_the_same_first_record_starts_over_once_the_file_is_still(follower, rewritten):
    follower.sees(log(1, 5))
    assert follower.sees(rewritten[:-1], at=0) is Next.WAIT
    assert follower.sees(rewritten, at=SETTLE) is Next.WAIT  # It grew, so the time starts again.
    assert follower.events == []
    assert follower.sees(rewritten, at=2 * SETTLE) is Next.REST
    assert (follower.steps[5:7], follower.events) == ([1, 2], ["file_replaced"])


def test_an_emptied_file_keeps_its_cursor_however_long(follower):
    follower.sees(log(1, 5))
    assert follower.sees(b"", at=0) is follower.sees(header()[:20], at=100 * SETTLE) is Next.REST
    follower.sees(log(1, 6), at=200 * SETTLE)
    assert (follower.steps, follower.events) == ([1, 2, 3, 4, 5, 6], [])


def test_a_file_that_shrank_since_its_listing_proves_nothing(follower):
    follower.sees(log(1, 2))
    for at in (0, 10 * SETTLE):
        with pytest.raises(ShorterThanListed):
            follower.sees(header(), at, listed_size=len(log(1, 5)))
    assert (follower.cursor.offset, follower.events) == (len(log(1, 2)), [])


def test_no_read_is_larger_than_the_window_or_one_record(decoder):
    follower = Follower(decoder, window=1000, max_record=3000)
    graph, fitting = record(graph_def=bytes(20_000)), record(graph_def=bytes(2500))
    data = graph + scalars(1, 100) + fitting + graph + scalar(101)
    follower.sees(data[:10_000])
    follower.sees(data)
    assert (follower.steps, follower.events) == (list(range(1, 102)), ["record_too_large"] * 2)
    assert max(end - start for start, end in follower.reads) <= len(fitting)


@given(
    st.lists(st.sampled_from(["good", "good", "flipped", "zeros", "text"]), max_size=12),
    st.lists(st.integers(0, 600), max_size=5),
    st.integers(16, 200),
)
def test_every_intact_record_comes_once_however_the_file_is_cut(kinds, cuts, window):
    pieces = {
        "good": scalar,
        "flipped": lambda n: flipped(scalar(n)),
        "zeros": lambda n: bytes(7 * n + 1),
        "text": lambda n: b"oops\n",
    }
    data = header() + b"".join(pieces[kind](step) for step, kind in enumerate(kinds))
    follower = Follower(_core, window)
    for turn, size in enumerate([*sorted(cuts), *[len(data)] * 3]):
        follower.sees(data[:size], at=turn * SETTLE)
    assert follower.steps == [step for step, kind in enumerate(kinds) if kind == "good"]


def test_records_behind_a_cut_one_that_is_longer_than_the_window_are_read(decoder):
    follower = Follower(decoder, window=200)
    data = log(1, 2) + record(graph_def=bytes(5000))[:2000]
    assert follower.sees(data) is Next.REST
    for at in (0, SETTLE):
        follower.sees(data + log(3, 4, writer=1), at)
    assert (follower.steps, follower.events) == ([1, 2, 3, 4], ["damage_skipped"])


def test_a_cut_record_that_is_too_large_to_check_swallows_nothing(decoder):
    follower = Follower(decoder, window=200, max_record=1000)
    for at in (0, SETTLE):
        follower.sees(log(1, 2) + record(graph_def=bytes(2000))[:500] + scalars(3, 100), at)
    assert (follower.steps, follower.events) == (list(range(1, 101)), ["damage_skipped"])


def test_a_new_hole_next_to_old_damage_gets_its_own_time(follower):
    damaged = log(1, 2) + b"junk" * 5
    follower.sees(damaged, at=0)
    assert follower.sees(damaged + bytes(len(scalar(3))) + scalar(4), at=SETTLE) is Next.WAIT
    follower.sees(damaged + scalars(3, 4), at=2 * SETTLE)
    assert (follower.steps, follower.events) == ([1, 2, 3, 4], ["damage_skipped"])


def test_a_search_does_not_outlive_the_hole_that_it_was_for(decoder):
    follower = Follower(decoder, window=100)
    follower.sees(header() + bytes(len(scalars(1, 20))) + scalar(21), at=0)
    follower.doubt = follower.doubt._replace(search_from=600)  # It heals between two steps of the search.
    follower.sees(log(1, 4) + flipped(scalar(5)) + scalars(6, 21), at=SETTLE)
    assert follower.steps == [step for step in range(1, 22) if step != 5]


def test_new_bytes_in_a_bucket_cost_one_read_even_if_they_end_within_a_record(decoder):
    follower = Follower(decoder, always_checks_head=False)
    data = log(1, 9)
    sizes = [len(log(1, 2)) + 5, len(log(1, 4)) + 20, len(data)]
    assert {follower.sees(data[:size]) for size in sizes} == {Next.REST}
    assert follower.reads == list(zip([0, len(log(1, 2)) - 4, len(log(1, 4)) - 4], sizes, strict=True))


def test_a_skip_never_lands_in_an_object_that_was_replaced_between_two_reads(decoder):
    old, new = (header(writer) + b"junk" * 9 + scalars(1, 3, writer=writer) for writer in (0, 1))
    first = Tail(FileInfo("f", len(old), "1", 0), lambda start, end: old[start:end], decoder, 999, 999, False)
    cursor = first.step(Cursor(), None, set(), Clock(0, 0)).cursor
    versions = iter([old])
    racing = replace(first, read=lambda start, end: next(versions, new)[start:end])
    assert racing.step(cursor, None, set(), Clock(0, 0)).started_over
