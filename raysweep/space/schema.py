"""The keys of a space, with their defaults. `docs/space.md` explains each."""

from collections.abc import Callable
from itertools import product, starmap
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    create_model,
    field_validator,
    model_validator,
)

from raysweep import limits
from raysweep.arrays.corpus import CPU_TOKEN_CAP
from raysweep.audit.analyses import ANALYSES, SETTINGS
from raysweep.audit.settings import Setting
from raysweep.models.capabilities import Capability
from raysweep.models.hourly import SERIES_ATTENTION, SERIES_ENCODERS
from raysweep.models.pooled import ATTENTION, NO_SOFTMAX_PER_LABEL
from raysweep.models.pooled.encoders import ENCODERS
from raysweep.space.base import Named, Section, Seed, Several, Some, known_name, one_of, plain_keys
from raysweep.space.models import not_built_in
from raysweep.space.sections import HalvingSearch, Retrain, Search, Shortcuts
from raysweep.space.tasks import HourlyKeys, Task
from raysweep.store.entries import REGRESSION, SUMMARY
from raysweep.temporal import CELLS
from raysweep.verdict.terms import MARGINS

_AttentionName = Annotated[str, one_of(ATTENTION)]

LEARNT = "learnt"
HIDDEN_MULTIPLE = 4  # the CNN has four widths
_HiddenSize = Annotated[int, Field(gt=0, multiple_of=HIDDEN_MULTIPLE)]
_Window = Annotated[int, Field(ge=0, lt=10)]

SEARCHED_NOTES = {
    "learning_rate": PositiveFloat,
    "weight_decay": NonNegativeFloat,
    "batch_size": PositiveInt,
    "embedding_size": PositiveInt,
    "hidden_size": _HiddenSize,
    "attention_size": PositiveInt,
}
SEARCHED_TEMPORAL = {
    "lambda": NonNegativeFloat,
    "learning_rate": PositiveFloat,
    "batch_size": PositiveInt,
    "decoder_size": PositiveInt,
    "observer_size": PositiveInt,
    "window": _Window,
}

_TRANSFORMER_KEYS = {"frozen", "revision", "window", "lowercase", "transformer_learning_rate"}
_OPTIONAL_ANALYSES = [name for name, analysis in ANALYSES.items() if analysis.asked is None]


def _key(setting: Setting) -> Any:
    def or_word(given: Any, read: Callable[[Any], Any]) -> Any:
        try:
            return given if given == setting.or_word else read(given)
        except ValidationError:
            raise ValueError(f"expected a whole number over 0, or {setting.or_word}") from None

    kind: Any = Annotated[setting.kind, Field(**setting.bounds)]
    return Annotated[kind, WrapValidator(or_word), SerializeAsAny()] if setting.or_word else kind, setting.default


_ANALYSIS_KEYS: Any = {name: _key(setting) for name, setting in SETTINGS.items()}
_AnalysisSettings: Any = create_model("AnalysisSettings", __base__=Section, **_ANALYSIS_KEYS)


def _of_keys(kinds: dict[str, Any]) -> AfterValidator:
    def check(search: Search | None) -> Search | None:
        if search:
            search.distributions(kinds)
        return search

    return AfterValidator(check)


class EncoderChoice(Section):
    """An encoder's name, or a mapping that names one or a transformer, and overrides some keys of `notes` for it."""

    transformer: str | None = None
    name: str
    attention: Some[_AttentionName] | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    frozen: bool = True
    revision: str | None = None
    window: Annotated[int, Field(ge=8, le=32_768)] = 128
    lowercase: bool | None = None
    transformer_learning_rate: PositiveFloat = 2e-5
    place_key: ClassVar = "transformer"

    @model_validator(mode="before")
    @classmethod
    def _with_a_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance((given := plain_keys(given)).get("transformer"), str):
            tuned = "" if TypeAdapter(bool).validate_python(given.get("frozen", True)) else " (fine-tuned)"
            return {"name": (PurePath(given["transformer"]).name or "transformer") + tuned} | given
        return {"name": given} if isinstance(given, str) else given

    @field_validator("name")
    @classmethod
    def _built_in_or_free(cls, name: str, info: ValidationInfo) -> str:
        return not_built_in(name) if info.data.get("transformer") else known_name(name, ENCODERS)

    @model_validator(mode="after")
    def _keys_apply(self) -> "EncoderChoice":
        if not self.transformer and (keys := self.model_fields_set & _TRANSFORMER_KEYS):
            raise ValueError(f"`{min(keys)}` applies only to a `transformer`")
        if self.frozen and "transformer_learning_rate" in self.model_fields_set:
            raise ValueError("`transformer_learning_rate` needs `frozen: false`")
        return self

    def __str__(self) -> str:
        return self.name


