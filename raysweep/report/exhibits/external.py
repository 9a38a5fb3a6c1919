"""External tables beside the internal test set: do the model and its explanation survive another hospital?"""

from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from raysweep._util.arrays import calibration_slope
from raysweep.report.exhibits import base
from raysweep.report.exhibits.base import (
    LABEL_COLUMN,
    MISSING,
    MODEL_COLUMNS,
    Table,
    bracketed,
    count,
    interval_of,
    number,
    table,
)
from raysweep.report.exhibits.verdicts import tally
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import NO, NOT_ASKED, NOTHING, UNDECIDED

INTERNAL = "internal"


def external_tables(results: SweepResults) -> Iterator[Table]:
    if not results.elsewhere:
        return
    tested = [one for model, others in results.elsewhere for one in (model, *others) if not one.first.is_view]
    folds = " With folds, an external table is scored by the first fold's model." * any(
        one.task.folds for one in tested
    )
    scores = pd.DataFrame([row for model in tested for row in _scores(results, model)])
    several = any(len(model.task.labels) > 1 for model in tested)
    who = MODEL_COLUMNS | (LABEL_COLUMN if several else {}) | {"Tested on": attrgetter("table")}
    yield table(
        "external",
        "Internal and external scores",
        f"No model was trained or chosen on an external table.{folds} {base.INTERVALS} Risks keep the internal "
        "calibration: their mean should equal the observed rate, and their slope should be 1. The Brier score is of "
        "the model's own output. "
        "“Unknown” is the share of words outside the vocabulary, or of variables never measured.",
        scores.iloc[np.argsort(scores.groupby(["config_id", "label"], sort=False).ngroup(), kind="stable")],
        who
        | {
            "Patients": lambda row: count(row.patients),
            "ROC AUC": interval_of("roc_auc"),
            "PR AUC": interval_of("pr_auc"),
            "Brier": lambda row: number(row.brier, 3),
            "Mean risk": lambda row: number(row.mean_risk),
            "Observed": lambda row: number(row.observed_rate),
            "Slope": lambda row: number(row.slope),
            "Unknown": lambda row: MISSING if pd.isna(row.unknown_share) else f"{row.unknown_share:.1%}",
        },
        counts=("patients",),
    )
    if len(explained := survival(results)):
        yield table(
            "external_explanations",
            "Does the explanation survive?",
            "Each model's lowest seed. The method is the one recommended on the internal test set, and is judged again "
            "on each external table, with the internal calibration. Its share is that of the worse predicted class, "
            "where 0 is chance and 1 the limit. The verdicts on attention cover all seeds.",
            explained,
            who
            | {
                "Attention faithful?": lambda row: row.faithful or MISSING,
                "Other verdicts": lambda row: row.verdicts or MISSING,
                "Method": attrgetter("method"),
                "Its share": lambda row: bracketed(row.share, row.low, row.high, 2),
                "It passes?": lambda row: row.answer or MISSING,
                "Patients": lambda row: count(row.patients),
            },
            counts=("patients",),
        )


def _who(model: Model) -> dict[str, Any]:
    identity = model.first.who(model.task)
    return (
        model.who
        | {key: identity[key] for key in ("task", "config_id")}
        | {"table": model.task.table or INTERNAL, "tested": model.task.name}
    )


def _scores(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    """By label, since another table may lack one, and a mean over classes says nothing of calibration."""
    shared = {"patients": len(np.unique(model.test.patients)), "unknown_share": _unknown(results, model)}
    predictions, bootstrap = model.column("predictions"), model.bootstrap
    for column, label in enumerate(model.task.labels):
        truth, outputs, risks = (
            model.test.labels[:, column],
            predictions[..., column],
            model.column("risk")[..., column],
        )
        scored = {"roc_auc": bootstrap.roc_auc, "pr_auc": bootstrap.average_precision}
        row = _who(model) | {"label": label} | shared
        for name, score in scored.items():
            row |= with_interval(name, score(truth, outputs) if 0 < truth.mean() < 1 else np.full(2, np.nan))
        yield row | {
            "brier": np.square(outputs - truth).mean(),
            "mean_risk": risks.mean(),
            "observed_rate": truth.mean(),
            "slope": np.mean([calibration_slope(truth, own) for own in risks]),
            "mean_prediction": outputs.mean(),
        }


def _unknown(results: SweepResults, model: Model) -> float:
    """The folds' own, since the vocabulary of them all together has seen the test set."""
    folds = [one for one in results.manifest.cards if one.trial_id in model.first.members]
    shares = [one.unknown_share(results.store, results.manifest.task(one.task)) for one in folds or [model.first]]
    return pd.Series(shares, dtype=float).mean()


def survival(results: SweepResults, only: Model | None = None) -> pd.DataFrame:
    """One row a model, label and table."""
    tables = {
        False: (results.verdicts.assign(table=INTERNAL), results.leaderboard.assign(table=INTERNAL)),
        True: (results.external_verdicts, results.external_leaderboard),
    }
    rows = []
    for model, others in (pair for pair in results.elsewhere if only in (None, pair[0])):
        for advice in results.advised(model).query(f"seed == {model.first.seed}").to_dict("records"):
            for one in (model, *others):
                who = _who(one) | {"label": advice["label"]}
                verdicts, board = (_matching(frame, who) for frame in tables[one is not model])
                rows.append(who | _verdicts(verdicts) | _of_method(board[board["seed"] == model.first.seed], advice))
    return pd.DataFrame(rows)


def _matching(frame: pd.DataFrame, who: dict[str, Any]) -> pd.DataFrame:
    return frame[np.logical_and.reduce([frame[key] == who[key] for key in ("config_id", "table", "label")])]


def _verdicts(rows: pd.DataFrame) -> dict[str, str]:
    answers = rows[rows["answer"] != NOT_ASKED].set_index("question")["answer"].to_dict()
    faithful = answers.pop("faithful", "")
    return {"faithful": faithful, "verdicts": "; ".join(f"{name}: {answer}" for name, answer in answers.items())}


def _of_method(board: pd.DataFrame, advice: dict[Any, Any]) -> dict[str, Any]:
    """In the classes for which it was recommended."""
    own = board[(board["method"] == advice["recommendation"]) & board["judged"].astype(bool)]
    own = own if advice["holds_for"] == "both" else own[own["predicted"] == advice["holds_for"]]
    found = {"method": advice["recommendation"], "answer": "", "patients": board["patients"].max() if len(board) else 0}
    if own.empty:
        return found | dict.fromkeys(("share", "low", "high"), np.nan)
    answer = next(answer for answer in (NO, UNDECIDED, *own["answer"]) if answer in set(own["answer"]))
    worse = own.sort_values("share").iloc[0][["share", "low", "high"]].astype(float).to_dict()
    return found | worse | {"answer": answer, "patients": own["patients"].min()}


def external_sentences(results: SweepResults, model: Model, withheld: Collection[str]) -> Iterator[str]:
    """For the first page."""
    explained = survival(results, model)
    for other in (one for own, others in results.elsewhere if own is model for one in others):
        if other.task.name in withheld:
            continue
        estimate, low, high = with_interval("", other.score()).values()
        sentence = f"On the external table “{other.task.table}”, its ROC AUC is {bracketed(estimate, low, high, 2)}."
        if len(explained):
            rows = explained[(explained["table"] == other.task.table) & (explained["method"] != NOTHING)]
            if len(answers := rows.loc[rows["answer"] != "", "answer"]):
                sentence += f" Whether the recommended method passes there too: {tally(answers)}."
        yield sentence
