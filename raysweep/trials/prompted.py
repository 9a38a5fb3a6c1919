"""A language model that is asked a question about each note."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from raysweep.data.tables.cells import zero_or_one
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.data.text.spelt_units import by_characters, store_spelt_units
from raysweep.models.capabilities import Capability
from raysweep.space.load import Paths
from raysweep.space.models import PromptedChoice
from raysweep.space.schema import Audit, Space
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Context
from raysweep.trials.imported import SECONDS_PER_PARAMETER, shown_name
from raysweep.trials.on_text import TextTrial, measured
from raysweep.trials.outputs import class_outputs
from raysweep.trials.own import Opened
from raysweep.trials.spelt import located, route_facts, route_warnings, some_test_texts
from raysweep.units import sentences

_REVISION, _TEMPLATED = 2, 2000
SAMPLE = 64
"""By default. Each note takes over a hundred calls, and a verdict needs 30 of each predicted class."""
LEAST_ANSWERED = 0.5


class PromptedTrial(TextTrial):
    choice: ClassVar = PromptedChoice
    family: ClassVar = "llm"
    expected_methods: ClassVar = ("attention", "gradient", "lrp", "cited")

    @classmethod
    def open(cls, choice: PromptedChoice, paths: Paths) -> Opened:
        from raysweep.models.prompted.loading import open_prompted

        origin, answers = paths.about(f"llm {choice.llm}"), _negative_first(choice.answers)
        saved, revision, tokeniser = located(choice.llm, choice, paths, origin)
        options = choice.model_dump(include={"max_length", "citation_prompt", "chat", "dtype"})
        opened = open_prompted(saved, origin, choice.prompt, answers, revision=revision, **options)
        question, model = opened.question, opened.reference

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            notes, warnings = cohort.telling_notes(), list(opened.warnings)
            outputs = class_outputs(answers, names, cohort, origin, warnings)
            route = opened.route_for(notes, some_test_texts(cohort, _TEMPLATED))
            gap = opened.gap_from(paths.loaded, route, notes) if paths.loaded else 0
            asked = [(one.before, one.after, one.room) for one in (question, *opened.requests)]
            settings = {"tokeniser": tokeniser, "asked": asked, "answers": answers, "outputs": outputs.tolist()}
            settings |= {"dtype": opened.precision.name, "route": type(route.runner).__name__}
            permuted = len(cohort.rows("test")) * (Capability.PERMUTE_ATTENTION in route.capabilities)
            # A note is read by the encoder alone, where there is one.
            parameters = (model.get_encoder() if model.config.is_encoder_decoder else model).num_parameters(
                exclude_embeddings=True
            )
            tokens = np.mean([len(question.about(text).ids) for text in some_test_texts(cohort, 100)])
            divide = by_characters(choice.units, lambda text: question.about(text).kept)
            entry = ImportedEntry(
                model_id=chained_id(cls.family, _REVISION, revision, settings | {"units": choice.units}),
                origin=shown_name(choice.llm, saved.adapter or saved.weights, revision),
                revision=revision,
                parameters=model.num_parameters(),
                window=opened.max_length,
                own=True,
                linear=False,
                family=cls.family,
                capabilities=[str(one.name) for one in route.capabilities],
                facts=route_facts(route, opened, gap)
                | {"units": choice.units, "chat": opened.chat}
                | {"prompt": choice.prompt, "answers": answers, "positive": None if cohort.exclusive else names[1]}
                | measured(cohort, divide, permuted, float(SECONDS_PER_PARAMETER * parameters * tokens)),
            )
            reading = {"units": choice.units, "tokeniser": tokeniser, "asked": asked[0]}
            units_id, shipped = (
                chained_id("spelt", sentences.REVISIONS[choice.units], None, reading),
                opened.model(route, outputs, exclusive=cohort.exclusive),
            )
            warnings += route_warnings(route)
            return Imported(entry, shipped, None, units_id, partial(store_spelt_units, divide), warnings)

        return Opened(for_cohort, answers)

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        return super().audit(task, space).by_default(sample=SAMPLE)

    def described(self, context: Context, model: Any) -> dict[str, Any]:
        corpus = self.corpus(context)
        logs = model.own_logits([corpus.document(row) for row in corpus.rows("test")], self.token_cap(context))
        return {"answer_probability": float(np.median(np.exp(logs).sum(axis=1)))}

    def remarks(self, record: dict[str, Any]) -> Iterator[str]:
        yield from super().remarks(record)
        if (held := record["answer_probability"]) < LEAST_ANSWERED:
            yield (
                f"{self.encoder} is hardly answering the question: on the median note, its answers hold {held:.1%} of "
                "the probability. Ask for just those answers in the prompt, or use a model tuned to instructions."
            )

    def other_wordings(self, trials: Iterable[ClassifierTrial]) -> list[ClassifierTrial]:
        def kin(trial: ClassifierTrial) -> tuple[Any, ...] | None:
            model = trial.imported
            return (trial.task, model.family, model.revision, model.facts.get("units")) if model else None

        return [
            one
            for one in trials
            if kin(one) == kin(self) and one.imported and one.imported.facts["prompt"] != self.imported.facts["prompt"]
        ]

    @property
    def capabilities(self) -> Capability:
        return super().capabilities | Capability.REWORD

    def cut_advice(self) -> str:
        return "The question is never cut."

    def method_sentence(self) -> str:
        """Without the prompt itself, whose examples may be patients' notes."""
        model, facts = self.imported, self.imported.facts
        return (
            f"{self.encoder} was {model.origin} (revision {model.revision}), given a prompt"
            f"{' in its chat template' * facts['chat']}, within {model.window:,} tokens. Its score was from the log "
            f"probabilities of the answers {', '.join(facts['answers'])}, and its units were {facts['units']}."
        ) + self.agreement_sentence()


def _negative_first(answers: list[str]) -> list[str]:
    """So that a label of 1 means yes, in whichever order yes and no are given."""
    return answers[::-1] if [*map(zero_or_one, answers)] == [1, 0] else answers
