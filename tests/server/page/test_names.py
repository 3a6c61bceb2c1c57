"""Users' text, and how runs are told apart."""

from itertools import product
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import MARKUP


def test_names_stay_text_in_the_page_the_link_and_the_csv(api, visit):
    run = f"={MARKUP}&run=#%2F+"
    tags = {"": "(empty)", "__proto__": "__proto__", MARKUP: MARKUP, "a\0b": r"a\u0000b", "=1+1": "=1+1"}
    tags["x" * 3000] = f"{'x' * 100}…{'x' * 100}"
    api.ingest(
        *(batch([1], run=run, tag=tag, start=i, labels={MARKUP: MARKUP}) for i, tag in enumerate(tags))
    )
    tab = visit(api, viewport={"width": 1400, "height": 1200})
    expect(tab.legend).to_have_text([run])
    tab.page.reload()
    expect(tab.names).to_have_text([run])
    expect(tab.row(run).get_by_title(MARKUP, exact=True)).to_have_count(1)
    expect(tab.control(MARKUP[:10], "button")).to_be_visible()
    for title in tags.values():
        tab.chart(title).until_reads(0.5, [run, "0.5"])
    expect(tab.page.locator("img:not(h1 img)")).to_have_count(0)
    assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    name, [row] = tab.chart("=1+1").download()
    assert (name, row["run"], row["tag"]) == ("_1_1.csv", f"'{run}", "'=1+1")


def test_the_legend_tells_apart_sources_that_lie_in_one_directory(api, visit):
    names = [f"Dec29_17-0{minute}-23_gpu-node-17" for minute in (1, 2)]
    runs = [(f"host:/home/vision/experiments/{name}", run) for name in names for run in (".", "train")]
    api.ingest(*(batch([1], [1], source=source, run=run) for source, run in runs))
    tab = visit(api, urlencode([pair for s, r in runs for pair in (("source", s), ("run", r))]))
    expected = [text for name in names for text in (name, f"train · {name}")]
    expect(tab.page.locator("#legend .name")).to_have_text(expected)


def test_sources_are_shown_where_there_are_several(api, visit):
    runs = [("east", "."), ("east", "train"), ("west", "validation")]
    api.ingest(*(batch([1], [i + 1], source=source, run=run) for i, (source, run) in enumerate(runs)))
    tab = visit(api, urlencode([pair for s, r in runs for pair in (("source", s), ("run", r))]))
    expect(tab.names).to_have_text(["east", "train", "validation"])
    expect(tab.page.locator("#runs .source:visible")).to_have_text(["east", "west"])
    tab.chart().until_reads(0.5, ["east", "1"], ["train · east", "2"], ["validation · west", "3"])
    tab.control("Remove validation · west", "button").click()
    expect(tab.legend).to_have_text(["east", "train"])
    tab.page.get_by_label("Filter runs").fill("validation")
    expect(tab.names).to_have_text(["validation"])
    expect(tab.page.locator("#runs .source:visible")).to_have_text(["west"])


@pytest.mark.parametrize("width", [1400, 360])
def test_a_sweep_of_long_names_is_labelled_by_what_differs(api, visit, width):
    settings = product([0.01, 0.003, 0.001, 0.0003, "1e-05"], [0, 0.1], range(3))
    own = [f"lr={lr}_wd={wd}_seed={seed}" for lr, wd, seed in settings]
    whole = "llama3-8b-sft/openhermes_bs128_warmup500_{}/lightning_logs/version_0"
    api.ingest(*(batch([1], run=whole.format(each)) for each in own))
    tab = visit(api, "top=all", viewport={"width": width, "height": 740})
    for labels in (tab.names, tab.legend):
        expect(labels).to_have_count(30)
        assert sorted(labels.all_text_contents()) == sorted(own)
    is_whole = (
        "name => name.getBoundingClientRect().right <= name.closest('th').getBoundingClientRect().right"
    )
    assert tab.names.evaluate_all(f"names => names.every({is_whole})")
    expect(tab.page.locator("#summary")).to_contain_text(whole.format("*"))
    assert tab.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_labels_differ_however_names_do(api, visit):
    long = "some/rather/long/and/widely/shared/directory/of/runs"
    cases = [
        ([f"{long}/version_{n}" for n in (1, 10)], ["version_1", "version_10"]),
        ([f"{long}/a", f"{long}/a/train"], ["a", "train"]),
        ([f"a/{long}/seed_1", f"b/{long}/seed_2"], ["a…seed_1", "b…seed_2"]),
        (
            [f"{sweep}/{long}/{n}" for sweep in ("bert", "gpt") for n in (1, 2)] + ["baseline"],
            ["bert…1", "bert…2", "gpt…1", "gpt…2", "baseline"],
        ),
        (
            mixed := ["env_BipedalWalker-v3_number_3_seed_0", "env_BipedalWalker-v3_number_5_seed_0", "b"],
            mixed,
        ),
        ([f"{long}/a_b", f"{long}/b_a"], None),
        ([f"{long}/a-b", f"{long}/a_b"], None),
        ([f"{'x' * 500}{letter}{'x' * 500}" for letter in "ab"], None),
        (["a\0", r"a\u0000"], None),
    ]
    tab = visit(api)
    for names, wanted in cases:
        runs = [{"source": "logs", "run": name} for name in names]
        labels = tab.page.evaluate("async runs => (await import('./page/labels.js')).labelsOf(runs)", runs)
        assert len(set(labels)) == len(names)
        assert labels == wanted if wanted else max(map(len, labels)) < 60
