"""The last stage: leaderboards and verdicts, from the stored audits. It needs no executor, so a new margin is quick."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysweep._util.ids import chained_id
from raysweep.audit.analyses import ANALYSES
from raysweep.cards.card import Card, by_config
from raysweep.jobs.looks import Examination
from raysweep.models.capabilities import Capability
from raysweep.space.schema import Space
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import JUDGEMENTS
from raysweep.store.shards import read_records
from raysweep.units import FORMS
from raysweep.verdict.audited import COLUMNS, Audited, Highlights, between_seeds, between_wordings, by_label
from raysweep.verdict.leaderboard import leaderboard, subgroup_leaderboard
from raysweep.verdict.looks import Looks
from raysweep.verdict.questions import ask
from raysweep.verdict.terms import RULE

Examined = Callable[[str], tuple[Examination, dict[int, Looks]]]
_MOST_KEPT = 16
_READ = {
    "attention",
    "drops",
    *(name for name, analysis in ANALYSES.items() for column in analysis.columns if column.name in COLUMNS),
}


def give_verdicts(store: Store, manifest: Manifest, space: Space) -> None:
    """For the cards whose training and audits have finished."""

    def give(table: str, task: TaskEntry, owner: str, put: Callable[[pa.Schema], str]) -> None:
        judgement = JUDGEMENTS[table := f"external_{table}" if task.table else table]
        judgement.parts(manifest)[owner] = part = put(judgement.schema)
        store.publish(table, owner, judgement.rows(store, part))

    # A cross-validation is judged on all its folds together.
    cards = [_as_judged(card) for card in manifest.cards if manifest.task(card.task).fold is None]
    cards = [card for card in cards if card.is_complete(store)]

    @lru_cache(_MOST_KEPT)
    def examined(trial_id: str) -> tuple[Examination, dict[int, Looks]]:
        examination = Examination(manifest.jobs[trial_id].cards[0], store, manifest)
        return examination, examination.finished()

    for card in (card for card in cards if "drops" in card.analyses):
        task = manifest.task(card.task)
        has_levels = card.is_tested_by_subgroup(store, task)
        for table in ("leaderboard", "subgroup_leaderboard") if has_levels else ("leaderboard",):
            give(table, task, card.trial_id, partial(_put_leaderboard, store, task, card, table, examined))
    uniform = {(card.task, card.encoder, card.seed): card for card in cards if card.attention_column == "uniform"}
    for seeds in by_config(card for card in cards if card.is_judged):
        model, task = seeds[0], manifest.task(seeds[0].task)
        baselines = [uniform[key] for card in seeds if (key := (card.task, card.encoder, card.seed)) in uniform]
        baselines, wordings = baselines if len(baselines) == len(seeds) else [], _other_wordings(model, cards)
        give(
            "verdicts",
            task,
            model.config_id,
            partial(_put_verdict, store, manifest, seeds, baselines, wordings, space, examined),
        )
    manifest.save(store)


def _put_leaderboard(
    store: Store, task: TaskEntry, card: Card, table: str, examined: Examined, schema: pa.Schema
) -> str:
    sources = {"looks": card.analyses["drops"].analysis_id, "names": [card.encoder, *task.explanations]}
    if store.has("leaderboard", part := chained_id(table, RULE, card.trial_id, sources)):
        return part
    (examination, looks), rows = examined(card.trial_id), []
    for label, its in looks.items():
        if table == "leaderboard":
            own = leaderboard(its, card.methods_not_asked())
        else:
            own = subgroup_leaderboard(its, examination.bootstrap, *examination.scores(label))
        shared = card.who(task) | {"label": task.labels[label], "cross_fitted": examination.is_cross_fitted(label)}
        rows += [shared | row for row in own]
    store.put("leaderboard", part, sources, rows=pa.Table.from_pylist(rows, schema))
    return part


def _put_verdict(
    store: Store,
    manifest: Manifest,
    seeds: list[Card],
    baselines: list[Card],
    wordings: list[Card],
    space: Space,
    examined: Examined,
    schema: pa.Schema,
) -> str:
    model, task, margins, seed = seeds[0], manifest.task(seeds[0].task), space.margins.model_dump(), space.audit.seed
    sources = {
        "analyses": sorted(analysis.analysis_id for card in seeds for analysis in card.analyses.values()),
        "uniform": [card.trial_id for card in baselines],
        "margins": margins,
        "seed": seed,
        "name": model.encoder,
    }
    sources |= {"wordings": [card.trial_id for card in wordings]} if wordings else {}
    part = chained_id("verdict", RULE, model.config_id, sources)
    if store.has("verdict", part):
        return part
    audited = _audited(store, manifest, seeds, examined)
    if baselines:
        audited = replace(audited, uniform=_columns(store, manifest, baselines)["log_odds"])
    if Capability.LEARN_ATTENTION in model.capabilities:
        # With attention per label, only those that erasure ran on can be judged.
        seed_jsd = {
            label: between_seeds([_attention(store, card, label, len(task.labels)) for card in seeds], seed)
            for label in (sorted(audited.looks[0]) if model.per_label else [None])
        }
        audited = replace(audited, seed_jsd=seed_jsd)
    if wordings:
        own, *others = (_highlights(store, card, task) for card in (model, *wordings))
        apart = {label: between_wordings(own[label], [its[label] for its in others], seed) for label in list(own)}
        audited = replace(audited, wording_jsd=apart)
    shared = model.who(task) | {"seeds": len(seeds), "rule": RULE}
    rows = [
        shared
        | {"label": label, "question": question, "margin": margins[question], **vars(answer)}
        | answer.reason_columns
        for label, answers in zip(task.labels, ask(audited, margins, seed), strict=True)
        for question, answer in answers.items()
    ]
    store.put("verdict", part, sources | _seed_variance(audited.seed_jsd), rows=pa.Table.from_pylist(rows, schema))
    return part


def _other_wordings(model: Card, cards: list[Card]) -> list[Card]:
    alike = (card for card in cards if (card.task, card.without_prompt) == (model.task, model.without_prompt))
    return [card for card in alike if card.prompt != model.prompt]


def _as_judged(card: Card) -> Card:
    """Without the analyses that no question reads, so that a gap in those costs no verdict."""
    read = _READ | {"erasure"} if card.prompt and "attention" not in card.analyses else _READ
    return card.model_copy(update={"analyses": {name: card.analyses[name] for name in card.analyses.keys() & read}})


def _columns(store: Store, manifest: Manifest, cards: list[Card]) -> dict[str, np.ndarray]:
    rows = [card.documents(store, manifest).instances().select(COLUMNS).to_pylist() for card in cards]
    return by_label(rows, len(manifest.task(cards[0].task).labels))


def _audited(store: Store, manifest: Manifest, seeds: list[Card], examined: Examined) -> Audited:
    task = manifest.task(seeds[0].task)
    test = store.table("cohort", task.cohort_id, "test")
    return Audited(
        labels=np.array(test["labels"].to_pylist()),
        patients=np.array(test["group_id"].to_pylist()),
        columns=_columns(store, manifest, seeds),
        looks=[examined(card.trial_id)[1] if "drops" in card.analyses else {} for card in seeds],
        seeds_key=f"{FORMS[task.form].section}.seeds",
        folds=task.folds,
        capabilities=seeds[0].capabilities,
        noise=seeds[0].noise,
    )


def _attention(store: Store, card: Card, label: int | None, labels: int) -> list[np.ndarray]:
    rows = slice(None) if label is None else slice(label, None, labels)
    shards = (store.table("attention", part, "tokens") for part in card.analyses["attention"].shards())
    return [profile.values.to_numpy().copy() for shard in shards for profile in shard["attention_profile"][rows]]


def _highlights(store: Store, card: Card, task: TaskEntry) -> Mapping[int | None, Highlights]:
    """Its attention or, where it has none, the sizes of leave-one-out's scores on its fixed sample, by label."""
    if "attention" in card.analyses:
        return {None: _attention(store, card, None, len(task.labels))}
    sizes: dict[int | None, list[Any]] = defaultdict(lambda: [None] * task.test_documents)
    records = read_records(store, "erasure", card.analyses["erasure"], "scores") if "erasure" in card.analyses else None
    for record in (record for record in (records.to_pylist() if records else ()) if record["method"] == "loo"):
        sizes[record["label"]][record["document"]] = np.abs(record["scores"])
    return sizes


def _seed_variance(seed_jsd: Mapping[int | None, np.ndarray] | None) -> dict[str, float]:
    if not seed_jsd or (both := np.mean(list(seed_jsd.values()), axis=0)).size == 0:
        return {}
    apart, shuffled = both.mean(axis=(1, 2))
    return {"seed_jsd": apart, "seed_jsd_shuffled": shuffled}
