"""Whether a faster route through a model gives what the user's own does, on the user's own notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import expit

from raysweep.errors import InputError
from raysweep.models.capabilities import Capability
from raysweep.models.pretrained.hub import twin_of

_MOST_CHARACTERS, _OF_THE_ROUNDING = 100_000, 4
_NOTHING = Capability(0)
_SATURATED = 15.0  # log odds past which a probability in float32 has no digits left


class AnotherModel(InputError):
    """raysweep's copy of a loaded model does not give that model's scores."""

    black_box: Callable[[list[str]], Any]
    """The user's own route."""
    capabilities: Capability
    """The copy's."""

    @classmethod
    def of_copy(cls, gap: float, capabilities: Capability, black_box: Callable[[list[str]], Any]) -> Self:
        error = cls(f"Saved and loaded again, the model differs from the one that was given by up to {gap:g}.")
        error.capabilities, error.black_box = capabilities, black_box
        return error


@dataclass(frozen=True)
class Route:
    """One that gives the reference's scores."""

    runner: Any
    """A classifier's network, or a language model's reader."""
    capabilities: Capability = Capability.SCORE
    gap: float = 0
    lost: Capability = _NOTHING
    """What a faster route offers, which does not give them."""


def probe_texts(notes: Sequence[str]) -> list[str]:
    """Some notes whole, then with words deleted, and one longer than any, as replacing its units can make it."""
    notes = sorted({note[:_MOST_CHARACTERS] for note in notes}, key=lambda note: (-len(note), note))
    longest, typical, shortest = (notes[place].split(" ") for place in (0, len(notes) // 2, -1))
    variants = (
        shortest[:1],
        longest[:-2] + longest[-1:],
        typical[: len(typical) // 2] + typical[len(typical) // 2 + 1 :],
        typical[::2],
        longest + longest[: len(longest) // 8 + 1],
    )
    return list(dict.fromkeys(filter(str.strip, [*notes, *map(" ".join, variants)])))


@dataclass(frozen=True)
class Expected:
    """The reference's (texts, outputs) log odds."""

    log_odds: np.ndarray
    tolerance: np.ndarray

    @classmethod
    def of(cls, scored_by: Callable[[Any], np.ndarray], model: Any, least: float) -> Self:
        """`least` is the tolerance in float32. In fewer bits it follows from the reference's own rounding."""
        log_odds = scored_by(model).clip(-_SATURATED, _SATURATED)
        if not np.isfinite(log_odds).all():
            raise ValueError("it gives NaN")
        tolerance = least * (1 + np.abs(log_odds) / 4) + 2.4e-7 * np.exp(np.abs(log_odds))
        if any(weights.dtype in (torch.bfloat16, torch.float16) for weights in model.parameters()):
            exact = scored_by(_in_float32(model)).clip(-_SATURATED, _SATURATED)
            tolerance += _OF_THE_ROUNDING * np.abs(exact - log_odds).max()
        return cls(log_odds, tolerance)

    def __getitem__(self, rows: Any) -> "Expected":
        return Expected(self.log_odds[rows], self.tolerance[rows])

    def is_met_by(self, log_odds: np.ndarray) -> bool:
        return bool((np.abs(log_odds.clip(-_SATURATED, _SATURATED) - self.log_odds) <= self.tolerance).all())

    def gap(self, log_odds: np.ndarray) -> float:
        """The largest, in probability."""
        return float(f"{np.abs(expit(log_odds.clip(-_SATURATED, _SATURATED)) - expit(self.log_odds)).max():.2g}")


class _Widened:
    """A module whose weights are widened as they are used, so that no second copy of them is held."""

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)  # type: ignore[misc]
        return value.float() if isinstance(value, torch.nn.Parameter) and value.is_floating_point() else value


def _in_float32(model: Any) -> Any:
    twin = twin_of(model)
    for module in twin.modules():
        if any(True for _ in module.parameters(recurse=False)):
            module.__class__ = type(
                type(module).__name__, (_Widened, type(module)), {"__module__": type(module).__module__}
            )
    return twin
