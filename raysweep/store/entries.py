"""The tasks, models and analyses that a manifest describes, and what a table's variables were taken to mean."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, PlainSerializer, PlainValidator

from raysweep.errors import counted
from raysweep.findings import Finding

Kind = Literal["number", "truth", "category", "occurrence"]
LetterCase = Literal["matters", "ignored"]
REGRESSION, SUMMARY = "bow", "summary"
CUSTOM_ATTENTION = "own"
IN_NO_SPLIT = "In no split"
"""The rule of a source that has its own splits."""
StoredFinding = Annotated[
    Finding,
    PlainValidator(lambda given: given if isinstance(given, Finding) else Finding.from_json(given)),
    PlainSerializer(Finding.as_json),
]


class Meaning(BaseModel):
    """Which of a table's rows fill one of a model's inputs."""

    name: str
    """The input's."""
    variable: str
    """As the table spells it."""
    kind: Kind
    """A truth is a number that may be written as yes or no. An occurrence is a row with no value."""
    result: str = ""
    """A category's."""
    units: dict[str, float] = {}
    """What a value in each is multiplied by. A value with no unit is taken as it is."""

    @property
    def is_measured(self) -> bool:
        return self.kind in ("number", "truth")

    @property
    def unit(self) -> str | None:
        return next((unit for unit, factor in self.units.items() if factor == 1), None)


class Codebook(BaseModel):
    variables: list[Meaning]
    descriptors: list[Meaning] = []
    letter_case: LetterCase | None = None
    """None where the training table left it open."""
    longest_result: int | None = None
    """Where a result is cut, for a model that was trained so."""

    @classmethod
    def of_columns(
        cls,
        variables: Sequence[str],
        values: np.ndarray,
        descriptors: Sequence[str] = (),
        static: np.ndarray | None = None,
    ) -> Self:
        """For a table with a column a variable. The last axis of each array is its names'."""
        return cls(variables=[*_columns(variables, values)], descriptors=[*_columns(descriptors, static)])

    @property
    def meanings(self) -> list[Meaning]:
        return self.variables + self.descriptors


def names_of(meanings: Sequence[Meaning]) -> list[str]:
    return list(dict.fromkeys(meaning.name for meaning in meanings))


def _columns(names: Sequence[str], values: np.ndarray | None) -> Iterator[Meaning]:
    for place, name in enumerate(names):
        assert values is not None
        column = values[..., place]
        measured = column[~np.isnan(column)]
        is_truth = measured.size and np.isin(measured, (0, 1)).all()
        yield Meaning(name=name, variable=name, kind="truth" if is_truth else "number")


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
    """A model from elsewhere: a user's own, or a pretrained encoder."""

    model_id: str
    origin: str
    """A name on the hub, a folder's own name, or an import path."""
    revision: str
    """A commit on the hub, or a hash of the files."""
    units: str
    """One of `UNITS`."""
    capabilities: list[str] = ["SCORE"]
    parameters: int = 0
    """Outside the embeddings."""
    window: int | None = None
    """The most tokens that it reads."""
    facts: dict[str, Any] = {}
    """What else its family needs to know of it."""
    family: str = ""
    pieces_id: str = ""
    """Of the part that holds a task's notes in its units. Planning fills in these two."""


class TaskEntry(BaseModel):
    name: str
    form: str = "notes"
    """One of `FORMS`."""
    source: str
    synthetic: bool
    labels: list[str]
    exclusive: bool = False
    """Whether the labels are classes, of which each example has one."""
    trains: bool = True
    """A task that names the user's own models trains nothing."""
    writes: bool = False
    """Of generated text: whether its outputs are written here."""
    cohort_id: str
    inputs_id: str
    """Of the part that holds its tokens, its grid or its columns."""
    annotations_id: str
    has_evidence: bool = False
    published: str | None = None
    """The task of paper A that this one is comparable with."""
    vectors_id: str | None = None
    regression_id: str | None = None
    """Of the regression on its words, if it trains on words."""
    test_documents: int
    flow: list[FlowStep]
    warnings: list[StoredFinding]
    imported: dict[str, ImportedEntry] = {}
    """By the name that stands in the `encoder` column."""
    explanations: list[str] = []
    threshold: float | None = None
    """The model's own probability from which its users flag a patient."""
    hours: int = 0
    """Of each example of a series."""
    variables: list[str] = []
    descriptors: list[str] = []
    codebook: Codebook | None = None
    conventions: dict[str, str] = {}
    """How its table wrote numbers and dates."""
    whole_times: bool | None = None
    """Whether its notes' times were counted in whole hours or days."""
    parent: str | None = None
    """Of a fold or an external table: the task in the space."""
    folds: int = 0
    fold: int | None = None
    """None where the test set is all the folds' end to end."""
    folds_id: str | None = None
    """What a task's folds share."""
    table: str | None = None
    """An external table's name."""
    models_of: str | None = None
    """The task or fold whose models are tested on it."""
    shared: dict[str, int] = {}
    """How many of its patients and texts were left out, as the task's own table has them too."""

    @property
    def has_models(self) -> bool:
        """Of its own, as an external table and the folds together have not."""
        return self.table is None and (self.fold is not None or not self.folds)

    @property
    def is_tested_further(self) -> bool:
        """By challenges and by retraining, for which one fold stands for all."""
        return self.has_models and not self.fold

    @property
    def trains_on_words(self) -> bool:
        return self.regression_id is not None


class AnalysisEntry(BaseModel):
    analysis_id: str
    settings: dict[str, Any]
    shard_size: int
    documents: int
    folds: list["AnalysisEntry"] = []
    """Those whose shards it has, end to end."""

    @property
    def closing_part(self) -> str:
        """Of an analysis in looks, which counts as one shard."""
        return next(iter(self.shards()))

    def shards(self) -> dict[str, range]:
        """Each shard's part id, and the test documents that it covers."""
        if self.folds:
            firsts = accumulate((fold.documents for fold in self.folds), initial=0)
            each = ((first, fold.shards()) for first, fold in zip(firsts, self.folds, strict=False))
            return {
                part: range(first + span.start, first + span.stop) for first, its in each for part, span in its.items()
            }
        spans = (range(i, min(i + self.shard_size, self.documents)) for i in range(0, self.documents, self.shard_size))
        return {f"{self.analysis_id}-{span.start}-{span.stop}": span for span in spans}


class SeriesEntry(BaseModel):
    name: str
    source: str
    synthetic: bool
    series_id: str
    variables: list[str]
    codebook: Codebook | None = None
    conventions: dict[str, str] = {}
    groups: dict[str, list[str]]
    """The prior; empty if there is none."""
    outcome: str | None
    patients: int
    hours: int
    max_hours: int
    flow: list[FlowStep]
    warnings: list[StoredFinding]

    @property
    def membership(self) -> np.ndarray:
        """(groups, variables)"""
        rows = [np.isin(self.variables, members) for members in self.groups.values()]
        return np.array(rows, dtype=bool).reshape(-1, len(self.variables))
