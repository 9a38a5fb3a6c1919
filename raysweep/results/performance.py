"""How well a model predicts: overall, against others, and by subgroup, class and label."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from raysweep.cards.documents import subgroups
from raysweep.literature import SCORES
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults
from raysweep.verdict.bootstrap import difference, macro, ratio, seeds_sd


def score_rows(model: Model) -> Iterator[dict[str, Any]]:
    for swapped, column in ((False, "predictions"), (True, "logodds_predictions")):
        if not model.is_whole(column):
            continue
        row = model.who | {"logodds_at_test": swapped, "seeds": len(model.seeds)}
        key = model.task.published, model.first.encoder, model.first.attention, swapped
        for measure, published in zip(("roc_auc", "pr_auc"), SCORES.get(key, (np.nan, np.nan)), strict=True):
            row |= with_interval(measure, model.score(measure, column))
            row[f"{measure}_sd"] = seeds_sd(model.score(measure, column))
            row[f"published_{measure}"] = published
        yield row


def difference_rows(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    card, baselines = model.first, {}
    for other in results.of_task(model.task.name):
        is_control = card.is_judged and other.first.encoder == card.encoder and not other.first.is_judged
        if other is not model and (other.first.is_reference or is_control):
            baselines[other.name] = other.score()
    if card.is_judged and model.is_whole("logodds_predictions"):
        baselines["Itself, with log odds at test"] = model.score(column="logodds_predictions")
    for name, score in baselines.items():
        yield model.who | {"against": name} | with_interval("difference", difference(model.score(), score), least=-1)


def _squared_errors(model: Model, column: str = "predictions") -> np.ndarray:
    return np.square(model.column(column) - model.test.labels).mean(axis=-1)


def calibration_row(results: SweepResults, model: Model) -> dict[str, Any]:
    training, errors = results.store.record("cohort", model.task.cohort_id)["splits"]["train"], _squared_errors(model)
    rates = np.divide(training["positives"], training["examples"] or np.nan)
    return {
        **model.who,
        **with_interval("brier", model.bootstrap.mean(errors, np.ones_like(errors))),
        "brier_without_model": np.square(rates - model.test.labels).mean(),
        "mean_prediction": model.column("predictions").mean(),
        "observed_rate": model.test.labels.mean(),
        "mean_risk": model.column("risk").mean(),
        **with_interval("risk_brier", model.bootstrap.mean(_squared_errors(model, "risk"), np.ones_like(errors))),
    }


def subgroup_rows(results: SweepResults, models: list[Model]) -> Iterator[dict[str, Any]]:
    test = models[0].test
    positive = test.labels.sum(axis=1) > 0
    for column, value, members in subgroups(results.store, models[0].task, test.patients):
        counts = {
            "patients": test.count_patients(members),
            "positives": positive[members].sum(),
            "negatives": (~positive[members]).sum(),
            "positive_patients": test.count_patients(members & positive),
            "negative_patients": test.count_patients(members & ~positive),
        }
        for model in models:
            auc = macro(model.bootstrap.roc_auc, test.labels, model.column("predictions"), members)
            row = model.who | {"column": column, "value": value, **counts, **with_interval("roc_auc", auc)}
            figures = {"brier": _squared_errors(model), "permutation_delta": model.audited("permutation_delta")}
            yield row | {name: pd.Series(values[:, members].ravel()).mean() for name, values in figures.items()}


def confusion(model: Model) -> np.ndarray:
    """(true classes, likeliest classes): how many test notes."""
    predicted = np.eye(len(model.task.labels), dtype=int)[model.column("predictions")[0].argmax(axis=1)]
    return model.test.labels.T.astype(int) @ predicted


def class_scores(model: Model) -> pd.DataFrame:
    matrix, outputs, truth = confusion(model), model.column("predictions"), model.test.labels
    rows = [
        model.who | {"label": name} | with_interval("roc_auc", model.bootstrap.roc_auc(truth[:, n], outputs[..., n]))
        for n, name in enumerate(model.task.labels)
    ]
    # In two digits, or a count that is hidden would follow from them.
    recall, precision = (ratio(matrix.diagonal(), matrix.sum(axis=axis)).round(2) for axis in (1, 0))
    return pd.DataFrame(rows).assign(notes=matrix.sum(axis=1), recall=recall, precision=precision)


def label_scores(results: SweepResults) -> dict[tuple[str, str], float]:
    """The ROC AUC of each checkpoint that leads its task or has advice, by its trial and label."""
    leading = [(cards[0].trial_id, task) for task, cards in results.checkpoints.items() if cards]
    wanted = {(trial_id, label) for trial_id, task in leading for label in results.manifest.task(task).labels}
    wanted.update(zip(results.recommendations["trial_id"], results.recommendations["label"], strict=True))
    return {
        (card.trial_id, label): roc_auc_score(truth, outputs)
        for model in results.models_and_views
        for card, predictions in zip(model.seeds, model.column("predictions"), strict=True)
        for label, truth, outputs in zip(model.task.labels, model.test.labels.T, predictions.T, strict=True)
        if (card.trial_id, label) in wanted and 0 < truth.mean() < 1
    }
