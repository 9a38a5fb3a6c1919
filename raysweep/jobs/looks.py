"""One checkpoint's audit in looks: whom it may draw on, each look's shards, and the part that holds them all."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysweep._util.ids import chained_id
from raysweep.audit.analyses.drops import CHANCE, LIMIT
from raysweep.audit.documents import as_spans, commonest_labels
from raysweep.cards import risks
from raysweep.cards.card import Card
from raysweep.cards.documents import subgroups, supplied_names
from raysweep.findings import Finding
from raysweep.jobs.audit import Look, Shard, within_budget
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import LOOKED_AT
from raysweep.verdict.answers import Patients
from raysweep.verdict.bootstrap import Bootstrap, fold_inflation
from raysweep.verdict.looks import Level, Looks, Pool, Wanted
from raysweep.verdict.questions import obstacle, swamping
from raysweep.verdict.shares import by_method

_MOST_IN_A_SHARD = 40  # documents, so that a look is shared among workers


class Examination:
    """A cross-validation's folds are examined together, each document by its own fold's model."""

    def __init__(self, card: Card, store: Store, manifest: Manifest) -> None:
        self.card, self._store, self._task = card, store, manifest.task(card.task)
        self.members = risks.members_of(card, manifest)
        self._tasks, self._entry = manifest.tasks | manifest.derived, card.analyses["drops"]
        self._records = [LOOKED_AT.empty_table().to_pandas()]
        self._names = supplied_names(self._task)

    def is_ready(self) -> bool:
        return all(self._store.has("logits", member.trial_id) for member in self.members)

    def next_shards(self) -> list[Shard]:
        """Those that the next look lacks. If there are none, the audit is finished, and stored."""
        while wanted := dict(self._wanted(looks := self._looks(records := pd.concat(self._records)))):
            shards = list(self._shards(wanted))
            if missing := [shard for _, shard in shards if not self._store.has("drops", shard.parts["drops"])]:
                return missing
            self._records += [self._read(shard, first) for first, shard in shards]
        self._put(records.reset_index(drop=True), looks)
        return []

    def finished(self) -> dict[int, Looks]:
        """By label."""
        return self._looks(self._store.table("drops", self._entry.closing_part, "rows").to_pandas())

    @cached_property
    def bootstrap(self) -> Bootstrap:
        patients = self._examples["group_id"][: self._task.test_documents].to_numpy()
        return Bootstrap(patients, 1, np.random.default_rng(self._entry.settings["seed"]), self._task.folds)

    @cached_property
    def _scored(self) -> risks.HeldOut:
        return risks.HeldOut.joined([risks.held_out(member, self._store, self._tasks) for member in self.members])

    def is_cross_fitted(self, label: int) -> bool:
        return bool(self._scored.lines.cross_fitted[:, label].any())

    def scores(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """The test set's true labels and log odds."""
        truth = risks.test_labels(self._store, self._task)
        return truth[:, label], self._scored.log_odds[: len(truth), label]

    @cached_property
    def _examples(self) -> pd.DataFrame:
        """The held-out ones that were scored. The test needs no labels, so validation patients can take it too."""
        tables = [self._store.table("cohort", self._task.cohort_id, "test", ["doc_id", "group_id"])]
        if len(self._scored.log_odds) > self._task.test_documents and "max_calls" not in self._entry.settings:
            tables.append(self._store.table("validation", self._task.annotations_id, "examples"))
        return pa.concat_tables(tables).to_pandas()

    @cached_property
    def _pools(self) -> Mapping[int, tuple[Pool, Finding | None]]:
        store, task, settings, size = self._store, self._task, self._entry.settings, self._task.test_documents
        patients = np.unique(self._examples["group_id"], return_inverse=True)[1]
        calibration = self._scored.calibration[: len(patients)]
        spans = as_spans(self.card.units.spans(store, task, self.card.imported).get("explanations", ()))
        positives = store.record("cohort", self._tasks[self.members[0].task].cohort_id)["splits"]["train"]["positives"]
        labels = np.sort(commonest_labels(np.array([positives]), settings["sample_labels"]))
        cap = within_budget(self.card, store, task, settings, calibration.positive[:size], labels, spans)
        has_levels, pools = self.card.is_tested_by_subgroup(store, task), {}
        levels = [Level(*level) for level in subgroups(store, task, patients)] if has_levels else []
        for label in labels.tolist():
            # Without a class in validation, a label is calibrated on the test set, in folds that validation is not in.
            rows, (truth, log_odds) = slice(size if self.is_cross_fitted(label) else None), self.scores(label)
            own = spans[spans["label"] == label]
            pool = Pool(
                patients=patients[rows],
                positive=calibration.positive[rows, label],
                test_documents=size,
                seed=settings["seed"],
                cap=cap,
                covered={
                    self._names[str(number)]: np.isin(np.arange(size), own["document"][own["explanation"] == number])
                    for number in np.unique(own["explanation"])
                },
                levels=levels,
                inflation=fold_inflation(task.folds),
            )
            auc, everyone = self.bootstrap.roc_auc(truth, log_odds[None]), Patients(len(np.unique(patients[:size])))
            own_calibration = calibration[:size, label]
            noisy = swamping(self.card.noise, log_odds)
            pools[label] = pool, noisy or obstacle(auc, everyone, own_calibration.slope, own_calibration.cross_fitted)
        return pools

    def _looks(self, records: pd.DataFrame) -> dict[int, Looks]:
        drops, margin = by_method(records, len(self._examples)), self._entry.settings["margin"]
        return {label: Looks(pool, drops.get(label, {}), margin, why) for label, (pool, why) in self._pools.items()}

    def _wanted(self, looks: Mapping[int, Looks]) -> Iterator[tuple[int, Wanted]]:
        for label, its in looks.items():
            try:
                its.by_level  # noqa: B018
            except Wanted as wanted:
                yield label, wanted

    def _shards(self, wanted: Mapping[int, Wanted]) -> Iterator[tuple[int, Shard]]:
        """Each with the place of its model's first document. Its id holds all that it is asked."""
        numbers = {name: number for number, name in self._names.items()}
        stopped = {label: [numbers.get(name, name) for name in its.stopped] for label, its in wanted.items()}
        documents = np.unique(np.concatenate([its.documents for its in wanted.values()]))
        firsts = np.cumsum([0, *(self._tasks[member.task].test_documents for member in self.members[:-1])])
        owners = np.searchsorted(firsts, documents, "right") - 1
        for number, (member, first) in enumerate(zip(self.members, firsts.tolist(), strict=True)):
            own, size = documents[owners == number], min(member.shard_size, _MOST_IN_A_SHARD)
            for some in (own[start : start + size] for start in range(0, len(own), size)):
                places = {
                    label: (np.intersect1d(some, its.documents) - first).tolist() for label, its in wanted.items()
                }
                asked = {"model": member.trial_id, "places": sorted(places.items()), "stopped": sorted(stopped.items())}
                part = f"{self._entry.settings['drops_id']}-{chained_id('look', 1, None, asked)}"
                look = Look(self.card.trial_id, self._entry.settings, places, stopped)
                yield first, Shard(member, (some - first).tolist(), {"drops": part}, look)

    def _read(self, shard: Shard, first: int) -> pd.DataFrame:
        lists = self._store.table("drops", shard.parts["drops"], "rows").column(0).combine_chunks()
        records = pa.Table.from_struct_array(lists.flatten()).to_pandas()
        records["shard"], records["place"] = shard.parts["drops"], pc.list_parent_indices(lists).to_numpy()
        return records.assign(
            document=first + np.array(shard.span)[records["place"]], method=records["method"].replace(self._names)
        )

    def _put(self, records: pd.DataFrame, looks: Mapping[int, Looks]) -> None:
        """A document's weight is how many test documents of its class it stands for, or 0 if it was for a subgroup."""
        weights = np.zeros(len(records))
        for (label, method), rows in records.groupby(["label", "method"]):
            board, pool = looks[label].board, looks[label].pool
            tests = {} if method in (CHANCE, LIMIT) else board.tests[method]
            for name, sample in ({name: tested.sample for name, tested in tests.items()} or board.samples).items():
                members = (pool.positive[: pool.test_documents] == (name == "positive")) & pool.covered.get(
                    method, True
                )
                weights[rows.index[rows["document"].isin(sample.documents)]] = members.sum() / max(
                    len(sample.documents), 1
                )
        examples = self._examples.iloc[records["document"]].reset_index(drop=True)
        examples["split"] = np.where(records["document"] < self._task.test_documents, "test", "validation")
        rows = pa.Table.from_pandas(records.assign(weight=weights, **examples), LOOKED_AT, preserve_index=False)
        record = {"trial_id": self.card.trial_id, "members": self.card.members} | self._entry.settings
        self._store.put("drops", self._entry.closing_part, record, rows=rows.replace_schema_metadata())
