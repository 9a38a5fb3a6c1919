"""A sweep's audits and verdicts for models that are in memory, with no store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.constructed_models import CONSTRUCTIONS, KEYWORD, TOKEN_CAP
from raysweep._util.columns import Row
from raysweep.arrays.corpus import Corpus
from raysweep.audit.calibration import calibrate
from raysweep.audit.documents import Extras, draw_donor, sample_weights
from raysweep.audit.run import audit_documents
from raysweep.models.capabilities import Capability, Model
from raysweep.space.schema import Audit
from raysweep.verdict.answers import Answer
from raysweep.verdict.audited import COLUMNS, Audited, Drops, between_seeds, by_method
from raysweep.verdict.bootstrap import Bootstrap
from raysweep.verdict.leaderboard import Shares, leaderboard
from raysweep.verdict.questions import ask
from raysweep.verdict.terms import MARGINS

_ANALYSES = ("attention", "calibrated", "permutation", "unique", "evidence", "erasure")


def extras_of(model: Model, corpus: Corpus, audit: Mapping[str, Any], threshold: float | None = None) -> Extras:
    """Each test document is a patient of its own, and every label is sampled."""
    validation, test = (
        (model.corpus_logits(corpus, rows, TOKEN_CAP), corpus.labels[rows])
        for rows in map(corpus.rows, ("validation", "test"))
    )
    rows = corpus.rows("test")
    calibration, seed = calibrate(validation, test, rows, threshold), audit["seed"]
    return Extras(
        calibration=calibration,
        sample=sample_weights(calibration.positive, np.arange(model.labels), audit["sample"], seed),
        donors={place: corpus.document(rows[draw_donor(rows, place, seed) or 0]) for place in range(len(rows))},
    )


def findings_of(models: Sequence[Model], corpus: Corpus, *, keywords: bool = False, **settings: Any) -> Audited:
    """`models` are one configuration's seeds."""
    test, labels, audit = corpus.rows("test"), corpus.labels.shape[1], Audit(**settings).model_dump()
    maps, spans = labels if models[0].per_label else 1, []
    for place, row in enumerate(test) if keywords else ():
        words = corpus.document(row)
        spans += [[place, words[t] - KEYWORD, t, t + 1] for t in np.flatnonzero(words < KEYWORD + labels)]
    seeds = []
    for model in models:
        extras, requests = (
            replace(extras_of(model, corpus, audit), evidence=np.array(spans, int).reshape(-1, 4)),
            dict.fromkeys(_ANALYSES, audit),
        )
        found = audit_documents(model, corpus, np.arange(len(test)), requests, token_cap=TOKEN_CAP, extras=extras)
        seeds.append(
            [
                {key: value for part in parts for key, value in part.items()}
                for parts in zip(*found.values(), strict=True)
            ]
        )
    learned = Capability.LEARN_ATTENTION in models[0].capabilities
    seed_jsd = {
        label if maps > 1 else None: between_seeds(
            [[row["attention_profile"] for row in rows[label::maps]] for rows in seeds], 0
        )
        for label in range(maps)
    }
    return Audited(
        labels=corpus.labels[test],
        patients=test,
        columns={
            name: np.array([[row[name] for row in rows] for rows in seeds], float).reshape(len(seeds), -1, labels)
            for name in COLUMNS
        },
        drops=by_method([_drops(rows, maps) for rows in seeds], len(test)),
        seed_jsd=seed_jsd if learned else None,
        capabilities=models[0].capabilities | Capability.RETRAIN,
    )


def _drops(rows: list[Row], maps: int) -> pd.DataFrame:
    return pd.DataFrame(
        record | {"document": place // maps, "label": record["label"] + place % maps}
        for place, row in enumerate(rows)
        for record in row["drops"]
    )


def leaderboard_of(findings: Audited, seed: int = 0) -> pd.DataFrame:
    """For one of the seeds."""
    alone = replace(
        findings,
        columns={name: values[[seed]] for name, values in findings.columns.items()},
        drops={
            label: {method: Drops(*(values[[seed]] for values in drops)) for method, drops in methods.items()}
            for label, methods in findings.drops.items()
        },
    )
    bootstrap = Bootstrap(alone.patients, 1, np.random.default_rng(0))
    return pd.DataFrame(
        row | {"label": label}
        for label in alone.drops
        for row in leaderboard(Shares(alone, label, bootstrap), MARGINS["faithful"])
    )


def judge(kind: str, data_seed: int) -> tuple[list[dict[str, Answer]], Audited]:
    """A construction's answers for each label, on one data set."""
    construction = CONSTRUCTIONS[kind]
    corpus, seeds = construction.notes(data_seed), 3 * data_seed + np.arange(construction.seeds)
    models = [construction.model(corpus, data_seed, "", int(seed)) for seed in seeds]
    findings = findings_of(models, corpus, keywords=construction.keywords)
    if construction.expected[0]:
        uniform = (construction.model(corpus, data_seed, "uniform", int(seed)) for seed in seeds)
        logits = [model.corpus_logits(corpus, corpus.rows("test"), TOKEN_CAP) for model in uniform]
        findings = replace(findings, uniform=np.array(logits))
    return list(ask(findings)), findings
