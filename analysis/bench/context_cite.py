"""ContextCite's own code, on raysweep's units and a given output. It needs `pip install --no-deps context-cite`."""

import sys
from collections.abc import Sequence
from functools import cache
from itertools import compress
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np
import torch

CALLS = 64


@cache
def _package() -> Any:
    """Importing it would download a sentence splitter, which is not used here."""

    def rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    sys.modules.update(nltk=MagicMock(__spec__=None), datasets=SimpleNamespace(Dataset=SimpleNamespace(from_dict=rows)))  # type: ignore[call-overload]
    import context_cite

    del sys.modules["nltk"], sys.modules["datasets"]
    return context_cite


class _Counted:
    """A repeated input is counted each time, as ContextCite would run it again, and is worked out once."""

    def __init__(self, model: Any) -> None:
        self.device, self.tokens = model.device, 0
        self._run = cache(lambda ids: model(input_ids=torch.tensor([ids], device=model.device), use_cache=False))

    def __call__(self, input_ids: torch.Tensor, **_: Any) -> Any:
        self.tokens += input_ids.numel()
        return self._run(tuple(input_ids[0].tolist()))


def attributions(
    model: Any, tokeniser: Any, prompt: str, units: Sequence[str], output: str, spans: Sequence[tuple[int, int]]
) -> tuple[np.ndarray, int]:
    """(spans, units) scores, and the tokens that it processed."""

    def context(mask: np.ndarray | None = None) -> str:
        return "".join(units if mask is None else compress(units, mask)).rstrip()

    partitioner = SimpleNamespace(context=context(), num_sources=len(units), get_context=context)
    options = {"num_ablations": CALLS, "prompt_template": prompt.replace("{text}", "{context}")}
    citer = _package().ContextCiter(
        counted := _Counted(model), tokeniser, context(), "", partitioner=partitioner, **options
    )
    citer._cache["output"] = citer._get_prompt_ids(return_prompt=True)[1] + output
    with patch.object(_package().utils, "tqdm", iter):
        return np.array([citer.get_attributions(start, end, verbose=False) for start, end in spans]), counted.tokens
