"""What is measured on held-out patients, with the controls. All `Stays` here are already standardised."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysweep.arrays.stays import Stays
from raysweep.temporal.autoencoder import Autoencoder, Observer, padded, unexplained

_PATIENTS_AT_ONCE = 1024
_ROWS_AT_ONCE = 8192


def mean_r2(truth: np.ndarray, estimate: np.ndarray, counted: np.ndarray | None = None) -> float | None:
    """R² averaged over the columns that vary, on the cells where `counted` is true."""
    scores = []
    for column in range(truth.shape[1]):
        rows = slice(None) if counted is None else counted[:, column]
        actual, estimated = truth[rows, column].astype(np.float64), estimate[rows, column]
        if len(actual) and np.ptp(actual) > 0:
            scores.append(1 - np.mean((actual - estimated) ** 2) / actual.var())
    return float(np.mean(scores)) if scores else None


@torch.no_grad()
def embed(model: Autoencoder, stays: Stays) -> np.ndarray:
    """(hours, dimensions)"""
    pieces = []
    for start in range(0, len(stays), _PATIENTS_AT_ONCE):
        patients = np.arange(start, min(start + _PATIENTS_AT_ONCE, len(stays)))
        inputs, mask = padded(stays.only(patients), model.observer.active.device)
        pieces.append(model.encoder(inputs)[mask].cpu().numpy())
    return np.concatenate(pieces)


@torch.no_grad()
def mean_distribution(observer: Observer, attention: Tensor) -> np.ndarray:
    """Q averaged over rows, (dimensions, variables)."""
    totals = [observer.distributions(rows).sum(dim=0) for rows in attention.split(_ROWS_AT_ONCE)]
    return (torch.stack(totals).sum(dim=0) / len(attention)).cpu().numpy()


@torch.no_grad()
def measure(
    model: Autoencoder, stays: Stays, measured: np.ndarray, log_prior: Tensor | None
) -> tuple[dict[str, Any], np.ndarray]:
    """The scores, and mean Q. `measured` is (hours, variables): False where a value was imputed."""
    inputs, mask = padded(stays, model.observer.active.device)
    embeddings = model.encoder(inputs)
    rebuilt = model.decoder(embeddings)[mask].cpu().numpy()
    estimate, attention = model.observer(inputs[mask])
    q = mean_distribution(model.observer, attention)
    scores = {
        **_reconstruction_scores(stays, rebuilt, measured),
        "observer_r2": mean_r2(embeddings[mask].cpu().numpy(), estimate.cpu().numpy()),
        "fit": unexplained(embeddings[mask], estimate).item(),
        "complexity": model.observer.complexity(attention, log_prior).item(),
        "largest_share": float(q.max(axis=1).mean()),
        "distinct_variables": len(set(q.argmax(axis=1))),
    }
    return scores | {"description_length": scores["fit"] + scores["complexity"]}, q


def evaluate(
    model: Autoencoder,
    training: Stays,
    held_out: Stays,
    measured: np.ndarray,
    membership: np.ndarray,
    log_prior: Tensor | None,
    rng: np.random.Generator,
) -> tuple[dict[str, Any], dict[str, np.ndarray], np.ndarray]:
    """All of a model's scores, its maps and its held-out embeddings. With no prior, `membership` has no rows."""
    scores, q = measure(model, held_out, measured, log_prior)
    embeddings, maps = embed(model, held_out), {"q": q}
    scores["probe_roc_auc"] = probe(embed(model, training), training.outcome, embeddings, held_out.outcome)
    if len(membership):
        maps |= {"membership": membership, "dependence": dependence(model, held_out, training, membership, rng)}
        scores["prior_mass"] = prior_mass(q, membership)
        scores["encoder_mass"] = prior_mass(maps["dependence"], np.diag(membership.any(axis=1)))
    return scores, maps, embeddings


def prior_mass(q: np.ndarray, membership: np.ndarray) -> float | None:
    """The share of mean Q on each dimension's own variables, averaged over the groups that have any."""
    masses = (q * membership).sum(axis=1)[membership.any(axis=1)]
    return float(masses.mean()) if len(masses) else None


def dependence(
    model: Autoencoder, stays: Stays, donors: Stays, membership: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(dimensions, groups): the share of each dimension's mean squared change that comes from swapping each group.

    A group's variables are swapped for those of a patient in `donors`, hour for hour, whose last hour is repeated if
    need be. Variables in no group are swapped together and count towards the whole, so a row may sum to less than 1.
    """
    donor = np.repeat(rng.integers(len(donors), size=len(stays)), stays.lengths)
    borrowed = donors.values[donors.bounds[donor] + np.minimum(stays.hour_of_stay, donors.lengths[donor] - 1)]
    original = embed(model, stays)
    swaps = (
        replace(stays, values=np.where(group, borrowed, stays.values)) for group in (*membership, ~membership.any(0))
    )
    change = np.stack([np.square(embed(model, swapped) - original).mean(axis=0) for swapped in swaps], axis=1)
    return change[:, :-1] / np.maximum(change.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)


def probe(
    features: np.ndarray, outcome: np.ndarray, held_out: np.ndarray, held_out_outcome: np.ndarray
) -> float | None:
    """The held-out ROC AUC of a logistic regression from each hour's features to its outcome, if both classes occur."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    known, scored = ~np.isnan(outcome), ~np.isnan(held_out_outcome)
    if len(np.unique(outcome[known])) < 2 or len(np.unique(held_out_outcome[scored])) < 2:
        return None
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(features[known], outcome[known])
    return float(roc_auc_score(held_out_outcome[scored], model.decision_function(held_out[scored])))


def pca_control(training: Stays, held_out: Stays, measured: np.ndarray, dimensions: int) -> dict[str, Any]:
    """What a linear map of the same size achieves, hour by hour."""
    from sklearn.decomposition import PCA

    pca = PCA(min(dimensions, *training.values.shape), svd_solver="full").fit(training.values)
    components = pca.transform(held_out.values)
    return _reconstruction_scores(held_out, pca.inverse_transform(components), measured) | {
        "probe_roc_auc": probe(pca.transform(training.values), training.outcome, components, held_out.outcome),
        "inputs_probe_roc_auc": probe(training.values, training.outcome, held_out.values, held_out.outcome),
    }


def _reconstruction_scores(stays: Stays, rebuilt: np.ndarray, measured: np.ndarray) -> dict[str, Any]:
    return {
        "reconstruction_r2": mean_r2(stays.values, rebuilt),
        "measured_r2": mean_r2(stays.values, rebuilt, measured),
    }
