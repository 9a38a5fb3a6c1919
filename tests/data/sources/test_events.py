"""Long tables of events, PhysioNet 2012 and MEDS; and labels for the other time-series sources."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysweep.data.hospital.tables import write_hospital
from raysweep.data.series import telling_ends
from raysweep.data.tables import reader
from raysweep.errors import InputError
from raysweep.space.schema import Hospital
from tests.series import HOURS, START, events, read, removed


def same(first, second):
    for name in ("values", "static"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    assert (first.variables, first.examples.to_dict(), first.labels.to_dict()) == (
        second.variables,
        second.examples.to_dict(),
        second.labels.to_dict(),
    )


def test_the_grid_is_each_hours_mean_up_to_the_time_of_prediction(tmp_path):
    frame = events(12)
    frame.loc[len(frame)] = [100, HOURS, "lactate", 5, 0]  # on the minute
    cohort = read(tmp_path, frame)
    seen = frame[frame["hour"] <= HOURS].assign(hour=lambda rows: rows["hour"].clip(upper=HOURS - 1).astype(int))
    wanted = seen.pivot_table("value", ["patient", "hour"], "variable")
    assert cohort.values.reshape(-1, 4) == pytest.approx(wanted.to_numpy(), nan_ok=True, rel=1e-6)
    assert (cohort.variables, cohort.descriptors, cohort.static[:2, 0].tolist()) == (list(wanted), ["age"], [40, 41])
    assert cohort.labels["died"].tolist() == [0, 1] * 6


def test_three_formats_of_the_same_records_give_the_same_grid(tmp_path):
    frame = events(24).replace({"variable": {"age": "Age"}})
    wanted, outcomes = read(tmp_path, frame), frame.groupby("patient")["died"].first()
    (tmp_path / "set-a").mkdir()
    for patient, rows in frame.fillna(0).groupby("patient"):
        lines = (
            f"{int(hour):02}:{round(hour % 1 * 60):02},{name},{value}" for _, hour, name, value, _ in rows.to_numpy()
        )
        (tmp_path / f"set-a/{patient}.txt").write_text(
            "\n".join(["Time,Parameter,Value", f"00:00,RecordID,{patient}", "00:00,Height,-1", *lines])
        )
    outcomes.rename_axis("RecordID").to_frame().assign(SOFA=outcomes).to_csv(tmp_path / "Outcomes-a.txt")
    shared = {"labels": ["died"], "max_hours": HOURS}
    same(wanted, read(tmp_path, base=shared, source="physionet2012", path="set-a", outcomes="Outcomes-a.txt"))

    (tmp_path / "meds/data/train").mkdir(parents=True)
    times = (START + pd.to_timedelta(frame["hour"], unit="h")).astype("M8[us]")
    columns = {
        "subject_id": frame["patient"],
        "time": times,
        "code": frame["variable"],
        "numeric_value": frame["value"].astype("f4"),
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "meds/data/train/0.parquet")
    labels = {
        "subject_id": outcomes.index,
        "prediction_time": START + pd.Timedelta(hours=HOURS),
        "boolean_value": outcomes.to_numpy(bool),
    }
    pd.DataFrame(labels).to_parquet(tmp_path / "labels.parquet")
    same(wanted, read(tmp_path, base=shared, source="meds", path="meds", outcomes="labels.parquet"))
    embedded = read(tmp_path, base={"max_hours": HOURS}, source="physionet2012", path="set-a")
    assert embedded.stays.only(np.argsort(embedded.patients)).values == pytest.approx(
        wanted.values.reshape(-1, 4), nan_ok=True
    )

    pd.DataFrame(columns).drop(columns="code").to_parquet(tmp_path / "meds/data/train/0.parquet")
    with pytest.raises(InputError, match=r"0\.parquet: it does not follow MEDS's DataSchema.*code"):
        read(tmp_path, base=shared, source="meds", path="meds", outcomes="labels.parquet")


def test_a_file_read_in_parts_and_saved_as_people_do_gives_the_same(tmp_path, monkeypatch):
    frame, wanted = events(12), read(tmp_path, events(12))
    monkeypatch.setattr(reader, "_ROWS_AT_ONCE", 50)
    frame.to_parquet(tmp_path / "events.parquet")
    dated = frame.assign(hour=(START + pd.to_timedelta(frame["hour"], unit="h")).dt.strftime("%d/%m/%Y %H:%M")).rename(
        columns=str.upper
    )
    (tmp_path / "events.csv").write_text(
        "An export\n\n" + dated.drop(columns="DIED").to_csv(sep=";", decimal=",", index=False)
    )
    labels = frame[["patient", "died"]].drop_duplicates().assign(at=START + pd.Timedelta(hours=HOURS))
    labels.replace({"died": {0: "No", 1: "Yes"}}).to_csv(tmp_path / "labels.csv")
    same(wanted, read(tmp_path, path="events.parquet"))
    same(wanted, read(tmp_path, path="events.csv", outcomes="labels.csv", cutoff="at", date_order="dmy"))


def test_a_partitions_folder_is_a_column_of_events_too(tmp_path):
    frame = events(24).assign(split=lambda rows: np.where(rows["patient"] < 118, "train", "test"))
    frame.to_parquet(tmp_path / "events", partition_cols=["split"])
    cohort = read(tmp_path, path="events", split="split")
    same(read(tmp_path, frame, split="split"), cohort)
    assert [warning.code for warning in cohort.warnings] == ["no_validation_split"]
    own = {"models": [{"function": "scoring:risk"}], "variables": ["lactate"]}
    assert len(read(tmp_path, path="events", **own).rows("test")) == 6


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    st.integers(0, 99),
    st.sampled_from(["lactate", "age", "new", "died"]),
    st.sampled_from(["7", "1e9", "<3", "text", ""]),
)
def test_nothing_after_the_time_of_prediction_changes_any_input(tmp_path_factory, seed, name, value):
    folder, rng, frame = (
        tmp_path_factory.mktemp("future"),
        np.random.default_rng(seed),
        events(12).astype({"value": str}),
    )
    frame = frame.assign(
        unit="u", at=frame["patient"].map(dict(zip(range(100, 112), rng.integers(2, HOURS, 12), strict=True)))
    )
    later = frame["hour"] > frame["at"]
    changed = pd.concat(
        [
            frame[~later],
            frame[later].assign(value=value, unit="other"),
            frame[later].assign(variable=name, hour=frame["at"] + 1e-3),
        ]
    )
    keys = {"cutoff": "at", "descriptors": ["age", "marker"]}
    assert read(folder, changed, **keys).id == read(folder, frame, **keys).id
    assert read(folder, frame.assign(at=frame["at"] + 1), **keys).id != read(folder, frame, **keys).id


def test_variables_are_chosen_on_training_patients_and_no_label_is_one(tmp_path):
    frame = events(40)
    test = read(tmp_path, frame).examples.query("split != 'train'")["group_id"].astype(int)
    held_out = frame[frame["patient"].isin(test)].assign(variable="rare")
    leak = frame.assign(variable="Died", value=frame["died"])
    assert read(tmp_path, pd.concat([frame, held_out, leak])).variables == ["lactate", "marker", "pulse", "sodium"]
    assert read(tmp_path, frame, max_variables=2).variables == ["lactate", "marker"]
    with pytest.raises(InputError, match="no training patient has 'lactat'"):
        read(tmp_path, frame, variables=["lactat"])


def test_each_fault_has_its_rule_and_its_count(tmp_path):
    frame = events(12).astype({"value": object}).assign(unit="mmol/L")
    extra = [
        (100, 0.3, "pulse", "hemolysed", "mmol/L"),
        (100, 1.3, "sodium", "<0.5", "MMOL/l"),
        (100, 2.3, "lactate", 900, "mg/dL"),
    ]
    extra += [
        (100, 3.25, "lactate", 20, ""),
        (112, 99, "pulse", 70, ""),
    ]
    frame = pd.concat(
        [
            frame.query("not (patient == 100 and variable == 'sodium')"),
            pd.DataFrame(extra, columns=frame.columns.drop("died")),
        ]
    )
    outcomes = pd.DataFrame({"patient": range(101, 114), "died": [1, 0] * 6 + [1], "when": [3, *[np.nan] * 11, np.nan]})
    pd.concat([outcomes.drop(index=5), pd.DataFrame({"patient": [100], "died": [0]})]).to_csv(tmp_path / "outcomes.csv")
    cohort = read(tmp_path, frame, outcomes="outcomes.csv", outcome_time="when")
    assert removed(cohort) == {
        "No label": 1,
        "A label for a patient with no events": 1,
        "The outcome came before the time of prediction": 1,
        "Nothing measured by the time of prediction": 1,
    }
    for said in (
        "1 value: in another unit",
        "1 value: text",
        "Of sodium, 1 value: bounds",
        "repeated for 1 value",
    ):
        assert said in " ".join(cohort.warnings)
    lactate, sodium = cohort.values[0, :, 0], cohort.values[0, :, 3]
    assert (lactate[2] < 2, 10.5 <= lactate[3] <= 11, sodium[1]) == (True, True, 0.5)


def test_a_date_with_no_time_of_day_cannot_slip_in_before_the_cutoff(tmp_path):
    frame = events(12)
    frame = frame.assign(hour=START + pd.to_timedelta(frame["hour"], unit="h"), at=START + pd.Timedelta(hours=HOURS))
    dated = frame.dropna().assign(variable="discharge code", hour=START.normalize())
    timed_later = dated.head(1).assign(hour=START + pd.Timedelta(days=300))
    cohort = read(tmp_path, pd.concat([frame, dated, timed_later]), cutoff="at", max_hours=24)
    assert "discharge code" not in cohort.variables
    assert "Left out 12 values from the day of a prediction" in " ".join(cohort.warnings)
    with pytest.raises(InputError, match="have a zone and others have none"):
        read(tmp_path, frame.assign(hour=frame["hour"].dt.tz_localize("Asia/Tokyo")), cutoff="at")


def test_words_are_categories_only_where_many_patients_have_them(tmp_path):
    frame = events(80).astype({"value": object})
    one_each = frame.drop_duplicates("patient")
    kinds = {
        "smoker": lambda n: ["No", "former", "current"][n % 3],
        "insured": lambda n: ["no", "yes"][n % 2],
        "nurse": lambda n: "Zyxwv" if n < 110 else "",
        "Died at": lambda n: 5,
        "lactate": lambda n: 9,
    }
    more = [one_each.assign(variable=name, value=one_each["patient"].map(value)) for name, value in kinds.items()]
    named = ["age", "insured", "nurse", "smoker"]
    cohort = read(tmp_path, pd.concat([frame, *more]).assign(died_at=np.nan), outcome_time="died_at", descriptors=named)
    assert cohort.descriptors == ["age", "insured", "nurse", "smoker=current", "smoker=former", "smoker=no"]
    assert cohort.static[:2, 1].tolist() == [0, 1]
    assert "lactate, 80 values: with no time" in " ".join(cohort.warnings)


def test_records_that_the_outcome_stops_are_warned_of(tmp_path):
    frame = events(40)
    assert telling_ends(read(tmp_path, frame)) == []
    assert "ROC AUC of 1.00" in telling_ends(read(tmp_path, frame[~((frame["died"] == 1) & (frame["hour"] > 5))]))[0]


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (
            lambda rows: rows.assign(died=rows.index % 2),
            {},
            r"row \d+, column 'died': the same example has another value",
        ),
        (lambda rows: rows.rename(columns={"hour": "minutes"}), {"time": "minutes"}, "Set `time_unit`"),
        (lambda rows: rows.assign(at=START), {"cutoff": "at"}, "some of the task's times are dates"),
        (lambda rows: rows.assign(hour=43_900 + rows["hour"] / 24), {}, "Set `time_unit`"),
        (lambda rows: rows.head(0), {}, "there are no rows"),
        (lambda rows: rows, {"variables": ["Died"]}, "both a label and an input"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, change, keys, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, change(events(6)), **keys)


def test_an_hourly_tables_label_may_say_when_the_outcome_came(tmp_path):
    wide = (
        events(12)
        .dropna()
        .assign(hour=lambda rows: rows["hour"] // 1)
        .pivot_table("value", ["patient", "hour"], "variable")
        .reset_index()
    )
    wide = wide.query("patient != 110 or hour < 5")
    onset = wide["patient"].map({101: 2, 103: HOURS, 105: HOURS + 1, 107: HOURS})
    cohort = read(
        tmp_path, wide.assign(died=(wide["hour"] >= onset).astype(int)), source="hourly", descriptors=["marker"]
    )
    assert removed(cohort)["The outcome came before the time of prediction"] == 1
    assert cohort.examples["doc_id"][cohort.labels["died"] == 1].tolist() == ["103", "105", "107"]
    assert (cohort.values.shape, cohort.variables) == ((10, HOURS, 3), ["lactate", "pulse", "sodium"])


def test_mimic_gives_death_in_hospital_among_those_still_there(tmp_path):
    write_hospital(tmp_path / "mimic", Hospital(patients=400, words=20))
    cohort = read(tmp_path, base={"source": "mimic", "labels": ["died"]}, path="mimic", max_hours=168)
    admissions, stays = (pd.read_csv(tmp_path / f"mimic/{name}.csv") for name in ("ADMISSIONS", "ICUSTAYS"))
    first = (
        admissions.merge(stays, on=["SUBJECT_ID", "HADM_ID"])
        .sort_values("INTIME")
        .drop_duplicates("SUBJECT_ID")
        .set_index("SUBJECT_ID")
    )
    first = first.loc[cohort.examples["group_id"].astype(int)]
    assert cohort.labels["died"].tolist() == first["DEATHTIME"].notna().astype(int).tolist()
    assert (pd.to_datetime(first["DISCHTIME"]) - pd.to_datetime(first["INTIME"]) > pd.Timedelta(hours=168)).all()
    assert cohort.labels["died"].any()
    assert removed(cohort)["The outcome came before the time of prediction"] > 0
