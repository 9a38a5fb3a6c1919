"""All that is known of earlier formats: what they held otherwise, and what they lacked. Nothing is rewritten."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from raysweep.arrays.corpus import SPLITS
from raysweep.findings import Finding, Place, Private
from raysweep.store.entries import AnalysisEntry, Codebook, Meaning, SeriesEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.verdict import terms

Entry = TypeVar("Entry", TaskEntry, SeriesEntry)
Stored = dict[str, Any]
# Format 1 listed its jobs in these sections, and stored no kinds.
_SECTIONS = {
    "classifiers": "fit",
    "searches": "search",
    "challenges": "challenge",
    "series_classifiers": "fit",
    "shortcuts": "shortcut",
    "retrain": "removal",
    "retrain_areas": "areas",
    "autoencoders": "embedding",
}
_FAMILIES = {"": "module", "llm": "prompted", "series": "series_module"}
_UNITS = {"encoder": "pieces", "module": "tokens", "classifier": "words of pieces", "series_module": "hours"}
_WARNED_OF = ("It is given capitals", "lowercase", False), ("is taken as log odds", "function_to_apply", "sigmoid")
_A_ROW_OR_A_NUMBER = re.compile(r"(, first at (?:line|row) \d+(?: of \S+?(?=[.,]?(?: |$)))?)|(\d(?:[\d,.]*\d)?)")
_CODES = {
    "The model is not clearly better than chance": terms.AT_CHANCE,
    "the labels may be reversed": terms.REVERSED,
    "Too few patients": terms.FEW_PATIENTS,
    "Its file covers under half": terms.COVERS_UNDER_HALF,
    "Its file covers only some": terms.COVERS_SOME,
}


def manifest(stored: Stored) -> Stored:
    if stored["format"] > 1:
        return stored
    space, titles = stored["space"], stored.get("titles", {})
    warned = {name: task["warnings"] for name, task in stored["tasks"].items()}
    jobs = [_job(kind, entry) for section, kind in _SECTIONS.items() for entry in stored.get(section, ())]
    ids = (job.get("search_id") or job.get("card", job).get("trial_id", "") for job in jobs)
    return stored | {
        "space": {"margins": terms.MARGINS}
        | space
        | {"notes": {"tokens": "paper"} | space["notes"]}
        | {"tasks": {name: _task_keys(keys, warned.get(name, ())) for name, keys in space["tasks"].items()}},
        "warnings": [*map(_finding, stored.get("warnings", ()))],
        "tasks": {name: _task(task) for name, task in stored["tasks"].items()},
        "derived": {name: _task(task) for name, task in stored.get("derived", {}).items()},
        "series": {name: _with_findings(series) for name, series in stored.get("series", {}).items()},
        "jobs": [job | {"id": key, "title": titles.get(key, key)} for job, key in zip(jobs, ids, strict=True)],
    }


def _task_keys(stored: Stored, warnings: Sequence[str]) -> Stored:
    """With the keys that now say what an earlier version did unasked."""
    if stored["source"] != "table":
        return stored
    models = [_model_keys(keys, warnings) for keys in stored.get("models", ())]
    return {"strip_markup": False} | stored | {"models": models}


def _model_keys(stored: Stored, warnings: Sequence[str]) -> Stored:
    if "dtype" in stored or not {"classifier", "llm"}.intersection(stored):
        return stored
    said = " ".join(warning for warning in warnings if warning.startswith(f"{stored['name']}: "))
    return stored | {"dtype": "float32"} | {key: value for words, key, value in _WARNED_OF if words in said}


def _finding(warning: str) -> Stored:
    """Any number in it may be a small count."""
    kinds = cycle([str, Place, Private])  # as the pattern splits it
    parts = (kind(part or "") for kind, part in zip(kinds, _A_ROW_OR_A_NUMBER.split(warning), strict=False))
    return Finding.joined((Finding("", "{part}", part=part) for part in parts), "").as_json()


def _with_findings(stored: Stored) -> Stored:
    return stored | {"warnings": [*map(_finding, stored["warnings"])]}


def _task(stored: Stored) -> Stored:
    imported, is_series = stored.get("imported", {}), bool(stored.get("hours"))
    trains = not any(model["own"] for model in imported.values())
    return _with_findings(stored) | {
        "form": "series" if is_series else "notes",
        "trains": trains,
        "inputs_id": stored["tokens_id"],
        "regression_id": stored["regression_id"] if trains and not is_series else None,
        "imported": {name: _imported(model) for name, model in imported.items()},
    }


def _imported(stored: Stored) -> Stored:
    name: str = stored.get("family", "")
    facts = stored.get("facts", {})
    family = _FAMILIES.get(name, name) if stored["own"] else "encoder"
    units = _UNITS.get(family) or {"words": "spaced words"}.get(facts["units"], "sentences")
    facts = facts | {key: stored[key] for key in ("hidden_size", "frozen", "per_label", "linear")}
    return stored | {"family": family, "units": units, "facts": facts}


def _job(kind: str, stored: Stored) -> Stored:
    if kind == "fit":
        return {"kind": kind, "card": _card(stored)}
    job = stored | {key: _card(stored[key]) for key in ("target", "original") if key in stored}
    if kind == "search":
        job["default"] = _job("embedding" if "prior" in stored["default"] else "fit", stored["default"])
    if kind == "shortcut":
        job["rule"] = stored["kind"]
    return job | {"kind": "prior_test" if "shuffles" in stored else kind}


def _card(stored: Stored) -> Stored:
    imported = stored.get("imported") and _imported(stored["imported"])
    if imported:
        family = imported["family"]
    elif "by" in stored:
        family = "summary" if stored["encoder"] == "summary" else "series_network"
    else:
        family = "regression" if stored["encoder"] == "bow" else "pooled"
    by = stored.get("by") or (imported["units"] if imported else "words")
    attention = stored["attention"].removesuffix(" by variable")
    return stored | {"family": family, "by": by, "attention": attention, "imported": imported}


def judgement(row: Stored) -> Stored:
    """A row of `verdicts` or of a leaderboard. Format 1 had no codes or `holds_for`; version 1.0 had no `rule`."""
    if "reason_codes" in row:
        return row
    codes = {
        f"{column}_codes": [code for words, code in _CODES.items() if words in (row.get(column) or "")]
        for column in ("reason", "advice")
    }
    codes["reason_codes"] += [terms.UNASKED] if row["answer"] == terms.NOT_ASKED else []
    holds_for = row.get("judged") if "question" in row and row["answer"] == terms.YES else None
    return {"rule": 1, "holds_for": holds_for} | row | codes


def drops(
    store: Store, number: int, task: TaskEntry, analyses: Mapping[str, AnalysisEntry], supplied: Mapping[str, str]
) -> pa.Table | None:
    """Version 1.1 kept them in erasure's parts, with supplied explanations by number. Version 1.0 had none."""
    parts = list(analyses["erasure"].shards()) if number == 1 and "erasure" in analyses and task.has_models else []
    if not (parts and store.holds("erasure", parts[0], "drops")):
        return None
    lists = pa.concat_tables(store.table("erasure", part, "drops") for part in parts).column(0).combine_chunks()
    records = pa.Table.from_struct_array(lists.flatten())
    examples = store.table("cohort", task.cohort_id, "test", ["doc_id", "group_id"]).take(lists.value_parent_indices())
    methods = pa.array([supplied.get(method, method) for method in records["method"].to_pylist()], pa.string())
    added = {"method": methods, "split": pa.repeat("test", len(records))}
    return pa.table({name: table[name] for table in (records, examples) for name in table.column_names} | added)


