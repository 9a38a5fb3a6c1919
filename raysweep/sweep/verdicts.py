"""The last stage: each model's verdict, from its stored audits. It needs no executor, so a new margin costs seconds."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from raysweep.audit.analyses import ANALYSES
from raysweep.models.capabilities import Capability
from raysweep.results.frames import verdict_rows
from raysweep.space.schema import Space
from raysweep.store.entries import TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import VERDICTS
from raysweep.trials.classifier import ClassifierTrial, by_config
from raysweep.verdict.findings import COLUMNS, Findings, between_seeds, by_label
from raysweep.verdict.questions import REVISION, ask

_READ = {
    "attention",
    *(name for name, analysis in ANALYSES.items() for column in analysis.columns if column.name in COLUMNS),
}


def give_verdicts(store: Store, manifest: Manifest, space: Space) -> None:
    """Each is over the seeds whose training and audits have finished."""
    margins = space.margins.model_dump()
    uniform = {
        (trial.task, trial.encoder, trial.seed): trial
        for trial in manifest.of(ClassifierTrial)
        if trial.attention == "uniform" and trial.is_done(store)
    }
    judged = (_as_judged(trial) for trial in manifest.of(ClassifierTrial) if trial.is_judged)
    for seeds in by_config(trial for trial in judged if trial.is_complete(store)):
        model = seeds[0]
        baselines = [uniform[key] for trial in seeds if (key := (trial.task, trial.encoder, trial.seed)) in uniform]
        baselines = baselines if len(baselines) == len(seeds) else []
        sources = {
            "analyses": sorted(analysis.analysis_id for trial in seeds for analysis in trial.analyses.values()),
            "uniform": [trial.trial_id for trial in baselines],
            "margins": margins,
            "seed": space.audit.seed,
        } | ({"name": model.encoder} if model.imported else {})
        verdict_id = chained_id("verdict", REVISION, model.config_id, sources)
        if not store.has("verdict", verdict_id):
            task = manifest.tasks[model.task]
            findings = _findings(store, task, seeds, baselines, space.audit.seed)
            shared = model.model_dump(include={"config_id", "task", "encoder", "attention"})
            shared |= {"synthetic": task.synthetic, "seeds": len(seeds)}
            rows = [
                shared | {"label": label, "question": question, "margin": margins[question], **asdict(answer)}
                for label, answers in zip(task.labels, ask(findings, margins, space.audit.seed), strict=True)
                for question, answer in answers.items()
            ]
            record = sources | _seed_variance(findings.seed_jsd)
            store.put("verdict", verdict_id, record, rows=pa.Table.from_pylist(rows, VERDICTS))
        store.publish("verdicts", model.config_id, verdict_rows(store, verdict_id))
        manifest.verdicts[model.config_id] = verdict_id
    manifest.save(store)


def _as_judged(trial: ClassifierTrial) -> ClassifierTrial:
    """Without the analyses that no question reads, so that a gap in those costs no verdict."""
    return trial.model_copy(update={"analyses": {name: trial.analyses[name] for name in trial.analyses.keys() & _READ}})


def _findings(
    store: Store, task: TaskEntry, seeds: list[ClassifierTrial], baselines: list[ClassifierTrial], seed: int
) -> Findings:
    def columns(trials: list[ClassifierTrial]) -> dict[str, np.ndarray]:
        return by_label(
            [trial.documents(store, task).instances().select(COLUMNS).to_pylist() for trial in trials], len(task.labels)
        )

    test, model, found = store.table("cohort", task.cohort_id, "test"), seeds[0], columns(seeds)
    seed_jsd: dict[int | None, np.ndarray] | None = None
    if Capability.LEARN_ATTENTION in model.capabilities:
        # With attention per label, only those that erasure ran on can be judged.
        sampled = np.flatnonzero(np.isfinite(found["sample_weight"]).any(axis=(0, 1))).tolist()
        seed_jsd = {
            label: between_seeds([_attention(store, trial, label, len(task.labels)) for trial in seeds], seed)
            for label in (sampled if model.per_label else [None])
        }
    return Findings(
        labels=np.array(test["labels"].to_pylist()),
        patients=np.array(test["group_id"].to_pylist()),
        columns=found,
        uniform=columns(baselines)["predictions"] if baselines else None,
        seed_jsd=seed_jsd,
        capabilities=model.capabilities,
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
