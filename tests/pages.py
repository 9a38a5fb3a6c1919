"""What every page of a report must meet, at any width."""

import io
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
AXE = Path(__file__).parents[1] / "build/node_modules/axe-core/axe.min.js"
# Axe leaves text on a translucent shade undecided, so this lays each colour over those beneath it.
LEAST_CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const over = ([r, g, b, alpha = 1], under) => [r, g, b].map((value, n) => alpha * value + (1 - alpha) * under[n]);
  const behind = (one) =>
    (one ? over(parts(getComputedStyle(one).backgroundColor), behind(one.parentElement)) : [255, 255, 255]);
  const linear = (value) => (value <= 10.31 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const hasText = (one) => [...one.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const written = [...document.body.querySelectorAll("*")].filter((one) => hasText(one) && one.checkVisibility());
  return Math.min(...written.map((one) => {
    const ground = behind(one), both = [light(over(parts(getComputedStyle(one).color), ground)), light(ground)];
    return Math.max(...both) / Math.min(...both);
  }));
}"""


def opened(page, path, size=DESK, **asked):
    page.set_viewport_size(size)
    page.goto(f"{path.as_uri()}?{urlencode(asked)}" if asked else path.as_uri())
    expect(page.locator("#shown:empty, .example:empty")).to_have_count(0)


def choose(page, menu, **option):
    """The example is drawn anew, in new elements."""
    page.evaluate("document.querySelector('#shown h2')?.classList.add('old')")
    page.select_option(menu, **option)
    expect(page.locator("#shown h2:not(.old)")).to_be_visible()


def values(page, menu):
    return page.locator(f"{menu} option").evaluate_all("options => options.map(option => option.value)")


def cells_of(page, table, heading):
    """In the rows that the filters leave."""
    place = page.locator(f"#{table} thead th").all_text_contents().index(heading)
    return page.locator(f"#{table} tbody tr:not([hidden], .group) > :nth-child({place + 1})").all_text_contents()


def printed(page):
    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages]


def serious_faults(page):
    if not AXE.exists():
        pytest.skip("needs axe-core: make axe")
    # Rows are alike, and axe takes minutes over thousands.
    page.evaluate("document.querySelectorAll('.exhibit tbody tr:nth-child(n + 9)').forEach(row => row.remove())")
    page.evaluate("document.querySelectorAll('details').forEach(one => { one.open = true })")
    page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
    return [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]


def assert_usable(page, path):
    for size in (DESK, PHONE):
        opened(page, path, size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], path.name
        edges = page.locator("select:visible, .filters button, .pane button").evaluate_all(
            "all => all.map(one => one.getBoundingClientRect().right)"
        )
        assert max(edges, default=0) <= size["width"], path.name
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert serious_faults(page) == [], path.name
        assert page.evaluate(LEAST_CONTRAST) >= 4.5, path.name
