"""The keys of a task, by its source."""

import io
from abc import abstractmethod
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal, Self, get_args
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt, RootModel, model_validator

from raysweep._util.wording import plain_name, suggestion
from raysweep.literature import COHORT_SIZES
from raysweep.space.base import Section, Seed, Several, Some, one_of, plain_keys
from raysweep.space.models import ModelsOfColumns, ModelsOfSeries, ModelsOfVisits, NotesModels, OwnModel
from raysweep.store.entries import Codebook, LetterCase

NONE = "none"
"""In place of a column's name, this says that none is meant."""
Column = Annotated[str, AfterValidator(lambda name: NONE if plain_name(name) == NONE else name)]
_OF_PREDICTIONS = "labels", "classes", "class_names", "subgroups", "explanations", "threshold", "external"
_UNIT_COLUMNS = ["unit", "units", "uom", "valueuom", "value_unit", "result_unit", "result_units", "unit_of_measure"]


def _known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is no known encoding; examples are utf-8, cp1252 and utf-16") from None
    return name


def _known_zone(name: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in zones:
        raise ValueError(f"'{name}' is no known zone, such as America/New_York.{suggestion(name, zones.values())}")
    return zones[name.lower()]


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class TableFile(Section):
    """How a user's table was saved."""

    path: str
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    sheet: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    unknown_labels: Several[str] = []
    decimal: Literal["point", "comma"] | None = None
    quotes: Literal["doubled", "backslash"] = "doubled"
    time_unit: Literal["milliseconds", "seconds", "minutes", "hours", "days"] | None = None
    time_zone: TimeZone | None = None

    @property
    def reading(self) -> dict[str, Any]:
        return self.model_dump(include={"encoding", "sheet", "quotes"})


class TaskKeys(Section):
    """What every task has."""

    form: ClassVar[str] = "notes"
    split_seed: Seed = 0
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    external: dict[str, str | dict[str, Any]] = {}
    """Each table's path, or the keys in which it differs from the task."""
    same_ids: bool = True
    """Of an external table: whether a patient id means there what it means in the task's own."""
    _codebook: Codebook | None = None
    _has_whole_times: bool | None = None
    _scored: bool = False

    def knowing(
        self, codebook: Codebook | None = None, *, whole_times: bool | None = None, scored: bool = False
    ) -> Self:
        """For reading other patients as a model's own were read. Series are `scored` unless they are embedded."""
        task = self.model_copy()
        task._codebook, task._has_whole_times, task._scored = codebook, whole_times, scored
        return task

    @property
    def codebook(self) -> Codebook | None:
        return self._codebook

    @property
    def has_whole_times(self) -> bool | None:
        """Whether the model's own table counted its notes' times in whole hours or days."""
        return self._has_whole_times

    @property
    def is_of_notes(self) -> bool:
        return self.form == "notes"

    @property
    def own_models(self) -> list[OwnModel]:
        return getattr(self, "models", [])

    @property
    def split_column(self) -> str | None:
        return None if (name := getattr(self, "split", None)) == NONE else name

    @property
    def implied_split(self) -> list[str]:
        """A user's model must not be tested on the rows that a table marks as its training set."""
        return ["split"] if self.own_models and getattr(self, "split", NONE) is None else []

    def split_among(self, columns: Collection[str]) -> str | None:
        return self.split_column or next((name for name in self.implied_split if name in columns), None)

    @model_validator(mode="after")
    def _folds_replace_a_split(self) -> Self:
        if "internal" in map(plain_name, self.external):
            raise ValueError("'internal' is what the report calls the task's own table, so rename the external one")
        if self.folds and self.split_column:
            raise ValueError("`folds` takes the place of `split`, so give one of them")
        if self.folds and self.own_models:
            raise ValueError("`folds` trains a model for each fold, and `models` are not trained here")
        return self


class LabelledTable(TableFile, TaskKeys):
    """What a table has whose examples' labels are among its columns."""

    source: Literal["table"] = "table"
    labels: Several[str] = []
    classes: str | None = None
    class_names: Several[str] = []
    group: Column | None = None
    id: str | None = None
    split: Column | None = None
    subgroups: Several[str] = []
    explanations: dict[str, str] = {}

    @property
    def group_column(self) -> str | None:
        return None if self.group == NONE else self.group

    @property
    def outcome_columns(self) -> list[str]:
        return [self.classes] if self.classes else self.labels

    @property
    def is_audited(self) -> bool:
        """New patients' rows are only scored, so it does not matter whose each is."""
        return bool(self.outcome_columns)

    @property
    @abstractmethod
    def input_columns(self) -> list[str]: ...

    @model_validator(mode="after")
    def _outcomes_fit_together(self) -> Self:
        if bool(self.labels) == bool(self.classes):
            raise ValueError("give either `labels`, columns of 0 and 1, or `classes`, one column of exclusive classes")
        if self.class_names and (len(self.class_names) < 2 or len(self.labels) > 1):
            raise ValueError("`class_names` lists the two or more classes of one column")
        if len(self.class_names) > 2 and self.labels and not self.own_models:
            raise ValueError("a column of more than two classes is named by `classes`")
        return self


class NotesTable(LabelledTable):
    text: str
    evidence: str | None = None
    example: str | None = None
    time: str | None = None
    cutoff: str | None = None
    models: NotesModels = []
    strip_markup: bool | None = None

    @property
    def input_columns(self) -> list[str]:
        return [self.text]

    @property
    def time_columns(self) -> list[str]:
        return [*filter(None, [self.time, self.cutoff])]

    @property
    def strips_markup(self) -> bool:
        """A user's own model is given what it would be given in use."""
        return not self.models if self.strip_markup is None else self.strip_markup

    @model_validator(mode="after")
    def _columns_fit_together(self) -> Self:
        if self.text in self.outcome_columns:
            raise ValueError(f"'{self.text}' is both the text and a label")
        if self.cutoff and not self.time:
            raise ValueError("`cutoff` needs `time`, the column that says when each note was written")
        if self.evidence and self.strip_markup:
            raise ValueError(
                "`strip_markup` would move the spans in `evidence`; mark them in text that is plain already"
            )
        if self.example and self.id:
            raise ValueError("`example` is the id when there is one row a note, so leave `id` out")
        return self


class ColumnsTable(LabelledTable):
    """One row an example, for a user's model of some of its columns."""

    form: ClassVar = "columns"
    features: Some[str]
    models: ModelsOfColumns

    @property
    def input_columns(self) -> list[str]:
        return self.features

    @model_validator(mode="after")
    def _no_label_is_a_feature(self) -> Self:
        if both := [name for name in self.outcome_columns if plain_name(name) in map(plain_name, self.features)]:
            raise ValueError(f"'{both[0]}' is both a feature and a label")
        return self


class VisitsTable(LabelledTable):
    """One row a source, with what a model wrote from it. That stands in a label's place."""

    form: ClassVar = "visits"
    text: str
    output: str | None = None
    generate: bool = False
    citations: str | None = None
    cited_by: Literal["units", "lines"] | None = None
    cited_from: Annotated[int, Field(ge=0, le=1)] = 1
    models: ModelsOfVisits

    @property
    def input_columns(self) -> list[str]:
        return [self.text]

    @property
    def is_audited(self) -> bool:
        return True

    @model_validator(mode="after")
    def _outcomes_fit_together(self) -> Self:
        if unused := [key for key in _OF_PREDICTIONS if getattr(self, key)]:
            raise ValueError(f"`{unused[0]}` is for a model that predicts, and does not apply to generated text")
        if bool(self.output) == self.generate:
            raise ValueError("give either `output`, the column of what the model wrote, or `generate: true`")
        if self.generate and self.citations:
            raise ValueError("`citations` are those of stored outputs, so they need `output`")
        if self.text in (self.output, self.citations):
            raise ValueError(f"'{self.text}' is the source, and cannot be the output or its citations too")
        return self


class MimicNotes(TaskKeys):
    source: Literal["mimic"] = "mimic"
    cohort: Annotated[str, one_of(COHORT_SIZES)]
    path: str | None = None
    codes: str | None = None
    note_time: Literal["charted", "stored"] = "stored"
    untimed_notes: bool = False
    carevue_only: bool = False
    min_positives: PositiveInt = 20
    subgroups: Several[Literal["gender", "age_group", "insurance", "ethnicity"]] = ["gender", "age_group"]

    @model_validator(mode="after")
    def _codes_are_used(self) -> Self:
        if self.codes and self.cohort in ("readmission", "mortality"):
            raise ValueError(f"{self.cohort} uses no code lists, so leave `codes` out")
        return self


class HourlyKeys(TaskKeys):
    """What every time-series task has."""

    form: ClassVar = "series"
    source: str
    prior: str | None = None
    max_hours: Annotated[int, Field(gt=0, le=10_000)] = 48
    labels: Several[str] = []
    descriptors: Several[str] = []
    models: ModelsOfSeries = []

    @property
    def is_classified(self) -> bool:
        return bool(self.labels) or self._scored

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        of_classifiers = {"models", "threshold", "split", "outcome_time", "folds", "external", "same_ids"}
        if not self.labels and (keys := self.model_fields_set & of_classifiers):
            raise ValueError(f"`{min(keys)}` needs `labels`; without them a time-series task trains embeddings")
        inputs = {*map(plain_name, [*(getattr(self, "variables", None) or ()), *self.descriptors])}
        if both := [label for label in self.labels if plain_name(label) in inputs]:
            raise ValueError(f"'{both[0]}' is both a label and an input")
        return self


class EventKeys(HourlyKeys):
    """What the sources that are long tables of events have."""

    path: str
    outcomes: str | None = None
    variables: Some[str] | None = None
    max_variables: PositiveInt = 100
    letter_case: LetterCase | None = None
    unit_factors: dict[str, dict[str, PositiveFloat]] = {}

    @model_validator(mode="after")
    def _labels_and_inputs_are_known(self) -> Self:
        if self.labels and not self.outcomes and self.source != "events":
            raise ValueError("`labels` needs `outcomes`, the file that holds them")
        if self.models and not self.variables:
            raise ValueError("`models` needs `variables`, in the order in which the models take them")
        return self


class EventsTable(TableFile, EventKeys):
    source: Literal["events"] = "events"
    group: str
    time: str
    variable: str = "variable"
    value: str = "value"
    unit: Column | None = None
    cutoff: str | None = None
    outcome_time: str | None = None
    split: Column | None = None

    @property
    def unit_columns(self) -> list[str]:
        """The first of these that a table has holds its units."""
        return [] if self.unit == NONE else [self.unit] if self.unit else _UNIT_COLUMNS


class PhysioNet2012(EventKeys):
    source: Literal["physionet2012"] = "physionet2012"


class Meds(EventKeys):
    source: Literal["meds"] = "meds"
    unit: Column | None = None
    time_zone: TimeZone | None = None
    labels: Annotated[Several[str], Field(max_length=1)] = []


class HourlyTable(TableFile, HourlyKeys):
    source: Literal["hourly"] = "hourly"
    group: str
    time: str
    variables: Some[str] | None = None
    outcome: str | None = None
    repeats: Literal["refuse", "mean"] = "refuse"
    split: Column | None = None

    @property
    def about_patients(self) -> list[str]:
        """The columns that are never inputs."""
        return list(dict.fromkeys(filter(None, [self.outcome, *self.labels, self.split_column])))

    @model_validator(mode="after")
    def _outcome_is_no_input(self) -> Self:
        if self.outcome in (self.variables or ()):
            raise ValueError(f"'{self.outcome}' is both the outcome and a variable")
        return self


def _sepsis_label(name: str) -> str:
    if plain_name(name) != "sepsislabel":
        raise ValueError("this source's only label is SepsisLabel")
    return "SepsisLabel"


class PhysioNet(HourlyKeys):
    source: Literal["physionet2019"] = "physionet2019"
    path: str
    prior: str | None = "physionet2019"
    patients: Literal["septic", "all"] = "septic"
    labels: Several[Annotated[str, AfterValidator(_sepsis_label)]] = []

    @model_validator(mode="before")
    @classmethod
    def _everyone_is_classified(cls, given: Any) -> Any:
        if isinstance(given, dict) and plain_keys(given).get("labels"):
            return {"patients": "all"} | plain_keys(given)
        return given


class MimicSepsis(HourlyKeys):
    source: Literal["mimic"] = "mimic"
    cohort: Literal["sepsis", "icu"] = "sepsis"
    labels: Annotated[Several[str], Field(max_length=1)] = []
    path: str | None = None
    prior: str | None = "mimic"
    definition: Literal["explicit", "angus"] = "explicit"
    codes: str | None = None
    stays: str | None = None
    variables: str | None = None


_Keys = (
    NotesTable
    | ColumnsTable
    | VisitsTable
    | HourlyTable
    | PhysioNet
    | PhysioNet2012
    | EventsTable
    | Meds
    | MimicNotes
    | MimicSepsis
)
_SOURCES: dict[str, type[Section]] = {}
for _keys in get_args(_Keys):  # where two share a name, the first is the usual one
    _SOURCES.setdefault(_keys.model_fields["source"].default, _keys)


def _by_source(given: Any) -> Any:
    if not isinstance(given, dict):
        raise ValueError("expected a mapping of keys to values")
    plain = plain_keys(given)
    source = str(plain.get("source", "table")).lower()
    if source not in _SOURCES:
        raise ValueError(f"the source '{source}' is not one of {', '.join(_SOURCES)}.{suggestion(source, _SOURCES)}")
    if source == "mimic" and (plain.get("labels") or str(plain.get("cohort")).lower() in ("sepsis", "icu")):
        return MimicSepsis.model_validate({"cohort": "icu"} | plain)
    if source == "table" and "features" in plain:
        return ColumnsTable.model_validate(given)
    if source == "table" and plain.keys() & {"output", "generate", "citations"}:
        return VisitsTable.model_validate(given)
    return _SOURCES[source].model_validate(given)


Task = Annotated[_Keys, BeforeValidator(_by_source)]
AnyTask = RootModel[Task]
