"""A model that is trained to test another's attention: an adversary, or a diagnostic MLP.

Every choice of what to challenge is made on validation data.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from statistics import mean
from typing import Any, ClassVar, Literal, cast

import pyarrow as pa

from raysweep._util.columns import FLOAT, TEXT, columns
from raysweep._util.ids import chained_id
from raysweep.cards.card import Card, by_config
from raysweep.families import FAMILIES
from raysweep.families.base import Scores, checkpointed_epochs, fields_of, fit_record
from raysweep.families.cards import DescribedCard, without_analyses
from raysweep.families.costs import LIGHT_SECONDS, Cost
from raysweep.families.pooled import Pooled, load_classifier
from raysweep.jobs.base import LATER, Context, Estimate, Inputs, Plan, Trial
from raysweep.jobs.search import Search
from raysweep.models.pooled import Architecture
from raysweep.space import schema
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import IDENTITY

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


class Challenge(Trial):
    kind: Literal["challenge"] = "challenge"
    trial_id: str
    target: DescribedCard
    test: str
    """`adversary` or `diagnostic`."""
    strength: float | None = None
    """The adversary's λ."""
    weights: str | None = None
    """What a diagnostic MLP pools by: `uniform`, `learned`, `model` or `adversary`."""
    guide_id: str | None = None
    """The trial whose attention it is given, or is to avoid."""

    tables: ClassVar = {"challenges": CHALLENGES}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator["Challenge"]:
        def is_settled(trial: Trial | Card) -> bool:
            return trial.trial_id in attempted or trial.is_done(store)

        asked, searches = plan.space.challenge, plan.manifest.of(Search)
        searching = {search.task for search in searches if not search.is_finished(search.candidates(store))}
        for task in _challenged(plan):
            rivals = _open_to(asked, task, plan.manifest.cards)
            if store is None or task in searching or not all(map(is_settled, rivals)):
                continue
            configs = by_config(card for card in rivals if card.is_done(store))
            configs.sort(key=lambda seeds: -mean(card.record(store)["validation_roc_auc"] for card in seeds))
            for target, *_ in configs[:1] if asked.models == "best" else configs:
                yield from (trials := list(first_challenges(target, asked)))
                adversaries = [trial for trial in trials if trial.test == "adversary"]
                done = [trial for trial in adversaries if trial.is_done(store)]
                if done and all(map(is_settled, adversaries)):
                    yield diagnostic_under(_farthest_mimic(store, done))

    @classmethod
    def foreseen(cls, plan: Plan) -> Iterator[Estimate]:
        """Until the best model is known, the costliest stands in for it."""
        asked, known, listed = plan.space.challenge, plan.manifest.cards, plan.manifest.of(cls)
        titles, planned = {card.title for card in known}, {(trial.target.trial_id, trial.name) for trial in listed}
        known += [
            card for search in plan.manifest.of(Search) for card in search.default.cards if card.title not in titles
        ]
        for task in _challenged(plan):
            targets = [seeds[0] for seeds in by_config(_open_to(asked, task, known))]
            if asked.models == "best":
                chosen = [trial.target for trial in listed if trial.task == task]
                targets = chosen[:1] or sorted(targets, key=lambda card: plan.cost(card).training_seconds)[-1:]
            for target in targets:
                trials = list(first_challenges(target, asked))
                trials += [diagnostic_under(trial) for trial in trials[:1] if trial.test == "adversary"]
                for trial in (trial for trial in trials if (target.trial_id, trial.name) not in planned):
                    title = f"{task}: the best model, {trial.name}" if asked.models == "best" else trial.title
                    yield Estimate(LATER, title, trial.cost(plan), task=task)

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def name(self) -> str:
        return f"diagnostic MLP, {self.weights} weights" if self.weights else f"adversary, λ = {self.strength:g}"

    @property
    def title(self) -> str:
        return f"{self.task}: {self.target.model_name}, {self.name}"

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        return plan.inputs(self.target, store)

    def cost(self, plan: Plan) -> Cost:
        work, cost = plan.workload(self.target), plan.cost(self.target)
        maps = len(work.task.labels) if self.target.per_label else 1
        cost = replace(cost, audit_seconds=0, memory=cost.memory + 4 * maps * sum(work.units.values()))
        if self.test == "adversary":
            return cost
        return replace(
            cost, training_seconds=self.target.settings["epochs"] * LIGHT_SECONDS * work.units_an_epoch, disk=0
        )

    def run(self, context: Context) -> Iterator[Scores]:
        fit = self._trainer(context)
        yield from checkpointed_epochs(fit, fit.settings.epochs, self.trial_id, context.store)
        rows, record, contents = fit.corpus.rows("test"), self.model_dump() | fit_record(fit) | context.placement, {}
        if self.test == "adversary":
            predictions, distances = fit.distances(rows)
            record["architecture"], contents["weights"] = asdict(fit.model.architecture), fit.best_arrays()
        else:
            predictions, distances = fit.predictions(rows), {}
        record |= fit.predictive_scores(rows, predictions) | {name: values.mean() for name, values in distances.items()}
        table = pa.table({"predictions": predictions.tolist(), **distances})
        context.store.put("trial", self.trial_id, record, predictions=table, **contents)

    def _trainer(self, context: Context) -> Any:
        from raysweep.models.devices import TokenCap
        from raysweep.models.fitting import seeded
        from raysweep.models.pooled import classifier, guided, training

        target, env, family = self.target, context.env(self.target), cast(Pooled, FAMILIES[self.target.family])
        corpus: Any = family.corpus(target, env)
        cap, seed = family.training_cap(target, env), (target.seed + _FRESH) % 2**32
        if self.guide_id:
            guide = load_classifier(env.store, self.guide_id, family.pretrained(target, env)).to(env.device)
            corpus = TokenCap(cap).run(partial(guided.GuidedCorpus.of, corpus, guide))
            del guide
        architecture = Architecture(**target.record(env.store)["architecture"])
        settings = training.TrainingSettings(**fields_of(training.TrainingSettings, target.settings))
        if self.test == "adversary":
            with seeded(seed):
                model = classifier.Classifier(architecture, family.pretrained(target, env))
            model.to(env.device).start_from(vectors=family.vectors(target, env))
            return guided.AdversaryFit(model, corpus, settings, strength=self.strength or 0, seed=seed, token_cap=cap)
        pooling = "additive" if self.weights == "learned" else "uniform"
        pooling = target.attention if target.per_label and self.weights != "uniform" else pooling
        with seeded(seed):
            plain = replace(architecture, encoder="projection", attention=pooling)
            model = guided.diagnostic_mlp(plain, imposed=self.guide_id is not None)
        model.to(env.device).start_from(vectors=family.word_vectors(target, env))
        corpus = replace(corpus, source=None) if self.guide_id else env.corpus
        return training.ClassifierFit(model, corpus, settings, seed=seed, token_cap=env.token_cap)

    def rows(self, table: str, store: Store, manifest: Manifest) -> pa.Table:
        row = self.outcome(store) | self.target.who(manifest.task(self.task)) | self.model_dump()
        return pa.Table.from_pylist([row | {"target_id": self.target.trial_id, "lambda": self.strength}], CHALLENGES)


