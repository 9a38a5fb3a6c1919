"""What the first page says of each task, with one test example under attention and under what is recommended."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from raysweep.errors import counted
from raysweep.models.capabilities import Capability
from raysweep.report.browser import Browser, Leading
from raysweep.report.cases import SAMPLED, Case
from raysweep.report.exhibits.base import Picture, bracketed, number
from raysweep.report.exhibits.external import external_sentences
from raysweep.report.exhibits.temporal_checks import leading_folds
from raysweep.report.exhibits.verdicts import share_plot, shares_of
from raysweep.report.privacy import WITHHELD, SmallClasses, Wording
from raysweep.results.choices import Choice, choices_of
from raysweep.results.decision import Decision, decisions
from raysweep.results.models import Model, with_interval
from raysweep.results.names import Terms, capitalised, card_name, label_name, method_name, without_code_marks
from raysweep.results.recommendations import marked_answers
from raysweep.results.stored import SweepResults
from raysweep.store.entries import SeriesEntry
from raysweep.verdict.bootstrap import difference
from raysweep.verdict.terms import NOT_ASKED

_MOST_UNITS, _STRONGEST = 60, 4
_QUESTIONS = {
    "faithful": "Does it point to the {unit}s that drive the prediction?",
    "helps": "Does the model predict better with it than without?",
    "matters": "Does the prediction change when it is shuffled?",
    "stable": "Does it stay the same when the {again}?",
    "unique": "Are its {unit}s the only ones that would give this prediction?",
    "plausible": "Does it find the evidence that was marked in the data?",
}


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


@dataclass(frozen=True)
class Fact:
    name: str
    text: str
    link: str


@dataclass(frozen=True, kw_only=True)
class Panel:
    task: str
    synthetic: bool
    headline: str
    reason: str
    tone: str = ""
    model: str = ""
    cautions: list[str] = field(default_factory=list)
    meanings: list[str] = field(default_factory=list)
    scores: list[Fact] = field(default_factory=list)
    excerpt: Excerpt | None = None
    plot: Picture | None = None
    shares: pd.DataFrame = field(default_factory=pd.DataFrame)
    """What `plot` draws."""
    details: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    seeds: int = 1
    answers: list[Fact] = field(default_factory=list)

    @property
    def has_evidence(self) -> bool:
        return bool(self.excerpt or self.plot or self.details or self.others or self.answers)


def panels(results: SweepResults, browser: Browser, small: SmallClasses) -> Iterator[Panel]:
    for place, decision in enumerate(decisions(results, results.checkpoints, small.labels), start=1):
        task, trial, shares = decision.task, decision.card, shares_of(decision)
        best, is_withheld = results.best(task.name), task.name in small.test
        yield Panel(
            task=task.name,
            synthetic=task.synthetic,
            headline=decision.headline,
            reason=decision.reason + f" {WITHHELD}" * is_withheld,
            tone="shows" if decision.shows else "nothing",
            model=results.marked(card_name(trial), trial.config_id) if trial else "",
            cautions=decision.cautions,
            meanings=decision.meanings,
            scores=[] if is_withheld else list(_scores(results, decision, small)),
            excerpt=excerpt_of(browser, decision),
            plot=share_plot(f"shares{place}", results, decision, shares),
            shares=shares,
            details=[*map(without_code_marks, decision.details)],
            others=decision.others,
            seeds=len(best.seeds) if best else 1,
            answers=list(_answers(results, best)) if best else [],
        )
    for series in results.manifest.series.values():
        yield _of_an_embedding(results, series)


def _scores(results: SweepResults, decision: Decision, small: SmallClasses) -> Iterator[Fact]:
    best, regression = results.best(decision.task.name), results.regression(decision.task.name)
    if not (model := best or regression):
        return
    mean = " on average over the labels" * (len(decision.task.labels) > 1)
    score, low, high = with_interval("", model.score()).values()
    text = f"The model's ROC AUC{mean} is {bracketed(score, low, high, 2)}."
    if best and regression:
        gain, low, high = with_interval("", difference(best.score(), regression.score()), least=-1).values()
        better = "the model" if round(low, 3) > 0 else "the regression" if round(high, 3) < 0 else "neither"
        passes = better == "the regression" and any(one.method for one in choices_of(results, regression.first))
        text += (
            f" The regression's is {number(regression.score()[0])}, and the difference is "
            f"{bracketed(gain, low, high, 3)}: {better} is clearly "
            f"better{', and has highlights of its own that pass' * passes}."
        )
    yield Fact("Scores", text, "comparisons.html#table2_scores")
    for sentence in external_sentences(results, model, small.test):
        yield Fact("Elsewhere", sentence, "external.html")


def _answers(results: SweepResults, best: Model) -> Iterator[Fact]:
    """Those that were asked. The page of verdicts says why the others were not."""
    config = best.first.config_id
    rows = results.verdicts[(results.verdicts["config_id"] == config) & (results.verdicts["answer"] != NOT_ASKED)]
    again = "prompt is reworded" if Capability.REWORD in best.first.capabilities else "model is trained again"
    for name, question in _QUESTIONS.items():
        if len(answers := marked_answers(rows)[rows["question"] == name]):
            asked = question.format(unit=Terms.of(best.task, best.first).unit, again=again)
            by_label = (f"{answer} for {counted(count, 'label')}" for answer, count in answers.value_counts().items())
            said = ", ".join(by_label) if len(best.task.labels) > 1 else answers.iloc[0]
            yield Fact(asked, said, f"verdicts.html#{config}-{name}")


def _of_an_embedding(results: SweepResults, series: SeriesEntry) -> Panel:
    if (folds := leading_folds(results, series.name)).empty:
        reason = "No model of this task has finished."
        return Panel(task=series.name, synthetic=series.synthetic, headline="Nothing is known yet.", reason=reason)
    prior = "with" if folds["prior"].iloc[0] == "aware" else "without"
    rebuilt, reproduced = (number(folds[name].mean()) for name in ("reconstruction_r2", "observer_r2"))
    scores = (
        f"On held-out patients, where 1 is the most (R²), the summary rebuilds {rebuilt} of the data, and its "
        f"explanation reproduces {reproduced} of the summary."
    )
    return Panel(
        task=series.name,
        synthetic=series.synthetic,
        model=f"An embedding, {prior} clinical groups of variables (λ = {folds['lambda'].iloc[0]:g})",
        headline="No prediction to explain.",
        reason="This model sums up each hour's measurements in a few numbers, so it gets scores and no verdict.",
        scores=[Fact("Scores", scores, "embeddings.html#temporal_table1")],
    )
