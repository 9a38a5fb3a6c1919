"""`check --output` and `--generate`, from a table to the report, on a served writer whose sources are known."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from playwright.sync_api import expect

import raysweep
from analysis.stand_in import by_length, serving
from raysweep.errors import InputError
from raysweep.evidence.tracing import Pair
from raysweep.results.statements import NOT_TRUTH
from tests.agreement import assert_agrees, kept_cases
from tests.classifiers import save_classifier, save_language_model
from tests.helpers import some
from tests.pages import assert_usable, opened
from tests.report.test_sharing import holding
from tests.tables import run, run_alone
from tests.writers import PROMPT, copying, visits

VISITS = visits()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The arguments of a check, its results folder, and the requests that the server has had."""
    folder, requests = tmp_path_factory.mktemp("generated"), []
    VISITS.to_csv(folder / "visits.csv", index=False)
    with serving(lambda request: requests.append(request) or copying(request)) as url:
        model = "--model", url, "--prompt", PROMPT, "--set", "served_name=local"
        columns = "--text", "talk", "--set", "id=visit", "--group", "patient"
        yield (*model, "--data", folder / "visits.csv", *columns), folder / "out", requests


def decided(served, *more, expect=0):
    printed = run("check", *served[0], "--out", served[1], "--json", *more, expect=expect)
    assert "Zyxwv" not in printed
    return json.JSONDecoder().raw_decode(printed[printed.index('{\n  "sweep_id"') :])[0]["tasks"][0]


@pytest.fixture(scope="module")
def checked(served):
    return decided(served, "--output", "note", "--citations", "right"), raysweep.open_results(served[1])


def test_each_statement_has_a_row_with_the_spans_that_it_drew_on(checked):
    by_visit = checked[1].statements.groupby("doc_id")
    for visit in VISITS.itertuples():
        rows, units = by_visit.get_group(visit.visit), Pair(visit.talk, "").units
        assert " ".join(visit.note[row.start : row.end] for row in rows.itertuples()) == visit.note
        spans = [zip(row.source_starts, row.source_ends, strict=True) for row in rows.itertuples()]
        assert [[visit.talk[start:end] for start, end in own] for own in spans] == [
            [units[visit.first].strip()],
            [units[visit.second].strip()],
            [],
        ]
        assert rows["status"].tolist() == ["from the source", "from the source", "no source found"]
    assert checked[1].statements["support"].isna().all()


def test_right_citations_pass_beside_the_other_methods_and_a_random_ranking_fails(checked):
    decision, results = checked
    answers = results.leaderboard.set_index("method")["answer"].to_dict()
    assert answers == dict.fromkeys(["cited", "loo", "surrogate", "overlap"], "yes") | {"random": "no"}
    assert results.leaderboard.set_index("method").loc["surrogate", "passes"] == 32
    assert decision["headline"] == "Its citations may be shown."
    assert NOT_TRUTH in json.dumps(decision)


@pytest.mark.usefixtures("checked", "blank_figures")
@pytest.mark.parametrize(
    ("output", "citations", "used", "headline"),
    [
        ("note", "wrong", 0, "not its own citations"),
        ("note", "padded", 1 / 2, "Show only the citations that are marked as used"),
        ("note", "flooded", 18 / 19, "Show only the citations that are marked as used"),
        ("marked", "marked", 1 / 2, "citations"),
    ],
)
def test_citations_that_are_wrong_or_padded_hold_a_product_back(served, output, citations, used, headline):
    decision = decided(served, "--output", output, "--citations", citations, "--require", "citations", expect=3)
    assert headline in decision["headline"]
    assert raysweep.open_results(served[1]).statement_summary["used"].item() == pytest.approx(used)


@pytest.mark.usefixtures("checked", "blank_figures")
def test_citations_for_few_statements_come_with_a_caution(served):
    cautions = decided(served, "--output", "note", "--citations", "sparse")["cautions"]
    assert cautions == ["It cites a source for only 3 in 10 statements."]


@pytest.mark.usefixtures("checked", "blank_figures")
def test_a_second_run_asks_the_server_about_no_patient(served):
    served[2].clear()
    decided(served, "--output", "note", "--citations", "right", "--require", "citations")
    assert len(served[2]) < 60
    assert not [request for request in some(served[2]) if "Patient" in json.dumps(request.body)]


@pytest.mark.usefixtures("blank_figures")
def test_generate_writes_each_output_first(served, tmp_path):
    run("check", *served[0], "--generate", "--out", tmp_path, "--set", "audit.analyses=[]")
    results = raysweep.open_results(tmp_path)
    shown = results.show(results.trials["trial_id"].item(), "v3")
    assert shown.output == VISITS["talk"][3].splitlines()[1].removeprefix("Patient: ")
    assert results.statements["source_starts"].map(list).tolist() == [[0]] * len(VISITS)
    assert "proxy" not in shown.caption


