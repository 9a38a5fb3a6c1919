"""Which test notes and patients the report shows one by one, and by what scores it shades them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from raysweep.audit.documents import commonest_labels
from raysweep.models.pooled.regression import log_odds
from raysweep.results.documents import Place, Shading, UnitScores, has_unit_values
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
class Case:
    """A note, under one of a model's attentions."""

    position: int
    label: int | None
    reasons: list[str]
    ids: np.ndarray
    weights: dict[str, np.ndarray]
    """Distributions over words: `attention`, and `adversary`, `logodds` and `gradient` where they were stored."""
    recommended: list[Shading]
    """For the likeliest few of the labels in whose audited sample it is."""
    evidence: list[Shading]


@dataclass(frozen=True)
class Wording:
    words: dict[int, str]
    """By token. The rest are hidden."""
    gaps: dict[int, str]
    """What comes before a token, where that is not one space."""


@dataclass(frozen=True)
class Notes:
    """Those of one checkpoint."""

    model: Model
    cases: list[Case]
    wording: Callable[[Case], Wording]


@dataclass(frozen=True)
class Patient:
    """An example that is drawn as a grid, under one checkpoint."""

    position: int
    evidence: list[Shading]
    recommended: list[Shading]
    attention: list[Shading]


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


def strongest(scores: np.ndarray, most: int) -> list[int]:
    """The places of those furthest from 0."""
    return np.argsort(-np.abs(scores), kind="stable")[:most].tolist()


def adversary_of(model: Model) -> str:
    """The analysis that is shown: the search, where a head allows no exact one."""
    return "search" if "search" in model.first.analyses and "adversary" not in model.first.analyses else "adversary"


def browsable(results: SweepResults, task: str) -> Iterator[Model]:
    """One audited seed of each model whose attention ranks words, and of the best in any case. The best is first."""
    best = results.best(task)
    for model in sorted(results.of_task(task), key=lambda model: model is not best):
        card = (seed := results.shown(model)).first
        has_attention = card.is_judged and has_unit_values(results.store, card, "attention")
        if has_attention or (model is best and card.trial_id in results.manifest.leaderboards):
            yield seed


