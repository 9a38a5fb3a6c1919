"""The audit of a shard of one classifier's held-out documents."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysweep.audit.analyses import ANALYSES
from raysweep.audit.documents import Extras, as_spans, draw_donor, plain_sample, sample_weights, sampled_labels
from raysweep.audit.run import audit_documents
from raysweep.cards import risks
from raysweep.cards.card import Card
from raysweep.families.base import Env
from raysweep.families.calls import affordable
from raysweep.families.cards import Loaded
from raysweep.families.regression import word_scores
from raysweep.jobs.base import Context
from raysweep.jobs.fit import logits_of
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.store.shards import put_shard
from raysweep.verdict.terms import LAST_LOOK

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Look:
    owner: str
    """The trial whose audit it is, which may stand for several folds."""
    settings: Settings
    places: Mapping[int, Sequence[int]]
    stopped: Mapping[int, Sequence[str]]
    """Both are by label."""


@dataclass
class Shard:
    card: Card
    span: Sequence[int]
    """Its documents' places."""
    parts: dict[str, str]
    """By analysis."""
    look: Look | None = None
    attempts: int = 0

    @property
    def owner(self) -> str:
        return self.look.owner if self.look else self.card.trial_id

    def run(self, context: Context, env: Env, loaded: Loaded) -> None:
        started, card, model = time.monotonic(), self.card, loaded.model
        requests = {name: (self.look or card.analyses[name]).settings for name in self.parts}
        if not env.store.has("logits", card.trial_id):
            env.store.put("logits", card.trial_id, {}, logits=logits_of(card, env, loaded))
        extras: dict[str, Any] = {name: as_spans(rows) for name, rows in context.spans(card).items()}
        extras["calibration"] = risks.held_out(card, env.store, context.tasks).calibration
        if self.look:
            extras |= self._of_look(self.look, env, loaded, extras)
        else:
            extras |= self._of_samples(env, requests, extras)
        results = audit_documents(
            model, loaded.corpus, np.array(self.span), requests, token_cap=loaded.token_cap, extras=Extras(**extras)
        )
        # The analyses share one reading, so each is given an equal part of the time.
        shared = {"trial_id": card.trial_id, "seconds": (time.monotonic() - started) / len(results)} | context.placement
        maps = model.labels if model.per_label else None
        for name, rows in results.items():
            put_shard(env.store, name, self.parts[name], rows, {**shared, **requests[name]}, maps)

    def _of_look(self, look: Look, env: Env, loaded: Loaded, given: Mapping[str, Any]) -> dict[str, Any]:
        sample, corpus = np.zeros(given["calibration"].positive.shape), loaded.corpus
        for label, places in look.places.items():
            sample[places, label] = 1
        groups = env.store.table("cohort", env.task.cohort_id, "test")["group_id"].to_pylist()
        patients, rows = np.unique(groups, return_inverse=True)[1], corpus.held_out()
        donors = {
            place: corpus.donated(corpus.document(rows[place]), corpus.document(rows[donor]))
            for place in self.span
            if (donor := draw_donor(patients, place, look.settings["seed"])) is not None
        }
        spans = given.get("explanations", as_spans())
        supplied = spans[np.isin(spans["document"], self.span)]
        return {
            "sample": sample,
            "stopped": look.stopped,
            "donors": donors,
            "supplied": supplied,
            "explanations": spans[:0],
        }

    def _of_samples(self, env: Env, requests: Mapping[str, Settings], given: Mapping[str, Any]) -> dict[str, Any]:
        card, spans = self.card, given.get("explanations", as_spans())
        extras: dict[str, Any] = {"explanations": spans[:0]}
        positive = given["calibration"].positive[: env.task.test_documents]
        if any(ANALYSES[name].reads == "word_scores" for name in requests):
            extras["word_scores"] = word_scores(card, env)
        # Every analysis that has a sample has the same settings for it.
        sampled = [analysis.settings for name, analysis in card.analyses.items() if name != "drops"]
        sampled = [settings for settings in sampled if "sample" in settings]
        if not (settings := next((its for its in sampled if "sample_labels" in its), next(iter(sampled), None))):
            return extras
        labels = sampled_labels(env.examples.labels, env.examples.rows("train"), settings.get("sample_labels", 0))
        draw = within_budget(card, env.store, env.task, settings, positive, labels, spans) or 0, settings["seed"]
        own = np.isin(spans["document"], self.span)
        extras["sample"] = sample_weights(positive, labels, *draw)
        extras["explanations"] = spans[own & _is_drawn(spans, positive, None, *draw)]
        extras["supplied"] = spans[own & _is_drawn(spans, positive, labels, *draw)]
        return extras


def within_budget(
    card: Card,
    store: Store,
    task: TaskEntry,
    settings: Settings,
    positive: np.ndarray,
    labels: np.ndarray,
    spans: np.ndarray,
) -> int | None:
    """The `sample` of some settings, as far as the model can afford it. Every shard works out the same."""
    if "max_calls" not in settings:
        return settings["sample"]

    def drawn(size: int) -> np.ndarray:
        chosen = sample_weights(positive, labels, size, settings["seed"]) > 0
        for among in (labels, None):
            own = spans[_is_drawn(spans, positive, among, size, settings["seed"])]
            chosen[own["document"], own["label"]] = True
        return chosen.sum(axis=1)

    lengths = store.table(*card.units_part(task), "lengths")["tokens"].to_numpy()
    return affordable(card, task, lengths, settings["sample"] or 2 * LAST_LOOK, settings["max_calls"], drawn)


def _is_drawn(spans: np.ndarray, positive: np.ndarray, labels: np.ndarray | None, size: int, seed: int) -> np.ndarray:
    """For each span. Each supplied explanation has a sample of the documents that it covers.

    For the leaderboard's `labels` that is drawn by class, so one that covers them all has the other methods' sample.
    """
    is_drawn = np.zeros(len(spans), bool)
    for number in np.unique(spans["explanation"]):
        own, covered = spans["explanation"] == number, np.zeros(positive.shape, bool)
        covered[places := (spans["document"][own], spans["label"][own])] = True
        by_class = None if labels is None else sample_weights(positive, labels, size, seed, covered)
        is_drawn[own] = (plain_sample(covered, size, seed) if by_class is None else by_class)[places] > 0
    return is_drawn
