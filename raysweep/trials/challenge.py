"""A model that is trained to test another's attention: an adversary, or a diagnostic MLP.

Every choice of what to challenge is made on validation data.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from statistics import mean
from typing import Any, ClassVar

import pyarrow as pa
from pydantic import SerializeAsAny

from raysweep._util.columns import FLOAT, TEXT, columns
from raysweep.models.capabilities import Capability
from raysweep.models.pooled.architecture import Architecture
from raysweep.space.schema import Challenge
from raysweep.store.ids import chained_id
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import IDENTITY
from raysweep.trials.base import LATER, Cost, Estimate, Inputs, Planned, Scores, Trial
from raysweep.trials.classifier import by_config
from raysweep.trials.context import Context, Plan
from raysweep.trials.epochs import checkpointed_epochs, fields_of, fit_record
from raysweep.trials.imported import LIGHT_SECONDS
from raysweep.trials.pooled import PooledTrial, load_classifier
from raysweep.trials.search import SearchEntry

CHALLENGES = pa.schema(
    [
        *IDENTITY,
        *columns(TEXT, "target_id test weights status error"),
        *columns(FLOAT, "lambda roc_auc pr_auc delta jsd validation_delta validation_jsd seconds"),
        *columns(TEXT, "device node"),
    ]
)

_REVISION = 1
# Added to the audited model's seed, so that a challenger does not start from that model's own first weights.
_FRESH = 2**31
# An adversary still mimics the model if its Δŷ is no more than this above the closest one's.
_MIMICRY = 0.03


class ChallengeTrial(Trial):
    target: SerializeAsAny[PooledTrial]
    test: str
    """`adversary` or `diagnostic`."""
    strength: float | None = None
    """The adversary's λ."""
    weights: str | None = None
    """What a diagnostic MLP pools by: `uniform`, `learned`, `model` or `adversary`."""
    guide_id: str | None = None
    """The trial whose attention it is given, or is to avoid."""

    section: ClassVar = "challenges"
    tables: ClassVar = {"challenges": CHALLENGES}

    @classmethod
    def recognises(cls, stored: Mapping[str, Any]) -> bool:
        return "target" in stored

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Planned]:
        def settled(trial: Trial) -> bool:
            return trial.trial_id in attempted or trial.is_done(store)

        challenge, searches = plan.space.challenge, plan.manifest.of(SearchEntry)
        searching = {search.task for search in searches if not search.is_finished(search.candidates(store))}
        for task in (task for task in _challenged(plan) if task not in searching):
            if store is None or not all(
                map(settled, rivals := _open_to(challenge, task, plan.manifest.of(PooledTrial)))
            ):
                continue
            configs = by_config(trial for trial in rivals if trial.is_done(store))
            configs.sort(key=lambda seeds: -mean(trial.record(store)["validation_roc_auc"] for trial in seeds))
            for target, *_ in configs[:1] if challenge.models == "best" else configs:
                yield from (trials := list(first_challenges(target, challenge)))
                adversaries = [trial for trial in trials if trial.test == "adversary"]
                if all(map(settled, adversaries)) and (done := [one for one in adversaries if one.is_done(store)]):
                    yield diagnostic_under(_farthest_mimic(store, done))

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        """Until the best model is known, the costliest stands in for it."""
        challenge, known, listed = plan.space.challenge, plan.manifest.of(PooledTrial), plan.manifest.of(cls)
        names, kinds = {trial.title for trial in known}, {(trial.target.trial_id, trial.kind) for trial in listed}
        defaults = (search.default for search in plan.manifest.of(SearchEntry))
        known += [default for default in defaults if isinstance(default, PooledTrial) and default.title not in names]
        for task in _challenged(plan):
            targets = [seeds[0] for seeds in by_config(_open_to(challenge, task, known))]
            if challenge.models == "best":
                chosen = [trial.target for trial in listed if trial.task == task]
                targets = chosen[:1] or sorted(targets, key=lambda trial: trial.cost(plan).training_seconds)[-1:]
            for target in targets:
                trials = list(first_challenges(target, challenge))
                trials += [diagnostic_under(trial) for trial in trials[:1] if trial.test == "adversary"]
                for trial in (trial for trial in trials if (target.trial_id, trial.kind) not in kinds):
                    title = f"{task}: the best model, {trial.kind}" if challenge.models == "best" else trial.title
                    yield Estimate(LATER, title, trial.cost(plan))

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def kind(self) -> str:
        return f"diagnostic MLP, {self.weights} weights" if self.weights else f"adversary, λ = {self.strength:g}"

    @property
    def title(self) -> str:
        return f"{self.task}: {self.target.model_name}, {self.kind}"

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return self.target.inputs(plan, store)

    def cost(self, plan: Plan) -> Cost:
        target, tokens = self.target, plan.tokens[self.task]
        cost, maps = target.cost(plan), len(plan.manifest.task(self.task).labels) if target.per_label else 1
        cost = replace(cost, audit_seconds=0, memory=cost.memory + 4 * maps * sum(tokens.values()))
        if self.test == "adversary":
            return cost
        seconds = target.settings["epochs"] * LIGHT_SECONDS * (tokens["train"] + tokens["validation"] / 3)
        return replace(cost, training_seconds=seconds, disk=0)

    def run(self, context: Context, device: str) -> Iterator[Scores]:
        fit: Any = self._fit(context, device)
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        rows, record, contents = fit.corpus.rows("test"), self.model_dump() | fit_record(fit, device), {}
        if self.test == "adversary":
            predictions, distances = fit.distances(rows)
            record["architecture"], contents["weights"] = asdict(fit.model.architecture), fit.best_arrays()
        else:
            predictions, distances = fit.predictions(rows), {}
        record |= fit.predictive_scores(rows, predictions) | {name: values.mean() for name, values in distances.items()}
        table = pa.table({"predictions": predictions.tolist(), **distances})
        context.store.put("trial", self.trial_id, record, predictions=table, **contents)

    def _fit(self, context: Context, device: str) -> Any:
        from raysweep.models.fitting import seeded
        from raysweep.models.memory import TokenCap
        from raysweep.models.pooled import classifier, guided, training

        target, cap = self.target, self.target.training_cap(context)
        corpus: Any = target.corpus(context)
        if self.guide_id:
            guide = load_classifier(context.store, self.guide_id, target.pretrained(context)).to(device)
            corpus = TokenCap(cap).run(partial(guided.GuidedCorpus.of, corpus, guide))
            del guide
        architecture, seed = (
            Architecture(**target.record(context.store)["architecture"]),
            (target.seed + _FRESH) % 2**32,
        )
        settings = training.TrainingSettings(**fields_of(training.TrainingSettings, target.settings))
        if self.test == "adversary":
            with seeded(seed):
                model = classifier.Classifier(architecture, target.pretrained(context))
            model.to(device).start_from(vectors=target.vectors(context))
            return guided.AdversaryFit(model, corpus, settings, strength=self.strength or 0, seed=seed, token_cap=cap)
        pooling = "additive" if self.weights == "learned" else "uniform"
        pooling = target.attention if target.per_label and self.weights != "uniform" else pooling
        with seeded(seed):
            plain = replace(architecture, encoder="projection", attention=pooling)
            model = guided.diagnostic_mlp(plain, imposed=self.guide_id is not None)
        model.to(device).start_from(vectors=target.word_vectors(context))
        corpus = replace(corpus, source=None) if self.guide_id else target.plain_corpus(context)
        return training.ClassifierFit(model, corpus, settings, seed=seed, token_cap=context.token_cap)

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        row = self.outcome(store) | self.target.who(manifest.task(self.task)) | self.model_dump()
        return pa.Table.from_pylist([row | {"target_id": self.target.trial_id, "lambda": self.strength}], CHALLENGES)


