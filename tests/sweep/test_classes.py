"""Exclusive classes, from the table to the report."""

from random import Random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import raysweep
from raysweep.errors import InputError
from tests.agreement import assert_agrees
from tests.helpers import some
from tests.tables import note_rows, run, tiny_space

SIGNS = {"Heart": "angina", "lung": "wheeze", "<b>": "rash"}
CLASSES = {"labels": [], "classes": "organ"}


def rows(count=300):
    rng = Random(0)
    organs = [rng.choice(list(SIGNS)) for _ in range(count)]
    return [
        row | {"organ": one, "text": f"{SIGNS[one]} {row['text']}"}
        for row, one in zip(note_rows(count), organs, strict=True)
    ]


def test_the_built_in_models_learn_classes_and_each_is_judged(tmp_path, page):
    table = [
        row | {"marked": f"0-{len(SIGNS[row['organ']])}", "organ": row["organ"].upper() if n == 7 else row["organ"]}
        for n, row in enumerate(rows())
    ]
    notes = {"attention": ["additive", "logodds"], "epochs": 8}
    audit = {"sample": 12, "integration_steps": 2, "permutations": 5}
    space = tiny_space(tmp_path, table, CLASSES | {"evidence": "marked"}, notes=notes, audit=audit)
    results = raysweep.run(space, tmp_path / "out")
    assert results.finished
    assert results.trials["roc_auc"].min() > 0.95
    assert np.stack(results.instances["predictions"]).sum(axis=1) == pytest.approx(1)
    assert set(results.verdicts["label"]) == set(results.leaderboard["label"]) == set(SIGNS)
    audited = results.instances.query("attention == 'additive'")
    moved = np.abs(np.stack(audited["adversary_predictions"]) - np.stack(audited["predictions"]))
    assert moved.max() <= 0.01 + 1e-6
    assert (audited["adversary_jsd"] <= audited["adversary_bound"]).all()
    assert audited["evidence_precision"].map(lambda own: np.isfinite(own).sum()).eq(1).all()

    run("report", "--out", tmp_path / "out")
    matrix = pd.read_csv(tmp_path / f"out/report/tables/confusion_{audited['config_id'].iloc[0]}.csv")
    wanted = confusion_matrix(*(np.stack(audited[name]).argmax(axis=1) for name in ("labels", "predictions")))
    assert matrix.filter(like="predicted ").to_numpy().tolist() == wanted.tolist()
    assert "<b>" not in (tmp_path / "out/report/study.html").read_text().split("Scores by class")[1]
    assert_agrees(page, tmp_path / "out")
    run("report", "--out", tmp_path / "out", "--aggregate")
    for file in some((tmp_path / "out/aggregate-1/tables").glob("confusion_*.csv")):
        assert set(pd.read_csv(file, dtype=str).filter(like="predicted ").to_numpy().ravel()) <= {"0", "under 11", "20"}


@pytest.mark.parametrize(
    ("task", "notes", "message"),
    [
        ({"classes": "organ"}, {}, "either `labels`.* or `classes`"),
        (CLASSES | {"classes": "patient"}, {}, "cannot hold classes"),
        (CLASSES | {"classes": "same"}, {}, "only one class"),
        (CLASSES | {"classes": "slipped"}, {}, "column 'slipped': no other row has this class"),
        (CLASSES, {"attention": ["labelwise"]}, "labelwise attention needs `labels`"),
    ],
)
def test_what_cannot_be_classes_is_refused(tmp_path, task, notes, message):
    table = [
        row | {"same": "x", "slipped": row["organ"] if n else "Zyxwv", "patient": f"p{n}"}
        for n, row in enumerate(rows(40))
    ]
    with pytest.raises(InputError, match=message):
        raysweep.run(tiny_space(tmp_path, table, task, notes=notes), tmp_path / "out")
