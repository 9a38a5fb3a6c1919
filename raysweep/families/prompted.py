"""A language model that is asked a question about each note."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from raysweep._util.ids import chained_id
from raysweep.arrays import sentences
from raysweep.cards.card import Card, Traits
from raysweep.data.text.cohort import Cohort
from raysweep.families import asked, hugging_face
from raysweep.families.base import Env, Family, Opened, Shared, capabilities_of, entry_of, names_of
from raysweep.families.calls import cost_of_calls, measured
from raysweep.families.costs import COSTLY_SAMPLE, SECONDS_PER_PARAMETER, Cost, Workload
from raysweep.families.outputs import class_outputs, summary_of
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability, Model
from raysweep.space.load import Paths
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported
from raysweep.units.pieces import BY_CHARACTERS, ByCharacters

_REVISION, _TEMPLATED = 2, 2000


class PromptedKeys(asked.PromptKeys, hugging_face.FromTransformers):
    named_by = "llm"
    llm: str


class Prompted(Family):
    keys, known_by = PromptedKeys, "files"

    def open(self, keys: PromptedKeys, paths: Paths) -> Opened:
        from raysweep.models.prompted.loading import open_prompted

        origin, answers = paths.about(f"llm {keys.llm}"), keys.ordered_answers
        saved, revision, tokeniser = hugging_face.located(keys.llm, keys, paths, origin)
        options = keys.model_dump(include={"max_length", "citation_prompt", "chat", "dtype"})
        opened = open_prompted(saved, origin, keys.prompt, answers, revision=revision, **options)
        question, model = opened.question, opened.reference
        wordings = [(wording.before, wording.after, wording.room) for wording in (question, *opened.requests)]
        reading = {"units": keys.units, "tokeniser": tokeniser, "asked": wordings[0]}
        divide = ByCharacters(keys.units, lambda text: question.about(text).kept)
        # A note is read by the encoder alone, where there is one.
        reader = model.get_encoder() if model.config.is_encoder_decoder else model

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            notes, warnings = cohort.telling_notes(), list(opened.warnings)
            outputs = class_outputs(answers, names, cohort, origin, warnings)
            route = opened.route_for(notes, cohort.some_test_texts(_TEMPLATED))
            gap = opened.gap_from(paths.loaded, route, notes, outputs) if paths.loaded else 0
            identity = {"tokeniser": tokeniser, "asked": wordings, "answers": answers, "outputs": outputs.tolist()}
            identity |= {"dtype": opened.precision.name, "route": type(route.runner).__name__, "units": keys.units}
            permuted = len(cohort.rows("test")) if Capability.PERMUTE_ATTENTION in route.capabilities else 0
            tokens = np.mean([len(question.about(text).ids) for text in cohort.some_test_texts(100)])
            seconds = float(SECONDS_PER_PARAMETER * reader.num_parameters(exclude_embeddings=True) * tokens)
            entry = ImportedEntry(
                model_id=chained_id("llm", _REVISION, revision, identity),
                origin=hugging_face.shown_name(keys.llm, saved.adapter or saved.weights, revision),
                revision=revision,
                units=BY_CHARACTERS[keys.units],
                capabilities=names_of(route.capabilities),
                parameters=model.num_parameters(),
                window=opened.max_length,
                facts=hugging_face.route_facts(route, opened, gap)
                | {"chat": opened.chat, "prompt": keys.prompt, "answers": answers}
                | {"positive": None if cohort.exclusive else names[1]}
                | measured(cohort, divide, permuted, seconds),
            )
            return Imported(
                entry,
                Shared(opened.model(route, outputs, exclusive=cohort.exclusive)),
                divide=divide,
                divider_id=chained_id("spelt", sentences.REVISIONS[keys.units], None, reading),
                warnings=warnings + hugging_face.route_warnings(route),
                about=summary_of(entry),
                was_tried_by_length=True,
            )

        return Opened(for_cohort, answers)

    def describe(self, card: Card) -> Traits:
        model, facts = entry_of(card), entry_of(card).facts
        # Without the prompt itself, whose examples may be patients' notes.
        sentence = (
            f"{card.encoder} was {model.origin} (revision {model.revision}), given a prompt"
            f"{' in its chat template' if facts['chat'] else ''}, within {model.window:,} tokens. Its score was from "
            f"the log probabilities of the answers {', '.join(facts['answers'])}, and its units were "
            f"{card.units.noun}s."
        )
        return Traits(
            capabilities=capabilities_of(model) | Capability.REWORD,
            is_heavy=True,
            shard_size=16,
            audit_defaults={"slow_leave_one_out": True, "sample": COSTLY_SAMPLE},
            expected_methods=("attention", "gradient", "lrp", "cited"),
            architecture=facts["architecture"],
            sentence=sentence + hugging_face.agreement_sentence(model),
            cut_advice="The question is never cut.",
            gap=facts.get("gap"),
            prompt=facts["prompt"],
            without_prompt=f"{model.revision} by {model.units}",
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_calls(card, work)

    def load(self, card: Card, env: Env) -> Model:
        reading = env.corpus.spelling, env.memory(card)
        return env.once(lambda: env.given().reading(*reading, env.device)).reading(*reading, None)

    def token_cap(self, card: Card, env: Env) -> int:
        return hugging_face.token_cap_for(entry_of(card), env)

    def measured(self, card: Card, env: Env, model: Any) -> dict[str, Any]:
        return asked.measured(env, model, self.token_cap(card, env))

    def remarks(self, card: Card, record: Mapping[str, Any]) -> Iterator[Finding]:
        return asked.remarks(card, record)
