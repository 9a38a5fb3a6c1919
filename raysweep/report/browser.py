"""The data of the browsers of notes and of grids. It is in scripts, which a page that is opened from disk may load."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysweep.limits import LEAST_COUNT
from raysweep.report.cases import Case, TaskTokens, adversary_of, browsable, cases_of, sampled_cases
from raysweep.report.exhibits.base import Picture
from raysweep.report.exhibits.notes_figures import difference_maps
from raysweep.report.privacy import MOST_WORDS, Wording, redacted, verbatim, wordless
from raysweep.results.choices import choices_of, instructions
from raysweep.results.documents import has_unit_values, method_scores, unit_values
from raysweep.results.highlights import in_a_cell
from raysweep.results.models import Model
from raysweep.results.names import label_name, method_name
from raysweep.results.recommendations import holds
from raysweep.results.stored import SweepResults
from raysweep.store.entries import TaskEntry
from raysweep.units import FORMS

BANDS = ("very low", "low", "usual", "high", "very high")
_EDGES = (5, 25, 75, 95)  # percentiles
# Coarse, so that a hidden word cannot be told by its exact log odds.
_LEVELS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuv", np.uint8)
_OUTCOMES = {(1, 1): "True positive", (0, 1): "False positive", (0, 0): "True negative", (1, 0): "False negative"}


def series_content(results: SweepResults, task: TaskEntry, *, show_values: bool) -> dict[str, Any] | None:
    models = [model for model in results.models_and_views if model.task.name == task.name]
    models = [model for model in models if model.first.is_judged or model.first.also_by or not task.trains]
    if not models:
        return None
    best, values = results.best(task.name), FORMS[task.form].grids(results.store, task)
    leading, places = [best, *results.views_of(best)] if best else [], sampled_cases(models[0].test).tolist()
    wordings = [
        in_a_cell if show_values else _in_bands(values[..., n], models[0].test.patients) for n in range(values.shape[2])
    ]
    return {
        "name": task.name + " (synthetic)" * task.synthetic,
        "task": task.name,
        "labels": [*map(label_name, task.labels)],
        "variables": task.variables,
        "patients": [
            {
                "truth": models[0].test.labels[place].tolist(),
                "cells": [[*map(worded, row)] for worded, row in zip(wordings, values[place].T, strict=True)],
            }
            for place in places
        ],
        "models": [
            _explanations(results, results.shown(model), places) | {"is_best": model in leading}
            for model in sorted(models, key=lambda model: (model not in leading, model.first.is_view))
        ],
    }


def _in_bands(values: np.ndarray, patients: np.ndarray) -> Callable[[Any], str]:
    """From one variable's (examples, hours) values. A band or a category says little only if many patients share it."""

    def is_common(has: np.ndarray) -> bool:
        return len(np.unique(patients[has.any(axis=1)])) >= LEAST_COUNT

    if any(isinstance(value, str) for value in values.flat if values.dtype == object):
        return lambda value: value if is_common(values == value) else ""
    if not is_common(measured := ~np.isnan(values.astype(float))):
        return lambda _: ""
    edges = np.percentile(values[measured], _EDGES)
    return lambda value: "" if np.isnan(value) else BANDS[(value >= edges[:2]).sum() + (value > edges[2:]).sum()]


def _explanations(results: SweepResults, model: Model, places: list[int]) -> dict[str, Any]:
    store, trial, task = results.store, model.first, model.task
    advised = (advised := results.advised(model))[advised["trial_id"] == trial.trial_id]
    methods = {task.labels.index(row.label): row for row in advised.itertuples()}
    found = method_scores(
        store, task, trial, {(place, label, row.recommendation) for place in places for label, row in methods.items()}
    )
    maps, shown = len(task.labels) if trial.per_label else 1, {place: list[dict[str, Any]]() for place in places}
    for (place, label, method), (scores, signed) in found.items():
        passed = holds(methods[label].holds_for, model.flagged[0, place, label])
        name = f"{method_name(method)}, advised for {label_name(task.labels[label])}"
        about = {"method": method, "label": label, "signed": signed, "holds": bool(passed)}
        shown[place].append(_scaled(name + ", but not in this predicted class" * (not passed), scores) | about)
    if trial.is_judged and has_unit_values(store, trial, "attention"):
        for key, row in unit_values(
            store, trial, "attention", [p * maps + n for p in places for n in range(maps)], maps
        ).items():
            name = "attention" + f" for {task.labels[key % maps]}" * (maps > 1)
            about = {"method": "attention", "label": key % maps if maps > 1 else None, "signed": False, "holds": False}
            shown[key // maps].append(_scaled(name, row["attention_profile"]) | about)
    seed = f", seed {trial.seed}" if trial.is_seeded else ""
    return {
        "name": results.marked(model.name, trial.config_id) + seed,
        "by": list(trial.units.index(task).names),
        "advice": " ".join(instructions(choices_of(results, trial), name_labels=len(task.labels) > 1)),
        "risks": model.column("risk")[0][places].round(2).tolist(),
        "explanations": [shown[place] for place in places],
    }


def _scaled(name: str, weights: np.ndarray) -> dict[str, Any]:
    return {"name": name, "weights": (weights / (np.abs(weights).max() or 1)).round(1).tolist()}


@dataclass(frozen=True)
class Leading:
    """The notes of a task's best model."""

    model: Model
    cases: list[Case]
    wording: Callable[[Case], Wording]
    positive: np.ndarray
    """(documents, labels): the predicted classes."""


@dataclass
class Browser:
    files: dict[str, bytes] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)
    """The ids of the configurations that it holds."""
    leading: dict[str, Leading] = field(default_factory=dict)
    figures: list[Picture] = field(default_factory=list)
    series: list[dict[str, Any]] = field(default_factory=list)


