"""Means over the test set: Jain et al.'s table 1, the tests that change attention, and erasure."""

from collections.abc import Iterator

import pandas as pd

from raysweep.errors import listed
from raysweep.report.exhibits import cells
from raysweep.report.exhibits.base import INTERVALS, JAIN, Table, per_label_note, table
from raysweep.results.means import SIGNIFICANCE, counterfactual_rows, erasure_rows, gradient_rows, supplied_rows
from raysweep.results.names import encoder_name
from raysweep.results.stored import SweepResults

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


def gradient_tables(results: SweepResults) -> Iterator[Table]:
    # Uniform attention has no ranking at all, so it has no row.
    if not (models := [model for model in results.models if model.first.is_judged and model.has("max_gradient")]):
        return
    frame = pd.DataFrame(row for model in models for row in gradient_rows(model))
    shown = cells.identity(results) | {
        "Predicted": cells.text("predicted"),
        "Examples × seeds": cells.count("documents"),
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
    yield table(
        "table1_gradients",
        "Attention against gradients",
        "Kendall's τ, a rank correlation from −1 to 1, between attention and gradient × input with attention held "
        "fixed: the mean ± SD over test examples, each counted once a seed, the mean's 95% interval over patients "
        f"and seeds, and the share with p ≤ {SIGNIFICANCE}. Holding attention fixed makes the gradient partly a copy "
        "of it, so read τ beside what shuffled attention scores. “Through attention” lets the gradient flow through "
        f"attention too. τ is undefined where either ranking is constant.{scope}{per_label_note(models)}",
        frame,
        shown,
        counts=("patients", "documents", "undefined"),
        after=f"Table 1 {JAIN}",
    )


def counterfactual_tables(results: SweepResults) -> Iterator[Table]:
    if not (models := [model for model in results.models if model.has("max_attention")]):
        return
    measured = [name for name in _COUNTERFACTUALS if any(model.has(name) for model in models)]
    rows = [row for model in models for row in counterfactual_rows(model, measured)]
    tightened = " The tightened figures come from a longer search for both ends." if "tight_jsd" in measured else ""
    means = {_COUNTERFACTUALS[name]: cells.number(name, 3) for name in measured}
    yield table(
        "counterfactuals",
        "Counterfactual attention",
        "Means over test examples and seeds of the tests that change attention; the CSV file has their intervals. "
        "Δŷ is the absolute change in predicted probability. JSD is the Jensen-Shannon divergence from the model's "
        "attention, in nats and at most 0.69. No attention that keeps the output within the tolerance has a JSD "
        "above the bound. The capped adversary may be no more peaked than the model's own attention."
        f"{tightened}{per_label_note(models)}",
        pd.DataFrame(rows),
        {**cells.identity(results), "Predicted": cells.text("predicted"), **means},
        counts=("patients", "documents"),
    )


def erasure_tables(results: SweepResults) -> Iterator[Table]:
    if rows := [row for model in results.models for row in erasure_rows(model)]:
        yield table(
            "erasure",
            "Erasure",
            f"The top 1, 5, 10, 20 and 50% of {results.terms.unit}s are deleted, or kept alone. The change is "
            "absolute. Comprehensiveness and sufficiency are the fall in the predicted class's probability on "
            "deleting and on "
            "keeping them: a good ranking has the first high and the second low. Compare each only with the same "
            "model's random ranking. These are means over seeds, sampled labels and a sample of "
            f"examples, weighted to the test set. {INTERVALS} "
            "τ is Kendall's rank correlation.",
            pd.DataFrame(rows).dropna(subset="erasure"),
            {
                **cells.identity(results),
                "Ranking": cells.method("ranking"),
                **{heading: cells.interval(measure) for measure, heading in _ERASURE.items()},
                "τ with attention": cells.number("tau"),
            },
        )
    if rows := [row for model in results.models for row in supplied_rows(results, model)]:
        yield table(
            "explanations",
            "Explanations from elsewhere",
            "The erasure test, with units ranked by the size of the scores that were supplied. Attention and a random "
            "ranking are scored on the same examples and labels, so “over attention” is a paired difference, and "
            f"above 0 favours the supplied scores. Every example counts alike. {INTERVALS} The CSV file adds "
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
