"""The report's tables and its first page, in a real browser: on a desk, on a phone and on paper."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.helpers import some
from tests.pages import DESK, LEAST_CONTRAST, PHONE, assert_usable, opened, serious_faults
from tests.report.conftest import LABELS

EVIDENCE = "#verdicts ~ .scroll"


def column(page, heading):
    place = page.locator(f"{EVIDENCE} thead th").all_text_contents().index(heading)
    return page.locator(f"{EVIDENCE} tbody tr:not([hidden]) > :nth-child({place + 1})").all_text_contents()


def test_every_page_fits_can_be_read_and_has_no_serious_fault(wide, page):
    for path in some(wide[1].glob("*.html")):
        assert_usable(page, path)


def test_the_checks_of_a_page_can_fail(wide, page):
    opened(page, wide[1] / "index.html")
    page.locator(".note .real").first.evaluate("word => { word.style.color = '#999' }")
    page.locator("img").first.evaluate("image => image.removeAttribute('alt')")
    assert page.evaluate(LEAST_CONTRAST) < 4.5
    assert "image-alt" in dict(serious_faults(page))


def test_a_rows_name_stays_in_view_on_a_phone(wide, page):
    opened(page, wide[1] / "verdicts.html", PHONE)
    assert page.locator(EVIDENCE).evaluate("box => { box.scrollLeft = 9999; return box.scrollLeft }") > 100
    name = page.locator(f"{EVIDENCE} tbody th").first
    box = name.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] < PHONE["width"] / 2
    assert re.fullmatch(r"\w+ · Projection, .* · (diagnosis\w+|the outcome) · \w+", name.inner_text())


def test_one_labels_verdicts_can_be_found_and_sorted_with_few_tab_stops(wide, page):
    stored = pd.read_parquet(wide[0] / "verdicts")
    opened(page, wide[1] / "verdicts.html")
    assert len(column(page, "Label")) == len(stored) > 300
    assert page.locator("main").locator("a, button, select, [tabindex]").count() < 60
    assert page.locator(EVIDENCE).evaluate("box => box.scrollWidth <= box.clientWidth")  # so no reason is clipped
    page.get_by_role("combobox", name="Label").select_option(LABELS[1])
    assert column(page, "Label") == [LABELS[1]] * 12
    expect(page.get_by_role("status")).to_have_text(f"The filters leave 12 of the {len(stored)} rows.")
    wanted = sorted(stored.query("label == @LABELS[1]")["estimate"].dropna())
    for order in (wanted, wanted[::-1]):
        page.get_by_role("button", name="Estimate").click()
        found = [float(cell.split()[0]) for cell in column(page, "Estimate")[: len(some(order))]]
        assert found == pytest.approx(order, abs=1e-3)


def test_every_verdict_is_printed(wide, page):
    opened(page, wide[1] / "verdicts.html")
    printed = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    overview, evidence = printed.split("The evidence for each answer")
    assert {"Faithful", "Plausible"} <= set(overview.split())
    answers = re.findall(
        r"\b(?:helps|matters|stable|faithful|unique|plausible)\s+(?:yes|no|undecided|mixed|too|at)", evidence
    )
    assert len(answers) == len(pd.read_parquet(wide[0] / "verdicts"))
    assert "Reason" in evidence.split()


def test_subgroups_say_which_counts_are_of_patients_and_which_of_notes(wide, page):
    rows = pd.read_parquet(wide[0] / "instances").query("task == 'ward' and encoder == 'bow'")
    rows = rows[(rows["doc_id"].astype(int) - 1) // 2 % 2 == 1]
    positives = int(np.stack(rows["labels"]).sum())
    opened(page, wide[1] / "comparisons.html")
    table = page.locator("#subgroups ~ .scroll").first
    cells = table.locator("tr", has_text="old: 1").first.locator("th, td").all_text_contents()
    shown = dict(zip(table.locator("thead th").all_text_contents(), cells, strict=True))
    counts = [int(shown[name]) for name in ("Patients", "Positive notes", "Negative notes")]
    assert counts == [rows["group_id"].nunique(), positives, len(rows) - positives]
    assert counts[0] < len(rows)


def test_pages_speak_plainly_and_mark_the_best_model_wherever_it_is(wide, page):
    trials = pd.read_parquet(wide[0] / "trials").query("task == 'ward' and encoder != 'bow'")
    best = trials.groupby("attention")["validation_roc_auc"].mean().idxmax().replace("labelwise", "label-wise")
    everything = ""
    for path in wide[1].glob("*.html"):
        opened(page, path)
        if path.stem == "patients":
            page.select_option("#task", label="ward")
            expect(page.locator("#predictions td").first).to_have_text("the outcome")
        everything += (text := page.inner_text("body"))
        assert not re.search(r"`|\tlabel\t|for label\b|LR \+|\bbow\b|Later tests", text), path.name
        assert path.stem == "methods" or not re.search(r"[Pp]aper [AB]\b", text), path.name
        for model in re.findall(r"^ward\t(Projection[^\t]*)", text, re.MULTILINE):
            assert model.endswith("★") == (best in model), path.name
    assert "A “threshold” of" in everything
    assert f"ward\tProjection, {best} attention ★" in everything


def test_the_first_screen_has_each_decision_with_a_note_a_plot_and_the_difference(wide, page):
    out, report, printed = wide
    opened(page, report / "index.html")
    for part in (".headline", ".score", "#why1 img", "#why1 .note"):
        assert max(some(box.bounding_box()["y"] for box in page.locator(part).all())) < DESK["height"], part
    card = page.locator(".decision", has_text="ward")
    differences = pd.read_csv(report / "tables/paired_differences.csv").query(
        "task == 'ward' and against == 'Regression'"
    )
    config = re.search(r"#(\w+)-faithful", page.locator("#why2 .answers a").first.get_attribute("href"))[1]
    gain = differences.set_index("config_id")["difference"][config]
    assert float(re.search(r"difference is (\S+)", card.inner_text())[1]) == pytest.approx(gain, abs=6e-4)
    board = pd.read_parquet(out / "leaderboard").query("config_id == @config and seed == 0 and judged")
    assert board["recommendation"].iloc[0] in card.locator(".headline").inner_text()
    shares = re.findall(r"at (\S+) \(", page.locator("#why2 img").get_attribute("alt"))
    deciding = board["share"].where(board["answer"] == "yes", board[["share", "replacement_share"]].min(axis=1))
    assert sorted(map(float, shares)) == pytest.approx(sorted(deciding.groupby(board["method"]).min()), abs=6e-3)
    assert "septic" in page.locator("#why2 .note").last.inner_text().split()
    for sentence in page.locator(".decision p:not(.score), .evidence ul:not(.answers) li").all_inner_texts():
        assert sentence.removesuffix(" Why").removesuffix(" Evidence") in printed
    assert max(len(line) for line in printed.lines[:-1]) <= 100
    page.locator("#why2 figcaption a").first.click()
    expect(page.locator("#model")).to_have_value(config)


def test_an_aggregate_figure_says_that_it_leaves_bins_out_and_rounds_its_counts(private, page):
    reports = private[2]
    opened(page, reports["--aggregate"] / "attention.html", PHONE)
    assert serious_faults(page) == []
    expect(page.locator("#figure1_permutation_dot + p")).to_contain_text("Bins with under 11 patients are left out")
    for name in ("figure1_permutation_additive", "figure2_adversary_additive"):
        totals = {}
        for mode in (None, "--aggregate"):
            page.goto((reports[mode] / f"figures/{name}.svg").as_uri())
            texts = re.findall("<!-- (.*) -->", page.content())
            totals[mode] = [int(text) for text in texts if re.fullmatch(r"[1-9]\d*", text) and text != "1"]  # a tick
        for exact, given in zip(
            some(total for total in totals[None] if total >= 11), totals["--aggregate"], strict=True
        ):
            assert given % 10 == 0
            assert given <= exact + 9
