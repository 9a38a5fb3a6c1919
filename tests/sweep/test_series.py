"""Time-series tasks with labels, from events to the report."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from playwright.sync_api import expect

import raysweep
from analysis.meds_labels import death_within_a_year
from raysweep.errors import InputError
from tests.pages import assert_usable, choose, opened
from tests.series import HOURS, TASK, events
from tests.tables import run

CODE = """import torch
class Honest(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(1))
    def embed(self, values, descriptors):
        return values.nan_to_num(0)
    def encode(self, embeddings):
        return embeddings
    def attend(self, states):
        return states[..., 0].softmax(dim=1)
    def logits(self, states, attention):
        return self.gain * (attention * states[..., 0]).sum(dim=1, keepdim=True) - 5

class Elsewhere(Honest):
    def encode(self, embeddings):
        worst = embeddings[..., :1].max(dim=1, keepdim=True).values.expand(-1, embeddings.shape[1], -1)
        return torch.cat([worst, embeddings[..., 1:]], dim=2)
    def attend(self, states):
        return (9 * states[..., 1]).softmax(dim=1)

class Broken(Honest):
    def embed(self, values, descriptors):
        return values
"""


def own_space(folder, *names):
    (folder / "wards.py").write_text(CODE)
    torch.save({"gain": torch.ones(1)}, folder / "weights.pt")
    events(120).to_csv(folder / "events.csv", index=False)
    models = [{"model": f"wards:{name}", "weights": "weights.pt"} for name in names]
    task = TASK | {"path": "events.csv", "variables": ["lactate", "marker", "pulse"], "models": models}
    (folder / "space.yaml").write_text(
        yaml.safe_dump({"tasks": {"icu": task}, "audit": {"integration_steps": 2, "permutations": 5}})
    )
    return folder / "space.yaml"


def test_a_model_that_attends_to_the_deciding_hour_passes_and_one_that_attends_elsewhere_fails(tmp_path):
    results = raysweep.run(own_space(tmp_path, "Honest", "Elsewhere"), tmp_path / "out")
    assert results.trials["roc_auc"].tolist() == [1] * 6
    faithful = results.verdicts.query("question == 'faithful'").set_index("encoder")["answer"]
    assert faithful.to_dict() == {"Honest": "yes", "Elsewhere": "no"}
    assert results.instances.query("attention == 'own'")["adversary_jsd"].notna().all()
    trials, spike = (
        results.trials.query("encoder == 'Elsewhere'").set_index("attention")["trial_id"],
        events(120).query("patient == 101 and value == 9"),
    )
    by_hour, by_variable = (results.show(trials[name], "101") for name in ("own", "own by variable"))
    assert (by_hour.weights.idxmax(), by_variable.weights.idxmax()) == (int(spike["hour"].iloc[0]), "lactate")
    assert by_hour.method != "attention"
    assert by_hour._repr_html_().count("<td") == 3 * HOURS
    with pytest.raises(InputError, match=r"wards:Broken.*must impute"):
        raysweep.run(own_space(tmp_path, "Broken"), tmp_path / "out")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    events(240).replace({"variable": {"sodium": "<i>na"}}).to_parquet(folder / "events.parquet")
    sizes = {"epochs": 12, "hidden_size": 8, "attention_size": 4, "learning_rate": 0.02, "attention": ["additive"]}
    tasks = {"icu": TASK | {"path": "events.parquet"}}
    space = {"tasks": tasks, "series": sizes, "audit": {"integration_steps": 2}, "notes": {"attention": ["dot"]}}
    (folder / "space.yaml").write_text(yaml.safe_dump(space))
    return folder, run("tune", "--space", folder / "space.yaml", "--out", folder / "out")


def test_each_model_learns_and_is_audited_by_hours_by_variables_and_by_cells(trained):
    folder, printed = trained
    results = raysweep.open_results(folder / "out")
    assert "No task uses the section `notes`" in printed
    assert set(results.trials["encoder"]) == {"summary", "gru", "retain", "transformer"}
    assert results.trials["roc_auc"].min() > 0.95
    assert (results.trials.groupby("encoder")["roc_auc"].agg(["size", "nunique"]) == [3, 1]).all(axis=None)
    judged = results.verdicts[["encoder", "attention"]].drop_duplicates().to_numpy().tolist()
    assert sorted(judged) == [
        ["gru", "additive"],
        ["retain", "dot"],
        ["retain", "dot by variable"],
        ["transformer", "additive"],
    ]
    for trial in results.trials[results.trials["attention"].str.endswith("by variable")].itertuples():
        patient = results.drops.query("trial_id == @trial.trial_id and predicted == 'positive'")["doc_id"].iloc[0]
        assert results.show(trial.trial_id, patient, method="loo").weights.idxmax() == "lactate"
    assert "trained 0 and audited 0" in run("tune", "--space", folder / "space.yaml", "--out", folder / "out")


def test_the_browser_shows_variables_by_hours_and_no_value_unless_it_is_asked(trained, page):
    out = trained[0] / "out"
    for options, pattern in (((), r"\w+ \d+%"), (("--show-text",), r"[\d.]+")):
        run("report", "--out", out, *options)
        opened(page, out / "report/patients.html")
        names = [
            name.splitlines()[0] for name in page.locator(".pane:first-child .chart > :has(small)").all_inner_texts()
        ]
        assert sorted(names) == ["<i>na", "Hour", "lactate", "marker", "pulse"]
        assert re.fullmatch(
            rf"lactate, hour \d+: {pattern}", page.locator("[title^=lactate]").first.get_attribute("title")
        )
        scripts = "".join(path.read_text() for path in out.glob("report/notes/*.js"))
        assert bool(re.search(r'\d,"1\.\d\d"', scripts)) == bool(options)
        choose(page, "#first", label="Attention, by hour")
        cells = page.locator(".pane:first-child .cells:not(.axis) > span")
        shades = cells.evaluate_all("cells => cells.map(cell => cell.style.cssText)")
        assert len({tuple(row) for row in np.reshape(shades, (4, HOURS))}) == 1
        assert any(shades)
    choose(page, "#case", index=3)
    seen = page.input_value("#case"), page.inner_html("#shown")
    page.reload()
    expect(page.locator("#shown h2")).to_be_visible()
    assert (page.input_value("#case"), page.inner_html("#shown")) == seen
    for name in ("index", "patients"):
        assert_usable(page, out / f"report/{name}.html")
    page.goto((out / "report/index.html").as_uri())
    said = " ".join(page.locator(".decision, .why .columns").all_inner_texts())
    assert (bool(re.search(r"\b(notes?|words?)\b", said)), "hour" in said) == (False, True)
    run("report", "--out", out, "--aggregate")
    assert not (out / "aggregate-1/notes").exists()
    assert f"the {HOURS} hours up to" in (out / "aggregate-1/methods.txt").read_text()


@pytest.mark.usefixtures("blank_figures")
def test_the_meds_demo_goes_to_a_report(real_data, tmp_path):
    death_within_a_year(real_data / "meds-demo").to_parquet(tmp_path / "labels.parquet", index=False)
    task = {
        "source": "meds",
        "path": real_data / "meds-demo",
        "outcomes": tmp_path / "labels.parquet",
        "labels": "died",
        "max_hours": 24,
    }
    space = {
        "tasks": {"icu": task | {"max_variables": 20}},
        "series": {"encoders": "retain", "epochs": 1},
        "audit": {"sample": 2},
    }
    results = raysweep.run(space, tmp_path / "out")
    splits = pd.read_parquet(real_data / "meds-demo/metadata/subject_splits.parquet")
    assert set(results.instances["group_id"].astype(int)) == set(splits.query("split == 'held_out'")["subject_id"])
    assert "Age at prediction" in results.manifest.tasks["icu"].descriptors
    assert "index.html" in run("report", "--out", tmp_path / "out")
