"""Paper A's tables, and the means behind its figures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.report.exhibits import Table, number, spread, table, task_name
from raysweep.report.names import MODEL_COLUMNS, model_name
from raysweep.report.results import MODEL, Results
from raysweep.scores import predictive_scores

SIGNIFICANCE = 0.05


def notes_tables(results: Results) -> Iterator[Table]:
    documents = results.instances
    if documents["gradient_tau"].notna().any():
        yield _gradient_table(documents)
    if len(documents):
        yield _score_table(results)
    if documents["max_attention"].notna().any():
        yield _counterfactual_table(documents)


def _by_model_and_class(documents: pd.DataFrame) -> Any:
    in_order = documents.assign(place=pd.factorize(documents["config_id"])[0])
    return in_order.sort_values(["place", "predicted"]).groupby([*MODEL, "synthetic", "predicted"], sort=False)


def _gradient_table(documents: pd.DataFrame) -> Table:
    # Uniform attention has no ranking at all, so it has no row.
    audited = documents[documents["max_gradient"].notna() & (documents["attention"] != "uniform")]
    audited = audited.assign(
        significant=(audited["gradient_p"] <= SIGNIFICANCE).astype(float).where(audited["gradient_p"].notna()),
        undefined=audited["gradient_tau"].isna(),
    )
    frame = _by_model_and_class(audited).agg(
        seeds=("seed", "nunique"),
        documents=("doc_id", "size"),
        undefined=("undefined", "sum"),
        tau_mean=("gradient_tau", "mean"),
        tau_sd=("gradient_tau", "std"),
        significant_share=("significant", "mean"),
        tau_through_attention=("gradient_tau_through_attention", "mean"),
        tau_shuffled=("gradient_tau_shuffled", "mean"),
    )
    return table(
        "table1_gradients",
        "Table 1. Attention against gradients",
        "Kendall's τ between attention and gradient × input with attention held fixed: the mean ± SD over test "
        f"documents, each counted once a seed, and the share with p ≤ {SIGNIFICANCE}. Holding attention fixed makes "
        "the gradient partly a copy of it, so read τ beside what shuffled attention scores. “Through attention” lets "
        "the gradient flow through attention too. τ is undefined where either ranking is constant.",
        frame.reset_index(),
        MODEL_COLUMNS
        | {
            "Predicted": lambda row: row.predicted,
            "Documents": lambda row: f"{row.documents:,}",
            "τ": lambda row: spread(row.tau_mean, row.tau_sd),
            "Significant": lambda row: number(row.significant_share),
            "τ, shuffled": lambda row: number(row.tau_shuffled),
            "τ, through attention": lambda row: number(row.tau_through_attention),
            "Undefined": lambda row: row.undefined,
        },
    )


def _score_table(results: Results) -> Table:
    done = results.trials[results.trials["status"] == "done"].set_index("trial_id").assign(logodds_at_test=False)
    swapped = results.instances[results.instances["logodds_jsd"].notna()]
    swaps = [
        done.loc[[trial_id]].assign(
            logodds_at_test=True, **predictive_scores(np.stack(rows["labels"]), np.stack(rows["logodds_predictions"]))
        )
        for trial_id, rows in swapped.groupby("trial_id")
    ]
    rows = pd.concat([done, *swaps], ignore_index=True)
    rows["place"] = pd.factorize(rows["config_id"])[0]
    groups = rows.sort_values(["place", "logodds_at_test"]).groupby(
        [*MODEL, "synthetic", "logodds_at_test"], sort=False
    )
    frame = groups.agg(
        seeds=("seed", "size"),
        roc_auc=("roc_auc", "mean"),
        roc_auc_sd=("roc_auc", "std"),
        pr_auc=("pr_auc", "mean"),
        pr_auc_sd=("pr_auc", "std"),
    )
    return table(
        "table2_scores",
        "Table 2. Predictive scores",
        "On the test set: the mean ± SD over seeds, which leaves out the chance of which patients are in that set. "
        "PR AUC is average precision. With several labels, both are means over the labels that have both classes. "
        "“Log odds at test” is the same trained model with its attention replaced by the regression's.",
        frame.reset_index(),
        {
            "Task": task_name,
            "Model": lambda row: model_name(row.encoder, row.attention) + " (log odds at test)" * row.logodds_at_test,
            "Seeds": lambda row: row.seeds,
            "ROC AUC": lambda row: spread(row.roc_auc, row.roc_auc_sd, 3),
            "PR AUC": lambda row: spread(row.pr_auc, row.pr_auc_sd, 3),
        },
    )


def _counterfactual_table(documents: pd.DataFrame) -> Table:
    headings = {
        "max_attention": "Largest attention",
        "permutation_delta": "Δŷ, shuffled",
        "adversary_jsd": "Adversary's JSD",
        "adversary_bound": "Its bound",
        "capped_jsd": "Capped JSD",
        "search_jsd": "Search's JSD",
        "logodds_jsd": "Log odds' JSD",
        "logodds_delta": "Δŷ, log odds",
    }
    measured = [column for column in headings if documents[column].notna().any()]
    frame = _by_model_and_class(documents[documents["max_attention"].notna()])[measured].mean()
    return table(
        "counterfactuals",
        "Counterfactual attention",
        "Means over test documents and seeds of what figures 1, 2 and 4 draw. Δŷ is the absolute change in predicted "
        "probability. JSD is the Jensen-Shannon divergence from the model's attention, in nats and at most 0.69. "
        "No attention that keeps the output within ε has a JSD above the bound. The capped adversary may be no more "
        "peaked than the model's own attention.",
        frame.reset_index(),
        MODEL_COLUMNS
        | {"Predicted": lambda row: row.predicted}
        | {headings[column]: lambda row, column=column: number(getattr(row, column), 3) for column in measured},
    )
