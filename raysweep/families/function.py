"""A function from texts to probabilities, about which nothing else is known."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from raysweep.cards.card import Card, Traits
from raysweep.data.text.cohort import Cohort
from raysweep.families import black_boxes
from raysweep.families.base import Env, Family, Opened, Shared, names_of
from raysweep.families.calls import cost_of_calls, measured
from raysweep.families.costs import COSTLY_SAMPLE, Cost, Workload
from raysweep.families.outputs import summary_of
from raysweep.models.capabilities import ON_TEXT, Model
from raysweep.space.load import Paths
from raysweep.units.base import Imported
from raysweep.units.pieces import BY_CHARACTERS, ByCharacters

if TYPE_CHECKING:
    from raysweep.models.black_box import BlackBox

_MADE_UP, _PROBES = "The patient was seen today.", 8


class TextFunctionKeys(black_boxes.FunctionKeys):
    units: Literal["sentences", "words"] = "sentences"


class Function(Family):
    keys, known_by = TextFunctionKeys, "answers"

    def open(self, keys: TextFunctionKeys, paths: Paths) -> Opened:
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.on_text import whole_scores

        located = black_boxes.Located.of(keys, paths)
        with refusing(located.origin):
            columns, own_names = (box := _boxed(located.function, keys.timeout)).output_names([_MADE_UP])

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            outputs = black_boxes.Outputs.of(columns, own_names, names, cohort, located.origin)
            # No variant ends so, and none is scored twice for the sake of this test.
            probes = [f"{_without_some(text, n)} \n" for n, text in enumerate(cohort.some_test_texts(_PROBES))]
            with refusing(located.origin):
                started = time.monotonic()
                askings = box.askings(probes, columns)
                seconds = (time.monotonic() - started) / (calls := askings[..., 0].size)
                known = whole_scores(box, cohort.texts(np.flatnonzero(cohort.examples["split"] != "train")), columns)
                whole, units = np.array(list(known.values())), BY_CHARACTERS[keys.units]
                entry = outputs.entry(keys, units, askings, whole, paths, {"units": keys.units})
            entry.capabilities = names_of(ON_TEXT)
            entry.facts |= measured(cohort, ByCharacters(keys.units), 1 + calls, seconds)
            for_workers = Shared((located.for_workers, outputs, known, keys.timeout))
            return Imported(entry, for_workers, warnings=outputs.warnings, about=summary_of(entry))

        return replace(black_boxes.opened(for_cohort, columns, own_names), scores_every_note=True)

    def describe(self, card: Card) -> Traits:
        traits = super().describe(card)
        traits.is_heavy, traits.shard_size, traits.sentence = True, 16, black_boxes.sentence_on(card)
        traits.audit_defaults["sample"] = COSTLY_SAMPLE
        return traits

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_calls(card, work)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.on_text import TextFunction

        function, outputs, known, timeout = env.given()
        options = {"exclusive": outputs.exclusive, "is_softmax": outputs.is_softmax, "known": known}
        box = env.once(lambda: _boxed(black_boxes.unpacked(function), timeout))
        return TextFunction(box, outputs.weights, **options).reading(env.corpus.spelling, env.memory(card))


def _boxed(function: Any, timeout: float) -> "BlackBox":
    from raysweep.models.black_box import BlackBox
    from raysweep.models.pretrained.in_memory import PipelineScores, is_pipeline

    return BlackBox(PipelineScores(function) if is_pipeline(function) else function, timeout=timeout)


def _without_some(text: str, number: int) -> str:
    """A variant, as two functions may agree on every whole note."""
    words = text.split(" ")
    return " ".join(word for place, word in enumerate(words) if (place + number) % 3 or len(words) == 1)
