"""The test documents that the report shows one by one, with their weights on each token."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import softmax

from raysweep.audit.documents import commonest_labels
from raysweep.models.pooled.regression import log_odds
from raysweep.results.documents import has_unit_values, method_scores, unit_values, unit_words
from raysweep.results.models import HeldOut, Model
from raysweep.results.recommendations import holds
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store

SAMPLE = 20
SAMPLE_PER_LABEL, _MOST_LABELS = 4, 50
# Each showing of a note discloses more of its words.
_MOST_SHOWINGS = 3
REPLACEABLE, LIKE_LOG_ODDS = "Peaked, yet replaceable attention", "Far log odds, with little change in output"
SAMPLED = "Sample"
_LIKE_OUTPUT = 0.01


@dataclass(frozen=True)
class Recommended:
    label: int
    method: str
    scores: np.ndarray
    signed: bool
    holds: bool
    """Whether the method passed in this note's predicted class."""


@dataclass(frozen=True)
class Case:
    position: int
    """Its row among a trial's rows of `instances`."""
    label: int | None
    """Whose attention this is, if each label has its own."""
    reasons: list[str]
    ids: np.ndarray
    weights: dict[str, np.ndarray]
    """Distributions over words: `attention`, and `adversary`, `logodds` and `gradient` where they were stored."""
    recommended: list[Recommended]
    """For the likeliest few of the labels in whose audited sample it is."""


class TaskTokens:
    def __init__(self, store: Store, task: TaskEntry) -> None:
        self.store, self.task = store, task
        self.vocabulary = store.table("tokens", task.inputs_id, "vocabulary").to_pandas()
        self._ids = store.table("tokens", task.inputs_id, "test", ["token_ids"])["token_ids"]

    def ids(self, position: int) -> np.ndarray:
        return self._ids[position].values.to_numpy().copy()

    @cached_property
    def _word_scores(self) -> np.ndarray:
        beta = self.store.arrays("trial", str(self.task.regression_id), "weights")["beta"]
        return log_odds(beta, self.vocabulary["in_regression"])

    def log_odds(self, ids: np.ndarray, label: int | None) -> np.ndarray:
        scores = self._word_scores[:, ids].mean(axis=0) if label is None else self._word_scores[label, ids]
        return softmax(np.zeros(len(ids)) if np.isneginf(scores).all() else scores)


def browsable(results: SweepResults, task: str) -> list[Model]:
    """One audited seed of each model whose attention ranks words, and of the best in any case. The best is first."""
    best, found = results.best(task), []
    for model in sorted(results.of_task(task), key=lambda model: model is not best):
        trial = (seed := results.shown(model)).first
        has_attention = trial.is_judged and has_unit_values(results.store, trial, "attention")
        if has_attention or (model is best and trial.trial_id in results.manifest.leaderboards):
            found.append(seed)
    return found


def cases_of(model: Model, tokens: TaskTokens, advised: pd.DataFrame) -> list[Case]:
    """A place numbers a document's attention: as the document is, or among its labels where each has its own."""
    store = tokens.store
    maps = len(model.task.labels) if model.first.per_label else 1
    sample = _sample_by_label(model.test) if maps > 1 else sampled_cases(model.test)
    reasons: dict[int, list[str]] = {}
    for reason, place in (*_extremes(model), *((SAMPLED, place) for place in sample)):
        reasons.setdefault(int(place), []).append(reason)
    reasons |= {place: [] for place in _second_labels(model, reasons)} if maps > 1 else {}
    adversary = adversary_of(model)
    stored = {
        name: unit_values(store, model.first, name, reasons, maps) if model.first.is_judged else {}
        for name in ("attention", adversary, "gradient")
    }
    words_of, spread = unit_words(store, model.task, model.first), model.first.spread(store, model.task)
    recommended = _recommended(model, store, advised, reasons, maps)
    has_log_odds, found = np.isfinite(model.audited("logodds_jsd")[0]).ravel(), []
    for place in reasons:
        position, label = place // maps, place % maps if maps > 1 else None
        ids, weights = tokens.ids(position), {}
        for name in ("attention", "gradient"):
            if (profile := stored[name].get(place, {}).get(f"{name}_profile")) is not None:
                weights[name] = spread(position, profile) / (np.sum(profile) or 1)
        if row := stored[adversary].get(place):
            weights["adversary"] = np.bincount(
                words_of(position)[row[f"{adversary}_positions"].astype(int)], row[f"{adversary}_weights"], len(ids)
            )
        if has_log_odds[place] and not model.task.folds:  # each fold has a regression of its own
            weights["logodds"] = tokens.log_odds(ids, label)
        found.append(Case(position, label, reasons[place], ids, weights, recommended[place]))
    return found


