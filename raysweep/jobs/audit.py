"""The audit of a shard of one classifier's test documents."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras, draw_donor, plain_sample, sample_weights, sampled_labels
from raysweep.audit.run import audit_documents
from raysweep.cards import risks
from raysweep.cards.card import Card
from raysweep.families.base import Env
from raysweep.families.calls import affordable
from raysweep.families.cards import Loaded
from raysweep.families.regression import word_scores
from raysweep.jobs.base import Context
from raysweep.jobs.fit import logits_of
from raysweep.store.shards import put_shard

Settings = Mapping[str, Any]


@dataclass
class Shard:
    card: Card
    span: range
    parts: dict[str, str]
    """By analysis."""
    attempts: int = 0

    def run(self, context: Context, env: Env, loaded: Loaded) -> None:
        started, card, model = time.monotonic(), self.card, loaded.model
        requests = {name: card.analyses[name].settings for name in self.parts}
        if not env.store.has("logits", card.trial_id):
            env.store.put("logits", card.trial_id, {}, logits=logits_of(card, env, loaded))
        extras, places = self._extras(context, env, loaded, requests), np.array(self.span)
        results = audit_documents(model, loaded.corpus, places, requests, token_cap=loaded.token_cap, extras=extras)
        # The analyses share one reading, so each is given an equal part of the time.
        shared = {"trial_id": card.trial_id, "seconds": (time.monotonic() - started) / len(results)} | context.placement
        for name, rows in results.items():
            put_shard(
                env.store,
                name,
                self.parts[name],
                rows,
                shared | requests[name],
                model.labels if model.per_label else None,
            )

    def _extras(self, context: Context, env: Env, loaded: Loaded, requests: Mapping[str, Settings]) -> Extras:
        card, corpus, extras = self.card, loaded.corpus, context.spans(self.card)
        lines, log_odds = risks.on_test_set(card, env.store, context.tasks)
        extras["calibration"] = calibration = lines.calibration(log_odds)
        spans, positive = extras.pop("explanations", None), calibration.positive
        requests = _within_budget(card, env, requests, positive, spans)
        if any(ANALYSES[name].reads == "word_scores" for name in requests):
            extras["word_scores"] = word_scores(card, env)
        if spans is not None and (settings := requests.get("explanations")):
            extras["explanations"] = _drawn(spans, self.span, positive, settings, None)[:, :6]
        if settings := next((settings for settings in requests.values() if "sample_labels" in settings), None):
            labels = sampled_labels(env.examples.labels, env.examples.rows("train"), settings["sample_labels"])
            extras["sample"] = sample_weights(positive, labels, settings["sample"], settings["seed"])
            groups = env.store.table("cohort", env.task.cohort_id, "test")["group_id"].to_pylist()
            patients, test = np.unique(groups, return_inverse=True)[1], corpus.rows("test")
            extras["donors"] = {
                place: corpus.donated(corpus.document(test[place]), corpus.document(test[donor]))
                for place in self.span
                if (donor := draw_donor(patients, place, settings["seed"])) is not None
            }
            if spans is not None:
                extras["supplied"] = _drawn(spans, self.span, positive, settings, labels)
        return Extras(**extras)


def _within_budget(
    card: Card, env: Env, requests: Mapping[str, Settings], positive: np.ndarray, spans: Any
) -> dict[str, Settings]:
    """With the samples that the model can afford. Every shard works out the same."""
    erasure, everyone, examples = card.analyses.get("erasure"), range(len(positive)), env.examples

    def drawn(size: int) -> np.ndarray:
        chosen, draws = np.zeros(positive.shape, bool), []
        if erasure:
            labels = sampled_labels(examples.labels, examples.rows("train"), erasure.settings["sample_labels"])
            chosen, draws = sample_weights(positive, labels, size, erasure.settings["seed"]) > 0, [labels]
        for draw in () if spans is None else (*draws, None):
            seed = next(
                analysis.settings["seed"] for analysis in card.analyses.values() if "sample" in analysis.settings
            )
            chosen[*_drawn(spans, everyone, positive, {"sample": size, "seed": seed}, draw)[:, :2].astype(int).T] = True
        return chosen.sum(axis=1)

    return {
        name: {**settings, "sample": affordable(card, env, settings, drawn)} if "max_calls" in settings else settings
        for name, settings in requests.items()
    }


def _drawn(spans: np.ndarray, span: range, positive: np.ndarray, settings: Settings, labels: np.ndarray | None) -> Any:
    """Rows of `Extras.supplied`. Each explanation has a sample of the documents that it covers.

    For the leaderboard's `labels` that is drawn by class, so one that covers them all has the other methods' sample.
    """
    kept, draw = [np.empty((0, 8))], (settings["sample"], settings["seed"])
    for number in np.unique(spans[:, 4]):
        its, covered = spans[spans[:, 4] == number], np.zeros(positive.shape, bool)
        documents, its_labels = its[:, :2].astype(int).T
        covered[documents, its_labels] = True
        weights = plain_sample(covered, *draw) if labels is None else sample_weights(positive, labels, *draw, covered)
        weights = weights[documents, its_labels] * np.isin(documents, span)
        kept.append(np.column_stack([its, weights, np.full(len(its), (its[:, 5] < 0).any())])[weights > 0])
    return np.concatenate(kept)
