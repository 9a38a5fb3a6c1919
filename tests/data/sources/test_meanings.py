"""In a long table, different things are never merged, and the future never enters."""

import numpy as np
import pandas as pd
import pytest

from raysweep.errors import InputError
from tests.series import HOURS, START, as_meds, events, read, removed, with_variable

MEDS = {"source": "meds", "path": "meds", "outcomes": "labels.parquet", "labels": ["died"], "max_hours": HOURS}


def first_values(cohort, name):
    """Each example's, in the hour of `with_variable`."""
    return cohort.values[:, 0, cohort.variables.index(name)]


def is_marked(cohort, name):
    return (first_values(cohort, name) == 1).astype(int).tolist()


@pytest.mark.parametrize("source", ["events", "meds"])
@pytest.mark.parametrize(
    ("names", "values"), [(("H33..", "h33.."), ("", "")), (("XaIyz", "XaIyZ"), ("", "")), (("CO", "Co"), (5, 0.2))]
)
def test_codes_that_differ_only_in_letter_case_stay_apart(tmp_path, source, names, values):
    frame = with_variable(events(60), lambda n: names[n % 2], lambda n: values[n % 2])
    if source == "meds":
        as_meds(tmp_path, frame)
    cohort = read(tmp_path, frame) if source == "events" else read(tmp_path, base=MEDS)
    for parity, name in enumerate(names):
        assert np.array_equal(~np.isnan(first_values(cohort, name)), cohort.labels["died"] == parity)


@pytest.mark.parametrize("spellings", [("pulse", "PULSE"), ("HR", "hr")])
def test_spellings_of_one_name_are_refused_by_name_until_a_key_settles_them(tmp_path, spellings):
    clean = events(60).replace({"variable": {"pulse": spellings[0]}})
    is_other = (clean["variable"] == spellings[0]) & (clean["patient"] % 3 == 0)
    mixed = clean.assign(variable=clean["variable"].mask(is_other, spellings[1]))
    with pytest.raises(InputError, match="letter case") as refusal:
        read(tmp_path, mixed)
    assert all(f"'{one}'" in str(refusal.value) for one in spellings)
    assert read(tmp_path, mixed, letter_case="ignored").id == read(tmp_path, clean).id
    assert set(spellings) <= set(read(tmp_path, mixed, letter_case="matters").variables)


def test_results_are_neither_folded_nor_shortened(tmp_path):
    long = "carcinoma of the upper outer quadrant of the breast, "
    frame = with_variable(events(60), "antigen", lambda n: "Cc"[n % 2])
    cohort = read(tmp_path, with_variable(frame, "finding", lambda n: long + ["absent", "present"][n % 2]))
    for name in ("antigen=c", f"finding={long}present"):
        assert is_marked(cohort, name) == cohort.labels["died"].tolist()
    with pytest.raises(InputError, match="results of culture 'NEGATIVE' and 'Negative' differ only in letter case"):
        read(tmp_path, with_variable(events(60), "culture", lambda n: ["Negative", "NEGATIVE"][n % 2]))


def test_units_are_one_only_where_letter_case_cannot_matter(tmp_path):
    frame = with_variable(events(60), "insulin", 5, unit=lambda n: "MU" if n % 4 == 0 else "mU")
    frame = with_variable(frame, "urea", 7, unit=lambda n: ["mg/dL", "MG/DL", "mg / dl"][n % 3])
    cohort = read(tmp_path, frame)
    assert np.array_equal(np.isnan(first_values(cohort, "insulin")), cohort.examples["group_id"].astype(int) % 4 == 0)
    assert set(first_values(cohort, "urea")) == {7}
    assert "insulin, 15 values: in another unit, such as MU, where the model's is mU" in " ".join(cohort.warnings)
    converted = read(tmp_path, frame, unit_factors={"insulin": {"MU": 1e9}})
    assert set(first_values(converted, "insulin")) == {5, 5e9}


@pytest.mark.parametrize(
    "results", [("NEG", "TR", "2+"), ("18-39", "40-64", "65+"), ("<18", "18-64", ">=18"), ("1a", "1b", "2a")]
)
def test_grades_and_bands_are_categories(tmp_path, results):
    cohort = read(tmp_path, with_variable(events(90), "grade", lambda n: results[n % 3]))
    for number, result in enumerate(results):
        wanted = cohort.examples["group_id"].astype(int) % 3 == number
        assert is_marked(cohort, f"grade={result.lower()}") == wanted.tolist()
    assert "grade" not in cohort.variables


