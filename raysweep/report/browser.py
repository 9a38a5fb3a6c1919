"""The data of the browsers of notes and of grids. It is in scripts, which a page that is opened from disk may load."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from raysweep.limits import LEAST_COUNT
from raysweep.report import cases
from raysweep.report.cases import Notes, Patient, TaskTokens
from raysweep.report.exhibits.base import Picture
from raysweep.report.exhibits.notes_figures import difference_maps
from raysweep.report.privacy import MOST_WORDS, redacted, verbatim, wordless
from raysweep.results.choices import choices_of, instructions
from raysweep.results.models import Model
from raysweep.results.names import in_a_cell, label_name, method_name
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.units import FORMS

_BANDS = ("very low", "low", "usual", "high", "very high")
_EDGES = (5, 25, 75, 95)  # percentiles
# Coarse, so that a hidden word cannot be told by its exact log odds.
_LEVELS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuv", np.uint8)
_OUTCOMES = {(1, 1): "True positive", (0, 1): "False positive", (0, 0): "True negative", (1, 0): "False negative"}


class Browser:
    """It is empty until it is filled."""

    def __init__(self, results: SweepResults, *, show_text: bool) -> None:
        self._results, self._show_text = results, show_text
        self.files: dict[str, bytes] = {}
        self.figures: list[Picture] = []
        self.notes: dict[str, Notes] = {}
        """By `config_id`."""
        self.grids: dict[str, dict[Model, list[Patient]]] = {}
        """By task, in the order of the menu."""

    def fill(self) -> None:
        manifest, of_notes, of_grids = self._results.manifest, [], []
        for place, task in enumerate(manifest.tasks.values(), start=1):
            name = f"{task.name} (synthetic)" if task.synthetic else task.name
            about = {"name": name, "labels": [*map(label_name, task.labels)]}
            if not FORMS[task.form].is_text:
                if content := self._add_grids(task):
                    of_grids.append(about | content)
            elif menu := self._add_notes(task, f"figure3_differences{place}"):
                of_notes.append(about | {"models": menu})
        if of_notes:
            index = {"tasks": of_notes, "epsilon": self._epsilon, "mostRanked": None if self._show_text else MOST_WORDS}
            self.files["notes/index.js"] = _script("raysweep.start", index)
        if of_grids:
            self.files["notes/series.js"] = _script("showSeries", of_grids)

    @property
    def _epsilon(self) -> float:
        return self._results.manifest.space["audit"]["epsilon"]

    def _advice(self, model: Model) -> str:
        return " ".join(instructions(choices_of(self._results, model.first), name_labels=len(model.task.labels) > 1))

    def _add_notes(self, task: TaskEntry, figure: str) -> list[dict[str, str]]:
        """Returns the task's menu of models."""
        results = self._results
        if not (models := list(cases.browsable(results, task.name))):
            return []
        tokens, best, menu = TaskTokens(results.store, task), results.best(task.name), []
        disclosed = verbatim if self._show_text else redacted if results.manifest.knows_patients(task) else wordless
        wording = disclosed(tokens)
        for model in models:
            config, name = model.first.config_id, results.checkpoint_name(model.first)
            notes = self.notes[config] = Notes(model, cases.cases_of(results, model, tokens), wording)
            content = {"id": config, "notes": _of_notes(notes, self._epsilon), "advice": self._advice(model)}
            self.files[f"notes/{config}.js"] = _script("raysweep.addModel", content)
            menu.append({"id": config, "name": name})
            if best and config == best.first.config_id:
                self.figures += difference_maps(figure, name, notes)
        return menu

    def _add_grids(self, task: TaskEntry) -> dict[str, Any]:
        results = self._results
        models = [model for model in results.models_and_views if model.task.name == task.name]
        models = [model for model in models if model.first.is_judged or model.first.also_by or not task.trains]
        if not models:
            return {}
        best = results.checkpoints[task.name][0].trial_id if results.checkpoints[task.name] else None
        models = sorted(
            map(results.shown, models), key=lambda model: (model.first.weights_id != best, model.first.is_view)
        )
        shown = self.grids[task.name] = {model: cases.patients_of(results, model) for model in models}
        test, values = models[0].test, FORMS[task.form].grids(results.store, task)
        wordings = [
            in_a_cell if self._show_text else _in_bands(variable, test.patients)
            for variable in np.moveaxis(values, 2, 0)
        ]
        return {
            "variables": task.variables,
            "patients": [
                {
                    "truth": test.labels[position].tolist(),
                    "cells": [[*map(worded, row)] for worded, row in zip(wordings, values[position].T, strict=True)],
                }
                for position in cases.sampled_positions(test)
            ],
            "models": [
                {
                    "name": results.checkpoint_name(model.first),
                    "by": list(model.first.units.index(task).names),
                    "advice": self._advice(model),
                    "risks": model.column("risk")[0][cases.sampled_positions(test)].round(2).tolist(),
                    "explanations": [_of_a_patient(patient, task.labels) for patient in patients],
                }
                for model, patients in shown.items()
            ],
        }


