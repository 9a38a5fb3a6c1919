"""MIMIC's notes. Their text is copied once to parquet in the scratch folder; queries see only what describes it."""

from collections.abc import Collection, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.data.examples import Flow
from raysweep.data.sources.mimic.database import ID, TEXT, TIME, WHOLE, Mimic
from raysweep.data.sources.mimic.scan import Column, quoted
from raysweep.data.sources.note_times import MOVED_DATES, are_moved_dates
from raysweep.errors import InputError, UnsupportedTask
from raysweep.findings import Finding
from raysweep.space.tasks import MimicNotes

EVIDENCE_COLUMN = "raysweep_evidence"

_SHARED = {"hadm_id": WHOLE, "charttime": TIME, "storetime": TIME, "text": TEXT}
_SHARED |= {"charted": Column("text", "charttime"), "stored": Column("text", "storetime")}
_SHARED["evidence"] = Column("text", EVIDENCE_COLUMN, optional=True)
_MIMIC_III = _SHARED | {"row_id": ID, "chartdate": TIME, "category": TEXT, "iserror": Column("number")}
_MIMIC_IV = _SHARED | {"note_id": TEXT}

_DESCRIPTIONS = {
    "noteevents": """row_id AS sequence, chartdate, charttime, coalesce(iserror = 1, false) AS is_error,
                     coalesce(lower(trim(category)) = 'discharge summary', false) AS is_summary, category""",
    "radiology": """note_id AS sequence, charttime AS chartdate, charttime, false AS is_error, false AS is_summary,
                    'radiology' AS category""",
    # A summary's charttime is only the day of discharge.
    "discharge": """note_id AS sequence, charttime AS chartdate, NULL::TIMESTAMP AS charttime, false AS is_error,
                    true AS is_summary, 'discharge' AS category""",
}
# What Python calls whitespace, so that no note which passes here tokenises to nothing.
_VISIBLE = r"[^\s\x0b\x1c-\x1f\x85\pZ]"


class NoteTables:
    def __init__(self, mimic: Mimic, *, summaries: bool) -> None:
        self._mimic, self._summaries = mimic, summaries
        of_mimic_iv = ["radiology", "discharge"] if summaries else ["radiology"]
        self._tables = ["noteevents"] if mimic.layout.version == 3 else of_mimic_iv
        for table in self._tables:
            if not mimic.has(table):
                self._stage(table)

    def _stage(self, table: str) -> None:
        mimic, copy = self._mimic, quoted(self._mimic.scratch / f"{table}.parquet")
        scan = mimic.scan(table, _MIMIC_III if table == "noteevents" else _MIMIC_IV)
        scan.run(
            mimic.connection,
            f"""COPY (SELECT hadm_id, storetime, {_DESCRIPTIONS[table]}, evidence, left(sha256(text), 32) AS key,
                             NOT contains(charted, ':') AS bare_charttime, NOT contains(stored, ':') AS bare_storetime,
                             length(text) AS characters, text,
                             coalesce(regexp_matches(text, '{_VISIBLE}') AND text <> 'NA', false) AS has_text
                      FROM $rows)
                TO {copy} (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE_BYTES '32MB')""",
        )
        if not mimic.count(f"read_parquet({copy})"):
            raise UnsupportedTask(
                f"{scan.path}: this table has a header and no notes, as in the open demo. "
                "The text tasks need the full, credentialed notes."
            )
        mimic.connection.execute(f"CREATE TABLE {table} AS SELECT * EXCLUDE (text) FROM read_parquet({copy})")

    def attach(self, task: MimicNotes, unit: str, cutoff: str, warnings: list[Finding]) -> tuple[pd.DataFrame, Flow]:
        """The notes that each row of `cohort` may see, in reading order, and what each rule kept from it."""
        self._time_notes(task)
        flow = Flow("Notes", self._mimic.count("notes"), "notes")
        rules = {
            "Marked as an error": "is_error",
            "No text": "NOT has_text",
            "No admission id": "hadm_id ISNULL",
            "Of an admission outside the cohort": "hadm_id NOT IN (SELECT hadm_id FROM cohort)",
            **({} if self._summaries else {"Discharge summary": "is_summary"}),
            "No time": "time ISNULL" + ("" if task.untimed_notes else " OR (charttime ISNULL AND NOT is_summary)"),
        }
        for rule, condition in rules.items():
            flow.remove(rule, self._mimic.value(f"DELETE FROM notes WHERE {condition}"))

        def is_before(time: str) -> str:
            return f"CASE WHEN is_summary THEN time::DATE <= {cutoff}::DATE ELSE {time} <= {cutoff} END"

        def later(time: str) -> int:
            return self._mimic.count(f"notes ANTI JOIN cohort ON notes.hadm_id = cohort.hadm_id AND {is_before(time)}")

        flow.remove("After the cut-off", late := later("time"))
        if unsure := late - later("as_written"):
            left_out = (
                "Left out {notes:note} from the day of the cut-off: with only a date for its time, a note may be "
                "later than its cut-off."
            )
            warnings.append(Finding("same_day_notes", left_out, notes=unsure))
        if are_moved_dates(self._mimic.frame("SELECT DISTINCT charttime FROM notes LIMIT 10000")["charttime"].dropna()):
            raise InputError(
                f"{self._mimic.layout.path(self._tables[0])}, column 'charttime': {MOVED_DATES}. Give bare dates."
            )
        notes = self._mimic.frame(
            f"""SELECT {unit} AS id, key, characters, evidence FROM notes JOIN cohort USING (hadm_id)
                WHERE {is_before("time")} ORDER BY id, time, sequence, key"""
        )
        return notes, flow

    def _time_notes(self, task: MimicNotes) -> None:
        """The table `notes`, with the latest `time` at which each can have been written."""
        times = {"time": (_at_latest("charttime"), _at_latest("storetime")), "as_written": ("charttime", "storetime")}
        columns = []
        for name, (charted, stored) in times.items():
            time = f"coalesce({charted}, {_end('chartdate')})"
            if task.note_time == "stored":
                time = f"CASE WHEN is_summary THEN {time} ELSE greatest({time}, {stored}) END"
            columns.append(f"{time} AS {name}")
        every = " UNION ALL ".join(f"FROM {table}" for table in self._tables)
        self._mimic.connection.execute(
            f"CREATE OR REPLACE TABLE notes AS SELECT *, {', '.join(columns)} FROM ({every})"
        )

    def read_texts(self, keys: Collection[str]) -> Iterator[tuple[str, str]]:
        remaining = set(keys)
        for table in self._tables:
            source = pq.ParquetFile(self._mimic.scratch / f"{table}.parquet")
            for group in range(source.num_row_groups):
                group_keys = source.read_row_group(group, ["key"])["key"].to_pylist()
                rows = {key: row for row, key in enumerate(group_keys) if key in remaining}
                if rows:
                    texts = source.read_row_group(group, ["text"])["text"].take(pa.array(rows.values()))
                    remaining.difference_update(rows)
                    yield from zip(rows, texts.to_pylist(), strict=True)


def _at_latest(time: str) -> str:
    """A note with only a date could be from any hour of it, so it counts as written at the end.

    Loaders turn a date into a midnight. MIMIC has true ones too, but charting on the hour makes at most 1 in 24.
    """
    midnight = f"{time} = {time}::DATE"
    too_many = f"avg(({midnight})::INT) OVER (PARTITION BY category) > 1 / 20"
    return f"CASE WHEN bare_{time} OR ({midnight} AND {too_many}) THEN {_end(time)} ELSE {time} END"


def _end(time: str) -> str:
    return f"{time}::DATE + INTERVAL '23:59:59'"
