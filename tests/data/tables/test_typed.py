"""Parquet files and data frames, whose cells have types."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysweep import limits
from raysweep.data.sources.hourly_table import table_series
from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.times import read_times
from raysweep.errors import InputError
from raysweep.space.tasks import HourlyTable, NotesTable
from tests.tables import hourly_rows, note_rows

NOON = datetime(2024, 1, 31, 12)
NOTES = NotesTable(path="x", text="text", labels="sick", group="patient", time="at")
HOURS = HourlyTable(path="x", group="patient", time="hour", outcome="died")


@pytest.fixture(params=["parquet", "frame", "frame of Arrow"])
def read(request, tmp_path):
    def read(**columns):
        pq.write_table(given := pa.table(columns), path := tmp_path / "a.parquet", row_group_size=2)
        options = {"types_mapper": pd.ArrowDtype} if "Arrow" in request.param else {"integer_object_nulls": True}
        return read_table(path if request.param == "parquet" else given.to_pandas(**options), list(columns))

    return read


def notes():
    frame = pd.DataFrame(note_rows(40)).astype({"patient": int})
    return frame.assign(at=pd.date_range(NOON, periods=40, freq="7h"))


def test_typed_columns_and_strings_are_read_without_spelling_a_cell(read, monkeypatch):
    for module in ("table", "typed"):
        monkeypatch.setattr(f"raysweep.data.tables.{module}.spelt", None)
    table = read(whole=[1, 2], real=pa.array([0.1, None], pa.float32()), at=[NOON, None], note=["a", None])
    assert [dtype.kind for dtype in table.cells.dtypes] == [*"ifMO"]
    numbers = read_numbers(table, ["whole", "real"], None)
    np.testing.assert_array_equal(numbers, [[1, float(np.float32(0.1))], [2, np.nan]])
    assert read_times(table, ["at"], None)["at"].tolist() == [NOON, pd.NaT]


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        ([2**62 + 1, None, 7], ["4611686018427387905", "7"]),
        ([12.0, np.nan, -0.0], ["12", "0"]),
        ([Decimal("12345678901234567891"), None, Decimal(7)], ["12345678901234567891", "7"]),
        (pa.array(["007", " ", "8"]).dictionary_encode(), ["007", "8"]),
        (pa.array(["007", None, "8"], pa.string_view()), ["007", "8"]),
        ([date(2024, 1, 31), None, date(2024, 2, 1)], ["2024-01-31", "2024-02-01"]),
    ],
)
def test_ids_keep_their_digits_and_empty_rows_their_numbers(read, column, ids):
    assert cells.identifiers(read(id=column), "id").to_dict() == {1: ids[0], 3: ids[1]}


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_typed_number_is_never_read_with_a_decimal_comma(read, decimal):
    table = read(real=[1.234], exact=[Decimal("1.234")], written=["1,5"])
    assert read_numbers(table, list(table.cells), decimal).to_numpy().tolist() == [[1.234, 1.234, 1.5]]
    mixed = read_table(pd.DataFrame({"a": [1.234, "1,5", np.int8(2), pd.NA, "n/a"], "b": 0}), ["a", "b"])
    np.testing.assert_array_equal(read_numbers(mixed, ["a"], decimal)["a"], [1.234, 1.5, 2, np.nan, np.nan])


@pytest.mark.parametrize("column", [[None, -np.inf], [None, True], [None, NOON]])
def test_what_is_no_finite_number_is_refused_at_its_row(read, column):
    with pytest.raises(InputError, match="row 2, column 'a': expected a number with a decimal point"):
        read_numbers(read(a=column), ["a"], None)


def test_zoned_times_become_utc_and_do_not_mix_with_others(read):
    table = read(zoned=pa.array([NOON], pa.timestamp("ns", "Asia/Tokyo")), naive=[NOON], day=[NOON.date()])
    assert read_times(table, ["zoned"], None)["zoned"].tolist() == [NOON]
    assert read_times(table, ["naive", "day"], None).loc[1].tolist() == [NOON, NOON.replace(hour=0)]
    with pytest.raises(InputError, match="row 1, column 'day': this time has no time zone"):
        read_times(table, ["zoned", "day"], None)


def test_a_long_cell_is_refused_at_its_row(read, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_CHARACTERS", 3)
    with pytest.raises(InputError, match="row 3: a cell may have at most"):
        read(text=["ééé", "     ", "four"])


def test_a_dictionary_column_counts_at_its_expanded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 5_000_000)
    pq.write_table(pa.table({"a": pa.DictionaryArray.from_arrays([0] * 1000, ["a" * 10_000])}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="expands to over 5 MB"):
        read_table(tmp_path / "a.parquet", ["a"])


def test_evidence_may_be_lists_or_arrays(tmp_path):
    frame, task = notes().assign(spans=[[[0, 3]], []] * 20), NOTES.model_copy(update={"evidence": "spans"})
    frame["text"] = "Ill " + frame["text"]
    frame.to_parquet(path := tmp_path / "a.parquet")
    for source in (frame, path, pd.read_parquet(path)):
        assert table_cohort("ward", task, source).evidence.to_numpy().tolist() == [
            [n, 0, 0, 3] for n in range(0, 40, 2)
        ]


FRAMES = {
    "plain": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "mixed": lambda frame: frame.astype(object).mask(np.indices(frame.shape)[0] % 2 == 0, frame.astype("str")),
    "categories": lambda frame: frame.astype("category"),
    "nullable": lambda frame: frame.convert_dtypes(),
    "Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "sparse": lambda frame: frame.astype({"patient": "Sparse[int]"}),
    "a repeated index": lambda frame: frame.set_axis([5, 3] * (len(frame) // 2)),
    "an index that is not wanted": lambda frame: frame.rename_axis("row"),
    "an index that is wanted": lambda frame: frame.set_index("patient").rename_axis("Patient"),
    "an index that is a column too": lambda frame: frame.set_index("patient", drop=False),
    "two levels": lambda frame: frame.set_index("patient", append=True),
}


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_gives_what_its_files_give_and_is_left_alone(tmp_path, form):
    hours = pd.DataFrame(hourly_rows(7)).replace("", np.nan).infer_objects().astype({"patient": int})
    for build, task, clean in ((table_cohort, NOTES, notes()), (table_series, HOURS, hours)):
        clean.to_csv(tmp_path / "a.csv", index=False)
        clean.to_parquet(tmp_path / "a.parquet")
        found = build("x", task, frame := FRAMES[form](clean.copy()))
        assert {build("x", task, tmp_path / name).id for name in ("a.csv", "a.parquet")} == {found.id}
        assert found.origin == "the data frame"
        pd.testing.assert_frame_equal(frame, FRAMES[form](clean))


def test_a_copied_row_is_found_whatever_the_types_of_its_cells():
    frame = pd.concat([notes(), notes()[:1].astype({"patient": "str"})])
    assert "first at row 41" in table_cohort("x", NOTES, frame).warnings[0]


def test_column_names_need_not_be_text():
    assert list(read_table(pd.DataFrame({0: [1], 2.5: [3], "a": [4]}), ["0"], others=True).cells) == ["0", "2.5", "a"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename(columns={"old": "sick"}), ": there are 2 columns named 'sick'."),
        (lambda frame: frame.drop(columns="at"), ": there is no column 'at'."),
        (lambda frame: frame[10:12].assign(sick=[0, 2]), ", row 2, column 'sick': a label must be"),
        (lambda frame: frame.assign(sick=None), ": no row is left to learn from. No label: 40."),
        (lambda frame: frame[:0], ": no row is left to learn from."),
        (lambda frame: frame.assign(at=np.datetime64("20000-01-01", "s")), ", row 1, column 'at': expected a date"),
    ],
)
def test_a_frame_is_refused_without_being_printed(change, message):
    with pytest.raises(InputError) as refusal:
        table_cohort("x", NOTES, change(notes()))
    assert str(refusal.value).startswith(f"the data frame{message}")
    assert "Zyxwv" not in str(refusal.value)
