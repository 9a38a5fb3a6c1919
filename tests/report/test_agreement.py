"""`assert_agrees` on reports of many labels and of black boxes, and on reports that have been tampered with.

The tests of each family, of classes, folds, external tables, retraining and failures call it on their own reports.
"""

import re
import shutil

import pytest

from tests.agreement import assert_agrees

TAMPERINGS = {
    "a share on the first page": ("index.html", r'(class="figure" title="[^"]*">)1\.00', r"\g<1>0.77"),
    "a score on the first page": ("index.html", r"Its ROC AUC is 1\.00", "Its ROC AUC is 0.93"),
    "the advice": ("index.html", r'(headline">)Show leave-one-out', r"\1Show the surrogate"),
    "a section's answer": ("study.html", r"the ROC AUC is 1\.00", "the ROC AUC is 0.93"),
    "a table's cell": ("evidence.html", r'(class="figure">)1\.00', r"\g<1>0.77"),
    "a download": ("tables/leaderboard.csv", r",1\.0,", ",0.999,"),
    "a link's section": ("index.html", r"study\.html#prediction", "study.html#cohort"),
    "a link's file": ("study.html", r"methods\.txt\"", 'method.txt"'),
    "a link's patient": ("index.html", r"case=\d+", "case=1"),
    "a patient's risk": ("notes/*.js", r"risk of (over 99%|\d+%)", "risk of 63%"),
}


def test_many_labels_and_several_tasks(wide, page):
    assert_agrees(page, wide[0])


@pytest.mark.parametrize("units", ["words", "sentences"])
def test_a_black_box(boxed, page, units):
    assert_agrees(page, boxed / units)


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_it_finds_what_has_been_changed(boxed, chromium, tmp_path, tampering):
    report, (name, old, new) = shutil.copytree(boxed / "sentences/report", tmp_path / "report"), TAMPERINGS[tampering]
    (path,) = (one for one in report.glob(name) if one.name != "index.js")
    changed, count = re.subn(old, new, path.read_text(), count=1)
    path.write_text(changed)
    assert count == 1
    with chromium.new_page() as page, pytest.raises(AssertionError):
        assert_agrees(page, boxed / "sentences", report)
