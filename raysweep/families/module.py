"""A user's torch model of notes, which follows the protocol `AttentionModel`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from raysweep._util.hashing import file_digest
from raysweep.arrays.corpus import TRANSFORMER_MEMORY, Corpus
from raysweep.cards.card import Card, Traits
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.families.base import Env, Family, Opened, entry_of
from raysweep.families.outputs import assumed_order
from raysweep.models.capabilities import Capability, Model
from raysweep.models.pooled import NO_SOFTMAX_PER_LABEL, custom_capabilities
from raysweep.space.load import Paths
from raysweep.space.models import ImportPath, OwnModel
from raysweep.store.entries import ImportedEntry
from raysweep.store.ids import chained_id
from raysweep.units.base import Imported

_REVISION = 1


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
