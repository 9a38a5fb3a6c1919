"""A stored classifier with its model in memory. One that is not in the results folder must be the one audited."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.evidence.answer import Evidence
from raysweep.evidence.finder import Finder, Question
from raysweep.families import FAMILIES
from raysweep.families.applied import Applied
from raysweep.families.base import Shared, entry_of
from raysweep.families.opening import open_model, open_models
from raysweep.inference.stored import StoredClassifier
from raysweep.models import devices
from raysweep.models.custom.protocol import refusing
from raysweep.models.noise import agree
from raysweep.one_model import KEPT_MODEL
from raysweep.results.recommendations import holds
from raysweep.space.load import NO_SPACE, Paths
from raysweep.store.entries import ImportedEntry
from raysweep.store.files import Files
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.units.base import Imported

_EXAMPLES_TRIED, _TOLERANCE = 16, 2e-4
_IN_MEMORY = (
    "this black box cannot be imported as it was checked. From Python, pass the object itself, or its pipeline: "
    'raysweep.predict("{}", data, model=your_model). For the command, put it in a module and add --model MODULE:NAME.'
)


class OpenedClassifier:
    """Its model is opened when it is first needed."""

    def __init__(self, stored: StoredClassifier, out: str, given: Any) -> None:
        """`given` is where the model is now, or a black box itself."""
        self.stored, self._out, self._given = stored, out, given
        self._finder: Finder | None = None
        self._imported: Imported | None = None
        self._longest_tried: float = np.inf
        if given is not None and self.stored.card.imported is None:
            raise InputError(
                f"--model: {self.stored.card.model_name} is in the results folder, and needs no other file."
            )

    @classmethod
    def find(cls, out: str, trial: str, given: Any) -> "OpenedClassifier":
        return cls(StoredClassifier.find(out, trial), out, given)

    def for_workers(self, files: Files) -> Callable[[], "OpenedClassifier"]:
        """Opens it elsewhere, as it has been checked here."""
        return partial(_as_checked, replace(self.stored, store=Store(files)), self._imported)

    def finder_for(self, inputs: Any) -> Finder:
        """A faster route that gave a model's own scores may not give them for longer notes, so it is tried on those."""
        longest = max(inputs, key=len) if self.stored.form.is_text else ""
        if self._finder is None or len(longest) > self._longest_tried:
            is_stored = self.stored.card.imported is None
            self._imported = imported = None if is_stored else self._checked([longest] if longest else [])
            self._finder = Finder.of(self._applied(imported), self.stored.method_settings)
            if imported and imported.was_tried_by_length:
                self._longest_tried = max(len(longest), self.test_set.longest)
        return self._finder

    def evidence(self, inputs: Any, labels: Sequence[int]) -> dict[int, Evidence]:
        """For one example."""
        finder = self.finder_for(inputs).for_evidence
        found = finder.find(inputs, [self._questions[label] for label in labels])
        return {label: evidence for label, (evidence, _) in zip(labels, found, strict=True)}

    @cached_property
    def _questions(self) -> list[Question]:
        stored = self.stored
        view = stored.card.for_evidence(stored.manifest.cards)
        advice = {} if view is None else replace(stored, card=view).advice.to_dict("index")
        methods = {label: row["recommendation"] for label, row in advice.items() if holds(row["holds_for"], True)}
        return [Question(n, stored.lines[n], methods.get(label)) for n, label in enumerate(stored.task.labels)]

    @cached_property
    def test_set(self) -> Any:
        return self.stored.form.test_set(self.stored.store, self.stored.task)

    def _applied(self, imported: Imported | None) -> Applied:
        stored, device = self.stored, "cpu" if devices.gpu_fault() else devices.GPU
        return Applied(
            card=stored.card,
            store=stored.store,
            task=stored.task,
            tokens=stored.space.notes.tokens,
            given=lambda: Shared.opened(imported and imported.for_workers),
            divide=imported and imported.divide,
            device=device,
            token_cap=stored.space.resources.token_cap if device == "cpu" else devices.gpu_token_cap(1),
            gpu_share=device != "cpu",
        )

    def _checked(self, notes: list[str]) -> Imported:
        stored, card, entry = self.stored, self.stored.card, entry_of(self.stored.card)
        known_by, test, (keys, paths) = FAMILIES[card.family].known_by, self.test_set, self._place
        try:
            model = self._tried_on(
                stored.form.beside(test, [Cohort.of_texts(stored.task, ["1"], notes)] if notes else [])
            )
        except InputError as error:
            if self._given is not None:
                raise
            if known_by == "answers" and paths.space.name == NO_SPACE.name:
                raise InputError(f"{card.encoder}: {_IN_MEMORY.format(card.trial_id)}") from None
            raise InputError(f"{error} If the model has moved, name it with --model.") from None
        if model.entry.model_id == entry.model_id and known_by != "answers":
            return model
        # An id may differ for the version of raysweep alone, and a black box's may stay as its answers change.
        if known_by == "answers" or (known_by == "files" and model.entry.revision == entry.revision):
            rows = np.arange(len(test.examples))[: None if known_by == "answers" else _EXAMPLES_TRIED]
            wanted = np.array(stored.store.table("trial", card.trial_id, "predictions")["predictions"].to_pylist())
            with refusing(card.encoder):
                read = self._applied(model).read(stored.form.inputs(test.taken(rows)))
                now, then = read.loaded.model.link(read.logits()), wanted[rows]
            if np.allclose(now, then, rtol=0, atol=_TOLERANCE) or agree(_log_odds(now), _log_odds(then), card.noise):
                return model
        raise InputError(
            f"{getattr(keys, keys.place_key)}: this is not the model that was audited as {card.encoder} "
            f"({entry.origin}, at {entry.revision[:19]}): its files or its answers differ. Name that one with --model."
        )

    @cached_property
    def _place(self) -> tuple[Any, Paths]:
        listed: Any = self.stored.keys.own_models or self.stored.space.notes.encoders
        keys = next(keys for keys in listed if keys.name == self.stored.card.encoder)
        return moved(keys, self.stored.manifest, entry_of(self.stored.card), self._out, self._given)

    @cached_property
    def _tried_on(self) -> Callable[[Any], Imported]:
        """Its files are read once."""
        stored, (keys, paths) = self.stored, self._place
        if stored.task.trains:
            encoder = open_model(keys, stored.task.form, paths)
            return lambda cohort: encoder.for_cohort(cohort, ())
        classes = getattr(stored.keys, "class_names", ()) or _classes(stored)
        task, opened = open_models(stored.keys.model_copy(update={"models": [keys], "class_names": classes}), paths)
        return lambda cohort: opened[keys.name].for_cohort(cohort, getattr(task, "class_names", ()))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-12, 1 - 1e-12))


