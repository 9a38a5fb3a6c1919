"""The report's tables and its first page, in a real browser: on a desk, on a phone and on paper."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import raysweep
from raysweep.audit.methods import METHODS, method_name
from tests.helpers import some
from tests.pages import DESK, LEAST_CONTRAST, PHONE, assert_usable, cells_of, opened, printed, serious_faults
from tests.report.conftest import LABELS

EVIDENCE = "#verdicts .scroll"


def test_every_page_fits_can_be_read_and_has_no_serious_fault(wide, page):
    for path in some(wide[1].glob("*.html")):
        assert_usable(page, path)


def test_the_checks_of_a_page_can_fail(wide, page):
    opened(page, wide[1] / "index.html")
    page.locator(".note span:not(:has(s))").first.evaluate("word => { word.style.color = '#999' }")
    assert page.evaluate(LEAST_CONTRAST) < 4.5
    opened(page, wide[1] / "evidence.html")
    page.locator("img").first.evaluate("image => image.removeAttribute('alt')")
    assert "image-alt" in dict(serious_faults(page))


def test_a_rows_name_stays_in_view_on_a_phone(wide, page):
    opened(page, wide[1] / "evidence.html", PHONE)
    assert page.locator(EVIDENCE).evaluate("box => { box.scrollLeft = 9999; return box.scrollLeft }") > 100
    name = page.locator(f"{EVIDENCE} tbody th").first
    box = name.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] < PHONE["width"] / 2
    assert re.fullmatch(r"\w+ · Projection, .* · (diagnosis\w+|the outcome) · \w+", name.inner_text())


def test_one_labels_verdicts_can_be_found_and_sorted_with_few_tab_stops(wide, page):
    stored = pd.read_parquet(wide[0] / "verdicts")
    opened(page, wide[1] / "evidence.html")
    table = page.locator("#verdicts")
    assert len(cells_of(page, "verdicts", "Label")) == len(stored) > 300
    assert table.locator("a, button, select, [tabindex]").count() < 30
    assert page.locator(EVIDENCE).evaluate("box => box.scrollWidth <= box.clientWidth")  # so no reason is clipped
    table.get_by_role("combobox", name="Label").select_option(LABELS[1])
    assert cells_of(page, "verdicts", "Label") == [LABELS[1]] * 12
    expect(table.get_by_role("status")).to_have_text(f"The filters leave 12 of the {len(stored)} rows.")
    wanted = sorted(stored.query("label == @LABELS[1]")["estimate"].dropna())
    for order in (wanted, wanted[::-1]):
        table.get_by_role("button", name="Estimate").click()
        found = [float(cell.split()[0]) for cell in cells_of(page, "verdicts", "Estimate")[: len(some(order))]]
        assert found == pytest.approx(order, abs=1e-3)


def test_the_filter_of_methods_keeps_the_advised_rows_and_outlives_going_back(wide, page):
    stored = pd.read_parquet(wide[0] / "leaderboard").query("method == 'contribution'")
    assert set(stored["recommended"]) == {True, False}
    opened(page, wide[1] / "evidence.html")
    page.locator("#leaderboard").get_by_role("combobox", name="Method").select_option("contribution")
    page.get_by_role("link", name="Study").click()
    page.wait_for_url("**/study.html")
    for move in (page.go_back, page.reload):
        move()
        expect(page.locator("#leaderboard").get_by_role("status")).to_contain_text("The filters leave")
        assert cells_of(page, "leaderboard", "Method") == ["contribution"] * len(stored)


def test_every_verdict_is_printed(wide, page):
    opened(page, wide[1] / "evidence.html")
    overview, evidence = " ".join(printed(page)).split("The evidence for each answer")
    assert {"Faithful", "Plausible"} <= set(overview.split())
    assert evidence.count("Margin") > 5  # on every sheet
    answers = re.findall(
        r"\b(?:helps|matters|stable|faithful|unique|plausible)\s+(?:yes|no|undecided|mixed|too|at)", evidence
    )
    assert len(answers) == len(pd.read_parquet(wide[0] / "verdicts"))
    assert "Reason" in evidence.split()


def test_subgroups_say_which_counts_are_of_patients_and_which_of_notes(wide, page):
    rows = pd.read_parquet(wide[0] / "instances").query("task == 'ward' and encoder == 'bow'")
    rows = rows[(rows["doc_id"].astype(int) - 1) // 2 % 2 == 1]
    positives = int(np.stack(rows["labels"]).sum())
    opened(page, wide[1] / "study.html")
    table = page.locator("#subgroups")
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
        everything += (text := page.inner_text("body"))
        assert not re.search(r"`|\tlabel\t|for label\b|LR \+|\bbow\b|[Pp]aper [AB]\b", text), path.name
        assert not {*text.split()} & {name for name in METHODS if name not in method_name(name) and len(name) > 5}
        for model in re.findall(r"^ward(?:\t| · )(Projection[^\t\n]*)", text, re.MULTILINE):
            assert ("★" in model) == (best in model and "at test" not in model), path.name
    assert "A “threshold” of" in everything
    assert f"ward · Projection, {best} attention ★" in everything


def test_the_papers_page_says_why_deleting_may_differ_from_the_leaderboard(wide, page):
    opened(page, wide[1] / "papers.html")
    expect(page.locator("#deleting .answer + .aside")).to_contain_text("ranks by size and pools the predicted classes")


def test_each_of_many_labels_has_its_own_score_and_its_own_words(boxed, page):
    results = raysweep.open_results(boxed / "words")
    labels = results.manifest.tasks[results.trials["task"].item()].labels
    opened(page, boxed / "words/report/index.html")
    head, *rows = (row.split("\t") for row in page.locator(".decision tr").all_inner_texts())
    assert (head[:3], [row[:3] for row in rows]) == (
        ["Label", "ROC AUC", "Show"],
        [[label, "1.00", "leave-one-out"] for label in labels],
    )
    opened(page, boxed / "words/report/evidence.html")
    leant_on = set(zip(*(cells_of(page, "leanings", name) for name in ("Label", "Word or phrase")), strict=True))
    assert leant_on >= {(label, f"sign{label[-1]}") for label in labels}
    assert len(labels) > 5


def test_the_first_screen_says_what_to_show_for_whom_and_who_gets_evidence(boxed, page):
    for size in (DESK, PHONE):
        opened(page, boxed / "sentences/report/index.html", size)
        parts = page.locator(".headline, .decision dd")
        assert parts.all_inner_texts()[:3] == [
            "Show leave-one-out, and only for notes that the model flags.",
            "Only notes that the model flags.",
            "Over 9 in 10 flagged patients get checked evidence, usually 1 clause.",
        ]
        assert "may be a leak" in parts.nth(3).inner_text()
        assert parts.nth(2).bounding_box()["y"] < size["height"]


def test_the_first_page_has_each_decision_as_the_terminal_does_with_a_note_and_the_difference(wide, page):
    out, report, said = wide
    opened(page, report / "index.html")
    card = page.locator(".decision", has_text="ward")
    differences = pd.read_csv(report / "tables/paired_differences.csv").query(
        "task == 'ward' and against == 'Regression'"
    )
    config = re.search(r"#(\w+)-faithful", page.locator("#why2 .answers a").first.get_attribute("href"))[1]
    gain = differences.set_index("config_id")["difference"][config]
    assert float(re.search(r"regression's is (\S+)", card.inner_text())[1]) == pytest.approx(gain, abs=6e-4)
    board = pd.read_parquet(out / "leaderboard").query("config_id == @config and seed == 0 and judged")
    assert board["recommendation"].iloc[0] in card.locator(".headline").inner_text()
    shares = [cell.rstrip("†") for cell in page.locator("#why2 .shares [title]").all_inner_texts()]
    deciding = board["share"].where(board["answer"] == "yes", board[["share", "replacement_share"]].min(axis=1))
    assert sorted(map(float, shares)) == pytest.approx(sorted(deciding.groupby(board["method"]).min()), abs=6e-3)
    assert "septic" in page.locator("#why2 .note").last.inner_text().split()
    for sentence in some(page.locator(".decision p, .why details li").all_text_contents()):
        assert sentence.removesuffix(" Why") in said
    assert max(len(line) for line in said.lines[:-1]) <= 100
    page.locator("#why2 h3 a").click()
    expect(page.locator("#model")).to_have_value(config)


def test_an_aggregate_figure_says_that_it_leaves_bins_out_and_rounds_its_counts(private, page):
    reports = private[2]
    opened(page, reports["--aggregate"] / "papers.html", PHONE)
    assert serious_faults(page) == []
    expect(page.locator("#figure1_permutation_dot")).to_contain_text("Bins with under 11 patients are left out")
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
