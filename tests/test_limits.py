import gzip
import io
import re
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysweep import limits
from tests.capped import refusal_under_caps
from tests.tables import note_rows, tiny_space

HEADER = b"patient,sick,text\n"


def table(name, content):
    def write(folder):
        (folder / name).write_bytes(content())
        return tiny_space(folder, task={"path": name})

    return write


def yaml_text(text):
    def write(folder):
        (folder / "space.yaml").write_text(text)
        return folder / "space.yaml"

    return write


def gzip_bomb(start=HEADER):
    """8 GB, as members that repeat."""
    return gzip.compress(start) + gzip.compress(b"1,1,a\n" * 2**22) * 320


def zip_bomb(member):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        archive.writestr(member, b"\n" * (limits.ALWAYS_ALLOWED_BYTES + 50_000_000))
    return stream.getvalue()


def large_zip(folder):
    """Too large for its ratio to matter: a hole of 200 MB, and a member that says it has 21 GB."""
    with (folder / "a.zip").open("wb") as stream:
        stream.seek(200_000_000)
        with zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("a.csv", HEADER)
            archive.infolist()[0].file_size = limits.EXPANDED_BYTES + 10**9
    return tiny_space(folder, task={"path": "a.zip"})


def parquet_bomb():
    """10 GB, from one entry of a dictionary."""
    rows = pa.DictionaryArray.from_arrays([0] * 100_000, ["a" * 100_000])
    pq.write_table(pa.table(dict.fromkeys(("patient", "sick", "text"), rows)), sink := io.BytesIO(), store_schema=False)
    return sink.getvalue()


def tar_bomb(folder):
    member = tarfile.TarInfo("p1.psv")
    member.size = 8 * 10**9
    (folder / "set.tar.gz").write_bytes(gzip_bomb(member.tobuf()))
    return tiny_space(folder, tasks={"icu": {"source": "physionet2019", "path": "set.tar.gz"}})


def long_document(characters, notes=1):
    rows = note_rows()
    rows[:notes] = [rows[0] | {"text": "a" * characters}] * notes
    return lambda folder: tiny_space(folder, [row | {"stay": row["text"][:200]} for row in rows], {"example": "stay"})


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(15))
CASES = {
    "a document": (long_document(limits.DOCUMENT_CHARACTERS + 1), "line 2: a cell may have at most 10,000,000"),
    "an example's notes": (
        long_document(limits.DOCUMENT_CHARACTERS // 2, 3),
        "line 2, .* 10,000,000 characters in all",
    ),
    "a line": (table("a.jsonl", lambda: b"a" * (limits.LINE_CHARACTERS + 1)), "line 1: a line may have at most"),
    "an open quote": (
        table("a.csv", lambda: HEADER + b'1,1,"' + (b"a" * 999 + b"\n") * 70_000),
        "quote mark left open",
    ),
    "labels": (
        lambda folder: tiny_space(folder, task={"labels": [f"c{n}" for n in range(limits.LIST_LENGTH + 1)]}),
        r"at tasks\.ward\.labels: a list may have at most 20,000",
    ),
    "trials": (
        lambda folder: tiny_space(
            folder,
            notes={"seeds": list(range(9000)), "encoders": ["cnn", "bilstm"], "attention": ["dot", "none", "uniform"]},
        ),
        "at most 50,000 trials, and this asks for up to 54,001",
    ),
    "nesting": (yaml_text("tasks: " + "[" * 400_000), "line 1: values may be nested at most 20 deep"),
    "an alias within itself": (yaml_text("tasks: &all {a: *all}"), "line 1: values may be nested at most 20 deep"),
    "aliases": (yaml_text(LAUGHS), "line 7: .* at most 500,000 values"),
    "a space's size": (yaml_text("# remark\n" * 1_000_000), "at most 1,000,000 bytes"),
    "gzip": (table("a.csv.gz", gzip_bomb), "a.csv.gz: this expands to over"),
    "rows": (
        table("a.csv.gz", lambda: gzip.compress(HEADER) + gzip.compress(b"1,1,a\n" * 10**6) * 40),
        "a.csv.gz: a table that is read whole may have at most 25,000,000 rows",
    ),
    "zip": (table("a.zip", lambda: zip_bomb("a.csv")), "a.zip: this expands to over"),
    "any archive": (large_zip, "a.zip: this expands to over 20,000 MB"),
    "a workbook": (table("a.xlsx", lambda: zip_bomb("xl/sharedStrings.xml")), "a.xlsx: this expands to over"),
    "parquet": (table("a.parquet", parquet_bomb), "a.parquet: this expands to over 250 MB"),
    "tar": (tar_bomb, "set.tar.gz: this expands to over"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_in_little_memory_and_time(tmp_path, case):
    write, message = CASES[case]
    space = write(tmp_path)
    files = set(tmp_path.rglob("*"))
    assert re.search(message, refusal_under_caps(space))
    assert set(tmp_path.rglob("*")) == files


def test_a_document_at_the_limit_is_taken(tmp_path):
    assert refusal_under_caps(long_document(limits.DOCUMENT_CHARACTERS)(tmp_path)) is None
