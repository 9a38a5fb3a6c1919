"""Rough costs of trials, for `--dry-run` and for starting the longest first."""

from dataclasses import dataclass, replace

from raysweep.data.text.cohort import Cohort
from raysweep.space.schema import Space
from raysweep.store.entries import (
    AutoencoderEntry,
    ChallengeEntry,
    ClassifierEntry,
    ImportedEntry,
    SeriesEntry,
    TaskEntry,
)
from raysweep.units.corpus import SPLITS

_CHARACTERS_PER_TOKEN = 5.0
# Seconds a token on one thread of a server's CPU: (a training pass, one label's gradient pass).
_SECONDS_PER_TOKEN = {"bilstm": (40e-6, 12e-6), "cnn": (10e-6, 4e-6), "projection": (2e-6, 2e-6)}
_SECONDS_PER_PARAMETER = 4e-11  # an imported model's forward pass on a token
_PIECES_PER_TOKEN = 1.2
_ERASURE_PASSES = 25  # five rankings at five percentages, deleted and kept
_SECONDS_PER_SEARCH_STEP = 0.1e-6
_SECONDS_PER_TIGHT_BOUND = 1.0
_SECONDS_PER_REGRESSION_TOKEN = 0.1e-6
_SECONDS_PER_HOUR, _SECONDS_PER_BATCH = 10e-6, 0.012  # an autoencoder's training pass
_BYTES_PER_BATCH_TOKEN = 40_000
_BYTES_PER_PROCESS = 600e6


@dataclass(frozen=True)
class Cost:
    training_seconds: float
    audit_seconds: float
    memory: float
    """A worker's peak, in bytes."""
    disk: float


def token_counts(cohort: Cohort, max_tokens: int) -> dict[str, float]:
    """Each split's tokens, judged from its characters."""
    characters = cohort.notes.groupby("example")["characters"].sum().to_numpy()
    tokens = (characters / _CHARACTERS_PER_TOKEN).clip(max=max_tokens)
    return {split: tokens[cohort.rows(split)].sum() for split in SPLITS}


def classifier_cost(trial: ClassifierEntry, tokens: dict[str, float], task: TaskEntry, space: Space) -> Cost:
    labels, audit = len(task.labels), space.audit
    words = 4 * tokens["train"] ** 0.5  # Heaps' law, roughly as in paper A's table 3
    if trial.is_regression:
        seconds = _SECONDS_PER_REGRESSION_TOKEN * tokens["train"] * labels * len(trial.settings["c"])
        return Cost(seconds, 0, _BYTES_PER_PROCESS + 10 * tokens["train"], 8 * words * labels)
    if trial.imported:
        return _imported_cost(trial, trial.imported, tokens, task, space)
    train, gradient = _SECONDS_PER_TOKEN.get(trial.encoder, _SECONDS_PER_TOKEN["bilstm"])
    per_test_token = train / 3 if trial.analyses else 0
    if "gradient" in trial.analyses:
        per_test_token += 3 * labels * gradient
    if "search" in trial.analyses:
        per_test_token += audit.search_steps * _SECONDS_PER_SEARCH_STEP
    if "erasure" in trial.analyses:
        sampled = _sampled(task, space)
        per_test_token += sampled * (2 * (audit.integration_steps + 1) * gradient + _ERASURE_PASSES * train / 3)
        if audit.slow_leave_one_out and trial.encoder == "bilstm":
            per_test_token += min(1, sampled) * tokens["test"] / task.test_documents * train / 3
    per_test_document = _SECONDS_PER_TIGHT_BOUND if "tight" in trial.analyses and labels > 1 else 0
    weights = 4 * (words * space.notes.embedding_size + 500_000)
    return Cost(
        trial.settings["epochs"] * train * (tokens["train"] + tokens["validation"] / 3),
        per_test_token * tokens["test"] + per_test_document * task.test_documents,
        _BYTES_PER_PROCESS + 8 * weights + _BYTES_PER_BATCH_TOKEN * space.resources.token_cap,
        weights
        + tokens["test"]
        * (4 * bool(trial.analyses) + 5 * ("search" in trial.analyses))
        * (labels if trial.per_label else 1),
    )


def _sampled(task: TaskEntry, space: Space) -> float:
    """How many labels' samples a test document is in, on average."""
    return min(1, space.audit.sample / task.test_documents) * min(len(task.labels), space.audit.sample_labels)


def _imported_cost(
    trial: ClassifierEntry, model: ImportedEntry, tokens: dict[str, float], task: TaskEntry, space: Space
) -> Cost:
    """The first of a frozen transformer's trials bears the cost of its cached states."""
    labels, audit, light = len(task.labels), space.audit, _SECONDS_PER_TOKEN["projection"][0]
    forward = _PIECES_PER_TOKEN * (light + _SECONDS_PER_PARAMETER * model.parameters)
    epoch, disk = tokens["train"] + tokens["validation"] / 3, 0.0
    training = forward * (tokens["test"] + 3 * trial.settings.get("epochs", 0) * epoch)
    if model.frozen:
        own = next(encoder for encoder in space.notes.encoders if encoder.name == trial.encoder)
        first = (trial.attention, trial.seed) == ((own.attention or space.notes.attention)[0], space.notes.seeds[0])
        training = first * forward * sum(tokens.values()) + 4 * light * trial.settings["epochs"] * epoch
        states = 2 * _PIECES_PER_TOKEN * sum(tokens.values()) * model.hidden_size
        disk = first * min(states, space.resources.state_cache_gb * 1e9)
    elif not model.own:
        disk = 8 * model.parameters
    sampled, passes = _sampled(task, space), float(not model.frozen)
    if gradient := trial.analyses.get("gradient"):
        share = sampled / (labels if trial.per_label else 1) if gradient.settings.get("sampled") else 1
        passes += min(1, share) * (1 + 3 * labels)
    if "erasure" in trial.analyses:
        passes += sampled * (2 * (audit.integration_steps + 1) + _ERASURE_PASSES)
    memory = 2 * _BYTES_PER_PROCESS + (8 if model.frozen or model.own else 32) * model.parameters
    memory += _BYTES_PER_BATCH_TOKEN * space.resources.token_cap
    return Cost(training, passes * forward * tokens["test"] * bool(trial.analyses), memory, disk)


def challenge_cost(trial: ChallengeEntry, tokens: dict[str, float], task: TaskEntry, space: Space) -> Cost:
    if trial.test == "adversary":
        return classifier_cost(trial.target, tokens, task, space)
    like = classifier_cost(trial.target.model_copy(update={"encoder": "projection"}), tokens, task, space)
    return replace(like, disk=0)


def autoencoder_cost(trial: AutoencoderEntry, series: SeriesEntry) -> Cost:
    memory = _BYTES_PER_PROCESS + 100 * series.hours * len(series.variables)
    seconds = _SECONDS_PER_HOUR * series.hours
    if trial.prior == "pca":
        return Cost(2 * seconds, 0, memory, 0)
    seconds += _SECONDS_PER_BATCH * series.patients / trial.settings["batch_size"]
    disk = 200e3 + 8 * trial.settings["dimensions"] * series.hours / trial.settings["folds"]
    return Cost((trial.settings["epochs"] + 2) * seconds * (1 - 1 / trial.settings["folds"]), 0, memory, disk)
