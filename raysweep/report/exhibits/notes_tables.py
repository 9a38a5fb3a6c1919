"""Means over the test documents: paper A's tables 1 and 2, the tests that change attention, and erasure."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.audit.methods import METHODS
from raysweep.errors import listed
from raysweep.literature import CORRELATIONS, SCORES
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import INTERVALS, JAIN, Table, per_label_note, table
from raysweep.results.models import Model, with_interval
from raysweep.results.names import capitalised, encoder_name, method_name
from raysweep.results.stored import SweepResults
from raysweep.verdict.bootstrap import seeds_sd

_SIGNIFICANCE = 0.05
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
_ERASURE = {"erasure": "Change on deleting", "comprehensiveness": "Comprehensiveness", "sufficiency": "Sufficiency"}
_SUPPLIED = {
    "erasure": "Change on deleting",
    "attention_erasure": "Attention's",
    "random_erasure": "Random",
    "advantage": "Over attention",
}


def score_tables(results: SweepResults) -> Iterator[Table]:
    if not results.models:
        return
    frame = pd.DataFrame(row for model in results.models for row in _score_rows(model))
    shown = {
        "Task": cells.task,
        "Model": lambda row: results.name_in(row, " (log odds at test)" if row["logodds_at_test"] else ""),
        "Seeds": cells.text("seeds"),
        "ROC AUC": cells.interval("roc_auc"),
        "PR AUC": cells.interval("pr_auc"),
    }
    if frame["published_roc_auc"].notna().any():
        shown["Jain et al.'s"] = cells.pair(cells.number("published_roc_auc"), "/", cells.number("published_pr_auc"))
    else:
        frame = frame.drop(columns=["published_roc_auc", "published_pr_auc"])
    caption = (
        f"On the test set, as means over seeds. {INTERVALS} ROC AUC is 0.5 for chance, and PR AUC is average "
        "precision. With several labels, both are means over the labels that have both classes. The regression is a "
        "logistic one, on a bag of words or on summaries of a series. “Log odds at test” is the same trained model "
        "with its attention replaced by the regression's."
    )
    yield table("table2_scores", "Predictive scores", caption, frame, shown, after=f"Table 2 {JAIN}")


def _score_rows(model: Model) -> Iterator[dict[str, Any]]:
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


def attention_tables(results: SweepResults) -> Iterator[Table]:
    # Uniform attention has no ranking at all, so it has no row.
    if ranked := [model for model in results.models if model.first.is_judged and model.has("max_gradient")]:
        yield _gradient_table(results, ranked)
    if audited := [model for model in results.models if model.has("max_attention")]:
        yield _counterfactual_table(results, audited)


def _by_class(model: Model, column: str) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """For each predicted class, the start of its row, and a mask of its documents that have this column."""
    is_audited = ~np.isnan(model.audited(column))
    for predicted, in_class in model.classes.items():
        members = in_class & is_audited
        seeds, patients = members.any(axis=(1, 2)).sum(), model.test.count_patients(members.any(axis=(0, 2)))
        sizes = {"predicted": predicted, "seeds": seeds, "patients": patients, "documents": members.sum()}
        yield model.who | sizes, members


def _gradient_rows(model: Model) -> Iterator[dict[str, Any]]:
    tau = model.audited("gradient_tau")
    published = CORRELATIONS.get((model.task.published, model.first.encoder, model.first.attention), {})
    for row, members in _by_class(model, "max_gradient"):
        if not members.any():
            continue
        names = ("tau", "p", "tau_through_attention", "tau_shuffled")
        figures = pd.DataFrame({name: model.audited(f"gradient_{name}")[members] for name in names})
        yield {
            **row,
            "undefined": figures["tau"].isna().sum(),
            **with_interval("tau_mean", model.mean(tau, members), least=-1),
            "tau_sd": figures["tau"].std(),
            "significant_share": (figures["p"].dropna() <= _SIGNIFICANCE).mean(),
            "tau_through_attention": figures["tau_through_attention"].mean(),
            "tau_shuffled": figures["tau_shuffled"].mean(),
            "published": published.get(row["predicted"], np.nan),
        }


def _gradient_table(results: SweepResults, models: list[Model]) -> Table:
    frame = pd.DataFrame(row for model in models for row in _gradient_rows(model))
    shown = cells.identity(results) | {
        "Predicted": cells.text("predicted"),
        "Documents × seeds": cells.count("documents"),
        "τ": cells.spread("tau_mean", "tau_sd"),
        "Interval": cells.pair(cells.number("tau_mean_low"), "to", cells.number("tau_mean_high")),
        "Significant": cells.number("significant_share"),
        "Shuffled": cells.number("tau_shuffled"),
        "Through attention": cells.number("tau_through_attention"),
    }
    if frame["undefined"].any():
        shown["Undefined"] = cells.count("undefined")
    if frame["published"].notna().any():
        shown["Jain et al.'s τ"] = cells.number("published")
    else:
        frame = frame.drop(columns="published")
    sampled = {encoder_name(model.first.encoder) for model in models if model.samples_gradients}
    scope = f" For {listed(sorted(sampled))}, it covers erasure's sample alone, unweighted." if sampled else ""
    return table(
        "table1_gradients",
        "Attention against gradients",
        "Kendall's τ, a rank correlation from −1 to 1, between attention and gradient × input with attention held "
        "fixed: the mean ± SD over test documents, each counted once a seed, the mean's 95% interval over patients "
        f"and seeds, and the share with p ≤ {_SIGNIFICANCE}. Holding attention fixed makes the gradient partly a copy "
        "of it, so read τ beside what shuffled attention scores. “Through attention” lets the gradient flow through "
        f"attention too. τ is undefined where either ranking is constant.{scope}{per_label_note(models)}",
        frame,
        shown,
        counts=("patients", "documents", "undefined"),
        after=f"Table 1 {JAIN}",
    )


def _counterfactual_table(results: SweepResults, models: list[Model]) -> Table:
    measured, rows = [name for name in _COUNTERFACTUALS if any(model.has(name) for model in models)], []
    for model in models:
        for row, members in _by_class(model, "max_attention"):
            for name in measured:
                row |= with_interval(name, model.mean(model.audited(name), members))
            rows.append(row)
    tightened = " The tightened figures come from a longer search for both ends." if "tight_jsd" in measured else ""
    means = {_COUNTERFACTUALS[name]: cells.number(name, 3) for name in measured}
    return table(
        "counterfactuals",
        "Counterfactual attention",
        "Means over test documents and seeds of the tests that change attention; the CSV file has their intervals. "
        "Δŷ is the absolute change in predicted probability. JSD is the Jensen-Shannon divergence from the model's "
        "attention, in nats and at most 0.69. No attention that keeps the output within the tolerance has a JSD "
        "above the bound. The capped adversary may be no more peaked than the model's own attention."
        f"{tightened}{per_label_note(models)}",
        pd.DataFrame(rows),
        {**cells.identity(results), "Predicted": cells.text("predicted"), **means},
        counts=("patients", "documents"),
    )


def erasure_tables(results: SweepResults) -> Iterator[Table]:
    if rows := [row for model in results.models for row in _erasure_rows(model)]:
        yield table(
            "erasure",
            "Erasure",
            "The top 1, 5, 10, 20 and 50% of tokens are deleted, or kept alone. The change is absolute. "
            "Comprehensiveness and sufficiency are the fall in the predicted class's probability on deleting and on "
            "keeping them: a good ranking has the first high and the second low. Compare each only with the same "
            "model's random ranking. These are means over seeds, sampled labels and up to "
            f"{results.manifest.space['audit']['sample']:,} documents a label, weighted to the test set. {INTERVALS} "
            "τ is Kendall's rank correlation.",
            pd.DataFrame(rows).dropna(subset="erasure"),
            {
                **cells.identity(results),
                "Ranking": lambda row: capitalised(method_name(row["ranking"])),
                **{heading: cells.interval(measure) for measure, heading in _ERASURE.items()},
                "τ with attention": cells.number("tau"),
            },
        )
    if rows := [row for model in results.models for row in _supplied_rows(results, model)]:
        yield table(
            "explanations",
            "Explanations from elsewhere",
            "The erasure test, with tokens ranked by the size of the scores that were supplied. Attention and a random "
            "ranking are scored on the same documents and labels, so “over attention” is a paired difference, and "
            f"above 0 favours the supplied scores. Every document counts alike. {INTERVALS} The CSV file adds "
            "comprehensiveness and sufficiency.",
            pd.DataFrame(rows),
            {
                **cells.identity(results),
                "Explanation": cells.text("explanation"),
                "Patients": cells.count("patients"),
                **{heading: cells.interval(column) for column, heading in _SUPPLIED.items()},
                "τ with attention": cells.number("tau"),
            },
            counts=("patients",),
        )


def _erasure_rows(model: Model) -> Iterator[dict[str, Any]]:
    # A model that is spared this test has lists of nulls, which `has` counts.
    if np.isnan(model.column("random_erasure")).all():
        return
    weights = model.column("sample_weight")
    for ranking in (ranking for ranking in METHODS if model.has(f"{ranking}_erasure")):
        row = model.who | {"ranking": ranking, "tau": np.nan}
        for measure in (*_ERASURE, "tau") if METHODS[ranking].has_tau else _ERASURE:
            mean = model.mean(model.column(f"{ranking}_{measure}"), weights)
            row |= with_interval(measure, mean, least=0 if measure == "erasure" else -1)
        yield row


def _supplied_rows(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    stored = (card.documents(results.store, results.manifest).explained() for card in model.seeds)
    if not (seeds := [rows.to_pandas().assign(seed=seed) for seed, rows in enumerate(stored) if rows]):
        return
    for explanation, scored in pd.concat(seeds).eval("advantage = erasure - attention_erasure").groupby("explanation"):
        patients = model.test.count_patients(scored["document"])
        row = model.who | {"explanation": model.task.explanations[explanation], "patients": patients}
        for column in (*_SUPPLIED, "comprehensiveness", "sufficiency", "tau"):
            values = np.full((len(model.seeds), *model.test.labels.shape), np.nan)
            values[scored["seed"], scored["document"], scored["label"]] = scored[column]
            row |= with_interval(column, model.mean(values, np.ones(1)), least=0 if column.endswith("erasure") else -1)
        yield row
