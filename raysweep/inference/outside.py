"""Loading again a model that the results folder does not hold, and checking that it is the same."""

import re
from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from raysweep.data.examples import Examples
from raysweep.errors import InputError
from raysweep.families import FAMILIES
from raysweep.families.base import entry_of
from raysweep.families.opening import open_model, open_models
from raysweep.inference.stored import StoredClassifier
from raysweep.one_model import KEPT_MODEL
from raysweep.space.load import NO_SPACE, Paths
from raysweep.units import FORMS
from raysweep.units.base import Imported

_EXAMPLES_TRIED, _TOLERANCE = 16, 2e-4
_IN_MEMORY = (
    "this black box cannot be imported as it was checked. From Python, pass the object itself, or its pipeline: "
    'raysweep.predict("{}", data, model=your_model). For the command, put it in a module and add --model MODULE:NAME.'
)
Scorer = Callable[[Examples, Imported], np.ndarray]
"""Gives some examples' predictions by a model."""


def reopened(stored: StoredClassifier, out: str, given: Any, patients: Examples, score: Scorer) -> Imported | None:
    """`given` is where the model is now, or a black box itself. It is tried on the new `patients`."""
    card, form = stored.card, FORMS[stored.task.form]
    if card.imported is None:
        if given is not None:
            raise InputError(f"--model: {card.model_name} is in the results folder, and needs no other file.")
        return None
    entry, known_by, test = card.imported, FAMILIES[card.family].known_by, form.test_set(stored.store, stored.task)
    listed: Any = stored.keys.own_models or stored.space.notes.encoders
    keys, paths = _moved(next(keys for keys in listed if keys.name == card.encoder), stored, out, given)
    try:
        model = _opened(stored, keys, paths, form.beside(test, [patients]))
    except InputError as error:
        if given is None and known_by == "answers" and paths.space.name == NO_SPACE.name:
            raise InputError(f"{card.encoder}: {_IN_MEMORY.format(card.trial_id)}") from None
        raise InputError(f"{error} If the model has moved, name it with --model." if given is None else error) from None
    if model.entry.model_id == entry.model_id and known_by != "answers":
        return model
    # An id may differ for the version of raysweep alone, and a black box's may stay though its answers have changed.
    if known_by == "answers" or (known_by == "files" and model.entry.revision == entry.revision):
        rows = np.arange(len(test.examples))[: None if known_by == "answers" else _EXAMPLES_TRIED]
        wanted = np.array(stored.store.table("trial", card.trial_id, "predictions")["predictions"].to_pylist())
        if np.allclose(score(test.taken(rows), model), wanted[rows], rtol=0, atol=_TOLERANCE):
            return model
    raise InputError(
        f"{getattr(keys, keys.place_key)}: this is not the model that was audited as {card.encoder} ({entry.origin}, "
        f"at {entry.revision[:19]}): its files or its answers differ. Name that one with --model."
    )


def _opened(stored: StoredClassifier, keys: Any, paths: Paths, tried: Examples) -> Imported:
    if stored.task.trains:
        return open_model(keys, stored.task.form, paths).for_cohort(tried, ())
    classes = getattr(stored.keys, "class_names", ()) or _classes(stored)
    task, opened = open_models(stored.keys.model_copy(update={"models": [keys], "class_names": classes}), paths)
    return opened[keys.name].for_cohort(tried, getattr(task, "class_names", ()))


def _classes(stored: StoredClassifier) -> list[str]:
    """A black box's, since the table that gave them is no longer there."""
    if FAMILIES[stored.card.family].known_by != "answers":
        return []
    if classes := entry_of(stored.card).facts.get("classes"):
        return classes
    return stored.task.labels if stored.task.exclusive else ["0", "1"] if len(stored.task.labels) == 1 else []


def _moved(keys: Any, stored: StoredClassifier, out: str, given: Any) -> tuple[Any, Paths]:
    """The model's keys and their folders as they were, but for what has moved."""
    places = {name: Path(place) for name, place in stored.manifest.places.items() if place}
    data = places["data"] if "data" in places and places["data"].is_dir() else None
    paths = Paths(places.get("space", Path("the space")), data, working=places.get("working", Path()))
    # What `check` was given in memory is in the results folder, which may be a copy.
    folders = {key: Path(getattr(keys, key, "") or "").name for key in (keys.place_key, "tokenizer")}
    changes: dict[str, Any] = {
        key: str(Path(out).expanduser().absolute() / name)
        for key, name in folders.items()
        if re.fullmatch(rf"{KEPT_MODEL}(-\d+)?", name)
    }
    if given is None:
        revision = entry_of(stored.card).revision.partition(" ")[0]
        changes |= {"revision": revision} if hasattr(keys, "revision") and ":" not in revision else {}
    elif not isinstance(given, str | PathLike):
        if keys.place_key != "function":
            raise InputError("`model` must be a folder, a file or a name on the hub, unless it is a black box.")
        if hasattr(given, "config") and hasattr(given, "save_pretrained"):
            raise InputError("It was audited as a black box, so `model` must be its pipeline, or a function of texts.")
        paths = replace(paths, function=given)
    elif (place := Path(given).expanduser()).is_dir() and keys.place_key in ("weights", "function"):
        paths = replace(paths, space=place.absolute() / paths.space.name)  # where its code is
    else:
        paths = replace(paths, working=Path())
        changes[keys.place_key] = str(place.absolute()) if place.exists() else fspath(given)
        changes |= {"revision": None} if place.exists() and hasattr(keys, "revision") else {}
    return keys.model_copy(update=changes), paths
