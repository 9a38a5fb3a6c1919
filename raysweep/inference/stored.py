"""A stored classifier, found by the start of its id, and its model, where the results folder does not hold that."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from raysweep.audit.calibration import Lines
from raysweep.cards.card import Card
from raysweep.cards.risks import for_new_patients
from raysweep.data.examples import Examples
from raysweep.errors import InputError
from raysweep.families import FAMILIES
from raysweep.families.base import entry_of
from raysweep.families.opening import open_model, open_models
from raysweep.jobs import load_manifest
from raysweep.one_model import KEPT_MODEL
from raysweep.results.frames import Results
from raysweep.results.recommendations import recommendations
from raysweep.space.load import NO_SPACE, Paths, validated
from raysweep.space.schema import EncoderChoice, Space
from raysweep.store import migrate
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest, sweep_ids
from raysweep.store.parts import Store
from raysweep.units import FORMS
from raysweep.units.base import Imported
from raysweep.verdict.terms import NOTHING

_MOST_NAMED = 5
_EXAMPLES_TRIED, _TOLERANCE = 16, 2e-4
_IN_MEMORY = (
    "this black box cannot be imported as it was checked. From Python, pass the object itself, or its pipeline: "
    'raysweep.predict("{}", data, model=your_model). For the command, put it in a module and add --model MODULE:NAME.'
)
Scorer = Callable[[Examples, Imported], np.ndarray]
"""Gives some examples' predictions by a model."""


@dataclass(frozen=True)
class StoredClassifier:
    store: Store
    manifest: Manifest
    card: Card

    @classmethod
    def find(cls, out: str, prefix: str, *, joined: bool = False) -> Self:
        """As the latest sweep that has it describes it. If `joined`, it may stand for all of a model's folds."""
        store, found, prefix = Results.open(out).store, dict[str, Self](), prefix.strip().lower()
        unseen = {name for name in store.files.names("parts/trial") if prefix and name.startswith(prefix)}
        for sweep in reversed(sweep_ids(store)):
            if not unseen:
                break
            manifest = load_manifest(store, out, sweep)
            trials = (one for one in manifest.cards if one.trial_id in unseen and not one.internal)
            found |= {trial.trial_id: cls(store, manifest, trial) for trial in trials if trial.is_done(store)}
            unseen -= manifest.jobs.keys()
        if not found:
            raise InputError(
                f"{out}: no trained classifier's id starts with '{prefix}'. Take the trial_id of a row of `trials` "
                "that is done. An autoencoder's is for `raysweep embed`."
            )
        if len(found) > 1:
            named = ", ".join(sorted(found)[:_MOST_NAMED]) + (", …" if len(found) > _MOST_NAMED else "")
            raise InputError(f"{out}: {len(found)} classifiers' ids start with '{prefix}': {named}. Give more of it.")
        (only,) = found.values()
        if (folds := only.card.members) and not joined:
            raise InputError(f"{out}: that id stands for all the folds. Name one fold's model: {', '.join(folds)}.")
        return only

    @cached_property
    def task(self) -> TaskEntry:
        return migrate.with_what_was_learnt(self.store, self.manifest.task(self.card.task))

    @cached_property
    def space(self) -> Space:
        """As far as it says how its task was read."""
        name, whole = self.task.parent or self.task.name, self.manifest.space
        defaults = {key: field.default for key, field in EncoderChoice.model_fields.items()}  # some may not be set
        encoders = [{key: one[key] for key in one if one[key] != defaults[key]} for one in whole["notes"]["encoders"]]
        notes = {"encoders": encoders, "tokens": whole["notes"]["tokens"]}
        return validated(Space, {"tasks": {name: whole["tasks"][name]}, "notes": notes}, "The stored space")

    @property
    def keys(self) -> Any:
        """Its task's."""
        return next(iter(self.space.tasks.values()))

    @cached_property
    def advice(self) -> pd.DataFrame:
        """Its `recommendations` by label. A fold's are those of all the folds together."""
        return recommendations(self._own("leaderboard")).set_index("label")

    @cached_property
    def named_levels(self) -> pd.DataFrame:
        """Each `label`, `subgroup` and `level` in which that advice does not hold."""
        rows = self._own("subgroup_leaderboard")
        return rows.loc[rows["recommendation"] == NOTHING, ["label", "subgroup", "level"]].drop_duplicates()

    def _own(self, table: str) -> pd.DataFrame:
        ids = [card.trial_id for card in self.manifest.cards if self.card.trial_id in (card.trial_id, *card.members)]
        rows = Results(self.store, self.manifest).table(table)
        return rows[rows["trial_id"].isin(ids)]

    @cached_property
    def lines(self) -> Lines:
        return for_new_patients(self.card, self.store, self.task)

    @property
    def labels_without_skill(self) -> list[str]:
        return list(compress(self.task.labels, self.lines.slope == 0))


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
    folders = {key: Path(str(getattr(keys, key, ""))).name for key in (keys.place_key, "tokenizer")}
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
