"""Loading again a model that the results folder does not hold, and checking that it is the same."""

import re
from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.errors import InputError
from raysweep.inference.stored import StoredClassifier
from raysweep.one_model import KEPT_MODEL
from raysweep.space.load import NO_SPACE, Paths
from raysweep.space.models import FunctionChoice
from raysweep.sweep.own_models import open_models
from raysweep.trials.series.own import import_series_model
from raysweep.trials.transformer import import_transformer

_NOTES_TRIED, _TOLERANCE = 16, 2e-4
_IN_MEMORY = (
    "this black box cannot be imported as it was checked. From Python, pass the object itself, or its "
    "pipeline: "
    'raysweep.predict("{}", data, model=your_model). For the command, put it in a module and add --model MODULE:NAME.'
)

Scorer = Callable[[Cohort, Imported], np.ndarray]
"""Gives some notes' predictions by a model."""


def reopened(
    stored: StoredClassifier, out: str, given: Any, patients: Cohort | SeriesCohort, score: Scorer
) -> Imported | None:
    """`given` is where the model is now, or a black box itself. It is tried on the new `patients`."""
    if (entry := stored.trial.imported) is None:
        if given is not None:
            raise InputError(f"--model: {stored.trial.model_name} is in the results folder, and needs no other file.")
        return None
    (task,) = stored.space.tasks.values()
    choices: Any = getattr(task, "models", ()) if entry.own else stored.space.notes.encoders
    choice, paths = _moved(next(one for one in choices if one.name == stored.trial.encoder), stored, out, given)
    try:
        if isinstance(patients, SeriesCohort):
            found = import_series_model(choice, patients, paths)
        elif not entry.own:
            found = import_transformer(choice, paths)
        else:
            classes = getattr(task, "class_names", ()) or _classes(stored)
            named, opened = open_models(task.model_copy(update={"models": [choice], "class_names": classes}), paths)
            notes = replace(_test_notes(stored), notes_elsewhere=patients.telling_notes())
            found = opened[choice.name].for_cohort(notes, getattr(named, "class_names", ()))
    except InputError as error:
        if given is None and entry.family == "function" and paths.space.name == NO_SPACE.name:
            raise InputError(f"{stored.trial.encoder}: {_IN_MEMORY.format(stored.trial.trial_id)}") from None
        raise InputError(f"{error}{' If the model has moved, name it with --model.' * (given is None)}") from None
    if found.entry.model_id == entry.model_id and entry.family != "function":
        return found
    # An id may differ for the version of raysweep alone, and a black box's may stay though its answers have changed.
    has_same_files = entry.family == "function" or found.entry.revision == entry.revision
    found = replace(found, entry=found.entry.model_copy(update={"model_id": entry.model_id}))
    if not (entry.family and isinstance(patients, Cohort) and has_same_files and _answers_alike(stored, found, score)):
        raise InputError(
            f"{getattr(choice, choice.located_by)}: this is not the model that was audited as {stored.trial.encoder} "
            f"({entry.origin}, at {entry.revision[:19]}): its files or its answers differ. Name that one with --model."
        )
    return found


def _classes(stored: StoredClassifier) -> list[str]:
    """A black box's, since the table that gave them is no longer there."""
    if not (entry := stored.trial.imported) or entry.family != "function":
        return []
    return entry.facts.get("classes") or (
        stored.task.labels if stored.task.exclusive else ["0", "1"] * (len(stored.task.labels) == 1)
    )


def _answers_alike(stored: StoredClassifier, model: Imported, score: Scorer) -> bool:
    """A black box is given all the stored test notes, as only they show whether it has changed."""
    notes = _test_notes(stored)
    rows = np.arange(len(notes.examples))[: None if model.entry.family == "function" else _NOTES_TRIED]
    wanted = stored.store.table("trial", stored.trial.trial_id, "predictions")["predictions"].to_pylist()
    return np.allclose(score(notes.taken(rows), model), np.array(wanted)[rows], rtol=0, atol=_TOLERANCE)


def _moved(choice: Any, stored: StoredClassifier, out: str, given: Any) -> tuple[Any, Paths]:
    """The model's keys and their folders as they were, but for what has moved."""
    places = {name: Path(place) for name, place in stored.manifest.places.items() if place}
    data = places["data"] if "data" in places and places["data"].is_dir() else None
    paths = Paths(places.get("space", Path("the space")), data, working=places.get("working", Path()))
    # What `check` was given in memory is in the results folder, which may be a copy.
    folders = {key: Path(getattr(choice, key, "") or "").name for key in (choice.located_by, "tokenizer")}
    changes: dict[str, Any] = {
        key: str(Path(out).expanduser().absolute() / name)
        for key, name in folders.items()
        if re.fullmatch(rf"{KEPT_MODEL}(-\d+)?", name)
    }
    if given is None:
        revision = stored.trial.imported.revision.partition(" ")[0]  # type: ignore[union-attr]
        changes |= {"revision": revision} if hasattr(choice, "revision") and ":" not in revision else {}
    elif not isinstance(given, str | PathLike):
        if not isinstance(choice, FunctionChoice):
            raise InputError("`model` must be a folder, a file or a name on the hub, unless it is a black box.")
        if hasattr(given, "config") and hasattr(given, "save_pretrained"):
            raise InputError("It was audited as a black box, so `model` must be its pipeline, or a function of texts.")
        paths = replace(paths, function=given)
    elif (place := Path(given).expanduser()).is_dir() and choice.located_by in ("weights", "function"):
        paths = replace(paths, space=place.absolute() / paths.space.name)  # where its code is
    else:
        key, paths = str(place.absolute()) if place.exists() else fspath(given), replace(paths, working=Path())
        changes |= {choice.located_by: key} | (
            {"revision": None} if place.exists() and hasattr(choice, "revision") else {}
        )
    return choice.model_copy(update=changes), paths


def _test_notes(stored: StoredClassifier) -> Cohort:
    """On which a user's model was first tried."""
    store, task = stored.store, stored.task
    test, texts = (store.table("cohort", task.cohort_id, name).to_pydict() for name in ("test", "texts"))
    return Cohort.of_texts(task, test["doc_id"], texts["text"], test["labels"])
