"""The words and phrases that each task's leading models lean on."""

from collections.abc import Iterator

import pandas as pd

from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import Table, table
from raysweep.report.privacy import without_digits
from raysweep.results.leanings import EVERYONE, LEAST_PATIENTS, leanings
from raysweep.results.stored import SweepResults

_MOST, _MOST_IN_A_SUBGROUP = 10, 3
_COUNTS = "patients", "explained"
_FIGURES = {
    "Towards": cells.text("towards"),
    "Word or phrase": cells.text("term"),
    "Support": cells.formatted("support", ".2%"),
    "Patients": cells.count("patients"),
    "Of them, explained": cells.count("explained"),
}


def leaning_tables(results: SweepResults, *, show_text: bool) -> Iterator[Table]:
    frames = []
    for model in (results.shown(model) for models in results.leading for model in models):
        advised = results.advised(model.first).dropna(subset="holds_for")
        terms = leanings(results.store, results.manifest, model.first, advised, most=_MOST, rare=show_text)
        if len(terms):
            frames.append(terms.assign(**model.who, seed=model.first.seed))
    if not frames:
        return
    frame, who = pd.concat(frames, ignore_index=True), cells.identity(results, by_label=True)
    caption = (
        "For each task's best model and its regression, with the lowest audited seed, where a method is recommended. "
        "Support is the share of a note's scores that the term has, for the predicted class, on average over the "
        "notes that were explained (audit.sample), with the two classes weighed alike. Patients are those of the "
        "test set who have the term. Look for what should not predict the outcome, such as a ward, a template or the "
        "outcome itself."
    )
    if not show_text:
        caption += (
            f" Only words that {LEAST_PATIENTS} training patients have are listed, and phrases of as many in test."
        )
        masked = [" ".join(map(without_digits, term.split(" "))) for term in frame["term"]]
        if masked != list(frame["term"]):
            caption += " Each “[term]” has a digit: --show-text gives it."
        frame["term"] = masked
    overall = frame["value"].eq(EVERYONE) & frame["column"].eq("")
    shown = {**who, "By": cells.method(), **_FIGURES}
    yield table("leanings", "What the model leans on", caption, frame[overall], shown, counts=_COUNTS)
    alike = frame.groupby(["config_id", "label", "column", "value", "towards", frame["words"] > 1])
    if len(within := frame[~overall & (alike.cumcount() < _MOST_IN_A_SUBGROUP)]):
        yield table(
            "leanings_by_subgroup",
            "What it leans on in each subgroup",
            "As above, within each subgroup. Where few were explained the order is unsure: raise audit.sample.",
            within,
            {**who, "Subgroup": cells.subgroup, **_FIGURES},
            counts=_COUNTS,
        )
