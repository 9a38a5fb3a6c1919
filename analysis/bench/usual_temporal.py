"""Paper B's loss as a plain loop over hours, with P and Q formed as the paper writes them."""

import math
from typing import Any

import torch
from torch import Tensor


def aware_loss(model: Any, inputs: Tensor, mask: Tensor, log_prior: Tensor, strength: float) -> Tensor:
    """`model` is an autoencoder with a minimalRNN, and lends its weights alone."""
    encoder, decoder, observer = model.encoder, model.decoder, model.observer
    state = inputs.new_zeros(len(inputs), model.design.dimensions)
    hidden = cell = inputs.new_zeros(len(inputs), model.design.decoder_size)
    states, rebuilt = [], []
    for hour in inputs.unbind(dim=1):
        z = encoder.candidate(hour).tanh()
        gate = (encoder.gate_from_state(state) + encoder.gate_from_candidate(z)).sigmoid()
        state = gate * state + (1 - gate) * z
        states.append(state)
        window = torch.stack(states[-decoder.window - 1 :], dim=1)
        scores = (window * decoder.query(state)[:, None]).sum(dim=-1) / math.sqrt(state.shape[1])
        context = ((scores + decoder.lag_bias[-window.shape[1] :]).softmax(dim=1)[..., None] * window).sum(dim=1)
        weights = decoder.recurrence.all_weights[0]
        hidden, cell = torch.lstm_cell(torch.cat([state, context], dim=1), (hidden, cell), *weights)
        rebuilt.append(decoder.output(torch.cat([hidden, state], dim=1)))
    x, y = inputs[mask], torch.stack(states, dim=1)[mask]
    p = observer.weight * observer.scorer(x).softmax(dim=-1)[:, None]
    estimate = (p @ x[..., None])[..., 0] + observer.linear.bias
    q = p.abs() / p.abs().sum(dim=-1, keepdim=True)
    reconstruction = (torch.stack(rebuilt, dim=1)[mask] - x).square().mean()
    fit = ((y - estimate).square().mean(dim=0) / (y.var(dim=0, correction=0) + 1e-6)).mean()
    return reconstruction + fit - strength * (q * log_prior).sum(dim=-1).mean()
