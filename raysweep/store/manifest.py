"""A sweep's manifest: what was asked for, and the ids under which its results lie."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, Field

from raysweep.errors import InputError
from raysweep.store.parts import FORMAT, Store

REGRESSION = "bow"
OWN_ATTENTION = "own"
_PACKAGES = "raysweep torch ray optuna spacy numpy scipy scikit-learn pandas pyarrow duckdb".split()  # noqa: SIM905


class FlowStep(BaseModel):
    """One rule of a cohort: how many of `unit` it removed, and how many were left."""

    rule: str
    removed: int
    remaining: int
    unit: str = "examples"


def dropped(flow: list[FlowStep]) -> str:
    """A sentence on what the rules removed, with a leading space, or nothing if they removed nothing."""
    counts = "; ".join(f"{step.rule}: {step.removed:,} {step.unit}" for step in flow if step.removed)
    return f" Dropped. {counts}." if counts else ""


class ImportedEntry(BaseModel):
    """A pretrained transformer, or a user's own model."""

    model_id: str
    pieces_id: str = ""
    origin: str
    """A name on the hub, a folder's own name, or an import path."""
    revision: str
    """A commit on the hub, or a hash of the files."""
    parameters: int
    """Outside the embeddings."""
    hidden_size: int = 0
    window: int | None = None
    frozen: bool = False
    own: bool = False
    per_label: bool = False
    linear: bool = True


class TaskEntry(BaseModel):
    name: str
    source: str
    synthetic: bool
    labels: list[str]
    cohort_id: str
    tokens_id: str
    annotations_id: str
    has_evidence: bool = False
    published: str | None = None
    """The task of paper A that this one is comparable with."""
    vectors_id: str | None = None
    regression_id: str
    test_documents: int
    flow: list[FlowStep]
    warnings: list[str]
    imported: dict[str, ImportedEntry] = {}
    """By the name that stands in the `encoder` column."""
    explanations: list[str] = []

    @property
    def trains(self) -> bool:
        """A task that names the user's own models trains nothing."""
        return not any(model.own for model in self.imported.values())


class AnalysisEntry(BaseModel):
    analysis_id: str
    settings: dict[str, Any]
    shard_size: int
    documents: int

    def shards(self) -> dict[str, range]:
        """Each shard's part id, and the test documents that it covers."""
        spans = (range(i, min(i + self.shard_size, self.documents)) for i in range(0, self.documents, self.shard_size))
        return {f"{self.analysis_id}-{span.start}-{span.stop}": span for span in spans}


class ClassifierEntry(BaseModel):
    trial_id: str
    config_id: str
    task: str
    encoder: str
    attention: str
    seed: int
    settings: dict[str, Any]
    analyses: dict[str, AnalysisEntry] = {}
    imported: ImportedEntry | None = None

    @property
    def is_own(self) -> bool:
        return self.attention == OWN_ATTENTION

    @property
    def per_label(self) -> bool:
        return self.attention == "labelwise" or bool(self.imported and self.imported.per_label)

    @property
    def is_regression(self) -> bool:
        return self.encoder == REGRESSION

    @property
    def is_judged(self) -> bool:
        """Whether it has attention that ranks tokens, and so gets a verdict."""
        return self.attention not in ("uniform", "none")

    @property
    def model_name(self) -> str:
        if self.is_regression:
            return "regression"
        return self.encoder if self.is_own else f"{self.encoder}, {self.attention} attention"

    @property
    def title(self) -> str:
        return f"{self.task}: {self.model_name}" + f", seed {self.seed}" * (not (self.is_regression or self.is_own))


def by_config(trials: Iterable[ClassifierEntry]) -> list[list[ClassifierEntry]]:
    """The trials of each configuration, by rising seed."""
    configs: dict[str, list[ClassifierEntry]] = {}
    for trial in trials:
        configs.setdefault(trial.config_id, []).append(trial)
    return [sorted(seeds, key=lambda trial: trial.seed) for seeds in configs.values()]


class ChallengeEntry(BaseModel):
    """A model that is trained to test another's attention."""

    trial_id: str
    target: ClassifierEntry
    test: str
    """`adversary` or `diagnostic`."""
    strength: float | None = None
    """The adversary's λ."""
    weights: str | None = None
    """What a diagnostic MLP pools by: `uniform`, `learned`, `model` or `adversary`."""
    guide_id: str | None = None
    """The trial whose attention it is given, or is to avoid."""

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def kind(self) -> str:
        return f"diagnostic MLP, {self.weights} weights" if self.weights else f"adversary, λ = {self.strength:g}"

    @property
    def title(self) -> str:
        return f"{self.task}: {self.target.encoder}, {self.target.attention} attention, {self.kind}"


