"""What trials share whose units are spelt in their model's own symbols, and whose model's capabilities were tried."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import or_
from typing import TYPE_CHECKING, Any, ClassVar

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

if TYPE_CHECKING:
    from raysweep.models.pretrained.comparison import Route
    from raysweep.models.pretrained.hub import Saved

_TEXTS_MEASURED = 500
_BERTS_STATE_BYTES = 4 * 768 * 12  # for a token, which token caps are made for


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

    def token_cap(self, context: Context) -> int:
        """A larger model leaves less room, and its tokens take more."""
        from raysweep.models.devices import gpu_token_cap

        facts = self.imported.facts
        if context.gpu_share:
            context = replace(context, token_cap=gpu_token_cap(context.gpu_share, facts.get("weight_bytes", 0)))
        return max(1, int(super().token_cap(context) / max(1, facts.get("state_bytes", 0) / _BERTS_STATE_BYTES)))

    def agreement_sentence(self) -> str:
        """With a leading space, for a model that was compared with its own route."""
        if (gap := self.imported.facts.get("gap")) is None:
            return ""
        return (
            f" It was run in {self.imported.facts['dtype']}. On the shortest, a typical and the longest note, "
            f"whole and with words deleted, the audited probabilities were within {gap:.2g} of the model's own."
        )

    def corpus(self, context: Context) -> Corpus:
        return context.fetch(self.imported.pieces_id)[0]

    def load_model(self, context: Context, device: str) -> Any:
        return context.fetch(self.imported.model_id).value.reading(context.fetch(self.imported.pieces_id)[1], device)


def some_test_texts(cohort: Cohort, most: int = _TEXTS_MEASURED) -> list[str]:
    """Spread over the table."""
    return cohort.texts((rows := cohort.rows("test"))[:: -(-len(rows) // most)])


def located(name: str, choice: Any, paths: Paths, origin: str) -> tuple["Saved", str, str]:
    """A Hugging Face model's folders, its revision, and its tokeniser's."""
    from raysweep.models.pretrained.adapters import ADAPTER_FILE, base_name
    from raysweep.models.pretrained.hub import Saved, locate

    weights, revision = folder, _ = locate(name, choice.revision, paths.config_places(name), origin)
    if base := base_name(folder, origin):
        places = [*paths.config_places(base), folder / base]
        weights, of_base = locate(base, None, places, f"{origin}, its base {base}")
        revision = f"{revision} on {of_base}"
    has_own = weights == folder or any(folder.glob("tokenizer*"))
    tokeniser, of_tokeniser = folder if has_own else weights, revision
    if other := choice.tokenizer:
        about = f"{origin}, tokenizer {other}"
        tokeniser, of_tokeniser = locate(other, None, paths.config_places(other), about, weights=False)
    return Saved(weights, tokeniser, folder if (folder / ADAPTER_FILE).is_file() else None), revision, of_tokeniser


def route_facts(route: "Route", opened: Any, gap_from_given: float) -> dict[str, Any]:
    """What a report and a trial need to know of how a Hugging Face model is run."""
    model = opened.reference
    size = 2 if opened.precision.name == "bfloat16" else 4
    states = size * getattr(model.config, "hidden_size", 0) * getattr(model.config, "num_hidden_layers", 0)
    facts = {"gap": max(route.gap, gap_from_given), "dtype": str(opened.precision), "state_bytes": states}
    return facts | {"architecture": type(model).__name__, "weight_bytes": size * model.num_parameters()}


def lost_methods(lost: Capability, kept: Capability) -> str:
    """What a route with fewer capabilities costs, as the end of a sentence."""
    names = [name for name, method in METHODS.items() if method.needs in lost | kept and method.needs not in kept]
    names += ["matters"] if Capability.PERMUTE_ATTENTION in lost else []
    return f"which costs it {', '.join(names)}"


def route_warnings(route: "Route") -> list[str]:
    if not route.lost:
        return []
    costs = lost_methods(route.lost, route.capabilities)
    return [f"On these notes raysweep's faster route does not give its own scores, so it is run plainly, {costs}."]