class RegressionSettings(Section):
    penalty: Literal["l1", "l2"] = "l1"
    c: Some[PositiveFloat] = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0]

    @property
    def settings(self) -> dict[str, Any]:
        return {"penalty": self.penalty, "c": sorted(self.c)}


class Notes(Section):
    encoders: Several[EncoderChoice] = [EncoderChoice(name=name) for name in ("bilstm", "cnn", "projection")]
    attention: Some[_AttentionName] = ["additive", "logodds", "uniform", "none"]
    seeds: Some[Seed] = [0]
    epochs: PositiveInt = 8
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-5
    embedding_size: PositiveInt = 300
    hidden_size: _HiddenSize = 256
    attention_size: PositiveInt = 128
    min_documents: PositiveInt = 10
    max_tokens: PositiveInt = 20_000
    tokens: Literal["paper", "clinical"] = "clinical"
    vectors: str | None = LEARNT
    expect_vectors: bool = False
    regression: RegressionSettings = RegressionSettings()
    search: Annotated[HalvingSearch | None, _of_keys(SEARCHED_NOTES)] = None

    @property
    def networks(self) -> list[tuple[str, str]]:
        """Each encoder's name with each of its kinds of attention."""
        return [(encoder.name, kind) for encoder in self.encoders for kind in encoder.attention or self.attention]

    @property
    def vector_file(self) -> str | None:
        return None if self.vectors == LEARNT else self.vectors

    @property
    def learns_vectors(self) -> bool:
        return self.vectors == LEARNT and not all(encoder.transformer for encoder in self.encoders)

    def most_tokens(self, *, trains: bool) -> int:
        """A user's own model is given each document whole."""
        return self.max_tokens if trains else limits.DOCUMENT_CHARACTERS

    @field_validator("encoders")
    @classmethod
    def _each_once(cls, encoders: list[EncoderChoice]) -> list[EncoderChoice]:
        if len({encoder.name for encoder in encoders}) < len(encoders):
            raise ValueError("an encoder is listed twice; two transformers need a different `name` each")
        return encoders


class SeriesModels(Section):
    encoders: Several[Annotated[str, one_of(SERIES_ENCODERS)]] = list(SERIES_ENCODERS)
    attention: Some[Annotated[str, one_of(SERIES_ATTENTION)]] = ["additive", "uniform"]
    seeds: Some[Seed] = [0]
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-4
    hidden_size: _HiddenSize = 64
    attention_size: PositiveInt = 32
    c: Some[PositiveFloat] = [0.001, 0.003, 0.01, 0.03, 0.1, 1.0]


class Audit(_AnalysisSettings):
    """Its other keys are declared by the analyses and the explanation methods."""

    analyses: Several[Annotated[str, one_of(_OPTIONAL_ANALYSES)]] = _OPTIONAL_ANALYSES
    evidence_sample: NonNegativeInt = 50

    @property
    def cap(self) -> int | None:
        """A `sample` that the space gives bounds the looks too."""
        return self.sample if "sample" in self.model_fields_set else None

    @property
    def evidence_patients(self) -> int:
        is_given = "evidence_sample" in self.model_fields_set
        return self.evidence_sample if is_given else min(self.evidence_sample, self.sample)

    def by_default(self, **values: Any) -> "Audit":
        """With these values for the keys that the space leaves out."""
        return self.model_copy(update={key: values[key] for key in values.keys() - self.model_fields_set})

    def for_task(self, *, exclusive: bool) -> "Audit":
        return self.by_default(sample_labels="all") if exclusive else self

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...


class Challenge(Section):
    models: Literal["best", "all", "none"] = "best"
    encoders: Some[str] | None = None
    lambda_adversary: Several[NonNegativeFloat] = [0, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3]


_Margin = Annotated[float, Field(ge=0, le=1)]


class Margins(Section):
    helps: _Margin = MARGINS["helps"]
    matters: _Margin = MARGINS["matters"]
    stable: _Margin = MARGINS["stable"]
    faithful: _Margin = MARGINS["faithful"]
    unique: _Margin = MARGINS["unique"]
    plausible: _Margin = MARGINS["plausible"]


