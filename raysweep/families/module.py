"""A user's torch model with attention: of notes, by the protocol `AttentionModel`, or of series, by `SeriesModel`."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from raysweep._util.ids import chained_id, file_digest
from raysweep.arrays.corpus import TRANSFORMER_MEMORY, Corpus
from raysweep.arrays.grid import Grid
from raysweep.cards.card import Card, Traits
from raysweep.data.series import SeriesCohort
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

if TYPE_CHECKING:
    from raysweep.models.custom.adapter import CustomModel
    from raysweep.models.custom.shipped_code import Shipment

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
        return Opened(partial(_of_notes, keys, paths))

    def describe(self, card: Card) -> Traits:
        return Traits(capabilities=_capabilities(card), is_heavy=True, reads_validation=False, shard_size=32)

    def corpus(self, card: Card, env: Env) -> Corpus:
        return env.corpus.in_model_ids()

    def token_cap(self, card: Card, env: Env) -> int:
        return max(1, env.token_cap // TRANSFORMER_MEMORY)

    def load(self, card: Card, env: Env) -> Model:
        return _loaded(card, env)


class SeriesModule(Family):
    form, keys = "series", ModuleKeys

    def open(self, keys: ModuleKeys, paths: Paths) -> Opened:
        return Opened(partial(_of_series, keys, paths))

    def describe(self, card: Card) -> Traits:
        capabilities = Capability.SCORE if card.is_view else _capabilities(card)
        return Traits(
            capabilities=capabilities, is_judged=not card.is_view, also_by=VIEWS, audit_defaults=EVERY_DELETION
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_series(card, work, 1e-5)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.custom.adapter import ByOtherUnits

        if card.is_view:
            return ByOtherUnits(_module(env).to(env.device), env.corpus, len(env.task.labels))
        return _loaded(card, env, env.corpus)


@dataclass
class _Tokeniser:
    shipment: "Shipment"
    origin: str
    module: Any = None
    known: dict[str, np.ndarray] = field(default_factory=dict)

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        from raysweep.models.custom.protocol import checked_tokens, refusing

        self.module = self.shipment.unpack() if self.module is None else self.module
        with refusing(self.origin):
            return [self.known[text] if text in self.known else checked_tokens(self.module, text) for text in texts]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker can build the user's module only from its shipment."""
        return type(self), (self.shipment, self.origin)


def _of_notes(keys: ModuleKeys, paths: Paths, cohort: Cohort, names: Sequence[str]) -> Imported:
    from raysweep.models.custom.adapter import CustomModel
    from raysweep.models.custom.loading import load_module
    from raysweep.models.custom.protocol import METHODS, ModelError, checked_tokens

    weights, origin = paths.locate_config(keys.weights), f"{paths.space}, model {keys.model}"
    test_texts, tokens = cohort.texts(cohort.rows("test")), {}

    def tried(module: Any) -> CustomModel:
        for number, text in enumerate(test_texts, start=1):
            try:
                tokens[text] = checked_tokens(module, text)
            except ModelError as error:
                raise ModelError(f"on test document {number:,} of {cohort.origin}, {error}") from None
        return CustomModel.probed(module, [each[:, 0] for each in tokens.values()], cohort.labels.shape[1])

    try:
        model, shipment = load_module(keys.model, paths.space.parent, weights, METHODS, tried)
    except ModelError as error:
        may_lack_classes = cohort.exclusive and error.method == "logits"
        way = " If it has classes that the table lacks, list them all as `class_names`." if may_lack_classes else ""
        raise InputError(f"{origin}: {error}.{way}") from None
    if cohort.exclusive and model.per_label:
        raise InputError(f"{origin}: an attention for each label {NO_SOFTMAX_PER_LABEL}.")

    return replace(
        _imported(keys, weights, model, shipment, "tokens"),
        divide=_Tokeniser(shipment, origin, model.module, tokens),
        divider_id=_hash(each.tobytes() + b";" for each in tokens.values()),
        warnings=[assumed_order(list(cohort.labels))] if cohort.exclusive and not names else [],
    )


def _of_series(keys: ModuleKeys, paths: Paths, cohort: SeriesCohort, _: Sequence[str]) -> Imported:
    from raysweep.models.custom.adapter import CustomModel
    from raysweep.models.custom.loading import load_module
    from raysweep.models.custom.protocol import SERIES_METHODS, refusing

    weights, grid = paths.locate_config(keys.weights), cohort.grid
    examples = [*map(grid.document, grid.rows("test")[:_EXAMPLES_TRIED])]
    tried = partial(CustomModel.probed, documents=examples, labels=cohort.labels.shape[1], grid=grid)
    with refusing(f"{paths.space}, model {keys.model}"):
        model, shipment = load_module(keys.model, paths.space.parent, weights, SERIES_METHODS, tried)
    return _imported(keys, weights, model, shipment, "hours")


def _imported(keys: ModuleKeys, weights: Path, model: "CustomModel", shipment: "Shipment", units: str) -> Imported:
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


def _capabilities(card: Card) -> Capability:
    facts = entry_of(card).facts
    return custom_capabilities(per_label=facts["per_label"], linear=facts["linear"])


def _module(env: Env) -> Any:
    return env.once(lambda: env.given().unpack())


def _loaded(card: Card, env: Env, grid: Grid | None = None) -> Model:
    from raysweep.models.custom.adapter import CustomModel

    module, labels, facts = _module(env), len(env.task.labels), entry_of(card).facts
    model = CustomModel(module, labels=labels, per_label=facts["per_label"], linear=facts["linear"], grid=grid)
    model.link = env.link
    return model.to(env.device)


def _hash(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()
