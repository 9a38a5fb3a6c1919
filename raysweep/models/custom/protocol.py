"""The protocols that a user's own model follows, of notes or of series, and the checks that hold it to them."""

import operator
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from raysweep.arrays.corpus import MOST_IDS
from raysweep.errors import InputError

SERIES_METHODS = ("embed", "encode", "attend", "logits")
METHODS = ("tokens", *SERIES_METHODS)
_SUM_TOLERANCE = 1e-3


class AttentionModel(Protocol):
    """A `torch.nn.Module` with these methods can be audited. A call's documents have one length, and no padding."""

    def tokens(self, text: str) -> Sequence[tuple[int, int, int]]:
        """Each token's id, and its start and end in characters."""

    def embed(self, ids: Tensor) -> Tensor:
        """(documents, tokens) to (documents, tokens, size)."""

    def encode(self, embeddings: Tensor) -> Tensor:
        """The (documents, tokens, hidden) states."""

    def attend(self, states: Tensor) -> Tensor:
        """(documents, tokens), or (documents, labels, tokens) for attention per label. It sums to 1 over tokens."""

    def logits(self, states: Tensor, attention: Tensor) -> Tensor:
        """(documents, labels), before any sigmoid."""


class SeriesModel(Protocol):
    """A `torch.nn.Module` with these methods can be audited. It scales and imputes for itself."""

    def embed(self, values: Tensor, descriptors: Tensor) -> Tensor:
        """(examples, hours, size), from (examples, hours, variables) and (examples, descriptors). NaN is unmeasured."""

    def encode(self, embeddings: Tensor) -> Tensor:
        """The (examples, hours, hidden) states."""

    def attend(self, states: Tensor) -> Tensor:
        """(examples, hours), or (examples, labels, hours). It sums to 1 over hours."""

    def logits(self, states: Tensor, attention: Tensor) -> Tensor:
        """(examples, labels), before the sigmoid."""


class ModelError(ValueError):
    """A model that breaks the protocol. The message holds nothing of any document."""

    def __init__(self, message: str, method: str | None = None) -> None:
        """`method` is the one whose result had the wrong shape."""
        super().__init__(message)
        self.method = method


def described(error: BaseException, *, quote: bool = True) -> str:
    """An error in the user's code, and where it arose. Leave out its message if the code has seen text."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    place = f" at {Path(users[-1].filename).name}, line {users[-1].lineno}" if len(frames) > 1 else ""
    return f"{type(error).__name__}{place}" + (f" ({' '.join(str(error).split())[:300]})" if quote else "")


def checked_tokens(module: AttentionModel, text: str) -> np.ndarray:
    """(tokens, 3): `module.tokens`, checked."""
    try:
        given = list(module.tokens(text))
    except Exception as error:
        raise ModelError(f"tokens() raised {described(error, quote=False)}") from None
    try:
        tokens = np.array([[*map(operator.index, token)] for token in given], np.int64).reshape(len(given), 3)
    except (TypeError, ValueError):
        raise ModelError("tokens() must give three whole numbers for each token: its id, start and end") from None
    if not len(tokens):
        raise ModelError("tokens() must give at least one token, and gave none")
    ids, starts, ends = tokens.T
    if ids.min() < 0 or ids.max() >= MOST_IDS:
        raise ModelError(f"tokens() must give ids from 0 to {MOST_IDS - 1:,}, and gave {ids.min()} to {ids.max()}")
    if starts.min() < 0 or ends.max() > len(text) or (starts > ends).any():
        raise ModelError(
            f"tokens() must give 0 ≤ start ≤ end ≤ {len(text)}, the text's length, and gave starts from {starts.min()} "
            f"to {starts.max()} and ends from {ends.min()} to {ends.max()}"
        )
    # Tokenisers give a special token the span (0, 0) wherever it stands.
    special = starts == ends
    starts[special] = ends[special] = np.maximum.accumulate(ends)[special]
    if (np.diff(ends) < 0).any():
        raise ModelError(f"tokens() must go in reading order, and token {np.argmax(np.diff(ends) < 0) + 2} goes back")
    return tokens


@contextmanager
def refusing(origin: str) -> Iterator[None]:
    """A fault in a user's model becomes a message that says where it is."""
    try:
        yield
    except ModelError as error:
        raise InputError(f"{origin}: {error}.") from None


def check_methods(module: Any, methods: Sequence[str] = METHODS) -> None:
    if not isinstance(module, nn.Module) or next(module.parameters(), None) is None:
        raise ModelError(f"expected a torch.nn.Module with parameters, and got a {type(module).__name__}")
    if missing := [name for name in methods if not callable(getattr(module, name, None))]:
        way = "; name a model that has no attention as a `function`" if "attend" in missing else ""
        raise ModelError(f"expected the methods {', '.join(methods)}, and it lacks {', '.join(missing)}{way}")


def call(module: Any, method: str, *arguments: Tensor) -> Tensor:
    try:
        result = getattr(module, method)(*(argument.contiguous() for argument in arguments))
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise ModelError(f"{method}() raised {described(error)}") from None
    if not isinstance(result, Tensor):
        raise ModelError(f"{method}() must give a tensor, and gave a {type(result).__name__}")
    return result


def require_shape(method: str, result: Tensor, **axes: int | None) -> None:
    """An axis of None may have any size."""
    if result.ndim != len(axes) or any(size not in (None, got) for size, got in zip(axes.values(), result.shape)):  # noqa: B905
        sizes = ", ".join(name if size is None else str(size) for name, size in axes.items())
        raise ModelError(
            f"{method}() must give ({', '.join(axes)}), here ({sizes}), and gave {tuple(result.shape)}", method
        )


def require_attention(attention: Tensor, documents: int, labels: int | None, tokens: int) -> None:
    per_label = {"labels": labels} if attention.ndim == 3 else {}
    try:
        require_shape("attend", attention, documents=documents, **per_label, tokens=tokens)
    except ModelError as error:
        other = "(documents, tokens)" if per_label else "(documents, labels, tokens)"
        raise ModelError(f"{error}; {other} would do too") from None
    sums = attention.detach().cpu().double().sum(dim=-1).flatten()
    if not (sums - 1).abs().max() <= _SUM_TOLERANCE:
        worst = sums[(sums - 1).abs().argmax()]
        raise ModelError(f"attend() must give weights that sum to 1 over tokens, and gave a sum of {worst:.4g}")
    if attention.min() < 0:
        raise ModelError(f"attend() must give no negative weight, and gave {attention.min():.4g}")
