"""The contests in training. Each checks the gradients first, and then times whole optimiser steps."""

from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from analysis.bench.timing import Contest, Side, require_same, seconds
from analysis.bench.usual_notes import UsualClassifier
from analysis.bench.usual_temporal import aware_loss
from analysis.bench.workload import TOKEN_CAP, Workload
from raysweep.arrays.stays import Stays
from raysweep.models.batch import Batch
from raysweep.models.fitting import seeded
from raysweep.models.pooled.training import ClassifierFit, TrainingSettings
from raysweep.temporal.autoencoder import Autoencoder, Design
from raysweep.temporal.training import AutoencoderFit, AutoencoderSettings

_BATCH = 32


def _fit(workload: Workload, encoder: str, tokens: int) -> ClassifierFit:
    corpus = workload.corpus(_BATCH, "train", tokens)
    return ClassifierFit(workload.model(encoder), corpus, TrainingSettings(), seed=0, token_cap=TOKEN_CAP)


def _step(fit: ClassifierFit) -> None:
    fit.accumulate_gradients(np.arange(_BATCH))
    fit.step()


def classifier(workload: Workload, *, encoder: str, target: float, short: bool = False) -> Contest:
    fit = _fit(workload, encoder, workload.tokens * 5 // 39 if short else workload.tokens)
    usual, corpus = UsualClassifier(fit.model), fit.corpus
    optimiser = torch.optim.Adam(usual.parameters(), weight_decay=fit.settings.weight_decay)
    in_part = encoder == "bilstm" and not short and workload.device.type == "cpu"
    rows = np.arange(2 if in_part else _BATCH)

    def usual_step() -> None:
        optimiser.zero_grad()
        logits = usual(Batch.from_corpus(corpus, rows, workload.device))
        nn.functional.binary_cross_entropy_with_logits(logits, fit.truth(rows)).backward()
        optimiser.step()

    usual_step()
    fit.accumulate_gradients(rows)
    for name, parameter in fit.model.named_parameters():
        require_same(f"the gradient of {name}", usual.counterpart(name).grad, parameter.grad)
    return Contest(
        usual=Side(usual_step, corpus.lengths[rows].sum()),
        ours=Side(lambda: _step(fit), corpus.lengths.sum()),
        unit="token",
        target=target,
        remark="The baseline is timed on 2 documents of the batch" if in_part else "",
    )


def autoencoder(workload: Workload, *, target: float) -> Contest:
    """An epoch of 640 stays of 24 to 48 hours, with 34 variables, in batches of 64."""
    rng = np.random.default_rng(0)
    bounds = np.cumsum([0, *rng.integers(24, 49, 640)])
    stays = Stays(rng.normal(size=(bounds[-1], 34)).astype(np.float32), bounds, np.zeros(bounds[-1]))
    with seeded(0):
        model = Autoencoder(Design(variables=34, dimensions=16)).to(workload.device)
    usual, membership = deepcopy(model), np.arange(16)[:, None] == np.arange(34) % 16
    settings = AutoencoderSettings(epochs=1, batch_size=64, learning_rate=5e-3, recipe="plain")
    fit = AutoencoderFit(model, stays, stays.only(np.arange(2)), settings, strength=1, membership=membership, seed=0)
    (inputs, mask), prior = fit.training, fit.log_prior
    assert prior is not None
    aware_loss(usual, inputs, mask, prior, 1).backward()
    model.loss(model.terms(inputs, mask, prior), 1).backward()
    for name, parameter in model.named_parameters():
        require_same(f"the gradient of {name}", usual.get_parameter(name).grad, parameter.grad)
    optimiser = torch.optim.Adam(usual.parameters(), lr=settings.learning_rate)

    def usual_epoch() -> None:
        for batch in torch.arange(len(stays)).split(settings.batch_size):
            optimiser.zero_grad()
            aware_loss(usual, inputs[batch], mask[batch], prior, 1).backward()
            optimiser.step()

    ours = Side(lambda: fit.train_and_validate(1), bounds[-1])
    return Contest(usual=Side(usual_epoch, bounds[-1]), ours=ours, unit="patient-hour", target=target)


def matrix_rate(device: torch.device) -> float:
    """Floating-point operations a second, in a large float32 product."""
    square = torch.randn(2048, 2048, device=device)
    return 2 * len(square) ** 3 / min(seconds(lambda: square @ square) for _ in range(3))


def arithmetic_rates(workload: Workload, encoder: str) -> tuple[float, float]:
    """Operations a second in training: those in the products that it does, and those that the usual way would do."""
    fit = _fit(workload, encoder, workload.tokens)

    def in_place_product(_: object, left: torch.Size, right: torch.Size, **__: object) -> int:
        return 2 * left.numel() * right[1]

    def lstm(inputs: torch.Size, from_input: torch.Size, from_state: torch.Size, *_: object, **__: object) -> int:
        return 2 * inputs[:-1].numel() * (from_input.numel() + from_state.numel())

    uncounted = {
        torch.ops.aten.addmm_: in_place_product,
        torch.ops.aten.mkldnn_rnn_layer: lstm,
        torch.ops.aten.mkldnn_rnn_layer_backward: lambda *shapes, **_: 2 * lstm(*shapes),
    }
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        _step(fit)
    weights = sum(value.numel() for name, value in fit.model.named_parameters() if name != "embedding.weight")
    taken = seconds(lambda: _step(fit))
    return counter.get_total_flops() / taken, 6 * weights * fit.corpus.lengths.sum() / taken
