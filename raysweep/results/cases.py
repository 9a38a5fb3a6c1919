"""Which test examples a report shows one by one, and under which scores."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from raysweep.audit.documents import commonest_labels
from raysweep.cards.card import Card
from raysweep.models.pooled.regression import log_odds
from raysweep.results.choices import Choice, choices_of, leading_choice
from raysweep.results.documents import Place, Shading, UnitScores, has_unit_values
from raysweep.results.models import HeldOut, Model
from raysweep.results.recommendations import holds
from raysweep.results.stored import SweepResults
from raysweep.verdict.terms import CONTROL, YES

SAMPLE = 20
_SAMPLE_PER_LABEL, _MOST_LABELS, _MOST_COMPARED = 4, 50, 9
# Each showing of a note discloses more of its words.
_MOST_SHOWINGS = 3
TYPICAL, SAMPLED = "Typical", "Sample"
REPLACEABLE, LIKE_LOG_ODDS = "Peaked, yet replaceable attention", "Far log odds, with little change in output"
ADVISED, EVIDENCE, ATTENTION = "advised", "evidence", "attention"
_LIKE_OUTPUT = 0.01


@dataclass(frozen=True)
class View:
    kind: str
    """ADVISED, EVIDENCE, ATTENTION, or the `gradient`, `adversary` or `logodds` that is compared with it."""
    shading: Shading
    card: Card
    """In whose units it is."""


@dataclass(frozen=True)
class Case:
    position: int
    reasons: dict[str, int | None]
    """Why it is shown, each with the label whose attention is meant."""
    views: list[View]
    """Those to open on come first."""
    label: int | None = None
    """The one that it is typical of."""

    def weights(self, kind: str, label: int | None) -> np.ndarray | None:
        return next((one.shading.scores for one in self.views if (one.kind, one.shading.label) == (kind, label)), None)


def adversary_of(model: Model) -> str:
    """The analysis that is shown: the search, where a head allows no exact one."""
    return "search" if "search" in model.first.analyses and "adversary" not in model.first.analyses else "adversary"


def browsable(results: SweepResults, task: str) -> Iterator[list[Model]]:
    """One audited seed of each model that has something to draw, with its views in other units. The best is first."""
    shown = {model.first.trial_id: model for model in map(results.shown, results.models_and_views)}
    for card in (card for card in results.checkpoints[task] if not card.is_view):
        has_attention = card.is_judged and has_unit_values(results.store, card, ATTENTION)
        is_wanted = card is results.checkpoints[task][0] or card.also_by or not card.trains
        if has_attention or (is_wanted and card.trial_id in results.manifest.leaderboards):
            yield [model for model in shown.values() if model.first.weights_id == card.trial_id]


def cases_of(results: SweepResults, models: list[Model]) -> list[Case]:
    """The typical one is first."""
    model = models[0]
    scores = UnitScores(results.store, model.task, model.first)
    choices = {one: choices_of(results, one.first) for one in models}
    places, typical = _reasons(model, scores.attentions), _typical(results, choices)
    if typical:
        own = Place(typical.position, typical.label if len(scores.attentions) > 1 else None)
        places = {own: [TYPICAL, *places.pop(own, [])]} | places
    views: dict[int, list[View]] = {place.position: [] for place in places}
    of_methods = (pair for one in models for pair in _of_methods(results, one, choices[one], views, typical))
    for position, view in (*of_methods, *_of_attention(scores, model, choices[model], places)):
        if Place(position) in places or Place(position, view.shading.label) in places:
            views[position].append(view)
    reasons: dict[int, dict[str, int | None]] = defaultdict(dict)
    for place, why in places.items():
        reasons[place.position] |= dict.fromkeys(why, place.label)
    labels = dict([typical] if typical else [])
    return [Case(n, reasons[n], _in_order(own, labels.get(n)), labels.get(n)) for n, own in views.items()]


def _in_order(views: list[View], label: int | None) -> list[View]:
    """What may be shown, and then attention. A typical example is there to compare the two, for its own `label`."""
    kinds = [ADVISED, EVIDENCE, ATTENTION, *(view.kind for view in views)]
    views = sorted(views, key=lambda one: (not (one.shading.holds or one.kind == ATTENTION), kinds.index(one.kind)))
    own = [view for view in views if label is not None and view.shading.label in (None, label)]
    first = own[:1] + [view for view in own[1:] if view.kind == ATTENTION]
    return list({id(view): view for view in (*first, *own, *views)}.values())


def _method_of(choice: Choice) -> str | None:
    """With no advice and no attention, the best of the rest is drawn, as one not to show."""
    ranked = choice.shares[choice.shares["method"].ne(CONTROL) & choice.shares["patients"].gt(0)].sort_values(
        "share", ascending=False
    )["method"]
    return choice.method or (None if choice.attention else next(iter(ranked), None))


def _shadings(
    scores: UnitScores, model: Model, choices: list[Choice], positions: Collection[int]
) -> list[tuple[int, Shading]]:
    """Under the method of each label, where that was audited."""
    by_label = {model.task.labels.index(choice.label): choice for choice in choices}
    methods = [(label, method) for label, choice in by_label.items() if (method := _method_of(choice))]
    return [
        (position, replace(shading, holds=holds(by_label[label].holds_for or "", model.flagged[0, position, label])))
        for position, shading in scores.of_methods(positions, methods)
        for label in [shading.label or 0]
    ]


def _of_methods(
    results: SweepResults, model: Model, choices: list[Choice], positions: Collection[int], typical: Place | None
) -> Iterator[tuple[int, View]]:
    """For the likeliest few labels."""
    scores, risks, showings = (
        UnitScores(results.store, model.task, model.first),
        model.column("risk")[0],
        Counter[int](),
    )
    shadings = _shadings(scores, model, [choice for choice in choices if choice.method != ATTENTION], positions)
    shadings.sort(key=lambda pair: (Place(pair[0], pair[1].label) != typical, -risks[pair[0], pair[1].label]))
    for position, shading in shadings:
        showings[position] += 1
        if showings[position] <= _MOST_SHOWINGS:
            yield position, View(ADVISED, shading, model.first)
    for position, shading in scores.of_evidence(results.evidence, positions):
        yield position, View(EVIDENCE, shading, model.first)


def _of_attention(
    scores: UnitScores, model: Model, choices: list[Choice], places: Collection[Place]
) -> Iterator[tuple[int, View]]:
    if not (card := model.first).is_judged:
        return
    passed = {
        choice.label: choice.attention_holds_for for choice in choices if choice.method and choice.attention == YES
    }
    for (position, label), weights in scores.profiles(ATTENTION, places).items():
        # An attention that several labels share may be shown for some of them and not for others.
        meant = range(len(model.task.labels)) if label is None else [label]
        sound = [
            model.task.labels[n]
            for n in meant
            if holds(passed.get(model.task.labels[n]) or "", model.flagged[0, position, n])
        ]
        said = f"It may be shown for {', '.join(sound)} alone." if 0 < len(sound) < len(meant) else ""
        yield (
            position,
            View(ATTENTION, Shading(ATTENTION, label, weights, holds=len(sound) == len(meant), said=said), card),
        )
    for (position, label), weights in scores.profiles("gradient", places).items():
        yield position, View("gradient", Shading("gradient", label, weights), card)
    for (position, label), weights in scores.adversaries(adversary_of(model), places):
        yield position, View("adversary", Shading("adversary", label, weights), card)
    has_log_odds = np.isfinite(model.audited("logodds_jsd")[0])
    if has_log_odds.any() and not model.task.folds:  # each fold has a regression of its own
        store, task = scores.store, model.task
        counted = store.table("tokens", task.inputs_id, "vocabulary", ["in_regression"])["in_regression"].to_numpy()
        by_word = log_odds(store.arrays("trial", str(task.regression_id), "weights")["beta"], counted)
        ids = store.table("tokens", task.inputs_id, "test", ["token_ids"])["token_ids"]
        for position, label in (place for place in places if has_log_odds[place.position, place.label or 0]):
            own = by_word[slice(None) if label is None else [label]][:, ids[position].values.to_numpy()].mean(axis=0)
            weights = softmax(np.zeros(len(own)) if np.isneginf(own).all() else own)
            yield position, View("logodds", Shading("logodds", label, weights), card)


def _typical(results: SweepResults, choices: Mapping[Model, list[Choice]]) -> Place | None:
    """An audited example that the model got right, where its advice holds and attention does worse.

    Of several it is the middle one by how far the two highlights agree, so that it is no showpiece.
    """
    if not (tested := [model for model, own in choices.items() if own]):
        return None
    model = max(tested, key=lambda model: any(choice.method for choice in choices[model]))
    choice, scores = leading_choice(choices[model]), UnitScores(results.store, model.task, model.first)
    label = model.task.labels.index(choice.label)
    truth, flagged = model.test.labels[:, label], model.flagged[0, :, label]

    found = results.evidence.query("trial_id == @model.first.trial_id and label == @choice.label and size > 0")
    with_evidence, classes = (
        set(found["document"]),
        (choice.holds_for or "both", choice.attention_fails_for or "positive"),
    )

    def faults(position: int) -> tuple[bool, ...]:
        has_advice, is_worse = (holds(name, flagged[position]) for name in classes)
        return not has_advice, truth[position] != flagged[position], not is_worse, position not in with_evidence

    audited = scores.looked_at.query("label == @label and weight > 0")["document"].tolist()
    positions = sorted(dict.fromkeys(audited or sampled_positions(model.test)), key=faults)[:_MOST_COMPARED]
    shadings = dict(_shadings(scores, model, [choice], positions))
    alike = [one for one in shadings or positions if faults(one) == min(map(faults, shadings or positions))]
    own = label if len(scores.attentions) > 1 else None
    attention = scores.profiles(ATTENTION, [Place(position, own) for position in alike if position in shadings])

    def agreement(position: int) -> float:
        if (weights := attention.get(Place(position, own))) is None:
            return 0
        return (other := shadings[position].scores) @ weights / (np.linalg.norm(other) * np.linalg.norm(weights) or 1)

    return Place(sorted(alike, key=agreement)[len(alike) // 2], label)


def sampled_positions(test: HeldOut) -> list[int]:
    """The same for every model of a task. With one label, half are positive if there are that many."""
    order = np.random.default_rng(test.seed).permutation(len(test.labels))
    if test.labels.shape[1] > 1:
        return order[:SAMPLE].tolist()
    positive = test.labels[order, 0] == 1
    return np.append(order[positive][: SAMPLE // 2], order[~positive][: SAMPLE // 2]).tolist()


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
            chosen = order[test.labels[order, label] == truth][: _SAMPLE_PER_LABEL // 2]
            showings[chosen] += 1
            yield from (Place(position, int(label)) for position in chosen.tolist())


def _second_labels(model: Model, places: Collection[Place]) -> Iterator[Place]:
    """For each note that is shown under one label alone, the likeliest of the others."""
    risks, showings = model.column("risk")[0], Counter(place.position for place in places)
    for position, label in places:
        if showings[position] == 1:
            yield Place(position, int(np.where(np.arange(risks.shape[1]) == label, -1, risks[position]).argmax()))
