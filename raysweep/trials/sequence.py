"""A Hugging Face sequence classifier, with its own tokeniser and head."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from raysweep._util.spelling import plain_name
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.data.text.spelt_units import by_pieces, store_spelt_units
from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.space.load import Paths
from raysweep.space.models import ClassifierChoice
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.trials.base import PROCESS_BYTES, Cost
from raysweep.trials.classifier import ERASURE_GRADIENTS, ERASURE_PASSES, samples_per_document
from raysweep.trials.context import Plan
from raysweep.trials.imported import SECONDS_PER_PARAMETER, shown_name
from raysweep.trials.outputs import class_outputs, label_outputs
from raysweep.trials.own import Opened
from raysweep.trials.spelt import SpeltTrial, located, route_facts, route_warnings, some_test_texts

_REVISION = 1
SHORT_NOTE = 128
"""In pieces. Up to here, leaving out each word in turn adds at most about half to an audit."""


class SequenceTrial(SpeltTrial):
    choice: ClassVar = ClassifierChoice
    family: ClassVar = "classifier"
    expected_methods: ClassVar = ("attention", "gradient", "attingrad", "rollout", "chefer", "lrp", "integrated")

    @classmethod
    def open(cls, choice: ClassifierChoice, paths: Paths) -> Opened:
        from raysweep.models.sequence.loading import open_classifier

        name, origin = choice.classifier, paths.about(f"classifier {choice.classifier}")
        saved, revision, tokeniser = located(name, choice, paths, origin)
        keys = {"max_length", "long_notes", "stride", "lowercase", "function_to_apply", "dtype"}
        opened = open_classifier(saved, origin, **choice.model_dump(include=keys))
        if len({*map(plain_name, opened.names)}) < len(opened.names):
            raise InputError(f"{origin}: its id2label gives two outputs one name. Mend that in config.json.")
        framing, model = opened.framing, opened.reference

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            notes, warnings = cohort.telling_notes(), list(opened.warnings)
            outputs = _outputs(opened, names, cohort, origin, warnings)
            route = opened.route_for(notes)
            gap = paths.loaded and opened.gap_from(paths.loaded, route, notes, _pipeline_settings(choice), outputs)
            reading = {"tokeniser": tokeniser, "recased": opened.tokeniser.recased} | vars(framing)
            if not framing.stride and not (framing.keeps_end and framing.long_notes != "cut"):
                del reading["stride"]
            identity = reading | {"outputs": outputs.tolist()} | _unusual(opened, route)
            lengths = np.array([len(one[framing.seen]) + 1 for one in opened.tokeniser.pieces(some_test_texts(cohort))])
            entry = ImportedEntry(
                model_id=chained_id(cls.family, _REVISION, revision, identity),
                origin=shown_name(name, saved.adapter or saved.weights, revision),
                revision=revision,
                parameters=model.num_parameters(exclude_embeddings=True),
                window=framing.max_length,
                own=True,
                linear=False,
                family=cls.family,
                capabilities=[str(one.name) for one in route.capabilities],
                facts=route_facts(route, opened, gap or 0)
                | {
                    "positive": names[1] if len(names) == 2 and not cohort.exclusive else None,
                    "stride": framing.stride,
                    "long_notes": framing.long_notes,
                    "keeps_end": framing.keeps_end,
                    "pieces": float(lengths.mean()),
                    # A long note costs more than its share, so it weighs more.
                    "typical_pieces": float(np.average(lengths, weights=lengths)),
                },
            )
            units_id, divide = (
                chained_id("spelt", _REVISION, None, reading),
                by_pieces(opened.tokeniser.pieces, framing.seen),
            )
            shipped = opened.model(route, outputs, exclusive=cohort.exclusive)
            warnings += route_warnings(route)
            return Imported(entry, shipped, None, units_id, partial(store_spelt_units, divide), warnings)

        # Under a sigmoid, one column of two classes is the second output's.
        is_a_pair = len(opened.names) == 2 and choice.function_to_apply == "sigmoid"
        return Opened(for_cohort, opened.names if opened.exclusive or is_a_pair else (), may_be_labels=is_a_pair)

    @property
    def has_short_notes(self) -> bool:
        return self.imported.facts["typical_pieces"] <= SHORT_NOTE

    @property
    def documents_per_shard(self) -> int:
        return self.shard_size if self.has_short_notes else self.shard_size // 4

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        return super().audit(task, space).by_default(slow_leave_one_out=self.has_short_notes)

    def methods_not_asked(self) -> dict[str, str]:
        found = super().methods_not_asked()
        if not self.analyses["erasure"].settings["slow_leave_one_out"]:
            found["loo"] = "It takes a pass for each word. To run it, set audit.slow_leave_one_out to true."
        return found

    def method_sentence(self) -> str:
        model, facts = self.imported, self.imported.facts
        reading = {
            "cut": f"each note's {'last' if facts['keeps_end'] else 'first'} {model.window:,} tokens",
            "mean": f"windows of {model.window:,} tokens, with their logits averaged by length",
            "max": f"windows of {model.window:,} tokens, with the greatest of their logits taken",
        }[facts["long_notes"]]
        reading += f", overlapping by {facts['stride']:,}" if facts.get("stride") else ""
        attention = "; its attention was the last layer's, from the classified position, averaged over heads"
        return (
            f"{self.encoder} was a {facts['architecture']} (revision {model.revision}) that read {reading}. Each "
            f"word's pieces were summed{attention * (Capability.EXPOSE_ATTENTION in self.capabilities)}."
        ) + self.agreement_sentence()

    def cut_advice(self) -> str:
        return "To read whole notes in windows, set `long_notes` to mean or max."

    def cost(self, plan: Plan) -> Cost:
        task, facts = plan.manifest.task(self.task), self.imported.facts
        audit, one_pass = self.audit(task, plan.space), SECONDS_PER_PARAMETER * self.imported.parameters
        one_pass *= facts["pieces"] * task.test_documents
        passes = 2 * (2 * audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES
        passes += audit.slow_leave_one_out * facts["typical_pieces"]
        sampled = samples_per_document(task, audit) * ("erasure" in self.analyses)
        return Cost(one_pass, one_pass * (1 + sampled * passes), 3 * PROCESS_BYTES + 16 * self.imported.parameters, 0)


def _outputs(opened: Any, names: Sequence[str], cohort: Cohort, origin: str, warnings: list[str]) -> np.ndarray:
    if opened.exclusive or len(opened.names) == len(names) == 2:
        outputs = class_outputs(opened.names, names, cohort, origin, warnings)
        return outputs if opened.exclusive else outputs.clip(min=0)
    return label_outputs(opened.names, cohort, origin, warnings)


def _pipeline_settings(choice: ClassifierChoice) -> dict[str, Any] | None:
    """None where the user has asked for what no pipeline does."""
    if choice.lowercase is not None:
        return None
    settings: dict[str, Any] = {"function_to_apply": choice.function_to_apply} if choice.function_to_apply else {}
    return settings | ({"truncation": True, "max_length": choice.max_length} if choice.max_length else {})


def _unusual(opened: Any, route: Any) -> dict[str, Any]:
    """What else decides its results. Each is left out of an id while it is as usual."""
    network, closing = route.runner, opened.framing.closing
    found = {
        "dtype": opened.precision.name == "bfloat16" and "bfloat16",
        "route": type(network).__name__ == "Fresh" and "fresh",
        "lost": sorted(str(capability.name) for capability in route.lost),
        "reads_before_padding": network.readout == "last" and closing[-1:] == (network.model.config.pad_token_id,),
    }
    return {key: value for key, value in found.items() if value}
