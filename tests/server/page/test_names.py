"""Users' text, and how runs are told apart."""

from urllib.parse import urlencode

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
    expect(tab.row(run)).to_contain_text(f"{MARKUP}={MARKUP}")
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
    tab.page.get_by_label("Find runs").fill("validation")
    expect(tab.page.locator("#runs .source:visible")).to_have_text(["west"])