def _challenged(plan: Plan) -> list[str]:
    return [task.name for task in plan.manifest.modelled if task.is_tested_further]


def _open_to(challenge: schema.Challenge, task: str, cards: Iterable[Card]) -> list[Card]:
    named = [name.lower() for name in challenge.encoders or ()]
    wanted = (card for card in cards if card.task == task and (not named or card.encoder.lower() in named))
    return [card for card in wanted if challenge.models != "none" and card.can_be_challenged]


def _farthest_mimic(store: Store, adversaries: list[Challenge]) -> Challenge:
    done = [(trial, trial.record(store)) for trial in adversaries]
    limit = min(record["validation_delta"] for _, record in done) + _MIMICRY
    mimics = (pair for pair in done if pair[1]["validation_delta"] <= limit)
    return max(mimics, key=lambda pair: pair[1]["validation_jsd"])[0]


def first_challenges(target: Card, challenge: schema.Challenge) -> Iterator[Challenge]:
    """Those that need only the audited model."""
    for strength in challenge.lambda_adversary:
        yield _entry(target, test="adversary", strength=float(strength), guide_id=target.trial_id)
    yield _entry(target, test="diagnostic", weights="uniform")
    yield _entry(target, test="diagnostic", weights="learned")
    yield _entry(target, test="diagnostic", weights="model", guide_id=target.trial_id)


def diagnostic_under(adversary: Challenge) -> Challenge:
    keys = {"test": "diagnostic", "weights": "adversary", "strength": adversary.strength}
    return _entry(adversary.target, **keys, guide_id=adversary.trial_id)


def _entry(target: Card, **keys: Any) -> Challenge:
    trial_id = chained_id("challenge", _REVISION, target.trial_id, keys)
    return Challenge(trial_id=trial_id, target=without_analyses(target), **keys)
