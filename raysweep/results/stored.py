"""One sweep's results as the report reads them: by model, with each one's seeds together."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.cards.card import Card, by_config
from raysweep.jobs.search import Search
from raysweep.results.documents import has_unit_values
from raysweep.results.frames import READERS, Results
from raysweep.results.models import HeldOut, Model, as_array
from raysweep.results.names import BEST, PASSAGE, Terms, card_name, model_names
from raysweep.results.recommendations import answers_in_words
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import INSTANCES, LABEL_INSTANCES
from raysweep.store.standing import merit
from raysweep.units import FORMS

MODEL = ["task", "encoder", "attention", "config_id"]
"""What rows must share to be averaged."""

_UNREAD = {"labels", "unique", "permutation_by_label", "evidence_precision", "cross_fitted"}
_UNREAD |= {name for name in INSTANCES.names if name.startswith("calibrat")} | {"log_odds"}
# No id of a patient or a document is ever loaded with these.
_KEPT = [field.name for field in INSTANCES if field.type != pa.string() and field.name not in _UNREAD]
_KEPT_BY_LABEL = [
    name
    for name in LABEL_INSTANCES.names
    if name.endswith(("prediction", "_jsd", "_delta", "_bound"))
    or name.startswith(("max_", "gradient_tau", "gradient_p"))
]


def ranked_checkpoints(results: Results) -> dict[str, list[Card]]:
    """By task, one for each finished model, the best first. Models trained elsewhere keep their order."""
    rows = pd.concat([results.trials, results.cross_validation]).dropna(subset="roc_auc")
    scores = dict(zip(rows["trial_id"], rows["validation_roc_auc"], strict=True))
    done = [card for card in results.manifest.cards if card.trial_id in scores]

    def order(seeds: list[Card]) -> tuple[object, ...]:
        score = pd.Series([scores[card.trial_id] for card in seeds]).mean()
        return not seeds[0].is_view, merit(seeds[0].encoder, seeds[0].attention, score) if seeds[0].trains else ()

    def ranked(task: str) -> list[Card]:
        configs = by_config(card for card in done if card.task == task)
        return [_shown_seed(results, seeds) for seeds in sorted(configs, key=order, reverse=True)]

    return {task: ranked(task) for task in results.manifest.tasks}


def _shown_seed(results: Results, seeds: list[Card]) -> Card:
    """The lowest that has been audited, which no result bears on."""

    def audits(card: Card) -> tuple[bool, bool]:
        has_attention = "attention" not in card.analyses or has_unit_values(results.store, card, "attention")
        return has_attention, card.trial_id in results.manifest.leaderboards

    return next((card for card in seeds if all(audits(card))), None) or max(seeds, key=audits)


class SweepResults(Results):
    _whole: "SweepResults | None" = None
    """The one that this is a part of. Models are taken from it, as a pooled one needs folds that may be left out."""

    @cached_property
    def models(self) -> list[Model]:
        return [model for model in self.models_and_views if not model.first.is_view]

    @cached_property
    def models_and_views(self) -> list[Model]:
        return [model for task in self.manifest.tasks.values() for model in self._models_of(task)]

    @cached_property
    def elsewhere(self) -> dict[Model, list[Model]]:
        """Each model that has been scored on an external table, and itself on each of those."""
        tested: dict[str, list[Model]] = {}
        for task in (task for task in self.manifest.derived.values() if task.table):
            for model in self._models_of(task):
                tested.setdefault(model.first.who(task)["config_id"], []).append(model)
        return {model: tested[key] for model in self.models_and_views if (key := model.first.config_id) in tested}

    @cached_property
    def embeddings_and_controls(self) -> pd.DataFrame:
        """One row a finished fold."""
        return self.table("temporal", "controls").query("status == 'done'")

    @cached_property
    def embeddings(self) -> pd.DataFrame:
        return self.embeddings_and_controls.query("prior in ('aware', 'agnostic')")

    @property
    def finished_searches(self) -> list[Search]:
        """Of classifiers."""
        searches = (search for search in self.manifest.of(Search) if search.default.cards)
        return [search for search in searches if search.is_finished(search.candidates(self.store))]

    @property
    def has_several_labels(self) -> bool:
        return any(len(task.labels) > 1 for task in self.manifest.tasks.values())

    @property
    def has_folds(self) -> bool:
        return any(task.folds for task in self.manifest.tasks.values())

    def of_task(self, task: str) -> list[Model]:
        return [model for model in self.models if model.task.name == task]

    def advised(self, card: Card) -> pd.DataFrame:
        return self.recommendations[self.recommendations["trial_id"] == card.trial_id]

    @cached_property
    def checkpoints(self) -> dict[str, list[Card]]:
        return ranked_checkpoints(self)

    def shown(self, model: Model) -> Model:
        """With its lowest audited seed alone."""
        ids = {card.trial_id for card in self.checkpoints[model.task.name]}
        return model.of_seed(next((n for n, card in enumerate(model.seeds) if card.trial_id in ids), 0))

    def best(self, task: str) -> Model | None:
        """Never the regression, which stands beside it."""
        leading = [card.config_id for card in self.checkpoints[task][:1] if not card.is_reference]
        return next((model for model in self.of_task(task) if model.first.config_id in leading), None)

    def regression(self, task: str) -> Model | None:
        return next((model for model in self.of_task(task) if model.first.is_reference), None)

    @cached_property
    def leading(self) -> list[list[Model]]:
        """The best model and the regression, of each task that has either."""
        pairs = ([self.best(task), self.regression(task)] for task in self.manifest.tasks)
        return [models for pair in pairs if (models := list(filter(None, pair)))]

    @cached_property
    def best_ids(self) -> set[str]:
        """The configurations that were chosen on validation data."""
        best = filter(None, map(self.best, self.manifest.tasks))
        return {model.first.config_id for model in best if model.task.trains}

    def name_of(self, card: Card) -> str:
        return self._marked(card_name(card), card.config_id)

    def checkpoint_name(self, card: Card) -> str:
        return f"{self.name_of(card)}, seed {card.seed}" if card.is_seeded else self.name_of(card)

    def name_in(self, row: Mapping[Any, Any], remark: str = "") -> str:
        """The model of a table's row. With a `remark` it has been changed, and so is not the best."""
        name = self._names[row["encoder"], row["attention"]]
        return name + remark if remark else self._marked(name, row.get("config_id"))

    @cached_property
    def _names(self) -> dict[tuple[str, str], str]:
        return model_names(self.manifest)

    def unit_in(self, row: Mapping[Any, Any]) -> str:
        """What is highlighted by the model of a table's row."""
        return self._nouns.get(row["config_id"], PASSAGE)

    @cached_property
    def _nouns(self) -> dict[str, str]:
        return {card.who(self.manifest.task(card.task))["config_id"]: card.units.noun for card in self.manifest.cards}

    @cached_property
    def terms(self) -> Terms:
        """For what is said of all its classifiers at once."""
        cases, units = {FORMS[task.form].case for task in self.manifest.tasks.values()}, set(self._nouns.values())
        return Terms(cases.pop() if len(cases) == 1 else "example", units.pop() if len(units) == 1 else "unit")

    def verdict_in_words(self, row: Mapping[Any, Any]) -> str:
        return self._verdicts_in_words[row["config_id"], row["question"], row["label"]]

    @cached_property
    def _verdicts_in_words(self) -> dict[tuple[str, ...], str]:
        keys = self.verdicts[["config_id", "question", "label"]].itertuples(index=False, name=None)
        return dict(zip(keys, answers_in_words(self.verdicts), strict=True))

    def _marked(self, name: str, config_id: str | None) -> str:
        return f"{name} {BEST}" if config_id in self.best_ids else name

    def without(self, tasks: Collection[str]) -> "SweepResults":
        """As if these tasks had not been swept."""
        if not tasks:
            return self
        jobs = {key: job for key, job in self.manifest.jobs.items() if job.task not in tasks}
        configs = {card.config_id for job in jobs.values() for card in job.cards}
        verdicts = {key: part for key, part in self.manifest.verdicts.items() if key in configs}
        leaderboards = {key: part for key, part in self.manifest.leaderboards.items() if key in jobs}
        return self._part(jobs=jobs, verdicts=verdicts, leaderboards=leaderboards)

    def without_further_tests(self, tasks: Collection[str]) -> "SweepResults":
        """As if these tasks or folds had had their classifiers and audits alone."""
        if not tasks:
            return self
        jobs = self.manifest.jobs.items()
        return self._part(
            jobs={key: job for key, job in jobs if job.kind in ("fit", "search") or job.task not in tasks}
        )

    def _part(self, **kept: Any) -> "SweepResults":
        part = SweepResults(self.store, self.manifest.model_copy(update=kept))
        part._whole = self._whole or self
        return part

    def _models_of(self, task: TaskEntry) -> list[Model]:
        if self._whole is None:
            return _load_models(self.store, self.manifest, task)
        loaded = self._whole.models_and_views if task.name in self.manifest.tasks else self._whole._models_of(task)
        return [
            model for model in loaded if model.task.name == task.name and model.first.trial_id in self.manifest.jobs
        ]


def _load_models(store: Store, manifest: Manifest, task: TaskEntry) -> list[Model]:
    done = [card for card in manifest.cards if card.task == task.name and card.is_done(store)]
    if not done:
        return []
    test = store.table("cohort", task.cohort_id, "test")
    labels = as_array(test["labels"], len(task.labels)).astype(np.int8)
    patients = np.unique(test["group_id"].to_pylist(), return_inverse=True)[1]
    held_out = HeldOut(labels, patients, manifest.space["audit"]["seed"], task.folds)

    def load(seeds: list[Card]) -> Model:
        records = [card.record(store) for card in seeds]
        documents = [card.documents(store, manifest) for card in seeds]
        tables = [seed.instances().select(_KEPT) for seed in documents]
        by_label = [seed.label_instances().select(_KEPT_BY_LABEL) for seed in documents if seeds[0].per_label]
        return Model(task, held_out, seeds, records, tables, by_label)

    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(load, by_config(done)))
