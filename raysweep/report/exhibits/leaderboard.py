"""What to show for each checkpoint, and the leaderboard behind it."""

from collections.abc import Iterator, Mapping
from math import nan
from operator import attrgetter
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

from raysweep.errors import listed
from raysweep.report.exhibits.base import (
    LABEL_COLUMN,
    MISSING,
    MODEL_COLUMNS,
    Cell,
    Table,
    bracketed,
    count,
    number,
    table,
)
from raysweep.results.names import method_name
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import NOT_ASKED

_SHARE = (
    "A share is how far deleting what a method ranks first gets from a random choice (0) towards the best deletion "
    "that any method or search found (1), in the predicted class's calibrated probability. Brackets hold 95% "
    "intervals over test patients, for that checkpoint alone."
)
_CROSS_FITTED = " Where there were no validation rows, the calibration was cross-fitted by patient on the test rows."


def leaderboard_tables(results: SweepResults) -> Iterator[Table]:
    if (board := results.leaderboard).empty:
        return
    margin, caveat = results.manifest.space["margins"]["faithful"], _CROSS_FITTED * bool(board["cross_fitted"].any())
    several = any(len(task.labels) > 1 for task in results.manifest.tasks.values())
    who: Mapping[str, Cell] = MODEL_COLUMNS | {"Seed": attrgetter("seed")} | (LABEL_COLUMN if several else {})
    yield table(
        "recommendations",
        "What to show",
        f"For each checkpoint, the cheapest method whose share is clearly over {margin:g} in every judged class, and "
        f"not clearly below the best. {_SHARE} The worse class is given. The choice was made on test patients, so the "
        f"chosen method's share may be a little flattered.{caveat}",
        results.recommendations.assign(roc_auc=_label_scores(results)),
        {
            **who,
            "ROC AUC": lambda row: number(row.roc_auc),
            "Attention's share": lambda row: number(row.attention_share),
            "Show": attrgetter("recommendation"),
            "Where predicted": lambda row: (
                MISSING if pd.isna(row.holds_for) else row.holds_for.replace("both", "either")
            ),
            "Its share": _share,
            "Why": attrgetter("advice"),
        },
        counts=("patients",),
        anchor=lambda row: f"show-{row.config_id}",
    )
    unexplained: Mapping[str, Cell] = (
        {"No explanation": lambda row: count(row.unexplained)} if board["unexplained"].any() else {}
    )
    renamed = [name for name in board["method"].unique() if name != method_name(name)]
    key = f" In full, {listed([f'{name} is {method_name(name)}' for name in renamed])}." if renamed else ""
    left_out = board[board["answer"] == NOT_ASKED].drop_duplicates(["method", "reason"]).groupby("reason")["method"]
    absent = (f" Not asked: {', '.join(methods)}. {reason}" for reason, methods in left_out)
    yield table(
        "leaderboard",
        "The leaderboard",
        f"{_SHARE} “Replaced” puts another patient's in their places, and a method passes only if it does so "
        "both ways. The limit is that best deletion's fall. A class whose limit is under half the other's has little "
        "to point at, and is not judged; where the limit is hardly over chance, there is no share. "
        "Passes of the model, and seconds beyond the prediction's own, are for one example; "
        "where methods share a pass, the first has its seconds. "
        f"“random” is a control, and should be near 0.{key}{caveat}{''.join(absent)}",
        board.drop(columns=["advice"]),
        {
            **who,
            "Predicted": lambda row: row.predicted + " (not judged)" * (not row.judged and row.answer != NOT_ASKED),
            "Method": lambda row: row.method + " (recommended)" * row.recommended,
            "Share": _share,
            "Replaced": lambda row: bracketed(row.replacement_share, row.replacement_low, row.replacement_high, 2),
            "Faithful": attrgetter("answer"),
            "Limit": lambda row: number(row.limit),
            "Patients": lambda row: count(row.patients),
            "Passes": lambda row: count(row.passes),
            "Seconds": lambda row: MISSING if pd.isna(row.seconds) else number(row.seconds, 3),
            **unexplained,
        },
        counts=("patients", "unexplained"),
    )


def _label_scores(results: SweepResults) -> list[float]:
    """The ROC AUC of each recommendation's own checkpoint and label."""
    advised = dict.fromkeys(zip(results.recommendations["trial_id"], results.recommendations["label"], strict=True))
    scores = {
        (trial.trial_id, label): roc_auc_score(truth, outputs)
        for model in results.models_and_views
        for trial, predictions in zip(model.seeds, model.column("predictions"), strict=True)
        for label, truth, outputs in zip(model.task.labels, model.test.labels.T, predictions.T, strict=True)
        if (trial.trial_id, label) in advised and 0 < truth.mean() < 1
    }
    return [scores.get(key, nan) for key in advised]


def _share(row: Any) -> str:
    return bracketed(row.share, row.low, row.high, 2)
