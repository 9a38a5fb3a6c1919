"""Opening a sequence classifier with its own tokeniser, head and names for its classes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from raysweep.errors import InputError, counted
from raysweep.models.capabilities import Capability
from raysweep.models.pretrained.hub import UNMERGED, context_length, first_line, quietly, read_model
from raysweep.models.pretrained.tokenisers import Tokeniser, read_tokeniser
from raysweep.models.sequence.classifier import SequenceClassifier
from raysweep.models.sequence.network import Network
from raysweep.models.sequence.probing import probed
from raysweep.models.sequence.windows import Framing, LongNotes

_SUFFIX = "ForSequenceClassification"
_PROBE = "no fever today, and the chest is clear"
_NO_HEAD = (
    "Fine-tune it with AutoModelForSequenceClassification first, or let raysweep train a head on it with "
    "`notes.encoders: [{transformer: …}]`"
)


@dataclass(frozen=True, kw_only=True)
class OpenClassifier:
    network: Network
    capabilities: Capability
    tokeniser: Tokeniser
    framing: Framing
    names: list[str]
    """Of its outputs."""
    exclusive: bool
    warnings: list[str]

    def model(self, outputs: np.ndarray, *, exclusive: bool) -> SequenceClassifier:
        options: dict[str, Any] = {"mask_id": self.tokeniser.own.mask_token_id, "capabilities": self.capabilities}
        return SequenceClassifier(self.network, self.framing, outputs, exclusive=exclusive, **options)


@quietly()
def open_classifier(
    folder: Path,
    origin: str,
    *,
    tokeniser_folder: Path | None = None,
    max_length: int | None = None,
    long_notes: LongNotes = "cut",
    lowercase: bool | None = None,
) -> OpenClassifier:
    _require_classifier(folder, origin)
    model, report = read_model(folder, origin, "AutoModelForSequenceClassification")
    if missing := sorted(report["missing_keys"]):
        if any("lora_" in name for name in report["unexpected_keys"]):
            raise InputError(f"{origin}: {UNMERGED}")
        raise InputError(f"{origin}: it has no trained head, or lacks other weights ({missing[0]}). {_NO_HEAD}.")
    if extra := sorted(report["unexpected_keys"]):
        warnings = [f"{type(model).__name__} has no place for {counted(len(extra), 'saved weight')} ({extra[0]})."]
    else:
        warnings = []
    config = model.eval().requires_grad_(False).config
    if config.problem_type == "regression" and config.num_labels > 1:
        raise InputError(f"{origin}: its `problem_type` is regression, and only a classifier can be audited.")
    if config.problem_type == "regression":
        warnings.append("Its `problem_type` is regression. Its one output is taken as log odds.")
    if (bias := getattr(list(model.modules())[-1], "bias", None)) is not None and not bias.any():
        warnings.append("Every bias of its last layer is 0, as before training. Was it saved after fine-tuning?")
    tokeniser = read_tokeniser(tokeniser_folder or folder, origin, model, lowercase)
    length = context_length(model, tokeniser.own, max_length, origin)
    framing, network, capabilities = _tried(model, tokeniser.own, length, origin)
    if framing["max_length"] <= len(framing["opening"] + framing["closing"]):
        raise InputError(f"{origin}: a `max_length` of {framing['max_length']} has room for special tokens alone.")
    return OpenClassifier(
        network=network,
        capabilities=capabilities,
        tokeniser=tokeniser,
        framing=Framing(**framing, long_notes=long_notes, keeps_end=tokeniser.own.truncation_side == "left"),
        names=[str(config.id2label[number]) for number in range(config.num_labels)],
        exclusive=config.num_labels > 1 and config.problem_type != "multi_label_classification",
        warnings=warnings + tokeniser.warnings,
    )


def _require_classifier(folder: Path, origin: str) -> None:
    """From its config alone, before any weights are read."""
    import transformers

    if (folder / "adapter_config.json").is_file():
        raise InputError(f"{origin}: {UNMERGED}")
    try:
        config = json.loads((folder / "config.json").read_bytes())
        saved_as = (config.get("architectures") or [None])[0]
    except (OSError, ValueError, AttributeError):
        return  # loading it says what is wrong
    if config.get("auto_map") or not (saved_as is None or hasattr(transformers, saved_as)):
        raise InputError(
            f"{origin}: it needs code of its own ({saved_as or 'auto_map'}), which is never run. If that only changes "
            "its training, save it as the class that it extends. Otherwise give raysweep.check a function from texts "
            "to probabilities."
        )
    if saved_as and not saved_as.endswith(_SUFFIX):
        way = _NO_HEAD + ". To ask it a question, give a prompt" * getattr(transformers, saved_as).can_generate()
        raise InputError(f"{origin}: it was saved as a {saved_as}, with no trained head for whole texts. {way}.")


@torch.no_grad()
def _tried(model: Any, tokeniser: Any, length: int, origin: str) -> tuple[dict[str, Any], Network, Capability]:
    try:
        given = tokeniser(_PROBE, truncation=True, max_length=max(length, 8))
        places = [place for place, sequence in enumerate(given.sequence_ids()) if sequence is not None]
        ids, end = given["input_ids"], places[-1] + 1
        accepted = {"input_ids", "attention_mask", *["token_type_ids"] * any(given.get("token_type_ids", ()))}
        expected = model(**{name: torch.tensor([given[name]]) for name in accepted & given.keys()})[0]
        types = given["token_type_ids"][end:] if "token_type_ids" in accepted else ()
        framing = {"opening": tuple(ids[: places[0]]), "closing": tuple(ids[end:]), "max_length": length}
        return framing, *probed(model, np.array(ids), types, expected)
    except Exception as error:
        raise InputError(f"{origin}: it could not score a short text: {first_line(error)}.") from None
