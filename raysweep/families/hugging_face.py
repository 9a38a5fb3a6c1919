"""What the families of Hugging Face models share: finding their files, and saying how they are run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from raysweep.arrays.corpus import TRANSFORMER_MEMORY
from raysweep.audit.methods import METHODS
from raysweep.families.base import Env
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability
from raysweep.space.load import Paths
from raysweep.space.models import OwnModel
from raysweep.store.entries import ImportedEntry

if TYPE_CHECKING:
    from raysweep.models.pretrained.hub import Saved
    from raysweep.models.pretrained.routes import OpenModel, Route

_BERTS_STATE_BYTES = 4 * 768 * 12  # for a token, which token caps are made for


class FromTransformers(OwnModel):
    revision: str | None = None
    tokenizer: str | None = None
    max_length: PositiveInt | None = None
    dtype: Literal["float32", "bfloat16"] | None = None


def shown_name(given: str, folder: Path, revision: str) -> str:
    """A model's name on the hub, or its folder's without the path."""
    return folder.name if revision.startswith("sha256:") else given


def token_cap_for(model: ImportedEntry, env: Env) -> int:
    """A larger model leaves less room, and its tokens take more."""
    from raysweep.models.devices import gpu_token_cap

    cap = gpu_token_cap(env.gpu_share, model.facts.get("weight_bytes", 0)) if env.gpu_share else env.token_cap
    return max(1, int(cap // TRANSFORMER_MEMORY / max(1, model.facts.get("state_bytes", 0) / _BERTS_STATE_BYTES)))


def agreement_sentence(model: ImportedEntry) -> str:
    """With a leading space, for a model that was compared with its own route."""
    if (gap := model.facts.get("gap")) is None:
        return ""
    return (
        f" It was run in {model.facts['dtype']}. On the shortest, a typical and the longest note, whole and with words "
        f"deleted, the audited probabilities were within {gap:.2g} of the model's own."
    )


def located(name: str, choice: FromTransformers, paths: Paths, origin: str) -> tuple["Saved", str, str]:
    """A Hugging Face model's folders, its revision, and its tokeniser's."""
    from raysweep.models.pretrained.adapters import ADAPTER_FILE, base_name
    from raysweep.models.pretrained.hub import Saved, locate

    folder, revision = locate(name, choice.revision, paths.config_places(name), origin)
    weights = folder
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


def route_facts(route: "Route", opened: "OpenModel", gap_from_given: float) -> dict[str, Any]:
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


def route_warnings(route: "Route") -> list[Finding]:
    if not route.lost:
        return []
    plainly = "On these notes raysweep's faster route does not give its own scores, so it is run plainly, {costs}."
    return [Finding("run_plainly", plainly, costs=lost_methods(route.lost, route.capabilities))]
