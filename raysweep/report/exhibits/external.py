"""External tables beside the internal test set: do the model and its explanation survive another hospital?"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep._util.arrays import calibration_slope
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import INTERVALS, Table, table
from raysweep.report.exhibits.verdicts import tally
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults
from raysweep.verdict.answers import RISING
from raysweep.verdict.terms import NOT_ASKED, NOTHING

_INTERNAL = "internal"


def external_tables(results: SweepResults) -> Iterator[Table]:
    if not results.elsewhere:
        return
    tested = [each for model, others in results.elsewhere.items() for each in (model, *others)]
    has_folds = any(model.task.folds for model in tested)
    folds = " With folds, an external table is scored by the first fold's model." if has_folds else ""
    scores = pd.DataFrame(row for model in tested if not model.first.is_view for row in _scores(results, model))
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
    if explained := [row for model in results.elsewhere for row in _survival(results, model)]:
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
                "Method": cells.text("method"),
                "Its share": cells.bounded("share"),
                "It passes?": cells.text("answer"),
                "Patients": cells.count("patients"),
            },
            counts=("patients",),
        )


def external_sentences(results: SweepResults, model: Model, withheld: Collection[str]) -> Iterator[str]:
    """For the first page."""
    others = [other for other in results.elsewhere.get(model, ()) if other.task.name not in withheld]
    explained = [row for row in _survival(results, model) if row["method"] != NOTHING] if others else []
    for other in others:
        sentence = f"On the external table “{other.task.table}”, its ROC AUC is {cells.estimated(other.score())}."
        if answers := [row["answer"] for row in explained if row["table"] == other.task.table and row["answer"]]:
            sentence += f" Whether the recommended method passes there too: {tally(pd.Series(answers))}."
        yield sentence


def _who(model: Model) -> dict[str, Any]:
    """On an external table too, the task and the configuration are the internal ones."""
    identity = model.first.who(model.task)
    internal = {key: identity[key] for key in ("task", "config_id")}
    return model.who | internal | {"table": model.task.table or _INTERNAL, "tested": model.task.name}


def _scores(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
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


def _survival(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    """One row a label and table."""
    internal = results.verdicts.assign(table=_INTERNAL), results.leaderboard.assign(table=_INTERNAL)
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


def _of_method(board: pd.DataFrame, advice: cells.Row) -> dict[str, Any]:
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
