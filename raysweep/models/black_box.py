"""Calling a user's function, or an object with `predict_proba`, about which nothing else is known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from raysweep._util.arrays import as_float64
from raysweep.models.custom.loading import detached_copy, unwrapped
from raysweep.models.custom.protocol import ModelError, described

_TOLERANCE, _LEAST = 1e-4, 1e-12


def is_black_box(model: Any) -> bool:
    return hasattr(model, "predict_proba") or callable(model)


@dataclass(frozen=True)
class BlackBox:
    """A batch is a list of texts, an array or a data frame."""

    function: Any
    noun: str = "text"
    given: str = "a list of texts"
    if_nan: str = ""
    """These three are for messages."""
    at_once: int = 64

    def output_names(self, batch: Any) -> tuple[int, list[str]]:
        """How many probabilities it gives an example, and their names if it has any."""
        columns = self._as_numbers(answer := self._called(batch), len(batch), None).shape[1]
        classes = getattr(getattr(self.function, "__self__", self.function), "classes_", ())
        names = [str(name) for name in getattr(answer, "columns", classes) if not np.ndim(name)]
        return columns, names if len(names) == columns > 1 else []

    def batches(self, examples: Any) -> Iterator[Any]:
        return (examples[first : first + self.at_once] for first in range(0, len(examples), self.at_once))

    def probabilities(self, examples: Any, columns: int) -> np.ndarray:
        """(examples, columns), checked."""
        answers = [self._as_numbers(self._called(batch), len(batch), columns) for batch in self.batches(examples)]
        return np.concatenate([np.empty((0, columns)), *answers])

    def steady_probabilities(self, examples: Any, columns: int) -> np.ndarray:
        """Each is scored twice, in another place and beside others."""
        first, half = self.probabilities(examples, columns), len(examples) // 2
        again = [self.probabilities(part[::-1], columns)[::-1] for part in (examples[:half], examples[half:])]
        if (gap := np.abs(np.concatenate(again) - first).max()) > _TOLERANCE:
            raise ModelError(
                f"it gave one {self.noun} different scores, up to {gap:.2g} apart. It must give the same each time, in "
                f"the order of its {self.noun}s, whatever is beside them: turn off dropout and sampling"
            )
        return first

    def _called(self, batch: Any) -> Any:
        """The function has seen patients' data, so no message quotes it. It may change what it is given."""
        try:
            return getattr(self.function, "predict_proba", self.function)(batch.copy())
        except Exception as error:
            raise ModelError(f"given {self.given}, it raised {described(error, quote=False)}") from None

    def _as_numbers(self, answer: Any, count: int, columns: int | None) -> np.ndarray:
        wanted = f"({count},) or ({count}, classes)" if columns is None else f"({count}, {columns})"
        try:
            numbers = np.array([*map(as_float64, answer)]) if isinstance(answer, list) else as_float64(answer)
        except (TypeError, ValueError):
            raise ModelError(
                f"it must give numbers shaped {wanted}, and gave a {type(answer).__name__} of something else"
            ) from None
        if isinstance(answer, list) and numbers.shape[1:] == (count, 2):  # scikit-learn's, for several labels
            numbers = numbers[..., 1].T
        shaped = numbers[:, None] if numbers.ndim == 1 else numbers
        if shaped.ndim != 2 or len(shaped) != count or not shaped.size or columns not in (None, shaped.shape[1]):
            raise ModelError(
                f"for {count} {self.noun}s it must give probabilities shaped {wanted}, and gave {numbers.shape}"
            )
        if np.isnan(numbers).any():
            raise ModelError(f"it gave NaN or None in place of a probability{self.if_nan}")
        if numbers.min() < 0 or numbers.max() > 1:
            raise ModelError(
                f"it must give probabilities, from 0 to 1, and gave {numbers.min():.3g} to {numbers.max():.3g}; put "
                "logits through a sigmoid or a softmax"
            )
        return shaped


def own_logits(probabilities: np.ndarray, *, is_softmax: bool) -> np.ndarray:
    if is_softmax and len(probabilities) and np.abs(probabilities.sum(axis=1) - 1).max() > 0.01:
        raise ModelError(
            f"its {probabilities.shape[1]} columns are taken as exclusive classes, and do not sum to 1; if each is a "
            "label of its own, name a column of the table for each"
        )
    clipped = probabilities.clip(_LEAST, 1 - _LEAST)
    return np.log(clipped) if is_softmax else logit(clipped)


def on_arrays(function: Any, device: str) -> Callable[..., Any]:
    """A torch module is copied, and given tensors."""
    if not isinstance(function, torch.nn.Module):
        return getattr(function, "predict_proba", function)
    module = detached_copy(unwrapped(function)).to(device).eval()
    dtype = next((weights.dtype for weights in module.parameters()), torch.float32)

    @torch.no_grad()
    def call(*arrays: np.ndarray) -> Any:
        return getattr(module, "predict_proba", module)(*(torch.tensor(array).to(device, dtype) for array in arrays))

    return call
