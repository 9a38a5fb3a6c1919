"""The commands' work, from Python."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import pandas as pd

from raysweep._util.log import log
from raysweep.errors import InputError
from raysweep.results.frames import Results, later_warnings
from raysweep.space.load import IN_MEMORY, Overrides, Paths, as_assignments, load_space
from raysweep.store.entries import dropped
from raysweep.store.manifest import Manifest
from raysweep.sweep.events import Progress


def run(
    space: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] = "results",
    data: str | PathLike[str] | pd.DataFrame | None = None,
    address: str | None = "none",
    *,
    overrides: Overrides = (),
) -> Results:
    """Train and audit whatever `out` lacks, as `raysweep tune` does.

    `space` is a built-in name, a file, or what such a file would hold. `data` is the folder where its paths start, or
    a data frame that stands for the table of each task with no `path`. `address` is "none" for this process, "local"
    for a private Ray, or a cluster's. `overrides` are a dict, or a list as for `--set`.

    Raises InputError before any work is done, and StorageError if `out` cannot be written. A trial that fails raises
    nothing: see the results' `finished` and `warnings`. Progress goes to the logger "raysweep".
    """
    from raysweep.models.process import state_kept
    from raysweep.sweep.run import planned_sweep

    frame = data if isinstance(data, pd.DataFrame) else None
    folder = None if data is None or frame is not None else Path(_path("data", data)).expanduser()
    loaded, path = load_space(
        space if isinstance(space, Mapping) else _path("space", space),
        as_assignments(overrides),
        with_frame=frame is not None,
    )
    with state_kept(), planned_sweep(loaded, Paths(path, folder, frame), _path("out", out)) as sweep:
        _log_dropped(sweep.plan.manifest)
        results = sweep.run(address or "none", Progress())
    return _with_warnings_logged(results)


def check(
    model: Any,
    data: str | PathLike[str] | pd.DataFrame,
    *,
    text: str | None = None,
    label: str | Sequence[str] = (),
    group: str | None = None,
    tokenizer: Any = None,
    prompt: str | Sequence[str] | None = None,
    answers: Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    explanations: Mapping[str, Any] | None = None,
    output: str | None = None,
    generate: bool = False,
    citations: str | None = None,
    entailment: str | None = None,
    out: str | PathLike[str] = "results",
    address: str = "none",
    overrides: Overrides = (),
) -> Results:
    """Audit a model on a table, and write the report, as `raysweep check` does.

    `model` is a Hugging Face sequence classifier, or with a `prompt` a language model: a folder, a name on the hub, a
    pipeline, or a loaded model with its `tokenizer`, which is left as it was. Or it is a black box: a function from a
    list of texts to probabilities, or an object with `predict_proba`.

    With `features` in place of `text`, it is a black box that is given a data frame of those columns.

    With `output` in place of `label`, it is a language model that wrote that column from `text`; with `generate` it
    writes one now. `citations` is the column of its own, and `entailment` a model that advises on support.

    `text`, `label` and `group` name columns; a multi-label model takes a list of labels. `explanations` are others' to
    judge, by name: each is a file or, for `features`, scores with a row for each of the table's, such as SHAP's.
    `overrides` are such as {"long_notes": "max"}. `address`, errors and progress are as for `run`.
    """
    from raysweep.models.process import state_kept
    from raysweep.one_model import planned_check
    from raysweep.report.build import build_report

    data, out = data if isinstance(data, pd.DataFrame) else _path("data", data), _path("out", out)
    columns: dict[str, Any] = {
        "text": text,
        "labels": [label] if isinstance(label, str | int) else list(label),
        "group": group,
        "output": output,
        "generate": generate,
        "citations": citations,
    }
    scores = {name: given for name, given in (explanations or {}).items() if not isinstance(given, str | PathLike)}
    if scores and features is None:
        raise InputError(f"explanations, {min(scores)}: those of notes are given as a file.")
    columns["features"] = (
        None if features is None else [*map(str, [features] if isinstance(features, str) else features)]
    )
    columns["explanations"] = {
        name: IN_MEMORY if name in scores else str(Path(given).absolute())
        for name, given in (explanations or {}).items()
    }
    keys = {"tokenizer": tokenizer, "prompt": prompt, "answers": answers, "entailment": entailment}
    listed = as_assignments(overrides)
    with state_kept():
        with planned_check(model, data, columns, keys=keys, out=out, overrides=listed, scores=scores) as planned:
            _log_dropped(planned.sweep.plan.manifest)
            results, _ = planned.run(address, Progress())
        build_report(out, results.manifest.sweep_id)
    return _with_warnings_logged(results)


def predict(
    trial: str,
    data: str | PathLike[str] | pd.DataFrame,
    to: str | PathLike[str] | None = None,
    *,
    explain: bool = False,
    evidence: bool = False,
    method: str | None = None,
    label: str | None = None,
    model: Any = None,
    out: str | PathLike[str] = "results",
    address: str = "none",
    overrides: Overrides = (),
) -> pd.DataFrame | None:
    """Score new patients with a stored classifier, as `raysweep predict` does.

    `trial` is its id, or enough of the start. The rows are returned or, with `to`, streamed to that file.
    `evidence` adds each patient's checked evidence, `explain` the recommended method's scores, and `method` those of
    another; `label` picks one of several.
    `model` says where a model that is not in `out` is now, and may be a black box itself. `overrides` are keys of the
    task, such as ["text=note"]. `address`, errors and warnings are as for `run`.
    """
    import pyarrow as pa

    from raysweep.data.export import PREDICTIONS, check_path, write
    from raysweep.inference.opened import OpenedClassifier
    from raysweep.inference.predictor import Predictor
    from raysweep.models.process import state_kept

    source = data if isinstance(data, pd.DataFrame) else Path(_path("data", data)).expanduser()
    if target := None if to is None else Path(_path("to", to)).expanduser():
        check_path(target, source if isinstance(source, Path) else None, PREDICTIONS)
    with state_kept():
        opened = OpenedClassifier.find(_path("out", out), str(trial), model)
        predictor = Predictor(opened, explain=explain, evidence=evidence, method=method, label=label)
        tables, rows = predictor.tables(source, as_assignments(overrides), address), None
        if target:
            write(tables, target)
        else:
            rows = pa.concat_tables(tables).to_pandas()
    for warning in predictor.warnings():
        log.warning(warning)
    return rows


def load(trial: str, out: str | PathLike[str] = "results", *, model: Any = None) -> Any:
    """A stored model, loaded once. `trial` and `model` are as for `predict`.

    A classifier is a `Model`, with `predict` and `evidence`. One that writes has `evidence` alone.
    """
    from raysweep.inference.model import Model
    from raysweep.inference.writer import WritingModel

    out, trial = _path("out", out), str(trial)
    return WritingModel.find(out, trial, model) or Model(out, trial, model)


def open_results(out: str | PathLike[str] = "results", sweep: str | None = None) -> Results:
    """The latest sweep in a results folder or URI, or the one with that id. Raises InputError if there is none."""
    return Results.open(_path("out", out), sweep)


def _log_dropped(manifest: Manifest) -> None:
    for task in (*manifest.all_tasks, *(one for one in manifest.derived.values() if one.table)):
        if task.source != "mimic" and (lost := dropped(task.flow)):  # a command always shows this
            log.warning(f"{task.name}:{lost}")


def _with_warnings_logged(results: Results) -> Results:
    for warning in later_warnings(results):
        log.warning(warning)
    return results


def _path(name: str, given: Any) -> str:
    if not isinstance(given, str | PathLike):
        raise InputError(
            f"`{name}` cannot be a {type(given).__name__}. It is a path or, where a table is meant, a data frame."
        )
    return fspath(given)
