"""What the patient viewer draws. It is in scripts, which a page that is opened from disk may load."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from raysweep.audit.methods import method_name
from raysweep.jobs.statements import StatementAudit
from raysweep.report import drawings
from raysweep.report.exhibits.base import Picture
from raysweep.report.exhibits.notes_figures import difference_maps
from raysweep.results.cases import ADVISED, ATTENTION, EVIDENCE, SAMPLE, Case, View, adversary_of, browsable, cases_of
from raysweep.results.choices import choices_of, instructions, named
from raysweep.results.decision import Decision
from raysweep.results.models import Model
from raysweep.results.names import capitalised, label_name
from raysweep.results.statements import caveat_for, texts_of
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.units import FORMS

_COMPARED = {
    "gradient": ("Size of gradient × input", "Deeper is where the output is more sensitive."),
    "adversary": ("Adversary", "Deeper is more weight, in the farthest attention that barely changes the output."),
    "logodds": ("Log odds", "Deeper is more weight in the regression, for or against."),
}
_DIFFERENCE = "Orange is where this is higher, and blue where the model's own attention is. Each has its own scale."
_NOT_AUDITED = (
    "It was not in the audited sample, so it lacks the advised highlight: raysweep predict --explain gives that."
)
_OUTCOMES = {(1, 1): "True positive", (0, 1): "False positive", (0, 0): "True negative", (1, 0): "False negative"}
_FIGURES = {
    "gradient_tau": "Rank correlation with gradients",
    "permutation_delta": "Median change on shuffling",
    "adversary_jsd": "Adversary's divergence (at most 0.69)",
    "logodds_jsd": "Log odds' divergence",
}


@dataclass
class Viewer:
    """It is empty until it is filled."""

    results: SweepResults
    show_text: bool
    files: dict[str, bytes] = field(default_factory=dict)
    figures: list[Picture] = field(default_factory=list)
    menu: list[dict[str, str]] = field(default_factory=list)
    openings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The first example of each model, by its `config_id`."""

    def fill(self, decisions: Sequence[Decision]) -> None:
        manifest, cautions = self.results.manifest, {decision.trial_id: decision.cautions for decision in decisions}
        for place, task in enumerate(manifest.tasks.values(), start=1):
            if not (checkpoints := list(browsable(self.results, task.name))):
                continue
            draw = drawings.for_task(self.results, task, checkpoints[0][0].test, self.show_text)
            for models in checkpoints:
                model, cases = models[0], cases_of(self.results, models)
                name, drawn = self.results.checkpoint_name(model.first), [draw(case) for case in cases]
                advice = [*self._advice(models), *(f"But: {one}" for one in cautions.get(model.first.trial_id, ()))]
                self._add(task, model.first.config_id, name, advice, list(self._of_cases(model, cases, drawn)))
                if models is checkpoints[0] and FORMS[task.form].is_text:
                    words = [drawing["words"] for drawing, _ in drawn]
                    self.figures += difference_maps(f"figure3_differences{place}", name, model, cases, words)
        for audit in manifest.of(StatementAudit):
            task, texts = manifest.task(audit.task), texts_of(audit, self.results.store, manifest)
            order = np.random.default_rng(manifest.space["audit"]["seed"]).permutation(texts.index)
            if visits := list(drawings.of_visits(self.results, audit, texts, order[:SAMPLE], self.show_text)):
                self._add(task, audit.id, audit.encoder, [caveat_for(task)], visits)
        if self.menu:
            self.files["notes/index.js"] = _script("raysweep.start", self.menu)

    def _add(self, task: TaskEntry, config: str, name: str, advice: list[str], cases: list[dict[str, Any]]) -> None:
        self.menu.append(
            {"id": config, "name": name, "task": f"{task.name} (synthetic)" if task.synthetic else task.name}
        )
        content = {"id": config, "advice": " ".join(advice), "cases": cases}
        self.files[f"notes/{config}.js"], self.openings[config] = _script("raysweep.addModel", content), cases[0]

    def _advice(self, models: list[Model]) -> Iterator[str]:
        for model in models:
            said = instructions(choices_of(self.results, model.first), name_labels=len(model.task.labels) > 1)
            yield from [f"By {model.first.units.noun}: {' '.join(said)}"] if said and len(models) > 1 else said

    def _of_cases(self, model: Model, cases: list[Case], drawn: list[drawings.Drawn]) -> Iterator[dict[str, Any]]:
        task, adversary = model.task, adversary_of(model)
        outputs = {"Its own output": model.column("predictions")[0]}
        outputs["Under the adversary"] = model.outputs(f"{adversary}_predictions")[0]
        outputs["Under log odds"] = model.outputs("logodds_predictions")[0]
        figures = {title: model.audited(name.replace("adversary", adversary))[0] for name, title in _FIGURES.items()}
        is_advised = any(view.kind == ADVISED for case in cases for view in case.views)
        risks, epsilon = model.column("risk")[0], self.results.manifest.space["audit"]["epsilon"]
        for case, (drawing, draw_view) in zip(cases, drawn, strict=True):
            position, label = case.position, next(iter(case.reasons.values()), None)
            truth, flagged, own = model.test.labels[position] == 1, model.flagged[0, position], risks[position]
            others = {
                title: values[position] for title, values in outputs.items() if not np.isnan(values[position]).all()
            }
            is_listed = truth | flagged | (own == own.max())
            is_listed |= np.any(
                [np.abs(values - outputs["Its own output"][position]) > epsilon for values in others.values()], axis=0
            )
            is_listed[[view.shading.label for view in case.views if view.shading.label is not None]] = True
            listed = sorted(np.flatnonzero(is_listed), key=lambda n: (truth[n] == flagged[n], -own[n]))
            kind, said = _outcome(task, truth, flagged, own, others["Its own output"])
            first = next((view.shading.label for view in case.views if view.shading.label is not None), case.label)
            if (n := first) is not None and len(truth) > 1 and not task.exclusive:
                said = f"{_of_one_label(task.labels[n], own[n], flagged[n], truth[n])} {said}"
            measured = {title: values[position, label or 0] for title, values in figures.items()}
            yield drawing | {
                "key": position,
                "title": f"{FORMS[task.form].case.capitalize()} {position}",
                "group": kind
                if not model.first.per_label or label is None
                else f"Under {label_name(task.labels[label])}",
                "why": "; ".join(case.reasons),
                "said": said,
                "lacks": "" if not is_advised or any(view.kind == ADVISED for view in case.views) else _NOT_AUDITED,
                "labels": [_label_row(task.labels[n], own[n], flagged[n], truth[n]) for n in listed if len(truth) > 1],
                "outputs": [["Predicting", *others]]
                + [[label_name(task.labels[n]), *(f"{its[n]:.3f}" for its in others.values())] for n in listed],
                "figures": " ".join(f"{title}: {value:.2f}." for title, value in measured.items() if value == value),
                "views": [about | draw_view(view) for view, about in _described(case, task)],
            }


