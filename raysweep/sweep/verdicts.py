"""The last stage: each model's verdict, from its stored audits. It needs no Ray, so a new margin costs seconds."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa

from raysweep.notes.attention import ATTENTION
from raysweep.notes.encoders import ENCODERS
from raysweep.space.schema import Space
from raysweep.store.ids import chained_id
from raysweep.store.manifest import ClassifierEntry, Manifest, TaskEntry, by_config
from raysweep.store.parts import Store
from raysweep.store.schemas import VERDICTS
from raysweep.store.shards import is_complete, read_analysis
from raysweep.store.tables import instances, publish_rows
from raysweep.verdict.findings import COLUMNS, Findings, between_seeds, by_label
from raysweep.verdict.questions import REVISION, ask

_READ = {"attention", "permutation", "unique", "evidence", "erasure"}


def give_verdicts(store: Store, manifest: Manifest, space: Space) -> None:
    """Each is over the seeds whose training and audits have finished."""
    margins = space.margins.model_dump()
    uniform = {
        (trial.task, trial.encoder, trial.seed): trial
        for trial in manifest.classifiers
        if trial.attention == "uniform" and store.has("trial", trial.trial_id)
    }
    judged = (_as_judged(trial) for trial in manifest.classifiers if trial.is_judged)
    for seeds in by_config(trial for trial in judged if is_complete(store, trial)):
        model = seeds[0]
        baselines = [uniform[key] for trial in seeds if (key := (trial.task, trial.encoder, trial.seed)) in uniform]
        baselines = baselines if len(baselines) == len(seeds) else []
        sources = {
            "analyses": sorted(analysis.analysis_id for trial in seeds for analysis in trial.analyses.values()),
            "uniform": [trial.trial_id for trial in baselines],
            "margins": margins,
            "seed": space.audit.seed,
        }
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
        publish_rows(store, "verdicts", model.config_id, store.table("verdict", verdict_id, "rows").to_pylist())
        manifest.verdicts[model.config_id] = verdict_id
    manifest.save(store)


def _as_judged(trial: ClassifierEntry) -> ClassifierEntry:
    """Without the analyses that no question reads, so that a gap in those costs no verdict."""
    return trial.model_copy(update={"analyses": {name: trial.analyses[name] for name in trial.analyses.keys() & _READ}})


def _findings(
    store: Store, task: TaskEntry, seeds: list[ClassifierEntry], baselines: list[ClassifierEntry], seed: int
) -> Findings:
    def columns(trials: list[ClassifierEntry]) -> dict[str, np.ndarray]:
        return by_label(
            [instances(store, task, trial).select(COLUMNS).to_pylist() for trial in trials], len(task.labels)
        )

    def attention(trial: ClassifierEntry) -> list[np.ndarray]:
        stored = read_analysis(store, "attention", trial.analyses["attention"], "tokens")
        return [profile.values.to_numpy() for profile in stored["attention_profile"]]

    test, kind = store.table("cohort", task.cohort_id, "test"), ATTENTION[seeds[0].attention]
    return Findings(
        labels=np.array(test["labels"].to_pylist()),
        patients=np.array(test["group_id"].to_pylist()),
        columns=columns(seeds),
        uniform=columns(baselines)["predictions"] if baselines else None,
        seed_jsd=between_seeds([*map(attention, seeds)], seed) if kind and kind.learned else None,
        loo_is_reference=ENCODERS[seeds[0].encoder].reach is not None,
    )


def _seed_variance(seed_jsd: np.ndarray | None) -> dict[str, float]:
    if seed_jsd is None or seed_jsd.shape[1] < 2:
        return {}
    apart, shuffled = (values[np.triu_indices(len(values), 1)].mean() for values in seed_jsd)
    return {"seed_jsd": apart, "seed_jsd_shuffled": shuffled}
