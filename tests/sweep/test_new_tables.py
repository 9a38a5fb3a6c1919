"""A new table is read as the training table was, so a patient scores the same in any company."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raysweep
from raysweep.data.sources.physionet import VARIABLES
from raysweep.errors import InputError
from tests.series import HOURS, TASK, as_meds, events, with_variable
from tests.tables import note_rows, run

QUICK = {"series": {"encoders": [], "c": 1}, "audit": {"analyses": []}, "challenge": {"models": "none"}}


def ward(patients=120):
    """Creatinine gives the outcome, and the rest have a part in it."""
    frame = events(patients).query("variable != 'lactate'")
    frame = with_variable(frame, "creatinine", lambda n: 0.8 + 2 * (n % 2) + n % 5 / 10, unit="mg/dL")
    frame = with_variable(frame, "lactate", lambda n: 2 + n % 2 + n % 7 / 7)
    frame = with_variable(frame, "smoker", lambda n: ["no", "yes", "former", "yes"][n % 4])
    return with_variable(frame, "protein", lambda n: ["NEG", "POS"][n % 2])


def wide(frame):
    timed = frame.dropna(subset="hour").query("variable != 'protein'").assign(hour=lambda rows: rows["hour"] // 1)
    table = timed.pivot_table("value", ["patient", "hour", "died"], "variable", aggfunc="first").reset_index()
    return table.assign(smoker=table["smoker"].replace("former", "no"))


def as_physionet(folder, frame, year):
    folder.mkdir(parents=True, exist_ok=True)
    numbers = frame[~frame["variable"].isin(["smoker", "protein"])].fillna({"hour": 0})
    for patient, rows in numbers.groupby("patient"):
        if year == 2012:
            times = rows["hour"].map(lambda hour: f"{int(hour):02}:{round(hour % 1 * 60):02}")
            columns = {"Time": times, "Parameter": rows["variable"], "Value": rows["value"]}
            pd.DataFrame(columns).to_csv(folder / f"{patient}.txt", index=False)
        else:
            hours = wide(frame[frame["patient"] == patient]).rename(columns={"creatinine": "Creatinine"})
            hours = hours.assign(ICULOS=hours["hour"] + 1).reindex(columns=VARIABLES)
            hours.assign(SepsisLabel=(hours["ICULOS"] > HOURS) * (patient % 2)).to_csv(
                folder / f"{patient}.psv", sep="|", index=False
            )
    return folder


def notes(frame):
    """Two a patient. The second is at a whole hour for some, and on their cut-off."""
    words = [row["text"].replace("septic", "") for row in note_rows(37)]
    rows = [
        {
            "patient": patient,
            "died": patient % 2,
            "at": 24,
            "hour": hour,
            "text": f"{words[patient % len(words)]} {end}",
        }
        for patient in frame["patient"].unique()
        for hour, end in ((3 + (patient % 3 == 0) / 2, patient), (24, "septic" * (patient % 2)))
    ]
    return pd.DataFrame(rows)


def saved(source, folder, frame):
    """What `predict` is given for these patients: the data, and any keys."""
    if source == "meds":
        as_meds(folder, frame)
        return folder / "meds", [f"outcomes={folder / 'labels.parquet'}"]
    if source.startswith("physionet"):
        return as_physionet(folder / source, frame, int(source[-4:])), []
    return {"events": lambda rows: rows, "hourly": wide, "table": notes}[source](frame), []


SOURCES = ("events", "hourly", "meds", "physionet2012", "physionet2019", "table")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The results folder, and each source's regression."""
    folder, frame = tmp_path_factory.mktemp("models"), ward()
    for source in SOURCES:
        if isinstance(data := saved(source, folder, frame)[0], pd.DataFrame):
            data.to_csv(folder / f"{source}.csv", index=False)
    frame.groupby("patient")["died"].first().rename_axis("RecordID").to_csv(folder / "outcomes.csv")
    shared = {"labels": "died", "max_hours": HOURS}
    tasks = {
        "events": TASK | {"path": "events.csv"},
        "hourly": TASK | {"source": "hourly", "path": "hourly.csv", "descriptors": []},
        "meds": shared | {"source": "meds", "path": "meds", "outcomes": "labels.parquet"},
        "physionet2012": shared | {"source": "physionet2012", "path": "physionet2012", "outcomes": "outcomes.csv"},
        "physionet2019": shared | {"source": "physionet2019", "path": "physionet2019", "labels": "SepsisLabel"},
        "table": {"path": "table.csv", "text": "text", "labels": "died", "group": "patient", "example": "patient"}
        | {"time": "hour", "cutoff": "at", "time_unit": "hours"},
        "embedded": {key: TASK[key] for key in TASK if key != "labels"} | {"path": "events.csv"},
    }
    temporal = {"lambda_agnostic": 1, "lambda_aware": [], "folds": 2, "epochs": 1, "dimensions": 2}
    space = QUICK | {"tasks": tasks, "temporal": temporal, "notes": {"encoders": [], "min_documents": 3}}
    results = raysweep.run(space, folder / "out", folder)
    trials = results.trials.query("attention == 'none'").set_index("task")["trial_id"].to_dict()
    return folder / "out", trials | {"embedded": results.temporal["trial_id"][0]}


