"""A patient as a grid, on the first page and in a notebook."""

import re
import shutil

import pytest
import yaml

import raysweep
from raysweep.errors import InputError
from raysweep.report.build import build_report
from tests.series import TASK, events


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
def test_the_first_page_shades_the_deciding_variable_under_the_leading_model(judged, tmp_path, unfinished, leading):
    out = shutil.copytree(judged, tmp_path / "out")
    for trial in raysweep.open_results(out).trials.query("encoder == @unfinished")["trial_id"]:
        shutil.rmtree(out / "parts/trial" / trial)
    (panel,) = build_report(str(out), None).panels
    assert panel.model.startswith(leading)
    deepest = re.findall(r'--depth: 1\.0">([^<]*)<', (out / "report/index.html").read_text())
    assert "lactate" in deepest
    assert any(name.startswith("lactate at hour") for name in deepest)


def test_a_notebook_says_that_attention_is_not_audited_yet(judged, tmp_path):
    out = shutil.copytree(judged, tmp_path / "out")
    row = raysweep.open_results(out).instances.query("attention == 'additive'").iloc[0]
    shutil.rmtree(out / "parts/attention")
    with pytest.raises(InputError, match="audit is unfinished"):
        raysweep.open_results(out).show(row["trial_id"], row["doc_id"], method="attention")
