"""A stored classifier, found by the start of its id."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import pandas as pd

from raysweep.audit.calibration import Lines
from raysweep.cards.card import Card
from raysweep.cards.risks import for_new_patients
from raysweep.errors import InputError
from raysweep.jobs import load_manifest
from raysweep.results.frames import Results
from raysweep.results.recommendations import recommendations
from raysweep.space.load import validated
from raysweep.space.schema import EncoderChoice, Space
from raysweep.store import migrate
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest, sweep_ids
from raysweep.store.parts import Store
from raysweep.units import FORMS
from raysweep.units.base import Form
from raysweep.verdict.terms import NOTHING

_MOST_NAMED = 5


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
                "that is done. An autoencoder's is for `raysweep embed`, and one of generated text for `raysweep.load`."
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

    @property
    def form(self) -> Form:
        return FORMS[self.task.form]

    @cached_property
    def method_settings(self) -> dict[str, Any]:
        audited = self.card.analyses["erasure"].settings if "erasure" in self.card.analyses else {}
        return self.space.audit.model_dump() | audited | {"slow_leave_one_out": True}

    def labels_asked(self, label: str | None) -> dict[int, str]:
        """By number: that one, or all."""
        if label is not None and label not in self.task.labels:
            raise InputError(f"--label {label}: the labels are {', '.join(self.task.labels)}.")
        return {number: name for number, name in enumerate(self.task.labels) if label in (None, name)}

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
