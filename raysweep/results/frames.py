"""One sweep's stored results as data frames."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import compress
from typing import Self

import pandas as pd
import pyarrow as pa

from raysweep.cards.card import Card
from raysweep.errors import InputError
from raysweep.findings import Finding, Private
from raysweep.jobs import TABLES, load_manifest
from raysweep.jobs.base import Trial
from raysweep.jobs.search import Candidate, Search
from raysweep.jobs.statements import StatementAudit
from raysweep.results.coverage import coverage
from raysweep.results.highlights import GridHighlights, Highlighter, Highlights
from raysweep.results.leanings import leanings
from raysweep.results.names import spelt_out
from raysweep.results.notices import task_warnings
from raysweep.results.recommendations import agreement, earlier_rule_warnings, recommendations
from raysweep.results.statements import Traced, summary
from raysweep.store.files import ArrowFiles
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store, is_store
from raysweep.store.schemas import JUDGEMENTS
from raysweep.store.snapshot import as_it_is_now
from raysweep.store.standing import is_running

READERS = 8  # most of the time on S3 is spent waiting


class Results:
    """The tables of one sweep, worked out from its parts when they are first asked for."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store, self.manifest = store, manifest

    def __repr__(self) -> str:
        return f"<raysweep results of sweep {self.manifest.sweep_id}>"

    @classmethod
    def open(cls, out: str, sweep: str | None = None) -> Self:
        is_store(files := as_it_is_now(ArrowFiles(out)))
        return cls(Store(files), load_manifest(Store(files), files.location, sweep))

    def table(self, *names: str) -> pd.DataFrame:
        """The rows of one or more of the tables, with the columns of them all."""
        if unknown := set(names) - TABLES.keys():
            raise InputError(f"There is no table '{min(unknown)}'. The tables are {', '.join(TABLES)}.")
        owners = [(job, name) for job in self.manifest.jobs.values() for name in names if name in job.table_names()]
        with ThreadPoolExecutor(READERS) as pool:
            parts = list(pool.map(lambda owner: owner[0].rows(owner[1], self.store, self.manifest), owners))
            for judgement in (JUDGEMENTS[name] for name in names if name in JUDGEMENTS):
                parts += pool.map(partial(judgement.rows, self.store), judgement.parts(self.manifest).values())
        empty = (TABLES[name].empty_table() for name in names)
        return pa.concat_tables([*empty, *filter(None, parts)], promote_options="default").to_pandas()

    trials = cached_property(lambda self: self.table("trials"))
    instances = cached_property(lambda self: self.table("instances"))
    label_instances = cached_property(lambda self: self.table("label_instances"))
    explanations = cached_property(lambda self: self.table("explanations"))
    verdicts = cached_property(lambda self: self.table("verdicts"))
    leaderboard = cached_property(lambda self: self.table("leaderboard"))
    subgroup_leaderboard = cached_property(lambda self: self.table("subgroup_leaderboard"))
    recommendations = cached_property(lambda self: recommendations(self.leaderboard))
    drops = cached_property(lambda self: self.table("drops"))
    evidence = cached_property(lambda self: self.table("evidence"))
    evidence_coverage = cached_property(lambda self: coverage(self.evidence))
    statements = cached_property(lambda self: self.table("statements"))
    statement_summary = cached_property(lambda self: summary(self.statements))
    challenges = cached_property(lambda self: self.table("challenges"))
    shortcuts = cached_property(lambda self: self.table("shortcuts"))
    retrain = cached_property(lambda self: self.table("retrain"))
    retrain_steps = cached_property(lambda self: self.table("retrain_steps"))
    agreement = cached_property(lambda self: agreement(self.recommendations, self.shortcuts, self.retrain))
    cross_validation = cached_property(lambda self: self.table("cross_validation"))
    external = cached_property(lambda self: self.table("external"))
    external_instances = cached_property(lambda self: self.table("external_instances"))
    external_verdicts = cached_property(lambda self: self.table("external_verdicts"))
    external_leaderboard = cached_property(lambda self: self.table("external_leaderboard"))
    searches = cached_property(lambda self: self.table("searches"))
    temporal = cached_property(lambda self: self.table("temporal"))
    controls = cached_property(lambda self: self.table("controls"))
    prior_tests = cached_property(lambda self: self.table("prior_tests"))

    def show(
        self, trial_id: str, doc_id: str | int, label: str | None = None, method: str | None = None
    ) -> Highlights | GridHighlights | Traced:
        """A test note, or a patient's variables by hours, shaded by a `method` of the leaderboard.

        By default that is the recommended one or, failing that, attention; the caption says which. With several labels,
        `label` is needed for anything but an attention that they share. Checked evidence is underlined, for a patient
        who has a row in `evidence`. Generated text is drawn beside its source.
        """
        if isinstance(audit := self.manifest.jobs.get(str(trial_id)), StatementAudit):
            return Traced.stored(audit, self.store, self.manifest, str(doc_id))
        trial = self._classifier(trial_id)
        verdicts = self.verdicts[self.verdicts["config_id"] == trial.config_id]
        leaderboard = self.leaderboard[self.leaderboard["trial_id"] == trial.trial_id]
        if not trial.is_done(self.store):
            raise InputError(f"{trial.title} has no attention to show and no leaderboard, as it is not trained.")
        instances = trial.documents(self.store, self.manifest).instances()
        task, checked = self.manifest.task(trial.task), trial.for_evidence(self.manifest.cards) or trial
        highlighter = Highlighter(self.store, task, trial, verdicts, leaderboard, instances, self.evidence, checked)
        return highlighter.show(str(doc_id), label, method)

    def leanings(self, trial_id: str, most: int = 20, *, rare: bool = False) -> pd.DataFrame:
        """The words and phrases with the most support by the recommended method, overall and in each subgroup.

        There are none where nothing is recommended, or where the units are sentences. Terms that are not known to be
        shared by many patients are given only if `rare`.
        """
        trial = self._classifier(trial_id)
        advised = self.recommendations[self.recommendations["trial_id"] == trial.trial_id]
        return leanings(self.store, self.manifest, trial, advised, most=most, rare=rare)

    @cached_property
    def telltales(self) -> pd.DataFrame:
        """Each word that alone nearly gives a label away. It could be a name, so no log or report holds it."""
        rows = [
            (task.name, task.labels[label], spelt_out(words[word].as_py()), auc)
            for task in self.manifest.tasks.values()
            if self.store.has("tokens", task.inputs_id)
            if (leaks := self.store.record("tokens", task.inputs_id).get("telltales"))
            for words in [self.store.table("tokens", task.inputs_id, "vocabulary", ["word"])["word"]]
            for label, word, auc in leaks
        ]
        return pd.DataFrame(rows, columns=["task", "label", "word", "roc_auc"])

    def _classifier(self, trial_id: str) -> Card:
        """For a fold's, the one that stands for all the folds."""
        trials = (trial for trial in self.manifest.cards if trial.task in self.manifest.tasks)
        if not (found := [trial for trial in trials if str(trial_id) in (trial.trial_id, *trial.members)]):
            raise InputError("This sweep has no classifier with that trial_id. Take one from `trials`.")
        return found[0]

    @cached_property
    def finished(self) -> bool:
        """Whether every trial is trained and audited, and every search has chosen."""
        return all(self._chosen(search) for search in self._searched) and not self._unfinished

    @property
    def _searched(self) -> list[Search]:
        return self.manifest.of(Search)

    def _chosen(self, search: Search) -> list[Candidate]:
        return search.chosen(search.candidates(self.store))

    @cached_property
    def _unfinished(self) -> list[Trial]:
        trials = self.manifest.of(Trial)
        with ThreadPoolExecutor(READERS) as pool:
            return list(compress(trials, pool.map(lambda trial: not trial.is_complete(self.store), trials)))

    @cached_property
    def warnings(self) -> list[Finding]:
        """Those on the report's first page."""
        skipped = (
            Finding("skipped", "{task} was skipped. {reason}", task=name, reason=Private(reason))
            for name, reason in self.manifest.skipped.items()
        )
        earlier = earlier_rule_warnings(self.verdicts)
        of_tasks = task_warnings(self.store, self.manifest)
        return [*skipped, *self.manifest.warnings, *earlier, *of_tasks, *self._of_progress()]

    def _of_progress(self) -> Iterator[Finding]:
        waiting, total = 0, len(self.manifest.of(Trial))
        for trial in self._unfinished:
            if error := self.store.failure(trial.trial_id):
                yield Finding("failed", "{trial} failed ({error}).", trial=trial.title, error=Private(error))
            else:
                waiting += 1
        if is_running(self.store.files, self.manifest.sweep_id):
            running = (
                "The sweep is still running: {ended} of its {total} trials have ended, and its verdicts come last. "
                "`raysweep status` shows the time left."
            )
            yield Finding("running", running, ended=str(total - waiting), total=str(total))
            return
        if waiting:
            unfinished = (
                "Training or audits are unfinished for {waiting} of the {total} trials. Run the same raysweep.tune or "
                "check command again to finish them."
            )
            yield Finding("unfinished", unfinished, waiting=str(waiting), total=str(total))
        elif not self.manifest.verdicts and any(card.is_judged for card in self.manifest.cards):
            yield Finding("no_verdicts", "The sweep has given no verdicts. If it was stopped, run its command again.")
        for search in (search for search in self._searched if not self._chosen(search)):
            none = "{search} has chosen no model: it is unfinished, or every candidate diverged."
            yield Finding("nothing_chosen", none, search=search.title)


def later_warnings(results: Results) -> list[str]:
    """Those that were not known, and logged, before the work began."""
    said = {f"{task.name}: {warning}" for task in results.manifest.all_tasks for warning in task.warnings}
    return [warning for warning in results.warnings if warning not in said and warning not in results.manifest.warnings]


def unfinished_in(results: Results, task: str) -> int:
    """How many trials, with those of the task's folds and external tables."""
    parent = {name: derived.parent for name, derived in results.manifest.derived.items()}
    return sum(parent.get(trial.task, trial.task) == task for trial in results._unfinished)
