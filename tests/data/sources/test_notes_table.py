import gzip
import json
from random import Random

import pandas as pd
import pytest

from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.text.checks import check_classes
from raysweep.errors import InputError
from raysweep.space.tasks import NotesTable
from tests.tables import note_rows, write_csv

ROWS = note_rows()


def read(path, **keys):
    return table_cohort(
        "ward", NotesTable(**{"path": "x", "text": "text", "labels": "sick", "group": "patient"} | keys), path
    )


def removed(cohort):
    return {step.rule: step.removed for step in cohort.flow if step.removed}


def changed(number, **cells):
    return [row | cells if place == number else row for place, row in enumerate(ROWS)]


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


def test_another_encoding_is_refused_until_it_is_named(tmp_path):
    clean = read(write_csv(tmp_path / "a.csv", ROWS))
    assert clean.examples["group_id"][0] == "0007"
    path = rewrite(tmp_path / "a.csv", lambda old: old.decode().encode("cp1252"))
    with pytest.raises(InputError, match="`encoding`"):
        read(path)
    assert read(path, encoding="cp1252").id == clean.id


def test_half_a_surrogate_pair_and_a_huge_cell_are_read(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, changed(0, text="a \ud83d b"))))
    assert read(tmp_path / "a.jsonl").texts([0]) == ["a ? b"]
    assert read(write_csv(tmp_path / "a.csv", changed(0, text="# x" * 10**6))).texts([0]) == ["# x" * 10**6]


def test_rows_without_text_or_label_are_dropped_and_counted(tmp_path):
    rows = [ROWS[0] | {"text": " \n"}, ROWS[1] | {"sick": ""}, ROWS[2] | {"sick": "NA"}, *ROWS[3:]]
    cohort = read(write_csv(tmp_path / "a.csv", rows))
    assert removed(cohort) == {"No text": 1, "No label": 2}
    assert cohort.examples["doc_id"].tolist() == [str(number) for number in range(4, 121)]


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        (changed(2, sick="Zyxwv has sepsis"), {}, r"a\.csv, line 6, column 'sick': a label must be 0 or 1"),
        (changed(1, sick=2), {}, "line 4, column 'sick'"),
        (changed(1, patient=""), {}, "line 4, column 'patient': this id is empty"),
        (ROWS, {"text": "txt"}, r"line 1: there is no column 'txt'\. Did you mean 'text'\?"),
        (ROWS, {"id": "patient"}, "line 4, column 'patient': an earlier row has this id"),
        (ROWS, {"split": "old"}, "line 2, column 'old': a split must be"),
        (
            [row | {"part": "test" if number == 1 else "train"} for number, row in enumerate(ROWS)],
            {"split": "part"},
            "line 4, column 'part': the same patient is in another split at line 2",
        ),
        ([row | {"sick": 0} for row in ROWS], {}, r"a\.csv: in the train split of task 'ward', 'sick' is 0 in all"),
        ([row | {"sick": ""} for row in ROWS], {}, "no row is left"),
    ],
    ids=range(9),
)
def test_bad_input_names_the_place_and_quotes_no_patient(tmp_path, rows, keys, message):
    with pytest.raises(InputError, match=message) as refusal:
        check_classes(read(write_csv(tmp_path / "a.csv", rows), **keys))
    assert "Zyxwv" not in str(refusal.value)
    assert "0007" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.csv", lambda old: old[:-8], "line 240: this row's quoting is broken or the file is cut off"),
        ("a.csv", lambda old: old + b"1,0,0,a,b\n", "line 242: this row has 5 cells and the header has 4"),
        ("a.csv", lambda old: b"", "the file is empty"),
        ("a.csv.gz", lambda old: gzip.compress(old)[:-50], "cut off"),
        ("a.parquet", lambda old: old, "not what its name says"),
        ("a.xlsx", lambda old: old, "not what its name says"),
        ("a.jsonl", lambda old: old, "line 1: expected one JSON object"),
    ],
)
def test_damaged_files_are_refused(tmp_path, name, change, message):
    with pytest.raises(InputError, match=message):
        read(rewrite(write_csv(tmp_path / name, ROWS), change))


@pytest.mark.parametrize("seed", range(5))
def test_splits_are_by_patient_whatever_the_order_of_rows(tmp_path, seed):
    rows = note_rows(400, seed)
    first = read(write_csv(tmp_path / "a.csv", rows), split_seed=seed).examples
    Random(seed).shuffle(rows)
    second = read(write_csv(tmp_path / "a.csv", rows), split_seed=seed).examples
    assert pd.concat([first, second]).groupby("group_id")["split"].nunique().eq(1).all()
    shares = first["split"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"train": 0.7, "validation": 0.15, "test": 0.15}, abs=0.011)


def test_a_missing_validation_split_comes_from_training_alone(tmp_path):
    rows = [row | {"part": "Test" if number < 20 else "TRAIN"} for number, row in enumerate(ROWS)]
    cohort = read(write_csv(tmp_path / "a.csv", rows), split="part")
    assert cohort.rows("test").tolist() == list(range(20))
    assert len(cohort.rows("validation")) == pytest.approx(15, abs=1)


