"""A group is drawn as its mean, with a band for the spread."""

import math

from playwright.sync_api import expect

from tests.support.api import batch
from tests.support.browser import HIGH, LOW
from tests.support.setups import everywhere


@everywhere
def test_a_group_has_a_line_a_band_and_a_count_of_runs(api, visit):
    seeds = {"a": [2] * 11, "b": [4] * 11, "c": [6] * 6 + [math.nan] * 5}
    api.ingest(
        *(batch(range(11), values, run=run, labels={"team": "low"}) for run, values in seeds.items()),
        batch(range(11), [10] * 11, run="d", labels={"team": "high"}),
    )
    tab = visit(api, "by=team&smoothing=0")
    expect(tab.legend).to_have_count(2)
    low = tab.legend.all_text_contents().index("team=low")
    expect(tab.page.locator("#legend li").nth(low)).to_contain_text("3 runs")
    chart = tab.chart()
    chart.until_reads(0.2, ["team=low", "4", "± 2", "3 of 3", "2"], ["team=high", "10", "", "1 of 1", "2"])
    chart.until_reads(0.8, ["team=low", "3", "± 1.41", "2 of 3", "8"], ["team=high", "10", "", "1 of 1", "8"])

    # The scale reaches down to 3 - 1.41.
    def at(x, value):
        return x, LOW + (HIGH - LOW) * (value - 1.586) / (10 - 1.586)

    chart.until_ink(at(0.2, 4), at(0.8, 3), (0.8, 1), absent=[at(0.2, 5), at(0.55, 3.5)], color=low)
    chart.until_ink(at(0.2, 2.2), at(0.2, 5.8), absent=[at(0.2, 6.6), at(0.8, 5)], color=low, faint=True)
    expect(chart.note).to_contain_text("not in the mean")
    expect(tab.control("Time")).to_be_disabled()
    assert sorted({row["run"] for row in chart.download()[1]}) == ["a", "b", "c", "d"]


def test_a_long_group_is_read_step_by_step_and_has_detail_on_a_log_scale(api, visit):
    values = [1.0] * 8001
    values[3], values[5] = 3, 2
    api.ingest(*(batch(range(8001), values, run=run, labels={"team": "x"}) for run in "ab"))
    chart = visit(api, "by=team&smoothing=0&logx=true").chart()
    chart.until_ink((math.log(2 * 3, 16_000), HIGH), (math.log(2 * 5, 16_000), 0.5))
    assert [row[4] for row in chart.read_by_keys("End", "ArrowLeft", "ArrowLeft")] == [
        "8,000",
        "7,999",
        "7,998",
    ]
