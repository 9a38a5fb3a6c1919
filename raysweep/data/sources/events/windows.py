"""From events and their examples to what a task trains on: a labelled cohort, or paper B's series."""

import numpy as np
import pandas as pd

from raysweep.arrays.stays import Stays
from raysweep.data.examples import Flow, Sourced
from raysweep.data.series import EARLIER_OUTCOME, NOTHING_MEASURED, Series, SeriesCohort, kept_examples
from raysweep.data.sources.events.grid import filled
from raysweep.data.sources.events.learning import codebook_for
from raysweep.data.sources.events.log import EventLog
from raysweep.data.splits import shuffled_patients
from raysweep.findings import Finding
from raysweep.space.tasks import EventKeys
from raysweep.store.entries import IN_NO_SPLIT, Codebook, names_of

_HOUR, _YEAR = 3600, 365.25 * 86_400
_AGE = "Age at prediction"


def through_windows(
    name: str,
    task: EventKeys,
    log: EventLog,
    examples: pd.DataFrame | None,
    *,
    clock: bool,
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
        examples["stop"] = (patients.map(first) if clock else 0.0) + _HOUR * task.max_hours
    examples["start"] = examples["stop"] - _HOUR * task.max_hours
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
        rules[IN_NO_SPLIT] = examples["split"].isna()
    if not task.is_classified:
        rules["Not the patient's first"] = visit > 1
    examples = kept_examples(examples, rules, task, flow, log.origin, log.warnings)
    if "cutoff" not in task.model_fields_set and task.source == "events" and counts.sum() < log.rows / 20:
        doubt = "Only {values:value} are in the first {hours} hours. Check `time_unit`."
        log.warnings.append(Finding("few_in_time", doubt, values=counts.sum(), hours=str(task.max_hours)))
    log.look_through(examples if task.is_classified else examples.drop(columns="split"), task)
    book = codebook_for(log, task)
    values, static = filled(log, book, len(examples), task)
    source = Sourced(task=name, origin=log.origin, synthetic=log.synthetic, flow=flow.steps, warnings=log.warnings)
    if not task.is_classified:
        return _series(source, book, examples, values, task.split_seed, clock=clock)
    return SeriesCohort(
        **vars(source),
        examples=examples[["doc_id", "group_id", "split"]],
        labels=examples[task.labels].astype(np.int8),
        variables=names_of(book.variables),
        descriptors=names_of(book.descriptors),
        codebook=book,
        values=values,
        static=static,
    )


def _add_lives(log: EventLog, examples: pd.DataFrame, lives: pd.DataFrame) -> None:
    """A death ends what there is to predict, and a birth gives an age."""
    birth, death = (examples["group_id"].map(lives[event]).astype(float) for event in ("birth", "death"))
    examples["outcome_time"] = np.fmin(examples.get("outcome_time", np.nan), death)
    # Each is dated to its own example's prediction, and an example takes the latest that it can see.
    ages = {"patient": examples["group_id"], "seconds": examples["stop"], "value": (examples["stop"] - birth) / _YEAR}
    log.add(pd.DataFrame(ages).dropna().assign(variable=_AGE))
    log.timeless = [_AGE]


def _series(
    source: Sourced, book: Codebook, examples: pd.DataFrame, values: np.ndarray, seed: int, *, clock: bool
) -> Series:
    """Each patient's hours end with the last that has a value."""
    patients = shuffled_patients(examples["group_id"], seed)
    rows = pd.Index(examples["group_id"]).get_indexer(patients)
    values, start, hours = values[rows], examples["start"].to_numpy()[rows], np.arange(values.shape[1])
    lengths = (~np.isnan(values).all(axis=2) * hours).max(axis=1) + 1
    kept = values[hours < lengths[:, None]].astype(float)
    return Series(
        **vars(source),
        patients=patients,
        starts=pd.to_datetime(start, unit="s").to_numpy() if clock else start // _HOUR,
        variables=names_of(book.variables),
        codebook=book,
        stays=Stays(kept, np.cumsum([0, *lengths]), np.full(len(kept), np.nan)),
    )
