"""A whole real corpus, which no synthetic table stands in for."""

import pytest

import raysweep
from tests.tables import run

pytestmark = pytest.mark.usefixtures("blank_figures")

SMALL = (
    "notes.encoders=[projection]",
    "notes.attention=[additive]",
    "notes.seeds=[0]",
    "notes.epochs=1",
    "notes.embedding_size=16",
    "notes.hidden_size=16",
    "notes.learning_rate=0.02",
    "notes.regression.c=1",
    "audit={sample: 4, analyses: [erasure], integration_steps: 2}",
    "challenge={models: none}",
)


def test_tcga_is_swept_and_reported(real_data, tmp_path):
    options = (part for override in SMALL for part in ("--set", override))
    run("tune", "--space", "tcga", "--data", real_data, "--out", tmp_path / "out", *options)
    results = raysweep.open_results(tmp_path / "out")
    assert results.finished
    assert results.trials.set_index("encoder")["roc_auc"]["bow"] > 0.8
    assert "late_stage" in run("report", "--out", tmp_path / "out")
