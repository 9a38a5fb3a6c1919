"""What the trials of a text task share: their rows, and the analyses that audit them."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa

from raysweep._util.scores import predictive_scores
from raysweep.audit.calibration import Calibration
from raysweep.data.text.parts import load_corpus, load_spans
from raysweep.models.capabilities import Capability, Model
from raysweep.models.link import Link, link_for
from raysweep.models.pooled.regression import log_odds
from raysweep.space.schema import Audit, Space
from raysweep.store.document_tables import DocumentTables
from raysweep.store.entries import AnalysisEntry, ImportedEntry, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Arrays, Store
from raysweep.store.schemas import DROPS, EXPLANATIONS, EXTERNAL_INSTANCES, IDENTITY, INSTANCES, LABEL_INSTANCES
from raysweep.trials import risks
from raysweep.trials.audit_plan import analyses_of
from raysweep.trials.base import Estimate, Inputs, Scores, Trial
from raysweep.trials.classifier_tables import EXTERNAL, FOLDS, TRIALS, one_row
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import placement
from raysweep.units.corpus import Corpus

_ORDINARY = {
    "instances": INSTANCES,
    "label_instances": LABEL_INSTANCES,
    "explanations": EXPLANATIONS,
    "drops": DROPS,
    "trials": TRIALS,
}
_OF_EXTERNAL, _OF_FOLDS = {"external": EXTERNAL, "external_instances": EXTERNAL_INSTANCES}, {"cross_validation": FOLDS}

_REVISION = 1
# For a sampled document, in its own lengths: every ranking deleted, kept and replaced, and the search for the limit.
ERASURE_PASSES, ERASURE_GRADIENTS = 100, 12


class ClassifierTrial(Trial):
    config_id: str
    task: str
    encoder: str
    attention: str
    seed: int
    settings: dict[str, Any]
    analyses: dict[str, AnalysisEntry] = {}
    imported: ImportedEntry | None = None
    source_id: str | None = None
    """The trial whose model it audits, in other units or on an external table."""
    internal: tuple[str, str] | None = None
    """On an external table, the `trial_id` and `config_id` that its rows have."""
    members: list[str] = []
    """Each fold's trial, if it stands for a cross-validation."""

    section: ClassVar = "classifiers"
    tables: ClassVar = _ORDINARY | _OF_EXTERNAL | _OF_FOLDS
    is_regression: ClassVar[bool] = False
    shard_size: ClassVar[int] = 256
    costly_gradients: ClassVar[bool] = False
    reads_validation: ClassVar[bool] = True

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
        return trial.with_analyses(task, space)

    def with_analyses(self, task: TaskEntry, space: Space) -> Self:
        return self.model_copy(update={"analyses": dict(analyses_of(self, task, self.audit(task, space).model_dump()))})

    def audit(self, task: TaskEntry, space: Space) -> Audit:
        audit = space.audit.for_task(exclusive=task.exclusive)
        # The folds share one sample.
        return (
            audit if task.fold is None else audit.model_copy(update={"sample": max(2, -(-audit.sample // task.folds))})
        )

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
        """A baseline gets a leaderboard, and no verdict."""
        return True

    @property
    def is_view(self) -> bool:
        """Whether it audits another trial's model, in other units."""
        return False

    @property
    def weights_id(self) -> str:
        return self.source_id or self.trial_id

    @property
    def follows(self) -> str | None:
        return self.source_id

    @property
    def is_trained_here(self) -> bool:
        return self.trains and not (self.source_id or self.members)

    def is_of_a_fold(self, task: TaskEntry, parent: str) -> bool:
        return task.fold is not None and task.parent == parent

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

    @property
    def documents_per_shard(self) -> int:
        return self.shard_size

    def methods_not_asked(self) -> dict[str, str]:
        """Why its leaderboard lacks each method that a reader would look for there."""
        return {}

    def budget(self, audit: Mapping[str, Any]) -> dict[str, int]:
        """The keys of `audit` that may cut its samples."""
        return {}

    def affordable(self, context: Context, settings: Mapping[str, Any], drawn: Callable[[int], np.ndarray]) -> int:
        """The size of its samples. `drawn` gives, for a size, how many labels' samples each test document is in."""
        return settings["sample"]

    def other_wordings(self, trials: Iterable["ClassifierTrial"]) -> list["ClassifierTrial"]:
        """Those that are the same model with another prompt."""
        return []

    def method_sentence(self) -> str | None:
        """What a paper must say of a model that was not trained here."""
        return None

    def units(self, task: TaskEntry) -> tuple[str, str]:
        """The kind and id of the part that holds its model's tokens."""
        return "tokens", task.tokens_id

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        task = plan.manifest.task(self.task)
        return {
            task.tokens_id: partial(load_corpus, store, task.tokens_id),
            self.spans_key(task): partial(load_spans, store, task, self.imported),
        }

    def spans_key(self, task: TaskEntry) -> str:
        """Under this lie the task's evidence and explanations, in its model's tokens."""
        return f"{task.annotations_id}-{self.units(task)[1]}"

    def corpus(self, context: Context) -> Corpus:
        return context.fetch(context.tasks[self.task].tokens_id)

    def link(self, context: Context) -> Link:
        return link_for(exclusive=context.tasks[self.task].exclusive)

    def token_cap(self, context: Context) -> int:
        return context.token_cap

    @abstractmethod
    def load_model(self, context: Context, device: str) -> Model: ...

    @abstractmethod
    def fitted(self, context: Context, device: str) -> Iterable[Scores]:
        """As `run`, where the model is no other trial's."""

    def run(self, context: Context, device: str) -> Iterable[Scores]:
        if self.members:
            self._join_folds(context)
        elif self.source_id and self.trains:
            if not context.store.has("trial", self.source_id):
                raise ValueError("its model has not been trained")
            model, source = self.load_model(context, device), context.store.record("trial", self.source_id)
            record = {name: source[name] for name in source.keys() & {"validation_roc_auc", "best_epoch"}}
            self.put_logits(
                context, model, self.measure_logits(context, model), record | {"seconds": 0} | placement(device)
            )
        else:
            return self.fitted(context, device)
        return ()

    def _join_folds(self, context: Context) -> None:
        """Its audits are the folds' own."""
        records = [context.store.record("trial", member) for member in self.members]
        tables = (context.store.table("trial", member, "predictions") for member in self.members)
        record = {"validation_roc_auc": np.mean([one["validation_roc_auc"] for one in records]), "seconds": 0}
        predictions = np.array(pa.concat_tables(tables)["predictions"].to_pylist())
        self.put(context, predictions, record | {"history": records[0].get("history", [])})

    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]:
        for line in () if self.members else super().estimates(plan, store):
            yield replace(line, state="to audit") if self.source_id and line.state != "done" else line

    def measure_logits(self, context: Context, model: Model) -> dict[str, np.ndarray]:
        """On the validation and test rows."""
        from raysweep.models.memory import TokenCap

        corpus, cap = self.corpus(context), TokenCap(self.token_cap(context))
        rows = {
            "validation": corpus.rows("validation")[: None if self.reads_validation else 0],
            "test": corpus.rows("test"),
        }
        return {split: cap.run(partial(model.corpus_logits, corpus, some)) for split, some in rows.items()}

    def put_logits(
        self, context: Context, model: Model, logits: Arrays, record: dict[str, Any], **contents: Arrays
    ) -> None:
        """Store the trial, and after it the logits that its audits will calibrate."""
        self.put(context, model.link(logits["test"]), record, **contents)
        self._keep_logits(context, logits)

    def _keep_logits(self, context: Context, logits: Arrays) -> None:
        examples = context.fetch(context.tasks[self.task].tokens_id)
        labels = {"validation_labels": examples.labels[examples.rows("validation")]}
        context.store.put("logits", self.trial_id, {}, logits={**logits, **labels})

    def calibration(self, context: Context, model: Model) -> Calibration:
        if not context.store.has("logits", self.trial_id):  # as for a regression, or a trial that version 1.0 stored
            self._keep_logits(context, self.measure_logits(context, model))
        lines, log_odds = risks.on_test_set(self, context.store, context.tasks)
        return lines.calibration(log_odds)

    def word_scores(self, context: Context) -> np.ndarray:
        """The log odds of each of its token ids: each label's own, or their mean where labels share attention."""
        task = context.tasks[self.task]
        if not context.store.has("trial", task.regression_id):
            raise ValueError("log odds need the task's regression, which failed")
        beta = context.store.arrays("trial", task.regression_id, "weights")["beta"]
        scores = log_odds(beta, context.fetch(task.tokens_id).in_regression)
        return scores if self.per_label else scores.mean(axis=0)

    def put(self, context: Context, predictions: np.ndarray, record: dict[str, Any], **contents: Arrays) -> None:
        scores = predictive_scores(risks.test_labels(context.store, context.tasks[self.task]), predictions)
        record = self.model_dump(exclude={"analyses"}) | record | scores
        context.store.put(
            "trial", self.trial_id, record, predictions=pa.table({"predictions": predictions.tolist()}), **contents
        )

    def missing_shards(self, store: Store) -> dict[range, dict[str, str]]:
        missing: dict[range, dict[str, str]] = {}
        shards = {(name, part): span for name, one in self.analyses.items() for part, span in one.shards().items()}
        present = store.present(shards)
        for name, part in (shard for shard in shards if shard not in present):
            missing.setdefault(shards[name, part], {})[name] = part
        return missing

    def who(self, task: TaskEntry) -> dict[str, Any]:
        """Its identity columns, which name the space's own task and a configuration that its folds share."""
        found = self.model_dump(include=set(pa.schema(IDENTITY).names))
        found |= {"task": task.parent or task.name, "synthetic": task.synthetic, "fold": task.fold, "table": task.table}
        if self.internal:
            found["trial_id"], found["config_id"] = self.internal
        elif task.folds_id:
            model = {"encoder": self.imported.model_id if self.imported else self.encoder, "attention": self.attention}
            found["config_id"] = chained_id("folds", 1, task.folds_id, self.settings | model)
        return found

    def documents(self, store: Store, task: TaskEntry) -> DocumentTables:
        unfinished = {name for parts in self.missing_shards(store).values() for name in parts}
        finished = {name: one for name, one in self.analyses.items() if name not in unfinished}
        return DocumentTables(store, task, self.trial_id, self.who(task), finished, self.units(task))

    def documents_with_risks(self, store: Store, manifest: Manifest) -> DocumentTables:
        documents = self.documents(store, manifest.task(self.task))
        return replace(documents, risks=cache(partial(risks.risk_columns, self, store, manifest)))

    def table_names(self, manifest: Manifest) -> Collection[str]:
        return _OF_FOLDS if self.members else _OF_EXTERNAL if self.internal else _ORDINARY

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table | None:
        if table in ("trials", "external", "cross_validation"):
            return one_row(table, self, store, manifest)
        table = table.removeprefix("external_")
        has_rows = {
            "instances": True,
            "label_instances": self.per_label,
            "explanations": "explanations" in self.analyses,
            "drops": True,
        }
        return (
            getattr(self.documents_with_risks(store, manifest), table)()
            if has_rows[table] and self.is_done(store)
            else None
        )


Seeded = TypeVar("Seeded", bound=ClassifierTrial)


def by_config(trials: Iterable[Seeded]) -> list[list[Seeded]]:
    """The trials of each configuration, by rising seed."""
    configs: dict[str, list[Seeded]] = {}
    for trial in trials:
        configs.setdefault(trial.config_id, []).append(trial)
    return [sorted(seeds, key=lambda trial: trial.seed) for seeds in configs.values()]


def samples_per_document(task: TaskEntry, audit: Audit) -> float:
    """How many labels' samples a test document is in, on average."""
    labels = len(task.labels) if audit.sample_labels == "all" else min(len(task.labels), audit.sample_labels)
    return min(1, audit.sample / task.test_documents) * labels


def vocabulary_size(tokens: float) -> float:
    return 4 * tokens**0.5  # Heaps' law, roughly as in paper A's table 3
