"""Calling a user's function, or an object with `predict_proba`, about which nothing else is known."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from raysweep._util.arrays import as_float64
from raysweep.models import patience
from raysweep.models.custom.loading import detached_copy, unwrapped
from raysweep.models.custom.protocol import ModelError, described

_TOLERANCE, _LEAST = 1e-4, 1e-12
_ASKINGS, _FIRST_RETRIES = 3, 3


def is_black_box(model: Any) -> bool:
    return hasattr(model, "predict_proba") or callable(model)


@dataclass
class BlackBox:
    """A batch is a list of texts, an array or a data frame."""

    function: Any
    noun: str = "text"
    given: str = "a list of texts"
    if_nan: str = ""
    """These three are for messages."""
    at_once: int = 64
    timeout: float = patience.TIME_LIMIT
    _tally: patience.Tally = field(default_factory=patience.Tally)

    def output_names(self, batch: Any) -> tuple[int, list[str]]:
        """How many probabilities it gives an example, and their names if it has any."""
        some, answer = next(self._patiently(batch, _FIRST_RETRIES))  # a fault in the code should show at once
        columns = self._as_numbers(answer, len(batch[some]), None).shape[1]
        classes = getattr(getattr(self.function, "__self__", self.function), "classes_", ())
        names = [str(name) for name in getattr(answer, "columns", classes) if not np.ndim(name)]
        return columns, names if len(names) == columns > 1 else []

    def batches(self, examples: Any) -> Iterator[Any]:
        return (examples[first : first + self.at_once] for first in range(0, len(examples), self.at_once))

    def answers(self, examples: Any, columns: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of the examples, with their checked (examples, columns) probabilities."""
        for some, answer in self._patiently(examples, patience.RETRIES):
            yield some, self._as_numbers(answer, len(examples[some]), columns)

    def probabilities(self, examples: Any, columns: int) -> np.ndarray:
        return np.concatenate([np.empty((0, columns)), *(answer for _, answer in self.answers(examples, columns))])

    def askings(self, examples: Any, columns: int) -> np.ndarray:
        """(2, askings, examples, columns): as they come, and in other company. Once each, if those agree."""

        def both_ways() -> list[np.ndarray]:
            first, half = self.probabilities(examples, columns), len(examples) // 2
            again = [self.probabilities(part[::-1], columns)[::-1] for part in (examples[:half], examples[half:])]
            return [first, np.concatenate(again)]

        turns = [both_ways()]
        if np.ptp(turns[0], axis=0).max() > _TOLERANCE:
            turns += [both_ways() for _ in range(_ASKINGS - 1)]
        return np.swapaxes(turns, 0, 1)

    def _patiently(self, examples: Any, retries: int) -> Iterator[tuple[slice, Any]]:
        """A call that fails is made again with fewer. The function has seen patients' data, so no message quotes it."""
        first, size, failures, timeouts = 0, self.at_once, 0, 0
        while len(batch := examples[(some := slice(first, first + size))]):
            try:
                with patience.time_limit(self.timeout):
                    # It may change what it is given.
                    answer = getattr(self.function, "predict_proba", self.function)(batch.copy())
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                failures, size = failures + 1, max(1, len(batch) // 4)
                if isinstance(error, patience.TooSlow):
                    timeouts, self.at_once = timeouts + 1, size
                if timeouts > patience.TIMEOUTS:
                    raise ModelError(f"it did not answer within {self.timeout:g} s. Raise `timeout`") from None
                if failures > retries or isinstance(error, SystemExit):
                    raise ModelError(f"given {self.given}, it raised {described(error, quote=False)}") from None
                time.sleep(patience.pause(failures))
                continue
            self._tally.add(len(batch))
            yield some, answer
            first, size, failures, timeouts = first + len(batch), min(2 * size, self.at_once), 0, 0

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
