"""Holding a faster route through a Hugging Face model to the answers that the model gives as its user runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability
from raysweep.models.link import link_for
from raysweep.models.pretrained.hub import Precision, quietly, refused_as, twin_of
from raysweep.models.pretrained.in_memory import Loaded
from raysweep.models.pretrained.tokenisers import Tokeniser

ATTENTION = Capability.EXPOSE_ATTENTION | Capability.SPECIAL_TOKENS
TOKEN_CAP = 2048
_MOST_CHARACTERS, _OF_THE_ROUNDING = 100_000, 4
_NOTHING = Capability(0)
_SATURATED = 15.0  # log odds past which a probability in float32 has no digits left

Scorer = Callable[[list[str]], pd.DataFrame]
"""From texts to probabilities, with a column for each output."""


class AnotherModel(InputError):
    """raysweep's copy of a loaded model does not give that model's scores."""

    def __init__(self, gap: float, capabilities: Capability, black_box: Scorer) -> None:
        """`capabilities` are the copy's, and `black_box` is the user's own route."""
        super().__init__(f"Saved and loaded again, the model differs from the one that was given by up to {gap:g}.")
        self.capabilities, self.black_box = capabilities, black_box


@dataclass(frozen=True)
class Route:
    """One that gives the reference's scores."""

    runner: Any
    """A classifier's network, or a language model's reader."""
    capabilities: Capability = Capability.SCORE
    gap: float = 0
    lost: Capability = _NOTHING
    """What a faster route offers, which does not give them."""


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


@dataclass(frozen=True, kw_only=True)
class OpenModel(ABC):
    """A classifier or a language model, read from its files. Each has its own `route_for` some notes."""

    tolerance: ClassVar[float]
    """Of its log odds, in float32."""
    scored: ClassVar[str]
    """What it scores, for messages."""
    origin: str
    reference: Any
    """The model as transformers loads it. It is never called, so nothing in it changes."""
    precision: Precision
    tokeniser: Tokeniser
    names: Sequence[str]
    """Of its outputs."""
    exclusive: bool
    warnings: list[Finding]

    @quietly()
    @torch.no_grad()
    def gap_from(self, loaded: Loaded, route: Route, notes: Sequence[str], outputs: np.ndarray) -> float:
        """From the user's own objects. `outputs` is (its logits, the task's labels)."""
        texts, expected, scorer = self._as_given(loaded.in_precision(self.precision), notes)
        if expected.is_met_by(log_odds := self._log_odds(route.runner, texts)):
            return expected.gap(log_odds)
        wanted = slice(None) if self.exclusive else outputs.argmax(axis=0)
        raise AnotherModel(expected.gap(log_odds), route.capabilities, lambda texts: scorer(texts).iloc[:, wanted])

    @abstractmethod
    def _plain_logits(self, model: Any, tokeniser: Any, texts: Sequence[str]) -> np.ndarray:
        """(texts, outputs), as transformers' manual would have them worked out."""

    @abstractmethod
    def _log_odds(self, runner: Any, texts: Sequence[str]) -> np.ndarray:
        """(texts, outputs), by a route."""

    def _as_read(self, notes: Sequence[str]) -> list[str]:
        return list(notes)

    def _probes(self, notes: Sequence[str]) -> list[str]:
        return self._as_read(_with_variants(self._as_read(notes)))

    def _expected(self, model: Any, tokeniser: Any, texts: Sequence[str]) -> Expected:
        link = link_for(exclusive=self.exclusive)
        with refused_as(f"{self.origin}: it could not score {self.scored}"):
            return Expected.of(
                lambda model: link.log_odds(self._plain_logits(model, tokeniser, texts)), model, self.tolerance
            )

    def _as_given(self, loaded: Loaded, notes: Sequence[str]) -> tuple[list[str], Expected, Scorer]:
        """Texts to try, what the user's own objects give for them, and how to ask those about others."""
        texts, tokeniser = self._probes(notes), loaded.tokeniser or self.tokeniser.own

        def scorer(texts: list[str]) -> pd.DataFrame:
            logits = self._plain_logits(loaded.model, tokeniser, self._as_read(texts))
            return pd.DataFrame(link_for(exclusive=self.exclusive)(logits), columns=self.names)

        return texts, self._expected(loaded.model, tokeniser, texts), scorer

    def _no_route(self, need: str) -> InputError:
        return InputError(
            f"{self.origin}: raysweep cannot reproduce its scores, which change from one call to the next or need more "
            f"of {need}. Give raysweep.check a function from texts to probabilities."
        )


def _with_variants(notes: Sequence[str]) -> list[str]:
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