class Temporal(Section):
    lambda_aware: Several[NonNegativeFloat] = [0, 1, 2, 3, 4, 5]
    lambda_agnostic: Several[NonNegativeFloat] = [1, 10]
    lambda_shuffled: Several[PositiveFloat] = [1]
    folds: Annotated[int, Field(ge=2, le=1000)] = 5
    cell: Annotated[str, one_of(CELLS)] = "minimal"
    dimensions: PositiveInt = 16
    window: _Window = 5
    decoder_size: PositiveInt = 64
    observer_size: PositiveInt = 64
    q: Literal["share", "softmax"] = "share"
    loss: Literal["corrected", "literal"] = "corrected"
    recipe: Literal["tuned", "plain"] = "tuned"
    epochs: PositiveInt = 20
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 5e-3
    seed: Seed = 0
    search: Annotated[Search | None, _of_keys(SEARCHED_TEMPORAL)] = None


class Resources(Section):
    cpus_per_trial: PositiveInt = 1
    gpus_per_trial: Annotated[float, Field(ge=0, le=1)] | None = None
    token_cap: PositiveInt = CPU_TOKEN_CAP
    state_cache_gb: NonNegativeFloat = 20
    wait_for_nodes: bool = False
    bfloat16: bool = True
    small_trial_seconds: NonNegativeFloat = 120


class Hospital(Section):
    patients: PositiveInt = 1950
    words: Annotated[int, Field(ge=20)] = 70
    mimic: Annotated[int, Field(ge=3, le=4)] = 3
    seed: Seed = 0
    mixed_findings: bool = False


def _known(encoders: list[str] | None, known: set[str], section: str) -> list[str]:
    try:
        return [known_name(name, sorted(known)) for name in encoders or ()]
    except ValueError as error:
        raise ValueError(f"{section}.encoders: {error}") from None


class Space(Section):
    tasks: Named[Task]
    notes: Notes = Notes()
    series: SeriesModels = SeriesModels()
    audit: Audit = Audit()
    challenge: Challenge = Challenge()
    shortcuts: Shortcuts | None = None
    retrain: Retrain | None = None
    margins: Margins = Margins()
    temporal: Temporal = Temporal()
    resources: Resources = Resources()
    hospital: Hospital | None = None

    @model_validator(mode="after")
    def _challenged_encoders_are_trained(self) -> "Space":
        trained = {encoder.name.lower() for encoder in self.notes.encoders}
        named = _known(self.challenge.encoders, {*ENCODERS, *trained}, "challenge")
        if self.challenge.models != "none" and named and trained.isdisjoint(named):
            raise ValueError("challenge.encoders names none of notes.encoders")
        for key, section in (("shortcuts", self.shortcuts), ("retrain", self.retrain)):
            _known(section.encoders if section else None, {REGRESSION, *trained, SUMMARY, *self.series.encoders}, key)
        return self

    @model_validator(mode="after")
    def _classes_share_an_attention(self) -> "Space":
        per_label = [
            kind for _, kind in self.notes.networks if Capability.ATTEND_PER_LABEL in ATTENTION[kind].capabilities
        ]
        for name, task in self.tasks.items():
            if per_label and getattr(task, "classes", None) and not task.own_models:
                raise ValueError(f"task '{name}' has `classes`, and {per_label[0]} attention {NO_SOFTMAX_PER_LABEL}")
        return self

    @model_validator(mode="after")
    def _within_the_limit_on_trials(self) -> "Space":
        """Before any data is read or any trial is listed."""
        total = sum(
            self._most_trials(task) * (1 + (task.folds or 0) + len(task.external)) for task in self.tasks.values()
        )
        if total > limits.TRIALS:
            raise ValueError(f"a sweep may have at most {limits.TRIALS:,} trials, and this asks for up to {total:,}")
        return self

    def _most_trials(self, task: Task) -> int:
        notes, series, temporal = self.notes, self.series, self.temporal
        if task.own_models:
            return len(task.own_models)
        if not isinstance(task, HourlyKeys):
            trained = len(notes.networks) * (len(notes.seeds) + (notes.search.trials if notes.search else 0))
            challenged = {"none": 0, "best": 1, "all": len(notes.networks)}[self.challenge.models]
            challenges = challenged * (len(self.challenge.lambda_adversary) + 4)
            return 1 + trained + challenges + self._retrained(REGRESSION, notes.networks, notes.seeds)
        if task.labels:
            networks = list(product(series.encoders, series.attention))
            return 2 + 2 * len(networks) * len(series.seeds) + self._retrained(SUMMARY, networks, series.seeds)
        grids = temporal.lambda_aware + temporal.lambda_agnostic + temporal.lambda_shuffled
        return temporal.folds * (len(grids) + 2) + 1 + (temporal.search.trials if temporal.search else 0)

    def _retrained(self, regression: str, networks: list[tuple[str, str]], seeds: list[int]) -> int:
        total = 0
        for section in filter(None, (self.shortcuts, self.retrain)):
            models = section.covers(regression, "none") + len(seeds) * sum(starmap(section.covers, networks))
            total += models * section.trials_a_model
        return total