class SeriesEntry(BaseModel):
    name: str
    source: str
    synthetic: bool
    series_id: str
    variables: list[str]
    groups: dict[str, list[str]]
    """The prior; empty if there is none."""
    outcome: str | None
    patients: int
    hours: int
    max_hours: int
    flow: list[FlowStep]
    warnings: list[str]


class AutoencoderEntry(BaseModel):
    trial_id: str
    config_id: str
    task: str
    prior: str
    """`aware` or `agnostic`, or one of the controls: `shuffled` or `pca`."""
    strength: float
    """λ"""
    fold: int
    settings: dict[str, Any]

    @property
    def is_control(self) -> bool:
        return self.prior in ("shuffled", "pca")

    @property
    def title(self) -> str:
        model = "PCA" if self.prior == "pca" else f"{self.prior}, λ = {self.strength:g}"
        return f"{self.task}: {model}, fold {self.fold}"


Entry = ClassifierEntry | ChallengeEntry | AutoencoderEntry


class SearchEntry(BaseModel):
    search_id: str
    default: ClassifierEntry | AutoencoderEntry
    """The model with the space's own settings, which each candidate changes."""
    ranges: dict[str, dict[str, Any]]
    trials: int
    parallel: int
    seed: int
    grace_epochs: int = 1
    reduction: int = 3

    @property
    def of_classifiers(self) -> bool:
        return isinstance(self.default, ClassifierEntry)

    @property
    def epochs(self) -> int:
        return self.default.settings["epochs"]

    @property
    def title(self) -> str:
        return _search_title(self.default)


class CandidateEntry(BaseModel):
    trial_id: str
    search_id: str
    number: int
    values: dict[str, Any]
    model: ClassifierEntry | AutoencoderEntry

    @property
    def title(self) -> str:
        return f"{_search_title(self.model)}, candidate {self.number}"


def _search_title(model: ClassifierEntry | AutoencoderEntry) -> str:
    kind = f"{model.encoder}, {model.attention} attention" if isinstance(model, ClassifierEntry) else model.prior
    return f"{model.task}: {kind}, search"


def _new_sweep_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"


class Manifest(BaseModel):
    sweep_id: str = Field(default_factory=_new_sweep_id)
    format: int = FORMAT
    versions: dict[str, str] = Field(default_factory=lambda: {name: version(name) for name in _PACKAGES})
    space: dict[str, Any]
    departures: list[str] = []
    """Where this sweep's methods differ from the papers'."""
    tasks: dict[str, TaskEntry] = {}
    skipped: dict[str, str] = {}
    """Tasks that the data could not support, with the reason."""
    classifiers: list[ClassifierEntry] = []
    series: dict[str, SeriesEntry] = {}
    autoencoders: list[AutoencoderEntry] = []
    searches: list[SearchEntry] = []
    challenges: list[ChallengeEntry] = []
    verdicts: dict[str, str] = {}
    """Each judged configuration's verdict id."""

    @property
    def trials(self) -> list[Entry]:
        return [*self.classifiers, *self.challenges, *self.autoencoders]

    @property
    def all_tasks(self) -> list[TaskEntry | SeriesEntry]:
        return [*self.tasks.values(), *self.series.values()]

    def is_synthetic(self, task: str) -> bool:
        return (self.tasks.get(task) or self.series[task]).synthetic

    def save(self, store: Store) -> None:
        store.files.write(f"sweeps/{self.sweep_id}.json", self.model_dump_json(indent=1).encode())


def load_manifest(store: Store, location: str, sweep_id: str | None = None) -> Manifest:
    """The named sweep's manifest, or the latest."""
    sweeps = [name.removesuffix(".json") for name in store.files.names("sweeps") if name.endswith(".json")]
    if not sweeps:
        raise InputError(
            f"{location}: there is no sweep here. Run `python -m raysweep.tune --space demo` first, "
            "or name another folder with --out."
        )
    if sweep_id is not None and sweep_id not in sweeps:
        raise InputError(f"{location}: there is no sweep '{sweep_id}'. The latest are {', '.join(sweeps[-5:])}.")
    return Manifest.model_validate_json(store.files.read(f"sweeps/{sweep_id or sweeps[-1]}.json"))