def scores(models, data, overrides=(), source="events"):
    out, trials = models
    found = raysweep.predict(trials[source], data, out=out, overrides=overrides).set_index("doc_id")
    return found["predictions"].str[0]


def changed(frame, patient, variable, **cells):
    frame = frame.copy()
    frame.loc[(frame["patient"] == patient) & (frame["variable"] == variable), list(cells)] = list(cells.values())
    return frame


@pytest.mark.parametrize("source", SOURCES)
@settings(derandomize=True, max_examples=3, deadline=None)
@given(st.integers(0, 999))
def test_a_patient_scores_the_same_alone_in_any_company_and_in_any_order(models, tmp_path_factory, source, seed):
    rng, frame = np.random.default_rng(seed), ward(12)
    first, second, third = rng.choice([101, 103, 107, 109], 3, replace=False)
    frame = changed(frame, first, "creatinine", value=70, unit="umol/L")
    frame = changed(changed(frame, second, "lactate", value=""), third, "protein", value="30")
    together = scores(models, *saved(source, tmp_path_factory.mktemp("all"), frame), source)
    for company in ([first], [second], [third, 100], rng.choice(range(100, 112), 4, replace=False)):
        some = frame[frame["patient"].isin(company)].sample(frac=1, random_state=seed)
        found = scores(models, *saved(source, tmp_path_factory.mktemp("some"), some), source)
        assert len(found) == len(company)
        assert found.to_dict() == pytest.approx(together[found.index].to_dict(), abs=1e-6)


def test_a_value_in_another_unit_or_an_empty_one_is_missing_and_a_factor_converts_the_first(models, caplog):
    one = ward(4).query("patient == 100")
    other = changed(one, 100, "creatinine", value=0.8 * 88.4, unit="µmol/l")
    assert scores(models, other).item() == scores(models, one.query("variable != 'creatinine'")).item()
    assert "creatinine, 1 value: in another unit, such as umol/L, where the model's is mg/dL" in caplog.text
    converted = scores(models, other, [f"unit_factors={{creatinine: {{umol/L: {1 / 88.4}}}}}"]).item()
    assert converted == pytest.approx(scores(models, one).item(), rel=1e-5)
    assert converted != pytest.approx(scores(models, other).item(), rel=0.01)
    empty = changed(one, 100, "lactate", value="")
    assert scores(models, empty).item() == scores(models, one.query("variable != 'lactate'")).item()


def test_units_are_found_under_their_other_usual_names_and_their_lack_is_said(models, caplog):
    other = changed(ward(4).query("patient == 100"), 100, "creatinine", value=70, unit="umol/L")
    assert scores(models, other.rename(columns={"unit": "VALUEUOM"})).equals(scores(models, other))
    scores(models, other.drop(columns="unit"))
    assert "It gives no units" in caplog.text


def test_a_date_or_a_number_that_has_two_readings_is_read_as_in_training_or_refused(tmp_path):
    def written(frame, pattern):
        start = pd.Timestamp(2020, 4, 3, 22) + pd.to_timedelta(frame["patient"] - 100, "D")
        return frame.assign(hour=(start + pd.to_timedelta(frame["hour"], "h")).dt.strftime(pattern + " %H:%M"))

    table = with_variable(ward(60), "ck", lambda n: f"{1 + n % 2},300")
    table = table.assign(value=table["value"].astype(str))
    results = raysweep.run(QUICK | {"tasks": {"icu": TASK}}, tmp_path, written(table, "%d/%m/%Y"))

    def first_risk(frame, *overrides):
        found = raysweep.predict(results.trials["trial_id"][0], frame, out=tmp_path, overrides=overrides)
        return found["risk"][0][0]

    one = written(table, "%d/%m/%Y").query("patient == 100")
    wanted = first_risk(written(table, "%Y-%m-%d").loc[one.index], "decimal=point")
    assert first_risk(one) == wanted != first_risk(one, "date_order=mdy")
    with pytest.raises(InputError, match="own table had the order dmy; set the task's `date_order`"):
        first_risk(written(table, "%m/%d/%Y"))
    with pytest.raises(InputError, match="own table had a decimal point; set the task's `decimal`"):
        first_risk(one.assign(value=one["value"].str.replace(".", ",")))


