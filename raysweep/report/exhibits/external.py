"""External tables beside the internal test set: do the model and its explanation survive another hospital?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import INTERVALS, Table, table
from raysweep.results.elsewhere import survival_rows, tested_rows
from raysweep.results.stored import SweepResults


def external_tables(results: SweepResults) -> Iterator[Table]:
    if not results.elsewhere:
        return
    tested = [each for model, others in results.elsewhere.items() for each in (model, *others)]
    has_folds = any(model.task.folds for model in tested)
    folds = " With folds, an external table is scored by the first fold's model." if has_folds else ""
    scores = pd.DataFrame(row for model in tested if not model.first.is_view for row in tested_rows(results, model))
    who = cells.identity(results, by_label=any(len(model.task.labels) > 1 for model in tested))
    who["Tested on"] = cells.text("table")
    yield table(
        "external",
        "Internal and external scores",
        f"No model was trained or chosen on an external table.{folds} {INTERVALS} Risks keep the internal calibration: "
        "their mean should equal the observed rate, and their slope should be 1. The Brier score is of the model's "
        "own output. “Unknown” is the share of words outside the vocabulary, or of variables never measured.",
        scores.iloc[np.argsort(scores.groupby(["config_id", "label"], sort=False).ngroup(), kind="stable")],
        {
            **who,
            "Patients": cells.count("patients"),
            "ROC AUC": cells.interval("roc_auc"),
            "PR AUC": cells.interval("pr_auc"),
            "Brier": cells.number("brier", 3),
            "Mean risk": cells.number("mean_risk"),
            "Observed": cells.number("observed_rate"),
            "Slope": cells.number("slope"),
            "Unknown": cells.formatted("unknown_share", ".1%"),
        },
        counts=("patients",),
    )
    if explained := [row for model in results.elsewhere for row in survival_rows(results, model)]:
        yield table(
            "external_explanations",
            "Does the explanation survive?",
            "Each model's lowest seed. The method is the one recommended on the internal test set, and is judged again "
            "on each external table, with the internal calibration. Its share is that of the worse predicted class, "
            "where 0 is chance and 1 the limit. The verdicts on attention cover all seeds.",
            pd.DataFrame(explained),
            {
                **who,
                "Attention faithful?": cells.text("faithful"),
                "Other verdicts": cells.text("verdicts"),
                "Method": cells.method(),
                "Its share": cells.bounded("share"),
                "It passes?": cells.text("answer"),
                "Patients": cells.count("patients"),
            },
            counts=("patients",),
        )
