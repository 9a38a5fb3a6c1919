"""A user's own model, of notes or of series, as the audits need it."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from raysweep._util.arrays import as_float64
from raysweep.arrays.grid import Grid
from raysweep.errors import counted
from raysweep.models.batch import Batch
from raysweep.models.capabilities import Capability, Model
from raysweep.models.custom.protocol import ModelError, call, require_attention, require_shape
from raysweep.models.devices import MOST_RNN_STEPS, cudnn_only_if
from raysweep.models.pooled import custom_capabilities
from raysweep.models.pooled.base import PooledModel
from raysweep.models.pooled.encoders.base import States

_LINEAR_TOLERANCE = 1e-4
_PLAIN_RNNS = nn.RNN, nn.LSTM, nn.GRU
_DOCUMENTS_TRIED, _UNITS_TRIED = 8, 256


@dataclass(frozen=True)
class _Padded(States):
    lengths: list[int] = field(default_factory=list)


class CustomModel(PooledModel):
    """Runs the user's model on documents of one length at a time, and checks all that comes back."""

    def __init__(self, module: Any, *, labels: int, per_label: bool, linear: bool, grid: Grid | None = None) -> None:
        """A model of series needs the `grid`, by hours."""
        super().__init__()
        self.module, self.labels, self.linear, self.grid = module, labels, linear, grid
        self._all_labels, self._per_label = labels, per_label
        self._only: int | None = None
        # A subclass may drop weights in training mode, so it stays in the other.
        self._suits_cudnn = all(type(part) in _PLAIN_RNNS for part in self.modules() if isinstance(part, nn.RNNBase))
        self.train()

    @classmethod
    def probed(
        cls, module: Any, documents: Sequence[np.ndarray], labels: int | None = None, grid: Grid | None = None
    ) -> "CustomModel":
        """Try the model on some documents' ids, to learn its kind of attention and whether its head is linear."""
        module.eval().requires_grad_(False)
        # Half precision cannot hold an output to within ε.
        module = module if next(module.parameters()).dtype == torch.float64 else module.float()
        with torch.no_grad(), cudnn_only_if(len(documents[0]) <= MOST_RNN_STEPS):
            attention, logits = _called_plainly(module, documents[0][None], grid, labels)
        model = cls(module, labels=logits.shape[1], per_label=attention.ndim == 3, linear=True, grid=grid)
        if grid is None:
            model._require_any_length(documents)
        model._require_documents_apart(documents)
        model.linear = all(map(model._tried_and_linear, documents[:_DOCUMENTS_TRIED]))
        return model

    @property
    def capabilities(self) -> Capability:
        return custom_capabilities(per_label=self._per_label and self._only is None, linear=self.linear)

    @property
    def embedding_size(self) -> int:
        ids = np.zeros(1, np.int64) if self.grid is None else self.grid.document(0)
        return _embedded(self.module, torch.tensor(ids[None]), self.grid).shape[-1]

    def train(self, mode: bool = True) -> "CustomModel":
        """Always for evaluation. But cuDNN refuses a recurrent layer's backward pass in that mode."""
        super().train(False)
        for layer in (layer for layer in self.modules() if type(layer) in _PLAIN_RNNS):
            layer.train().dropout = 0.0  # type: ignore[assignment]
            layer.flatten_parameters()  # type: ignore[operator]
        return self

    def for_label(self, label: int) -> "CustomModel":
        alone = copy(self)
        alone._only, alone.labels = label, 1
        return alone

    def encode(self, batch: Batch, scale: Tensor | None = None) -> _Padded:
        def encode(rows: list[int], length: int) -> Tensor:
            embeddings = _embedded(self.module, batch.ids[rows, :length], self.grid)
            require_shape("embed", embeddings, documents=len(rows), tokens=length, size=None)
            with cudnn_only_if(length <= MOST_RNN_STEPS and (scale is None or self._suits_cudnn)):
                scaled = embeddings if scale is None else embeddings * torch.atleast_3d(scale[rows, :length])
                states = call(self.module, "encode", scaled)
            require_shape("encode", states, documents=len(rows), tokens=length, hidden=None)
            return pad(states, (0, 0, 0, batch.ids.shape[1] - length))

        lengths = batch.host_lengths.tolist()
        return _Padded(_by_length(encode, lengths), lengths=lengths)

    def attend(self, states: _Padded, batch: Batch) -> Tensor:  # type: ignore[override]
        def attend(rows: list[int], length: int) -> Tensor:
            attention = self._whole_attention(states.rows[rows, :length])
            return pad(attention if self._only is None else attention[:, self._only], (0, batch.ids.shape[1] - length))

        return _by_length(attend, states.lengths)

    def attention_scores(self, states: _Padded, batch: Batch) -> Tensor:  # type: ignore[override]
        return self.attend(states, batch).log()

    def logits_under(self, attention: Tensor, states: _Padded) -> Tensor:  # type: ignore[override]
        def logits(rows: list[int], length: int) -> Tensor:
            return self._logits(states.rows[rows, :length], attention[rows][..., :length])

        return _by_length(logits, states.lengths)

    def document_logits(self, states: Tensor, attentions: Tensor) -> Tensor:
        return self._logits(states.expand(len(attentions), -1, -1), attentions.to(states.dtype))

    def token_logits(self, states: _Padded, attention: Tensor) -> Tensor | None:  # type: ignore[override]
        if not self.linear:
            return None
        logits = attention.new_zeros(len(attention), attention.shape[-1], self.labels)
        for row, length in enumerate(states.lengths):
            terms = self._linear_terms(states.rows[row, :length].detach(), attention[row, ..., :length])
            if terms is None:
                raise ModelError(
                    "the head was linear in the attention on the documents tried first, and is not on this one; "
                    "set `linear: false` for this model"
                )
            logits[row, :length] = terms
        return logits

    @torch.no_grad()
    def _require_any_length(self, documents: Sequence[np.ndarray]) -> None:
        for extreme in (documents[0][:1], max(documents, key=len)):  # erasure may leave a single token
            try:
                self(Batch.of([extreme], self.device))
            except ModelError as error:
                raise ModelError(f"on a document of {counted(len(extreme), 'token')}, {error}") from None

    @torch.no_grad()
    def _require_documents_apart(self, documents: Sequence[np.ndarray]) -> None:
        """A document must get the same from every method, whatever is beside it."""
        first = max(documents[:_DOCUMENTS_TRIED], key=len)
        if self.grid is None:
            first = first[:_UNITS_TRIED]
        others = np.random.default_rng(0).choice(np.concatenate(documents[:100]), (2, len(first)))

        def outputs(batch: Batch, row: int) -> dict[str, Tensor]:
            attention = self.attend(states := self.encode(batch), batch)
            logits = self.logits_under(attention, states)
            return {"embed() or encode()": states.rows[row], "attend()": attention[row], "logits()": logits[row]}

        alone, again = (outputs(Batch.of([first], self.device), 0) for _ in range(2))
        if not all(_agree(alone[name], again[name]) for name in alone):
            raise ModelError("a document must get the same logits each time; is dropout or noise still on?")
        for name, beside in outputs(Batch.of([others[0], first, others[1]], self.device), 1).items():
            if not _agree(alone[name], beside):
                raise ModelError(
                    f"a document's output must not depend on the others in its batch, and in {name} it does; look for "
                    "a layer without batch_first=True, or a mean, norm or softmax over the first axis"
                )

    @torch.enable_grad()
    def _tried_and_linear(self, document: np.ndarray) -> bool:
        batch = Batch.of([document, document], self.device)
        scale = torch.ones_like(batch.ids, dtype=self.dtype, requires_grad=True)
        states = self.encode(batch, scale)
        attention = self.attend(states, batch)
        logits = self.logits_under(attention, states)
        if not logits.requires_grad or torch.autograd.grad(logits.sum(), scale, allow_unused=True)[0] is None:
            raise ModelError("the logits must be differentiable in the embeddings, and no gradient came back")
        if not torch.allclose(logits[0], logits[1], rtol=1e-3, atol=1e-3):
            raise ModelError("two copies of one document must get the same logits; is dropout or noise still on?")
        return self._linear_terms(states.rows[0].detach(), attention[0]) is not None

    def _whole_attention(self, states: Tensor) -> Tensor:
        attention = call(self.module, "attend", states)
        require_attention(attention, len(states), self._all_labels, states.shape[1])
        return attention

    def _logits(self, states: Tensor, attention: Tensor) -> Tensor:
        if self._only is not None:
            # The other labels keep their own attention, which is held fixed if this one's is.
            others = self._whole_attention(states if attention.requires_grad else states.detach())
            attention = others.select_scatter(attention, 1, self._only)
        logits = call(self.module, "logits", states, attention)
        require_shape("logits", logits, documents=len(states), labels=self._all_labels)
        if not logits.isfinite().all():
            raise ModelError("logits() must give finite numbers, and gave NaN or infinity")
        return logits if self._only is None else logits[:, [self._only]]

    def _linear_terms(self, states: Tensor, attention: Tensor) -> Tensor | None:
        """(tokens, labels): the head's tangent at `attention`, if that predicts the head far away from there too."""
        with torch.enable_grad():
            point = attention.detach().clone().requires_grad_()
            logits = self.document_logits(states, point[None])[0]
            if not logits.requires_grad:
                raise ModelError("logits() must use the attention that it is given, and no gradient came back to it")
            slopes = torch.stack([torch.autograd.grad(logit, point, retain_graph=True)[0] for logit in logits])
        slopes = slopes.diagonal().T if self.per_label else slopes  # (labels, tokens)
        with torch.no_grad():
            terms = slopes + (logits - (slopes * point).sum(dim=-1))[:, None]
            for trial in _far_attentions(terms if self.per_label else terms[0]):
                error = self.document_logits(states, trial[None])[0] - (terms * trial).sum(dim=-1)
                if not error.abs().max() <= _LINEAR_TOLERANCE * terms.abs().max().clamp(min=1):
                    return None
        return terms.T


