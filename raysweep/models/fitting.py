"""What every training loop shares: seeding, keeping the best epoch, and checkpoints that resume exactly."""

import json
import math
import sys
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from raysweep.errors import Diverged
from raysweep.models.devices import patiently

_TYPES = {torch.float64: "F64", torch.float32: "F32", torch.int64: "I64", torch.int32: "I32"}
_TYPES |= {torch.float16: "F16", torch.bfloat16: "BF16", torch.uint8: "U8", torch.bool: "BOOL"}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from a fresh CPU generator, so that a reused worker carries no randomness between trials."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def denormals_flushed(flush: bool = True) -> Iterator[None]:
    """Vanishing gradients and decaying weights pass through denormal floats, which a CPU handles very slowly."""
    before = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(flush)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


class Fit(ABC):
    """A model in training with Adam. `history` holds each finished epoch's scores."""

    def __init__(
        self, model: nn.Module, *, learning_rate: float, weight_decay: float, parts: Sequence[nn.Module] = ()
    ) -> None:
        """`parts`, if given, divide the model into the optimiser's groups."""
        self._trained = model
        groups = [{"params": part.parameters()} for part in parts or [model]]
        self.optimiser = torch.optim.Adam(groups, lr=learning_rate, weight_decay=weight_decay, fused=True)
        self.history: list[dict[str, float]] = []
        self.best_weights: dict[str, Tensor] = {}

    @abstractmethod
    def train_and_validate(self, epoch: int) -> dict[str, float]:
        """Run one epoch, with randomness drawn from the seed and `epoch` alone, and return its scores."""

    @abstractmethod
    def merit(self, scores: dict[str, float]) -> float:
        """The validation figure that picks the epoch to keep; higher is better."""

    def weights(self) -> dict[str, Tensor]:
        """Those that are kept, of each epoch."""
        return self._trained.state_dict()

    def step(self) -> None:
        patiently(self._allocate_moments)
        self.optimiser.step()

    def _allocate_moments(self) -> None:
        """Adam would do so midway through its first step, which could then be neither finished nor repeated."""
        for weights in chain.from_iterable(group["params"] for group in self.optimiser.param_groups):
            if weights.grad is not None and weights not in self.optimiser.state:
                moments = {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
                self.optimiser.state[weights] = {"step": weights.new_zeros((), dtype=torch.float32)} | moments

    @property
    def best_epoch(self) -> dict[str, float]:
        return max(self.history, key=self.merit)

    def run_epoch(self) -> dict[str, float]:
        epoch, started = len(self.history) + 1, time.monotonic()
        with denormals_flushed():
            scores = {"epoch": epoch, **self.train_and_validate(epoch), "seconds": time.monotonic() - started}
        if not all(map(math.isfinite, scores.values())):
            raise Diverged(f"the loss was not a finite number in epoch {epoch}; try a lower learning_rate")
        self.history.append(scores)
        if self.best_epoch is scores:
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in self.weights().items()}
        return scores

    def keep_best(self) -> None:
        self._load(self.best_weights)

    def best_arrays(self) -> dict[str, np.ndarray]:
        return {name: value.numpy() for name, value in self.best_weights.items()}

    def checkpoint(self) -> bytearray:
        groups = {"model": self.weights(), "best": self.best_weights}
        groups |= {f"adam{number}": state for number, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": value for group in groups for name, value in groups[group].items()}
        tensors["history/json"] = torch.tensor(list(json.dumps(self.history).encode()), dtype=torch.uint8)
        return _as_safetensors(tensors)

    def resume(self, checkpoint: bytes | bytearray) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in safetensors.torch.load(bytes(checkpoint)).items():
            group, name = key.split("/")
            groups[group][name] = value
        self.history = json.loads(bytes(groups.pop("history")["json"].tolist()))
        self.best_weights = groups.pop("best")
        self._load(groups.pop("model"))
        moments = {int(group.removeprefix("adam")): state for group, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})

    def _load(self, weights: dict[str, Tensor]) -> None:
        """All of `self.weights()` must be there."""
        kept = self.weights().keys()
        others = {name: value for name, value in self._trained.state_dict().items() if name not in kept}
        self._trained.load_state_dict(others | weights)


def _as_safetensors(tensors: dict[str, Tensor]) -> bytearray:
    """Each is copied once, from its device to its place. The library's own writer holds two more copies of all."""
    names = sorted(tensors, key=lambda name: -tensors[name].itemsize)  # so that each is aligned
    ends = np.cumsum([tensors[name].nbytes for name in names]).tolist()
    places = {name: [end - tensors[name].nbytes, end] for name, end in zip(names, ends, strict=True)}
    described = {
        name: {"dtype": _TYPES[tensors[name].dtype], "shape": tensors[name].shape, "data_offsets": places[name]}
        for name in names
    }
    header = (text := json.dumps(described).encode()) + b" " * (-len(text) % 8)
    content = bytearray(8 + len(header) + ends[-1])
    content[: 8 + len(header)] = len(header).to_bytes(8, "little") + header
    data = torch.frombuffer(content, dtype=torch.uint8)[8 + len(header) :]
    for name, tensor in tensors.items():
        data[slice(*places[name])].view(tensor.dtype).view(tensor.shape).copy_(tensor)
    return content
