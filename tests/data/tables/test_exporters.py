"""Tables as other programs write them."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysweep import limits
from raysweep.data.sources.features_table import features_cohort
from raysweep.data.sources.hourly_table import table_series
from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.errors import InputError
from raysweep.space.tasks import ColumnsTable, HourlyTable, NotesTable
from tests.tables import hourly_rows, note_rows

NOTES = pd.DataFrame(note_rows(40)).assign(
    patient=np.arange(40) // 2 + 99_990, at=pd.date_range("2021-03-03 14:05", periods=40, freq="-7h")
)
NOTES["text"] += " 5\\6"
NOTES = NOTES.astype({"sick": float}).assign(sick=lambda frame: frame["sick"].mask(frame.index == 3))
HOURS = pd.DataFrame(hourly_rows(12)).replace("", np.nan).infer_objects().astype({"patient": int})
HOURS["empty"] = np.nan
HOURS["ventilated"] = HOURS["hour"] % 2


def notes(path, **keys):
    return table_cohort(
        "ward", NotesTable(path="x", text="text", labels="sick", group="patient", time="at", **keys), path
    )


def hours(path, **keys):
    return table_series("icu", HourlyTable(path="x", group="patient", outcome="died", **{"time": "hour"} | keys), path)


def as_csv(frame, missing, dates="%Y-%m-%d %H:%M:%S", words=("0", "1"), **options):
    flags = {name: frame[name].map(dict(enumerate(words))) for name in ("sick", "ventilated") if name in frame}
    return frame.assign(**flags).to_csv(na_rep=missing, date_format=dates, **{"index": False} | options)


def as_r(frame, heading='"",'):
    text = as_csv(
        frame.set_axis(range(1, len(frame) + 1)).rename(str),
        "NA",
        words=("FALSE", "TRUE"),
        index=True,
        quoting=csv.QUOTE_NONNUMERIC,
    )
    return heading + text[3:].replace('"NA"', "NA").replace(",100000,", ",1e+05,")


WRITERS = {
    "pandas.csv": lambda frame: frame.to_csv(),
    "pandas, saved twice.csv": lambda frame: pd.read_csv(io.StringIO(frame.to_csv())).reset_index().to_csv(),
    "pandas.jsonl": lambda frame: "\n".join(
        json.dumps(row, default=lambda time: time.value // 10**6) for row in frame.to_dict("records")
    ),
    "pandas.parquet": lambda frame: frame.set_axis(frame.index[::-1] ** 2).to_parquet(),
    "polars.csv": lambda frame: as_csv(frame, "", "%Y-%m-%dT%H:%M:%S.%f", ("false", "true")),
    "R.csv": as_r,
    "R's write.table.csv": lambda frame: as_r(frame, heading=""),
    "readr.csv": lambda frame: as_csv(frame.rename_axis("...1"), "NA", "%Y-%m-%dT%H:%M:%SZ", ("F", "T"), index=True),
    "Hive.csv": lambda frame: as_csv(frame, "\\N"),
    "SAS.csv": lambda frame: as_csv(frame.rename_axis("Obs"), ".", "%d%b%Y:%H:%M:%S", "NY", index=True),
    "SAS, short years.csv": lambda frame: as_csv(frame, ".A", "%d%b%y:%H:%M:%S.000"),
    "Stata.csv": lambda frame: as_csv(frame, ".b", "%d%b%Y %H:%M:%S", ("No", "Yes")),
    "Stata.dta": lambda frame: (frame.to_stata(stream := io.BytesIO(), version=118), stream.getvalue())[1],
    "REDCap.csv": lambda frame: as_csv(
        frame.assign(redcap_event_name="day_1", vitals_complete=2), "", "%Y-%m-%d %H:%M", ("Unchecked", "Checked")
    ),
}


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", WRITERS)
def test_each_programs_export_gives_the_same_task(tmp_path, form):
    assert notes(saved(tmp_path / form, WRITERS[form](NOTES))).id == notes(NOTES).id
    assert hours(saved(tmp_path / form, WRITERS[form](HOURS))).id == hours(HOURS).id


def test_sparks_quotes_need_their_key(tmp_path):
    text = NOTES.to_csv(index=False, doublequote=False, escapechar="\\", quoting=csv.QUOTE_NONNUMERIC)
    path = saved(tmp_path / "a.csv", text)
    assert notes(path, quotes="backslash").id == notes(NOTES).id
    with pytest.raises(InputError, match=r"line 2: .* set the task's `quotes` to backslash"):
        notes(path)


@pytest.mark.parametrize("kind", ["snappy.parquet", "csv"])
def test_a_folder_of_parts_is_one_table(tmp_path, kind):
    for name in ("_SUCCESS", ".part-0.crc", "part-99.csv"):
        (tmp_path / name).write_text("x" * name.endswith("crc"))
    for number in range(12):
        part = NOTES[4 * number : 4 * number + 4]
        saved(tmp_path / f"part-{number}-c000.{kind}", part.to_csv(index=False) if kind == "csv" else part.to_parquet())
    assert notes(tmp_path).id == notes(NOTES).id
    with pytest.raises(InputError, match=rf"(row 1|line 2) of part-0-c000\.{kind}, column 'text': a split must be"):
        notes(tmp_path, split="text")
    (empty := tmp_path / "part-50.parquet").touch()
    with pytest.raises(InputError, match=r"part-50\.parquet: the file is cut off"):
        notes(tmp_path)
    empty.unlink()
    (tmp_path / "old copy.csv").write_text("a,b")
    with pytest.raises(InputError, match=r"this one holds old copy\.csv"):
        notes(tmp_path)


def test_a_partitions_folder_is_a_column_and_all_parts_count_towards_the_limit(tmp_path, monkeypatch):
    frame = NOTES.assign(split=["test"] * 10 + ["train"] * 20 + ["val"] * 10)
    frame.to_parquet(tmp_path, partition_cols=["split"])
    assert notes(tmp_path, split="split").id == notes(frame, split="split").id
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 6000)
    with pytest.raises(InputError, match=f"{tmp_path}: this expands"):
        notes(tmp_path)


def test_features_may_be_in_a_folder_that_is_named_as_a_parquet_file(tmp_path):
    frame = HOURS.drop_duplicates("patient")
    (folder := tmp_path / "patients.parquet").mkdir()
    frame.to_parquet(folder / "part-0.parquet")
    task = ColumnsTable(path="x", features="hour", labels="died", group="patient", models={"function": "a:b"})
    cohort = features_cohort("ward", task, folder)
    assert cohort.features["hour"].tolist() == frame["hour"].tolist()
    assert cohort.examples["group_id"].tolist() == frame["patient"].astype(str).tolist()


def test_what_an_exporter_added_is_left_out_and_said_unless_it_is_asked_for():
    frame = HOURS.assign(**{"Unnamed: 0": HOURS.index, "X": HOURS["pulse"], "serial": HOURS.index})
    left_out, suspect = (found := hours(frame)).warnings
    assert found.variables == [*hours(HOURS).variables, "X"]
    assert ("columns: Unnamed: 0." in left_out, "like a row number: serial." in suspect) == (True, True)
    assert hours(frame, variables=["Unnamed: 0"]).variables == ["Unnamed: 0"]


def test_a_column_of_remarks_is_refused_with_the_way_out():
    with pytest.raises(InputError, match=r"row 1, column 'Remarks': .* the task's `variables`"):
        hours(HOURS.assign(Remarks="slept"))


@pytest.mark.parametrize(
    ("unit", "each"), [("minutes", 60), ("seconds", 3600), ("milliseconds", 36e5), ("days", 1 / 24)]
)
def test_a_clock_in_another_unit_needs_its_key(unit, each):
    frame = HOURS.assign(hour=(HOURS["hour"] + 1) * each)
    assert hours(frame, time_unit=unit).id == hours(HOURS.assign(hour=HOURS["hour"] + 1)).id
    if unit == "days":
        assert "`time_unit`" in hours(frame, repeats="mean").warnings[0]
    else:
        with pytest.raises(InputError, match=r"column 'hour'.*`time_unit`"):
            hours(frame)


def test_sparse_hours_and_a_clock_named_for_another_unit_are_read_once_the_unit_is_given():
    for frame, time in (
        (HOURS.assign(hour=HOURS["hour"] * 24), "hour"),
        (HOURS.rename(columns={"hour": "Day"}), "day"),
    ):
        with pytest.raises(InputError, match="`time_unit`"):
            hours(frame, time=time)
        assert hours(frame, time=time, time_unit="hours").warnings == []


def test_durations_are_a_clock(tmp_path):
    frame = HOURS.assign(hour=pd.to_timedelta(HOURS["hour"], "h"))
    for source in (frame, saved(tmp_path / "a.csv", frame.to_csv()), saved(tmp_path / "a.parquet", frame.to_parquet())):
        assert hours(source).id == hours(HOURS).id


def test_hours_pass_evenly_through_a_change_of_clocks():
    frame = pd.DataFrame({"patient": 1, "hour": ["2021-03-14 01:30", "2021-03-14 03:30"], "died": 0, "pulse": [1, 2]})
    assert hours(frame, time_zone="America/New_York").stays.values.ravel().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("ids", "restored"),
    [
        (["1e+05", "7"], "100000"),
        (["1.2e+07", "11999999"], "12000000"),
        (["1.000010000000000000e+05"], "100001"),
        (["1.2e+07", "1.3e+07"], None),
        (["1.00001e+06", "999999"], None),
        (["1.2E+11", "11999999999"], None),
        ([2.0**53 + 2], None),
    ],
)
def test_an_id_with_an_exponent_is_restored_only_if_it_has_lost_no_digit(ids, restored):
    table = read_table(pd.DataFrame({"id": ids}), ["id"])
    if restored:
        assert cells.identifiers(table, "id")[1] == restored
    else:
        with pytest.raises(InputError, match="row 1, column 'id'"):
            cells.identifiers(table, "id")


@pytest.mark.parametrize(
    ("separator", "written", "meant"),
    [
        (";", ["104.874", "950"], None),
        ("\t", ["104.874", "950"], None),
        (",", ["104.874", "950"], 104.874),
        ("\t", ["104.874", "1.250"], 104.874),
        (";", ["104.874", "9.5"], 104.874),
        (";", ["104.874", "9,5"], 104_874),
        (";", ["104.874", "1.000.000"], 104_874),
    ],
)
def test_a_point_that_could_mark_thousands(tmp_path, separator, written, meant):
    path = saved(tmp_path / "a.csv", "\n".join(f"x{separator}{cell}" for cell in ["n", *written]))
    if meant:
        assert read_numbers(read_table(path, ["x", "n"]), ["n"], None)["n"].iloc[0] == meant
    else:
        with pytest.raises(InputError, match=r"line 2, column 'n': this point could mark thousands or decimals"):
            read_numbers(read_table(path, ["x", "n"]), ["n"], None)


@pytest.mark.parametrize("name", ["a.xlsx", "a.jsonl"])
def test_a_workbooks_or_jsons_own_numbers_have_no_decimal_mark(tmp_path, name):
    frame = pd.DataFrame({"x": 1, "n": [104.874, "1,5"]})
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert read_numbers(read_table(tmp_path / name, ["x", "n"]), ["n"], "comma")["n"].tolist() == [104.874, 1.5]


def test_bytes_are_text(tmp_path):
    for encoding in ("utf-8", "cp1252"):
        pq.write_table(pa.table(NOTES.assign(text=NOTES["text"].str.encode(encoding))), path := tmp_path / "a.parquet")
        assert (
            notes(path, encoding=encoding).id == notes(pd.read_parquet(path), encoding=encoding).id == notes(NOTES).id
        )
    with pytest.raises(InputError, match="`encoding`"):
        notes(path)


@pytest.mark.parametrize("header", ['id,"Last, First",text', "id , name , text"])
def test_a_notes_leading_spaces_survive_spaces_in_the_header(tmp_path, header):
    assert read_table(saved(tmp_path / "a.csv", f"{header}\n1,x,  fever"), ["id", "text"]).text("text")[2] == "  fever"


def test_a_space_after_every_separator_is_still_skipped(tmp_path):
    path = saved(tmp_path / "a.csv", 'id, text, more\n1, "fever, cough", x')
    assert read_table(path, ["id", "text"]).text("text")[2] == "fever, cough"


def test_a_note_that_r_wrote_as_missing_is_no_text():
    found = notes(NOTES.assign(text=["NA", "N/A", *NOTES["text"][2:]]))
    assert {step.rule: step.removed for step in found.flow}["No text"] == 1
