"""The last stage: leaderboards and verdicts, from the stored audits. It needs no executor, so a new margin is quick."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pyarrow as pa

from raysweep.audit.analyses import ANALYSES
from raysweep.models.capabilities import Capability
from raysweep.space.schema import Space
from raysweep.store.entries import TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.judgements import JUDGEMENTS
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.trials.classifier import ClassifierTrial, by_config
from raysweep.verdict.bootstrap import Bootstrap
from raysweep.verdict.findings import COLUMNS, Findings, between_seeds, between_wordings, by_label, by_method
from raysweep.verdict.leaderboard import leaderboard
from raysweep.verdict.questions import ask
from raysweep.verdict.shares import Shares
from raysweep.verdict.terms import RULE

_READ = {
    "attention",
    "erasure",
    *(name for name, analysis in ANALYSES.items() for column in analysis.columns if column.name in COLUMNS),
}


def give_verdicts(store: Store, manifest: Manifest, space: Space) -> None:
    """For the trials whose training and audits have finished."""

    def give(table: str, task: TaskEntry, owner: str, put: Callable[[pa.Schema], str]) -> None:
        judgement = JUDGEMENTS[table := f"external_{table}" if task.table else table]
        judgement.parts(manifest)[owner] = part = put(judgement.schema)
        store.publish(table, owner, judgement.rows(store, part))

    # A cross-validation is judged on all its folds together.
    trials = [_as_judged(trial) for trial in manifest.of(ClassifierTrial) if manifest.task(trial.task).fold is None]
    trials = [trial for trial in trials if trial.is_complete(store)]
    for trial in (trial for trial in trials if "erasure" in trial.analyses):
        task = manifest.task(trial.task)
        give("leaderboard", task, trial.trial_id, partial(_put_leaderboard, store, task, trial, space))
    uniform = {(trial.task, trial.encoder, trial.seed): trial for trial in trials if trial.attention == "uniform"}
    for seeds in by_config(trial for trial in trials if trial.is_judged):
        model, task = seeds[0], manifest.task(seeds[0].task)
        baselines = [uniform[key] for trial in seeds if (key := (trial.task, trial.encoder, trial.seed)) in uniform]
        baselines, wordings = baselines if len(baselines) == len(seeds) else [], model.other_wordings(trials)
        give("verdicts", task, model.config_id, partial(_put_verdict, store, task, seeds, baselines, wordings, space))
    manifest.save(store)


def _put_leaderboard(store: Store, task: TaskEntry, trial: ClassifierTrial, space: Space, schema: pa.Schema) -> str:
    margin, seed = space.margins.faithful, space.audit.seed
    sources = {"erasure": trial.analyses["erasure"].analysis_id, "margin": margin, "seed": seed}
    part = chained_id("leaderboard", RULE, trial.trial_id, sources | {"names": [trial.encoder, *task.explanations]})
    if not store.has("leaderboard", part):
        findings = _findings(store, task, [trial])
        bootstrap = Bootstrap(findings.patients, 1, np.random.default_rng(seed), task.folds)
        rows = [
            trial.who(task) | {"label": task.labels[label]} | row
            for label in sorted(findings.drops)
            for row in leaderboard(Shares(findings, label, bootstrap), margin, trial.methods_not_asked())
        ]
        store.put("leaderboard", part, sources, rows=pa.Table.from_pylist(rows, schema))
    return part


def _put_verdict(
    store: Store,
    task: TaskEntry,
    seeds: list[ClassifierTrial],
    baselines: list[ClassifierTrial],
    wordings: list[ClassifierTrial],
    space: Space,
    schema: pa.Schema,
) -> str:
    model, margins, seed = seeds[0], space.margins.model_dump(), space.audit.seed
    sources = {
        "analyses": sorted(analysis.analysis_id for trial in seeds for analysis in trial.analyses.values()),
        "uniform": [trial.trial_id for trial in baselines],
        "margins": margins,
        "seed": seed,
    } | ({"name": model.encoder} if model.imported else {})
    sources |= {"wordings": [trial.trial_id for trial in wordings]} if wordings else {}
    part = chained_id("verdict", RULE, model.config_id, sources)
    if store.has("verdict", part):
        return part
    findings = _findings(store, task, seeds)
    if baselines:
        findings = replace(findings, uniform=_columns(store, task, baselines)["log_odds"])
    if Capability.LEARN_ATTENTION in model.capabilities:
        # With attention per label, only those that erasure ran on can be judged.
        seed_jsd = {
            label: between_seeds([_attention(store, trial, label, len(task.labels)) for trial in seeds], seed)
            for label in (sorted(findings.drops) if model.per_label else [None])
        }
        findings = replace(findings, seed_jsd=seed_jsd)
    if wordings and Capability.EXPOSE_ATTENTION in model.capabilities:
        own, *others = (_attention(store, trial, None, len(task.labels)) for trial in (model, *wordings))
        findings = replace(findings, wording_jsd=between_wordings(own, others, seed))
    shared = model.who(task) | {"seeds": len(seeds), "rule": RULE}
    rows = [
        shared | {"label": label, "question": question, "margin": margins[question], **asdict(answer)}
        for label, answers in zip(task.labels, ask(findings, margins, seed), strict=True)
        for question, answer in answers.items()
    ]
    store.put("verdict", part, sources | _seed_variance(findings.seed_jsd), rows=pa.Table.from_pylist(rows, schema))
    return part


def _as_judged(trial: ClassifierTrial) -> ClassifierTrial:
    """Without the analyses that no question reads, so that a gap in those costs no verdict."""
    return trial.model_copy(update={"analyses": {name: trial.analyses[name] for name in trial.analyses.keys() & _READ}})


def _columns(store: Store, task: TaskEntry, trials: list[ClassifierTrial]) -> dict[str, np.ndarray]:
    rows = [trial.documents(store, task).instances().select(COLUMNS).to_pylist() for trial in trials]
    return by_label(rows, len(task.labels))


def _findings(store: Store, task: TaskEntry, seeds: list[ClassifierTrial]) -> Findings:
    test = store.table("cohort", task.cohort_id, "test")
    drops = [found.to_pandas() for trial in seeds if (found := trial.documents(store, task).dropped()) is not None]
    return Findings(
        labels=np.array(test["labels"].to_pylist()),
        patients=np.array(test["group_id"].to_pylist()),
        columns=_columns(store, task, seeds),
        drops=by_method(drops, len(test)),
        folds=task.folds,
        capabilities=seeds[0].capabilities,
    )


def _attention(store: Store, trial: ClassifierTrial, label: int | None, labels: int) -> list[np.ndarray]:
    rows = slice(None) if label is None else slice(label, None, labels)
    shards = (store.table("attention", part, "tokens") for part in trial.analyses["attention"].shards())
    return [profile.values.to_numpy().copy() for shard in shards for profile in shard["attention_profile"][rows]]


def _seed_variance(seed_jsd: Mapping[int | None, np.ndarray] | None) -> dict[str, float]:
    if not seed_jsd or (both := np.mean(list(seed_jsd.values()), axis=0)).shape[1] < 2:
        return {}
    apart, shuffled = (values[np.triu_indices(len(values), 1)].mean() for values in both)
    return {"seed_jsd": apart, "seed_jsd_shuffled": shuffled}