def test_one_visit_is_traced_as_in_the_audit_and_drawn_as_text(served, checked):
    results, visit = checked[1], VISITS.iloc[5]
    model = raysweep.load(trial := results.trials["trial_id"].item(), out=served[1])
    live, stored = model.evidence(visit["talk"], visit["note"], citations=visit["right"]), results.show(trial, "v5")
    pd.testing.assert_frame_equal(
        *(one.statements[["start", "status", "citations"]].astype(str) for one in (live, stored))
    )
    for one in (live, stored):
        assert (NOT_TRUTH in one._repr_html_(), "Zyxwv" in one._repr_html_(), "Zyxwv" in repr(one)) == (
            True,
            True,
            False,
        )
    assert "<img" not in model.evidence("Seen <img src=x>. Well.", "Seen <img src=x>.")._repr_html_()
    as_read = pd.Series([[[1], [2], []]], dtype=pd.ArrowDtype(pa.list_(pa.list_(pa.int64())))).to_numpy()[0]
    for cell, counts in ((as_read, [1, 1, 0]), (float("nan"), [0, 0, 0])):
        assert (
            model.evidence(visit["talk"], visit["note"], citations=cell).statements["citations"].map(len).tolist()
            == counts
        )
    with pytest.raises(InputError, match="citations: it has 1 entries"):
        model.evidence(visit["talk"], visit["note"], citations=[[1]])


def test_the_report_lights_up_a_statements_sources_and_never_calls_it_true(served, checked, page, tmp_path):
    sweep = checked[1].manifest.sweep_id
    run("report", "--out", served[1], "--sweep", sweep, "--show-text", "--to", tmp_path)
    assert_agrees(page, served[1], tmp_path, sweep)
    for name in ("index", "patients", "evidence"):
        assert_usable(page, tmp_path / f"{name}.html")
        expect(page.locator("main")).to_contain_text(NOT_TRUTH)
    opened(page, tmp_path / "patients.html")
    visit = VISITS.iloc[int(page.input_value("#case"))]
    for statement, units in enumerate([[visit["first"]], [visit["second"]], []]):
        page.locator(".statement").nth(statement).click()
        assert page.locator(".weight").all_text_contents() == [Pair(visit["talk"], "").units[n].strip() for n in units]
    expect(page.locator("#shown [role=status]")).to_have_text("Statement 3. No source found.")


@pytest.mark.parametrize("options", [[], ["--aggregate"]])
def test_outputs_and_sources_are_redacted_as_notes_are(served, checked, tmp_path, options):
    run("report", "--out", served[1], "--sweep", checked[1].manifest.sweep_id, "--to", tmp_path, *options)
    assert holding("zyxwv", tmp_path) == holding('"p5"', tmp_path) == []
    shown = [visit["source"]["words"] for cases in kept_cases(tmp_path).values() for visit in cases]
    assert any(shown) != bool(options)
    assert holding("[hidden] of", tmp_path) == []


def test_a_server_that_cannot_score_a_given_text_is_refused_before_it_sees_a_patient(tmp_path):
    requests, keys = [], {"text": "talk", "output": "note", "prompt": PROMPT, "overrides": ["served_name=local"]}
    with (
        serving(lambda request: requests.append(request) or by_length(request)) as url,
        pytest.raises(InputError, match=r"cannot score a given text.*llama\.cpp and vLLM can"),
    ):
        raysweep.check(url, VISITS, group="patient", out=tmp_path, **keys)
    assert "Patient" not in str(some(requests))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--output", "note", "--generate"], "either `output`"),
        (["--generate", "--citations", "right"], "they need `output`"),
        (["--output", "note", "--label", "first"], "does not apply to generated text"),
        (["--output", "notes"], "notes"),
        (["--output", "note", "--citations", "note"], "holds no citation"),
        (["--output", "note", "--citations", "marked"], "line 2"),
    ],
)
def test_a_mistake_gets_one_message_that_quotes_no_patient(served, tmp_path, options, cause):
    printed = run("check", *served[0], *options, "--out", tmp_path, expect=2)
    assert (cause in printed, "Zyxwv" in printed, "Traceback" in printed) == (True, False, False), printed


def test_on_ray_both_writers_give_the_same_rows_and_an_entailment_model_fills_in_support(served, tmp_path, ray_folder):
    save_language_model(tmp_path / "llama", length=400)
    save_classifier(tmp_path / "judge", length=200, id2label={0: "entailment", 1: "other"})
    visits(3, units=3).to_csv(tmp_path / "visits.csv", index=False)
    task = {"path": "visits.csv", "text": "talk", "output": "note", "citations": "wrong", "group": "patient"}
    models = {"llm": "llama"}, {"endpoint": served[0][1], "served_name": "local"}
    task["models"] = [model | {"prompt": PROMPT, "entailment": "judge"} for model in models]
    (tmp_path / "space.yaml").write_text(json.dumps({"tasks": {"visits": task}}))
    run("tune", "--space", tmp_path / "space.yaml", "--out", tmp_path / "here")
    run_alone("tune", "--space", tmp_path / "space.yaml", "--out", tmp_path / "ray", RAY_TMPDIR=ray_folder)
    here, on_ray = (raysweep.open_results(tmp_path / name) for name in ("here", "ray"))
    pd.testing.assert_frame_equal(here.statements, on_ray.statements, atol=1e-3)
    assert here.statements["support"].notna().tolist() == here.statements["status"].eq("from the source").tolist()
    assert here.statements["support"].notna().any()
    assert set(on_ray.leaderboard["method"]) == {"attention", "cited", "loo", "surrogate", "overlap", "random"}
