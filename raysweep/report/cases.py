"""The test documents that the report shows one by one, with their weights on each token."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from raysweep.report.models import HeldOut, Model
from raysweep.report.results import Results
from raysweep.store.manifest import TaskEntry
from raysweep.store.parts import Store

SAMPLE = 20
REPLACEABLE, LIKE_LOG_ODDS = "Peaked, yet replaceable attention", "Far log odds, with little change in output"
_LIKE_OUTPUT = 0.01


@dataclass(frozen=True)
class Case:
    position: int
    """Its row among a trial's rows of `instances`."""
    reasons: list[str]
    ids: np.ndarray
    weights: dict[str, np.ndarray]
    """Distributions over tokens: `attention`, and `adversary`, `logodds` and `gradient` where they were stored."""


class TaskTokens:
    def __init__(self, store: Store, task: TaskEntry) -> None:
        self.store, self.task = store, task
        self.vocabulary = store.table("tokens", task.tokens_id, "vocabulary").to_pandas()
        self._ids = store.table("tokens", task.tokens_id, "test", ["token_ids"])["token_ids"]

    def ids(self, position: int) -> np.ndarray:
        return self._ids[position].values.to_numpy().copy()

    @cached_property
    def _word_scores(self) -> np.ndarray:
        beta = self.store.arrays("trial", self.task.regression_id, "weights")["beta"]
        return np.where(self.vocabulary["in_regression"], np.abs(beta).mean(axis=0), -np.inf)

    def log_odds(self, ids: np.ndarray) -> np.ndarray:
        scores = self._word_scores[ids]
        return softmax(np.zeros(len(ids)) if np.isneginf(scores).all() else scores)


def browsable(results: Results, task: str) -> list[Model]:
    """Those whose lowest seed has its attention stored."""
    return [
        model
        for model in results.of_task(task)
        if model.first.is_judged and _is_stored(results.store, model, "attention")
    ]


def cases_of(model: Model, tokens: TaskTokens) -> list[Case]:
    reasons: dict[int, list[str]] = {}
    for reason, position in (*_extremes(model), *(("Sample", position) for position in _sample(model.test))):
        reasons.setdefault(int(position), []).append(reason)
    stored = {name: _rows(tokens.store, model, name, reasons) for name in ("attention", "adversary", "gradient")}
    found = []
    for position in reasons:
        ids, weights = tokens.ids(position), {}
        for name in ("attention", "gradient"):
            if row := stored[name].get(position):
                weights[name] = row[f"{name}_profile"] / (row[f"{name}_profile"].sum() or 1)
        if row := stored["adversary"].get(position):
            weights["adversary"] = np.bincount(
                row["adversary_positions"].astype(int), row["adversary_weights"], len(ids)
            )
        if model.tables[0]["logodds_jsd"][position].is_valid:
            weights["logodds"] = tokens.log_odds(ids)
        found.append(Case(position, reasons[position], ids, weights))
    return found


def _sample(test: HeldOut) -> np.ndarray:
    """The same for every model of a task. With one label, half are positive if there are that many."""
    order = np.random.default_rng(test.seed).permutation(len(test.labels))
    if test.labels.shape[1] > 1:
        return order[:SAMPLE]
    positive = test.labels[order, 0] == 1
    return np.append(order[positive][: SAMPLE // 2], order[~positive][: SAMPLE // 2])


def _extremes(model: Model) -> Iterator[tuple[str, int]]:
    def column(name: str) -> np.ndarray:
        return model.column(name)[0]

    errors, moved = column("predictions") - model.test.labels, column("logodds_delta")
    alike = moved <= max(_LIKE_OUTPUT, np.nan_to_num(moved, nan=1).min())
    scores = {
        REPLACEABLE: column("adversary_jsd") * column("max_attention"),
        "Least replaceable attention": -column("adversary_jsd"),
        LIKE_LOG_ODDS: np.where(alike, column("logodds_jsd"), np.nan),
        "Most changed by shuffling": column("permutation_delta"),
        "Least like its gradients": -column("gradient_tau"),
        "Most overstated risk": errors.max(axis=1),
        "Most understated risk": -errors.min(axis=1),
        "Longest": column("tokens"),
    }
    return ((reason, int(np.nanargmax(values))) for reason, values in scores.items() if not np.isnan(values).all())


def _is_stored(store: Store, model: Model, name: str) -> bool:
    shards = model.first.analyses[name].shards() if name in model.first.analyses else {}
    return bool(shards) and all(store.has(name, part) and store.holds(name, part, "tokens") for part in shards)


def _rows(store: Store, model: Model, name: str, positions: Mapping[int, object]) -> dict[int, dict[str, np.ndarray]]:
    found = {}
    for part, span in model.first.analyses[name].shards().items() if _is_stored(store, model, name) else ():
        if wanted := [position for position in positions if position in span]:
            shard = store.table(name, part, "tokens")
            for position in wanted:
                row = {column: shard[column][position - span.start].values for column in shard.column_names}
                found[position] = {column: values.to_numpy().astype(float) for column, values in row.items()}
    return found
