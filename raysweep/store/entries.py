"""The tasks, trials, analyses and searches that a manifest lists."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from raysweep.errors import counted
from raysweep.models.capabilities import Capability
from raysweep.models.pooled import ATTENTION, custom_capabilities
from raysweep.models.pooled.encoders import ENCODERS

REGRESSION = "bow"
CUSTOM_ATTENTION = "own"


class FlowStep(BaseModel):
    """One rule of a cohort: how many of `unit` it removed, and how many were left."""

    rule: str
    removed: int
    remaining: int
    unit: str = "examples"


def dropped(flow: list[FlowStep]) -> str:
    """A sentence on what the rules removed, with a leading space, or nothing if they removed nothing."""
    counts = "; ".join(f"{step.rule}: {counted(step.removed, step.unit[:-1])}" for step in flow if step.removed)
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
    def is_custom(self) -> bool:
        return self.attention == CUSTOM_ATTENTION

    @property
    def capabilities(self) -> Capability:
        if self.imported and self.imported.own:
            return custom_capabilities(per_label=self.imported.per_label, linear=self.imported.linear)
        found = ATTENTION[self.attention].capabilities | Capability.RETRAIN
        return found | Capability.DELETE_CHEAPLY if self.encoder in ENCODERS and ENCODERS[self.encoder].local else found

    @property
    def per_label(self) -> bool:
        return Capability.ATTEND_PER_LABEL in self.capabilities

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
        return self.encoder if self.is_custom else f"{self.encoder}, {self.attention} attention"

    @property
    def title(self) -> str:
        return f"{self.task}: {self.model_name}" + f", seed {self.seed}" * (not (self.is_regression or self.is_custom))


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
        return f"{self.task}: {self.target.model_name}, {self.kind}"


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
    kind = model.model_name if isinstance(model, ClassifierEntry) else model.prior
    return f"{model.task}: {kind}, search"