def export(tmp_path, notes, cutoff="2024-03-14 12:00", **keys):
    rows = [
        {"patient": 1, "stay": "A", "sick": "" if number else 1, "at": time, "left": cutoff, "text": text}
        for number, (time, text) in enumerate(notes)
    ]
    return read(write_csv(tmp_path / "a.csv", rows), example="stay", time="at", cutoff="left", **keys)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
        "%Y/%m/%d %H:%M",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d %H:%M+01:00",
    ],
)
def test_an_export_is_joined_in_time_order_up_to_its_cut_off(tmp_path, spelling):
    times = {"on the minute": "03-14 12:00", "late": "03-14 12:01", "second": "03-02 09:00", "first": "02-03 17:00"}
    notes = [(pd.Timestamp(f"2024-{time}").strftime(spelling), text) for text, time in times.items()]
    cohort = export(tmp_path, [*notes, ("", "untimed")], cutoff=notes[0][0])
    assert cohort.texts([0]) == ["first\n\nsecond\n\non the minute"]
    assert removed(cohort) == {"No time": 1, "After the cut-off": 1}
    assert cohort.labels["sick"].tolist() == [1]


@pytest.mark.parametrize("midnight", ["", "T00:00:00"])
def test_a_note_with_only_a_date_counts_as_written_at_its_end(tmp_path, midnight):
    cohort = export(tmp_path, [(f"2024-03-13{midnight}", "before"), (f"2024-03-14{midnight}", "perhaps after")])
    assert cohort.texts([0]) == ["before"]
    assert "1 note from the day of the cut-off" in cohort.warnings[0]


def test_ambiguous_times_are_refused_until_settled(tmp_path):
    notes = [("01/02/2024", "a"), ("02/01/2024", "b")]
    with pytest.raises(InputError, match=r"line 2, column 'at'.*`date_order`"):
        export(tmp_path, notes)
    assert export(tmp_path, notes, date_order="dmy").texts([0]) == ["b\n\na"]
    assert export(tmp_path, notes, date_order="mdy").texts([0]) == ["a\n\nb"]
    for time, message in [
        ("45123", "expected a date"),
        ("March", "expected a date"),
        ("2024-01-01 10:00Z", "time zone"),
    ]:
        with pytest.raises(InputError, match=message):
            export(tmp_path, [(time, "a")])


def test_an_example_with_two_labels_is_refused(tmp_path):
    rows = [row | {"stay": "A", "sick": number} for number, row in enumerate(ROWS[:2])]
    with pytest.raises(InputError, match="line 4, column 'sick': the same example has another value at line 2"):
        read(write_csv(tmp_path / "a.csv", rows), example="stay")


def test_a_two_digit_year_that_could_come_first_is_not_guessed(tmp_path):
    notes = [("24-01-30 09:00", "before"), ("24-02-01 09:00", "after")]
    with pytest.raises(InputError, match="`date_order`"):
        export(tmp_path, notes, cutoff="24-01-31 09:00")
    assert export(tmp_path, notes, cutoff="24-01-31 09:00", date_order="ymd").texts([0]) == ["before"]


def test_a_line_of_a_note_is_never_listed_as_the_columns(tmp_path):
    (tmp_path / "a.csv").write_text('BODY,LABEL\n"Seen today.\nZyxwv 84M, sick, on pressors",1\n')
    with pytest.raises(InputError, match="no column 'text'") as refusal:
        read(tmp_path / "a.csv")
    assert "Zyxwv" not in str(refusal.value)


def test_an_exports_copies_footer_and_pending_labels_are_dropped_and_counted(tmp_path):
    rows = [row | {"case": number, "at": "2024-01-01"} for number, row in enumerate(ROWS)]
    clean = write_csv(tmp_path / "clean.csv", rows[1:])
    footer = dict.fromkeys(rows[0], "") | {"patient": "Total rows: 122"}
    messy = write_csv(tmp_path / "a.csv", [rows[0] | {"sick": "PENDING"}, *rows[1:], *rows[5:7], footer])
    with pytest.raises(InputError, match=r"line 2, column 'sick'.*`unknown_labels`"):
        read(messy, id="case")
    for keys in ({"id": "case"}, {"example": "case", "time": "at"}):
        cohort = read(messy, unknown_labels="Pending", **keys)
        assert cohort.id == read(clean, **keys).id
        assert removed(cohort) == {"No id, text or label": 1, "A copy of an earlier row": 2, "No label": 1}


def test_a_column_is_suggested_from_one_of_its_words(tmp_path):
    (tmp_path / "a.csv").write_text("Export\n\nHospital Patient Number,sick,text\n1,1,a\n")
    with pytest.raises(InputError, match="Did you mean 'Hospital Patient Number'"):
        read(tmp_path / "a.csv")
