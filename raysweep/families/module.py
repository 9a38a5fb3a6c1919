"""A user's torch model with attention: of notes, by the protocol `AttentionModel`, or of series, by `SeriesModel`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from raysweep._util.ids import chained_id, file_digest
from raysweep.arrays.corpus import TRANSFORMER_MEMORY, Corpus
from raysweep.cards.card import Card, Traits
from raysweep.data.labelled_series import SeriesCohort
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.families.base import Env, Family, Opened, entry_of
from raysweep.families.costs import Cost, Workload, cost_of_series
from raysweep.families.outputs import assumed_order
from raysweep.families.series import EVERY_DELETION, VIEWS
from raysweep.models.capabilities import Capability, Model
from raysweep.models.pooled import NO_SOFTMAX_PER_LABEL, custom_capabilities
from raysweep.space.load import Paths
from raysweep.space.models import ImportPath, OwnModel
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported

_REVISION = 1
_EXAMPLES_TRIED = 100


class ModuleKeys(OwnModel):
    named_by, located_by = "model", "weights"
    model: ImportPath
    weights: str
    linear: bool | None = None


class Module(Family):
    keys = ModuleKeys

    def open(self, keys: ModuleKeys, paths: Paths) -> Opened:
        return Opened(partial(_imported, keys, paths))

    def describe(self, card: Card) -> Traits:
        return Traits(capabilities=capabilities_of_module(card), is_heavy=True, reads_validation=False, shard_size=32)

    def corpus(self, card: Card, env: Env) -> Corpus:
        return env.corpus.in_model_ids()

    def token_cap(self, card: Card, env: Env) -> int:
        return max(1, env.token_cap // TRANSFORMER_MEMORY)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.custom.adapter import CustomModel

        facts, labels = entry_of(card).facts, len(env.task.labels)
        model = CustomModel(env.given().unpack(), labels=labels, per_label=facts["per_label"], linear=facts["linear"])
        model.link = env.link
        return model.to(env.device)


def capabilities_of_module(card: Card) -> Capability:
    facts = entry_of(card).facts
    return custom_capabilities(per_label=facts["per_label"], linear=facts["linear"])


def imported_module(keys: ModuleKeys, weights: Path, model: Any, shipment: Any, units: str) -> Imported:
    revision, code = f"sha256:{file_digest(weights)}", _hash(source.code for source in shipment.sources.values())
    linear = model.linear and keys.linear is not False
    entry = ImportedEntry(
        model_id=chained_id(
            "own", _REVISION, None, {"model": keys.model, "weights": revision, "code": code, "linear": linear}
        ),
        origin=keys.model,
        revision=revision,
        units=units,
        parameters=sum(value.numel() for name, value in model.module.named_parameters() if "embed" not in name),
        facts={"per_label": model.per_label, "linear": linear},
    )
    attention = "an attention for each label" if model.per_label else "one attention"
    head = "is linear in it, so the adversary is exact" if linear else "is not taken as linear, so it gets the search"
    return Imported(entry, shipment, about=f"has {attention}; its head {head}")


def _imported(keys: ModuleKeys, paths: Paths, cohort: Cohort, names: Sequence[str]) -> Imported:
    from raysweep.models.custom.loading import load_custom_model
    from raysweep.models.custom.protocol import ModelError, checked_tokens, refusing

    weights, origin = paths.locate_config(keys.weights), f"{paths.space}, model {keys.model}"
    texts, labels = cohort.texts(cohort.rows("test")), cohort.labels.shape[1]
    try:
        model, shipment, tokens = load_custom_model(
            keys.model, paths.space.parent, weights, texts, cohort.origin, labels
        )
    except ModelError as error:
        may_lack_classes = cohort.exclusive and error.method == "logits"
        way = " If it has classes that the table lacks, list them all as `class_names`." if may_lack_classes else ""
        raise InputError(f"{origin}: {error}.{way}") from None
    if cohort.exclusive and model.per_label:
        raise InputError(f"{origin}: an attention for each label {NO_SOFTMAX_PER_LABEL}.")

    def tokenise(texts: Sequence[str]) -> list[Any]:
        with refusing(origin):
            return [tokens[text] if text in tokens else checked_tokens(model.module, text) for text in texts]

    return replace(
        imported_module(keys, weights, model, shipment, "tokens"),
        divide=tokenise,
        divider_id=_hash(each.tobytes() + b";" for each in tokens.values()),
        warnings=[assumed_order(list(cohort.labels))] if cohort.exclusive and not names else [],
    )


def _hash(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


class SeriesModule(Family):
    form, keys = "series", ModuleKeys

    def open(self, keys: ModuleKeys, paths: Paths) -> Opened:
        from raysweep.models.custom.loading import load_module
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.hourly.own import METHODS, FromUnits, OwnByHours

        def for_cohort(cohort: SeriesCohort, _: Sequence[str]) -> Imported:
            weights, grid = paths.locate_config(keys.weights), cohort.grid
            tried = [*map(grid.document, grid.rows("test")[:_EXAMPLES_TRIED])]
            with refusing(f"{paths.space}, model {keys.model}"):
                model, shipment = load_module(
                    keys.model,
                    paths.space.parent,
                    weights,
                    METHODS,
                    lambda module: OwnByHours.probed(FromUnits(module, grid), tried, cohort.labels.shape[1]),
                )
            return imported_module(keys, weights, model, shipment, "hours")

        return Opened(for_cohort)

    def describe(self, card: Card) -> Traits:
        capabilities = Capability.SCORE if card.is_view else capabilities_of_module(card)
        return Traits(
            capabilities=capabilities, is_judged=not card.is_view, also_by=VIEWS, audit_defaults=EVERY_DELETION
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_series(card, work, 1e-5)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.hourly.own import FromUnits, OwnByHours, OwnByOtherUnits

        module, labels = FromUnits(env.given().unpack(), env.corpus).to(env.device), len(env.task.labels)
        if card.is_view:
            return OwnByOtherUnits(module, labels)
        facts = entry_of(card).facts
        return OwnByHours(module, labels=labels, per_label=facts["per_label"], linear=facts["linear"])