def logits(store: Store, task: TaskEntry, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Version 1.1 kept a trial's validation logits without their labels."""
    if "validation_labels" in stored:
        return stored
    kind, name = ("grid", "grid") if task.form == "series" else ("tokens", "corpus")
    arrays = store.arrays(kind, task.inputs_id, name)
    return stored | {"validation_labels": arrays["labels"][arrays["splits"] == SPLITS.index("validation")]}


def with_what_was_learnt(store: Store, task: Entry) -> Entry:
    """Version 1.1 did not keep what it learnt from a table. A time that is a whole number is taken to be the latest."""
    if isinstance(task, TaskEntry) and task.form != "series":
        return task.model_copy(update={"whole_times": task.whole_times is not False})
    return task.model_copy(update={"codebook": task.codebook or _codebook(store, task)})


def _codebook(store: Store, task: TaskEntry | SeriesEntry) -> Codebook:
    """Letter case was ignored, and results were cut. No unit is known, so a value with one will be refused."""
    if isinstance(task, SeriesEntry):
        values, descriptors, static = store.arrays("series", task.series_id, "stays")["values"], [], np.empty(0)
    else:
        grid = store.arrays("grid", task.inputs_id, "grid")
        values, descriptors, static = grid["values"], task.descriptors, grid["descriptors"]
    book = Codebook.of_columns(task.variables, values, descriptors, static)
    if task.source in ("events", "meds", "physionet2012"):
        book.variables, book.descriptors = (
            [*_of_events(book.variables, values)],
            [*_of_events(book.descriptors, static)],
        )
    return book.model_copy(update={"letter_case": "ignored", "longest_result": 40})


def _of_events(meanings: Sequence[Meaning], values: np.ndarray) -> Iterator[Meaning]:
    """An input that was only ever 1 may have marked an occurrence or, if it is named VARIABLE=RESULT, a category."""
    for place, meaning in enumerate(meanings):
        yield meaning
        if meaning.kind == "truth" and np.nanmin(values[..., place]) == 1:
            yield meaning.model_copy(update={"kind": "occurrence"})
            variable, _, result = meaning.name.partition("=")
            if result:
                yield Meaning(name=meaning.name, variable=variable, kind="category", result=result)
