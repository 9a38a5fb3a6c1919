"""Embedding, encoder, attention and a linear head, with a quick leave-one-out for local encoders."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from raysweep._util.arrays import as_float64
from raysweep.arrays.corpus import PADDING
from raysweep.models.batch import Batch
from raysweep.models.capabilities import Capability
from raysweep.models.fitting import denormals_flushed
from raysweep.models.link import link_for
from raysweep.models.pooled import Architecture, pooled_capabilities
from raysweep.models.pooled.attention import Additive, Attention, Labelwise, LogOdds, attention_for
from raysweep.models.pooled.base import PooledModel
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.models.pooled.encoders.base import Embedded, Encoder, States
from raysweep.models.pretrained.encoder import Transformer

_TINY = 1e-250


class Classifier(PooledModel):
    def __init__(self, architecture: Architecture, pretrained: Transformer | None = None) -> None:
        super().__init__()
        self.architecture, self.labels = architecture, architecture.labels
        self.link = link_for(exclusive=architecture.exclusive)
        self.embedding: nn.Module | None = None
        self.encoder: Encoder
        if pretrained is None:
            self.embedding = nn.Embedding(architecture.vocabulary_size, architecture.embedding_size, PADDING)
            self.encoder = ENCODERS[architecture.encoder].load()(architecture.embedding_size, architecture.hidden_size)
        else:
            self.encoder = pretrained
        self.head = nn.Linear(architecture.hidden_size, architecture.labels)
        # Built last, so that one seed starts every attention type from the same other weights.
        self.attention = attention_for(architecture)

    @property
    def capabilities(self) -> Capability:
        return pooled_capabilities(self.architecture.attention, self.reach)

    @property
    def embedding_size(self) -> int:
        return (self.pretrained or self.architecture).embedding_size

    @property
    def has_mask(self) -> bool:
        return self.pretrained is not None and self.pretrained.mask_id is not None

    @property
    def reach(self) -> int | None:
        return self.encoder.reach

    @property
    def pretrained(self) -> Transformer | None:
        return self.encoder if isinstance(self.encoder, Transformer) else None

    @torch.no_grad()
    def start_from(self, *, vectors: np.ndarray | None = None, word_scores: np.ndarray | None = None) -> None:
        """Take pretrained `vectors`, whose NaN rows keep their random start, and the regression's `word_scores`."""
        if vectors is not None and isinstance(self.embedding, nn.Embedding):
            pretrained = torch.tensor(vectors, device=self.device)
            self.embedding.weight.copy_(torch.where(pretrained.isnan(), self.embedding.weight, pretrained))
        self.with_word_scores(word_scores)

    def with_word_scores(self, word_scores: np.ndarray | None) -> None:
        if isinstance(self.attention, LogOdds):
            self.attention.word_scores = torch.tensor(word_scores).to(self.attention.word_scores)

    def trained_weights(self) -> dict[str, Tensor]:
        """All but those of a frozen transformer, which its revision pins."""
        frozen = self.pretrained is not None and self.pretrained.frozen
        return {name: value for name, value in self.state_dict().items() if not (frozen and name.startswith("encoder"))}

    def embed(self, ids: Tensor) -> Tensor:
        return self.pretrained.embed(ids) if self.pretrained else self.embedding(ids)  # type: ignore[misc]

    def encode(self, batch: Batch, scale: Tensor | None = None) -> States:
        if "states" in batch.beside and scale is None:
            return States(batch.beside["states"].to(self.dtype))
        if scale is not None and scale.ndim == 3:
            return self._encode_each(self.embed(batch.ids) * scale, batch)
        words, index = batch.distinct()
        return self.encoder(Embedded(self.embed(words), index, batch.mask, scale, batch.host_lengths))

    def encode_from_mask(self, batch: Batch, scale: Tensor) -> States:
        if self.pretrained is None:
            return super().encode_from_mask(batch, scale)
        return self._encode_each(self.pretrained.mask_embedding().lerp(self.embed(batch.ids), scale[..., None]), batch)

    def _encode_each(self, embeddings: Tensor, batch: Batch) -> States:
        index = torch.arange(batch.ids.numel(), device=self.device).view_as(batch.ids)
        return self.encoder(Embedded(embeddings.flatten(0, 1), index, batch.mask, lengths=batch.host_lengths))

    def attention_scores(self, states: States, batch: Batch) -> Tensor:
        """−∞ at padding."""
        if self.attention is None:
            raise ValueError("This classifier has no attention.")
        mask = batch.mask[:, None] if self.per_label else batch.mask
        return self.attention.scores(states, batch).masked_fill(~mask, -torch.inf)

    def for_label(self, label: int) -> PooledModel:
        if not isinstance(self.attention, Labelwise):
            return super().for_label(label)
        alone = deepcopy(self, {id(shared): shared for shared in (self.embedding, self.encoder, self.attention)})
        alone.architecture, alone.labels = replace(self.architecture, attention="additive", labels=1), 1
        with torch.device("meta"):  # so that no weights are drawn
            alone.attention = Additive(alone.architecture)
        alone.attention.inner, alone.attention.query = self.attention.inner, _one_output(self.attention.query, label)
        alone.head = _one_output(self.head, label)
        return alone

    def pool(self, states: States, batch: Batch) -> Tensor:
        if self.attention is None:
            return self.head(self.encoder.pool(states, batch.mask))
        return super().pool(states, batch)

    def _quick_deletions(self, units: np.ndarray, token_cap: int) -> np.ndarray:
        if self.attention is None or self.reach is None or self.per_label:
            return super()._quick_deletions(units, token_cap)
        return _local_deletions(self, self.attention, units, self.reach, token_cap)


