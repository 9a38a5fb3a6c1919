"""A patient as a chart, in the report and in a notebook."""

import re
import shutil

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

import raysweep
from raysweep.errors import InputError
from raysweep.report.build import build_report
from raysweep.report.privacy import exactly, in_bands
from tests.agreement import assert_agrees
from tests.helpers import some
from tests.pages import cells_of, choose, opened, printed, values
from tests.series import HOURS, TASK, events


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """With enough test patients for a method to pass."""
    folder = tmp_path_factory.mktemp("patients")
    events(600).to_parquet(folder / "events.parquet")
    series = {"encoders": ["gru"], "attention": ["additive"], "epochs": 6, "hidden_size": 8, "learning_rate": 0.02}
    audit = {"analyses": ["erasure"], "integration_steps": 2}
    space = {"tasks": {"icu": TASK | {"path": "events.parquet"}}, "series": series, "audit": audit}
    (folder / "space.yaml").write_text(yaml.safe_dump(space))
    raysweep.run(folder / "space.yaml", folder / "out")
    return folder / "out"


@pytest.mark.parametrize(("unfinished", "leading"), [("", "GRU"), ("gru", "Regression")])
def test_the_first_page_shades_the_deciding_variable_under_the_leading_model(
    judged, tmp_path, page, unfinished, leading
):
    out = shutil.copytree(judged, tmp_path / "out")
    for trial in raysweep.open_results(out).trials.query("encoder == @unfinished")["trial_id"]:
        shutil.rmtree(out / "parts/trial" / trial)
    (panel,) = build_report(str(out), None).panels
    assert panel.model.startswith(leading)
    opened(page, out / "report/index.html")
    assert page.locator(".example .chart > :has(small)").nth(1).inner_text().startswith("lactate")
    opened(page, out / "report/patients.html")
    for unit, strongest in (("variable", "lactate[;.]"), ("cell", "lactate at hour")):
        choose(
            page, "#first", value=next(key for key in values(page, "#first") if re.fullmatch(f"advised.*{unit}s?", key))
        )
        expect(page.locator(".pane:first-child .strongest")).to_contain_text(re.compile(f"Strongest: {strongest}"))
    assert_agrees(page, out)


def test_its_pages_speak_of_hours_and_never_of_tokens_or_documents(judged, tmp_path, page):
    build_report(str(judged), None, to=str(tmp_path))
    for path in some(tmp_path.glob("*.html")):
        opened(page, path)
        page.evaluate("document.querySelectorAll('details').forEach(one => { one.open = true })")
        page.evaluate("document.querySelectorAll('#methods details, #tripod_ai').forEach(one => one.remove())")
        assert re.findall(r"(?i).{0,30}\b(?:token|document)s?\b", page.inner_text("main")) == [], path.name
    opened(page, tmp_path / "evidence.html")
    expect(page.locator("#attention .answer")).to_contain_text("its attention over hours")
    opened(page, tmp_path / "study.html")
    sizes = [cells_of(page, "table3_cohorts", name) for name in ("Hours", "Variables", "Patients in each")]
    assert (sizes[:2], sum(map(int, sizes[2][0].split(";")))) == ([[str(HOURS)], ["4"]], 600)


def test_a_printed_chart_has_its_last_hour_and_names_its_model(judged, tmp_path, page):
    build_report(str(judged), None, to=str(tmp_path))
    opened(page, tmp_path / "patients.html", {"width": 600, "height": 800})
    assert "GRU, additive attention" in printed(page)[0]
    page.emulate_media(media="print")
    edges = page.locator(".cells > span:last-of-type").evaluate_all(
        "all => all.map(one => one.getBoundingClientRect().right)"
    )
    assert 0 < max(edges) <= 600


def test_a_value_is_given_in_plain_digits_or_as_its_place_and_is_never_called_usual():
    assert [value.text for value in exactly(np.array([1400.0, 25_000, 0.25]))] == ["1,400", "25,000", "0.25"]
    comas = np.arange(100).reshape(-1, 1) % 13 + 3.0
    assert [value.text for value in in_bands(comas, np.arange(100))(np.array([8.0]))] == ["middle 50%"]


def test_a_notebook_says_that_attention_is_not_audited_yet(judged, tmp_path):
    out = shutil.copytree(judged, tmp_path / "out")
    row = raysweep.open_results(out).instances.query("attention == 'additive'").iloc[0]
    shutil.rmtree(out / "parts/attention")
    with pytest.raises(InputError, match="audit is unfinished"):
        raysweep.open_results(out).show(row["trial_id"], row["doc_id"], method="attention")
