"""Each kind of table, in each form in which people save it, against the clean one."""

import csv
import gzip
import io
import json
import unicodedata
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from raysweep.data.prior import read_prior
from raysweep.data.sources.hourly_table import table_series
from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.tables.reader import read_table
from raysweep.errors import InputError
from raysweep.space.tasks import HourlyTable, NotesTable
from tests.tables import hourly_rows, note_rows

START = datetime(2024, 1, 30, 22, 10)
VARIABLES = ["pulse", "pressure", "urée", "creatinine"]


def notes(path):
    keys = {"text": "text", "labels": "sick", "group": "patient", "example": "case_n°", "time": "écrit_le"}
    return table_cohort("ward", NotesTable(path="x", **keys), path).id


def hours(path):
    task = HourlyTable(path="x", group="patient", time="at", outcome="died", variables=VARIABLES)
    return table_series("icu", task, path).id


KINDS = {
    "notes": (
        notes,
        [
            row | {"sick": bool(row["old"]), "case_n°": f"0{n // 2}", "écrit_le": START - timedelta(hours=13 * n)}
            for n, row in enumerate(note_rows(40))
        ],
    ),
    "hours": (
        hours,
        [
            row | {"at": START + timedelta(hours=row["hour"]), "died": bool(row["died"]), "urée": row["urea"]}
            for row in hourly_rows(8)
        ],
    ),
    "prior": (
        lambda path: read_prior(path, VARIABLES),
        [{"group": ["cœur", "kidney"][n // 2], "variable": name} for n, name in enumerate(VARIABLES)],
    ),
}


def grid(rows, *, labels=("0", "1"), dates="%Y-%m-%d %H:%M", mark=".", name=str):
    def cell(value):
        if isinstance(value, bool):
            return labels[value]
        if isinstance(value, datetime):
            return value.strftime(dates)
        return str(value).replace(".", mark) if isinstance(value, float) else str(value)

    return [[*map(name, rows[0])], *([*map(cell, row.values())] for row in rows)]


def delimited(cells, **dialect):
    csv.writer(stream := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(cells)
    return stream.getvalue().encode()


def workbook(rows):
    """As Excel holds them: true dates and booleans, ids as padded numbers, a title, and a sheet of remarks first."""
    book = openpyxl.Workbook()
    book.active.append(["Exported for the study"])
    sheet = book.create_sheet("Data")
    for row in (["Ward 7"], [], list(rows[0]), *(list(row.values()) for row in rows)):
        sheet.append(row)
    for cell in (cell for row in sheet for cell in row if isinstance(cell.value, str) and cell.value.isdecimal()):
        cell.value, cell.number_format = int(cell.value), "0" * len(cell.value)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def zipped(rows):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("export/a.tsv", delimited(grid(rows), delimiter="\t"))
        archive.writestr("__MACOSX/export/._a.tsv", "")
    return stream.getvalue()


def spelt(**options):
    return lambda rows: delimited(grid(rows, **options))


FORMS = {
    "semicolons.csv": lambda rows: delimited(grid(rows), delimiter=";"),
    "tabs.txt": lambda rows: delimited(grid(rows), delimiter="\t"),
    "decimal commas.csv": lambda rows: delimited(grid(rows, mark=",", labels=("0,0", "1,0")), delimiter=";"),
    "quoted decimal commas.csv": spelt(mark=","),
    "byte-order mark.csv": lambda rows: b"\xef\xbb\xbf" + delimited(grid(rows)),
    "Windows line ends.CSV": lambda rows: delimited(grid(rows), lineterminator="\r\n"),
    "title.csv": lambda rows: b'sep=,\nWard "7", 2024\n\n' + delimited(grid(rows)),
    "empty rows.csv": lambda rows: delimited(line for row in grid(rows) for line in (row, [], [""] * len(row))),
    "capitals.csv": spelt(name=str.upper),
    "spaces.csv": spelt(name=lambda name: f" {name.replace('_', ' ').title()} "),
    "decomposed accents.csv": spelt(name=lambda name: unicodedata.normalize("NFD", name)),
    "yes.csv": spelt(labels=("No", "Yes")),
    "true.csv": spelt(labels=("FALSE", "TRUE")),
    "floats.csv": spelt(labels=("0.0", "1.0")),
    "exponents.csv": spelt(labels=("0.00E+00", "1.00E+00")),
    "day first.csv": spelt(dates="%d/%m/%Y %H:%M"),
    "month first.csv": spelt(dates="%m/%d/%Y %I:%M %p"),
    "month by name.csv": spelt(dates="%d-%b-%Y %H:%M"),
    "workbook.xlsx": workbook,
    "a.csv.gz": lambda rows: gzip.compress(delimited(grid(rows))),
    "a.zip": zipped,
    "a.jsonl": lambda rows: "\n".join(json.dumps(row, default=str) for row in rows).encode(),
    "a.parquet": lambda rows: pd.DataFrame(rows).replace("", np.nan).infer_objects().to_parquet(),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_as_people_save_it_gives_the_same_result(tmp_path, kind, form):
    read, rows = KINDS[kind]
    assert read(saved(tmp_path, form, FORMS[form](rows))) == read(saved(tmp_path, "clean.csv", delimited(grid(rows))))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_encoding_names_its_key(tmp_path, kind, encoding):
    read, rows = KINDS[kind]
    with pytest.raises(InputError, match="`encoding`"):
        read(saved(tmp_path, "a.csv", delimited(grid(rows)).decode().encode(encoding)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", "\ufeff# A title\r\n\r\ncœur: [Pulse, PRESSURE]\r\nkidney:\r\n  - ure\u0301e\r\n  - creatinine\r\n"),
        ("a.yml", "cœur: pulse, pressure\nkidney: urée; creatinine\n"),
        ("merged.csv", "Group,Variable\ncœur,pulse\n,pressure\nkidney,urée\n,creatinine\n"),
        ("listed.csv", 'group,variable\ncœur,"pulse, pressure"\nkidney,"urée, creatinine"\n'),
    ],
)
def test_a_prior_may_be_written_in_several_ways(tmp_path, name, content):
    found = read_prior(saved(tmp_path, name, content.encode()), VARIABLES)
    assert found == {"cœur": ["pulse", "pressure"], "kidney": ["urée", "creatinine"]}


def test_ids_that_passed_through_floats_are_restored_or_refused(tmp_path):
    def with_ids(spell):
        rows = [row | {"patient": spell(int(row["patient"]))} for row in KINDS["notes"][1]]
        return notes(saved(tmp_path, "a.csv", delimited(grid(rows))))

    assert with_ids(float) == with_ids(str) != with_ids("{:05}".format)
    with pytest.raises(InputError, match="line 2, column 'patient': a spreadsheet has rounded this id"):
        with_ids(lambda number: f"{1e15 + number:.5E}")


CELLS = st.text(st.sampled_from(",;\t|\"\n\r #07é🙂aN\\'"), max_size=8)
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@SEEDED
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=6),
    order=st.permutations(range(3)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from(["", "\ufeff", "A title, 2024\r\n\r\n"]),
)
def test_any_cells_come_back_as_they_were_written(tmp_path_factory, rows, order, separator, quoting, above):
    cells = [[row[column] for column in order] for row in [("Patient ID", "other", "TEXT"), *rows]]
    content = above.encode() + delimited(cells, delimiter=separator, quoting=quoting, lineterminator="\r\n")
    table = read_table(saved(tmp_path_factory.getbasetemp(), "any.csv", content), ["patient_id", "text"])
    assert table.cells.to_numpy().tolist() == [[row[0], row[2]] for row in rows if "".join(row).strip()]


@SEEDED
@given(
    form=st.sampled_from(sorted(FORMS)), place=st.floats(0, 1), removed=st.integers(0, 300), added=st.binary(max_size=4)
)
@example(form="Windows line ends.CSV", place=0.0234375, removed=138, added=b"")  # the header runs into a note
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, form, place, removed, added):
    whole = FORMS[form](KINDS["notes"][1][:6])
    at = int(place * len(whole))
    try:
        assert notes(saved(tmp_path_factory.getbasetemp(), form, whole[:at] + added + whole[at + removed :]))
    except InputError as refusal:
        assert form in str(refusal)
        assert "Zyxwv" not in str(refusal)
