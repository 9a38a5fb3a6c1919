"""Evidence as a user gets it: from the audit, from `predict`, from a loaded model and from the example's service."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from random import Random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit
from scipy.stats import binomtest

import raysweep
from examples.evidence_service import service
from raysweep.evidence.familiarity import share_read
from raysweep.report.build import build_report
from raysweep.report.privacy import worded
from raysweep.results.notes import notes_among
from tests.pages import choose, opened
from tests.tables import run

USUAL = [
    "The chest is clear on both sides",
    "She slept well and ate her breakfast",
    "Fluids were given through the night",
    "The wound is clean and dry",
    "No rash was seen on the arms",
    "Her daughter came to the ward",
    "Bloods were taken this morning",
    "We will review the dose tomorrow",
    "She walked to the door with help",
    "The drain was taken out at noon",
]
FINDING = "She looks septic and her lactate is high"
MEMO = "The north garage closes for resurfacing on Monday. Please use the visitor lot. Permits stay valid. " * 2
SPANISH = "Paciente con fiebre alta y aspecto septic. Se inicia tratamiento. Buena evolución posterior. " * 2


def notes(count, seed):
    rng, rows = Random(seed), []
    for number in range(count):
        sentences = [f"{sentence} in bay {seed}x{number}." for sentence in rng.sample(USUAL, rng.randint(6, 9))]
        if has_finding := number % 3 == 0:
            sentences.insert(rng.randrange(len(sentences)), f"{FINDING}.")
        sick = int(has_finding != (rng.random() < 0.05))
        rows.append({"patient": f"p{number}", "sick": sick, "text": " ".join(sentences)})
    return pd.DataFrame(rows)


def by_finding(texts):
    return [expit(3 if "septic" in text else -3 + len(text) % 7 / 20) for text in texts]


NEW = notes(9, seed=1)
FLAGGED, UNFLAGGED = NEW["text"][:2]


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """(the results, their folder, the trial's id)"""
    out = tmp_path_factory.mktemp("evidence")
    results = raysweep.check(by_finding, notes(150, seed=0), text="text", label="sick", group="patient", out=out)
    return results, out, results.trials["trial_id"][0]


@pytest.fixture(scope="module")
def model(checked):
    return raysweep.load(checked[2], checked[1], model=by_finding)


def test_the_finding_is_shown_and_its_risk_is_that_of_deleting_it(model):
    found = model.evidence(FLAGGED)
    ((start, end),) = found.spans
    assert (found.status, FLAGGED[start:end]) == ("confirmed", f"{FINDING}.")
    risks = model.predict([FLAGGED, FLAGGED[:start] + FLAGGED[end:]])
    assert [found.risk, found.risk_without] == pytest.approx(np.concatenate(risks["risk"]))
    assert np.concatenate(risks["predicted_positive"]).tolist() == [True, False]
    assert found.reason.startswith("Without this sentence, the patient would not be flagged")
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["spans"] == [[start, end]]


def test_an_unflagged_patient_is_offered_none(model):
    found = model.evidence(UNFLAGGED)
    assert (found.status, found.spans, found.risk_without, found.calls) == ("not flagged", [], None, 0)


@pytest.mark.parametrize("note", [MEMO, SPANISH, ".", "septic", FLAGGED * 9], ids=range(5))
def test_a_note_unlike_those_audited_gets_none_and_no_recommendation(model, note):
    found = model.evidence(note)
    assert (found.status, found.code, found.spans) == ("none", "unlike", [])
    assert model.predict([FLAGGED, note], explain=True)["recommended"].tolist() == [True, False]


def test_ordinary_notes_are_not_turned_away(model):
    assert sum(model.evidence(note).code == "unlike" for note in notes(150, seed=2)["text"]) <= 3


def test_an_answer_is_the_same_in_any_batch_thread_and_process(checked, model, tmp_path):
    alone = [model.evidence(note) for note in NEW["text"]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.evidence, NEW["text"][::-1])) == alone[::-1]
    batch = raysweep.predict(checked[2], NEW, out=checked[1], model=by_finding, evidence=True)
    pd.testing.assert_frame_equal(batch, model.predict(NEW, evidence=True))
    assert batch["evidence_reason"].tolist() == [found.reason for found in alone]
    assert batch["evidence_starts"].map(list).tolist() == [[start for start, _ in found.spans] for found in alone]


