"""Attempts to recover the counts that `--aggregate` hides. Each must succeed on the default report."""

import re
import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from raysweep.report.privacy import joined_until_large
from tests.tables import note_rows, run, tiny_space

SPLITS = ["train"] * 157 + ["dev"] * 61 + ["test"] * 103
# Positives in the test set, in validation and in the test set's ward B. One more test patient is in ward C.
RARE, SCARCE, IN_B = 8, 7, 4


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, rows, rng = tmp_path_factory.mktemp("hidden"), note_rows(len(SPLITS) + 3), np.random.default_rng(0)
    for number, (row, split) in enumerate(zip(rows, SPLITS, strict=False)):
        place = number - SPLITS.index(split)
        row["rare"] = int(place < {"train": 40, "dev": SCARCE, "test": RARE}[split])
        row["common"] = int(place < 37)
        row |= {"patient": number, "split": split, "ward": "C" if place == 99 else "AB"[37 - IN_B <= place < 60]}
        row["text"] += " septic" * (rng.random() < 0.2 + 0.7 * row["common"]) + " rash" * (
            rng.random() < 0.2 + 0.7 * row["rare"]
        )
    rows[-3:] = [rows[0] | {"text": "", "patient": -number} for number in (1, 2, 3)]
    table = {"path": "notes.csv", "text": "text", "group": "patient", "split": "split"}
    space = tiny_space(
        folder,
        rows,
        tasks={name: table | {"labels": name, "subgroups": "ward"} for name in ("rare", "common")},
        notes={"attention": ["additive", "uniform"]},
        audit={"permutations": 5, "integration_steps": 2},
    )
    run("tune", "--space", space, "--out", folder / "out")
    found = {}
    for name, options in (("default", []), ("aggregate", ["--aggregate"])):
        printed = run("report", "--out", folder / "out", *options)
        found[name] = shutil.copytree(folder / "out" / ("aggregate-1" if options else "report"), folder / name)
        (found[name] / "printed.txt").write_text(printed)
    return found


def figures(report, task):
    """Every number that a table gives for the task, by table and column."""
    for path in set(report.glob("tables/*.csv")) - {report / "tables/tripod_ai.csv"}:  # that one is among `texts`
        rows = pd.read_csv(path, dtype=str).query("task == @task").drop(columns=["margin"], errors="ignore")
        for column in rows.filter(regex="^(?!.*_id$)"):
            yield from (
                (path.stem, column, value)
                for value in pd.to_numeric(rows[column].str.lstrip("'"), errors="coerce").dropna()
            )


def denominators(report, task):
    """The attack on digits: the whole numbers that a figure is a fraction of."""
    fractions = ((value, Fraction(value).limit_denominator(4000)) for *_, value in figures(report, task))
    return {one.denominator for value, one in fractions if abs(value - one) < 1e-9 and 1000 % one.denominator}


def texts(report):
    return " ".join(path.read_text() for path in report.glob("*.*") if path.suffix in (".html", ".txt"))


def test_no_figure_rests_on_a_small_class(reports):
    def given(report):
        return {(table, column) for table, column, value in figures(report, "rare") if value % 1}

    assert given(reports["default"]) >= {
        ("calibration", "observed_rate"),
        ("verdicts", "estimate"),
        ("table2_scores", "roc_auc"),
    }
    assert given(reports["aggregate"]) == set()
    assert len({table for table, _, value in figures(reports["aggregate"], "common") if value % 1}) > 8


@pytest.mark.parametrize("task", ["rare", "common"])
def test_no_count_can_be_read_from_digits(reports, task):
    assert 103 in denominators(reports["default"], task)
    assert denominators(reports["aggregate"], task) == set()
    rates = [value for _, column, value in figures(reports["aggregate"], task) if column == "observed_rate"]
    for rate in rates:  # with the size of the test set known to the nearest ten
        assert len({count for size in range(95, 105) for count in range(size) if round(count / size, 2) == rate}) > 2


def test_no_count_can_be_had_by_subtraction(reports):
    """From the exact totals: 103 − 95 is the rare positives, 37 − 33 is ward B's, and 324 − 321 the empty notes."""
    exact = {103, 95, 37, 33, 324, 321, 61, 54}

    def tabled(report):
        return {value for task in ("rare", "common") for _, name, value in figures(report, task) if name != "passes"}

    assert tabled(reports["default"]) >= exact
    assert not tabled(reports["aggregate"]) & (exact | {RARE, SCARCE, IN_B})
    counted = r"(?<![\d.])(103|61|157|8) (test|validation|training|positive) examples"
    assert (
        len(set(re.findall(counted, texts(reports["default"])))),
        re.findall(counted, texts(reports["aggregate"])),
    ) == (4, [])


def test_no_plot_gives_a_count_away(reports):
    def labels(report, pattern):
        """Matplotlib notes each piece of text beside its outlines."""
        return [
            text
            for path in report.glob(f"figures/{pattern}.svg")
            for text in re.findall("<!-- (.*) -->", path.read_text())
        ]

    assert "rare" in labels(reports["default"], "*")
    assert ("rare" in labels(reports["aggregate"], "*"), "common" in labels(reports["aggregate"], "*")) == (False, True)
    curves = {name: [path.stem for path in report.glob("figures/learning*.svg")] for name, report in reports.items()}
    assert (len(curves["default"]), curves["aggregate"]) == (2, ["learning_curves2"])
    sizes = {
        name: [int(text) for text in labels(report, "figure[12]*") if text.isdecimal()]
        for name, report in reports.items()
    }
    assert any(size % 10 for size in sizes["default"])
    assert max(sizes["aggregate"]) > 0
    assert not any(size % 10 for size in sizes["aggregate"] if size > 1)


def test_no_point_of_a_calibration_curve_rests_on_a_small_class():
    labels = np.array([0] * 49 + [1] + [0, 1] * 25 + [0] * 13 + [1] * 12 + [1] * 25)
    joined = joined_until_large(np.split(np.arange(150), 6), labels, np.arange(150))
    assert [(len(members), labels[members].sum()) for members in joined] == [(75, 13), (25, 13), (50, 37)]


def test_the_pooled_subgroup_is_never_a_few_patients(reports):
    rows = pd.read_csv(reports["default"] / "tables/subgroups.csv").query("task == 'common'")
    assert dict(zip(rows["value"], rows["patients"], strict=True)) == {"A": 75, "(B and the rest, pooled)": 28}
