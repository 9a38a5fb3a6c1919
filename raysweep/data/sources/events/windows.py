"""From events and their examples to what a task trains on: a labelled cohort, or paper B's series."""

from typing import Any

import numpy as np
import pandas as pd

from raysweep.arrays.stays import Stays
from raysweep.data.examples import Flow
from raysweep.data.labelled_series import EARLIER_OUTCOME, NOTHING_MEASURED, SeriesCohort, kept_examples
from raysweep.data.series import Series
from raysweep.data.sources.events.grid import filled
from raysweep.data.sources.events.learning import codebook_for
from raysweep.data.sources.events.log import EventLog
from raysweep.data.splits import shuffled_patients
from raysweep.findings import Finding
from raysweep.space.tasks import EventKeys
from raysweep.store.entries import names_of

HOUR, _YEAR = 3600, 365.25 * 86_400
_AGE = "Age at prediction"


def through_windows(
    name: str,
    task: EventKeys,
    log: EventLog,
    examples: pd.DataFrame | None,
    warnings: list[Finding],
    *,
    clock: bool,
    synthetic: bool = False,
    lives: pd.DataFrame | None = None,
) -> Series | SeriesCohort:
    """`examples` has `group_id` and the labels, and may have `split`, and in seconds `stop` and `outcome_time`.

    With no `stop`, the time of prediction is `max_hours` after 0 or, on a `clock`, after a patient's first event.
    `lives` has patients' `birth` and `death`.
    """
    first = log.first_times()
    examples = pd.DataFrame({"group_id": first.index}) if examples is None else examples.reset_index(drop=True)
    patients = examples["group_id"]
    if "stop" not in examples:
        examples["stop"] = (patients.map(first) if clock else 0.0) + HOUR * task.max_hours
    examples["start"] = examples["stop"] - HOUR * task.max_hours
    if lives is not None:
        _add_lives(log, examples, lives)
    visit = examples["stop"].groupby(patients).rank(method="first", na_option="bottom").astype(int)
    examples["doc_id"] = patients.mask(patients.duplicated(keep=False), patients + "#" + visit.astype("str"))
    flow = Flow("Patients with events", len(first), "patients")
    flow.remove("No label", (~first.index.isin(patients)).sum())
    flow.restart("Examples", len(examples))
    log.look_through(examples.drop(columns="split", errors="ignore"), task)
    counts = log.hourly_counts(len(examples))
    rules = {
        "A label for a patient with no events": ~patients.isin(first.index),
        "No time of prediction": examples["stop"].isna(),
        EARLIER_OUTCOME: examples.get("outcome_time", examples["stop"] + np.inf) <= examples["stop"],
        NOTHING_MEASURED: pd.Series(counts == 0),
    }
    if "split" in examples:
        rules["In no split"] = examples["split"].isna()
    if not task.is_classified:
        rules["Not the patient's first"] = visit > 1
    examples = kept_examples(examples, rules, task, flow, log.origin)
    if "cutoff" not in task.model_fields_set and task.source == "events" and counts.sum() < log.rows / 20:
        doubt = "Only {values:value} are in the first {hours} hours. Check `time_unit`."
        warnings.append(Finding("few_in_time", doubt, values=counts.sum(), hours=str(task.max_hours)))
    log.look_through(examples if task.is_classified else examples.drop(columns="split"), task)
    book = codebook_for(log, task, warnings)
    values, static = filled(log, book, len(examples), task, warnings)
    shared: dict[str, Any] = {"task": name, "origin": log.origin, "synthetic": synthetic}
    shared |= {"variables": names_of(book.variables), "codebook": book}
    if not task.is_classified:
        return _series(examples, values, task.split_seed, clock=clock, **shared, flow=flow.steps, warnings=warnings)
    return SeriesCohort(
        **shared,
        examples=examples[["doc_id", "group_id", "split"]],
        labels=examples[task.labels].astype(np.int8),
        descriptors=names_of(book.descriptors),
        values=values,
        static=static,
        flow=flow.steps,
        warnings=warnings,
    )


def _add_lives(log: EventLog, examples: pd.DataFrame, lives: pd.DataFrame) -> None:
    """A death ends what there is to predict, and a birth gives an age."""
    birth, death = (examples["group_id"].map(lives[event]).astype(float) for event in ("birth", "death"))
    examples["outcome_time"] = np.fmin(examples.get("outcome_time", np.nan), death)
    # Each is dated to its own example's prediction, and an example takes the latest that it can see.
    ages = ((examples["stop"] - birth) / _YEAR).dropna()
    born = examples.loc[ages.index]
    log.add(len(born), patient=born["group_id"], seconds=born["stop"], variable=[_AGE] * len(born), value=ages)
    log.timeless = [_AGE]


def _series(examples: pd.DataFrame, values: np.ndarray, seed: int, *, clock: bool, **rest: object) -> Series:
    """Each patient's hours end with the last that has a value."""
    patients = shuffled_patients(examples["group_id"], seed)
    rows = pd.Index(examples["group_id"]).get_indexer(patients)
    values, start, hours = values[rows], examples["start"].to_numpy()[rows], np.arange(values.shape[1])
    lengths = (~np.isnan(values).all(axis=2) * hours).max(axis=1) + 1
    kept = values[hours < lengths[:, None]].astype(float)
    when = (
        {"first_hour": 0, "first_time": pd.to_datetime(start, unit="s")}
        if clock
        else {"first_hour": start // HOUR, "first_time": pd.NaT}
    )
    stays = Stays(kept, np.cumsum([0, *lengths]), np.full(len(kept), np.nan))
    return Series(patients=patients, starts=pd.DataFrame(when), stays=stays, outcome=None, **rest)  # type: ignore[arg-type]
