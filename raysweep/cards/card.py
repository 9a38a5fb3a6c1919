"""One checkpoint, on one task, in one kind of unit. Whatever is above the families knows a model by this alone."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from raysweep._util.ids import chained_id
from raysweep.audit.methods import METHODS
from raysweep.cards import risks
from raysweep.cards.documents import DocumentTables
from raysweep.literature import Reference
from raysweep.models.capabilities import Capability
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import AnalysisEntry, ImportedEntry, TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.units import FORMS, UNITS
from raysweep.units.base import Spread, Units


class Traits(BaseModel):
    """What a family says of one of its models. It is said anew when a manifest is read, and is never stored."""

    capabilities: Capability = Capability.SCORE
    name: str = ""
    """In a trial's title, if that is not its `encoder`."""
    is_judged: bool = True
    """If not, it gets a leaderboard and no verdict."""
    is_reference: bool = False
    """The simple model that the task's others are compared with. It is fitted first, on a CPU."""
    can_be_challenged: bool = False
    also_by: tuple[str, ...] = ()
    """The other units in which it is audited."""
    is_heavy: bool = False
    """Whether even the lightest analysis is worth a GPU."""
    has_costly_gradients: bool = False
    reads_validation: bool = True
    shard_size: int = 256
    audit_defaults: dict[str, Any] = {}
    compared_sample: int | None = None
    """Its default `sample`, if its task has another model of its family."""
    expected_methods: tuple[str, ...] = ()
    """Those that a reader would look for on its leaderboard."""
    architecture: str = ""
    sentence: str = ""
    """What a paper must say of it."""
    reference: Reference | None = None
    window_unit: str = "tokens"
    cut_advice: str = ""
    """What follows the warning that it did not read every word."""
    gap: float | None = None
    """The most by which the audited probabilities differed from its own."""
    prompt: str = ""
    without_prompt: str = ""
    """The same for models that differ in their `prompt` alone."""


