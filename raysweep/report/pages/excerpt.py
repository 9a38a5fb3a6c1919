"""One test note or patient for the first page, under attention and under what is recommended."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.report.cases import SAMPLED, Case
from raysweep.report.pages.browser import Browser, Leading
from raysweep.report.redaction import Wording
from raysweep.results.choices import Choice
from raysweep.results.decision import Decision
from raysweep.results.names import capitalised, label_name, method_name

_MOST_UNITS, _STRONGEST = 60, 4


@dataclass(frozen=True)
class Unit:
    gap: str
    text: str
    """Empty for a hidden word."""
    shade: str
    depth: float


@dataclass(frozen=True)
class Pane:
    title: str
    legend: str
    units: list[Unit]


@dataclass(frozen=True)
class Excerpt:
    panes: list[Pane]
    caption: str
    link: str


@dataclass(frozen=True)
class _Weighing:
    method: str
    scores: np.ndarray
    signed: bool
    may_be_shown: bool


def excerpt_of(browser: Browser, decision: Decision) -> Excerpt | None:
    """It holds no more than the browser does. There is none where the model has nothing to explain."""
    if (choice := decision.choice) is None:
        return None
    if leading := browser.leading.get(decision.task.name):
        return _of_a_note(leading, choice)
    places = [place for place, content in enumerate(browser.series) if content["task"] == decision.task.name]
    return _of_a_patient(browser.series[places[0]], places[0], choice) if places else None


def _of_a_note(leading: Leading, choice: Choice) -> Excerpt | None:
    model, label = leading.model, leading.model.task.labels.index(choice.label)
    truth = model.test.labels[:, label]

    def recommended(case: Case) -> list[_Weighing]:
        own = (one for one in case.recommended if one.label == label and one.holds)
        return [_Weighing(one.method, one.scores, one.signed, may_be_shown=True) for one in own]

    # The class that the plot's figures are of.
    worse = choice.worse("attention") if choice.attention else choice.worse(choice.method)
    is_wanted = leading.positive[:, label] == (worse is None or worse["predicted"] == "positive")

    def order(case: Case) -> tuple[int, ...]:
        place, is_right = case.position, truth[case.position] == leading.positive[case.position, label]
        return not recommended(case), not is_wanted[place], SAMPLED not in case.reasons, not is_right

    def agreement(case: Case) -> tuple[float, int]:
        if not recommended(case) or "attention" not in case.weights:
            return 0, case.position
        scores, attention = recommended(case)[0].scores, case.weights["attention"]
        return scores @ attention / (np.linalg.norm(scores) * np.linalg.norm(attention) or 1), case.position

    if not (cases := [one for one in leading.cases if one.label in (None, label)]):
        return None
    first = min(map(order, cases))
    # The middle one by how far its two highlights agree, so that it is typical and no showpiece.
    alike = sorted((one for one in cases if order(one) == first), key=agreement)
    case = alike[len(alike) // 2]
    weighings = recommended(case)
    if "attention" in case.weights and choice.method != "attention":
        passes = choice.or_attention and bool(weighings)
        weighings.insert(0, _Weighing("attention", case.weights["attention"], signed=False, may_be_shown=passes))
    if not weighings:
        return None
    wording, name = leading.wording(case), label_name(choice.label)
    places = _around_the_strongest([one.scores for one in weighings])
    flags = "flags" if leading.positive[case.position, label] else "does not flag"
    caption = (
        f"{'Parts of a' if len(places) < len(case.ids) else 'A'} test note that the model {flags}. "
        f"In truth, {name} was {'present' if truth[case.position] else 'absent'}."
    )
    caption += " Grey bars are words hidden for privacy (--show-text gives them)." * any(
        place not in wording.words for place in places
    )
    link = f"patients.html#model={model.first.config_id}&note={case.position}"
    link += f"&label={label}" * (case.label is not None)
    return Excerpt([_pane(one, places, wording, name) for one in weighings], caption, link)


def _of_a_patient(content: dict[str, Any], task: int, choice: Choice) -> Excerpt | None:
    """In each kind of unit that the best model is judged in."""
    label = content["labels"].index(label_name(choice.label))
    views = [model for model in content["models"] if model["is_best"]]

    def found(place: int) -> list[tuple[_Weighing, list[str]]]:
        covered = any(one["holds"] and one["label"] == label for one in views[0]["explanations"][place])
        passes = covered and choice.or_attention
        return [
            (
                _Weighing(one["method"], np.array(one["weights"]), one["signed"], one["holds"] or passes),
                _place_names(model["by"], content["variables"], len(content["patients"][0]["cells"][0])),
            )
            for model in views
            for one in model["explanations"][place]
            if one["label"] in (None, label) and (one["holds"] or (one["method"] == "attention" and model is views[0]))
        ]

    place = max(range(len(content["patients"])), key=lambda place: len(found(place)))
    panes, name = {}, label_name(choice.label)
    for weighing, names in sorted(found(place), key=lambda pair: (pair[0].method != "attention", pair[0].may_be_shown)):
        wording = Wording(dict(enumerate(names)), dict.fromkeys(range(1, len(names)), " · "))
        shown = _around_the_strongest([weighing.scores])
        if len(names) > _MOST_UNITS:  # a cell's neighbours say nothing of it
            shown = sorted(np.argsort(-np.abs(weighing.scores), kind="stable")[: 2 * _STRONGEST].tolist())
        panes[weighing.method, names[0]] = _pane(weighing, shown, wording, name)
    if not panes:
        return None
    caption = f"One of the sampled test patients, with a risk of {views[0]['risks'][place][label]:.0%}."
    return Excerpt(list(panes.values()), caption, f"patients.html#series-task={task}&series-patient={place}")


def _place_names(by: list[str], variables: list[str], hours: int) -> list[str]:
    if "hour" not in by:
        return variables
    times = [f"hour\N{NO-BREAK SPACE}{hour}" for hour in range(hours)]
    return [f"{variable} at {time}" for time in times for variable in variables] if "variable" in by else times


def _around_the_strongest(scores: list[np.ndarray]) -> list[int]:
    centres = np.concatenate([np.argsort(-np.abs(own), kind="stable")[:_STRONGEST] for own in scores])
    distances = np.abs(np.arange(len(scores[0]))[:, None] - centres).min(axis=1)
    return sorted(np.argsort(distances, kind="stable")[:_MOST_UNITS].tolist())


def _pane(weighing: _Weighing, places: list[int], wording: Wording, label: str) -> Pane:
    depths, units = weighing.scores / (np.abs(weighing.scores).max() or 1), []
    for previous, place in zip([-1, *places], places, strict=False):
        gap = " … " if place > previous + 1 else wording.gaps.get(place, " ")
        shade = "weight" if not weighing.signed else "for" if depths[place] > 0 else "against"
        units.append(Unit(gap, wording.words.get(place, ""), shade, round(abs(float(depths[place])), 1)))
    title = f"{capitalised(method_name(weighing.method))}: {'may be shown' if weighing.may_be_shown else 'do not show'}"
    legend = f"Orange speaks for {label}, and blue against." if weighing.signed else "Deeper purple is more weight."
    if not (weighing.signed or weighing.may_be_shown):
        legend += (
            " Weight does not say whether something counts for or against, and one example need not show a failure."
        )
    return Pane(title, legend, units)
