"""A pretrained transformer, which reads a long note in windows that do not overlap (Huang et al., 2022)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from raysweep.models.batch import Batch
from raysweep.models.pooled.encoders.base import Embedded, Encoder, States, look_up
from raysweep.units.corpus import MASK, NEW_WORDS, Corpus, under_cap

_PIECES_AT_ONCE = 2048
# Past this, as for one long note, a backward pass encodes each group of windows again rather than hold them all.
_MOST_PIECES_HELD = 4096


class Transformer(Encoder):
    piece_ids: Tensor
    """The network's id for each of a corpus's token ids."""

    def __init__(
        self,
        network: Any,
        *,
        opening: Sequence[int],
        closing: Sequence[int],
        window: int,
        frozen: bool,
        mask_id: int | None = None,
    ) -> None:
        """`network` is a Hugging Face encoder. It expects the special ids `opening` and `closing` around a window."""
        self.embedding_size, self.hidden_size = network.get_input_embeddings().embedding_dim, network.config.hidden_size
        super().__init__(self.embedding_size, self.hidden_size)
        self.network, self.frozen = network.eval().requires_grad_(not frozen), frozen
        self._specials, self._opening = [*opening, *closing], len(opening)
        self.mask_id = mask_id
        self._room = window - len(self._specials)
        self.register_buffer("piece_ids", torch.arange(network.get_input_embeddings().num_embeddings), persistent=False)

    def train(self, mode: bool = True) -> "Transformer":
        """Dropout stays off, so that a trial resumes exactly and its result does not depend on the token cap."""
        return super().train(False)

    def reading(self, piece_ids: np.ndarray) -> "Transformer":
        self.piece_ids = torch.tensor(piece_ids)
        return self

    @torch.no_grad()
    def with_new_words(self) -> "Transformer":
        """Each gets a new piece, drawn with the others' mean and spread. The mask is its own, if it has one."""
        table = self.network.get_input_embeddings()
        spread, mean = torch.std_mean(table.weight, dim=0)
        drawn = torch.randn(len(NEW_WORDS), len(mean), generator=torch.Generator().manual_seed(0))
        new_ids = len(table.weight) + torch.tensor(NEW_WORDS)
        new_ids[MASK] = new_ids[MASK] if self.mask_id is None else self.mask_id
        table.weight = torch.nn.Parameter(torch.cat([table.weight, mean + spread * drawn]), not self.frozen)
        table.num_embeddings, self.piece_ids = len(table.weight), torch.cat([self.piece_ids, new_ids])
        return self

    @torch.no_grad()
    def encode_pack(self, corpus: Corpus, rows: np.ndarray, token_cap: int) -> np.ndarray:
        """(the rows' tokens end to end, hidden), in float16."""
        states: dict[int, np.ndarray] = {}
        for group in under_cap(corpus.lengths[rows], token_cap):
            batch = Batch.from_corpus(corpus, rows[group], self.piece_ids.device)
            words, index = batch.ids.unique(return_inverse=True)
            encoded = self(Embedded(self.embed(words), index, batch.mask)).dense().half().cpu().numpy()
            states |= {row: padded[: corpus.lengths[row]] for row, padded in zip(rows[group], encoded, strict=True)}
        return np.concatenate([states[row] for row in rows])

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(self.piece_ids[ids])

    def mask_embedding(self) -> Tensor:
        return self.network.get_input_embeddings()(self.piece_ids.new_tensor(self.mask_id))

    def forward(self, embedded: Embedded) -> States:
        mask, inputs = embedded.mask, look_up(embedded.vectors, embedded.index)
        if embedded.scale is not None:
            inputs = inputs * embedded.scale[..., None]
        documents = inputs[mask].split(mask.sum(dim=1).tolist())
        windows = [window for document in documents for window in document.split(self._room)]
        lengths = np.array([len(window) for window in windows])
        encoded: dict[int, Tensor] = {}
        for group in under_cap(lengths, _PIECES_AT_ONCE):
            members = [windows[number] for number in group]
            if inputs.requires_grad and lengths.sum() > _MOST_PIECES_HELD:
                states = checkpoint(self._encode, *members, use_reentrant=False)
            else:
                states = self._encode(*members)
            encoded |= dict(zip(group.tolist(), states, strict=True))
        rows = torch.cat([encoded[number] for number in range(len(windows))])
        if self.frozen:
            # Rounded as the cached states are, so that no result depends on what the cache had room for.
            rows = rows.detach().half().to(rows) + (rows - rows.detach())
        return States(rows.new_zeros(*mask.shape, rows.shape[1]).masked_scatter(mask[..., None], rows))

    def _encode(self, *windows: Tensor) -> list[Tensor]:
        specials = self.network.get_input_embeddings()(self.piece_ids.new_tensor(self._specials))
        wrapped = [torch.cat([specials[: self._opening], window, specials[self._opening :]]) for window in windows]
        mask = pad_sequence([self.piece_ids.new_ones(len(window)) for window in wrapped], batch_first=True)
        states = self.network(inputs_embeds=pad_sequence(wrapped, batch_first=True), attention_mask=mask)[0]
        return [row[self._opening :][: len(window)] for row, window in zip(states, windows, strict=True)]

    def pool(self, states: States, mask: Tensor) -> Tensor:
        return (states.dense() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
