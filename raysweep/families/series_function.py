"""Any model of series: a function, or a torch module, from (patients, hours, variables) to probabilities."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from raysweep.arrays.grid import Grid
from raysweep.cards.card import Card, Traits
from raysweep.data.series import SeriesCohort
from raysweep.families import black_boxes
from raysweep.families.base import Env, Family, Opened, Shared, entry_of
from raysweep.families.costs import Cost, Workload, cost_of_series
from raysweep.families.outputs import summary_of
from raysweep.families.series import VIEWS
from raysweep.models.capabilities import Model
from raysweep.space.load import Paths
from raysweep.units.base import Imported

if TYPE_CHECKING:
    from raysweep.models.black_box import BlackBox

_PROBES, _VALUES_AT_ONCE = 8, 2**21
_SEARCHES = 5  # finding the limit by deletion alone takes about so many times what leave-one-out does


class SeriesFunctionKeys(black_boxes.FunctionKeys):
    weights: str | None = None
    """With these, `function` names a torch module's class."""


class SeriesFunction(Family):
    form, keys, known_by = "series", SeriesFunctionKeys, "answers"

    def open(self, keys: SeriesFunctionKeys, paths: Paths) -> Opened:
        from raysweep.models.black_box import on_arrays
        from raysweep.models.custom.protocol import refusing

        located = _located(keys, paths)

        def for_cohort(cohort: SeriesCohort, _: Sequence[str]) -> Imported:
            grid, rows = cohort.grid, np.flatnonzero(cohort.examples["split"] != "train")
            whole = np.array([*map(grid.document, rows.tolist())])
            # Two functions may agree on every whole series, and not where hours are missing.
            probes = np.array([grid.completed(units[n % len(units) :: 2]) for n, units in enumerate(whole[:_PROBES])])
            with refusing(located.origin):
                box = _boxed(on_arrays(located.function, "cpu"), grid, keys.timeout)
                columns, names = box.output_names(whole[:2])
                outputs = black_boxes.Outputs.of(columns, names, (), cohort, located.origin)
                askings, started = box.askings(probes, columns), time.monotonic()
                entry = outputs.entry(keys, "hours", askings, box.probabilities(whole, columns), paths, {})
            entry.facts["call_seconds"] = (time.monotonic() - started) / len(whole)
            for_workers = Shared((located.for_workers, outputs, keys.timeout))
            return Imported(entry, for_workers, warnings=outputs.warnings, about=summary_of(entry))

        return Opened(for_cohort)

    def describe(self, card: Card) -> Traits:
        traits = super().describe(card)
        traits.is_judged, traits.also_by = not card.is_view, VIEWS
        traits.sentence = f"{card.encoder} was a black box, and its units were hours, variables and measured cells."
        return traits

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_series(card, work, _SEARCHES * entry_of(card).facts["call_seconds"] / work.task.hours)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.black_box import on_arrays

        function, outputs, timeout = env.given()
        call = env.once(lambda: on_arrays(black_boxes.unpacked(function), env.device))
        return OnSeries(_boxed(call, env.corpus, timeout), outputs, env.corpus)


@dataclass
class OnSeries(Model):
    box: "BlackBox"
    outputs: black_boxes.Outputs
    grid: Grid

    def __post_init__(self) -> None:
        self.labels = self.outputs.weights.shape[1]

    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        batches = (np.array([*map(self.grid.completed, some)]) for some in self.box.batches(documents))
        answers = [self.box.probabilities(batch, len(self.outputs.weights)) for batch in batches]
        return self.outputs.logits(np.concatenate([np.empty((0, len(self.outputs.weights))), *answers]))


def _located(keys: SeriesFunctionKeys, paths: Paths) -> black_boxes.Located:
    from raysweep.models.custom.loading import load_module
    from raysweep.models.custom.protocol import refusing

    if keys.weights is None or paths.function is not None:
        return black_boxes.Located.of(keys, paths, "If it is a torch module's class, give its `weights` too.")
    with refusing(origin := paths.about(f"function {keys.function}")):
        weights = paths.locate_config(keys.weights)
        module, shipment = load_module(keys.function, paths.space.parent, weights, ["forward"], lambda built: built)
    return black_boxes.Located(module, shipment, origin)


def _boxed(call: Callable[..., Any], grid: Grid, timeout: float) -> "BlackBox":
    """Its batches are (variants, places) units. The descriptors are a second argument, if the task has any."""
    from raysweep.models.black_box import BlackBox

    arguments = 2 if grid.descriptors.shape[1] else 1
    return BlackBox(
        lambda whole: call(*grid.filled(whole)[:arguments]),
        noun="patient",
        given=f"(patients, {grid.values.shape[1]}, {grid.values.shape[2]}) values"
        + (" and the descriptors" if arguments > 1 else ""),
        if_nan="; NaN marks what was not measured, so it must impute",
        at_once=max(1, _VALUES_AT_ONCE // grid.values[0].size),
        timeout=timeout,
    )
