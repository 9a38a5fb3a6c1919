"""The six questions' answers, as tables."""

from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pandas as pd

from raysweep.findings import Finding
from raysweep.report.exhibits.base import LABEL_COLUMN, MISSING, MODEL_COLUMNS, Table, bracketed, table
from raysweep.report.sentences import tally
from raysweep.results.recommendations import by_earlier_rule, marked_answers
from raysweep.results.stored import MODEL, SweepResults
from raysweep.verdict.terms import MARGINS, NOT_ASKED, UNASKED

_MEANINGS = (
    "helps: it predicts better than uniform attention. matters: shuffling it changes the output. stable: other seeds "
    "attend alike. faithful: removing what it ranks first takes the prediction away, at least half as well as the best "
    "removal does. unique: no attention that avoids its top tenth gives the same output. plausible: it finds the "
    "marked evidence."
)
_EARLIER = " These rows are from version 1.0, which used no calibration and whose intervals are too narrow."


def changed_margins(results: SweepResults) -> list[Finding]:
    used = results.manifest.space["margins"]
    changed = "This sweep sets the margin for “{question}” to {used}, where raysweep's own is {usual}."
    return [
        Finding("changed_margin", changed, question=question, used=f"{used[question]:g}", usual=f"{usual:g}")
        for question, usual in MARGINS.items()
        if used[question] != usual
    ]


def verdict_tables(results: SweepResults) -> Iterator[Table]:
    verdicts, who = results.verdicts.copy(), [*MODEL, "synthetic"]
    if verdicts.empty:
        return
    verdicts["answer"], asked = marked_answers(verdicts), verdicts["answer"] != NOT_ASKED
    tallies = verdicts.groupby([*who, "question"], sort=False)["answer"].agg(tally)
    yield table(
        "verdict_overview",
        "The six questions",
        f"“Yes” always favours attention, and trust needs a yes on faithful. {_MEANINGS} Several labels are counted.",
        verdicts[[*who, "seeds"]].drop_duplicates().join(tallies.unstack(), on=who),
        MODEL_COLUMNS | {column.capitalize(): attrgetter(column) for column in ("seeds", *MARGINS)},
    )
    keys = (
        ~asked,
        pd.factorize(verdicts["question"])[0],
        pd.factorize(verdicts["config_id"])[0],
    )
    yield table(
        "verdicts",
        "The evidence for each answer",
        "The answer is yes if the 95% interval is wholly above the margin, and no if wholly below. With several seeds "
        "it covers training as well as the choice of test patients; one seed speaks for that checkpoint alone. "
        f"Questions asked: {asked.sum():,}, with no correction for their number. The margins are raysweep's "
        "conventions. The estimates are: for helps, the gain in ROC AUC; for "
        "matters, the change in calibrated probability; for unique, a share of documents; and for the rest, a scale "
        "on which chance is 0 and the best is 1. Where predicted classes are judged apart, the worse is shown."
        + _EARLIER
        * bool(by_earlier_rule(verdicts).any()),
        verdicts.iloc[np.lexsort(keys)],
        MODEL_COLUMNS
        | (LABEL_COLUMN if verdicts.duplicated(["config_id", "question"]).any() else {})
        | {
            "Question": attrgetter("question"),
            "Answer": attrgetter("answer"),
            "Estimate": lambda row: bracketed(row.estimate, row.low, row.high),
            "Margin": lambda row: f"{row.margin:g}",
            "Worse class": lambda row: MISSING if pd.isna(row.predicted) else row.predicted,
            "Reason": lambda row: "" if pd.isna(row.reason) else row.reason,
        },
        anchor=lambda row: f"{row.config_id}-{row.question}",
    )


def of_best_models(results: SweepResults, evidence: Table) -> Table | None:
    """What fits a terminal: each task's best model, and with several labels only whether it is faithful."""
    best, rows = [model for model in map(results.best, results.manifest.tasks) if model], evidence.frame
    simple = rows["config_id"].isin([model.first.config_id for model in best if len(model.task.labels) == 1])
    faithful = (rows["question"] == "faithful") & rows["reason_codes"].map(lambda codes: UNASKED not in codes)
    rows = rows[simple | (faithful & rows["config_id"].isin([model.first.config_id for model in best]))]
    shown = {name: cell for name, cell in evidence.shown.items() if name != "Model"}
    return replace(evidence, title="The six questions on attention", frame=rows, shown=shown) if len(rows) else None
