"""What a search tries next, and which candidates it stops.

Both follow from the stored candidates alone, so a restart loses nothing. Tune's own searcher and scheduler keep their
state in pickles.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from raysweep.jobs.search import Candidate, Search
from raysweep.space.schema import HIDDEN_MULTIPLE

_REDRAWS = 10


@contextmanager
def _quietly() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


@_quietly()
def next_values(search: Search, earlier: Sequence[Candidate]) -> dict[str, Any]:
    """The first candidate changes nothing, so a search never ends worse than the space's own settings."""
    if not earlier:
        return {}
    distributions = {key: _distribution(values) for key, values in search.ranges.items()}
    seed = int(np.random.SeedSequence([search.seed, len(earlier)]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6)
    study = optuna.create_study(
        sampler=sampler, directions=["maximize"] if search.default.has_one_score else ["minimize"] * 2
    )
    study.add_trials(_as_trial(search, ended, distributions) for ended in earlier[1:] if ended.status != "unfinished")
    # Training is seeded, so a repeat would teach nothing. Once TPE insists on one, draw at random.
    for _ in range(_REDRAWS):
        values = study.ask(distributions).params
        if "hidden_size" in values:
            values["hidden_size"] = HIDDEN_MULTIPLE * round(values["hidden_size"] / HIDDEN_MULTIPLE)
        if all(values != candidate.values for candidate in earlier):
            break
        if study.sampler is sampler:
            study.sampler = optuna.samplers.RandomSampler(seed)
    return values


def should_stop(search: Search, candidate: Candidate, everyone: Sequence[Candidate]) -> bool:
    """ASHA (Li et al., 2020): at each rung, go on only if in the best 1 / `reduction` of those that have reached it."""
    epoch = len(candidate.history)
    if not search.default.has_one_score or candidate.number == 0 or epoch not in _rungs(search):
        return False
    rivals = [other.best_so_far[epoch - 1] for other in everyone if len(other.history) >= epoch]
    return candidate.best_so_far[-1] < float(np.quantile(rivals, 1 - 1 / search.reduction))


def _rungs(search: Search) -> list[int]:
    rungs = [search.grace_epochs]
    while rungs[-1] < search.epochs:
        rungs.append(rungs[-1] * search.reduction)
    return rungs[:-1]


def _distribution(values: dict[str, Any]) -> BaseDistribution:
    if "choices" in values:
        return CategoricalDistribution(values["choices"])
    return (IntDistribution if isinstance(values["low"], int) else FloatDistribution)(**values)


def _as_trial(search: Search, candidate: Candidate, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    outcome: dict[str, Any]
    if not search.default.has_one_score:
        outcome = {"values": candidate.losses} if candidate.status == "done" else {"state": TrialState.PRUNED}
    elif candidate.status == "done":
        outcome = {"value": candidate.best_so_far[-1]}
    else:
        outcome = {"state": TrialState.PRUNED, "intermediate_values": dict(enumerate(candidate.best_so_far))}
    return create_trial(params=candidate.values, distributions=distributions, **outcome)
