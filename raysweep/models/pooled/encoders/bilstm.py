"""A bidirectional LSTM that needs no packed sequences, whose backward pass on a CPU is quadratic in length.

The built-in kernel multiplies every token's embedding by the input weights, which is 70% of its arithmetic. Looking the
product up in a table lets it be done once per distinct word.
"""

from typing import Any

import torch
from torch import Tensor, nn

from raysweep.models.devices import MOST_RNN_STEPS
from raysweep.models.pooled.encoders.base import Embedded, Encoder, States, look_up

_sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
_tanh_backward = torch.ops.aten.tanh_backward.grad_input

# Steps whose gate gradients are gathered before one product with the states: wide enough to be fast, yet in cache.
_STEPS_PER_BLOCK = 16
# With fewer documents, as when they are long, the per-word recurrence loses more to Python's loop than it saves.
_LEAST_DOCUMENTS, _LEAST_WITHOUT_GRADIENTS = 8, 16


def _sigmoids_first(parameter: Tensor) -> Tensor:
    """Reorder PyTorch's gates (input, forget, cell, output) to (input, forget, output, cell)."""
    input_gate, forget_gate, cell, output_gate = parameter.chunk(4)
    return torch.cat([input_gate, forget_gate, output_gate, cell])


class _Recurrence(torch.autograd.Function):
    """Hidden states (directions, steps, documents, hidden) from zero initial states.

    The gates' input at a step is table[index] × scale + bias, with the sigmoid gates first. Shapes: `table` (rows,
    4 × hidden); `index` and `scale` (steps, directions, documents); `bias` (directions, 1, 4 × hidden); `weight`
    (directions, 4 × hidden, hidden).
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, scale: Tensor | None, bias: Tensor, weight: Tensor) -> Tensor:
        steps, directions, documents = index.shape
        size = weight.shape[-1]
        transposed = weight.transpose(1, 2).contiguous()
        gates = table.new_empty(steps, directions, documents, 4 * size)
        cells = table.new_zeros(steps + 1, directions, documents, size)
        squashed = table.new_empty(steps, directions, documents, size)
        hidden = table.new_zeros(directions, steps + 1, documents, size)
        recurrent = torch.empty_like(gates[0])
        i, f, o, g = (gate.unbind() for gate in gates.chunk(4, dim=-1))
        c, tanh_c, h, sigmoids = cells.unbind(), squashed.unbind(), hidden.unbind(1), gates[..., : 3 * size].unbind()
        for t, (rows, summed) in enumerate(zip(index.flatten(1).unbind(), gates.unbind(), strict=True)):
            torch.index_select(table, 0, rows, out=summed.view(len(rows), -1))
            if scale is not None:
                summed.mul_(scale[t, ..., None])
            summed.add_(torch.bmm(h[t], transposed, out=recurrent).add_(bias))
            sigmoids[t].sigmoid_()
            # tanh is several times slower on a strided view than on a copy.
            torch.mul(f[t], c[t], out=c[t + 1]).addcmul_(i[t], g[t].copy_(g[t].contiguous().tanh_()))
            torch.mul(o[t], torch.tanh(c[t + 1], out=tanh_c[t]), out=h[t + 1])
        ctx.save_for_backward(table, index, scale, weight, gates, cells, squashed, hidden)
        return hidden[:, 1:]

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        table, index, scale, weight, gates, cells, squashed, hidden = ctx.saved_tensors
        steps, directions, documents = index.shape
        size = weight.shape[-1]
        d_table, _, d_scale, d_bias, d_weight = gradients = [
            torch.zeros_like(like) if needed else None
            for like, needed in zip((table, index, scale, gates[0, :, :1], weight), ctx.needs_input_grad, strict=True)
        ]
        block = gates.new_empty(directions, _STEPS_PER_BLOCK, documents, 4 * size)
        # A step's gate gradients overwrite its slopes.
        slopes = gates.new_empty(_STEPS_PER_BLOCK, directions, documents, 4, size)
        through_tanh = gates.new_empty(_STEPS_PER_BLOCK, directions, documents, size)
        d_h, d_c = gates.new_zeros(2, directions, documents, size).unbind()
        d_gates, d_o, d_before_o = (
            part.unbind() for part in (slopes.flatten(3), slopes[..., 2, :], slopes[..., :2, :])
        )
        d_g, to_cell, d_c_twice = slopes[..., 3, :].unbind(), through_tanh.unbind(), d_c[:, :, None]
        from_above, forget = d_hidden.unbind(1), gates[..., size : 2 * size].unbind()
        for start in reversed(range(0, steps, _STEPS_PER_BLOCK)):
            stop = min(start + _STEPS_PER_BLOCK, steps)
            span, used = slice(start, stop), slice(stop - start)
            _local_slopes(gates[span], cells[span], squashed[span], slopes[used], through_tanh[used])
            for t in reversed(range(stop - start)):
                d_c.addcmul_(d_h.add_(from_above[start + t]), to_cell[t])
                d_before_o[t].mul_(d_c_twice)
                d_o[t].mul_(d_h)
                d_g[t].mul_(d_c)
                d_c.mul_(forget[start + t])
                torch.bmm(d_gates[t], weight, out=d_h)
            block[:, used] = slopes[used].flatten(3).transpose(0, 1)
            for way in range(directions):
                done, rows = block[way, : stop - start].flatten(0, 1), index[start:stop, way].flatten()
                if d_weight is not None:
                    d_weight[way].addmm_(done.T, hidden[way, start:stop].flatten(0, 1))
                if d_bias is not None:
                    d_bias[way] += done.sum(dim=0)
                if d_scale is not None:
                    d_scale[start:stop, way] = table.index_select(0, rows).mul_(done).sum(dim=1).view(-1, documents)
                if d_table is not None:
                    d_table.index_add_(0, rows, done if scale is None else done * scale[start:stop, way].reshape(-1, 1))
        return tuple(gradients)


def _local_slopes(gates: Tensor, earlier_cells: Tensor, squashed: Tensor, slopes: Tensor, through_tanh: Tensor) -> None:
    """What no later step bears on, for a block of steps at once: each gate's slope, and that of h with respect to c."""
    i, f, o, g = gates.chunk(4, dim=-1)
    for gate, partner, slope in zip((i, f, o), (g, earlier_cells, squashed), slopes.unbind(-2), strict=False):
        _sigmoid_backward(partner, gate, grad_input=slope)
    _tanh_backward(i, g, grad_input=slopes[..., 3, :])
    _tanh_backward(o, squashed, grad_input=through_tanh)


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
            return torch.stack([_sigmoids_first(getattr(lstm, name)) for lstm in (self.rightward, self.leftward)])

        bias = (both("bias_ih_l0") + both("bias_hh_l0"))[:, None]
        table = nn.functional.linear(vectors, both("weight_ih_l0").flatten(0, 1)).view(2 * len(vectors), -1)
        rows = 2 * index + torch.arange(2, device=index.device)[:, None]
        return _Recurrence.apply(table, rows, scale, bias, both("weight_hh_l0")).unbind()

    def pool(self, states: States, mask: Tensor) -> Tensor:
        rightward, leftward = states.dense().chunk(2, dim=-1)
        last = rightward[torch.arange(len(mask), device=mask.device), mask.sum(1) - 1]
        return torch.cat([last, leftward[:, 0]], dim=-1)


def _in_stretches(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """Each goes on from the last one's state."""
    parts, state = [], None
    for stretch in inputs.split(MOST_RNN_STEPS) if len(inputs) > MOST_RNN_STEPS else [inputs]:
        outputs, state = lstm(stretch, state)
        parts.append(outputs)
    return torch.cat(parts) if len(parts) > 1 else parts[0]
