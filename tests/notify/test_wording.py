import re
from html.parser import HTMLParser

import markdown
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tbwatch.notify.messages import message_of
from tbwatch.verdict import EVENTS
from tests.notify.notices import notice


def text(*notices):
    return message_of(notices)["text"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"labels": {"team": "vision", "job": "42"}},
            "🚨 Failed: seed-1 in /runs on gpu-7, at step 1,200. Its command exited with status 1. "
            "(team=vision, job=42)",
        ),
        (
            {"event": "nonfinite", "detail": "train/loss is NaN at step 1,200, after 0.42."},
            "🚨 NaN or inf: seed-1 in /runs on gpu-7. train/loss is NaN at step 1,200, after 0.42.",
        ),
        (
            {"event": "diverged", "step": 1, "detail": "It was low at step 1,200."},
            "Diverged: seed-1 in /runs on gpu-7, at step 1. It was low at step 1,200.",
        ),
        (
            {"event": "finished", "run": ".", "source": "gpu-7:/runs/a", "step": 0, "detail": "It said so."},
            "Finished: /runs/a on gpu-7, at step 0. It said so.",
        ),
        (
            {"event": "silent", "source": "s3://b/runs", "host": "", "step": None, "detail": "No more."},
            "Stopped writing: seed-1 in s3://b/runs. No more.",
        ),
    ],
)
def test_a_message_says_each_thing_once(fields, expected):
    assert text(notice(**fields)) == expected


def test_only_the_critical_events_stand_out():
    assert {each for each in EVENTS if "🚨" in text(notice(event=each))} == {"failed", "stalled", "nonfinite"}


@pytest.mark.parametrize(
    "name",
    [
        "lr_0.01/seed-1", "exp[3]", "run (copy)", "lr=1e-3,bs=32", "Dec31_10-07-01_node.local", "_old/v#2",
        "metrics/mAP@0.5", "recall@10", "R&D", "2*lr", "实验/größe", "12:30:00", "a|b", "~/x", "C:\\runs",
    ],
)  # fmt: skip
def test_an_ordinary_name_is_unchanged(name):
    assert f": {name} in /runs on" in text(notice(name))


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def assert_is_plain(said):
    """By a Markdown renderer, and by where Slack and Mattermost look for mentions and links."""
    rendered = Tags(markdown.markdown(said))
    assert rendered.tags == {"p"}
    assert not re.search(r"[<>]|@[a-z]|(?<![a-z\d])[@#~][a-z]|https?://|www\.|mailto:", rendered.text, re.I)
    assert said.replace("\n• ", "").replace("\nAnd ", "").isprintable()


MARKUP = [
    "<!channel>", "<@U1>", "@channel", "@here", "@all", "@everyone", "a.@user", "&#64;all", "&commat;all",
    "[a](b)", "![a](b)", "<https://a.example|b>", "https://a.example", "_www.a.example_", "mailto:a",
    "#general", "~town-square", "**a**", "`a`", "__a__", "<b>", "a\n# b",
    "a\r\x1b[2J\0", "\u202egnp.exe", "\u2066\udcff",
]  # fmt: skip


@pytest.mark.parametrize("markup", MARKUP, ids=ascii)
def test_users_text_stays_text_wherever_it_stands(markup):
    for field in ("run", "source", "host", "detail", "labels"):
        each = notice(**{field: {markup: markup} if field == "labels" else markup})
        assert_is_plain(text(each))
        assert_is_plain(text(each, notice("other")))
    message = message_of([notice(markup, source=markup, labels={markup: markup})])
    assert (message["run"], message["source"], message["labels"]) == (markup, markup, {markup: markup})


@settings(max_examples=60)
@given(
    st.lists(
        st.lists(st.sampled_from([*"<>@&;#[]()*_`~\\!:/. a1", "all", "http"])).map("".join),
        min_size=3,
        max_size=3,
    )
)
def test_markup_cannot_be_put_together_from_several_names(names):
    assert_is_plain(text(notice(names[0], detail=names[1], labels={"k": names[2]})))


def test_huge_names_are_cut_in_the_middle_and_fit_a_chat():
    huge = "start" + "x" * 100_000 + "end"
    labels = {f"{n}{huge}": huge for n in range(30)}
    notices = [notice(f"{huge}{n}", source=huge, host=huge, detail=huge, labels=labels) for n in range(9)]
    assert re.match(r"🚨 Failed: startx+…x+end0 in startx+…x+end on startx+…x+end, at", text(notices[0]))
    assert len(text(notices[0])) <= 2000
    assert len(text(*notices)) <= 2000


def test_a_digest_counts_all_and_names_the_gravest():
    done = [notice(f"r{n}", "finished", detail="Done.", labels={"team": "a"}) for n in range(1200)]
    stalled = notice("late", "stalled", step=7, detail="Quiet.", labels={"team": "a", "gpu": "3"})
    message = message_of([*done, stalled, stalled])
    assert message.pop("text").split("\n") == [
        "🚨 Runs: 1 stalled, 1,200 finished. (team=a)",
        "• Stalled: late in /runs on gpu-7, at step 7. Quiet. (gpu=3)",
        *(f"• Finished: r{n} in /runs on gpu-7, at step 1,200. Done." for n in range(4)),
        "And 1,196 more.",
    ]
    assert message.pop("id") == message_of([stalled, *reversed(done)])["id"] != message_of(done)["id"]
    assert [each["id"] for each in message.pop("notices")] == [each.id for each in [stalled, *done[:99]]]
    shared = {"source": "/runs", "run": None, "labels": {"team": "a"}, "step": None}
    assert message == {"event": "stalled", "count": 1201, **shared}
