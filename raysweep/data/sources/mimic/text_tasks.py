"""The `mimic` source of a text task: a definition's examples, joined to their notes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep.data.sources.mimic.database import Mimic
from raysweep.data.sources.mimic.definitions import DEFINITIONS
from raysweep.data.sources.mimic.notes import NoteTables
from raysweep.data.splits import contents_of, split_by_patient
from raysweep.data.text.cohort import Cohort, TextReader
from raysweep.data.text.evidence import evidence_in_examples
from raysweep.data.text.tokeniser import blank_marks, tokenise
from raysweep.findings import Finding
from raysweep.space.tasks import MimicNotes

_SUBGROUPS = {
    "gender": "gender",
    "age_group": "CASE WHEN age < 45 THEN '18-44' WHEN age < 65 THEN '45-64' WHEN age < 80 THEN '65-79' ELSE '80+' END",
    "insurance": "insurance",
    "ethnicity": "ethnicity",
}


def mimic_cohort(name: str, task: MimicNotes, mimic: Mimic, codes: Path | None = None) -> Cohort:
    definition = DEFINITIONS[task.cohort]
    selection, conditions = definition.select(mimic, task, codes)
    tables = NoteTables(mimic, summaries=definition.summaries)
    warnings = _warnings(task, mimic)
    if mimic.has_only_dates("cohort", definition.cutoff):
        bare = "Every {column} is a bare date, so no note of that day is used."
        warnings.append(Finding("bare_dates", bare, column=definition.cutoff.upper()))
    notes, note_flow = tables.attach(task, selection.unit, definition.cutoff, warnings)
    columns = [f"coalesce({condition}, false) AS label{number}" for number, condition in enumerate(conditions.values())]
    columns += [f"coalesce({_SUBGROUPS[subgroup]}, '') AS {subgroup}" for subgroup in task.subgroups]
    rows = mimic.frame(f"SELECT subject_id, {selection.unit} AS id, {', '.join(columns)} FROM cohort AS c ORDER BY id")

    kept = rows["id"].isin(notes["id"])
    selection.flow.remove("No notes", (~kept).sum())
    if definition.least_tokens:
        short = rows["id"].isin(_too_short(notes, tables.read_texts, definition.least_tokens))
        selection.flow.remove(f"Under {definition.least_tokens} tokens", short.sum())
        kept &= ~short
    rows = rows[kept].reset_index(drop=True)
    selection.require_examples(name)

    notes = notes.assign(example=pd.Index(rows["id"]).get_indexer(notes["id"])).query("example >= 0")
    notes = notes.reset_index(drop=True)
    labels = rows.filter(regex=r"^label\d").set_axis(list(conditions), axis=1).astype(np.int8)
    patients = rows["subject_id"].astype("str")
    contents = contents_of(notes["example"], notes["key"], notes["characters"]).set_axis(patients.index)
    examples = pd.DataFrame({"doc_id": rows["id"].astype("str"), "group_id": patients, "content": contents})
    evidence = None
    if mimic.synthetic:
        # The hospital names evidence for a phenotype by its label, and for any other task by the task.
        names = list(conditions) if task.cohort == "phenotyping" else [task.cohort]
        evidence = evidence_in_examples(notes, notes["evidence"].dropna().map(json.loads), names)
    cohort = Cohort(
        task=name,
        origin=str(mimic.layout.data),
        synthetic=mimic.synthetic,
        examples=examples.assign(split=split_by_patient(examples, labels, task.split_seed)),
        id_name=selection.unit,
        labels=labels,
        subgroups=rows[list(task.subgroups)],
        notes=notes[["example", "key", "characters"]],
        read_texts=tables.read_texts,
        evidence=evidence,
        published=task.cohort if _is_comparable(task, mimic) else None,
        flow=selection.flow.steps + note_flow.steps,
        warnings=warnings,
    )
    return cohort if task.folds else cohort.without_copies()


def _too_short(notes: pd.DataFrame, read_texts: TextReader, least: int) -> pd.Index:
    """The examples with fewer than `least` tokens. Each chunk is a token at least, so few need tokenising to tell."""
    chunks = {key: len(blank_marks(text).split(None, least)) for key, text in read_texts(set(notes["key"]))}
    doubtful = notes[notes["key"].map(chunks).groupby(notes["id"]).transform("sum") < least]
    texts = dict(read_texts(set(doubtful["key"])))
    counts = dict(zip(texts, map(len, tokenise(list(texts.values()))["words"]), strict=True))
    totals = doubtful["key"].map(counts).astype(int).groupby(doubtful["id"]).sum()
    return totals.index[totals < least]


def _is_comparable(task: MimicNotes, mimic: Mimic) -> bool:
    return mimic.layout.version == 3 and not (mimic.synthetic or task.codes or task.cohort in ("hip", "knee"))


def _warnings(task: MimicNotes, mimic: Mimic) -> list[Finding]:
    if mimic.synthetic:
        return []
    if task.cohort in ("hip", "knee"):
        caveat = "This is a public stand-in for Jain et al.'s private cohort, so its scores are not comparable."
    elif mimic.layout.version == 4:
        caveat = (
            "MIMIC-IV offers this task radiology reports alone, so its scores are not comparable with Jain et al.'s."
        )
    elif task.cohort == "mortality" and not task.carevue_only:
        caveat = (
            "MIMIC-III follows MetaVision patients for as little as 90 days, so some negatives may have died within "
            "the year. The task's `carevue_only: true` avoids that."
        )
    else:
        return []
    return [Finding("mimic_cohort", caveat)]
