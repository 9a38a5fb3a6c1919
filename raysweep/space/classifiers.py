"""A task's classifiers and their analyses, with stable ids. Raise a revision when a change alters its results."""

from collections.abc import Iterator, Mapping
from typing import Any

from raysweep.audit.analyses import ANALYSES
from raysweep.models.pooled import ATTENTION
from raysweep.space.schema import Audit, EncoderChoice, Notes, Space
from raysweep.store.entries import CUSTOM_ATTENTION, REGRESSION, AnalysisEntry, ClassifierEntry, TaskEntry
from raysweep.store.ids import chained_id

_REGRESSION_REVISION = 1
_CLASSIFIER_REVISION = 1
# An imported model costs far more a document, so its shards are smaller, to spread over more actors.
_SHARD_SIZE, _IMPORTED_SHARD_SIZE = 256, 32


def regression_id(tokens_id: str, notes: Notes) -> str:
    return chained_id("regression", _REGRESSION_REVISION, tokens_id, _regression_settings(notes))


def expand_classifiers(task: TaskEntry, space: Space) -> Iterator[ClassifierEntry]:
    """The regression, and every model whose settings wait on no search."""
    notes = space.notes
    if not task.trains:
        yield from (classifier(task, name, CUSTOM_ATTENTION, 0, {}, space.audit) for name in task.imported)
        return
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
    if imported := task.imported.get(encoder):
        identity |= {"encoder": imported.model_id, "pieces": imported.pieces_id}
    elif task.vectors_id:
        identity["vectors"] = task.vectors_id
    if attention == "logodds":
        identity["regression"] = task.regression_id
    config_id = chained_id("classifier", _CLASSIFIER_REVISION, task.tokens_id, identity)
    trial_id = chained_id("trial", 1, config_id, {"seed": seed})
    trial = ClassifierEntry(
        trial_id=trial_id,
        config_id=config_id,
        task=task.name,
        encoder=encoder,
        attention=attention,
        seed=seed,
        settings=chosen,
        imported=imported,
    )
    trial.analyses = dict(_analyses(trial, task, audit.model_dump()))
    return trial


def _settings(notes: Notes, encoder: EncoderChoice, attention: str) -> dict[str, Any]:
    """The keys that bear on this model's result, and no others."""
    names = {"epochs", "batch_size", "learning_rate", "weight_decay"}
    if encoder.transformer:
        names |= set() if encoder.frozen else {"transformer_learning_rate"}
    else:
        names |= {"hidden_size"} if notes.vectors else {"hidden_size", "embedding_size"}
    names.update(ATTENTION[attention].settings)
    return notes.model_dump(include=names) | encoder.model_dump(include=names, exclude_none=True)


def _regression_settings(notes: Notes) -> dict[str, Any]:
    return {"penalty": notes.regression.penalty, "c": sorted(notes.regression.c)}


def _analyses(trial: ClassifierEntry, task: TaskEntry, audit: Mapping[str, Any]) -> Iterator[tuple[str, AnalysisEntry]]:
    offered = (
        {"word_scores": {"regression": task.regression_id}} if task.trains and trial.attention != "logodds" else {}
    )
    present = {"evidence": task.has_evidence, "explanations": task.explanations}
    offered |= {name: {"annotations": task.annotations_id} for name in present if present[name]}
    for name, analysis in ANALYSES.items():
        asked = (
            analysis.asked(audit, trial.capabilities, len(task.labels)) if analysis.asked else name in audit["analyses"]
        )
        able = analysis.needs in trial.capabilities and (analysis.per_label or not trial.per_label)
        chosen = analysis.chosen(audit, costly=trial.imported is not None and not trial.is_custom)
        wasted = not trial.is_judged and ("sample" in chosen or not analysis.on_baselines)
        if asked and able and not wasted and analysis.reads in (None, *offered):
            identity = chosen | dict(analysis.identity) | offered.get(analysis.reads or "", {})
            yield (
                name,
                AnalysisEntry(
                    analysis_id=chained_id(name, analysis.revision, trial.trial_id, identity),
                    settings=chosen,
                    shard_size=_IMPORTED_SHARD_SIZE if trial.imported else _SHARD_SIZE,
                    documents=task.test_documents,
                ),
            )
