"""A whole real corpus through Ray, which no synthetic table stands in for."""

import raysweep
from tests.tables import run, run_alone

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


def test_tcga_is_swept_on_ray_and_reported(real_data, tmp_path):
    (long := tmp_path / "a folder whose path is too long for the sockets of Ray").mkdir()
    options = (part for override in SMALL for part in ("--set", override))
    run_alone("tune", "--space", "tcga", "--data", real_data, "--out", tmp_path / "out", *options, TMPDIR=str(long))
    results = raysweep.open_results(tmp_path / "out")
    assert results.finished
    assert results.trials.set_index("encoder")["roc_auc"]["bow"] > 0.8
    assert "late_stage" in run("report", "--out", tmp_path / "out")
    assert not [*long.glob("raysweep-*")]
