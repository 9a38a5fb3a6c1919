import shutil
from datetime import datetime, timedelta
from random import Random

import numpy as np
import pandas as pd
import pytest

from raysweep.data.sources.hourly_table import table_series
from raysweep.data.sources.physionet import VARIABLES, physionet_series
from raysweep.errors import InputError
from raysweep.jobs.embedding import Embedding
from raysweep.space.load import Paths, load_space
from raysweep.space.tasks import HourlyTable, PhysioNet
from raysweep.store.schemas import embeddings_table
from raysweep.sweep.plan import make_plan
from tests.tables import hourly_rows, hourly_space, write_csv

ROWS = hourly_rows()


def read(folder, rows, delimiter=",", **keys):
    task = HourlyTable(path="x", group="patient", time="hour", outcome="died", **keys)
    return table_series("icu", task, write_csv(folder / "a.csv", rows, delimiter=delimiter))


def values_of(series, patient):
    return series.stays.only([series.patients.index(patient)]).values


def test_unsorted_rows_gaps_one_hour_stays_and_the_limit_on_hours(tmp_path):
    cells = [("a", 12, 3), ("b", 5, 9), ("a", 10, 1), ("a", 13.5, ""), ("a", 14, 4)]
    series = read(tmp_path, [{"patient": p, "hour": h, "x": x, "died": 0} for p, h, x in cells], max_hours=4)
    np.testing.assert_equal(values_of(series, "a")[:, 0], [1, np.nan, 3, np.nan])
    assert values_of(series, "b").tolist() == [[9]]
    assert series.variables == ["x"]


def test_other_spellings_and_orders_give_the_same_series(tmp_path):
    clean = read(tmp_path, ROWS)
    assert len(clean.stays.values) == len(ROWS)
    commas = [{key: str(value).replace(".", ",") for key, value in row.items()} for row in ROWS]
    timed = [
        row | {"hour": f"{datetime(2024, 1, 30, 22, 10) + timedelta(hours=row['hour']):%d/%m/%Y %H:%M}"} for row in ROWS
    ]
    gaps = [{key: "NaN" if value == "" else value for key, value in row.items()} for row in ROWS]
    for rows in (commas, gaps, Random(0).sample(ROWS, len(ROWS))):
        assert read(tmp_path, rows, ";").id == clean.id
    np.testing.assert_equal(read(tmp_path, timed).stays.values, clean.stays.values)


def test_an_ambiguous_comma_is_refused_until_settled(tmp_path):
    rows = [{"patient": "a", "hour": 0, "x": "1,250", "died": 0}]
    with pytest.raises(InputError, match=r"line 2, column 'x'.*`decimal`"):
        read(tmp_path, rows)
    assert [read(tmp_path, rows, decimal=mark).stays.values.item() for mark in ("point", "comma")] == [1250, 1.25]


def test_repeated_hours_are_refused_unless_they_are_to_be_averaged(tmp_path):
    rows = [{"patient": "a", "hour": hour, "x": x, "died": 0} for hour, x in [(0, 1), (1, 2), (1.5, 5)]]
    with pytest.raises(InputError, match=r"line 4, column 'hour': .*this hour is also at line 3"):
        read(tmp_path, rows)
    assert values_of(read(tmp_path, rows, repeats="mean"), "a").tolist() == [[1], [3.5]]


def test_a_spreadsheets_days_are_not_taken_for_hours(tmp_path):
    with pytest.raises(InputError, match="line 4, column 'hour': these look like a spreadsheet's count of days"):
        read(tmp_path, [row | {"hour": 45_300 + row["hour"] / 24} for row in ROWS], repeats="mean")


def plan(folder, *overrides, rows=ROWS):
    space, path = load_space(str(hourly_space(folder, rows)), overrides)
    return make_plan(space, Paths(path, None), folder)


