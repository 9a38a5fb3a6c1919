"""The words and phrases that each task's leading models lean on."""

from collections.abc import Iterator, Mapping
from operator import attrgetter

import pandas as pd

from raysweep.report.exhibits.base import LABEL_COLUMN, MODEL_COLUMNS, Cell, Table, count, table
from raysweep.report.privacy import LEAST_PATIENTS, without_digits
from raysweep.results.leanings import EVERYONE, leanings
from raysweep.results.stored import SweepResults

_MOST, _MOST_IN_A_SUBGROUP, _MOST_LABELS = 10, 3, 5


def leaning_tables(results: SweepResults, *, show_text: bool) -> Iterator[Table]:
    frames = []
    for task in results.manifest.tasks.values():
        for model in filter(None, (results.best(task.name), results.regression(task.name))):
            model = results.shown(model)
            advised = results.advised(model).query("trial_id == @model.first.trial_id").dropna(subset="holds_for")
            found = leanings(
                results.store, results.manifest, model.first, advised[:_MOST_LABELS], most=_MOST, rare=show_text
            )
            frames += [found.assign(**model.who, seed=model.first.seed)] * bool(len(found))
    if not frames:
        return
    frame = pd.concat(frames, ignore_index=True)
    if not show_text:
        frame["term"] = [" ".join(map(without_digits, term.split(" "))) for term in frame["term"]]
    several = any(len(task.labels) > 1 for task in results.manifest.tasks.values())
    who: Mapping[str, Cell] = MODEL_COLUMNS | (LABEL_COLUMN if several else {})
    figures: Mapping[str, Cell] = {
        "Towards": attrgetter("towards"),
        "Word or phrase": attrgetter("term"),
        "Support": lambda row: f"{row.support:.2%}",
        "Patients": lambda row: count(row.patients),
        "Of them, explained": lambda row: count(row.explained),
    }
    counts, overall = ("patients", "explained"), frame["value"].eq(EVERYONE) & frame["column"].eq("")
    hidden = f" Only words that {LEAST_PATIENTS} training patients have are listed, and phrases of as many in test."
    hidden += " Each “[term]” has a digit: --show-text gives it." * ("[term]" in " ".join(frame["term"]))
    remarks = f" At most {_MOST_LABELS} labels of a model are given." * several + hidden * (not show_text)
    yield table(
        "leanings",
        "What the model leans on",
        "For each task's best model and its regression, with the lowest audited seed, where a method is recommended. "
        "Support is the share of a note's scores that the term has, for the predicted class, on average over the "
        "notes that were explained (audit.sample), with the two classes weighed alike. Patients are those of the "
        "test set who have the term. Look for what should not predict the outcome, such as a ward, a template or the "
        "outcome itself." + remarks,
        frame[overall],
        {**who, "By": attrgetter("method"), **figures},
        counts=counts,
    )
    alike = frame.assign(phrase=frame["words"] > 1).groupby(
        ["config_id", "label", "column", "value", "towards", "phrase"]
    )
    if len(within := frame[~overall & (alike.cumcount() < _MOST_IN_A_SUBGROUP)]):
        yield table(
            "leanings_by_subgroup",
            "What it leans on in each subgroup",
            "As above, within each subgroup. Where few were explained the order is unsure: raise audit.sample.",
            within,
            {**who, "Subgroup": lambda row: f"{row.column}: {row.value}", **figures},
            counts=counts,
        )
