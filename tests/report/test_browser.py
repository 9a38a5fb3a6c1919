"""The report in a real browser, opened from disk."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.helpers import some
from tests.report.conftest import MARKUP


def options(page, select):
    expect(page.locator(f"{select} option").first).to_be_attached(timeout=60_000)
    return page.locator(f"{select} option").all_text_contents()


@pytest.mark.parametrize("mode", [None, "--aggregate"])
def test_every_page_opens_and_fits_a_phone(private, page, mode):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((private[2][mode] / "index.html").as_uri())
    page.locator(".answers a").first.click()
    expect(page.locator("tr:target")).to_contain_text("faithful")
    images = 0
    for title in some(page.locator("nav a").all_text_contents()):
        page.locator("nav").get_by_text(title).click()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, title
        assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.src.endsWith('.svg'))")
        images += page.evaluate("document.images.length")
    assert images


def test_the_filters_lead_to_a_note_with_its_stored_predictions(private, page):
    out, _, reports = private
    rows = pd.read_parquet(out / "instances").query("task == 'ward' and attention == 'dot'")
    page.goto((reports[None] / "attention.html").as_uri())
    page.locator("tr", has_text="ward").filter(has_text="dot attention").get_by_text("Browse").first.click()
    expect(page.locator("#model")).to_have_value(rows["config_id"].iloc[0])
    everything = options(page, "#note")
    page.select_option("#outcome", "True positive")
    assert 0 < len(options(page, "#note")) < len(everything)
    page.select_option("#note", index=len(options(page, "#note")) - 1)
    row = rows.iloc[int(page.input_value("#note"))]
    predictions = [f"{row[f'{kind}predictions'][0]:.3f}" for kind in ("", "adversary_", "logodds_")]
    assert page.locator("#predictions td").all_text_contents() == ["sick", "yes", *predictions]
    assert page.locator("#left .note span").count() == row["tokens"]
    shades = set()
    for view in options(page, "#right"):
        page.select_option("#right select", label=view)
        shades.add(page.inner_html("#right .note"))
    assert len(shades) == 6
    page.select_option("#task", label=MARKUP)
    expect(page.locator("#outcome")).to_contain_text("Some labels wrong")


def test_show_text_gives_a_very_long_note_exactly_and_as_text(private, page):
    _, rows, reports = private
    page.goto((reports["--show-text"] / "patients.html").as_uri())
    page.select_option("#note", label=next(name for name in options(page, "#note") if "Longest" in name))
    assert page.locator("#left .note span").count() > 19_960
    assert page.text_content("#left .note") == rows[2]["text"]
    before = page.inner_html("#left .note").index("found")
    page.locator("#left button").click()
    assert page.inner_html("#left .note").index("found") != before
    assert page.locator(".note img").count() == 0
