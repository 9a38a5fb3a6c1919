"""What trials share whose units are spelt in their model's own symbols, and whose model's capabilities were tried."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any, ClassVar

from raysweep.audit.methods import METHODS
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.spelt_units import load_spelt_units
from raysweep.models.capabilities import Capability
from raysweep.space.load import Paths
from raysweep.store.parts import Store
from raysweep.trials.base import Inputs, Shared
from raysweep.trials.context import Context, Plan
from raysweep.trials.own import OwnTrial
from raysweep.units.corpus import Corpus

_TEXTS_MEASURED = 500


class SpeltTrial(OwnTrial):
    expected_methods: ClassVar[Sequence[str]]
    """Those that a reader would look for on its leaderboard."""

    @property
    def capabilities(self) -> Capability:
        return reduce(or_, (Capability[name] for name in self.imported.capabilities))

    def methods_not_asked(self) -> dict[str, str]:
        lacking = f"This method is not available for {self.imported.facts['architecture']}."
        return {name: lacking for name in self.expected_methods if METHODS[name].needs not in self.capabilities}

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        model, pieces = self.imported.model_id, self.imported.pieces_id
        loaders: Inputs = {
            model: lambda: Shared(plan.imported[self.task, model].for_workers),
            pieces: partial(load_spelt_units, store, pieces),
        }
        return super().inputs(plan, store) | loaders

    def corpus(self, context: Context) -> Corpus:
        return context.fetch(self.imported.pieces_id)[0]

    def load_model(self, context: Context, device: str) -> Any:
        return context.fetch(self.imported.model_id).value.reading(context.fetch(self.imported.pieces_id)[1], device)


def some_test_texts(cohort: Cohort, most: int = _TEXTS_MEASURED) -> list[str]:
    """Spread over the table."""
    return cohort.texts((rows := cohort.rows("test"))[:: -(-len(rows) // most)])


def located(name: str, choice: Any, paths: Paths, origin: str) -> tuple[tuple[Path, str], tuple[Path, str]]:
    """The folder and revision of a Hugging Face model, and of its tokeniser."""
    from raysweep.models.pretrained.hub import locate

    model = locate(name, choice.revision, paths.config_places(name), origin)
    if not (other := choice.tokenizer):
        return model, model
    return model, locate(other, None, paths.config_places(other), f"{origin}, tokenizer {other}", weights=False)
