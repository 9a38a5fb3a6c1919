"""A user's model, which follows the protocol `AttentionModel`."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from raysweep._util.hashing import file_digest
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.models.pooled import NO_SOFTMAX_PER_LABEL, custom_capabilities
from raysweep.space.load import Paths
from raysweep.space.models import ModelChoice
from raysweep.store.entries import ImportedEntry
from raysweep.store.ids import chained_id
from raysweep.trials.context import Context
from raysweep.trials.outputs import assumed_order
from raysweep.trials.own import Opened, OwnTrial
from raysweep.units.corpus import Corpus

_REVISION = 1


def _imported(choice: ModelChoice, paths: Paths, cohort: Cohort, names: Sequence[str]) -> Imported:
    from raysweep.models.custom.loading import load_custom_model
    from raysweep.models.custom.protocol import ModelError, checked_tokens, refusing

    weights, texts = paths.locate_config(choice.weights), cohort.texts(cohort.rows("test"))
    try:
        model, shipment, tokens = load_custom_model(
            choice.model,
            paths.space.parent,
            weights,
            texts,
            cohort.origin,
            labels=cohort.labels.shape[1],
            linear=choice.linear is not False,
        )
    except ModelError as error:
        way = " If it has classes that the table lacks, list them all as `class_names`." * (
            cohort.exclusive and "logits() must give" in str(error)
        )
        raise InputError(f"{paths.space}, model {choice.model}: {error}.{way}") from None
    if cohort.exclusive and model.per_label:
        raise InputError(f"{paths.space}, model {choice.model}: an attention for each label {NO_SOFTMAX_PER_LABEL}.")
    entry = entry_of(choice, weights, model, shipment)
    tokeniser_id = _hash(found.tobytes() + b";" for found in tokens.values())
    warnings = [assumed_order(list(cohort.labels))] * (cohort.exclusive and not names)

    def tokenise(texts: Sequence[str]) -> list[Any]:
        with refusing(f"{paths.space}, model {choice.model}"):
            return [tokens[text] if text in tokens else checked_tokens(model.module, text) for text in texts]

    return Imported(entry, shipment, tokenise, tokeniser_id, warnings=warnings)


def entry_of(choice: ModelChoice, weights: Path, model: Any, shipment: Any) -> ImportedEntry:
    revision, code = f"sha256:{file_digest(weights)}", _hash(source.code for source in shipment.sources.values())
    identity = {"model": choice.model, "weights": revision, "code": code, "linear": model.linear}
    return ImportedEntry(
        model_id=chained_id("own", _REVISION, None, identity),
        origin=choice.model,
        revision=revision,
        parameters=sum(value.numel() for name, value in model.module.named_parameters() if "embed" not in name),
        own=True,
        per_label=model.per_label,
        linear=model.linear,
    )


def _hash(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


class CustomTrial(OwnTrial):
    choice: ClassVar = ModelChoice
    family: ClassVar = ""
    reads_validation: ClassVar = False

    @classmethod
    def open(cls, choice: ModelChoice, paths: Paths) -> Opened:
        return Opened(partial(_imported, choice, paths))

    @property
    def capabilities(self) -> Capability:
        return custom_capabilities(per_label=self.imported.per_label, linear=self.imported.linear)

    def corpus(self, context: Context) -> Corpus:
        return self.pieces(context).in_model_ids()

    def load_model(self, context: Context, device: str) -> Any:
        from raysweep.models.custom.adapter import CustomModel

        entry, labels = self.imported, len(context.tasks[self.task].labels)
        module = context.fetch(entry.model_id).unpack()
        model = CustomModel(module, labels=labels, per_label=entry.per_label, linear=entry.linear).to(device)
        model.link = self.link(context)
        return model