@denormals_flushed()
def _local_deletions(
    model: Classifier, attention: Attention, text: np.ndarray, reach: int, token_cap: int
) -> np.ndarray:
    """Encode again only the states within `reach` of each deletion. NaN where no attention is left to share out."""
    scores, token_logits = (values[0] for values in _scores_and_logits(model, attention, [text]))
    peak, tokens = scores.max(), np.arange(len(text))

    def terms(scores: np.ndarray, token_logits: np.ndarray) -> np.ndarray:
        """Each token's part in the softmax's denominator, and then in each label's numerator."""
        return np.exp(scores - peak)[..., None] * np.insert(token_logits, 0, 1, axis=-1)

    # Sums from either end, since subtracting from the total would cancel where one token holds all the attention.
    parts = np.pad(terms(scores, token_logits), ((1, 1), (0, 0)))
    before, after = parts.cumsum(axis=0), parts[::-1].cumsum(axis=0)[::-1]
    sums = before[np.maximum(tokens - reach, 0)] + after[np.minimum(tokens + reach + 2, len(text) + 1)]

    span = 2 * reach  # a changed state sees this far from the deletion
    for some in np.split(tokens, tokens[:: max(1, token_cap // (2 * span))][1:]) if reach else ():
        windows = [np.append(text[max(token - span, 0) : token], text[token + 1 : token + span + 1]) for token in some]
        new_scores, new_logits = _scores_and_logits(model, attention, windows)
        source = np.maximum(some - span, 0)[:, None] + np.arange(new_scores.shape[1])
        source += source >= some[:, None]
        near = (np.abs(source - some[:, None]) <= reach) & (source < len(text))
        if not attention.reads_states:
            new_scores = scores[np.minimum(source, len(text) - 1)]
        sums[some] += terms(np.where(near, new_scores, -np.inf), new_logits).sum(axis=1)
    return sums[:, 1:] / np.where(sums[:, :1] > _TINY, sums[:, :1], np.nan)


@torch.no_grad()
def _scores_and_logits(
    model: Classifier, attention: Attention, texts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    batch = Batch.of(texts, model.device)
    states = model.encode(batch)
    return as_float64(attention.scores(states, batch)), as_float64(states.map(model.head).dense())


def _one_output(layer: nn.Linear, output: int) -> nn.Linear:
    alone = nn.Linear(layer.in_features, 1, bias=layer.bias is not None, device="meta")
    alone.load_state_dict({name: value[[output]] for name, value in layer.state_dict().items()}, assign=True)
    return alone.requires_grad_(False)
