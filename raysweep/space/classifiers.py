"""A task's classifiers and their analyses, with stable ids. Raise a revision when a change alters its results."""

from collections.abc import Iterator
from typing import Any

from raysweep.audit.analyses import ANALYSES, SAMPLE_KEYS
from raysweep.space.schema import Audit, EncoderChoice, Notes, Space
from raysweep.store.ids import chained_id
from raysweep.store.manifest import REGRESSION, AnalysisEntry, ClassifierEntry, TaskEntry

_REGRESSION_REVISION = 1
_CLASSIFIER_REVISION = 1
_SHARD_SIZE = 256


def regression_id(tokens_id: str, notes: Notes) -> str:
    return chained_id("regression", _REGRESSION_REVISION, tokens_id, _regression_settings(notes))


def expand_classifiers(task: TaskEntry, space: Space) -> Iterator[ClassifierEntry]:
    """The regression, and every model whose settings wait on no search."""
    notes = space.notes
    yield ClassifierEntry(
        trial_id=task.regression_id,
        config_id=task.regression_id,
        task=task.name,
        encoder=REGRESSION,
        attention="none",
        seed=0,
        settings=_regression_settings(notes),
    )
    for encoder, attention, chosen in grid(notes):
        if not (notes.search and chosen.keys() & notes.search.ranges):
            for seed in notes.seeds:
                yield classifier(task, encoder, attention, seed, chosen, space.audit)


def grid(notes: Notes) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each encoder and attention type, with its settings."""
    for encoder in notes.encoders:
        for attention in encoder.attention or notes.attention:
            yield encoder.name, attention, _settings(notes, encoder, attention)


def classifier(
    task: TaskEntry, encoder: str, attention: str, seed: int, chosen: dict[str, Any], audit: Audit
) -> ClassifierEntry:
    identity = chosen | {"encoder": encoder, "attention": attention}
    if task.vectors_id:
        identity["vectors"] = task.vectors_id
    if attention == "logodds":
        identity["regression"] = task.regression_id
    config_id = chained_id("classifier", _CLASSIFIER_REVISION, task.tokens_id, identity)
    trial_id = chained_id("trial", 1, config_id, {"seed": seed})
    return ClassifierEntry(
        trial_id=trial_id,
        config_id=config_id,
        task=task.name,
        encoder=encoder,
        attention=attention,
        seed=seed,
        settings=chosen,
        analyses={name: _analysis(name, trial_id, task, audit) for name in _applicable(task, attention, audit)},
    )


def _settings(notes: Notes, encoder: EncoderChoice, attention: str) -> dict[str, Any]:
    """The keys that bear on this model's result, and no others."""
    names = {"epochs", "batch_size", "learning_rate", "weight_decay", "hidden_size"}
    if notes.vectors is None:
        names.add("embedding_size")
    if attention == "additive":
        names.add("attention_size")
    return notes.model_dump(include=names) | encoder.model_dump(include=names, exclude_none=True)


def _regression_settings(notes: Notes) -> dict[str, Any]:
    return {"penalty": notes.regression.penalty, "c": sorted(notes.regression.c)}


def _applicable(task: TaskEntry, attention: str, audit: Audit) -> list[str]:
    if attention == "none":
        return []
    names = ["attention", *audit.analyses, *(["search"] if audit.adversary == "search" else [])]
    if audit.tight_bound and len(task.labels) > 1:
        names.append("tight")
    return [
        name
        for name in names
        if not name == attention == "logodds"
        and not (ANALYSES[name].needs_ranking and attention == "uniform")
        and not (ANALYSES[name].needs_evidence and not task.has_evidence)
    ]


def _analysis(name: str, trial_id: str, task: TaskEntry, audit: Audit) -> AnalysisEntry:
    analysis = ANALYSES[name]
    chosen = audit.model_dump(include={*analysis.settings, *SAMPLE_KEYS * analysis.sampled})
    identity = chosen | ({"regression": task.regression_id} if analysis.needs_regression else {})
    identity |= {"annotations": task.annotations_id} if analysis.needs_evidence else {}
    return AnalysisEntry(
        analysis_id=chained_id(name, analysis.revision, trial_id, identity),
        settings=chosen,
        shard_size=_SHARD_SIZE,
        documents=task.test_documents,
    )
