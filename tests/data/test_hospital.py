import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from raysweep.data.hospital.patients import OUTCOME_GIVEN_AWAY, PHENOTYPES, REASSURING, RISKS, WORRYING
from raysweep.data.hospital.tables import write_hospital
from raysweep.data.sources.mimic.database import Mimic
from raysweep.data.sources.mimic.definitions import DEFINITIONS
from raysweep.data.sources.mimic.text_tasks import mimic_cohort
from raysweep.data.sources.notes_table import table_cohort
from raysweep.space.load import Paths, load_space
from raysweep.space.schema import Hospital
from raysweep.space.tasks import MimicNotes, NotesTable
from raysweep.sweep.plan import make_plan
from tests.tables import run


@pytest.fixture(scope="module", params=[3, 4])
def mimic(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    write_hospital(folder, Hospital(patients=900, mimic=request.param), gzipped=request.param == 4)
    return Mimic(folder, tmp_path_factory.mktemp("scratch"))


@pytest.mark.parametrize("task", DEFINITIONS)
def test_evidence_is_where_it_is_recorded_and_tracks_the_label(mimic, task):
    cohort = mimic_cohort(task, MimicNotes(cohort=task), mimic)
    texts, names = cohort.texts(cohort.examples.index), list(cohort.labels)
    assert cohort.synthetic
    assert not any(OUTCOME_GIVEN_AWAY in text for text in texts)
    marked = 0 * cohort.labels
    for span in cohort.evidence.itertuples():
        assert texts[span.example][span.start : span.end] in (RISKS.get(task) or PHENOTYPES[names[span.label]][:1])
        marked.iloc[span.example, span.label] = 1
    positive = cohort.labels.to_numpy() == 1
    assert marked.to_numpy()[positive].mean() > 0.8
    assert marked.to_numpy()[~positive].mean() < 0.12


def test_mixed_findings_are_in_both_classes_and_only_their_balance_tells(tmp_path):
    write_hospital(tmp_path / "data", Hospital(patients=900, mixed_findings=True))
    cohort = mimic_cohort("hip", MimicNotes(cohort="hip"), Mimic(tmp_path / "data", tmp_path))
    texts, positive = cohort.texts(cohort.examples.index), cohort.labels["label"] == 1
    assert {texts[span.example][span.start : span.end] for span in cohort.evidence.itertuples()} == set(WORRYING)
    for_it, against = (pd.Series(texts).str.count("|".join(words)) for words in (WORRYING, REASSURING))
    assert min((for_it[~positive] > 0).mean(), (against[positive] > 0).mean()) > 0.8
    assert roc_auc_score(positive, for_it - against) > 0.95


def test_an_exported_cohort_keeps_its_columns_and_its_synthetic_mark(mimic, tmp_path):
    output = run("cohort", "readmission", "--data", mimic.layout.data, "--to", tmp_path / "c.parquet")
    assert all(part in output for part in ("SYNTHETIC", "Died during the stay", "23,790 / 5,499"))
    table = pd.read_parquet(tmp_path / "c.parquet")
    assert list(table) == ["subject_id", "stay_id", "split", "text", "label", "raysweep_synthetic"]
    table.to_csv(tmp_path / "renamed.csv")
    task = NotesTable(path="x", text="text", labels="label", group="subject_id", split="split")
    again, first = (
        table_cohort("x", task, tmp_path / "renamed.csv"),
        mimic_cohort("x", MimicNotes(cohort="readmission"), mimic),
    )
    assert again.synthetic
    assert len(first.rows("test"))
    assert again.texts(again.rows("test")) == first.texts(first.rows("test"))


def test_full_has_five_tasks_of_400_training_examples_and_the_same_ids_each_time(tmp_path_factory):
    space, path = load_space("full")
    first, second = (make_plan(space, Paths(path, None), tmp_path_factory.mktemp("scratch")) for _ in range(2))
    assert [len(cohort.rows("train")) >= 400 for cohort in first.cohorts.values()] == [True] * 5
    assert len(first.manifest.cards) == 5 * (1 + 3 * 5 * 3)
    assert first.manifest.cards == second.manifest.cards


def test_a_task_with_too_few_positives_is_skipped_and_the_rest_run(tmp_path):
    space, path = load_space("paper", ["tasks.hip.min_positives=5000"])
    manifest = make_plan(space, Paths(path, None), tmp_path).manifest
    assert "its `min_positives` is 5000" in manifest.skipped["hip"]
    assert {trial.task for trial in manifest.cards} == {"readmission", "mortality", "phenotyping", "knee"}
