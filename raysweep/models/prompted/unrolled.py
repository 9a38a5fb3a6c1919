"""What a causal model of a known architecture gives when it is run layer by layer: relevance, and other attention."""

import numpy as np
import torch
from torch import Tensor

from raysweep.models.prompted.question import Spelt
from raysweep.models.prompted.readers import Reader
from raysweep.models.sequence.network import Keep
from raysweep.models.sequence.passes import LastLayer
from raysweep.models.sequence.unrolled import Unrolled


@torch.no_grad()
def next_logits(reader: Reader, ids: np.ndarray, *, skip_first: bool = False) -> dict[Spelt, Tensor]:
    """After the prompt and each start of an answer."""
    starts = sorted({stem[:end] for stem in reader.stems for end in range(int(skip_first), len(stem) + 1)})
    return {start: Unrolled(reader.model, "end").run([_followed(ids, start)]).logits[0] for start in starts}


def answered(reader: Reader, logits: dict[Spelt, Tensor]) -> Tensor:
    return reader.answered(
        {stem: torch.stack([logits[stem[:end]] for end in range(len(stem) + 1)]) for stem in reader.stems}
    )


@torch.enable_grad()
def relevance(reader: Reader, ids: np.ndarray, pulls: dict[Spelt, Tensor]) -> Tensor:
    """Each of the prompt's tokens', given a target's slope in each of `next_logits`. One graph is held at a time."""
    network, total = Unrolled(reader.model, "end"), torch.zeros(len(ids), device=reader.model.device)
    for start, pull in pulls.items():
        embeddings = network.embed(whole := _followed(ids, start)).requires_grad_()
        (slope,) = torch.autograd.grad(network.run([whole], embeddings, lrp=True).logits[0], embeddings, pull)
        total += (slope.float() * embeddings.detach()).sum(dim=1)[: len(ids)]
    return total


@torch.no_grad()
def permuted(reader: Reader, ids: np.ndarray, owners: np.ndarray, orders: np.ndarray) -> Tensor:
    """(orders, answers). The last layer's attention as the answer begins bears on no later token."""
    done, later = Unrolled(reader.model, "end").run([ids], keep=Keep.LAST), next_logits(reader, ids, skip_first=True)
    firsts = LastLayer(done.attention[0][0][0], owners, done.resumed[0]).permuted(orders)
    return torch.stack([answered(reader, later | {(): first}) for first in firsts])


def _followed(ids: np.ndarray, start: Spelt) -> np.ndarray:
    return np.array([*ids, *start])