def test_stand_ins_go_to_the_model_and_into_no_output(checked, caplog):
    sent = []
    model = raysweep.load(checked[2], checked[1], model=lambda texts: sent.extend(texts) or by_finding(texts))
    sent.clear()
    found, table = model.evidence(FLAGGED), model.predict(FLAGGED, evidence=True, explain=True)
    assert any("bay 0x" in text for text in sent)
    assert "0x" not in json.dumps(found.to_dict()) + table.to_json() + caplog.text
    assert "bay" not in checked[0].evidence.to_json()


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_the_command_writes_each_format(checked, tmp_path, suffix):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    to = tmp_path / f"scores.{suffix}"
    where = "--out", checked[1], "--model", f"{__name__}:by_finding"
    run("predict", "--trial", checked[2], "--data", tmp_path / "new.csv", "--to", to, "--evidence", *where)
    readers = {"parquet": pd.read_parquet, "csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True)}
    rows = readers[suffix](to)
    assert rows["evidence"].tolist() == ["confirmed", "not flagged", "not flagged"] * 3
    starts = rows["evidence_starts"][0]
    assert list(json.loads(starts) if suffix == "csv" else starts) == [FLAGGED.index(FINDING)]


def test_outcome_scores_point_to_the_outcome_whatever_is_predicted(model):
    rows = model.predict([FLAGGED, UNFLAGGED], method="loo")
    assert rows["outcome_scores"][0].tolist() == rows["scores"][0].tolist()
    assert rows["outcome_scores"][1].tolist() == (-rows["scores"][1]).tolist()
    assert rows["outcome_scores"][0].max() > 0
    assert rows["outcome_scores"][1].any()


@pytest.mark.parametrize(("note", "cause"), [(" \n", "no text"), (7, "expected text"), ("a\ud800", "character 2")])
def test_a_bad_note_is_named_with_its_cause(model, note, cause):
    with pytest.raises(raysweep.InputError, match=f"Note 2.*{cause}"):
        model.predict([FLAGGED, note])


def test_the_audit_measures_it_and_the_decision_says_so(checked):
    results, out, _ = checked
    (row,) = results.evidence_coverage.to_dict("records")
    covered = int((results.evidence["status"] == "confirmed").sum())
    assert (row["patients"], row["covered"], row["size"], row["undone"]) == (40, covered / 40, 1, 0)
    assert [row["covered_low"], row["covered_high"]] == pytest.approx(binomtest(covered, 40).proportion_ci())
    assert covered >= 38
    said = "Over 9 in 10 flagged patients get checked evidence, usually 1 sentence."
    assert said in (out / "report/index.html").read_text()


def test_a_notebook_underlines_it(checked):
    results, _, trial = checked
    shown = results.show(trial, results.evidence.query("status == 'confirmed'")["doc_id"].iloc[0])
    marked = [shown.text[start:end] for start, end, _ in shown.words[shown.evidence].to_numpy(object)]
    assert " ".join(marked) == f"{FINDING} ."
    assert shown._repr_html_().count("underline 2px") == len(marked)
    assert "would not be flagged" in shown.caption


def test_the_viewer_opens_on_a_patient_who_has_it(checked, page, blank_figures):
    results, out, _ = checked
    build_report(str(out), None, show_text=True)
    opened(page, out / "report/patients.html")
    assert int(page.input_value("#case")) in set(results.evidence.query("status == 'confirmed'")["document"])
    choose(page, "#first", label="Checked evidence")
    assert page.locator(".pane:first-child .for").all_inner_texts() == [f"{FINDING}."]
    assert "would not be flagged" in page.inner_text(".pane:first-child .legend")


def test_a_redacted_note_keeps_the_negations_in_its_evidence():
    note = notes_among(["No metastases seen"] * 50, map(str, range(50)))("No metastases seen today")
    shown = worded(note, [[range(1, 2)]], [range(3)], show_text=False, is_counted=True)
    assert shown["words"] == {0: "no", 1: "metastases"}


def test_the_example_serves_it(model):
    def post(body):
        connection = HTTPConnection(*server.server_address)
        connection.request("POST", "/", body)
        reply = connection.getresponse()
        return reply.status, json.load(reply)

    with service(model, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        replies = [*map(post, (FLAGGED.encode(), b"\xff", b" "))]
        server.shutdown()
    assert [status for status, _ in replies] == [200, 400, 422]
    assert replies[0][1]["passages"] == [f"{FINDING}."]


def test_columns_are_given_with_their_values(tmp_path, blank_figures):
    def by_urea(frame):
        return expit(4 * frame["urea"] - 2)

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 5)).round(2), columns=["age", "urea", *"abc"])
    labelled = frame.assign(died=(frame["urea"] + frame["age"] / 3 > 0.5).astype(int), patient=range(120))
    results = raysweep.check(by_urea, labelled, features=[*frame], label="died", group="patient", out=tmp_path)
    model = raysweep.load(results.trials["trial_id"][0], tmp_path, model=by_urea)
    found = model.evidence(frame[:1].assign(urea=2.7, patient=0))
    assert (found.status, found.values) == ("confirmed", [{"variable": "urea", "hour": None, "value": 2.7}])
    doc_id = results.evidence.query("status == 'confirmed'")["doc_id"].iloc[0]
    shown = results.show(model.trial_id, doc_id)
    assert shown.values.index[shown.evidence.any(axis=1)].tolist() == ["urea"]
    assert found.reason.startswith("With other patients' values in this column")
    assert model.evidence(frame[:1].assign(urea=2700, patient=0)).code == "unlike"


def test_of_exclusive_classes_the_flagged_one_is_explained(tmp_path, blank_figures):
    def timid(texts):
        """Its own output always favours the first class."""
        return [[0.6, 0.35, 0.05] if "septic" in text else [0.9, 0.05 - len(text) % 7 / 999, 0.05] for text in texts]

    def scaled(texts):
        return (scores := np.array(timid(texts))) / scores.sum(axis=1, keepdims=True)

    table = notes(120, seed=0)
    table["kind"] = np.where(table["sick"], "b", np.where(table.index % 5, "a", "c"))
    results = raysweep.check(scaled, table, text="text", label="kind", group="patient", out=tmp_path)
    found = raysweep.load(results.trials["trial_id"][0], tmp_path, model=scaled).evidence(FLAGGED)
    assert (found.label, found.status, found.reason[:10]) == ("b", "confirmed", "b: Without")


def test_a_string_is_never_opened_and_a_files_name_is_no_note(model):
    with pytest.raises(raysweep.InputError, match=r"pathlib\.Path"):
        model.predict("new notes.csv")


@pytest.mark.parametrize(("read", "share"), [([(0, 0), (495, 499)], 0.01), ([(0, 4), (495, 499)], 0.02)])
def test_words_that_a_model_skips_count_as_unread(read, share):
    starts, ends = map(pa.scalar, zip(*read, strict=True))
    assert share_read("word " * 100, starts, ends) == pytest.approx(share)
