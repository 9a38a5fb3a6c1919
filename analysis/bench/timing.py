"""Timing two implementations by turns."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np
import torch

from raysweep.models.fitting import denormals_flushed

_LEAST_SECONDS = 0.2  # quicker work is repeated until it has taken this long


@dataclass(frozen=True)
class Side:
    run: Callable[[], object]
    units: float
    """How much of the work one run does."""


@dataclass(frozen=True, kw_only=True)
class Contest:
    usual: Side
    ours: Side
    unit: str
    target: float
    remark: str = ""


def seconds(work: Callable[[], object]) -> float:
    runs, started = 0, time.perf_counter()
    while not runs or time.perf_counter() - started < _LEAST_SECONDS:
        with denormals_flushed():
            work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        runs += 1
    return (time.perf_counter() - started) / runs


def table_row(name: str, contest: Contest, repeats: int) -> str:
    pairs = [[seconds(side.run) / side.units for side in (contest.usual, contest.ours)] for _ in range(repeats)]
    ratios = [usual / ours for usual, ours in pairs]
    usual, ours = (f"{in_words(median(times))} a {contest.unit}" for times in zip(*pairs, strict=True))
    ratio = f"{_rounded(median(ratios))}× ({_rounded(min(ratios))} to {_rounded(max(ratios))})"
    target = f"{contest.target:,g}×{'' if median(ratios) >= contest.target else ', missed'}"
    return f"| {name} | {usual} | {ours} | {ratio} | {target} | {contest.remark} |"


def in_words(duration: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if duration >= pair[0]), (1e-6, "µs"))
    return f"{_rounded(duration / scale)} {unit}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def require_same(what: str, usual: object, ours: object, tolerance: float = 1e-3) -> None:
    """Relative to the largest value, as float32 sums in another order differ most where they cancel."""
    wanted, found = (
        np.asarray(side.detach().cpu() if isinstance(side, torch.Tensor) else side, float) for side in (usual, ours)
    )
    if not np.abs(wanted - found).max() <= tolerance * np.abs(wanted).max():
        raise SystemExit(f"The two sides disagree on {what}, by {np.abs(wanted - found).max():.2g}.")


def require_no_lower(what: str, usual: object, ours: object) -> None:
    if not (np.asarray(ours) >= np.asarray(usual) - 1e-6).all():
        raise SystemExit(f"raysweep's {what} is lower than the baseline's.")
