"""The data of the browser that shows a patient as variables by hours. It holds no id, time of day or descriptor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from raysweep.limits import LEAST_COUNT
from raysweep.report.cases import sampled_cases
from raysweep.results.choices import choices_of, instructions
from raysweep.results.grids import in_a_cell
from raysweep.results.models import Model
from raysweep.results.names import label_name, method_name
from raysweep.results.recommendations import holds
from raysweep.results.stored import SweepResults
from raysweep.results.units import has_unit_values, method_scores, unit_values
from raysweep.store.entries import TaskEntry
from raysweep.units import FORMS

BANDS = ("very low", "low", "usual", "high", "very high")
_EDGES = (5, 25, 75, 95)  # percentiles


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
