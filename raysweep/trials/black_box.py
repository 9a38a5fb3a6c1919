"""A function from texts to probabilities, about which nothing else is known."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from raysweep._util.hashing import digest
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.pieces import Imported
from raysweep.data.text.spelt_units import by_characters, store_spelt_units
from raysweep.errors import InputError
from raysweep.models.on_text.base import ON_TEXT
from raysweep.space.load import Paths
from raysweep.space.models import FunctionChoice
from raysweep.store.entries import ImportedEntry
from raysweep.store.ids import chained_id
from raysweep.trials.on_text import TextTrial, measured
from raysweep.trials.outputs import class_outputs, label_outputs
from raysweep.trials.own import Opened
from raysweep.trials.spelt import some_test_texts
from raysweep.units import sentences

_REVISION = 2
_MADE_UP, _PROBES = "The patient was seen today.", 8


class BlackBoxTrial(TextTrial):
    choice: ClassVar = FunctionChoice
    family: ClassVar = "function"
    expected_methods: ClassVar = ()

    @classmethod
    def open(cls, choice: FunctionChoice, paths: Paths) -> Opened:
        from raysweep.models.custom.loading import load_function
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.on_text import black_box
        from raysweep.models.pretrained.in_memory import PipelineScores, is_pipeline

        origin = paths.about(f"function {choice.name if paths.function else choice.function}")
        with refusing(origin):
            function, ship = (
                (paths.function, None) if paths.function else load_function(choice.function, paths.space.parent)
            )
            if isinstance(function, type) or not black_box.is_black_box(function):
                raise InputError(f"{origin}: expected a function or an object with predict_proba.")
            function = PipelineScores(function) if is_pipeline(function) else function
            columns, own = black_box.output_names(function, _MADE_UP)

        def for_cohort(cohort: Cohort, names: Sequence[str]) -> Imported:
            # No variant ends so, and none is scored twice for the sake of this test.
            probes, started, warnings = (
                [f"{_without_some(text, number)} \n" for number, text in enumerate(some_test_texts(cohort, _PROBES))],
                time.monotonic(),
                list[str](),
            )
            is_softmax = columns > 1 and (cohort.exclusive or cohort.labels.shape[1] == 1)
            with refusing(origin):
                found = black_box.steady_probabilities(function, probes, columns)
                if is_softmax:
                    black_box.require_sums_of_one(found)
                seconds = (time.monotonic() - started) / (2 * len(probes))
                outputs = _outputs(columns, own, names, cohort, origin, warnings, is_softmax=is_softmax)
                # Nothing else can tell that a service behind it has changed.
                rows = np.flatnonzero(cohort.examples["split"] != "train")
                known = black_box.whole_scores(function, cohort.texts(rows), columns)
            scores = np.concatenate([found, list(known.values())]).round(4)
            revision = chained_id("function", _REVISION, None, {"scores": digest(scores.ravel())})
            divide = by_characters(choice.units)
            entry = ImportedEntry(
                model_id=chained_id(
                    cls.family,
                    _REVISION,
                    revision,
                    {"name": choice.name, "units": choice.units, "outputs": outputs.tolist()},
                ),
                origin=choice.function,
                revision=revision,
                parameters=0,
                own=True,
                linear=False,
                family=cls.family,
                capabilities=[str(one.name) for one in ON_TEXT],
                facts={"architecture": "black box", "units": choice.units, "classes": list(names)}
                | {"positive": names[1] if is_softmax and names and not cohort.exclusive else None}
                | measured(cohort, divide, 1 + 2 * len(probes), seconds),
            )
            build = partial(
                black_box.BlackBox, outputs=outputs, exclusive=cohort.exclusive, is_softmax=is_softmax, known=known
            )
            units_id = chained_id("spelt", sentences.REVISIONS[choice.units], None, {"units": choice.units})
            shipped = build, function if ship is None else ship
            return Imported(entry, shipped, None, units_id, partial(store_spelt_units, divide), warnings)

        return Opened(
            for_cohort,
            own,
            has_many_classes=columns > 2,
            may_be_labels=True,
            has_unnamed_classes=columns > 1 and not own,
            scores_every_note=True,
        )

    def unpacked(self, shipped: Any) -> Any:
        from raysweep.models.custom.shipped_code import Shipment
        from raysweep.models.pretrained.in_memory import PipelineScores, is_pipeline

        build, function = shipped
        function = function.unpack() if isinstance(function, Shipment) else function
        return build(PipelineScores(function) if is_pipeline(function) else function)

    def method_sentence(self) -> str:
        units, positive = self.imported.facts["units"], self.imported.facts["positive"]
        return (
            f"{self.encoder} was a black box, and its units were {units}."
            + f" Its positive class was {positive}." * bool(positive)
        )


def _without_some(text: str, number: int) -> str:
    """A variant, as two functions may agree on every whole note."""
    words = text.split(" ")
    return " ".join(word for place, word in enumerate(words) if (place + number) % 3 or len(words) == 1)


def _outputs(
    columns: int,
    own: Sequence[str],
    wanted: Sequence[str],
    cohort: Cohort,
    origin: str,
    warnings: list[str],
    *,
    is_softmax: bool,
) -> np.ndarray:
    labels, names = list(cohort.labels), own or [f"LABEL_{n}" for n in range(columns)]
    if not is_softmax:
        if columns != len(labels) or cohort.exclusive:
            raise InputError(
                f"{origin}: it must give {len(labels)} probabilities a text, one for each of the task's "
                f"{'classes' if cohort.exclusive else 'labels'}, and gives {columns}."
            )
        return label_outputs(names, cohort, origin, warnings)
    wanted = wanted or (labels if cohort.exclusive else ["0", "1"])
    return class_outputs(names, wanted, cohort, origin, warnings)
