"""A user's model, which is scored and audited as it is."""

import hashlib
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from raysweep._util.hashing import file_digest
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.models.pooled import custom_capabilities
from raysweep.space.load import Paths
from raysweep.space.tasks import ModelChoice
from raysweep.store.entries import CUSTOM_ATTENTION, ImportedEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.trials.base import Planned, Scores
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import placement
from raysweep.trials.imported import ImportedTrial
from raysweep.units.corpus import Corpus

_REVISION = 1


def import_custom_model(choice: ModelChoice, cohort: Cohort, paths: Paths) -> Imported:
    from raysweep.models.custom.loading import load_custom_model
    from raysweep.models.custom.protocol import ModelError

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
        raise InputError(f"{paths.space}, model {choice.model}: {error}.") from None
    revision, code = f"sha256:{file_digest(weights)}", _hash(source.code for source in shipment.sources.values())
    identity = {"model": choice.model, "weights": revision, "code": code, "linear": model.linear}
    entry = ImportedEntry(
        model_id=chained_id("own", _REVISION, None, identity),
        origin=choice.model,
        revision=revision,
        parameters=sum(value.numel() for name, value in model.module.named_parameters() if "embed" not in name),
        own=True,
        per_label=model.per_label,
        linear=model.linear,
    )
    tokeniser_id = _hash(found.tobytes() + b";" for found in tokens.values())
    return Imported(entry, shipment, lambda texts: [tokens[text] for text in texts], tokeniser_id)


def _hash(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


class CustomTrial(ImportedTrial):
    trains: ClassVar = False

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return stored.get("attention") == CUSTOM_ATTENTION

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        for task in plan.manifest.tasks.values():
            names = (name for name, model in task.imported.items() if model.own)
            yield from (cls.of(task, plan.space, name, CUSTOM_ATTENTION, 0, {}) for name in names)

    @property
    def capabilities(self) -> Capability:
        return custom_capabilities(per_label=self.imported.per_label, linear=self.imported.linear)

    def corpus(self, context: Context) -> Corpus:
        return self.pieces(context).in_model_ids()

    def load_model(self, context: Context, device: str) -> Any:
        return context.fetch(self.imported.model_id).unpack().to(device)

    def run(self, context: Context, device: str) -> Iterable[Scores]:
        started, model = time.monotonic(), self.load_model(context, device)
        logits = self.measure_logits(context, model)
        self.put_logits(context, model, logits, {"seconds": time.monotonic() - started} | placement(device))
        return ()
