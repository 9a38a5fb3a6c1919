"""The contest in training RETAIN, against the paper written out with torch's own GRUs."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from analysis.bench.timing import Contest, Side, require_same
from analysis.bench.workload import Workload
from raysweep.models.fitting import seeded
from raysweep.models.hourly.encoders import Retain

_BATCH, _HOURS, _FEATURES, _SIZE = 64, 48, 74, 64  # PhysioNet 2012, at the default sizes


def plain_retain(layer: Any, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Choi et al.'s steps 1 to 3, on the same weights."""
    embedded = layer.embedding(inputs)
    backwards = embedded.flip(1).transpose(0, 1)
    for_alpha, for_beta = (gru(backwards)[0].transpose(0, 1).flip(1) for gru in (layer.for_alpha, layer.for_beta))
    return layer.beta(for_beta).tanh() * embedded, for_alpha


def training(workload: Workload, *, target: float) -> Contest:
    with seeded(0):
        start = nn.ModuleList([Retain(_FEATURES, _SIZE, _HOURS), nn.Linear(_SIZE, 1), nn.Linear(_SIZE, 1)]).to(
            workload.device
        )
        inputs, truth = (
            torch.randn(_BATCH, _HOURS, _FEATURES).to(workload.device),
            torch.rand(_BATCH, 1).round().to(workload.device),
        )

    def stepper(encode: Callable[[Any, Tensor], tuple[Tensor, Tensor]], *, fused: bool) -> Callable[[], Tensor]:
        layer, alpha, head = model = deepcopy(start)
        optimiser = torch.optim.Adam(model.parameters(), fused=fused)

        def step() -> Tensor:
            states, keys = encode(layer, inputs)
            loss = nn.functional.binary_cross_entropy_with_logits(
                head((alpha(keys).softmax(dim=1) * states).sum(dim=1)), truth
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            return loss

        return step

    usual, ours = stepper(plain_retain, fused=False), stepper(Retain.forward, fused=True)
    losses = [torch.stack([step() for _ in range(5)]) for step in (usual, ours)]
    require_same("the loss over five steps", losses[0], losses[1])
    return Contest(
        usual=Side(usual, _BATCH * _HOURS), ours=Side(ours, _BATCH * _HOURS), unit="patient-hour", target=target
    )
