"""One pass of a classifier over some sequences, by its own forward method. No sequence is ever padded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Readout = Literal["first", "last", "all"]


class Keep(Enum):
    """Which layers' attention a pass gives back."""

    NONE = auto()
    LAST = auto()
    ALL = auto()


@dataclass
class Pass:
    logits: Tensor  # (sequences, outputs)
    attention: list[list[Tensor]] = field(default_factory=list)
    """For each run of one length, each kept layer's (sequences, heads, queries, keys).

    The last layer may have the classified position as its only query.
    """
    resumed: list[Callable[[Tensor], Tensor]] = field(default_factory=list)
    """For each sequence, (n, outputs) from (n, heads, keys) in place of the classified position's last attention."""


def runs_of_one_length(sequences: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Each is (sequences, length)."""
    return (np.stack(list(run)) for _, run in groupby(sequences, len))


class Network:
    """Serves any architecture."""

    def __init__(self, model: Any, readout: Readout = "all", types: Sequence[int] = ()) -> None:
        """`types` are the token types of the closing special tokens, if any is not 0."""
        self.model, self.readout, self._last_types = model, readout, list(types)

    @property
    def device(self) -> torch.device:
        return self.model.device

    def embed(self, ids: np.ndarray) -> Tensor:
        return self.model.get_input_embeddings()(torch.as_tensor(ids, device=self.device))

    def classified(self, ids: np.ndarray) -> int:
        """The position whose state the head reads. A decoder passes over what it takes for padding."""
        is_text = ids != getattr(self.model.config, "pad_token_id", None)
        return int((np.arange(len(ids)) * is_text).argmax()) if self.readout == "last" else 0

    def read_from(self, ids: np.ndarray) -> np.ndarray:
        """How much the head reads each position."""
        if self.readout == "all":
            return np.full(len(ids), 1 / len(ids))
        return (np.arange(len(ids)) == self.classified(ids)).astype(float)

    def run(
        self,
        sequences: Sequence[np.ndarray],
        embeddings: Tensor | None = None,
        keep: Keep = Keep.NONE,
        lrp: bool = False,
    ) -> Pass:
        """`embeddings` take the place of the sequences' own, end to end."""
        logits, attention, done = [], [], 0
        for run in runs_of_one_length(sequences):
            for ids in [run] if self._can_batch(run) else np.split(run, len(run)):
                given = None if embeddings is None else embeddings[done : done + ids.size].unflatten(0, ids.shape)
                output, done = self._forward(ids, given, keep), done + ids.size
                logits.append(output.logits)
                attention += [] if keep == Keep.NONE else [list(output.attentions[-1 if keep == Keep.LAST else 0 :])]
        return Pass(torch.cat(logits), attention)

    def _can_batch(self, run: np.ndarray) -> bool:
        """A decoder refuses a batch if it has no padding id, and BART one whose rows have unequal numbers of ends."""
        config = self.model.config
        if config.is_encoder_decoder:
            return bool(np.ptp((run == config.eos_token_id).sum(axis=1)) == 0)
        return self.readout == "first" or getattr(config, "pad_token_id", None) is not None

    def _forward(self, run: np.ndarray, embeddings: Tensor | None, keep: Keep) -> Any:
        """Ids are always given, since many models work out positions from them."""
        ids = torch.as_tensor(run, device=self.device)
        inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "return_dict": True}
        if self._last_types:
            types = [0] * (ids.shape[1] - len(self._last_types)) + self._last_types
            inputs["token_type_ids"] = ids.new_tensor(types).expand_as(ids)
        with ExitStack() as stack:
            if embeddings is not None:
                # Longformer pads the ids itself.
                stack.enter_context(
                    self.model.get_input_embeddings().register_forward_hook(
                        lambda _, __, own: torch.cat([embeddings, own[:, ids.shape[1] :]], dim=1)
                    )
                )
            return self.model(**inputs, **({} if keep == Keep.NONE else {"output_attentions": True}))
