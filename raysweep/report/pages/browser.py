"""The document browser's data. It is in scripts, since a page that is opened from disk cannot fetch a file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysweep.report.cases import Case, TaskTokens, adversary_of, browsable, cases_of
from raysweep.report.exhibits.base import Picture
from raysweep.report.exhibits.difference_maps import difference_maps
from raysweep.report.pages.series_browser import series_content
from raysweep.report.redaction import FILLER, Wording, redacted, verbatim
from raysweep.report.sentences import advice
from raysweep.results.models import Model
from raysweep.results.stored import SweepResults

# Coarse, so that a hidden word cannot be told by its exact log odds.
_LEVELS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuv", np.uint8)
_OUTCOMES = {(1, 1): "True positive", (0, 1): "False positive", (0, 0): "True negative", (1, 0): "False negative"}


@dataclass
class Browser:
    files: dict[str, bytes] = field(default_factory=dict)
    models: set[str] = field(default_factory=set)
    """The ids of the configurations that it holds."""
    figures: list[Picture] = field(default_factory=list)
    series: list[dict[str, Any]] = field(default_factory=list)


def build_browser(results: SweepResults, *, show_text: bool) -> Browser:
    browser, tasks = Browser(), []
    for place, task in enumerate(results.manifest.tasks.values(), start=1):
        if task.hours:
            browser.series += filter(None, [series_content(results, task, show_values=show_text)])
        if task.hours or not (models := browsable(results, task.name)):
            continue
        tokens, best = TaskTokens(results.store, task), results.best(task.name)
        wording = (verbatim if show_text else redacted)(tokens)
        for model in models:
            advised = results.advised(model)
            cases = cases_of(model, tokens, advised)
            its = advised[advised["trial_id"] == model.first.trial_id]
            content = {
                "id": model.first.config_id,
                "notes": _notes(model, cases, wording),
                "advice": " ".join(advice("this checkpoint", its, task.labels)),
            }
            browser.files[f"notes/{model.first.config_id}.js"] = _script("raysweep.addModel", content)
            browser.models.add(model.first.config_id)
            if model is best:
                browser.figures += difference_maps(f"figure3_differences{place}", model, cases, wording)
        listed = [
            {"id": model.first.config_id, "name": model.name + f", seed {model.first.seed}" * task.trains}
            for model in sorted(models, key=lambda model: model is not best)
        ]
        tasks.append({"name": task.name + " (synthetic)" * task.synthetic, "labels": task.labels, "models": listed})
    if tasks:
        browser.files["notes/index.js"] = _script("raysweep.start", {"tasks": tasks, "filler": FILLER})
    if browser.series:
        browser.files["notes/series.js"] = _script("showSeries", browser.series)
    return browser


def _notes(model: Model, cases: list[Case], wording: Callable[[Case], Wording]) -> list[dict[str, Any]]:
    adversary, notes = adversary_of(model), []
    columns = {"attention": "predictions", "adversary": f"{adversary}_predictions", "logodds": "logodds_predictions"}
    outputs = {name: model.outputs(column)[0] for name, column in columns.items()}
    figures = {name: model.audited(name)[0] for name in ("gradient_tau", "permutation_delta", "logodds_jsd")}
    figures["adversary_jsd"] = model.audited(f"{adversary}_jsd")[0]
    for case in cases:
        shown = case.position, slice(None) if case.label is None else [case.label]
        labels = model.test.labels[shown]
        notes.append(
            {
                "position": case.position,
                "label": case.label,
                "reasons": case.reasons,
                "outcome": _outcome(labels, outputs["attention"][shown], exclusive=model.task.exclusive),
                "labels": labels.tolist(),
                "predictions": {name: _rounded(values[shown]) for name, values in outputs.items()},
                "figures": {name: _rounded(values[case.position, case.label or 0]) for name, values in figures.items()},
                "weights": {name: _levels(weights) for name, weights in case.weights.items()},
                "recommended": [
                    {"label": one.label, "method": one.method, "signed": one.signed, "holds": one.holds}
                    | {"up": _levels(one.scores.clip(0)), "down": _levels((-one.scores).clip(0))}
                    for one in case.recommended
                ],
                **vars(wording(case)),
            }
        )
    return notes


def _outcome(labels: np.ndarray, risks: np.ndarray, *, exclusive: bool) -> str:
    if exclusive:
        return "The right class" if labels[risks.argmax()] else "A wrong class"
    predicted = risks >= 0.5
    if len(labels) == 1:
        return _OUTCOMES[int(labels[0]), int(predicted[0])]
    return "Every label right" if (labels == predicted).all() else "Some labels wrong"


def _rounded(values: Any) -> Any:
    return None if np.isnan(values).any() else np.round(values, 3).tolist()


def _levels(weights: np.ndarray) -> dict[str, Any]:
    steps = np.rint(weights / (weights.max() or 1) * (len(_LEVELS) - 1)).astype(int)
    return {"peak": float(f"{weights.max():.2g}"), "levels": _LEVELS[steps].tobytes().decode()}


def _script(function: str, content: Any) -> bytes:
    return f"{function}({json.dumps(content, separators=(',', ':'), allow_nan=False)});\n".encode()
