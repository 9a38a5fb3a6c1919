"""A user's torch model of series that has attention, and so follows the protocol `SeriesModel`."""

from collections.abc import Sequence

from raysweep.cards.card import Card, Traits
from raysweep.data.hourly.labelled import SeriesCohort
from raysweep.families.base import Env, Family, Opened, entry_of
from raysweep.families.costs import Cost, Workload, cost_of_series
from raysweep.families.module import ModuleKeys, capabilities_of_module, imported_module
from raysweep.families.series import EVERY_DELETION, VIEWS
from raysweep.models.capabilities import Capability, Model
from raysweep.space.load import Paths
from raysweep.units.base import Imported

_EXAMPLES_TRIED = 100


class SeriesModule(Family):
    form, keys = "series", ModuleKeys

    def open(self, keys: ModuleKeys, paths: Paths) -> Opened:
        from raysweep.models.custom.loading import load_module
        from raysweep.models.custom.protocol import refusing
        from raysweep.models.hourly.own import METHODS, FromUnits, OwnByHours

        def for_cohort(cohort: SeriesCohort, _: Sequence[str]) -> Imported:
            weights, grid = paths.locate_config(keys.weights), cohort.grid
            tried = [*map(grid.document, grid.rows("test")[:_EXAMPLES_TRIED])]
            with refusing(f"{paths.space}, model {keys.model}"):
                model, shipment = load_module(
                    keys.model,
                    paths.space.parent,
                    weights,
                    METHODS,
                    lambda module: OwnByHours.probed(FromUnits(module, grid), tried, cohort.labels.shape[1]),
                )
            return imported_module(keys, weights, model, shipment, "hours")

        return Opened(for_cohort)

    def describe(self, card: Card) -> Traits:
        capabilities = Capability.SCORE if card.is_view else capabilities_of_module(card)
        return Traits(
            capabilities=capabilities, is_judged=not card.is_view, also_by=VIEWS, audit_defaults=EVERY_DELETION
        )

    def cost(self, card: Card, work: Workload) -> Cost:
        return cost_of_series(card, work, 1e-5)

    def load(self, card: Card, env: Env) -> Model:
        from raysweep.models.hourly.own import FromUnits, OwnByHours, OwnByOtherUnits

        module, labels = FromUnits(env.given().unpack(), env.corpus).to(env.device), len(env.task.labels)
        if card.is_view:
            return OwnByOtherUnits(module, labels)
        facts = entry_of(card).facts
        return OwnByHours(module, labels=labels, per_label=facts["per_label"], linear=facts["linear"])
