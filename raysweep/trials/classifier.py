"""What the trials of a text task share: their rows, and the analyses that audit them."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa

from raysweep._util.columns import COUNT, FLOAT, TEXT, columns
from raysweep._util.scores import predictive_scores
from raysweep.audit.analyses import ANALYSES
from raysweep.data.text.parts import load_corpus, load_spans
from raysweep.models.capabilities import Capability, Model
from raysweep.models.pooled.regression import log_odds
from raysweep.space.schema import Audit, Space
from raysweep.store.document_tables import DocumentTables
from raysweep.store.entries import AnalysisEntry, ImportedEntry, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Arrays, Store
from raysweep.store.schemas import EXPLANATIONS, IDENTITY, INSTANCES, LABEL_INSTANCES
from raysweep.trials.base import Inputs, Trial
from raysweep.trials.context import Context, Plan
from raysweep.units.corpus import Corpus

TRIALS = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "cohort_id status error"),
        *columns(FLOAT, "roc_auc pr_auc brier validation_roc_auc"),
        ("best_epoch", COUNT),
        ("seconds", FLOAT),
        *columns(TEXT, "device node settings"),
    ]
)

_REVISION = 1
BATCH_TOKEN_BYTES = 40_000
ERASURE_PASSES = 25  # five rankings at five percentages, deleted and kept


class ClassifierTrial(Trial):
    config_id: str
    task: str
    encoder: str
    attention: str
    seed: int
    settings: dict[str, Any]
    analyses: dict[str, AnalysisEntry] = {}
    imported: ImportedEntry | None = None

    section: ClassVar = "classifiers"
    tables: ClassVar = {
        "instances": INSTANCES,
        "label_instances": LABEL_INSTANCES,
        "explanations": EXPLANATIONS,
        "trials": TRIALS,
    }
    is_regression: ClassVar[bool] = False
    shard_size: ClassVar[int] = 256
    costly_gradients: ClassVar[bool] = False

    @classmethod
    def of(
        cls, task: TaskEntry, space: Space, encoder: str, attention: str, seed: int, settings: dict[str, Any]
    ) -> Self:
        identity = settings | {"encoder": encoder, "attention": attention} | cls.identity(task, encoder, attention)
        config_id = chained_id("classifier", _REVISION, task.tokens_id, identity)
        ids: dict[str, Any] = {"config_id": config_id, "trial_id": chained_id("trial", 1, config_id, {"seed": seed})}
        imported = task.imported.get(encoder)
        trial = cls(
            **ids, task=task.name, encoder=encoder, attention=attention, seed=seed, settings=settings, imported=imported
        )
        trial.analyses = dict(trial._analyses(task, space.audit.model_dump()))
        return trial

    @classmethod
    def identity(cls, task: TaskEntry, encoder: str, attention: str) -> dict[str, Any]:
        """What decides its result besides its settings."""
        return {}

    @property
    @abstractmethod
    def capabilities(self) -> Capability:
        """Those of the model that it will store."""

    @property
    def per_label(self) -> bool:
        return Capability.ATTEND_PER_LABEL in self.capabilities

    @property
    def is_judged(self) -> bool:
        """A baseline gets no verdict."""
        return True

    @property
    def model_name(self) -> str:
        return self.encoder

    @property
    def title(self) -> str:
        return f"{self.task}: {self.model_name}"

    @property
    def costly_to_read(self) -> bool:
        """Whether even the lightest analysis is worth a GPU."""
        return False

    def units(self, task: TaskEntry) -> tuple[str, str]:
        """The kind and id of the part that holds its model's tokens."""
        return "tokens", task.tokens_id

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        task = plan.manifest.tasks[self.task]
        return {
            task.tokens_id: partial(load_corpus, store, task.tokens_id),
            self.spans_key(task): partial(load_spans, store, task, self.imported),
        }

    def spans_key(self, task: TaskEntry) -> str:
        """Under this lie the task's evidence and explanations, in its model's tokens."""
        return f"{task.annotations_id}-{self.units(task)[1]}"

    def corpus(self, context: Context) -> Corpus:
        return context.fetch(context.tasks[self.task].tokens_id)

    def token_cap(self, context: Context) -> int:
        return context.token_cap

    def load_model(self, context: Context, device: str) -> Model:
        raise ValueError(f"{self.title} has no model to audit")

    def word_scores(self, context: Context) -> np.ndarray:
        """The log odds of each of its token ids: each label's own, or their mean where labels share attention."""
        task = context.tasks[self.task]
        if not context.store.has("trial", task.regression_id):
            raise ValueError("log odds need the task's regression, which failed")
        beta = context.store.arrays("trial", task.regression_id, "weights")["beta"]
        scores = log_odds(beta, context.fetch(task.tokens_id).in_regression)
        return scores if self.per_label else scores.mean(axis=0)

    def put(self, context: Context, predictions: np.ndarray, record: dict[str, Any], **contents: Arrays) -> None:
        corpus = context.fetch(context.tasks[self.task].tokens_id)
        record = (
            self.model_dump(exclude={"analyses"})
            | record
            | predictive_scores(corpus.labels[corpus.rows("test")], predictions)
        )
        context.store.put(
            "trial", self.trial_id, record, predictions=pa.table({"predictions": predictions.tolist()}), **contents
        )

    def missing_shards(self, store: Store) -> dict[range, dict[str, str]]:
        missing: dict[range, dict[str, str]] = {}
        for name, analysis in self.analyses.items():
            for part, span in analysis.shards().items():
                if not store.has(name, part):
                    missing.setdefault(span, {})[name] = part
        return missing

    def who(self, task: TaskEntry) -> dict[str, Any]:
        return self.model_dump(include=set(pa.schema(IDENTITY).names)) | {"synthetic": task.synthetic}

    def documents(self, store: Store, task: TaskEntry) -> DocumentTables:
        finished = {
            name: one for name, one in self.analyses.items() if all(store.has(name, part) for part in one.shards())
        }
        return DocumentTables(store, task, self.who(task), finished, self.units(task))

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        task = manifest.tasks[self.task]
        if table == "trials":
            row = (
                self.outcome(store)
                | self.who(task)
                | {"cohort_id": task.cohort_id, "settings": json.dumps(self.settings)}
            )
            return pa.Table.from_pylist([row], TRIALS)
        has_rows = {
            "instances": True,
            "label_instances": self.per_label,
            "explanations": "explanations" in self.analyses,
        }
        return getattr(self.documents(store, task), table)() if has_rows[table] and self.is_done(store) else None

    def _analyses(self, task: TaskEntry, audit: Mapping[str, Any]) -> Iterator[tuple[str, AnalysisEntry]]:
        able, labels = self.capabilities, len(task.labels)
        present = {"evidence": task.has_evidence, "explanations": task.explanations}
        offered = {name: {"annotations": task.annotations_id} for name in present if present[name]}
        if task.trains and self.attention != "logodds":
            offered["word_scores"] = {"regression": task.regression_id}
        for name, analysis in ANALYSES.items():
            asked = analysis.asked(audit, able, labels) if analysis.asked else name in audit["analyses"]
            fits = analysis.needs in able and (analysis.per_label or not self.per_label)
            chosen = analysis.chosen(audit, costly=self.costly_gradients)
            worthwhile = self.is_judged or (analysis.on_baselines and "sample" not in chosen)
            if asked and fits and worthwhile and analysis.reads in (None, *offered):
                identity = {**chosen, **analysis.identity, **offered.get(analysis.reads or "", {})}
                analysis_id = chained_id(name, analysis.revision, self.trial_id, identity)
                sizes = {"shard_size": self.shard_size, "documents": task.test_documents}
                yield name, AnalysisEntry(analysis_id=analysis_id, settings=chosen, **sizes)


Seeded = TypeVar("Seeded", bound=ClassifierTrial)


def by_config(trials: Iterable[Seeded]) -> list[list[Seeded]]:
    """The trials of each configuration, by rising seed."""
    configs: dict[str, list[Seeded]] = {}
    for trial in trials:
        configs.setdefault(trial.config_id, []).append(trial)
    return [sorted(seeds, key=lambda trial: trial.seed) for seeds in configs.values()]


def samples_per_document(task: TaskEntry, audit: Audit) -> float:
    """How many labels' samples a test document is in, on average."""
    return min(1, audit.sample / task.test_documents) * min(len(task.labels), audit.sample_labels)


def vocabulary_size(tokens: float) -> float:
    return 4 * tokens**0.5  # Heaps' law, roughly as in paper A's table 3
