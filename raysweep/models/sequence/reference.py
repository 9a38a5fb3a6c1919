"""A classifier as transformers' manual runs it, sharing nothing with raysweep's own routes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from raysweep.models.pretrained.hub import twin_of
from raysweep.models.sequence.windows import Framing


@torch.no_grad()
def reference_logits(
    model: Any, tokeniser: Any, texts: Sequence[str], framing: Framing, *, exclusive: bool
) -> np.ndarray:
    """(texts, outputs). Each call is of a new twin, so none depends on an earlier one."""

    def of_windows(text: str) -> torch.Tensor:
        windows = {"return_overflowing_tokens": True, "stride": framing.stride} if framing.long_notes != "cut" else {}
        given = tokeniser([text], truncation=True, max_length=framing.max_length, **windows)
        names = [name for name in given if name != "overflow_to_sample_mapping"]
        logits = torch.cat(
            [
                _called(model, {name: torch.tensor([given[name][n]], device=model.device) for name in names})
                for n in range(len(given["input_ids"]))
            ]
        )
        if framing.long_notes == "max" and len(logits) > 1:
            return (logits.log_softmax(dim=1) if exclusive else logits).max(dim=0).values
        sizes = [max(len(ids) - len(framing.opening + framing.closing), 1) for ids in given["input_ids"]]
        return logits.new_tensor(sizes) @ logits / sum(sizes)

    return np.array([of_windows(text).numpy() for text in texts])


def _called(model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    try:
        return twin_of(model).eval()(**inputs)[0].cpu().double()
    except TypeError:  # its tokeniser gives types of token, and it takes none
        return twin_of(model).eval()(inputs["input_ids"], attention_mask=inputs["attention_mask"])[0].cpu().double()