class Card(Traits):
    trial_id: str
    config_id: str
    task: str
    family: str
    encoder: str
    attention: str
    by: str
    """Its units' name."""
    seed: int
    settings: dict[str, Any]
    imported: ImportedEntry | None = None
    analyses: dict[str, AnalysisEntry] = {}
    source_id: str | None = None
    """The trial whose model it audits, in other units or on an external table."""
    internal: tuple[str, str] | None = None
    """On an external table, the `trial_id` and `config_id` that its rows have."""
    members: list[str] = []
    """Each fold's trial, if it stands for a cross-validation."""

    @model_serializer(mode="wrap")
    def _without_traits(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name not in Traits.model_fields}

    @property
    def units(self) -> Units:
        return UNITS[self.by]

    @property
    def trains(self) -> bool:
        return Capability.RETRAIN in self.capabilities

    @property
    def is_seeded(self) -> bool:
        return self.trains and not self.is_reference

    @property
    def per_label(self) -> bool:
        return Capability.ATTEND_PER_LABEL in self.capabilities

    @property
    def is_view(self) -> bool:
        """Whether it audits another card's model, in other units."""
        return bool(self.units.view)

    @property
    def window(self) -> int | None:
        """The most tokens that it reads."""
        return self.imported.window if self.imported else None

    @property
    def noise(self) -> float:
        """The SD of its log odds for one example."""
        return self.imported.facts.get("noise", 0) if self.imported else 0

    @property
    def weights_id(self) -> str:
        return self.source_id or self.trial_id

    @property
    def attention_column(self) -> str:
        """The tables tell a model's views apart by this."""
        return f"{self.attention} {self.units.view}".strip()

    @property
    def model_name(self) -> str:
        return ", ".join(filter(None, [self.name or self.encoder, self.units.view]))

    @property
    def title(self) -> str:
        return f"{self.task}: {self.model_name}" + (f", seed {self.seed}" if self.is_seeded else "")

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        audit = space.audit.for_task(exclusive=task.exclusive)
        if task.fold is not None:  # the folds share one sample
            audit = audit.model_copy(update={"sample": max(2, -(-audit.sample // task.folds))})
        is_compared = self.compared_sample and sum(one.family == self.family for one in task.imported.values()) > 1
        return audit.by_default(**self.audit_defaults | ({"sample": self.compared_sample} if is_compared else {}))

    def for_evidence(self, cards: Iterable["Card"]) -> "Card | None":
        """Itself, or its view in the units that evidence is given in, if `cards` have that."""
        if not (by := self.units.evidence_by):
            return self
        return next(
            (card for card in cards if (card.source_id, card.by, card.internal) == (self.trial_id, by, None)), None
        )

    def methods_not_asked(self) -> dict[str, str]:
        """Why its leaderboard lacks each method that a reader would look for there."""
        lacking = (name for name in self.expected_methods if METHODS[name].needs not in self.capabilities)
        reasons = dict.fromkeys(lacking, f"This method is not available for {self.architecture}.")
        if "loo" in self.expected_methods and not self.analyses["drops"].settings["slow_leave_one_out"]:
            reasons["loo"] = "It takes a pass for each word. To run it, set audit.slow_leave_one_out to true."
        return reasons

    def who(self, task: TaskEntry) -> dict[str, Any]:
        """Its identity columns, which name the space's own task and a configuration that its folds share."""
        trial_id, config_id = self.internal or (self.trial_id, self.config_id)
        if task.folds_id and not self.internal:
            encoder = self.imported.model_id if self.imported else self.encoder
            model = self.settings | {"encoder": encoder, "attention": self.attention_column}
            config_id = chained_id("folds", 1, task.folds_id, model)
        return {
            "trial_id": trial_id,
            "config_id": config_id,
            "task": task.parent or task.name,
            "encoder": self.encoder,
            "attention": self.attention_column,
            "seed": self.seed,
            "synthetic": task.synthetic,
            "fold": task.fold,
            "table": task.table,
        }

    def is_done(self, store: Store | None) -> bool:
        return store is not None and store.has("trial", self.trial_id)

    def is_complete(self, store: Store) -> bool:
        return self.is_done(store) and not self.missing_shards(store)

    def record(self, store: Store) -> dict[str, Any]:
        return store.record("trial", self.trial_id)

    def missing_shards(self, store: Store) -> dict[range, dict[str, str]]:
        """For each run of test documents, the part id of each analysis that has not yet covered it."""
        missing: dict[range, dict[str, str]] = {}
        shards = {
            (name, part): span for name, analysis in self.analyses.items() for part, span in analysis.shards().items()
        }
        present = store.present(shards)
        for name, part in (shard for shard in shards if shard not in present):
            missing.setdefault(shards[name, part], {})[name] = part
        return missing

    def is_tested_by_subgroup(self, store: Store, task: TaskEntry) -> bool:
        """Uniform attention is trained only to be compared with, and nothing is advised by an external table."""
        has_subgroups = "subgroups" in store.record("annotations", task.annotations_id)["tables"]
        return has_subgroups and not task.table and self.attention != "uniform"

    def units_part(self, task: TaskEntry) -> tuple[str, str]:
        return self.units.part(task, self.imported)

    def spread(self, store: Store, task: TaskEntry) -> Spread:
        return self.units.spread(store, task, self.imported)

    def unknown_share(self, store: Store, task: TaskEntry) -> float | None:
        """None if it has a vocabulary of its own."""
        return FORMS[task.form].unknown_share(store, task) if self.units_part(task)[1] == task.inputs_id else None

    def documents(self, store: Store, manifest: Manifest) -> DocumentTables:
        task = manifest.task(self.task)
        unfinished = {name for parts in self.missing_shards(store).values() for name in parts}
        finished = {name: analysis for name, analysis in self.analyses.items() if name not in unfinished}
        columns = cache(partial(risks.risk_columns, self, store, manifest))
        return DocumentTables(
            store, task, self.trial_id, self.who(task), finished, self.units_part(task), columns, manifest.format
        )


def by_config(cards: Iterable[Card]) -> list[list[Card]]:
    """The cards of each configuration, by rising seed."""
    configs: dict[str, list[Card]] = {}
    for card in cards:
        configs.setdefault(card.config_id, []).append(card)
    return [sorted(seeds, key=lambda card: card.seed) for seeds in configs.values()]
