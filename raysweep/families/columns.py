"""Any model of a table's columns, such as scikit-learn's or XGBoost's: from a data frame to probabilities."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from raysweep.cards.card import Card, Traits
from raysweep.data.features import FeatureCohort
from raysweep.errors import InputError
from raysweep.families import black_boxes
from raysweep.families.base import Env, Family, Opened, Shared, entry_of
from raysweep.families.costs import ERASURE_PASSES, PROCESS_BYTES, Cost, Workload
from raysweep.families.outputs import summary_of
from raysweep.models.capabilities import Model
from raysweep.models.link import link_for
from raysweep.space.load import Paths
from raysweep.units.base import Imported
from raysweep.units.columns import STAND_INS, Columns, columns_of

if TYPE_CHECKING:
    from raysweep.models.black_box import BlackBox

_PROBES, _VALUES_AT_ONCE = 8, 2**21
_SEARCHES = 6  # finding the limit by deletion takes about so many times what leave-one-out does


class ColumnsFunction(Family):
    form, keys, known_by = "columns", black_boxes.FunctionKeys, "answers"

    def open(self, keys: black_boxes.FunctionKeys, paths: Paths) -> Opened:
        from raysweep.models.custom.protocol import refusing

        located = black_boxes.Located.of(keys, paths)
        model = getattr(located.function, "__self__", located.function)
        classes = [str(name) for name in getattr(model, "classes_", ()) if not np.ndim(name)]

        def for_cohort(cohort: FeatureCohort, names: Sequence[str]) -> Imported:
            corpus, rows = columns_of(cohort), np.flatnonzero(cohort.examples["split"] != "train")
            whole = np.concatenate([corpus.sources(corpus.document(row)) for row in rows.tolist()])
            # Two functions may agree on every real row, and not where patients' values are mixed.
            probes = np.where(np.arange(whole.shape[1]) % 2, whole[:_PROBES], whole[::-1][:_PROBES])
            with refusing(located.origin):
                box = _boxed(located.function, corpus, located.origin, keys.timeout)
                columns, own_names = box.output_names(whole[:2])
                outputs = black_boxes.Outputs.of(columns, own_names or classes, names, cohort, located.origin)
                askings, started = box.askings(probes, columns), time.monotonic()
                entry = outputs.entry(keys, "columns", askings, box.probabilities(whole, columns), paths, {})
            entry.facts["call_seconds"] = (time.monotonic() - started) / len(whole)
            for_workers = Shared((located.for_workers, outputs, keys.timeout))
            return Imported(entry, for_workers, warnings=outputs.warnings, about=summary_of(entry))

        # How many probabilities a plain function gives is not known until it has a table.
        return Opened(
            for_cohort, classes, has_many_classes=len(classes) > 2, may_be_labels=True, has_unnamed_classes=not classes
        )

    def describe(self, card: Card) -> Traits:
        traits = super().describe(card)
        traits.sentence = black_boxes.sentence_on(card)
        return traits

    def cost(self, card: Card, work: Workload) -> Cost:
        one_pass = entry_of(card).facts["call_seconds"] * work.task.test_documents
        variants = STAND_INS * (_SEARCHES * len(work.task.variables) + ERASURE_PASSES)
        return Cost(one_pass, one_pass * work.sampled * variants, PROCESS_BYTES + 32 * sum(work.units.values()), 1e6)

    def load(self, card: Card, env: Env) -> Model:
        function, outputs, timeout = env.given()
        function = env.once(lambda: black_boxes.unpacked(function))
        return OnColumns(_boxed(function, env.corpus, card.encoder, timeout), outputs, env.corpus)


@dataclass
class OnColumns(Model):
    box: "BlackBox"
    outputs: black_boxes.Outputs
    corpus: Columns

    def __post_init__(self) -> None:
        self.labels, self.link = self.outputs.weights.shape[1], link_for(exclusive=self.outputs.exclusive)

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        columns, at_once = len(self.outputs.weights), max(1, self.box.at_once // STAND_INS)
        means = [np.empty((0, columns))]
        for first in range(0, len(documents), at_once):
            sources = [*map(self.corpus.sources, documents[first : first + at_once])]
            sizes, answers = np.array([*map(len, sources)]), self.box.probabilities(np.concatenate(sources), columns)
            means.append(np.add.reduceat(answers, sizes.cumsum() - sizes) / sizes[:, None])
        return self.outputs.logits(np.concatenate(means))


def _boxed(function: Any, corpus: Columns, origin: str, timeout: float) -> "BlackBox":
    """Its batches are (variants, columns) rows of the corpus."""
    from raysweep.models.black_box import BlackBox

    model, features = getattr(function, "__self__", function), list(corpus.frame)
    order = [str(name) for name in getattr(model, "feature_names_in_", features)]
    if differing := sorted(set(order) ^ set(features)):
        raise InputError(
            f"{origin}: `features` must be the columns that it was fitted on, and they differ in '{differing[0]}'."
        )
    takes_arrays = hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")

    def call(sources: np.ndarray) -> Any:
        frame: pd.DataFrame = corpus.filled(sources)[order]
        return getattr(function, "predict_proba", function)(frame.to_numpy() if takes_arrays else frame)

    given = f"a data frame of its {len(features)} features"
    at_once = max(STAND_INS, _VALUES_AT_ONCE // len(features))
    return BlackBox(call, noun="row", given=given, at_once=at_once, timeout=timeout)