class ByOtherUnits(Model):
    """A model of series embeds and attends to hours, so of variables or cells it can only be asked for scores."""

    def __init__(self, module: Any, grid: Grid, labels: int) -> None:
        self._module, self._grid, self.labels = module, grid, labels

    @torch.no_grad()
    def logits_of(self, documents: Sequence[np.ndarray], token_cap: int) -> np.ndarray:
        logits, at_once = np.empty((len(documents), self.labels)), max(1, token_cap // self._grid.values.shape[1])
        for first in range(0, len(documents), at_once):
            ids = np.array([*map(self._grid.completed, documents[first : first + at_once])])
            logits[first : first + at_once] = as_float64(_called_plainly(self._module, ids, self._grid, self.labels)[1])
        return logits


def _embedded(module: Any, ids: Tensor, grid: Grid | None) -> Tensor:
    like = next(module.parameters())
    if grid is None:
        return call(module, "embed", ids.to(like.device))
    embeddings = call(module, "embed", *(torch.tensor(part).to(like) for part in grid.filled(ids.cpu().numpy())))
    if embeddings.isnan().any():
        raise ModelError("embed() gave NaN; it must impute what was not measured")
    return embeddings


def _called_plainly(module: Any, ids: np.ndarray, grid: Grid | None, labels: int | None) -> tuple[Tensor, Tensor]:
    """The attention and the logits of (documents, units), checked."""
    tokens = ids.shape[1] if grid is None else grid.values.shape[1]
    states = call(module, "encode", _embedded(module, torch.tensor(ids), grid))
    require_shape("encode", states, documents=len(ids), tokens=tokens, hidden=None)
    attention = call(module, "attend", states)
    require_attention(attention, len(ids), None, tokens)
    logits = call(module, "logits", states, attention)
    require_shape("logits", logits, documents=len(ids), labels=labels)
    return attention, logits


def _agree(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).abs().max() <= 1e-3 * first.abs().max() + 1e-5)


def _far_attentions(terms: Tensor) -> Tensor:
    """Attentions of the shape of `terms`: on its lowest token, on its highest, level, and some drawn at random."""
    noise = torch.randn(6, *terms.shape, generator=torch.Generator().manual_seed(0)).to(terms)
    sharpness = torch.tensor([0, 1, 3, 10, 1e4, 1e4]).to(terms).view(-1, *[1] * terms.ndim)
    ends = nn.functional.one_hot(torch.stack([terms.argmin(dim=-1), terms.argmax(dim=-1)]), terms.shape[-1])
    return torch.cat([ends.to(terms), (noise * sharpness).softmax(dim=-1)])


def _by_length(work: Callable[[list[int], int], Tensor], lengths: list[int]) -> Tensor:
    groups = {length: [row for row, size in enumerate(lengths) if size == length] for length in set(lengths)}
    order = np.argsort(np.concatenate(list(groups.values())))
    return torch.cat([work(rows, length) for length, rows in groups.items()])[order]
