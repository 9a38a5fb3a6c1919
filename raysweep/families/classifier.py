"""A Hugging Face sequence classifier, with its own tokeniser and head."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from raysweep._util.ids import chained_id
from raysweep._util.wording import plain_name
from raysweep.cards.card import Card, Traits
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.families import hugging_face
from raysweep.families.base import Env, Family, Opened, Shared, capabilities_of, entry_of, names_of
from raysweep.families.costs import (
    COSTLY_SAMPLE,
    ERASURE_GRADIENTS,
    ERASURE_PASSES,
    PROCESS_BYTES,
    SECONDS_PER_PARAMETER,
    Cost,
    Workload,
)
from raysweep.families.outputs import class_outputs, label_outputs, summary_of
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability, Model
from raysweep.space.load import Paths
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported
from raysweep.units.pieces import by_pieces

_REVISION, _TEXTS_MEASURED = 1, 500
_SHORT_NOTE = 128
"""In pieces. Up to here, leaving out each word in turn adds at most about half to an audit."""


class ClassifierKeys(hugging_face.FromTransformers):
    named_by = "classifier"
    classifier: str
    long_notes: Literal["cut", "mean", "max"] = "cut"
    stride: NonNegativeInt = 0
    lowercase: bool | None = None
    function_to_apply: Literal["sigmoid", "softmax"] | None = None

    @model_validator(mode="after")
    def _a_stride_has_windows(self) -> Self:
        if self.stride and self.long_notes == "cut":
            raise ValueError("`stride` is the overlap of windows, so it needs `long_notes: mean` or `max`")
        return self


class Classifier(Family):
    keys, known_by = ClassifierKeys, "files"

    def open(self, keys: ClassifierKeys, paths: Paths) -> Opened:
        from raysweep.models.sequence.loading import open_classifier

        name, origin = keys.classifier, paths.about(f"classifier {keys.classifier}")
        saved, revision, tokeniser = hugging_face.located(name, keys, paths, origin)
        options = {"max_length", "long_notes", "stride", "lowercase", "function_to_apply", "dtype"}
        opened = open_classifier(saved, origin, **keys.model_dump(include=options))
        if len({*map(plain_name, opened.names)}) < len(opened.names):
            raise InputError(f"{origin}: its id2label gives two outputs one name. Mend that in config.json.")
        framing = opened.framing
        reading = {"tokeniser": tokeniser, "recased": opened.tokeniser.recased} | vars(framing)
        if not framing.stride and not (framing.keeps_end and framing.long_notes != "cut"):
            del reading["stride"]

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            notes, warnings = cohort.telling_notes(), list(opened.warnings)
            outputs = _outputs(opened, names, cohort, origin, warnings)
            route = opened.route_for(notes)
            gap = opened.gap_from(paths.loaded, route, notes, outputs) if paths.loaded else 0
            identity = reading | {"outputs": outputs.tolist()} | _unusual(opened, route)
            measured = opened.tokeniser.pieces(cohort.some_test_texts(_TEXTS_MEASURED))
            lengths = np.array([len(pieces[framing.seen]) + 1 for pieces in measured])
            entry = ImportedEntry(
                model_id=chained_id("classifier", _REVISION, revision, identity),
                origin=hugging_face.shown_name(name, saved.adapter or saved.weights, revision),
                revision=revision,
                units="words of pieces",
                capabilities=names_of(route.capabilities),
                parameters=opened.reference.num_parameters(exclude_embeddings=True),
                window=framing.max_length,
                facts=hugging_face.route_facts(route, opened, gap)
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
            return Imported(
                entry,
                Shared(opened.model(route, outputs, exclusive=cohort.exclusive)),
                divide=by_pieces(opened.tokeniser.pieces, framing.seen),
                divider_id=chained_id("spelt", _REVISION, None, reading),
                warnings=warnings + hugging_face.route_warnings(route),
                about=summary_of(entry),
                was_tried_by_length=True,
            )

        # Under a sigmoid, one column of two classes is the second output's.
        is_a_pair = len(opened.names) == 2 and keys.function_to_apply == "sigmoid"
        return Opened(for_cohort, opened.names if opened.exclusive or is_a_pair else (), may_be_labels=is_a_pair)

    def describe(self, card: Card) -> Traits:
        model = entry_of(card)
        has_short_notes = model.facts["typical_pieces"] <= _SHORT_NOTE
        return Traits(
            capabilities=capabilities_of(model),
            is_heavy=True,
            shard_size=32 if has_short_notes else 8,
            audit_defaults={"slow_leave_one_out": has_short_notes, "sample": COSTLY_SAMPLE},
            expected_methods=("attention", "gradient", "attingrad", "rollout", "chefer", "lrp", "integrated", "loo"),
            architecture=model.facts["architecture"],
            sentence=_sentence(card.encoder, model) + hugging_face.agreement_sentence(model),
            cut_advice="To read whole notes in windows, set `long_notes` to mean or max.",
            gap=model.facts.get("gap"),
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        model = entry_of(card)
        one_pass = SECONDS_PER_PARAMETER * model.parameters * model.facts["pieces"] * work.task.test_documents
        passes = 2 * (2 * work.audit.integration_steps + ERASURE_GRADIENTS) + ERASURE_PASSES
        passes += model.facts["typical_pieces"] if work.audit.slow_leave_one_out else 0
        sampled = work.sampled if "erasure" in card.analyses else 0
        return Cost(one_pass, one_pass * (1 + sampled * passes), 3 * PROCESS_BYTES + 16 * model.parameters, 0)

    def load(self, card: Card, env: Env) -> Model:
        placed = env.once(lambda: env.given().reading(env.corpus.spelling, env.device))
        return placed.reading(env.corpus.spelling, None)

    def token_cap(self, card: Card, env: Env) -> int:
        return hugging_face.token_cap_for(entry_of(card), env)


def _sentence(name: str, model: ImportedEntry) -> str:
    facts = model.facts
    reading = {
        "cut": f"each note's {'last' if facts['keeps_end'] else 'first'} {model.window:,} tokens",
        "mean": f"windows of {model.window:,} tokens, with their logits averaged by length",
        "max": f"windows of {model.window:,} tokens, with the greatest of their logits taken",
    }[facts["long_notes"]]
    reading += f", overlapping by {facts['stride']:,}" if facts.get("stride") else ""
    attention = "; its attention was the last layer's, from the classified position, averaged over heads"
    return (
        f"{name} was a {facts['architecture']} (revision {model.revision}) that read {reading}. Each word's pieces "
        f"were summed{attention if Capability.EXPOSE_ATTENTION in capabilities_of(model) else ''}."
    )


def _outputs(opened: Any, names: Sequence[str], cohort: Cohort, origin: str, warnings: list[Finding]) -> np.ndarray:
    if opened.exclusive or len(opened.names) == len(names) == 2:
        outputs = class_outputs(opened.names, names, cohort, origin, warnings)
        return outputs if opened.exclusive else outputs.clip(min=0)
    return label_outputs(opened.names, cohort, origin, warnings)


def _unusual(opened: Any, route: Any) -> dict[str, Any]:
    """What else decides its results. Each is left out of an id while it is as usual."""
    network, closing = route.runner, opened.framing.closing
    unusual = {
        "dtype": opened.precision.name == "bfloat16" and "bfloat16",
        "route": type(network).__name__ == "Fresh" and "fresh",
        "lost": sorted(str(capability.name) for capability in route.lost),
        "reads_before_padding": network.readout == "last" and closing[-1:] == (network.model.config.pad_token_id,),
    }
    return {key: value for key, value in unusual.items() if value}
