"""Paper A's tables 1 and 2, the means behind its figures, and its own values where they compare."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.errors import listed
from raysweep.literature import CORRELATIONS, SCORES
from raysweep.report.exhibits.base import (
    INTERVALS,
    JAIN,
    MODEL_COLUMNS,
    Table,
    count,
    interval_of,
    number,
    spread,
    table,
)
from raysweep.results.models import Model, per_label_note, with_interval
from raysweep.results.names import encoder_name, model_name
from raysweep.results.stored import SweepResults
from raysweep.verdict.bootstrap import seeds_sd

SIGNIFICANCE = 0.05

_COUNTERFACTUALS = {
    "max_attention": "Largest attention",
    "permutation_delta": "Δŷ, shuffled",
    "adversary_jsd": "Adversary's JSD",
    "adversary_bound": "Its bound",
    "tight_jsd": "Tightened JSD",
    "tight_bound": "Tightened bound",
    "capped_jsd": "Capped JSD",
    "search_jsd": "Search's JSD",
    "logodds_jsd": "Log odds' JSD",
    "logodds_delta": "Δŷ, log odds",
}
_BY_CLASS = MODEL_COLUMNS | {"Predicted": lambda row: row.predicted}
_BY_SWAP = MODEL_COLUMNS | {
    "Model": lambda row: model_name(row.encoder, row.attention) + " (log odds at test)" * row.logodds_at_test
}


def score_tables(results: SweepResults) -> Iterator[Table]:
    if results.models:
        yield _score_table(pd.DataFrame(row for model in results.models for row in _score_rows(model)))


def attention_tables(results: SweepResults) -> Iterator[Table]:
    # Uniform attention has no ranking at all, so it has no row.
    if ranked := [model for model in results.models if model.first.is_judged and model.has("max_gradient")]:
        yield _gradient_table(pd.DataFrame(row for model in ranked for row in _gradient_rows(model)), ranked)
    if audited := [model for model in results.models if model.has("max_attention")]:
        yield _counterfactual_table(audited)


def _sizes(model: Model, predicted: str, members: np.ndarray) -> dict[str, Any]:
    seeds, patients = members.any(axis=(1, 2)).sum(), len(np.unique(model.test.patients[members.any(axis=(0, 2))]))
    return model.who | {"predicted": predicted, "seeds": seeds, "patients": patients, "documents": members.sum()}


def _gradient_rows(model: Model) -> Iterator[dict[str, Any]]:
    tau, audited = model.audited("gradient_tau"), ~np.isnan(model.audited("max_gradient"))
    for predicted, members in ((name, members & audited) for name, members in model.classes.items()):
        names = ("tau", "p", "tau_through_attention", "tau_shuffled")
        figures = pd.DataFrame({name: model.audited(f"gradient_{name}")[members] for name in names})
        if len(figures):
            yield (
                _sizes(model, predicted, members)
                | {"undefined": figures["tau"].isna().sum()}
                | with_interval("tau_mean", model.mean(tau, members), least=-1)
                | {"tau_sd": figures["tau"].std(), "significant_share": (figures["p"].dropna() <= SIGNIFICANCE).mean()}
                | figures[list(names[2:])].mean().to_dict()
                | {"published": _published_tau(model, predicted)}
            )


def _published_tau(model: Model, predicted: str) -> float:
    figures = CORRELATIONS.get((model.task.published, model.first.encoder, model.first.attention), {})
    return figures.get(predicted, np.nan)


def _gradient_table(frame: pd.DataFrame, models: list[Model]) -> Table:
    sampled = {encoder_name(m.first.encoder) for m in models if m.first.analyses["gradient"].settings.get("sampled")}
    scope = f" For {listed(sorted(sampled))}, it covers erasure's sample alone, unweighted." if sampled else ""
    compared = frame["published"].notna().any()
    return table(
        "table1_gradients",
        "Attention against gradients",
        "Kendall's τ, a rank correlation from −1 to 1, between attention and gradient × input with attention held "
        "fixed: the mean ± SD over test documents, each counted once a seed, the mean's 95% interval over patients "
        f"and seeds, and the share with p ≤ {SIGNIFICANCE}. Holding attention fixed makes the gradient partly a copy "
        "of it, so read τ beside what shuffled attention scores. “Through attention” lets the gradient flow through "
        "attention too. τ is undefined where either ranking is constant." + scope + per_label_note(models),
        frame if compared else frame.drop(columns="published"),
        _BY_CLASS
        | {
            "Documents × seeds": lambda row: count(row.documents),
            "τ": lambda row: spread(row.tau_mean, row.tau_sd),
            "Interval": lambda row: f"{number(row.tau_mean_low)} to {number(row.tau_mean_high)}",
            "Significant": lambda row: number(row.significant_share),
            "Shuffled": lambda row: number(row.tau_shuffled),
            "Through attention": lambda row: number(row.tau_through_attention),
        }
        | ({"Undefined": lambda row: count(row.undefined)} if frame["undefined"].any() else {})
        | ({"Jain et al.'s τ": lambda row: number(row.published)} if compared else {}),
        counts=("patients", "documents", "undefined"),
        after=f"Table 1 {JAIN}",
    )


def _score_rows(model: Model) -> Iterator[dict[str, Any]]:
    for swapped, column in ((False, "predictions"), (True, "logodds_predictions")):
        if not model.is_whole(column):
            continue
        row = model.who | {"logodds_at_test": swapped, "seeds": len(model.seeds)}
        published = SCORES.get((model.task.published, model.first.encoder, model.first.attention, swapped))
        for place, measure in enumerate(("roc_auc", "pr_auc")):
            row |= with_interval(measure, model.score(measure, column))
            row[f"{measure}_sd"] = seeds_sd(model.score(measure, column))
            row[f"published_{measure}"] = published[place] if published else np.nan
        yield row


def _score_table(frame: pd.DataFrame) -> Table:
    compared = frame["published_roc_auc"].notna().any()
    published = {"Jain et al.'s": lambda row: f"{number(row.published_roc_auc)} / {number(row.published_pr_auc)}"}
    return table(
        "table2_scores",
        "Predictive scores",
        f"On the test set, as means over seeds. {INTERVALS} ROC AUC is 0.5 for chance, and PR AUC is average "
        "precision. With several labels, both are means over the labels that have both classes. The regression is a "
        "logistic one, on a bag of words or on summaries of a series. “Log odds at test” is the same trained model "
        "with its attention replaced by the regression's.",
        frame if compared else frame.drop(columns=["published_roc_auc", "published_pr_auc"]),
        _BY_SWAP
        | {"Seeds": lambda row: row.seeds, "ROC AUC": interval_of("roc_auc"), "PR AUC": interval_of("pr_auc")}
        | (published if compared else {}),
        after=f"Table 2 {JAIN}",
    )


def _counterfactual_table(models: list[Model]) -> Table:
    measured, rows = [name for name in _COUNTERFACTUALS if any(model.has(name) for model in models)], []
    for model in models:
        audited = ~np.isnan(model.audited("max_attention"))
        for predicted, members in ((name, members & audited) for name, members in model.classes.items()):
            rows.append(_sizes(model, predicted, members))
            for name in measured:
                rows[-1] |= with_interval(name, model.mean(model.audited(name), members))
    return table(
        "counterfactuals",
        "Counterfactual attention",
        "Means over test documents and seeds of the tests that change attention; the CSV file has their intervals. "
        "Δŷ is the absolute change in predicted probability. JSD is the Jensen-Shannon divergence from the model's "
        "attention, in nats and at most 0.69. No attention that keeps the output within the tolerance has a JSD "
        "above the bound. The capped adversary may be no more peaked than the model's own attention."
        + " The tightened figures come from a longer search for both ends." * ("tight_jsd" in measured)
        + per_label_note(models),
        pd.DataFrame(rows),
        _BY_CLASS | {_COUNTERFACTUALS[name]: lambda row, name=name: number(getattr(row, name), 3) for name in measured},
        counts=("patients", "documents"),
    )
