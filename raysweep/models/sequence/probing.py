"""The routes through a classifier, and learning what can be asked of each by trying it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from raysweep.models.capabilities import Capability
from raysweep.models.pretrained.adapters import merge
from raysweep.models.pretrained.hub import twin_of, with_attention
from raysweep.models.pretrained.routes import ATTENTION
from raysweep.models.pretrained.tokenisers import Framing
from raysweep.models.sequence.layouts import LAYOUTS
from raysweep.models.sequence.network import Fresh, Keep, Network, Readout
from raysweep.models.sequence.unrolled import Unrolled

_LAYERS = ATTENTION | Capability.DIFFERENTIATE | Capability.SELF_ATTENTION
_UNROLLED = _LAYERS | Capability.SCORE | Capability.PERMUTE_ATTENTION | Capability.PROPAGATE_RELEVANCE


@torch.no_grad()
def reference_logits(
    model: Any, tokeniser: Any, texts: Sequence[str], framing: Framing, *, exclusive: bool
) -> np.ndarray:
    """(texts, outputs). Each call is of a new twin, so none depends on an earlier one."""

    def of_windows(text: str) -> torch.Tensor:
        windows = {"return_overflowing_tokens": True, "stride": framing.stride} if framing.long_notes != "cut" else {}
        given = tokeniser([text], truncation=True, max_length=framing.max_length, **windows)
        names = [name for name in given if name != "overflow_to_sample_mapping"]
        logits = torch.cat(
            [
                _called(model, {name: torch.tensor([given[name][n]], device=model.device) for name in names})
                for n in range(len(given["input_ids"]))
            ]
        )
        if framing.long_notes == "max" and len(logits) > 1:
            return (logits.log_softmax(dim=1) if exclusive else logits).max(dim=0).values
        sizes = [max(len(ids) - len(framing.opening + framing.closing), 1) for ids in given["input_ids"]]
        return logits.new_tensor(sizes) @ logits / sum(sizes)

    return np.array([of_windows(text).numpy() for text in texts])


def _called(model: Any, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    try:
        return twin_of(model).eval()(**inputs)[0].cpu().double()
    except TypeError:  # its tokeniser gives types of token, and it takes none
        return twin_of(model).eval()(inputs["input_ids"], attention_mask=inputs["attention_mask"])[0].cpu().double()


def routes(reference: Any, ids: np.ndarray, types: Sequence[int]) -> Iterator[Network]:
    """The fastest first. The last is the reference itself. `ids` are any short text's."""
    merged = with_attention(merge(twin_of(reference)), "eager")
    readout = _readout(twin_of(merged), ids)
    if merged.config.model_type in LAYOUTS and not types:
        yield Unrolled(merged, readout)
    yield Network(merged, readout, types)
    yield Fresh(merged, readout, types)
    yield Fresh(reference, readout, types)


def capabilities_of(network: Network, sequences: Sequence[np.ndarray]) -> Capability:
    """Those that it has on all of the sequences, of which the first is the shortest, with its scores unchanged."""
    if isinstance(network, Unrolled):
        _require_own_attention(network.twin(), sequences[0])
        return _UNROLLED
    able = Capability.SCORE
    for capability, works in (
        (_LAYERS, _has_gradients_of_attention),
        (Capability.DIFFERENTIATE, _has_gradients),
        (ATTENTION, _has_attention),
    ):
        with suppress(Exception):  # an architecture may fail in any way at what it does not offer
            if capability not in able and all(works(network.twin(), ids) for ids in sequences):
                able |= capability
    return able


def _agree(first: torch.Tensor, second: torch.Tensor) -> bool:
    loose = 1 if first.dtype == torch.float32 else 500
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-4 * loose, atol=5e-5 * loose)


def _require_own_attention(network: Unrolled, ids: np.ndarray) -> None:
    unrolled = network.run([ids], keep=Keep.LAST).attention[0][0]
    plain = Network(twin_of(network.model)).run([ids], keep=Keep.LAST).attention[0][0]
    if not _agree(unrolled, plain if network.readout == "all" else plain[:, :, [network.classified(ids)]]):
        raise ValueError("its attention is not its layout's")


@torch.enable_grad()
def _readout(model: Any, ids: np.ndarray) -> Readout:
    """Which of the last states the logits depend on."""
    states = []
    with suppress(Exception), model.base_model.register_forward_hook(lambda *call: states.append(call[2][0])):
        network = Network(model, "last")
        logits = network.run([ids], network.embed(ids).requires_grad_()).logits
        # A pooler inside the base model reads the same tensor.
        read = torch.autograd.grad(logits[0, 0], states)[0][0].any(dim=1).nonzero().flatten().tolist()
        by_place: dict[tuple[int, ...], Readout] = {(len(ids) - 1,): "end", (network.classified(ids),): "last"}
        return "first" if read == [0] else by_place.get(tuple(read), "all")
    return "all"


@torch.enable_grad()
def _has_gradients(network: Network, ids: np.ndarray, keep: Keep = Keep.NONE) -> bool:
    """Embeddings that are given must wholly replace the ids' own."""
    other = ids.copy()
    other[1:-1] = ids[-2:0:-1]
    done = network.run([other], embeddings := network.embed(ids).requires_grad_(), keep)
    (gradient,) = torch.autograd.grad(done.logits[0, 0], embeddings)
    is_traced = keep == Keep.NONE or done.traces[0].layers == len(done.attention[0])
    with torch.no_grad():
        return bool(gradient.any()) and is_traced and _agree(done.logits, network.run([ids]).logits)


def _has_attention(network: Network, ids: np.ndarray) -> bool:
    done = network.run([ids], keep=Keep.ALL)
    (layers,) = done.attention
    square = all(heads.shape[::2] == (1, len(ids)) and heads.shape[3:] == (len(ids),) for heads in layers)
    is_whole = (
        bool(layers) and square and _agree(layers[-1].sum(dim=3), torch.ones(layers[-1].shape[:3]).to(layers[-1]))
    )
    return is_whole and _agree(done.logits, network.run([ids]).logits)


def _has_gradients_of_attention(network: Network, ids: np.ndarray) -> bool:
    return _has_attention(network, ids) and _has_gradients(network, ids, Keep.ALL)
