"""Whether a statement follows from the units that it drew on, by an entailment model that the user names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from raysweep.errors import InputError
from raysweep.models.pretrained.hub import Precision, Saved, context_length, quietly, read_as_run, refuse_weights
from raysweep.models.pretrained.tokenisers import read_tokeniser


@dataclass(frozen=True)
class Judge:
    model: Any
    tokeniser: Any
    length: int
    entails: int
    """The number of that output."""

    @classmethod
    @quietly()
    def of(cls, saved: Saved, origin: str) -> Self:
        model, report = read_as_run(saved, origin, "AutoModelForSequenceClassification", Precision("float32"))
        names = {name.lower(): number for number, name in model.config.id2label.items()}
        if not (entails := [number for name, number in names.items() if name.startswith("entail")]):
            raise InputError(f"{origin}: none of its outputs is named entailment, so it is no model of that.")
        refuse_weights(origin, [f"{name} is missing" for name in sorted(report["missing_keys"])])
        tokeniser = read_tokeniser(saved.tokeniser, origin, model, as_saved=True).own
        return cls(model, tokeniser, context_length(model, tokeniser, None, origin), entails[0])

    @quietly()
    @torch.no_grad()
    def support(self, premise: Sequence[str], statement: str) -> float | None:
        """The probability of entailment. None if the two do not fit, as a cut could hide the very denial."""
        options = {"return_tensors": "pt", "split_special_tokens": True, "verbose": False}
        given = self.tokeniser(" ".join(" ".join(premise).split()), statement, **options).to(self.model.device)
        if given["input_ids"].shape[1] > self.length:
            return None
        return self.model(**given).logits[0].softmax(dim=0)[self.entails].item()
