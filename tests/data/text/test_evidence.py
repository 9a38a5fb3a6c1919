import pandas as pd
import pyarrow as pa
import pytest

from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.text.evidence import spans_in_tokens
from raysweep.errors import InputError
from raysweep.space.tasks import NotesTable
from tests.tables import note_rows, write_csv


def read(folder, spans, **keys):
    """With `spans` on the second row, which is line 4."""
    rows = [row | {"spans": spans * (number == 1)} for number, row in enumerate(note_rows())]
    task = {"path": "x", "text": "text", "labels": "sick", "group": "patient", "evidence": "spans"} | keys
    return table_cohort("ward", NotesTable(**task), write_csv(folder / "a.csv", rows))


@pytest.mark.parametrize(
    "spans", ["2-5; 9-12", "2:5, 9:12", "[[2, 5], [9, 12]]", "[(2, 5), (9, 12)]", '{"Sick": [[2,5],[9,12]]}']
)
def test_spans_read_alike_however_they_are_written(tmp_path, spans):
    assert read(tmp_path, spans).evidence.to_numpy().tolist() == [[1, 0, 2, 5], [1, 0, 9, 12]]


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ("2-5000", "outside its text"),
        ("[[-1, 4]]", "outside its text"),
        ("5-5", "must start before it ends"),
        ("Zyxwv", "spans must read like"),
        ("[[1.5, 4]]", "spans must read like"),
        ("[1, 4]", "spans must read like"),
        ('{"Zyxwv": [[1, 4]]}', "not among the task's `labels`"),
    ],
)
def test_a_bad_span_is_refused_by_row_and_never_quoted(tmp_path, spans, cause):
    with pytest.raises(InputError, match=rf"a\.csv, line 4, column 'spans'.*{cause}") as refusal:
        read(tmp_path, spans)
    assert "Zyxwv" not in str(refusal.value)


def test_several_labels_need_spans_by_label(tmp_path):
    with pytest.raises(InputError, match="spans must be given by label"):
        read(tmp_path, "2-5", labels=["sick", "old"])
    assert read(tmp_path, '{"old": [[2, 5]]}', labels=["sick", "old"]).evidence["label"].tolist() == [1]


def test_a_notes_spans_follow_it_into_its_example(tmp_path):
    cohort = read(tmp_path, "2-12", labels="old", example="patient")
    (span,) = cohort.evidence.itertuples()
    assert next(iter(cohort.texts([span.example])))[span.start : span.end] == note_rows()[1]["text"][2:12]


def test_a_span_marks_every_token_that_it_touches():
    tokens = pa.table({"starts": [[0, 4, 9, 14]], "ends": [[3, 8, 13, 18]]})
    spans = pa.table({"document": [0, 0, 0], "label": [0, 0, 0], "start": [4, 7, 3], "end": [8, 10, 4]})
    assert spans_in_tokens(spans, tokens)[:, 2:].tolist() == [[1, 2], [1, 3], [1, 1]]


def test_spans_as_lists_in_json_lines_and_parquet(tmp_path):
    given = [{"old": [[1, 5]]}, {"sick (any)": [[2, 6]]}]
    frame = pd.DataFrame(note_rows()).rename(columns={"sick": "sick (any)"}).assign(spans=pd.Series(given))
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    task = NotesTable(path="x", text="text", labels=["sick (any)", "old"], evidence="spans")
    for path in tmp_path.iterdir():
        assert table_cohort("ward", task, path).evidence.to_numpy().tolist() == [[0, 1, 1, 5], [1, 0, 2, 6]], path.name
