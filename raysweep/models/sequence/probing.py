"""Learning what can be asked of a classifier, by trying it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from raysweep.models.capabilities import Capability
from raysweep.models.pretrained.hub import twin_of
from raysweep.models.sequence.layouts import LAYOUTS
from raysweep.models.sequence.network import Keep, Network, Readout
from raysweep.models.sequence.unrolled import Unrolled

_ATTENTION = Capability.EXPOSE_ATTENTION | Capability.SPECIAL_TOKENS
_LAYERS = _ATTENTION | Capability.DIFFERENTIATE | Capability.SELF_ATTENTION


def probed(model: Any, ids: np.ndarray, types: Sequence[int], expected: torch.Tensor) -> tuple[Network, Capability]:
    """The fastest way to run the model that gives the `expected` logits for `ids`. Raises ValueError if none does."""
    twin = twin_of(model)
    network, able = Network(twin, _readout(twin, ids), types), Capability.SCORE
    if not _agree(network.run([ids]).logits, expected):
        raise ValueError("its scores change from one call to the next, or need more of its tokeniser than ids")
    for capability, works in (
        (Capability.DIFFERENTIATE, _has_gradients),
        (_ATTENTION, _has_attention),
        (_LAYERS, _has_gradients_of_attention),
    ):
        with suppress(Exception):  # an architecture may fail in any way at what it does not offer
            able |= capability if works(network, ids) else able
    if _LAYERS in able and model.config.model_type in LAYOUTS and not types:
        own, theirs = (one.run([ids], keep=Keep.LAST) for one in (Unrolled(model, network.readout), network))
        attention = theirs.attention[0][0][:, :, [network.classified(ids)]]
        if _agree(own.logits, expected) and _agree(own.attention[0][0], attention):
            return Unrolled(
                model, network.readout
            ), able | Capability.PERMUTE_ATTENTION | Capability.PROPAGATE_RELEVANCE
    return Network(model, network.readout, types), able


def _agree(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-4, atol=5e-5)


@torch.enable_grad()
def _readout(model: Any, ids: np.ndarray) -> Readout:
    """Which of the last states the logits depend on."""
    states = []
    with suppress(Exception), model.base_model.register_forward_hook(lambda *call: states.append(call[2][0])):
        network = Network(model)
        logits = network.run([ids], network.embed(ids).requires_grad_()).logits
        # A pooler inside the base model reads the same tensor.
        read = torch.autograd.grad(logits[0, 0], states)[0][0].any(dim=1).nonzero().flatten().tolist()
        return "first" if read == [0] else "last" if read == [len(ids) - 1] else "all"
    return "all"


@torch.enable_grad()
def _has_gradients(network: Network, ids: np.ndarray) -> bool:
    """Embeddings that are given must wholly replace the ids' own."""
    other = np.concatenate([ids[:1], ids[-2:0:-1], ids[-1:]])
    logits = network.run([other], embeddings := network.embed(ids).requires_grad_()).logits
    (gradient,) = torch.autograd.grad(logits[0, 0], embeddings)
    return bool(gradient.any()) and _agree(logits, network.run([ids]).logits)


def _has_attention(network: Network, ids: np.ndarray) -> bool:
    (layers,) = network.run([ids], keep=Keep.ALL).attention
    square = all(heads.shape[::2] == (1, len(ids)) and heads.shape[3:] == (len(ids),) for heads in layers)
    return bool(layers) and square and _agree(layers[-1].sum(dim=3), torch.ones(layers[-1].shape[:3]).to(layers[-1]))


@torch.enable_grad()
def _has_gradients_of_attention(network: Network, ids: np.ndarray) -> bool:
    found = network.run([ids], network.embed(ids).requires_grad_(), Keep.ALL)
    torch.autograd.grad(found.logits[0, 0], found.attention[0])
    return _has_gradients(network, ids) and _has_attention(network, ids)
