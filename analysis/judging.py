"""A sweep's audits and verdicts for models that are in memory, with no store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.constructed_models import CONSTRUCTIONS, KEYWORD, TOKEN_CAP
from raysweep.arrays.corpus import Corpus
from raysweep.audit.calibration import calibrate
from raysweep.audit.documents import Extras, as_spans, draw_donor, sample_weights
from raysweep.audit.run import audit_documents
from raysweep.models.capabilities import Capability, Model
from raysweep.space.schema import Audit
from raysweep.verdict.answers import Answer, Patients
from raysweep.verdict.audited import COLUMNS, Audited, between_seeds
from raysweep.verdict.bootstrap import Bootstrap
from raysweep.verdict.leaderboard import leaderboard
from raysweep.verdict.looks import Looks, Pool, Wanted
from raysweep.verdict.questions import ask, obstacle
from raysweep.verdict.shares import by_method
from raysweep.verdict.terms import MARGINS

_ANALYSES = ("attention", "calibrated", "permutation", "unique", "evidence")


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
    seeds, looks = [], []
    for model in models:
        extras, requests = (
            replace(extras_of(model, corpus, audit), evidence=as_spans(spans)),
            dict.fromkeys(_ANALYSES, audit),
        )
        found = audit_documents(model, corpus, np.arange(len(test)), requests, token_cap=TOKEN_CAP, extras=extras)
        looks.append({label: _looked_at(model, corpus, label, extras, Audit(**settings)) for label in range(labels)})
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
        looks=looks,
        seed_jsd=seed_jsd if learned else None,
        capabilities=models[0].capabilities | Capability.RETRAIN,
    )


def _looked_at(model: Model, corpus: Corpus, label: int, extras: Extras, audit: Audit) -> Looks:
    assert extras.calibration
    test, calibration, maps = corpus.rows("test"), extras.calibration[:, label], model.labels if model.per_label else 1
    pool = Pool(patients=test, positive=calibration.positive, test_documents=len(test), cap=audit.cap)
    log_odds = model.link.log_odds(model.corpus_logits(corpus, test, TOKEN_CAP))[None, :, label]
    auc = Bootstrap(test, 1, np.random.default_rng(0)).roc_auc(corpus.labels[test, label], log_odds)
    why, records = obstacle(auc, Patients(len(test)), calibration.slope, calibration.cross_fitted), list[Any]()
    while True:
        drops = by_method(pd.DataFrame(records), len(test))[label] if records else {}
        try:
            (looks := Looks(pool, drops, MARGINS["faithful"], why)).board  # noqa: B018
            return looks
        except Wanted as wanted:
            sample, places = np.eye(model.labels)[[label] * len(test)], wanted.documents
            given, requests = replace(extras, sample=sample, stopped={label: wanted.stopped}), {"drops": dict(audit)}
            rows = audit_documents(model, corpus, places, requests, token_cap=TOKEN_CAP, extras=given)["drops"]
            for place, row in zip(places.repeat(maps), rows, strict=True):
                records += [record | {"document": place, "label": label} for record in row["drops"]]


def leaderboard_of(findings: Audited, seed: int = 0) -> pd.DataFrame:
    """For one of the seeds."""
    return pd.DataFrame(
        row | {"label": label} for label, own in findings.looks[seed].items() for row in leaderboard(own)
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