def _challenged(plan: Plan) -> list[str]:
    return [task.name for task in plan.manifest.modelled if task.is_tested_further]


def _open_to(challenge: Challenge, task: str, trials: Iterable[PooledTrial]) -> list[PooledTrial]:
    named = [name.lower() for name in challenge.encoders or ()]
    wanted = (trial for trial in trials if trial.task == task and (not named or trial.encoder.lower() in named))
    return [one for one in wanted if challenge.models != "none" and Capability.LEARN_ATTENTION in one.capabilities]


def _farthest_mimic(store: Store, adversaries: list[ChallengeTrial]) -> ChallengeTrial:
    done = [(trial, trial.record(store)) for trial in adversaries]
    limit = min(record["validation_delta"] for _, record in done) + _MIMICRY
    mimics = (pair for pair in done if pair[1]["validation_delta"] <= limit)
    return max(mimics, key=lambda pair: pair[1]["validation_jsd"])[0]


def first_challenges(target: PooledTrial, challenge: Challenge) -> Iterator[ChallengeTrial]:
    """Those that need only the audited model."""
    for strength in challenge.lambda_adversary:
        yield _entry(target, test="adversary", strength=float(strength), guide_id=target.trial_id)
    yield _entry(target, test="diagnostic", weights="uniform")
    yield _entry(target, test="diagnostic", weights="learned")
    yield _entry(target, test="diagnostic", weights="model", guide_id=target.trial_id)


def diagnostic_under(adversary: ChallengeTrial) -> ChallengeTrial:
    keys = {"test": "diagnostic", "weights": "adversary", "strength": adversary.strength}
    return _entry(adversary.target, **keys, guide_id=adversary.trial_id)


def _entry(target: PooledTrial, **keys: Any) -> ChallengeTrial:
    trial_id = chained_id("challenge", _REVISION, target.trial_id, keys)
    return ChallengeTrial(trial_id=trial_id, target=target.model_copy(update={"analyses": {}}), **keys)
