"""A bidirectional LSTM that needs no packed sequences, whose backward pass on a CPU is quadratic in length."""

import torch
from torch import Tensor, nn

from raysweep.models.devices import MOST_RNN_STEPS
from raysweep.models.pooled.encoders.base import Embedded, Encoder, States, look_up
from raysweep.models.pooled.encoders.recurrence import Recurrence, sigmoids_first

# With fewer documents, as when they are long, the per-word recurrence loses more to Python's loop than it saves.
_LEAST_DOCUMENTS, _LEAST_WITHOUT_GRADIENTS = 8, 16


class BiLSTM(Encoder):
    """Two one-way LSTMs over right-padded rows; the second reads each row reversed within its own length."""

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__(embedding_size, hidden_size)
        self.rightward = nn.LSTM(embedding_size, hidden_size // 2)
        self.leftward = nn.LSTM(embedding_size, hidden_size // 2)

    def forward(self, embedded: Embedded, *, fused: bool | None = None) -> States:
        """`fused` picks the built-in kernel over the per-word recurrence. By default, the quicker runs."""
        mask = embedded.mask
        documents, tokens = mask.shape
        position = torch.arange(tokens, device=mask.device).expand(documents, tokens)
        order = torch.stack([position, torch.where(mask, mask.sum(1, keepdim=True) - 1 - position, position)])

        def in_reading_order(values: Tensor) -> Tensor:
            return values.expand(2, -1, -1).gather(2, order).permute(2, 0, 1).contiguous()

        index = in_reading_order(embedded.index)  # (tokens, directions, documents)
        scale = None if embedded.scale is None else in_reading_order(embedded.scale)
        if fused is None:
            least = _LEAST_DOCUMENTS if torch.is_grad_enabled() else _LEAST_WITHOUT_GRADIENTS
            fused = mask.is_cuda or documents < least
        run = self._fused if fused else self._per_word
        rightward, leftward = run(embedded.vectors, index, scale)
        unmirror = order[1] * documents + torch.arange(documents, device=mask.device)[:, None]
        return States(torch.cat([rightward.transpose(0, 1), look_up(leftward.flatten(0, 1), unmirror)], dim=-1))

    def _fused(self, vectors: Tensor, index: Tensor, scale: Tensor | None) -> tuple[Tensor, ...]:
        inputs = look_up(vectors, index) if scale is None else look_up(vectors, index) * scale[..., None]
        return _in_stretches(self.rightward, inputs[:, 0]), _in_stretches(self.leftward, inputs[:, 1])

    def _per_word(self, vectors: Tensor, index: Tensor, scale: Tensor | None) -> tuple[Tensor, ...]:
        def both(name: str) -> Tensor:
            return torch.stack([sigmoids_first(getattr(lstm, name)) for lstm in (self.rightward, self.leftward)])

        bias = (both("bias_ih_l0") + both("bias_hh_l0"))[:, None]
        table = nn.functional.linear(vectors, both("weight_ih_l0").flatten(0, 1)).view(2 * len(vectors), -1)
        rows = 2 * index + torch.arange(2, device=index.device)[:, None]
        return Recurrence.apply(table, rows, scale, bias, both("weight_hh_l0")).unbind()

    def pool(self, states: States, mask: Tensor) -> Tensor:
        rightward, leftward = states.dense().chunk(2, dim=-1)
        last = rightward[torch.arange(len(mask), device=mask.device), mask.sum(1) - 1]
        return torch.cat([last, leftward[:, 0]], dim=-1)


def _in_stretches(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """Each goes on from the last one's state."""
    found, state = [], None
    for stretch in inputs.split(MOST_RNN_STEPS) if len(inputs) > MOST_RNN_STEPS else [inputs]:
        outputs, state = lstm(stretch, state)
        found.append(outputs)
    return torch.cat(found) if len(found) > 1 else found[0]
