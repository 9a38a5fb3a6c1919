"""The document browser, in a real browser, opened from disk."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import raysweep
from raysweep.report.build import build_report
from tests.helpers import some
from tests.pages import PHONE
from tests.report.conftest import LABELS, MARKUP


def options(page, select):
    expect(page.locator(f"{select} option").first).to_be_attached(timeout=60_000)
    return page.locator(f"{select} option").all_text_contents()


def opened(page, report, view=""):
    page.goto(f"{(report / 'patients.html').as_uri()}{view}")
    expect(page.locator("#message")).not_to_contain_text("Loading")


def choose(page, menu, **option):
    page.select_option(menu, **option)
    expect(page.locator("#message")).not_to_contain_text("Loading")


def notes(page):
    return page.locator("#note option").evaluate_all("options => options.map(option => option.value)")


def view(page):
    menus = page.locator("select").evaluate_all("menus => menus.map(menu => menu.selectedOptions[0]?.text)")
    return menus, page.inner_html("#left .note"), page.inner_html("#right .note"), page.inner_text("#predictions")


def model_of(out, task, attention):
    return pd.read_parquet(out / "trials").query("task == @task and attention == @attention")["config_id"].iloc[0]


def test_going_back_shows_the_note_that_the_menus_name(private, page):
    _, rows, reports = private
    tested = [row["text"] for row in rows if row["split"] == "test"]
    opened(page, reports["--show-text"])
    chosen = notes(page)[-1]
    choose(page, "#note", value=chosen)
    page.locator("nav a").first.click()
    page.wait_for_url("**/index.html")
    page.go_back()
    expect(page.locator("#note")).to_have_value(chosen)
    expect(page.locator("#left .note")).to_have_text(tested[int(chosen)])


def test_a_link_within_the_page_leaves_the_note_as_it_is(wide, page):
    page.set_viewport_size(PHONE)
    opened(page, wide[1])
    choose(page, "#task", label="ward")
    seen = view(page)
    page.get_by_role("link", name="Pages").click()
    page.wait_for_url("**/*#pages")
    assert view(page) == seen


def test_another_model_or_label_keeps_the_note_or_says_that_it_does_not(wide, page):
    shared, per_label = (model_of(wide[0], "codes", kind) for kind in ("additive", "labelwise"))
    kept = {}
    for model in (per_label, shared):
        opened(page, wide[1], f"#model={model}")
        expect(page.locator("#model")).to_have_value(model)
        kept[model] = set(notes(page))
    for note, stays in ((min(kept[shared] & kept[per_label]), True), (min(kept[per_label] - kept[shared]), False)):
        choose(page, "#model", value=per_label)
        choose(page, "#note", value=note)
        choose(page, "#model", value=shared)
        assert (page.input_value("#note") == note, "ANOTHER note" in page.inner_text("#message")) == (stays, not stays)
    choose(page, "#model", value=per_label)
    seen = set()
    for label in LABELS:
        before = page.input_value("#note")
        choose(page, "#label", label=label)
        seen.add((page.input_value("#note") == before, "ANOTHER note" in page.inner_text("#message")))
    assert seen == {(True, False), (False, True)}


def test_the_address_holds_the_view(wide, page):
    model = model_of(wide[0], "ward", "labelwise")
    opened(page, wide[1])
    choose(page, "#task", label="ward")
    choose(page, "#model", value=model)
    choose(page, "#outcome", label="True positive")
    first, *_, last = notes(page)
    choose(page, "#note", value=last)
    choose(page, "#left select", label="Log odds")
    address, seen = page.url, view(page)
    page.goto("about:blank")
    opened(page, wide[1], address[address.index("#") :])
    assert view(page) == seen
    page.goto(address.replace(f"note={last}", f"note={first}"))
    expect(page.locator("#figures")).to_contain_text(f"Note {first}:")
    assert (page.input_value("#note"), view(page)[1] == seen[1]) == (first, False)


@pytest.mark.parametrize("wrong", ["#model=0123", "#0123", "#note=99999", "#note=constructor", "#label=99"])
def test_an_address_that_names_nothing_gets_a_message_and_no_note(wide, page, wrong):
    opened(page, wide[1])
    page.goto(page.url + wrong)
    expect(page.locator("#message")).to_contain_text("the address")
    assert page.locator(".note span").count() == 0
    choose(page, "#task", label="ward")
    expect(page.locator("#left .note span").first).to_be_visible()


def test_every_label_that_moved_is_listed(wide, page):
    model = model_of(wide[0], "codes", "additive")
    rows, quiet_yet_moved = pd.read_parquet(wide[0] / "instances").query("config_id == @model and seed == 0"), 0
    opened(page, wide[1], f"#model={model}")
    for note in some(notes(page)):
        choose(page, "#note", value=note)
        row = rows.iloc[int(note)]
        moved = np.abs(row["logodds_predictions"] - row["predictions"]) > 0.01
        assert set(page.locator("#predictions td:first-child").all_text_contents()) >= set(np.array(LABELS)[moved])
        quiet_yet_moved += (moved & (row["labels"] == 0) & (row["predictions"] < 0.5)).sum()
    assert quiet_yet_moved


def test_each_note_can_be_seen_under_two_labels_side_by_side(wide, page):
    opened(page, wide[1], f"#model={model_of(wide[0], 'codes', 'labelwise')}")
    for note in some(notes(page))[::-4]:
        choose(page, "#note", value=note)
        first, second, *_ = (name for name in options(page, "#left") if name.startswith("Attention for "))
    choose(page, "#left select", label=first)
    choose(page, "#right select", label=second)
    assert page.inner_html("#left .note") != page.inner_html("#right .note")
    listed = page.locator("#predictions td:first-child").all_text_contents()
    assert {first.split()[-1], second.split()[-1]} <= set(listed)


@pytest.mark.parametrize("mode", [None, "--show-text"])
def test_the_next_strongest_word_stops_at_the_last_that_is_ranked(private, page, mode):
    opened(page, private[2][mode])
    choose(page, "#note", index=len(notes(page)) - 1)
    depths, button = [], page.locator("#left button")
    for _ in range(page.locator("#left .note span").count()):
        depths.append(float(page.locator("#left .found").evaluate("word => word.style.getPropertyValue('--depth')")))
        if button.is_disabled():
            break
        button.click()
    assert (button.is_disabled(), depths == sorted(depths, reverse=True), depths[-1] > 0) == (True, True, True)
    assert 1 < len(depths) <= (8 if mode is None else 40)


def test_a_missing_file_of_notes_gets_a_message_and_not_the_last_models_note(wide, chromium, tmp_path):
    report, model = shutil.copytree(wide[1], tmp_path / "report"), model_of(wide[0], "ward", "additive")
    (report / f"notes/{model}.js").unlink()
    with chromium.new_page() as page:  # not the fixture, to which a failed request is a fault
        opened(page, report, f"#model={model_of(wide[0], 'ward', 'labelwise')}")
        note = page.input_value("#note")
        page.select_option("#model", model)
        expect(page.locator("#message")).to_contain_text("notes are missing")
        assert page.locator(".note span, #predictions td").count() == 0
        choose(page, "#model", value=model_of(wide[0], "ward", "labelwise"))
        expect(page.locator("#figures")).to_contain_text(f"Note {note}:")


def test_a_model_whose_lowest_seed_has_no_audit_is_shown_by_another(wide, page, tmp_path):
    out = shutil.copytree(wide[0], tmp_path / "out", ignore=shutil.ignore_patterns("report"))
    manifest = raysweep.open_results(out).manifest
    for trial in manifest.cards:
        if trial.task != "ward":
            shutil.rmtree(out / "parts/trial" / trial.trial_id, ignore_errors=True)
        elif trial.seed == 0 and "attention" in trial.analyses:
            for part in trial.analyses["attention"].shards():
                shutil.rmtree(out / "parts/attention" / part)
    build_report(str(out), None)
    opened(page, out / "report")
    assert [name[-6:] for name in options(page, "#model")] == ["seed 1"] * 2
    rows = pd.read_parquet(wide[0] / "instances").query(f"config_id == '{page.input_value('#model')}' and seed == 1")
    risk = rows["risk"].iloc[int(page.input_value("#note"))][0]
    assert page.locator("#predictions td").all_text_contents()[2] == f"{risk:.3f}"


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
    predictions = [
        f"{row[name][0]:.3f}" for name in ("risk", "predictions", "adversary_predictions", "logodds_predictions")
    ]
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