def _script(function: str, content: Any) -> bytes:
    return f"{function}({json.dumps(content, separators=(',', ':'), allow_nan=False)});\n".encode()


def _percent(risk: float) -> str:
    return "under 1%" if risk < 0.005 else "over 99%" if risk > 0.995 else f"{risk:.0%}"


def _label_row(label: str, risk: float, flagged: bool, truth: bool) -> list[str]:
    cells = "yes" if flagged else "no", "present" if truth else "absent", "right" if truth == flagged else "wrong"
    return [label_name(label), _percent(risk), *cells]


def _outcome(
    task: TaskEntry, truth: np.ndarray, flagged: np.ndarray, risks: np.ndarray, outputs: np.ndarray
) -> tuple[str, str]:
    """Its group in the menu, and a sentence."""
    if task.exclusive:
        chosen, actual = task.labels[outputs.argmax()], task.labels[truth.argmax()]
        kind, was = ("The right class", "right") if chosen == actual else ("A wrong class", "wrong")
        return kind, f"The model was {was}. Its likeliest class is {chosen}, and the true one is {actual}."
    if len(truth) > 1:
        if not (wrong := [task.labels[n] for n in np.flatnonzero(truth != flagged)]):
            return "Every label right", f"All {len(truth)} labels are right."
        return "Some labels wrong", f"Of the {len(truth)} labels, these are wrong: {named(wrong)}."
    return _OUTCOMES[int(truth[0]), int(flagged[0])], _of_one_label(task.labels[0], risks[0], flagged[0], truth[0])


def _of_one_label(label: str, risk: float, flagged: bool, truth: bool) -> str:
    name, percent, _, was, verdict = _label_row(label, risk, flagged, truth)
    flag = "raises a flag" if flagged else "raises no flag"
    return f"The model was {verdict} about {name}: it gives a risk of {percent} and {flag}, and in truth it was {was}."


def _described(case: Case, task: TaskEntry) -> Iterator[tuple[View, dict[str, Any]]]:
    """Each view with its wording, and after an attention that replaces the model's own, their difference."""
    for view in case.views:
        shading, label = view.shading, label_name(task.labels[view.shading.label or 0])
        whose = f" for {label}" if len(task.labels) > 1 and shading.label is not None else ""
        whose += f", by {view.card.units.noun}" if view.card.also_by or view.card.is_view else ""
        name, legend = capitalised(method_name(shading.method)), "Deeper is more weight, whether for or against."
        status = ("May be shown" if shading.holds else "Do not show") if view.kind not in _COMPARED else "For study"
        if view.kind == EVIDENCE:
            legend, status = "", status if shading.holds else "None found"
        elif shading.signed:
            legend = f"Orange speaks for {label}, and blue against it."
        elif view.kind not in (ADVISED, ATTENTION):
            name, legend = _COMPARED[view.kind]
        about = {"key": f"{view.kind}-{shading.label}-{view.card.by}", "name": name + whose, "status": status}
        yield view, about | {"legend": f"{legend} {shading.said}".strip()}
        if view.kind in ("adversary", "logodds") and (attention := case.weights(ATTENTION, shading.label)) is not None:
            change = shading.scores - attention
            scaled = change / np.maximum(np.where(change > 0, change.max(), -change.min()), 1e-12)
            less = {"key": f"less-{about['key']}", "name": f"{name}, less attention{whose}", "legend": _DIFFERENCE}
            yield replace(view, shading=replace(shading, scores=scaled, signed=True)), about | less
