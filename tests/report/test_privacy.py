import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from raysweep.report.exhibits.base import table
from raysweep.report.privacy import SmallClasses, without_small_counts
from tests.agreement import kept_cases
from tests.helpers import some
from tests.tables import run


def holding(report, pattern):
    def text(path):
        return PdfReader(path).pages[0].extract_text() if path.suffix == ".pdf" else path.read_text()

    return [path.name for path in some(report.rglob("*.*")) if re.search(pattern, text(path), re.IGNORECASE)]


def test_rare_names_and_ids_are_in_no_file_even_after_show_text(private):
    out, _, reports = private
    words = pd.read_parquet(next(out.glob("parts/tokens/*/vocabulary.parquet")))["word"]
    assert words.str.startswith("quillfeather").any()
    assert holding(reports["--show-text"], "Quillfeather")
    for mode in (None, "--aggregate"):
        assert holding(reports[mode], r"Quillfeather|MRN\d|Zyxwv") == []


def test_only_a_few_shared_words_of_each_note_are_shown(private):
    _, rows, reports = private
    training = pd.DataFrame(rows).query("split == 'train'")
    notes = [note for cases in kept_cases(reports[None]).values() for note in cases]
    shown = {word for note in notes for word in note["words"].values()} - {"[number]"}
    assert len(shown) > 5
    for word in shown:
        assert training[training["text"].str.lower().str.contains(word, regex=False)]["patient"].nunique() >= 10
    assert max(len(note["words"]) / note["length"] for note in notes) < 0.35


def test_an_aggregate_report_holds_nothing_per_patient(private):
    report = private[2]["--aggregate"]
    for pattern in ("notes/*", "patients.*", "figures/figure3*"):
        assert list(private[2][None].glob(pattern)), pattern
        assert not list(report.glob(pattern))
    assert holding(report / "tables", "under 11")
    with_counts = set()
    for path in report.glob("tables/*.csv"):
        counts = pd.read_csv(path).filter(regex="^(patients|documents|removed|remaining)$|(posi|nega)tives$")
        assert not counts.apply(pd.to_numeric, errors="coerce").isin(range(1, 11)).any(axis=None), path.name
        if not counts.empty:
            with_counts.add(path.stem)
    assert with_counts >= {"cohort_flow", "counterfactuals", "subgroups", "table1_gradients", "table3_cohorts"}


def test_a_hidden_count_does_not_follow_from_the_others():
    frame = pd.DataFrame({"synthetic": False, "patients": [200, 3, 197], "removed": [0, 0, 7], "mean": 0.5})
    hidden = without_small_counts(table("", "", "", frame, {}, counts=("patients", "removed"))).frame
    assert hidden[["patients", "removed"]].to_numpy().tolist() == [[200, 0], ["under 11"] * 2, [200, "under 11"]]
    assert hidden["mean"].tolist() == pytest.approx([0.5, np.nan, 0.5], nan_ok=True)


def test_a_score_that_rests_on_one_positive_is_hidden():
    frame = pd.DataFrame({"synthetic": False, "patients": [17, 60], "positives": [1, 30], "roc_auc": [15 / 16, 0.8]})
    hidden = without_small_counts(table("", "", "", frame, {}, counts=("patients", "positives"))).frame
    assert hidden["roc_auc"].tolist() == pytest.approx([np.nan, 0.8], nan_ok=True)


def test_one_hidden_class_score_does_not_follow_from_the_others_and_their_mean():
    frame = pd.DataFrame({"synthetic": False, "task": "t", "label": [*"abc"], "roc_auc": 0.9, "roc_auc_low": 0.8})
    for small, left in (("a", 1), ("ab", 1), ("", 3)):
        classes = SmallClasses(labels={("t", label) for label in small})
        assert without_small_counts(table("", "", "", frame, {}), classes).frame["roc_auc"].count() == left


def test_the_two_modes_exclude_each_other(private):
    assert "cannot go together" in run("report", "--out", private[0], "--show-text", "--aggregate", expect=2)
