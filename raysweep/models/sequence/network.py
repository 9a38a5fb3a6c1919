"""A classifier's passes over sequences by its own forward method, and what a pass keeps of its attention."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import groupby
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from raysweep.models.pretrained.hub import twin_of
from raysweep.models.pretrained.tokenisers import SPECIAL

Readout = Literal["first", "last", "end", "all"]
"""Which position the head reads. The `last` is the last that is not padding."""
# Past this length, a sequence's attention matrices outweigh its states.
_MATRIX_LENGTH = 128
_WEIGHTS_AT_ONCE = 2**22


class Keep(Enum):
    """Which layers' attention a pass gives back."""

    NONE = auto()
    LAST = auto()
    ALL = auto()


class Trace:
    """What the head reads, carried back through a run's attention as the gradient comes: the last layer first."""

    def __init__(self, read: Tensor) -> None:
        """`read` and each of `rows` are (sequences, pieces)."""
        self.layers, self.rows = 0, dict.fromkeys(("attention", "rollout", "for", "against"), read)

    @torch.no_grad()
    def add(self, weights: Tensor, slopes: Tensor) -> None:
        """Each is (sequences, heads, queries, keys). No two layers' matrices are ever multiplied."""

        def through(name: str, heads: Tensor) -> Tensor:
            mean = heads.mean(dim=1, dtype=torch.float32)
            return mean[:, 0] if mean.shape[1] == 1 else (self.rows[name][:, None] @ mean)[:, 0]

        weighted, passed = weights * slopes, through("rollout", weights)
        self.rows = {
            "attention": self.rows["attention"] if self.layers else passed,
            "rollout": (self.rows["rollout"] + passed) / 2,
            "for": self.rows["for"] + through("for", weighted.relu()),
            "against": self.rows["against"] + through("against", weighted.neg_().relu_()),
        }
        self.layers += 1

    def by_sequence(self) -> list[dict[str, Tensor]]:
        return [dict(zip(self.rows, rows, strict=True)) for rows in zip(*self.rows.values(), strict=True)]


@dataclass
class Pass:
    logits: Tensor  # (sequences, outputs)
    attention: list[list[Tensor]] = field(default_factory=list)
    """For each run of one length, each kept layer's (sequences, heads, queries, keys).

    The last layer may have the classified position as its only query.
    """
    resumed: list[Callable[[Tensor], Tensor]] = field(default_factory=list)
    """For each sequence, (n, outputs) from (n, heads, queries, keys) in place of the last layer's attention."""
    traces: list[Trace] = field(default_factory=list)
    """For each run, if all attention is kept. They are filled when the logits are differentiated."""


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

    def twin(self) -> Self:
        """To try things on."""
        twin = copy(self)
        twin.model = twin_of(self.model)
        return twin

    def trace(self, run: np.ndarray) -> Trace:
        return Trace(torch.tensor(np.array([*map(self.read_from, run)]), dtype=torch.float32, device=self.device))

    def embed(self, ids: np.ndarray) -> Tensor:
        return self.model.get_input_embeddings()(torch.as_tensor(ids, device=self.device))

    def classified(self, ids: np.ndarray) -> int:
        """The position whose state the head reads. A decoder passes over what it takes for padding."""
        if self.readout == "end":
            return len(ids) - 1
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
        logits, attention, traces, done = [], [], [], 0
        for run in runs_of_one_length(sequences):
            for ids in [run] if self._can_batch(run) else np.split(run, len(run)):
                given = None if embeddings is None else embeddings[done : done + ids.size].unflatten(0, ids.shape)
                output, done = self._forward(ids, given, keep), done + ids.size
                logits.append(output.logits)
                if keep != Keep.NONE:
                    attention.append(list(output.attentions[-1:] if keep == Keep.LAST else output.attentions))
                if keep == Keep.ALL and output.logits.requires_grad:
                    traces.append(self.trace(ids))
                    for weights in output.attentions:
                        weights.register_hook(partial(traces[-1].add, weights.detach()))
        return Pass(torch.cat(logits), attention, traces=traces)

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
                        lambda _, __, of_ids: torch.cat([embeddings, of_ids[:, ids.shape[1] :]], dim=1)
                    )
                )
            return self.model(**inputs, **({} if keep == Keep.NONE else {"output_attentions": True}))


class Fresh(Network):
    """For a model that a call can change: each sequence goes alone through a new twin."""

    def _can_batch(self, run: np.ndarray) -> bool:
        return False

    def _forward(self, run: np.ndarray, embeddings: Tensor | None, keep: Keep) -> Any:
        return Network._forward(self.twin(), run, embeddings, keep)


def in_passes(sequences: Sequence[np.ndarray], token_cap: int, *, matrices: bool) -> Iterator[np.ndarray]:
    """Places in `sequences`, with equal lengths together. With `matrices`, few long ones share a pass."""
    lengths = np.array([*map(len, sequences)])
    order = np.argsort(lengths, kind="stable")
    costs = (lengths * np.maximum(lengths / _MATRIX_LENGTH, 1) if matrices else lengths)[order]
    start, load = 0, 0.0
    for place, cost in enumerate(costs):
        if load and load + cost > token_cap:
            yield order[start:place]
            start, load = place, 0
        load += cost
    if load:
        yield order[start:]


@dataclass(frozen=True)
class LastLayer:
    attention: Tensor  # (heads, queries, pieces), from the positions that the head reads
    owners: np.ndarray
    """For each piece, its unit or SPECIAL."""
    resumed: Callable[[Tensor], Tensor]

    @torch.no_grad()
    def permuted(self, orders: np.ndarray) -> Tensor:
        """(orders, outputs), when in each head the units trade their attention.

        Pieces keep their parts of a unit's, and special tokens keep theirs.
        """
        is_word = self.owners != SPECIAL
        units, words = np.unique(self.owners[is_word], return_inverse=True)
        # Special tokens are one more word, which trades with none.
        words_of, sources = np.full(len(is_word), len(units)), np.full((len(orders), len(is_word)), len(units))
        # An order of the whole document gives one of this sequence's units.
        words_of[is_word], sources[:, is_word] = words, orders[:, units].argsort(axis=1).argsort(axis=1)[:, words]
        by_piece, places = self.attention.float().clamp(min=1e-30), self._tensor(words_of)
        by_word = by_piece.new_zeros(*by_piece.shape[:2], len(units) + 1).index_add_(2, places, by_piece)
        parts, at_once = by_piece / by_word[..., places], max(1, _WEIGHTS_AT_ONCE // by_piece.numel())
        return torch.cat(
            [
                self.resumed((by_word[..., some].permute(2, 0, 1, 3) * parts).to(self.attention.dtype))
                for some in self._tensor(sources).split(at_once)
            ]
        )

    def _tensor(self, places: np.ndarray) -> Tensor:
        return torch.as_tensor(places, device=self.attention.device)