def test_a_variable_of_words_and_numbers_keeps_both_and_measurements_in_text_are_no_categories(tmp_path):
    frame = with_variable(events(90), "protein", lambda n: ["NEG", "TR", 30 * n][n % 3])
    cohort = read(tmp_path, with_variable(frame, "pressure", lambda n: f"{120 if n % 2 else n}/80"))
    assert [name for name in cohort.variables if name.startswith("pr")] == ["protein", "protein=neg", "protein=tr"]
    assert "Left out 1 variable whose values, like 120/80" in " ".join(cohort.warnings)


def test_many_bands_and_a_few_grades_among_numbers_are_categories(tmp_path):
    frame = with_variable(events(290), "band", lambda n: f"{n % 22 * 5}-{n % 22 * 5 + 4}")
    frame = with_variable(frame, "edema", lambda n: "2+" if n % 9 == 0 else 0).assign(split="train")
    frame.loc[frame["patient"] >= 374, "split"] = np.where(frame["patient"] % 4 < 2, "dev", "test")[
        frame["patient"] >= 374
    ]
    cohort = read(tmp_path, frame, split="split")
    assert (sum(name.startswith("band=") for name in cohort.variables), "edema=2+" in cohort.variables) == (22, True)


@pytest.mark.parametrize("source", ["events", "meds"])
@pytest.mark.parametrize("death", ["MEDS_DEATH", "MEDS_DEATH//HOSPITAL"])
def test_a_death_or_a_birth_under_any_of_its_codes_is_no_input(tmp_path, source, death):
    frame = events(60)
    first = frame.drop_duplicates("patient")
    dead = first[first["patient"] < 125].assign(variable=death, hour=2.0, value=np.nan)
    born = first.assign(variable="MEDS_BIRTH//EST", hour=-50 * 365.25 * 24, value=np.nan)
    as_meds(tmp_path, frame := pd.concat([frame, dead, born]))
    cohort = read(tmp_path, frame, descriptors=[]) if source == "events" else read(tmp_path, base=MEDS)
    assert removed(cohort) == {"The outcome came before the time of prediction": 25}
    assert cohort.variables == ["lactate", "marker", "pulse", "sodium"]
    assert cohort.static[:, cohort.descriptors.index("Age at prediction")] == pytest.approx(50, abs=0.01)


def test_meds_follows_the_rules_about_times_of_any_long_table(tmp_path):
    frame = events(30)
    dated = frame.drop_duplicates("patient").assign(variable="discharge code", hour=-6.5)  # midnight there
    as_meds(tmp_path, pd.concat([frame, dated]), zone="Asia/Tokyo")
    assert "discharge code" not in read(tmp_path, base=MEDS, max_hours=24).variables
    labels = pd.read_parquet(tmp_path / "labels.parquet")
    labels.assign(prediction_time=START + pd.Timedelta(hours=HOURS)).to_parquet(tmp_path / "labels.parquet")
    with pytest.raises(InputError, match="have a zone and others have none"):
        read(tmp_path, base=MEDS)
    as_meds(tmp_path, pd.concat([frame, frame.head(1).assign(variable="MEDS_DEATH")]))
    with pytest.raises(InputError, match=r"0\.parquet, row \d+, column 'time': a death needs its time"):
        read(tmp_path, base=MEDS)


def test_an_event_with_no_time_is_an_input_only_if_the_task_names_it(tmp_path):
    frame = with_variable(events(60), "discharge_disposition", lambda n: ["home", "expired"][n % 2], hour=np.nan)
    unnamed, named = read(tmp_path, frame, descriptors=[]), read(tmp_path, frame)
    assert (unnamed.descriptors, named.descriptors) == ([], ["age"])
    assert "Left out 1 variable with no time: discharge_disposition." in " ".join(named.warnings)


@pytest.mark.parametrize("source", ["events", "hourly"])
def test_hours_may_have_an_exponent(tmp_path, source):
    frame = events(12).dropna()
    if source == "hourly":
        frame = frame.query("variable == 'marker'").drop(columns="variable")
    written = frame.assign(
        hour=frame["hour"].map("{:.3E}".format).replace({"5.000E-01": "5E-01", "1.500E+00": "1.5E+000"})
    )
    assert len({read(tmp_path, own, source=source, descriptors=[]).id for own in (frame, written)}) == 1


def test_a_users_model_of_series_is_not_tested_on_the_rows_that_a_table_marks_for_training(tmp_path):
    frame = events(12).assign(Split=lambda rows: np.where(rows["patient"] < 108, "train", "test"))
    keys = {"variables": ["lactate"], "models": {"model": "wards:Own", "weights": "own.pt"}}
    assert [len(read(tmp_path, frame, **keys | more).rows("test")) for more in ({}, {"split": "none"})] == [4, 12]
