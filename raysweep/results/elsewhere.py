"""A model and its advice on each external table, beside the internal test set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep._util.arrays import calibration_slope
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults
from raysweep.verdict.answers import RISING
from raysweep.verdict.terms import NOT_ASKED

INTERNAL = "internal"


def _who(model: Model) -> dict[str, Any]:
    """On an external table too, the task and the configuration are the internal ones."""
    identity = model.first.who(model.task)
    internal = {key: identity[key] for key in ("task", "config_id")}
    return model.who | internal | {"table": model.task.table or INTERNAL, "tested": model.task.name}


def tested_rows(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    """By label, since another table may lack one, and a mean over classes says nothing of calibration."""
    shared = {"patients": model.test.count_patients(), "unknown_share": _unknown_share(results, model)}
    measures = {"roc_auc": model.bootstrap.roc_auc, "pr_auc": model.bootstrap.average_precision}
    for column, label in enumerate(model.task.labels):
        truth = model.test.labels[:, column]
        outputs, risks = (model.column(name)[..., column] for name in ("predictions", "risk"))
        row = _who(model) | {"label": label} | shared
        for name, score in measures.items():
            row |= with_interval(name, score(truth, outputs) if 0 < truth.mean() < 1 else np.full(2, np.nan))
        yield row | {
            "brier": np.square(outputs - truth).mean(),
            "mean_risk": risks.mean(),
            "observed_rate": truth.mean(),
            "slope": np.mean([calibration_slope(truth, of_seed) for of_seed in risks]),
            "mean_prediction": outputs.mean(),
        }


def _unknown_share(results: SweepResults, model: Model) -> float:
    """The folds' own, since the vocabulary of them all together has seen the test set."""
    folds = [card for card in results.manifest.cards if card.trial_id in model.first.members]
    shares = [card.unknown_share(results.store, results.manifest.task(card.task)) for card in folds or [model.first]]
    return pd.Series(shares, dtype=float).mean()


def survival_rows(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    """One row a label and table."""
    internal = results.verdicts.assign(table=INTERNAL), results.leaderboard.assign(table=INTERNAL)
    external = results.external_verdicts, results.external_leaderboard
    for advice in results.advised(model.first).to_dict("records"):
        for tested in (model, *results.elsewhere[model]):
            who = _who(tested) | {"label": advice["label"]}
            verdicts, board = (_matching(frame, who) for frame in (internal if tested is model else external))
            yield who | _verdicts(verdicts) | _of_method(board[board["seed"] == model.first.seed], advice)


def _matching(frame: pd.DataFrame, who: dict[str, Any]) -> pd.DataFrame:
    return frame[np.logical_and.reduce([frame[key] == who[key] for key in ("config_id", "table", "label")])]


def _verdicts(rows: pd.DataFrame) -> dict[str, str]:
    answers = rows[rows["answer"] != NOT_ASKED].set_index("question")["answer"].to_dict()
    faithful = answers.pop("faithful", "")
    return {"faithful": faithful, "verdicts": "; ".join(f"{name}: {answer}" for name, answer in answers.items())}


def _of_method(board: pd.DataFrame, advice: dict[Any, Any]) -> dict[str, Any]:
    """In the classes for which it was recommended."""
    method = advice["recommendation"]
    judged = board[(board["method"] == method) & board["judged"].astype(bool)]
    if advice["holds_for"] != "both":
        judged = judged[judged["predicted"] == advice["holds_for"]]
    if judged.empty:
        patients = board["patients"].max() if len(board) else 0
        return {"method": method, "answer": "", "patients": patients, "share": np.nan, "low": np.nan, "high": np.nan}
    answer = min(judged["answer"], key=RISING.index)
    worse = judged.sort_values("share").iloc[0][["share", "low", "high"]].astype(float).to_dict()
    return {"method": method, "answer": answer, "patients": judged["patients"].min(), **worse}
