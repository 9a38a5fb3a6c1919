"""Warnings that save a paper. Each comes when it should, and not on sound data."""

import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import raysweep
from raysweep.data.text.checks import leaking_words
from raysweep.data.text.tokeniser import TokenCache
from raysweep.data.text.vectors import store_vectors
from raysweep.jobs import TABLES
from raysweep.results.notices import task_warnings
from raysweep.space.load import Paths, load_space
from raysweep.store.files import ArrowFiles
from raysweep.store.parts import create_store
from raysweep.sweep.plan import make_plan
from raysweep.units.notes import NOTES, store_tokens
from tests.helpers import KEYWORD, keyword_corpus
from tests.tables import note_rows, tiny_space

TELLING = [row | {"part": ("train", "dev", "test")[number // 2 % 3]} for number, row in enumerate(note_rows(360))]
SOUND = [row | {"text": row["text"].replace("septic", "unwell") if row["old"] else row["text"]} for row in TELLING]


def warnings_for(folder, rows, task=None, aucs=(0.9, 0.9), **notes):
    space, path = load_space(str(tiny_space(folder, rows, {"split": "part"} | (task or {}), notes=notes)))
    plan, store = make_plan(space, Paths(path, None), folder), create_store(ArrowFiles(str(folder / "out")), TABLES)
    entry, cohort = plan.manifest.tasks["ward"], plan.cohorts["ward"]
    NOTES.store(store, entry, cohort)
    TokenCache(store.files, cohort.tokens).fill([cohort])
    store_tokens(store, entry, cohort, space.notes)
    if plan.vectors:
        store_vectors(store, [entry], plan.vectors)
    for trial, auc in zip(plan.manifest.cards, aucs, strict=True):
        store.put("trial", trial.trial_id, {"roc_auc": auc})
    return task_warnings(store, plan.manifest)


def changed(rows, where, **cells):
    return [row | cells if where(number, row) else row for number, row in enumerate(rows)]


CASES = {
    "1 row may repeat an earlier one, first at line 722": {"rows": [*SOUND, SOUND[0]]},
    "No `group` is named": {
        "rows": [{key: row[key] for key in row if key != "patient"} for row in SOUND],
        "task": {"group": None},
    },
    r"The test set has only \d positive examples": {
        "rows": changed(SOUND, lambda number, row: number > 50 and row["part"] == "test", sick=0)
    },
    r"The training set has only \d+ negative examples": {
        "rows": changed(SOUND, lambda number, row: number > 50 and row["part"] == "train", sick=1)
    },
    "at most 0.61: Projection, additive attention. ": {"rows": SOUND, "aucs": (0.63, 0.59)},
    "Excel may have cut 1 note": {"rows": changed(SOUND, lambda number, _: not number, text="a " * 16_383 + "a")},
}


def test_sound_data_gets_no_warning(tmp_path):
    assert warnings_for(tmp_path, SOUND) == []


@pytest.mark.parametrize("message", CASES)
def test_each_fault_gets_its_warning_alone(tmp_path, message):
    (warning,) = warnings_for(tmp_path, **CASES[message])
    assert re.search(message, warning)


def test_vectors_that_lack_most_words_are_called_out(tmp_path):
    (tmp_path / "vectors.txt").write_text("plan 1 2\n")
    (warning,) = warnings_for(tmp_path, SOUND, vectors="vectors.txt")
    assert "Most are missing" in warning


def test_a_word_that_gives_the_label_away_is_pointed_to_and_not_printed(tmp_path):
    (warning,) = warnings_for(tmp_path, TELLING)
    assert re.search(r"predicts sick with a ROC AUC of 1.00.*\.telltales", warning)
    results = raysweep.run(tmp_path / "space.yaml", tmp_path / "swept", overrides=["audit.analyses=[]"])
    assert results.telltales.to_numpy().tolist() == [["ward", "sick", "septic", 1]]
    assert "septic" not in warning


@pytest.mark.parametrize("absence", [False, True])
def test_a_words_score_is_the_roc_auc_of_its_presence(absence):
    corpus, rows = keyword_corpus(), np.arange(100, 900)
    present = corpus.labels[rows, 0].copy()
    corpus.labels[::40] ^= 1
    wanted = roc_auc_score(corpus.labels[rows, 0], present)
    corpus.labels[:] ^= absence
    assert leaking_words(corpus, rows) == [(0, KEYWORD, pytest.approx(wanted))]
