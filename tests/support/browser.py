"""The page in a headless browser, seen as a user sees it."""

import csv
import json
import re

from playwright.sync_api import expect

from tests.support.process import TIMEOUT, wait_until

LOW, HIGH = 0.07, 0.93  # Where a chart has its lowest and its highest value.
MARKUP = '<img src=x onerror="alert(1)">'
expect.set_options(timeout=1000 * TIMEOUT)

_INK = """(card, [color, opacity]) => {
    const canvas = card.querySelector("canvas");
    if (!canvas) return "[]";
    const [wanted, grid] = [`--run-${color}`, "--grid"].map((variable) => {
        const probe = new OffscreenCanvas(1, 1).getContext("2d");
        probe.fillStyle = getComputedStyle(card).getPropertyValue(variable);
        probe.fillRect(0, 0, 1, 1);
        return [...probe.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    });
    const contrasts = wanted.map((level, j) => Math.abs(level - grid[j]));
    const best = contrasts.indexOf(Math.max(...contrasts));
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
    const outer = canvas.getBoundingClientRect();
    const plot = card.querySelector(".u-over").getBoundingClientRect();
    const found = [];
    for (let i = 0; i < data.length / 4; i++) {
        if (data[4 * i + 3] <= opacity) continue;
        // On a line of the grid, the two colors mix.
        const isOpaque = data[4 * i + 3] === 255;
        const share = isOpaque ? (data[4 * i + best] - grid[best]) / (wanted[best] - grid[best]) : 1;
        const hasColor = (level, j) => Math.abs(data[4 * i + j] - grid[j] - share * (level - grid[j])) < 12;
        if (255 * share > opacity && share < 1.1 && wanted.every(hasColor)) {
            const [x, y] = [outer.left + (i % canvas.width), outer.top + i / canvas.width];
            found.push([(x - plot.left) / plot.width, (plot.bottom - y) / plot.height]);
        }
    }
    return JSON.stringify(found);
}"""


class Tab:
    """Keeps the address of each request, and each error, which includes breaches of the content policy."""

    def __init__(self, page, url, downloads=None):
        self.page, self.url, self._downloads = page, url, downloads
        self.requests, self.errors = [], []
        page.set_default_timeout(1000 * TIMEOUT)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.names = page.locator("#runs .name")
        self.legend = page.locator("#legend .name")
        self.titles = page.locator(".card h2")
        self.notice = page.locator("#notice")

    def follow(self, link):
        """`goto` may wait for ever in Firefox, if the page changes its address at that moment."""
        self.page.evaluate("link => { location.hash = link; }", link)

    def control(self, name, role="radio"):
        return self.page.get_by_role(role, name=re.compile(f"^{name}"))

    def row(self, name):
        return self.page.locator("#runs tbody tr").filter(has=self.page.get_by_text(name, exact=True))

    def chart(self, tag="loss"):
        title = self.page.get_by_role("heading", name=tag, exact=True)
        return Chart(self.page, self.page.locator(".card").filter(has=title), self._downloads)

    def set_hidden(self, is_hidden):
        """A headless tab is never hidden by itself."""
        self.page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", { value, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            is_hidden,
        )

    def poll(self):
        """A tab that comes into view asks at once, which spares the test the pause between polls."""
        self.set_hidden(False)

    def asked(self, route):
        self.page.evaluate("0")  # Takes in the events so far.
        return [url for url in self.requests if f"/api/v1/{route}?" in url]


class Chart:
    """Places are fractions of the plot, from its bottom left corner."""

    def __init__(self, page, card, downloads):
        self._page, self.card, self._downloads = page, card, downloads
        self.note = card.locator(".note:not(.hidden-points, .incidents)").first
        self._is_in_firefox = page.context.browser.browser_type.name == "firefox"
        self.area = card.locator(".plot")
        self.incidents = card.locator(".incidents li:visible")
        self.hidden = card.locator(".hidden-points")

    def ink(self, color=0, faint=False):
        """The places of the pixels that have a run's full color, or with `faint` also its raw line's."""
        return json.loads(self.card.evaluate(_INK, [color, 25 if faint else 165]))

    def until_ink(self, *places, color=0, absent=(), faint=False):
        def has(ink, x, y):
            return any(abs(x - ink_x) < 0.015 and abs(y - ink_y) < 0.03 for ink_x, ink_y in ink)

        def is_drawn():
            ink = self.ink(color, faint)
            return ink and all(has(ink, *at) for at in places) and not any(has(ink, *at) for at in absent)

        wait_until(is_drawn, lambda: f"Drawn: {sorted(self.ink(color, faint))[::50]}")

    def point_at(self, x, y=0.5):
        box = wait_until(self.card.locator(".u-over").bounding_box)
        across = min(max(x * box["width"], 2), box["width"] - 2)
        self._page.mouse.move(box["x"] + across, box["y"] + (1 - y) * box["height"])

    def readout(self, only=""):
        return self.card.locator(f".readout:visible tr:has(td){only}").evaluate_all(
            "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        )

    def until_reads(self, x, *rows, y=0.5):
        """Hovers until the readout's rows, in any order, start with these cells."""

        def reads():
            self.point_at(x, y)
            found = self.readout()
            return sorted(row[: len(rows[0])] for row in found) == sorted(rows)

        wait_until(reads, lambda: f"It reads {self.readout()}")

    def read_by_keys(self, *keys):
        """The readout's marked or only row after each key."""
        rows = []
        for key in keys:
            self.area.press(key)
            expect(self.area).not_to_have_attribute("aria-busy", "true")
            rows += self.readout("[aria-current]") or self.readout()[:1]
        return rows

    def steps_by_keys(self, keys):
        """With no smoothing, the step is the third cell."""
        return [int(row[2].replace(",", "")) for row in self.read_by_keys(*keys.split())]

    def until_keys_read(self, keys, steps):
        wait_until(lambda: self.steps_by_keys(keys) == steps, lambda: f"It reads {self.steps_by_keys(keys)}")

    def drag(self, start, end):
        self.point_at(start)
        self._page.mouse.down()
        self.point_at((start + end) / 2)
        self.point_at(end)
        self._page.mouse.up()

    def double_click(self):
        if self._is_in_firefox:  # There, Playwright's is two single clicks.
            self.area.dispatch_event("dblclick")
        else:
            self.area.dblclick()

    def until_shown(self, *, colors=1):
        self.card.scroll_into_view_if_needed()
        self.until_ink(color=colors - 1)

    def pixel(self, x, y=0.5):
        box = wait_until(self.card.locator(".u-over").bounding_box)
        return {"x": box["x"] + x * box["width"], "y": box["y"] + (1 - y) * box["height"]}

    def download(self):
        """The file's name, and its rows."""
        button = self.card.get_by_role("button", name="CSV")
        if self._is_in_firefox:  # Playwright hears of no download there.
            button.click()
            [path] = wait_until(self._saved)
            name = path.name
        else:
            with self._page.expect_download() as download:
                button.click()
            name, path = download.value.suggested_filename, download.value.path()
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        path.unlink()
        return name, rows

    def _saved(self):
        """An empty file holds the name until the download is whole."""
        self._page.evaluate("0")  # Lets the test's routes answer.
        return [path for path in self._downloads.glob("*.csv") if path.stat().st_size]