def sampled_positions(test: HeldOut) -> list[int]:
    """The same for every model of a task. With one label, half are positive if there are that many."""
    order = np.random.default_rng(test.seed).permutation(len(test.labels))
    if test.labels.shape[1] > 1:
        return order[:SAMPLE].tolist()
    positive = test.labels[order, 0] == 1
    return np.append(order[positive][: SAMPLE // 2], order[~positive][: SAMPLE // 2]).tolist()


def patients_of(results: SweepResults, model: Model) -> list[Patient]:
    scores, positions = UnitScores(results.store, model.task, model.first), sampled_positions(model.test)
    places = [Place(position, label) for position in positions for label in scores.attentions]
    recommended = _recommended(results, model, positions)
    attention: dict[int, list[Shading]] = {position: [] for position in positions}
    for (position, label), weights in scores.profiles("attention", places if model.first.is_judged else ()).items():
        attention[position].append(Shading("attention", label, weights))
    evidence = _evidence(results, scores, positions)
    return [Patient(position, evidence[position], recommended[position], attention[position]) for position in positions]


def cases_of(results: SweepResults, model: Model, tokens: TaskTokens) -> list[Case]:
    scores = UnitScores(results.store, model.task, model.first)
    reasons = _reasons(model, scores.attentions)
    ids = {place: tokens.ids(place.position) for place in reasons}
    weights: dict[Place, dict[str, np.ndarray]] = {place: {} for place in reasons}
    if model.first.is_judged:
        for name in ("attention", "gradient"):
            for place, profile in scores.profiles(name, reasons).items():
                weights[place][name] = profile
        for place, words, shares in scores.adversaries(adversary_of(model), reasons):
            weights[place]["adversary"] = np.bincount(words, shares, len(ids[place]))
    recommended = _recommended(results, model, {place.position for place in reasons})
    evidence = _evidence(results, scores, {place.position for place in reasons})
    has_log_odds, cases = np.isfinite(model.audited("logodds_jsd")[0]), []
    for place in reasons:
        position, label = place
        if has_log_odds[position, label or 0] and not model.task.folds:  # each fold has a regression of its own
            weights[place]["logodds"] = tokens.log_odds(ids[place], label)
        shadings = [shading for shading in recommended[position] if label in (None, shading.label)]
        checked = [shading for shading in evidence[position] if label in (None, shading.label)]
        cases.append(Case(*place, reasons[place], ids[place], weights[place], shadings[:_MOST_SHOWINGS], checked))
    return cases


def _evidence(results: SweepResults, scores: UnitScores, positions: Collection[int]) -> dict[int, list[Shading]]:
    """For each document: the labels that have some, and then those for which none was found."""
    shadings: dict[int, list[Shading]] = {position: [] for position in positions}
    for position, shading in sorted(scores.of_evidence(results.evidence, positions), key=lambda its: not its[1].holds):
        shadings[position].append(shading)
    return shadings


def _recommended(results: SweepResults, model: Model, positions: Collection[int]) -> dict[int, list[Shading]]:
    """For each document, under the method that is advised for each label, the likeliest label first."""
    advice = {model.task.labels.index(row["label"]): row for row in results.advised(model.first).to_dict("records")}
    methods = [(label, row["recommendation"]) for label, row in advice.items()]
    stored = UnitScores(results.store, model.task, model.first).of_methods(positions, methods)
    risks = model.column("risk")[0]
    shadings: dict[int, list[Shading]] = {position: [] for position in positions}
    for position, shading in sorted(stored, key=lambda pair: -risks[pair[0], pair[1].label]):
        label = shading.label or 0
        passed = holds(advice[label]["holds_for"], model.flagged[0, position, label])
        shadings[position].append(replace(shading, holds=passed))
    return shadings


def _reasons(model: Model, attentions: list[int | None]) -> dict[Place, list[str]]:
    """The places that are shown, and why."""
    reasons: dict[Place, list[str]] = {}
    for reason, values in _extremes(model).items():
        if not np.isnan(values).all():
            position, attention = divmod(int(np.nanargmax(values)), len(attentions))
            reasons.setdefault(Place(position, attentions[attention]), []).append(reason)
    by_label = len(attentions) > 1
    for place in _sample_by_label(model.test) if by_label else map(Place, sampled_positions(model.test)):
        reasons.setdefault(place, []).append(SAMPLED)
    if by_label:
        reasons |= {place: [] for place in _second_labels(model, reasons)}
    return reasons


def _extremes(model: Model) -> dict[str, np.ndarray]:
    """For each reason, (documents, attentions) values, of which the highest is shown."""

    def column(name: str) -> np.ndarray:
        return model.audited(name)[0]

    errors = (model.column("risk")[0] - model.test.labels).reshape(*column("max_attention").shape, -1)
    moved, adversary = column("logodds_delta"), column(f"{adversary_of(model)}_jsd")
    alike = moved <= max(_LIKE_OUTPUT, np.nan_to_num(moved, nan=1).min())
    return {
        REPLACEABLE: adversary * column("max_attention"),
        "Least replaceable attention": -adversary,
        LIKE_LOG_ODDS: np.where(alike, column("logodds_jsd"), np.nan),
        "Most changed by shuffling": column("permutation_delta"),
        "Least like its gradients": -column("gradient_tau"),
        "Most overstated risk": errors.max(axis=-1),
        "Most understated risk": -errors.min(axis=-1),
        "Longest": np.broadcast_to(column("tokens"), moved.shape),
    }


def _sample_by_label(test: HeldOut) -> Iterator[Place]:
    """A few notes of each class for each of the commonest labels."""
    # In the order in which the audited sample is drawn, so that most have their recommended method's scores.
    everyone, showings = np.random.default_rng(test.seed).permutation(len(test.labels)), np.zeros(len(test.labels))
    for label in commonest_labels(test.labels, _MOST_LABELS):
        order = everyone[showings[everyone] < _MOST_SHOWINGS]
        for truth in (1, 0):
            chosen = order[test.labels[order, label] == truth][: SAMPLE_PER_LABEL // 2]
            showings[chosen] += 1
            yield from (Place(position, int(label)) for position in chosen.tolist())


def _second_labels(model: Model, places: Collection[Place]) -> Iterator[Place]:
    """For each note that is shown under one label alone, the likeliest of the others."""
    risks, showings = model.column("risk")[0], Counter(place.position for place in places)
    for position, label in places:
        if showings[position] == 1:
            yield Place(position, int(np.where(np.arange(risks.shape[1]) == label, -1, risks[position]).argmax()))
