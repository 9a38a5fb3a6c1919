"""Encoder, decoder and observer, and their joint loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.arrays.stays import Stays
from raysweep.temporal import CELLS, cells
from raysweep.temporal.decoder import Decoder
from raysweep.temporal.observer import Observer, unexplained


@dataclass(frozen=True, kw_only=True)
class Design:
    variables: int
    dimensions: int
    cell: str = "minimal"
    window: int = 5
    decoder_size: int = 64
    observer_size: int = 64
    q: str = "share"
    loss: str = "corrected"


class Terms(NamedTuple):
    reconstruction: Tensor
    fit: Tensor
    complexity: Tensor


class Autoencoder(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        sizes = {"variables": design.variables, "dimensions": design.dimensions}
        self.encoder = getattr(cells, CELLS[design.cell])(design.variables, design.dimensions)
        self.decoder = Decoder(**sizes, size=design.decoder_size, window=design.window)
        self.observer = Observer(**sizes, size=design.observer_size, q=design.q)

    def terms(self, inputs: Tensor, mask: Tensor, log_prior: Tensor | None) -> Terms:
        """`inputs` is (patients, hours, variables), padded after each stay; `mask` is False at padding."""
        embeddings = self.encoder(inputs)
        real = mask.flatten().nonzero()[:, 0]  # once, as a GPU must be waited for
        rebuilt, inputs, embeddings = (
            values.flatten(0, 1).index_select(0, real) for values in (self.decoder(embeddings), inputs, embeddings)
        )
        estimate, attention = self.observer(inputs)
        squared = (rebuilt - inputs).square() * self.observer.active
        complexity = self.observer.complexity(attention, log_prior)
        if self.design.loss == "literal":
            # Equations 11 and 12 as printed, with σ = 1: the fit is summed over a patient's hours and dimensions.
            fit = (embeddings - estimate).square().sum() / (2 * len(mask))
            return Terms(squared.sum() / embeddings.numel(), fit, complexity)
        reconstruction = squared.sum() / (len(inputs) * self.observer.active.sum())
        return Terms(reconstruction, unexplained(embeddings, estimate), complexity)

    def loss(self, terms: Terms, strength: float) -> Tensor:
        """`strength` is λ."""
        if self.design.loss == "literal":
            return terms.reconstruction + strength * (terms.fit + terms.complexity)
        return terms.reconstruction + terms.fit + strength * terms.complexity


def padded(stays: Stays, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """(patients, hours, variables), and the (patients, hours) mask that is False at padding."""
    mask = np.arange(stays.lengths.max()) < stays.lengths[:, None]
    values = np.zeros((*mask.shape, stays.values.shape[1]), dtype=np.float32)
    values[mask] = stays.values
    return torch.from_numpy(values).to(device), torch.from_numpy(mask).to(device)