def build_browser(results: SweepResults, *, show_text: bool) -> Browser:
    browser, tasks, epsilon = Browser(), [], results.manifest.space["audit"]["epsilon"]
    for place, task in enumerate(results.manifest.tasks.values(), start=1):
        if not FORMS[task.form].is_text:
            browser.series += filter(None, [series_content(results, task, show_values=show_text)])
            continue
        if not (models := browsable(results, task.name)):
            continue
        tokens, best = TaskTokens(results.store, task), results.best(task.name)
        disclosed = verbatim if show_text else redacted if results.manifest.knows_patients(task) else wordless
        wording, menu = disclosed(tokens), []
        for model in models:
            config, cases = model.first.config_id, cases_of(model, tokens, results.advised(model))
            name = results.marked(model.name, config) + (f", seed {model.first.seed}" if task.trains else "")
            advice = instructions(choices_of(results, model.first), name_labels=len(task.labels) > 1)
            positive = model.flagged[0]
            content = {
                "id": config,
                "notes": _notes(model, cases, wording, positive, epsilon),
                "advice": " ".join(advice),
            }
            browser.files[f"notes/{config}.js"] = _script("raysweep.addModel", content)
            browser.models.add(config)
            menu.append({"id": config, "name": name})
            if best and config == best.first.config_id:
                browser.leading[task.name] = Leading(model, cases, wording, positive)
                browser.figures += difference_maps(f"figure3_differences{place}", name, model, cases, wording)
        labels = [*map(label_name, task.labels)]
        tasks.append({"name": task.name + " (synthetic)" * task.synthetic, "labels": labels, "models": menu})
    if tasks:
        index = {"tasks": tasks, "epsilon": epsilon, "mostRanked": None if show_text else MOST_WORDS}
        browser.files["notes/index.js"] = _script("raysweep.start", index)
    if browser.series:
        browser.files["notes/series.js"] = _script("showSeries", browser.series)
    return browser


def _notes(
    model: Model, cases: list[Case], wording: Callable[[Case], Wording], positive: np.ndarray, epsilon: float
) -> list[dict[str, Any]]:
    adversary, notes = adversary_of(model), []
    columns = {"adversary": f"{adversary}_predictions", "logodds": "logodds_predictions"}
    outputs = {"attention": model.column("predictions")[0]} | {
        name: model.outputs(own)[0] for name, own in columns.items()
    }
    figures = {name: model.audited(name)[0] for name in ("gradient_tau", "permutation_delta", "logodds_jsd")}
    figures["adversary_jsd"] = model.audited(f"{adversary}_jsd")[0]
    predictions = outputs["attention"]
    told = (model.test.labels == 1) | positive | (predictions == predictions.max(axis=1, keepdims=True))
    told |= np.any([np.abs(other - predictions) > epsilon for other in outputs.values()], axis=0)
    outputs["risk"] = model.column("risk")[0]
    for case in cases:
        told[case.position, [one.label for one in case.recommended] + [case.label] * (case.label is not None)] = True
    for case in cases:
        own = case.position, slice(None) if case.label is None else [case.label]
        notes.append(
            {
                "position": case.position,
                "label": case.label,
                "tokens": len(case.ids),
                "reasons": case.reasons,
                "outcome": _outcome(
                    model.test.labels[own], predictions[own], positive[own], exclusive=model.task.exclusive
                ),
                "risks": [
                    {"label": label, "truth": int(model.test.labels[case.position, label])}
                    | {name: _rounded(values[case.position, label]) for name, values in outputs.items()}
                    for label in np.flatnonzero(told[case.position]).tolist()
                ],
                "figures": {name: _rounded(values[case.position, case.label or 0]) for name, values in figures.items()},
                "weights": {name: _levels(weights) for name, weights in case.weights.items()},
                "recommended": [
                    {"label": one.label, "method": method_name(one.method), "signed": one.signed, "holds": one.holds}
                    | {"up": _levels(one.scores.clip(0)), "down": _levels((-one.scores).clip(0))}
                    for one in case.recommended
                ],
                **vars(wording(case)),
            }
        )
    return notes


def _outcome(labels: np.ndarray, outputs: np.ndarray, predicted: np.ndarray, *, exclusive: bool) -> str:
    if exclusive:
        return "The right class" if labels[outputs.argmax()] else "A wrong class"
    if len(labels) == 1:
        return _OUTCOMES[int(labels[0]), int(predicted[0])]
    return "Every label right" if (labels == predicted).all() else "Some labels wrong"


def _rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 3)


def _levels(weights: np.ndarray) -> dict[str, Any]:
    steps = np.rint(weights / (weights.max() or 1) * (len(_LEVELS) - 1)).astype(int)
    return {"peak": float(f"{weights.max():.2g}"), "levels": _LEVELS[steps].tobytes().decode()}


def _script(function: str, content: Any) -> bytes:
    return f"{function}({json.dumps(content, separators=(',', ':'), allow_nan=False)});\n".encode()
