"""The contract of a family: its model loads, is explained, predicts, is stored and is reported."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import raysweep
from analysis.stand_in import by_length, serving
from raysweep.audit.calibration import Lines
from raysweep.evidence.finder import Finder, Question
from raysweep.families import FAMILIES
from raysweep.inference.opened import OpenedClassifier
from raysweep.models.custom.shipped_code import shipments_undone
from raysweep.report.build import build_report
from tests.agreement import assert_agrees
from tests.classifiers import save_classifier, save_language_model
from tests.compatibility.make_store import CODE
from tests.helpers import some
from tests.pages import cells_of, opened
from tests.series import TASK, events
from tests.tables import assert_as_stored, note_rows, run, save_small_transformer, tiny_space, trained, write_csv
from tests.writers import PROMPT, copying, visits

MORE_CODE = """
import numpy as np
from analysis.own_model import Coder


def coder():
    return Coder(1, 97, 5)


def highest(values, descriptors):
    return 1 / (1 + np.exp(5 - np.nan_to_num(values[..., 0]).max(axis=1)))


def by_urea(frame):
    return 1 / (1 + np.exp(-frame["urea"] - 0.1 * frame["age"]))
"""
NOTES = {"path": "notes.csv", "text": "text", "group": "patient", "labels": ["sick"]}
SERIES = TASK | {"path": "events.csv", "variables": ["lactate", "marker"]}
TASKS = {
    "ward": NOTES,
    "their notes": NOTES
    | {
        "path": "few.csv",
        "models": [
            {"model": "contracted:coder", "weights": "coder.pt"},
            {"classifier": "classifier"},
            {"llm": "llama", "prompt": "{text}\n\nSeptic?", "answers": ["stable", "septic"], "units": "words"},
            {"endpoint": "URL", "served_name": "local", "prompt": "{text}\n\nSeptic?", "units": "words"},
            {"function": "contracted:rule", "units": "words"},
        ],
    },
    "icu": SERIES,
    "their series": SERIES
    | {"models": [{"model": "contracted:Lactate", "weights": "gain.pt"}, {"function": "contracted:highest"}]},
    "their columns": {"path": "labs.csv", "features": ["age", "urea"], "labels": ["died"]}
    | {"group": "patient", "models": [{"function": "contracted:by_urea"}]},
}
WRITERS = {
    "writer": {"llm": "llama", "prompt": PROMPT},
    "served_writer": {"endpoint": "SCORER", "served_name": "local", "prompt": PROMPT},
}
VISITS = {"path": "visits.csv", "text": "talk", "output": "note", "group": "patient", "models": [*WRITERS.values()]}
PREDICTORS = [family for family in FAMILIES if family not in WRITERS]


def space_of_every_family(folder, tasks, **sections):
    from analysis.own_model import Coder

    save_small_transformer(folder / "bert")
    save_classifier(folder / "classifier", hidden_size=4, intermediate_size=4, num_hidden_layers=1)
    save_language_model(folder / "llama")
    (folder / "contracted.py").write_text(CODE + MORE_CODE)
    torch.save({"gain": torch.ones(1)}, folder / "gain.pt")
    torch.save(Coder(1, 97, 5).state_dict(), folder / "coder.pt")
    write_csv(folder / "few.csv", note_rows(8, seed=2))
    events(40).to_csv(folder / "events.csv", index=False)
    labs = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["age", "urea"])
    labs.assign(patient=range(20), died=(labs["urea"] > 0).astype(int)).to_csv(folder / "labs.csv", index=False)
    return tiny_space(
        folder,
        tasks=tasks,
        notes={"encoders": ["projection", {"transformer": "bert", "window": 16}], "epochs": 1},
        series={"encoders": "gru", "attention": "dot", "epochs": 1, "hidden_size": 4, "attention_size": 2, "c": 1},
        **sections,
    )


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """(the folder, its results)"""
    folder = tmp_path_factory.mktemp("families")
    audit = {"sample": 2, "integration_steps": 2, "analyses": ["erasure"], "slow_leave_one_out": True}
    visits(3, units=3).to_csv(folder / "visits.csv", index=False)
    with serving(by_length) as url, serving(copying) as scorer:
        space = space_of_every_family(folder, TASKS | {"their visits": VISITS}, audit=audit)
        space.write_text(space.read_text().replace("URL", url).replace("SCORER", scorer))
        run("tune", "--space", space, "--out", folder / "out")
        build_report(str(folder / "out"), None)
        yield folder, raysweep.open_results(folder / "out")
    sys.modules.pop("contracted", None)


@pytest.fixture(autouse=True)
def own_modules_again():
    """One test opens models below the public functions, which would see to this."""
    with shipments_undone():
        yield


def cards_of(results, family):
    """A new family needs a model in TASKS."""
    return some(card for card in results.manifest.cards if card.family == family)


@pytest.mark.parametrize("family", PREDICTORS)
def test_it_is_stored_and_reported(sweep, family):
    folder, results = sweep
    reported = pd.read_csv(folder / "out/report/tables/leaderboard.csv")
    for card in cards_of(results, family):
        own = f"trial_id == '{card.trial_id}'"
        assert results.trials.query(own)["status"].tolist() == ["done"]
        assert "loo" in set(results.leaderboard.query(own)["method"])
        assert np.isfinite(np.stack(results.instances.query(own)["risk"])).all()
        assert (card.task, card.encoder) in set(zip(reported["task"], reported["encoder"], strict=True))
        document = results.drops.query(own)["doc_id"].iloc[0]
        assert results.show(card.trial_id, document, method="loo")._repr_html_()


@pytest.mark.parametrize("family", PREDICTORS)
def test_it_loads_again_and_predicts_and_explains_as_it_was_audited(sweep, family):
    folder, results = sweep
    for card in cards_of(results, family):
        table = folder / TASKS[card.task]["path"]
        predicted = assert_as_stored(results, card.trial_id, table, folder / "out", 1e-5, method="loo")
        audited = results.instances.query(f"trial_id == '{card.trial_id}'").set_index("doc_id")
        assert predicted.loc[audited.index, "scores"].map(len).tolist() == audited["tokens"].tolist()
        assert np.abs(np.concatenate(predicted["scores"].tolist())).max() > 0


@pytest.mark.parametrize("family", PREDICTORS)
def test_evidence_is_sought_by_a_ranking_and_by_leaving_out(sweep, family, monkeypatch):
    """These models are hardly trained, so one example is made to be just over the line, and the rest under it."""
    folder, results = sweep
    monkeypatch.setattr("raysweep.evidence.finder._LEAST_POOL", 5)
    monkeypatch.setattr("raysweep.evidence.finder.LEAST_UNITS", 2)
    monkeypatch.setattr(Finder, "_pool", lambda *_: np.arange(1, 6))
    for card in cards_of(results, family):
        opened = OpenedClassifier.find(str(folder / "out"), card.trial_id, None)
        inputs = opened.stored.form.inputs(opened.test_set.taken(np.zeros(1, int)))
        finder = opened.finder_for(inputs).for_evidence
        own = finder.applied.log_odds(inputs)[0, 0]
        lines = Lines(*np.array([1e3, 0, 1, 0, own - 1e-4, 0]))
        found = [evidence for evidence, _ in finder.find(inputs, [Question(0, lines, way) for way in ("random", None)])]
        assert [evidence.risk for evidence in found] == pytest.approx([expit(own)] * 2, abs=1e-6)
        assert found[0].method in ("random", "loo")  # the second, where the model's own units are coarser
        assert found[1].method == "loo"


def test_each_writer_is_stored_and_loads_again_and_traces_as_it_was_audited(sweep):
    (folder, results), visit = sweep, visits(3, units=3).iloc[1]
    assert results.statements["trial_id"].nunique() == len(WRITERS)
    for trial_id, rows in results.statements.query("document == 1").groupby("trial_id"):
        again = raysweep.load(trial_id, out=folder / "out").evidence(visit["talk"], visit["note"]).statements
        assert again["drop"].astype(float).tolist() == pytest.approx(rows["drop"].tolist(), abs=1e-3, nan_ok=True)
        assert "loo" in set(results.leaderboard.query("trial_id == @trial_id")["method"])


def test_the_report_of_them_all_agrees_with_itself(sweep, page):
    assert_agrees(page, sweep[0] / "out")
    opened(page, sweep[0] / "out/report/evidence.html")
    assert (" lrp" in page.inner_text("main"), "AttnLRP" in cells_of(page, "leaderboard", "Method")) == (False, True)


def test_a_second_run_trains_nothing(sweep):
    assert trained(run("tune", "--space", sweep[0] / "space.yaml", "--out", sweep[0] / "out")) == 0
