"""A model's audits as means over the test set, with their intervals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from raysweep.audit.methods import METHODS
from raysweep.audit.variants import MEASURES
from raysweep.literature import CORRELATIONS
from raysweep.results.models import Model, with_interval
from raysweep.results.stored import SweepResults

SIGNIFICANCE = 0.05


def _by_class(model: Model, column: str) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """For each predicted class, the start of its row, and a mask of its documents that have this column."""
    is_audited = ~np.isnan(model.audited(column))
    for predicted, in_class in model.classes.items():
        members = in_class & is_audited
        seeds, patients = members.any(axis=(1, 2)).sum(), model.test.count_patients(members.any(axis=(0, 2)))
        sizes = {"predicted": predicted, "seeds": seeds, "patients": patients, "documents": members.sum()}
        yield model.who | sizes, members


def gradient_rows(model: Model) -> Iterator[dict[str, Any]]:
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
            "significant_share": (figures["p"].dropna() <= SIGNIFICANCE).mean(),
            "tau_through_attention": figures["tau_through_attention"].mean(),
            "tau_shuffled": figures["tau_shuffled"].mean(),
            "published": published.get(row["predicted"], np.nan),
        }


def counterfactual_rows(model: Model, measured: list[str]) -> Iterator[dict[str, Any]]:
    for row, members in _by_class(model, "max_attention"):
        for name in measured:
            row |= with_interval(name, model.mean(model.audited(name), members))
        yield row


def erasure_rows(model: Model) -> Iterator[dict[str, Any]]:
    # A model that is spared this test has lists of nulls, which `has` counts.
    if np.isnan(model.column("random_erasure")).all():
        return
    weights = model.column("sample_weight")
    for ranking in (ranking for ranking in METHODS if model.has(f"{ranking}_erasure")):
        row = model.who | {"ranking": ranking, "tau": np.nan}
        for measure in (*MEASURES, "tau") if METHODS[ranking].has_tau else MEASURES:
            mean = model.mean(model.column(f"{ranking}_{measure}"), weights)
            row |= with_interval(measure, mean, least=0 if measure == "erasure" else -1)
        yield row


def supplied_rows(results: SweepResults, model: Model) -> Iterator[dict[str, Any]]:
    stored = (card.documents(results.store, results.manifest).explained() for card in model.seeds)
    if not (seeds := [rows.to_pandas().assign(seed=seed) for seed, rows in enumerate(stored) if rows]):
        return
    for explanation, scored in pd.concat(seeds).eval("advantage = erasure - attention_erasure").groupby("explanation"):
        patients = model.test.count_patients(scored["document"])
        row = model.who | {"explanation": model.task.explanations[explanation], "patients": patients}
        for column in ("erasure", "attention_erasure", "random_erasure", "advantage", *MEASURES[1:], "tau"):
            values = np.full((len(model.seeds), *model.test.labels.shape), np.nan)
            values[scored["seed"], scored["document"], scored["label"]] = scored[column]
            row |= with_interval(column, model.mean(values, np.ones(1)), least=0 if column.endswith("erasure") else -1)
        yield row
