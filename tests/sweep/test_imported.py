"""Transformers, attention per label, users' models and explanations, from one space to its report."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import raysweep
from analysis import own_model
from raysweep.audit import audit_model
from raysweep.models.fitting import seeded
from raysweep.report.build import build_report
from tests.helpers import some
from tests.pages import choose, opened, values
from tests.tables import assert_as_stored, note_rows, run, save_small_transformer, tiny_space, write_csv

ROWS, LABELS = note_rows(160), ["sick", "old"]
CODE = """
from layers import Coder

def linear():
    return Coder(2, 997, 8)

class Curved(Coder):
    def __init__(self):
        super().__init__(2, 997, 8)

    def attend(self, states):
        return super().attend(states)[:, 0]

    def logits(self, states, attention):
        return self.head((attention[:, None] @ states)[:, 0].mul(3).tanh())
"""


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    save_small_transformer(folder / "bert")
    shutil.copy(own_model.__file__, folder / "layers.py")
    (folder / "mine.py").write_text(CODE)
    with seeded(0):
        model, elsewhere = own_model.Coder(2, 997, 8), pd.DataFrame(note_rows(100, seed=1))
        own_model.train(model, elsewhere["text"].tolist(), torch.tensor(elsewhere[LABELS].to_numpy("f4")), epochs=15)
    safetensors.torch.save_file(model.state_dict(), folder / "weights.safetensors")
    starts = {number: row["text"].find("septic") for number, row in enumerate(ROWS, start=1) if row["sick"]}
    marks = [{"doc_id": doc, "label": "Sick", "start": at, "end": at + 6, "score": 1} for doc, at in starts.items()]
    write_csv(folder / "marks.csv", marks)
    table = {"path": "notes.csv", "text": "text", "group": "patient", "labels": LABELS}
    table["explanations"] = {"highlights": "marks.csv"}
    models = [{"model": f"mine:{name}", "weights": "weights.safetensors"} for name in ("linear", "Curved")]
    bert = {"transformer": "bert", "window": 16}
    longer = {"epochs": 12, "batch_size": 16, "learning_rate": 0.01}
    space = tiny_space(
        folder,
        ROWS,
        tasks={"ward": table, "theirs": table | {"models": models}},
        notes={
            "encoders": [
                bert | {"attention": ["labelwise", "logodds"]},
                bert | {"frozen": False, "transformer_learning_rate": 0.005, "attention": "additive"} | longer,
                "projection",
            ],
            "attention": ["labelwise"],
            "seeds": [0, 1],
            "max_tokens": 25,
        },
        audit={"sample": 80, "sample_labels": 1, "integration_steps": 2, "search_steps": 5, "permutations": 10},
    )
    run("tune", "--space", space, "--out", folder / "out")
    build_report(str(folder / "out"), None)
    return folder / "out", model


def test_attention_per_label_has_a_table_of_its_own(imported):
    out, _ = imported
    by_label, whole = pd.read_parquet(out / "label_instances"), pd.read_parquet(out / "instances")
    assert by_label.groupby("encoder").size().to_dict() == {"bert": 96, "linear": 320, "projection": 96}
    assert (by_label["adversary_bound"] - by_label["adversary_jsd"]).max() < 0.01
    assert by_label["permutation_delta"].notna().all()
    frozen = by_label.query("encoder == 'bert'")
    assert (frozen["gradient_tau"].notna() == (frozen["label"] == "old")).all()

    same = whole.set_index(["trial_id", "doc_id"]).loc[by_label.set_index(["trial_id", "doc_id"]).index[::2]]
    assert same[["max_attention", "adversary_jsd", "adversary_predictions", "gradient_tau"]].isna().all(axis=None)
    for lists, each in {"predictions": "prediction", "permutation_by_label": "permutation_delta"}.items():
        assert np.concatenate(same[lists].tolist()).tolist() == by_label[each].tolist()


def test_a_fine_tuned_transformer_learns_and_a_frozen_one_is_encoded_once(imported):
    out, _ = imported
    tuned = pd.read_parquet(out / "instances").query("encoder == 'bert (fine-tuned)' and seed == 0")
    truth, risk = (np.stack(tuned[name])[:, 0] for name in ("labels", "predictions"))
    assert risk[truth == 1].mean() > risk[truth == 0].mean() + 0.3
    assert len(list(out.glob("cache/states/*"))) == 3
    assert "The encoder bert was the pretrained bert (revision sha256:" in (out / "report/methods.txt").read_text()


def test_an_own_model_gives_the_notebooks_figures_and_is_not_asked_about_retraining(imported):
    out, model = imported
    stored = pd.read_parquet(out / "label_instances").query("encoder == 'linear'")
    wanted = audit_model(
        model, [row["text"] for row in ROWS[:10]], analyses=["permutation", "adversary"], permutations=10
    )
    assert len(wanted) == 10 * len(LABELS)
    for column in ("prediction", "permutation_delta", "adversary_jsd"):
        assert stored[column][:20].to_numpy() == pytest.approx(wanted[column].to_numpy(), abs=1e-4)
    tasks = json.loads(next(out.glob("sweeps/*")).read_text())["tasks"]
    records = (
        json.loads((out / "parts/tokens" / task["inputs_id"] / "done.json").read_text()) for task in tasks.values()
    )
    assert [record["cut_documents"] > 0 for record in records] == [True, False]
    curved = pd.read_parquet(out / "instances").query("encoder == 'Curved'")
    assert len(curved) == len(ROWS)
    assert curved["search_jsd"].notna().all()
    assert curved["adversary_jsd"].isna().all()

    verdicts = pd.read_csv(out / "report/tables/verdicts.csv").query("task == 'theirs' and label == 'sick'")
    verdicts = verdicts.set_index(["encoder", "question"])
    assert verdicts["answer"]["linear"][["helps", "stable"]].tolist() == ["not asked", "not asked"]
    assert verdicts["low"]["linear", "faithful"] > 0.3
    assert "trained elsewhere" in verdicts["reason"]["linear", "stable"]
    assert "linear in the attention" in verdicts["reason"]["Curved", "unique"]


def test_highlights_are_scored_beside_attention(imported):
    out, _ = imported
    rows = pd.read_parquet(out / "explanations").query("encoder == 'linear'")
    assert set(rows["doc_id"]) == {str(number) for number, row in enumerate(ROWS, start=1) if row["sick"]}
    assert set(rows["label"]) == {"sick"}
    assert rows["erasure"].mean() > rows["random_erasure"].mean() + 0.3
    shown = pd.read_csv(out / "report/tables/explanations.csv").set_index("encoder").loc["linear"]
    assert shown["advantage"] == pytest.approx((rows["erasure"] - rows["attention_erasure"]).mean())


def test_the_report_goes_label_by_label_and_shows_whole_common_words(imported, page):
    out, _ = imported
    rows = pd.read_parquet(out / "label_instances").query("encoder == 'bert'")
    shown = pd.read_csv(out / "report/tables/counterfactuals.csv").query(
        "encoder == 'bert' and attention == 'labelwise'"
    )
    wanted = rows.groupby("predicted_positive")["adversary_jsd"].mean()
    assert shown["adversary_jsd"].tolist() == pytest.approx(wanted.tolist())

    opened(page, out / "report/patients.html", model=rows["config_id"].iloc[0])
    choose(page, "#case", value=values(page, "#case [label='Under old']")[0])
    choose(page, "#first", label="Attention for old")
    row = rows.query("seed == 0 and label == 'old'").iloc[int(page.input_value("#case"))]
    cells = page.locator("#shown details tr", has_text="old").locator("td").all_text_contents()
    assert cells[:3] == ["old", *(f"{row[name]:.3f}" for name in ("prediction", "adversary_prediction"))]
    assert 0 < page.locator(".pane:first-child .note span").count() < row["tokens"]
    for word in some(page.locator(".pane:first-child .note span:not(:has(s))").all_text_contents()):
        assert (
            word == "[number]"
            or word in ROWS[int(row["doc_id"]) - 1]["text"].replace(",", " , ").split()
            or len(word) == 1
        )
    assert not [file for file in some(out.glob("report/notes/*")) if "zyxwv" in file.read_text().lower()]


def test_predict_finds_transformers_and_own_models_where_they_were(imported):
    results, frame = raysweep.open_results(out := imported[0]), pd.DataFrame(ROWS)[["text"]]
    for trial in some(results.trials.query("seed == 0 and encoder != 'bow'").itertuples()):
        # Frozen states are rounded to half precision, which a change of batch can tip.
        found = assert_as_stored(results, trial.trial_id, frame, out, 2e-3, method="gradient").iloc[0]
        assert [len(scores) for scores in found["scores"]] == [len(found["starts"])] * 2
