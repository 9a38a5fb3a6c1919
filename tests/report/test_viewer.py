"""The patient viewer, in a real browser, opened from disk."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import raysweep
from raysweep.report.build import build_report
from tests.agreement import kept_cases
from tests.helpers import some
from tests.pages import PHONE, choose, opened, values
from tests.report.conftest import FINDING, LABELS, MARKUP

FIRST, SECOND = ".pane:first-child", ".pane:last-child"


def view(page):
    menus = page.locator("select").evaluate_all("menus => menus.map(menu => menu.selectedOptions[0]?.text)")
    return menus, page.inner_html("#shown")


def model_of(out, task, attention):
    return pd.read_parquet(out / "trials").query("task == @task and attention == @attention")["config_id"].iloc[0]


def outputs(page):
    return {row[0]: row[1:] for row in map(str.split, page.locator("#shown details tbody tr").all_inner_texts())}


def unfolded(page):
    page.locator("#shown summary").click()
    return page


def test_on_a_phone_going_back_or_reloading_keeps_the_patient(private, page):
    _, rows, reports = private
    tested = [row["text"] for row in rows if row["split"] == "test"]
    opened(page, reports["--show-text"] / "patients.html", PHONE)
    choose(page, "#case", value=(chosen := values(page, "#case")[-1]))
    page.get_by_role("link", name="Study").click()
    page.wait_for_url("**/study.html")
    for move in (page.go_back, page.reload):
        move()
        expect(page.locator("#case")).to_have_value(chosen)
        expect(page.locator(f"{FIRST} .note")).to_have_text(tested[int(chosen)])
        assert page.inner_text("#message") == ""


def test_it_opens_on_a_right_prediction_under_the_advised_highlight(wide, page):
    results = raysweep.open_results(wide[0])
    advised = results.recommendations.query("seed == 0 and recommendation != 'show nothing' and encoder != 'bow'")
    for model in some(advised.query("attention != 'uniform'")["config_id"].unique()):
        opened(page, wide[1] / "patients.html", model=model)
        assert page.inner_text("#shown .answer").startswith("The model was right about")
        assert page.inner_text(f"{FIRST} .status") == "May be shown"
        assert page.locator(f"{FIRST} .note [style]").count()


def test_a_black_box_opens_on_its_highlight_and_a_sentence_is_one_unit(boxed, page):
    opened(page, boxed / "whole/patients.html")
    assert (page.inner_text("#first option:checked"), page.inner_text(f"{FIRST} .status")) == (
        "Leave-one-out",
        "May be shown",
    )
    assert page.locator(f"{FIRST} .note > span").count() == 4
    assert page.inner_text(f"{FIRST} .strongest") == "Strongest sentences: sentence 2"
    page.locator(f"{FIRST} .strongest button").click()
    assert page.inner_text(f"{FIRST} .found") == FINDING


def test_an_example_that_was_not_audited_says_why_it_lacks_the_highlight(wide, page):
    model, seen = model_of(wide[0], "ward", "additive"), set()
    opened(page, wide[1] / "patients.html", model=model)
    for case in some(values(page, "#case")):
        choose(page, "#case", value=case)
        has_it = any(key.startswith("advised") for key in values(page, "#first"))
        seen.add((has_it, "not in the audited sample" in page.inner_text("#shown .aside")))
    assert seen == {(True, False), (False, True)}


def test_a_redacted_note_says_how_to_see_it(boxed, page):
    opened(page, boxed / "sentences/report/patients.html")
    assert page.inner_text("#shown .redacted code") == "raysweep report --show-text"
    assert page.locator(f"{FIRST} .note s").count() > 10
    opened(page, boxed / "whole/patients.html")
    assert page.locator("#shown .redacted, #shown s").count() == 0


def test_the_strongest_words_are_in_the_order_of_the_stored_scores(private, page):
    out, _, reports = private
    results, model = raysweep.open_results(out), model_of(out, "ward", "dot")
    rows = results.instances.query("config_id == @model")
    opened(page, reports["--show-text"] / "patients.html", model=model)
    for case in some(values(page, "#case"))[:8]:
        choose(page, "#case", value=case)
        choose(page, "#first", label="Attention")
        shown = results.show(*rows.iloc[int(case)][["trial_id", "doc_id"]], method="attention")
        top = shown.words.sort_values("weight", ascending=False, kind="stable")[:5]
        wanted = [shown.text[start:end] for start, end in top[["start", "end"]].to_numpy()]
        assert page.locator(f"{FIRST} .strongest button").all_text_contents()[:5] == wanted


def test_it_says_whether_the_model_was_right_and_for_which_labels_it_was_not(wide, page):
    instances, seen = pd.read_parquet(wide[0] / "instances").query("seed == 0"), set()
    for task in ("alarm", "codes"):
        rows = instances.query("config_id == @model", local_dict={"model": model_of(wide[0], task, "additive")})
        opened(page, wide[1] / "patients.html", model=rows["config_id"].iloc[0])
        for case in some(values(page, "#case")):
            choose(page, "#case", value=case)
            row = rows.iloc[int(case)]
            is_wrong = row["labels"] != row["predicted_positive"]
            if task == "alarm":
                assert page.inner_text("#shown .answer").split()[3] == ("wrong" if is_wrong[0] else "right")
            else:
                wrong = page.locator("#shown tr.wrong td:first-child").all_text_contents()
                assert sorted(wrong) == list(np.array(LABELS)[is_wrong])
            seen.add((task, bool(is_wrong.any())))
    assert seen >= {("alarm", True), ("alarm", False), ("codes", True)}


def test_another_model_keeps_the_note_or_says_that_it_does_not(wide, page):
    shared, per_label = (model_of(wide[0], "codes", kind) for kind in ("additive", "labelwise"))
    kept = {model: {str(case["key"]) for case in cases} for model, cases in kept_cases(wide[1]).items()}
    for case, stays in ((min(kept[shared] & kept[per_label]), True), (min(kept[per_label] - kept[shared]), False)):
        opened(page, wide[1] / "patients.html", model=per_label, case=case)
        choose(page, "#model", value=shared)
        assert (page.input_value("#case") == case, "ANOTHER" in page.inner_text("#message")) == (stays, not stays)


def test_the_address_holds_the_view(wide, page):
    opened(page, wide[1] / "patients.html")
    choose(page, "#model", value=model_of(wide[0], "ward", "labelwise"))
    first, *_, last = values(page, "#case")
    choose(page, "#case", value=last)
    choose(page, "#first", label="Log odds")
    address, seen = page.url, view(page)
    page.goto("about:blank")
    page.goto(address)
    expect(page.locator("#shown h2")).to_be_visible()
    assert view(page) == seen
    page.goto(address.replace(f"case={last}", f"case={first}"))
    expect(page.locator("#shown h2")).to_contain_text(f"Note {first} ")


@pytest.mark.parametrize("wrong", ["model=0123", "case=99999", "case=constructor"])
def test_an_address_that_names_nothing_gets_a_message_and_no_note(wide, page, wrong):
    page.goto(f"{(wide[1] / 'patients.html').as_uri()}?{wrong}")
    expect(page.locator("#message")).to_contain_text("the address")
    assert page.locator(".note").count() == 0
    choose(page, "#model", value=model_of(wide[0], "ward", "additive"))
    expect(page.locator(f"{FIRST} .note span").first).to_be_visible()


def test_every_label_that_moved_is_listed(wide, page):
    model = model_of(wide[0], "codes", "additive")
    rows, quiet_yet_moved = pd.read_parquet(wide[0] / "instances").query("config_id == @model and seed == 0"), 0
    opened(page, wide[1] / "patients.html", model=model)
    for case in some(values(page, "#case")):
        choose(page, "#case", value=case)
        row = rows.iloc[int(case)]
        moved = np.abs(row["logodds_predictions"] - row["predictions"]) > 0.01
        assert set(outputs(unfolded(page))) >= set(np.array(LABELS)[moved])
        quiet_yet_moved += (moved & (row["labels"] == 0) & (row["predictions"] < 0.5)).sum()
    assert quiet_yet_moved


def test_each_note_can_be_seen_under_two_labels_side_by_side(wide, page):
    opened(page, wide[1] / "patients.html", model=model_of(wide[0], "codes", "labelwise"))
    for case in some(values(page, "#case"))[::-4]:
        choose(page, "#case", value=case)
        names = page.locator("#first option").all_text_contents()
        first, second, *_ = (name for name in names if name.startswith("Attention for "))
    choose(page, "#first", label=first)
    choose(page, "#second", label=second)
    assert page.inner_html(f"{FIRST} .note") != page.inner_html(f"{SECOND} .note")
    assert {first.split()[-1], second.split()[-1]} <= set(outputs(unfolded(page)))


def test_a_missing_file_of_notes_gets_a_message_and_not_the_last_models_note(wide, chromium, tmp_path):
    report, model = shutil.copytree(wide[1], tmp_path / "report"), model_of(wide[0], "ward", "additive")
    (report / f"notes/{model}.js").unlink()
    with chromium.new_page() as page:  # not the fixture, to which a failed request is a fault
        opened(page, report / "patients.html", model=(other := model_of(wide[0], "ward", "labelwise")))
        case = page.input_value("#case")
        page.select_option("#model", model)
        expect(page.locator("#message")).to_contain_text("patients are missing")
        assert page.inner_text("#shown") == ""
        choose(page, "#model", value=other)
        expect(page.locator("#shown h2")).to_contain_text(f"Note {case} ")


def test_a_model_whose_lowest_seed_has_no_audit_is_shown_by_another(wide, page, tmp_path, blank_figures):
    out = shutil.copytree(wide[0], tmp_path / "out", ignore=shutil.ignore_patterns("report"))
    manifest = raysweep.open_results(out).manifest
    for trial in manifest.cards:
        if trial.task != "ward":
            shutil.rmtree(out / "parts/trial" / trial.trial_id, ignore_errors=True)
        elif trial.seed == 0 and "attention" in trial.analyses:
            for part in trial.analyses["attention"].shards():
                shutil.rmtree(out / "parts/attention" / part)
    build_report(str(out), None)
    opened(page, out / "report/patients.html")
    assert [name[-6:] for name in page.locator("#model option").all_text_contents()] == ["seed 1"] * 2
    rows = pd.read_parquet(wide[0] / "instances").query(f"config_id == '{page.input_value('#model')}' and seed == 1")
    assert outputs(unfolded(page))["the"][1] == f"{rows['predictions'].iloc[int(page.input_value('#case'))][0]:.3f}"


def test_a_tables_link_leads_to_notes_with_their_stored_predictions(private, page):
    out, _, reports = private
    rows = pd.read_parquet(out / "instances").query("task == 'ward' and attention == 'dot'")
    opened(page, reports[None] / "papers.html")
    page.locator("#counterfactuals tr", has_text="ward").filter(has_text="dot attention").get_by_text(
        "Patients"
    ).click()
    expect(page.locator("#model")).to_have_value(rows["config_id"].iloc[0])
    choose(page, "#case", value=values(page, "#case [label='True positive']")[-1])
    row = rows.iloc[int(page.input_value("#case"))]
    assert (row["labels"][0], row["predicted_positive"][0]) == (1, True)
    stored = [f"{row[name][0]:.3f}" for name in ("predictions", "adversary_predictions", "logodds_predictions")]
    assert outputs(unfolded(page)) == {"sick": stored}
    assert page.locator(f"{FIRST} .note span").count() == row["tokens"]
    shades = set()
    for key in values(page, "#second"):
        choose(page, "#second", value=key)
        shades.add(page.inner_html(f"{SECOND} .note"))
    assert len(shades) == 6
    choose(page, "#model", value=model_of(out, MARKUP, "dot"))
    assert page.inner_text("#shown h2 small").startswith(MARKUP)
    assert page.locator("#case [label='Some labels wrong']").count()


def test_show_text_gives_a_very_long_note_exactly_and_as_text(private, page):
    _, rows, reports = private
    opened(page, reports["--show-text"] / "patients.html")
    names = page.locator("#case option").all_text_contents()
    choose(page, "#case", label=next(name for name in names if re.search("Longest", name)))
    assert page.locator(f"{FIRST} .note span").count() > 19_960
    assert page.text_content(f"{FIRST} .note") == rows[2]["text"]
    assert page.locator(".note img").count() == 0