def _as_checked(stored: StoredClassifier, imported: Imported | None) -> OpenedClassifier:
    opened = OpenedClassifier(stored, "", None)
    opened._finder = Finder.of(opened._applied(imported), stored.method_settings)
    return opened


def _classes(stored: StoredClassifier) -> list[str]:
    """A black box's, since the table that gave them is no longer there."""
    if FAMILIES[stored.card.family].known_by != "answers":
        return []
    if classes := entry_of(stored.card).facts.get("classes"):
        return classes
    return stored.task.labels if stored.task.exclusive else ["0", "1"] if len(stored.task.labels) == 1 else []


def moved(keys: Any, manifest: Manifest, entry: ImportedEntry, out: str, given: Any) -> tuple[Any, Paths]:
    """The model's keys and their folders as they were, but for what has moved."""
    places = {name: Path(place) for name, place in manifest.places.items() if place}
    data = places["data"] if "data" in places and places["data"].is_dir() else None
    paths = Paths(places.get("space", Path("the space")), data, working=places.get("working", Path()))
    paths = replace(paths, earlier=lambda: [entry])
    # What `check` was given in memory is in the results folder, which may be a copy.
    folders = {key: Path(str(getattr(keys, key, ""))).name for key in (keys.place_key, "tokenizer")}
    changes: dict[str, Any] = {
        key: str(Path(out).expanduser().absolute() / name)
        for key, name in folders.items()
        if re.fullmatch(rf"{KEPT_MODEL}(-\d+)?", name)
    }
    if given is None:
        revision = entry.revision.partition(" ")[0]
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
