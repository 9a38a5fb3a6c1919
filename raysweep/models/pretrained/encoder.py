"""A pretrained transformer as an encoder, which reads a long note in windows that do not overlap."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from raysweep.arrays.corpus import MASK, NEW_WORDS, PADDING, Corpus, under_cap
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.models.batch import Batch, padded
from raysweep.models.devices import GPU, is_native, upload
from raysweep.models.pooled.encoders.base import Embedded, Encoder, States, look_up
from raysweep.models.pretrained.hub import quietly, read_model, refuse_weights, refused_as
from raysweep.models.pretrained.tokenisers import Framing, Tokeniser, read_tokeniser, special_ids

_PIECES_AT_ONCE = 2048
# Past this, as for one long note, a backward pass encodes each group of windows again rather than hold them all.
_MOST_PIECES_HELD = 4096
_AS_IT_IS = (
    "To audit a fine-tuned classifier as it is, use `raysweep check`, or `models: [{classifier: …}]` in its task."
)


class Transformer(Encoder):
    piece_ids: Tensor
    """The network's id for each of a corpus's token ids."""
    specials: Tensor
    trains_in_bfloat16 = True
    """On a GPU that has it. Scores and audits never use it."""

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
        self.mask_id = mask_id
        # Windows are made of rows of a table, which has a blank for padding, the special tokens, and a batch's pieces.
        # Any `long_notes` but "cut" gives every window.
        rows = tuple(range(1, 1 + len(opening) + len(closing)))
        self._framing = Framing(
            opening=rows[: len(opening)], closing=rows[len(opening) :], max_length=window, long_notes="mean"
        )
        self._takes_broadcast_masks: bool | None = None
        self.register_buffer("specials", torch.tensor([*opening, *closing], dtype=torch.long), persistent=False)
        self.register_buffer("piece_ids", torch.arange(network.get_input_embeddings().num_embeddings), persistent=False)

    def train(self, mode: bool = True) -> "Transformer":
        """Dropout stays off, so that a trial resumes exactly and its result does not depend on the token cap."""
        return super().train(False)

    def reading(self, piece_ids: np.ndarray) -> "Transformer":
        self.piece_ids = torch.tensor(piece_ids).to(self.piece_ids.device)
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
            words, index = batch.distinct()
            embedded = Embedded(self.embed(words), index, batch.mask, lengths=batch.host_lengths)
            encoded = self(embedded).dense().half().cpu().numpy()
            states |= {row: whole[: corpus.lengths[row]] for row, whole in zip(rows[group], encoded, strict=True)}
        return np.concatenate([states[row] for row in rows])

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(self.piece_ids[ids])

    def mask_embedding(self) -> Tensor:
        return self.network.get_input_embeddings()(self.piece_ids.new_tensor(self.mask_id))

    def forward(self, embedded: Embedded) -> States:
        mask, inputs = embedded.mask, look_up(embedded.vectors, embedded.index)
        if embedded.scale is not None:
            inputs = inputs * embedded.scale[..., None]
        lengths = mask.sum(dim=1).cpu().numpy() if embedded.lengths is None else embedded.lengths
        blank = inputs.new_zeros(1, inputs.shape[2])
        table = torch.cat([blank, self.network.get_input_embeddings()(self.specials), inputs.flatten(0, 1)])
        pieces = np.arange(1 + len(self.specials), len(table)).reshape(mask.shape)
        is_long = lengths.sum() > _MOST_PIECES_HELD and (len(lengths) == 1 or not mask.is_cuda)
        # A GPU's time goes in starting operators, and the token cap already bounds its memory.
        groups = self._grouped_windows(pieces, lengths, all_at_once=mask.is_cuda and not is_long)
        sources = np.concatenate([group.ravel() for group in groups])
        by_group = look_up(table, upload(sources, mask.device)).split([group.size for group in groups])
        encode: Any = partial(checkpoint, self._encode, use_reentrant=False)
        encode = encode if is_long and inputs.requires_grad else self._encode
        states = [
            encode(flat.view(*group.shape, -1), upload(group != PADDING, mask.device)).flatten(0, 1)
            for flat, group in zip(by_group, groups, strict=True)
        ]
        rows = torch.cat([*states, inputs.new_zeros(1, self.hidden_size)])
        if self.frozen:
            # Rounded as the cached states are, so that no result depends on what the cache had room for.
            rows = rows.detach().half().to(rows) + (rows - rows.detach())
        places = np.full(len(table), len(sources))  # the batch's padding is in no window, and gets the last row
        places[sources] = np.arange(len(sources))
        return States(look_up(rows, upload(places[pieces], mask.device)))

    def _grouped_windows(self, pieces: np.ndarray, lengths: np.ndarray, *, all_at_once: bool) -> list[np.ndarray]:
        """Each group is (windows, places), padded to its longest."""
        documents = (row[:length] for row, length in zip(pieces, lengths, strict=True))
        windows = [window.ids for rows in documents for window in self._framing.windows(rows)]
        if all_at_once:
            return [padded(windows)]
        sizes = np.array([*map(len, windows)]) - len(self.specials)
        return [padded([windows[number] for number in group]) for group in under_cap(sizes, _PIECES_AT_ONCE)]

    def _encode(self, windows: Tensor, real: Tensor) -> Tensor:
        if windows.is_cuda and self._takes_broadcast_masks is None:
            self._takes_broadcast_masks = self._use_fused_attention(windows)
        mask = real[:, None, None] if self._takes_broadcast_masks else real.long()
        is_training = torch.is_grad_enabled() and self.network.get_input_embeddings().weight.requires_grad
        halved = self.trains_in_bfloat16 and is_training and windows.is_cuda and is_native(GPU)
        with torch.autocast(windows.device.type, torch.bfloat16) if halved else nullcontext():
            return self.network(inputs_embeds=windows, attention_mask=mask)[0].to(windows.dtype)

    @torch.no_grad()
    def _use_fused_attention(self, like: Tensor) -> bool:
        """Returns whether a ready-made mask gives the same states. transformers waits for the GPU to read any other."""
        if not self.network._supports_sdpa:
            return False
        places = torch.arange(window := self._framing.max_length, device=like.device)
        table, real = self.network.get_input_embeddings(), torch.stack([places >= 0, places <= window // 2])
        windows = table(places % table.num_embeddings).expand(2, -1, -1)
        expected = self.network(inputs_embeds=windows, attention_mask=real.long())[0]
        self.network.set_attn_implementation("sdpa")
        with suppress(ValueError, RuntimeError, IndexError):
            states = self.network(inputs_embeds=windows, attention_mask=real[:, None, None])[0]
            return torch.allclose(states[real], expected[real], rtol=1e-3, atol=1e-3)
        return False

    def pool(self, states: States, mask: Tensor) -> Tensor:
        return (states.dense() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


@dataclass(frozen=True)
class OpenEncoder:
    encoder: Transformer
    tokeniser: Tokeniser
    warnings: list[Finding]

    def tokenise(self, texts: Sequence[str]) -> list[np.ndarray]:
        # A note that spells out "[SEP]" stays text.
        pairs = zip(texts, self.tokeniser.pieces(texts, split_special_tokens=True), strict=True)
        unknown = self.tokeniser.own.unk_token_id or 0
        return [pieces if len(pieces) else np.array([[unknown, 0, len(text)]]) for text, pieces in pairs]


@quietly()
def load_encoder(folder: Path, origin: str, *, window: int, frozen: bool, lowercase: bool | None = None) -> OpenEncoder:
    network, report = read_model(folder, origin, "AutoModel")
    missing = sorted(name for name in report["missing_keys"] if not name.startswith("pooler"))
    refuse_weights(origin, [f"{name} is missing" for name in missing])
    if network.config.is_encoder_decoder:
        raise InputError(f"{origin}: expected an encoder, such as BERT, and this is an encoder with a decoder.")
    tokeniser = read_tokeniser(folder, origin, network, lowercase)
    encoder, warnings = _wrapped(tokeniser, network, window, frozen, origin), list(tokeniser.warnings)
    if any(name.endswith("Classification") for name in network.config.architectures or ()):
        dropped = (
            "Under `transformer:` its trained head is dropped, and a new attention and head are trained on its "
            "states, so the verdicts are not about that classifier. {way}"
        )
        warnings.append(Finding("head_dropped", dropped, way=_AS_IT_IS))
    if _reads_one_way(network):
        decoder = (
            "It is a decoder, taken here as an encoder: a word's state reflects only the words before it in its "
            "window. {way}"
        )
        warnings.append(Finding("decoder_as_encoder", decoder, way=_AS_IT_IS))
    return OpenEncoder(encoder, tokeniser, warnings)


@torch.no_grad()
def _reads_one_way(network: Any) -> bool:
    with suppress(RuntimeError):  # some encoders need a longer text
        return torch.equal(*(network(torch.tensor([[2, 3, last]]))[0][0, 0] for last in (2, 4)))
    return False


def _wrapped(tokeniser: Tokeniser, network: Any, window: int, frozen: bool, origin: str) -> Transformer:
    """The encoder, once a whole window through it has given what the network gives by itself."""
    with refused_as(f"{origin}: it could not encode a `window` of {window} pieces"):
        opening, closing = special_ids(tokeniser.own)
        ids = tokeniser.own("a " * window, truncation=True, max_length=window)["input_ids"]
        inside = slice(len(opening), len(ids) - len(closing))
        encoder = Transformer(
            network, opening=opening, closing=closing, window=window, frozen=frozen, mask_id=tokeniser.mask_id
        )
        with torch.no_grad():
            expected, index = network(torch.tensor([ids]))[0][:, inside], torch.arange(len(ids[inside]))[None]
            states = encoder(Embedded(encoder.embed(torch.tensor(ids[inside])), index, index >= 0)).dense()
        if not torch.allclose(states, expected, rtol=1e-2, atol=1e-3):
            raise ValueError("its states from embeddings differ from its states from ids, so gradients would mislead")
    return encoder
