import json

import pandas as pd
import pyarrow as pa
import pytest

from raysweep.data.sources.notes_table import table_cohort
from raysweep.data.text.evidence import spans_in_tokens
from raysweep.errors import InputError
from raysweep.space.tasks import NotesTable
from tests.tables import note_rows, write_csv

TEXT = "A big or red rash"


def read(folder, spans, text=TEXT, **keys):
    """With `spans` on the second row, which is line 4."""
    rows = [row | {"spans": spans * (number == 1)} for number, row in enumerate(note_rows())]
    rows[1]["text"] = text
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
    assert next(iter(cohort.texts([span.example])))[span.start : span.end] == TEXT[2:12]


def test_a_span_marks_every_token_that_it_touches():
    tokens = pa.table({"starts": [[0, 4, 9, 14]], "ends": [[3, 8, 13, 18]]})
    spans = pa.table({"document": [0, 0, 0], "label": [0, 0, 0], "start": [4, 7, 3], "end": [8, 10, 4]})
    assert spans_in_tokens(spans, tokens)[:, 2:].tolist() == [[1, 2], [1, 3], [1, 1]]


def test_spans_as_lists_in_json_lines_and_parquet(tmp_path):
    given = [{"old": [[1, 5]]}, {"sick (any)": [[2, 6]]}]
    frame = pd.DataFrame(note_rows()).rename(columns={"sick": "sick (any)"}).assign(spans=pd.Series(given))
    frame.loc[:1, "text"] = "(rash) today", "A rash today"
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    task = NotesTable(path="x", text="text", labels=["sick (any)", "old"], evidence="spans", group="patient")
    for path in tmp_path.iterdir():
        assert table_cohort("ward", task, path).evidence.to_numpy().tolist() == [[0, 1, 1, 5], [1, 0, 2, 6]], path.name


LINES = "Seen today\r\nChest 😀 clear\r\nHas some fever along with cough"


def marked(cohort):
    return [cohort.texts([span.example])[0][span.start : span.end] for span in cohort.evidence.itertuples()]


@pytest.mark.parametrize(
    ("counted", "cause"),
    [
        (lambda before: len(before.replace("\r\n", "\n")), "with CRLF as one character"),
        (lambda before: len(before.encode("utf-16-le")) // 2, "in UTF-16"),
        (lambda before: len(before.encode()), "in bytes"),
    ],
)
def test_spans_that_were_counted_in_another_way_are_refused_unless_their_text_settles_them(tmp_path, counted, cause):
    start, own = counted(LINES[: LINES.index("fever")]), LINES.index("fever")
    assert marked(read(tmp_path, f"{own}-{own + 5}", LINES)) == ["fever"]
    with pytest.raises(InputError, match=f"line 4, column 'spans': .*inside a word.*{cause}"):
        read(tmp_path, f"{start}-{start + 5}", LINES)
    region = {"start": start, "end": start + 5, "text": "fever", "labels": ["Finding"]}
    for cell in ([region], [{"id": "a1", "readonly": False, "value": region}]):
        assert marked(read(tmp_path, json.dumps(cell), LINES)) == ["fever"]


def test_spans_that_count_from_one_are_refused_and_so_is_a_text_that_is_not_there(tmp_path):
    with pytest.raises(InputError, match="inside a word, and so do most"):
        read(tmp_path, "3-6; 10-13")
    with pytest.raises(InputError, match="`text` is not what lies") as refusal:
        read(tmp_path, json.dumps([{"start": 2, "end": 5, "text": "Zyxwv"}]))
    assert "Zyxwv" not in str(refusal.value)
    cell = json.dumps([{"start": 2, "end": 5, "text": "big", "labels": ["Old"]}])
    assert read(tmp_path, cell, labels=["sick", "old"]).evidence["label"].tolist() == [1]


def test_markup_is_never_stripped_from_under_a_span(tmp_path):
    with pytest.raises(InputError, match=r"line 4, column 'text': .*RTF or HTML.*strip_markup: false"):
        read(tmp_path, "3-7", "<p>rash</p>")
    assert marked(read(tmp_path, "3-7", "<p>rash</p>", strip_markup=False)) == ["rash"]