def _recommended(
    model: Model, store: Store, advised: pd.DataFrame, places: Collection[int], maps: int
) -> dict[int, list[Recommended]]:
    its = advised[advised["trial_id"] == model.first.trial_id]
    methods = {model.task.labels.index(row.label): row.recommendation for row in its.itertuples()}
    wanted = {
        (place // maps, label, method): place
        for place in places
        for label, method in methods.items()
        if maps == 1 or label == place % maps
    }
    risks, found = model.column("risk")[0], method_scores(store, model.task, model.first, wanted)
    classes = dict(zip(methods, its["holds_for"], strict=True))
    by_place: dict[int, list[Recommended]] = {place: [] for place in places}
    for key in sorted(found, key=lambda key: -risks[key[:2]]):
        passed = holds(classes[key[1]], model.flagged[0][key[:2]])
        by_place[wanted[key]].append(Recommended(*key[1:], *found[key], passed))
    return {place: some[:_MOST_SHOWINGS] for place, some in by_place.items()}


def adversary_of(model: Model) -> str:
    """The analysis that is shown: the search, where a head allows no exact one."""
    return "search" if "search" in model.first.analyses and "adversary" not in model.first.analyses else "adversary"


def _sample_by_label(test: HeldOut) -> list[int]:
    """A few notes of each class for each of the commonest labels."""
    # In the order in which the audited sample is drawn, so that most have their recommended method's scores.
    everyone, showings, places = (
        np.random.default_rng(test.seed).permutation(len(test.labels)),
        np.zeros(len(test.labels)),
        [],
    )
    for label in commonest_labels(test.labels, _MOST_LABELS):
        order = everyone[showings[everyone] < _MOST_SHOWINGS]
        for truth in (1, 0):
            chosen = order[test.labels[order, label] == truth][: SAMPLE_PER_LABEL // 2]
            showings[chosen] += 1
            places += (chosen * test.labels.shape[1] + label).tolist()
    return places


def _second_labels(model: Model, places: Collection[int]) -> Iterator[int]:
    """For each note that is shown under one label alone, the likeliest of the others."""
    maps, risks = len(model.task.labels), model.column("risk")[0]
    showings = Counter(place // maps for place in places)
    for position, label in (divmod(place, maps) for place in places if showings[place // maps] == 1):
        yield position * maps + int(np.where(np.arange(maps) == label, -1, risks[position]).argmax())


def sampled_cases(test: HeldOut) -> np.ndarray:
    """The same for every model of a task. With one label, half are positive if there are that many."""
    order = np.random.default_rng(test.seed).permutation(len(test.labels))
    if test.labels.shape[1] > 1:
        return order[:SAMPLE]
    positive = test.labels[order, 0] == 1
    return np.append(order[positive][: SAMPLE // 2], order[~positive][: SAMPLE // 2])


def _extremes(model: Model) -> Iterator[tuple[str, int]]:
    def column(name: str) -> np.ndarray:
        return model.audited(name)[0]

    errors = (model.column("risk")[0] - model.test.labels).reshape(*column("max_attention").shape, -1)
    moved, adversary = column("logodds_delta"), column(f"{adversary_of(model)}_jsd")
    alike = moved <= max(_LIKE_OUTPUT, np.nan_to_num(moved, nan=1).min())
    scores = {
        REPLACEABLE: adversary * column("max_attention"),
        "Least replaceable attention": -adversary,
        LIKE_LOG_ODDS: np.where(alike, column("logodds_jsd"), np.nan),
        "Most changed by shuffling": column("permutation_delta"),
        "Least like its gradients": -column("gradient_tau"),
        "Most overstated risk": errors.max(axis=-1),
        "Most understated risk": -errors.min(axis=-1),
        "Longest": np.broadcast_to(column("tokens"), moved.shape),
    }
    return ((reason, int(np.nanargmax(values))) for reason, values in scores.items() if not np.isnan(values).all())
