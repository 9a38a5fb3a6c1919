"""The methods' scores for any of a corpus's documents, outside an audit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from raysweep.audit.calibration import Lines
from raysweep.audit.documents import Document, Extras
from raysweep.audit.methods import METHODS
from raysweep.audit.methods.base import Sample
from raysweep.models.capabilities import Model, Reading
from raysweep.units.corpus import Corpus


@dataclass(frozen=True)
class Scored:
    row: int
    positive: bool
    scores: dict[str, np.ndarray]

    def support(self, method: str) -> np.ndarray:
        """For the predicted class."""
        scores = self.scores[method]
        return (scores if self.positive else -scores) if METHODS[method].signed else np.abs(scores)


@dataclass(frozen=True)
class Scorer:
    model: Model
    label: int
    lines: Lines
    """That label's."""
    settings: Mapping[str, Any]

    @classmethod
    def calibrated(
        cls, model: Model, label: int, settings: Mapping[str, Any], corpus: Corpus, rows: np.ndarray, token_cap: int
    ) -> "Scorer":
        log_odds = model.link.log_odds(model.corpus_logits(corpus, rows, token_cap))[:, label]
        return cls(model, label, Lines.fit(log_odds, corpus.labels[rows, label]), settings)

    def is_positive(self, logits: np.ndarray) -> np.ndarray:
        return self.lines.flags(self.model.link.log_odds(logits)[..., self.label])

    def __call__(
        self, corpus: Corpus, rows: np.ndarray, methods: Sequence[str], token_cap: int, *, for_the_label: bool = False
    ) -> Iterator[Scored]:
        """In any order. A method that explains a class takes the predicted one, unless told `for_the_label`."""
        skipped, label = (self.label, 0) if self.model.per_label else (0, self.label)
        for group in corpus.groups(rows, token_cap):
            seen, readings, _ = next(islice(self.model.read(corpus, rows[group], token_cap), skipped, None))
            documents = [
                self._document(seen, reading, row, for_the_label)
                for reading, row in zip(readings, rows[group].tolist(), strict=True)
            ]
            sample = Sample(seen, [(document, label) for document in documents], self.settings, token_cap)
            found = {name: scores for name in methods if (scores := METHODS[name].scores(sample))}
            for n, (document, positive) in enumerate(zip(documents, sample.positive, strict=True)):
                yield Scored(document.position, positive, {name: scores[n] for name, scores in found.items()})

    def _document(self, model: Model, reading: Reading, row: int, for_the_label: bool) -> Document:
        calibration = self.lines.calibration(model.link.log_odds(reading.logits))
        calibration = replace(calibration, positive=calibration.positive | for_the_label)
        return replace(Extras().document(reading, row), calibration=calibration)
