"""No patient and no text is in two splits, and nobody is split before it is known who is who."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raysweep
from raysweep.data.examples import cross_validated
from raysweep.errors import InputError
from tests.series import read, removed
from tests.tables import note_rows

TABLE = {"text": "text", "labels": ["sick"], "group": "patient"}
QUICK = {"notes": {"encoders": [], "min_documents": 2}, "audit": {"analyses": []}, "challenge": {"models": "none"}}


def table(texts, patients=None):
    sick = [sum(map(ord, text.strip().lower())) % 2 for text in texts]
    return pd.DataFrame({"patient": range(len(texts)) if patients is None else patients, "text": texts, "sick": sick})


def with_texts(cohort):
    texts = cohort.texts(np.arange(len(cohort.examples)))
    return cohort.examples.assign(text=[" ".join(text.lower().split()) for text in texts])


def test_copies_with_random_labels_cannot_be_learnt_by_heart(tmp_path):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghij"), 8)) for _ in range(300)]
    frame = pd.DataFrame({"text": words * 5, "sick": np.tile(rng.integers(0, 2, 300), 5), "patient": range(1500)})
    results = raysweep.run(QUICK | {"tasks": {"ward": TABLE}}, tmp_path, frame)
    assert results.trials["roc_auc"].item() == pytest.approx(0.5, abs=0.1)
    assert results.manifest.tasks["ward"].test_documents == pytest.approx(225, abs=10)


def test_a_note_that_is_copied_among_an_examples_others_stays_in_one_split(tmp_path):
    rows = [(n, text, n % 2) for n in range(300) for text in (f"copied note {n % 60}", f"the own note of {n}")]
    frame = pd.DataFrame(rows, columns=["patient", "text", "sick"])
    examples = read(tmp_path, frame, TABLE, example="patient").examples
    assert (len(examples), examples["split"].nunique()) == (300, 3)
    assert examples.groupby(examples["group_id"].astype(int) % 60)["split"].nunique().max() == 1


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 999), st.sampled_from([150, 400, 5000]), st.booleans())
def test_no_text_or_patient_is_in_two_splits_or_folds(tmp_path_factory, seed, distinct, in_folds):
    rng = np.random.default_rng(seed)
    spellings = [f"Note number {n}." for n in rng.integers(0, distinct, 400)]
    frame = table([rng.choice([one, one.upper(), f" {one}\r\n"]) for one in spellings], rng.integers(0, 200, 400))
    cohort = read(tmp_path_factory.mktemp("splits"), frame, TABLE, folds=3 if in_folds else None)
    for one in cross_validated(cohort, 3, 0)[1] if in_folds else [cohort]:
        rows = with_texts(one)
        assert rows.groupby("text")["split"].nunique().max() == rows.groupby("group_id")["split"].nunique().max() == 1
        assert rows["split"].nunique() == 3
    assert len(cohort.examples) + sum(removed(cohort).values()) == len(frame)


def test_a_text_that_everyone_has_chains_nobody_and_stays(tmp_path):
    own = [f"Note number {n // 2}." for n in range(200)]
    rows = with_texts(read(tmp_path, table([*own, *["See the scanned note."] * 200], [*range(200)] * 2), TABLE))
    assert rows["split"].value_counts().to_dict() == pytest.approx({"train": 280, "test": 60, "validation": 60}, abs=8)
    assert rows[rows["text"].str.startswith("note")].groupby("text")["split"].nunique().max() == 1


def test_in_a_users_own_splits_a_held_out_copy_is_left_out_and_counted(tmp_path):
    frame = table([f"Note number {n % 30}." for n in range(40)]).assign(part=["train"] * 20 + ["test"] * 20)
    cohort = read(tmp_path, frame, TABLE, split="part")
    assert (removed(cohort), len(cohort.rows("test"))) == ({"Its text is in another split": 10}, 10)


def test_an_external_table_loses_the_patients_and_texts_that_the_task_has(tmp_path):
    ours, theirs = pd.DataFrame(note_rows(120)), pd.DataFrame(note_rows(40, seed=1))
    theirs["patient"] = [*ours["patient"][:4], *(f"n{n}" for n in range(36))]
    theirs.loc[37:, "text"] = ours["text"][:3].str.upper().to_numpy()
    theirs.to_csv(tmp_path / "theirs.csv", index=False)
    external = {"same": tmp_path / "theirs.csv", "apart": {"path": tmp_path / "theirs.csv", "same_ids": False}}
    found = raysweep.run(QUICK | {"tasks": {"ward": TABLE | {"external": external}}}, tmp_path / "out", ours).external
    counts = found.set_index("table")[["examples", "shared_patients", "shared_texts"]]
    assert counts.T.to_dict("list") == {"same": [33, 2, 3], "apart": [37, 0, 3]}


@pytest.mark.parametrize(
    "column",
    [
        "patient_id",
        "Patient ID",
        "PatientDurableKey",
        "SUBJECT_ID",
        "MRN",
        "pat_mrn_id",
        "patient",
        "nhs_number",
        "USUBJID",
        "patient_id_x",
        "subject_id_masked",
        "person_source_value",
        "mrnhash",
    ],
)
def test_a_column_that_looks_like_a_patients_id_must_be_named_or_declined(tmp_path, column):
    frame, keys = pd.DataFrame(note_rows(40)).rename(columns={"patient": column}), {"text": "text", "labels": "sick"}
    frame.to_csv(tmp_path / "notes.csv", index=False)
    for path in ("<data frame>", "notes.csv"):
        with pytest.raises(InputError, match=f"the column '{column}' looks like a patient's id"):
            read(tmp_path, frame, keys, path=path)
    with pytest.raises(InputError, match="looks like a patient's id"):
        read(tmp_path, frame.set_index(column), keys)
    patients = [read(tmp_path, frame, keys, group=group).examples["group_id"].nunique() for group in (column, "None")]
    assert patients == [20, 40]


@pytest.mark.parametrize("column", ["pathology_id", "patient_age", "note_id", "subjective", "rapid", "inpatient"])
def test_other_columns_do_not(tmp_path, column):
    frame = pd.DataFrame(note_rows(40)).rename(columns={"patient": column})
    assert "No `group` is named" in read(tmp_path, frame, {"text": "text", "labels": "sick"}).warnings[0]


def test_check_follows_a_column_named_split(tmp_path):
    frame = pd.DataFrame(note_rows(24)).assign(Split=["train"] * 16 + ["test"] * 8)
    keys = {"text": "text", "label": "sick", "group": "patient", "out": tmp_path}
    audited = [
        len(
            raysweep.check(
                lambda texts: [0.1 + 0.8 * ("septic" in one) for one in texts], frame, **keys, overrides=more
            ).instances
        )
        for more in (["audit.analyses=[]"], ["audit.analyses=[]", "split=none"])
    ]
    assert audited == [8, 24]
