"""A Hugging Face sequence classifier, with its own tokeniser and head."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from raysweep._util.spelling import plain_name
from raysweep.audit.methods import METHODS
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.data.text.spelt_units import load_spelt_units, store_spelt_units
from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.space.load import Paths
from raysweep.space.models import ClassifierChoice
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.trials.base import PROCESS_BYTES, Cost, Inputs
from raysweep.trials.classifier import ERASURE_GRADIENTS, ERASURE_PASSES, samples_per_document
from raysweep.trials.context import Context, Plan
from raysweep.trials.imported import SECONDS_PER_PARAMETER
from raysweep.trials.outputs import class_outputs, label_outputs
from raysweep.trials.own import Opened, OwnTrial
from raysweep.units.corpus import Corpus

_REVISION = 1
SHORT_NOTE = 128
"""In pieces. Up to here, leaving out each word in turn adds at most about half to an audit."""
_TEXTS_MEASURED = 500
_EXPECTED = ("attention", "gradient", "attingrad", "rollout", "chefer", "lrp", "integrated", "loo")


class SequenceTrial(OwnTrial):
    choice: ClassVar = ClassifierChoice
    family: ClassVar = "classifier"

    @classmethod
    def open(cls, choice: ClassifierChoice, paths: Paths, class_names: Sequence[str]) -> Opened:
        from raysweep.models.pretrained.hub import locate
        from raysweep.models.sequence.loading import open_classifier

        name, origin = choice.classifier, paths.about(f"classifier {choice.classifier}")
        folder, revision = tokeniser = locate(name, choice.revision, paths.config_places(name), origin)
        if other := choice.tokenizer:
            tokeniser = locate(other, None, paths.config_places(other), f"{origin}, tokenizer {other}", weights=False)
        options = choice.model_dump(include={"max_length", "long_notes", "lowercase"})
        opened = open_classifier(folder, origin, tokeniser_folder=tokeniser[0], **options)
        if len({*map(plain_name, opened.names)}) < len(opened.names):
            raise InputError(f"{origin}: its id2label gives two outputs one name. Mend that in config.json.")
        names, framing, model = class_names or opened.names, opened.framing, opened.network.model

        def for_cohort(cohort: Cohort) -> Imported:
            warnings = list(opened.warnings)
            match = partial(class_outputs, wanted=names) if opened.exclusive else label_outputs
            outputs = match(opened.names, cohort=cohort, origin=origin, warnings=warnings)
            reading = {"tokeniser": tokeniser[1], "recased": opened.tokeniser.recased} | vars(framing)
            rows = cohort.rows("test")[:: -(-len(cohort.rows("test")) // _TEXTS_MEASURED)]
            lengths = np.array([len(one[framing.seen]) + 1 for one in opened.tokeniser.pieces(cohort.texts(rows))])
            entry = ImportedEntry(
                model_id=chained_id(cls.family, _REVISION, revision, reading | {"outputs": outputs.tolist()}),
                origin=folder.name if revision.startswith("sha256:") else name,
                revision=revision,
                parameters=model.num_parameters(exclude_embeddings=True),
                window=framing.max_length,
                own=True,
                linear=False,
                family=cls.family,
                capabilities=[str(one.name) for one in opened.capabilities],
                facts={
                    "architecture": type(model).__name__,
                    "positive": names[1] if opened.exclusive and not cohort.exclusive else None,
                    "long_notes": framing.long_notes,
                    "keeps_end": framing.keeps_end,
                    "pieces": float(lengths.mean()),
                    # A long note costs more than its share, so it weighs more.
                    "typical_pieces": float(np.average(lengths, weights=lengths)),
                },
            )
            return Imported(
                entry,
                opened.model(outputs, exclusive=cohort.exclusive),
                opened.tokeniser.pieces,
                chained_id("spelt", _REVISION, None, reading),
                seen=framing.seen,
                store_units=store_spelt_units,
                warnings=warnings,
            )

        return Opened(for_cohort, names if opened.exclusive else ())

    @property
    def capabilities(self) -> Capability:
        return Capability(sum(Capability[name].value for name in self.imported.capabilities))

    @property
    def has_short_notes(self) -> bool:
        return self.imported.facts["typical_pieces"] <= SHORT_NOTE

    @property
    def documents_per_shard(self) -> int:
        return self.shard_size if self.has_short_notes else self.shard_size // 4

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        return super().audit(task, space).by_default(slow_leave_one_out=self.has_short_notes)

    def methods_not_asked(self) -> dict[str, str]:
        lacking = f"This method is not available for {self.imported.facts['architecture']}."
        found = {name: lacking for name in _EXPECTED if METHODS[name].needs not in self.capabilities}
        if not self.analyses["erasure"].settings["slow_leave_one_out"]:
            found["loo"] = "It takes a pass for each word. To run it, set audit.slow_leave_one_out to true."
        return found

    def method_sentence(self) -> str:
        model, facts = self.imported, self.imported.facts
        reading = {
            "cut": f"each note's {'last' if facts['keeps_end'] else 'first'} {model.window:,} tokens",
            "mean": f"windows of {model.window:,} tokens, with their logits averaged",
            "max": f"windows of {model.window:,} tokens, with the greatest of their logits taken",
        }[facts["long_notes"]]
        attention = "; its attention was the last layer's, from the classified position, averaged over heads"
        return (
            f"{self.encoder} was a {facts['architecture']} (revision {model.revision}) that read {reading}. Each "
            f"word's pieces were summed{attention * (Capability.EXPOSE_ATTENTION in self.capabilities)}."
        )

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        pieces = self.imported.pieces_id
        return super().inputs(plan, store) | {pieces: partial(load_spelt_units, store, pieces)}

    def corpus(self, context: Context) -> Corpus:
        return context.fetch(self.imported.pieces_id)[0]

    def load_model(self, context: Context, device: str) -> Any:
        return context.fetch(self.imported.model_id).reading(context.fetch(self.imported.pieces_id)[1], device)

    def cost(self, plan: Plan) -> Cost:
        task, facts = plan.manifest.tasks[self.task], self.imported.facts
        audit, one_pass = self.audit(task, plan.space), SECONDS_PER_PARAMETER * self.imported.parameters
        one_pass *= facts["pieces"] * task.test_documents
        passes = 2 * (2 * audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES
        passes += audit.slow_leave_one_out * facts["typical_pieces"]
        sampled = samples_per_document(task, audit) * ("erasure" in self.analyses)
        return Cost(one_pass, one_pass * (1 + sampled * passes), 3 * PROCESS_BYTES + 16 * self.imported.parameters, 0)