@pytest.mark.parametrize("cell", ["Mr Zyxwv", "inf", "1e999", "<5"])
def test_text_in_a_numeric_column_is_named_and_not_quoted(tmp_path, cell):
    with pytest.raises(InputError, match=r"hours\.csv, line 3, column 'pulse': expected a number") as refusal:
        plan(tmp_path, rows=[ROWS[0], ROWS[1] | {"pulse": cell}, *ROWS[2:]])
    assert cell not in str(refusal.value)


def test_a_bad_prior_and_too_few_patients_are_refused(tmp_path):
    (tmp_path / "typo.yaml").write_text("heart: [Pulse, presure]")
    with pytest.raises(InputError, match=r"typo\.yaml, at heart: .* no variable 'presure'\. Did you mean 'pressure'\?"):
        plan(tmp_path, "tasks.icu.prior=typo.yaml")
    with pytest.raises(InputError, match="has 30 patients, and 31 folds"):
        plan(tmp_path, "temporal.folds=31")


def test_idle_variables_are_named_and_the_prior_sets_the_dimensions(tmp_path):
    manifest = plan(tmp_path).manifest
    assert [warning.split(":")[1] for warning in manifest.series["icu"].warnings] == [" empty.", " constant."]
    assert {trial.settings["dimensions"] for trial in manifest.of(Embedding)} == {2}
    assert {trial.prior for trial in plan(tmp_path, "tasks.icu.prior=null").manifest.of(Embedding)} == {
        "agnostic",
        "pca",
    }


def test_ids_are_pinned(tmp_path):
    manifest = plan(tmp_path).manifest
    assert [manifest.series["icu"].series_id, *(trial.trial_id for trial in manifest.of(Embedding)[1::4])] == [
        "a0c1aa1989f08b6b98d7",
        "1fc36fd54da29f254589",
        "ae6329b1dba541a23af5",
        "db365a6eb7b53dab8454",
    ]


def test_physionet_as_a_folder_or_an_archive(tmp_path):
    (folder := tmp_path / "set").mkdir()
    for name, labels in {"p1": [0, 0], "p2": [0, 0, 1], "p3": [1]}.items():
        frame = pd.DataFrame(dict.fromkeys(VARIABLES, np.nan) | {"HR": [80, 81, 82][: len(labels)]})
        frame = frame.assign(ICULOS=frame.index + 5, Unit1=1, SepsisLabel=labels)
        frame.to_csv(folder / f"{name}.psv", sep="|", na_rep="NaN", index=False)
    paths = [folder, *(tmp_path / shutil.make_archive(str(tmp_path / "a"), kind, folder) for kind in ("gztar", "zip"))]
    first, *others = (physionet_series("s", PhysioNet(path="x"), path) for path in paths)
    assert sorted(first.patients) == ["p2", "p3"]
    assert values_of(first, "p2")[:, [0, -1]].tolist() == [[80, 5], [81, 6], [82, 7]]
    assert len(first.variables) == 37
    assert "SepsisLabel" not in first.variables
    assert [other.id for other in others] == [first.id] * 2
    (folder / "p3.psv").write_text((folder / "p3.psv").read_text().replace("80", "high"))
    with pytest.raises(InputError, match=r"line 2 of p3\.psv, column 'HR'"):
        physionet_series("s", PhysioNet(path="x"), folder)


def test_embeddings_keep_the_sources_own_clock(tmp_path):
    def keys(*times):
        series = read(tmp_path, [{"patient": "a", "hour": time, "x": 1, "died": 0} for time in times])
        return embeddings_table(
            series.patient_table(), series.stays.lengths, np.zeros((2, 1)), ["d"], False
        ).to_pydict()

    assert [keys(5, 6)[name] for name in ("hour", "time")] == [[5, 6], [None, None]]
    times = [datetime(2024, 1, 1, 23, 30), datetime(2024, 1, 2, 0, 30)]
    assert [keys(*times)[name] for name in ("hour", "time")] == [[0, 1], times]