def test_a_unit_is_refused_where_the_training_table_gave_none(models):
    one = changed(ward(4), 100, "lactate", unit="mg/dL")
    with pytest.raises(InputError, match="lactate is in mg/dL here, and the model's own unit was not stored"):
        scores(models, one)
    assert scores(models, one, ["unit=none"]).equals(scores(models, ward(4)))


def test_categories_are_as_in_training_whichever_of_them_a_table_has(models):
    frame, everyone = ward(8), scores(models, ward(8))
    yes_and_no = scores(models, frame[frame["patient"] % 4 != 2])
    assert yes_and_no.equals(everyone[yes_and_no.index])
    assert not scores(models, frame.query("variable != 'smoker'")).equals(everyone)
    assert scores(models, changed(frame, 107, "protein", value="30"))[:-1].equals(everyone[:-1])
    assert not scores(models, frame.query("variable != 'protein'"))[:-1].equals(everyone[:-1])


def test_rows_of_an_unknown_variable_are_counted_and_another_letter_case_is_refused(models, caplog):
    frame = ward(4)
    scores(models, frame.replace({"variable": {"pulse": "pulse."}}))
    rows = len(frame.query(f"variable == 'pulse' and hour <= {HOURS}"))
    assert f"Left out {rows} rows of 1 variable that the model does not know: 'pulse.' is like pulse" in caplog.text
    with pytest.raises(InputError, match="'PULSE' here and 'pulse' in training differ only in letter case"):
        scores(models, capitals := frame.replace({"variable": {"pulse": "PULSE"}}))
    assert scores(models, capitals, ["letter_case=ignored"]).equals(scores(models, frame))


def test_a_column_of_an_hourly_table_keeps_its_kind(models):
    table = wide(ward(4))
    as_numbers = table.assign(smoker=table["smoker"].map({"yes": "1", "no": "No"}))
    assert scores(models, as_numbers, source="hourly").equals(scores(models, table, source="hourly"))
    with pytest.raises(InputError, match="column 'lactate': expected a number"):
        scores(models, table.assign(lactate="no"), source="hourly")


def test_embed_reads_a_new_table_as_the_training_table_was(models, tmp_path):
    def embedded(frame):
        frame.to_csv(tmp_path / "new.csv", index=False)
        keys = "--set", "source=events", "--set", "group=patient", "--set", "time=hour"
        places = "--data", tmp_path / "new.csv", "--to", tmp_path / "new.parquet", "--out", models[0]
        run("embed", "--trial", models[1]["embedded"], *places, *keys)
        return (
            pd.read_parquet(tmp_path / "new.parquet").query("patient_id == '101'").filter(like="dimension").to_numpy()
        )

    frame = changed(ward(8), 101, "creatinine", value=70, unit="umol/L")
    assert embedded(frame.query("patient == 101")) == pytest.approx(embedded(frame), abs=1e-5)
    assert embedded(frame) != pytest.approx(embedded(ward(8)), abs=1e-3)


def test_an_external_table_in_another_unit_is_refused_until_it_has_a_factor(tmp_path):
    frame = ward()
    frame.to_csv(tmp_path / "ours.csv", index=False)
    is_creatinine, same = frame["variable"] == "creatinine", frame.assign(patient=frame["patient"] + 1000)
    same.to_csv(tmp_path / "same.csv", index=False)
    same.loc[is_creatinine, "value"] *= 88.4
    same.replace({"unit": {"mg/dL": "umol/L"}}).to_csv(tmp_path / "other.csv", index=False)

    def swept(**other):
        task = TASK | {"path": "ours.csv", "external": {"same": "same.csv", "other": {"path": "other.csv"} | other}}
        return raysweep.run(QUICK | {"tasks": {"icu": task}}, tmp_path / "out", tmp_path)

    with pytest.raises(InputError, match=r"other\.csv: most values of creatinine .* umol/L.* mg/dL.*unit_factors"):
        swept()
    rows = swept(unit_factors={"creatinine": {"umol/L": 1 / 88.4}}).external_instances.query("attention == 'none'")
    same, other = (np.stack(rows.loc[rows["table"] == name, "risk"]) for name in ("same", "other"))
    assert other == pytest.approx(same, abs=1e-5)
    assert same.mean() == pytest.approx(0.5, abs=0.05)