def _script(function: str, content: Any) -> bytes:
    return f"{function}({json.dumps(content, separators=(',', ':'), allow_nan=False)});\n".encode()


def _in_bands(values: np.ndarray, patients: np.ndarray) -> Callable[[Any], str]:
    """From one variable's (examples, hours) values. A band or a category says little only if many patients share it."""

    def is_common(has: np.ndarray) -> bool:
        return len(np.unique(patients[has.any(axis=1)])) >= LEAST_COUNT

    if any(isinstance(value, str) for value in values.flat if values.dtype == object):
        return lambda value: value if is_common(values == value) else ""
    if not is_common(measured := ~np.isnan(values.astype(float))):
        return lambda _: ""
    edges = np.percentile(values[measured], _EDGES)
    return lambda value: "" if np.isnan(value) else _BANDS[(value >= edges[:2]).sum() + (value > edges[2:]).sum()]


def _of_a_patient(patient: Patient, labels: list[str]) -> list[dict[str, Any]]:
    named = {f"{shading.method} for {label_name(labels[shading.label or 0])}": shading for shading in patient.evidence}
    for shading in patient.recommended:
        name = f"{method_name(shading.method)}, advised for {label_name(labels[shading.label or 0])}"
        named[name if shading.holds else f"{name}, but not in this predicted class"] = shading
    for shading in patient.attention:
        named["attention" if shading.label is None else f"attention for {labels[shading.label]}"] = shading
    return [
        {"name": name, "weights": shading.depths.tolist(), "signed": shading.signed, "said": shading.said}
        for name, shading in named.items()
    ]


def _of_notes(notes: Notes, epsilon: float) -> list[dict[str, Any]]:
    model, adversary = notes.model, cases.adversary_of(notes.model)
    truth, flagged, predictions = model.test.labels, model.flagged[0], model.column("predictions")[0]
    others = {
        "adversary": model.outputs(f"{adversary}_predictions")[0],
        "logodds": model.outputs("logodds_predictions")[0],
    }
    outputs = {"attention": predictions, **others, "risk": model.column("risk")[0]}
    figures = {name: model.audited(name)[0] for name in ("gradient_tau", "permutation_delta", "logodds_jsd")}
    figures["adversary_jsd"] = model.audited(f"{adversary}_jsd")[0]
    is_listed = (truth == 1) | flagged | (predictions == predictions.max(axis=1, keepdims=True))
    is_listed |= np.any([np.abs(other - predictions) > epsilon for other in others.values()], axis=0)
    for case in notes.cases:
        for label in {case.label, *(shading.label for shading in case.recommended + case.evidence)} - {None}:
            is_listed[case.position, label] = True
    return [
        {
            "position": case.position,
            "label": case.label,
            "tokens": len(case.ids),
            "reasons": case.reasons,
            "outcome": _outcome(model, case, predictions),
            "risks": [
                {"label": label, "truth": int(truth[case.position, label])}
                | {name: _rounded(values[case.position, label]) for name, values in outputs.items()}
                for label in np.flatnonzero(is_listed[case.position]).tolist()
            ],
            "figures": {name: _rounded(values[case.position, case.label or 0]) for name, values in figures.items()},
            "weights": {name: _levels(weights) for name, weights in case.weights.items()},
            "evidence": [
                {"label": shading.label, "said": shading.said, "marked": np.flatnonzero(shading.scores).tolist()}
                for shading in case.evidence
            ],
            "recommended": [
                {"label": shading.label, "method": method_name(shading.method)}
                | {"signed": shading.signed, "holds": shading.holds}
                | {"up": _levels(shading.scores.clip(0)), "down": _levels((-shading.scores).clip(0))}
                for shading in case.recommended
            ],
            **vars(notes.wording(case)),
        }
        for case in notes.cases
    ]


def _outcome(model: Model, case: cases.Case, predictions: np.ndarray) -> str:
    shown = case.position, slice(None) if case.label is None else [case.label]
    truth, flagged = model.test.labels[shown], model.flagged[0][shown]
    if model.task.exclusive:
        return "The right class" if truth[predictions[shown].argmax()] else "A wrong class"
    if len(truth) == 1:
        return _OUTCOMES[int(truth[0]), int(flagged[0])]
    return "Every label right" if (truth == flagged).all() else "Some labels wrong"


def _rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 3)


def _levels(weights: np.ndarray) -> dict[str, Any]:
    steps = np.rint(weights / (weights.max() or 1) * (len(_LEVELS) - 1)).astype(int)
    return {"peak": float(f"{weights.max():.2g}"), "levels": _LEVELS[steps].tobytes().decode()}
