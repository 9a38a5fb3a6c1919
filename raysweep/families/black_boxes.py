"""What the families of functions share: finding one, and matching its outputs to a task's labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from raysweep._util.ids import chained_id, digest
from raysweep.cards.card import Card
from raysweep.data.examples import Examples
from raysweep.errors import InputError
from raysweep.families.base import Opened, entry_of
from raysweep.families.outputs import class_outputs, label_outputs
from raysweep.findings import Finding
from raysweep.models.link import link_for
from raysweep.models.noise import agree, moved, noise_of, swamps
from raysweep.models.patience import TIME_LIMIT
from raysweep.space.load import Paths
from raysweep.space.models import ImportPath, OwnModel
from raysweep.store.entries import ImportedEntry
from raysweep.units.base import Imported

_REVISION, _REMEMBERED = 2, 256


class FunctionKeys(OwnModel):
    named_by = "function"
    function: ImportPath
    timeout: PositiveFloat = TIME_LIMIT


@dataclass(frozen=True)
class Located:
    function: Any
    for_workers: Any
    """`unpacked` gives the function again."""
    origin: str

    @classmethod
    def of(cls, keys: FunctionKeys, paths: Paths, if_a_class: str = "") -> Self:
        from raysweep.models.black_box import is_black_box
        from raysweep.models.custom.loading import load_function
        from raysweep.models.custom.protocol import refusing

        origin = paths.about(f"function {keys.function if paths.function is None else keys.name}")
        function = shipment = paths.function
        if function is None:
            with refusing(origin):
                function, shipment = load_function(keys.function, paths.space.parent)
        if isinstance(function, type) or not is_black_box(function):
            raise InputError(f"{origin}: expected a function or an object with predict_proba. {if_a_class}".strip())
        return cls(function, shipment, origin)


def unpacked(for_workers: Any) -> Any:
    from raysweep.models.custom.shipped_code import Shipment

    return for_workers.unpack() if isinstance(for_workers, Shipment) else for_workers


@dataclass(frozen=True)
class Outputs:
    """How a black box's probabilities give a task's logits."""

    weights: np.ndarray  # (its own, labels)
    is_softmax: bool
    exclusive: bool
    classes: list[str]
    """The names by which the table's were read."""
    warnings: list[Finding]

    @classmethod
    def of(cls, columns: int, own: Sequence[str], wanted: Sequence[str], cohort: Examples, origin: str) -> Self:
        labels, names, warnings = list(cohort.labels), own or [f"LABEL_{n}" for n in range(columns)], list[Finding]()
        if is_softmax := columns > 1 and (cohort.exclusive or len(labels) == 1):
            classes = wanted or (labels if cohort.exclusive else ["0", "1"])
            weights = class_outputs(names, classes, cohort, origin, warnings)
        elif columns == len(labels) and not cohort.exclusive:
            weights = label_outputs(names, cohort, origin, warnings)
        else:
            raise InputError(
                f"{origin}: it must give {len(labels)} probabilities an example, one for each of the task's "
                f"{'classes' if cohort.exclusive else 'labels'}, and gives {columns}."
            )
        return cls(weights, is_softmax, cohort.exclusive, list(wanted), warnings)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        from raysweep.models.black_box import own_logits

        return own_logits(probabilities, is_softmax=self.is_softmax) @ self.weights

    def log_odds(self, probabilities: np.ndarray) -> np.ndarray:
        """Its last axis becomes the labels."""
        logits = self.logits(probabilities.reshape(-1, len(self.weights)))
        return link_for(exclusive=self.exclusive).log_odds(logits).reshape(*probabilities.shape[:-1], -1)

    def entry(
        self,
        keys: FunctionKeys,
        units: str,
        askings: np.ndarray,
        whole: np.ndarray,
        paths: Paths,
        identity: dict[str, Any],
    ) -> ImportedEntry:
        """From a black box's `askings` of some probes, and its probabilities for the held-out examples.

        Nothing but those can tell that what is behind it has changed.
        """
        scores = np.concatenate([askings[0, 0], whole])
        revision = chained_id("function", _REVISION, None, {"scores": digest(scores.round(4).ravel())})
        positive = self.classes[1] if self.is_softmax and self.classes and not self.exclusive else None
        facts: dict[str, Any] = {"architecture": "black box", "classes": self.classes, "positive": positive}
        log_odds = self.log_odds(scores)
        if askings.shape[1] > 1:
            noise, some = _noise(self.log_odds(askings), log_odds), log_odds[:_REMEMBERED].round(4)
            facts |= {"noise": noise, "log_odds": some.tolist()}
            # Noise gives it other scores on each run, so it stays as it was in the first.
            for model in (model for model in paths.earlier() if model.origin == keys.function):
                if agree(some, np.array(model.facts.get("log_odds", ())), model.facts.get("noise", 0)):
                    revision = model.revision
                    facts |= {name: model.facts[name] for name in ("noise", "log_odds")}
                    break
        identity = identity | {"name": keys.name, "outputs": self.weights.tolist()}
        model_id = chained_id("function", _REVISION, revision, identity)
        return ImportedEntry(model_id=model_id, origin=keys.function, revision=revision, units=units, facts=facts)


def _noise(askings: np.ndarray, log_odds: np.ndarray) -> float:
    from raysweep.models.custom.protocol import ModelError

    as_they_came, in_other_company = np.median(askings, axis=1)
    if moved(as_they_came, in_other_company, max(map(noise_of, askings))).any():
        raise ModelError(
            "it gave one example different scores in different company. It must give them in the order of its "
            "examples, and fit or scale nothing to a batch"
        )
    if swamps(noise := noise_of(np.concatenate(askings)), log_odds):
        raise ModelError(
            f"it gave one example different scores, with an SD of {noise:.2g} in log odds. That swamps how the "
            "examples differ, and so any drop: turn off dropout and sampling"
        )
    return noise


def opened(for_cohort: Callable[[Any, Sequence[str]], Imported], columns: int, names: Sequence[str]) -> Opened:
    unnamed = columns > 1 and not names
    return Opened(for_cohort, names, has_many_classes=columns > 2, may_be_labels=True, has_unnamed_classes=unnamed)


def sentence_on(card: Card) -> str:
    positive = entry_of(card).facts["positive"]
    sentence = f"{card.encoder} was a black box, and its units were {card.units.noun}s."
    return f"{sentence} Its positive class was {positive}." if positive else sentence
