"""From a family's recipes to cards, and from a card to its model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import AfterValidator

from raysweep._util.ids import chained_id
from raysweep.arrays.corpus import Corpus
from raysweep.audit import calibration
from raysweep.audit.analyses import ANALYSES
from raysweep.cards.card import Card
from raysweep.families import FAMILIES
from raysweep.families.base import Env, Recipe, Trains
from raysweep.findings import Finding
from raysweep.models.capabilities import Capability, Model
from raysweep.space.schema import Space
from raysweep.store.entries import CUSTOM_ATTENTION, AnalysisEntry, TaskEntry
from raysweep.units import FORMS
from raysweep.verdict.terms import MAY_BE_REVERSED, RULE

_WELL_UNDER_CHANCE = 0.4


def recipes(task: TaskEntry, space: Space) -> list[tuple[str, Recipe]]:
    """Each with its family's name."""
    listed: list[tuple[str, Recipe]] = []
    for name, family in FAMILIES.items():
        if not task.trains:
            encoders = (encoder for encoder, model in task.imported.items() if model.family == name)
            listed += [(name, Recipe(encoder, CUSTOM_ATTENTION)) for encoder in encoders]
        elif family.form == task.form:
            listed += [(name, recipe) for recipe in family.recipes(task, space)]
    return sorted(listed, key=lambda pair: pair[1].order)


def new_card(family: str, task: TaskEntry, space: Space, recipe: Recipe, seed: int) -> Card:
    (config_id, trial_id), imported = FAMILIES[family].ids(task, recipe, seed), task.imported.get(recipe.encoder)
    card = Card(
        trial_id=trial_id,
        config_id=config_id,
        task=task.name,
        family=family,
        encoder=recipe.encoder,
        attention=recipe.attention,
        by=imported.units if imported else FORMS[task.form].own_units,
        seed=seed,
        settings=recipe.settings,
        imported=imported,
    )
    return with_analyses(card, task, space)


def described(card: Card) -> Card:
    return card.model_copy(update=dict(FAMILIES[card.family].describe(card)))


DescribedCard = Annotated[Card, AfterValidator(described)]


def with_analyses(card: Card, task: TaskEntry, space: Space) -> Card:
    card = described(card)
    return card.model_copy(update={"analyses": dict(_analyses(card, task, space))})


def without_analyses(card: Card) -> Card:
    return card.model_copy(update={"analyses": {}})


def _analyses(card: Card, task: TaskEntry, space: Space) -> Iterator[tuple[str, AnalysisEntry]]:
    able, labels, audit = card.capabilities, len(task.labels), card.audit(task, space).model_dump()
    present = {"evidence": task.has_evidence, "explanations": task.explanations}
    offered: dict[str, Any] = {name: {"annotations": task.annotations_id} for name in present if present[name]}
    offered["calibration"] = {"calibration": calibration.REVISION, "threshold": task.threshold}
    if task.trains_on_words and card.attention != "logodds":
        offered["word_scores"] = {"regression": task.regression_id}
    for name, analysis in ANALYSES.items():
        is_asked = analysis.asked(audit, able, labels) if analysis.asked else name in audit["analyses"]
        fits = analysis.needs in able and (analysis.per_label or not card.per_label)
        chosen = analysis.chosen(audit, costly=card.has_costly_gradients)
        if ("sample" in chosen or analysis.in_looks) and audit["max_calls"] and Capability.FEW_UNITS in able:
            chosen["max_calls"] = audit["max_calls"]
        is_worthwhile = card.is_judged or (analysis.on_baselines and "sampled" not in chosen)
        if not (is_asked and fits and is_worthwhile and analysis.reads in (None, *offered)):
            continue
        identity = chosen | analysis.identity(able)
        for needed in (analysis.reads, *analysis.uses, "calibration" if "sample_labels" in chosen else None):
            identity |= offered.get(needed or "", {})
        analysis_id = chained_id(name, analysis.revision, card.trial_id, identity)
        if not analysis.in_looks:
            sizes = {"shard_size": card.shard_size, "documents": task.test_documents}
            yield name, AnalysisEntry(analysis_id=analysis_id, settings=chosen, **sizes)
        elif task.fold is None:  # the folds are looked at together
            course = {
                "sample": space.audit.cap,
                "sample_labels": audit["sample_labels"],
                "margin": space.margins.faithful,
            }
            whole = chained_id("looks", RULE, analysis_id, course | {"annotations": task.annotations_id})
            settings = chosen | course | {"drops_id": analysis_id}
            yield name, AnalysisEntry(analysis_id=whole, settings=settings, shard_size=1, documents=1)


def trainer_of(card: Card) -> Trains:
    return cast(Trains, FAMILIES[card.family])


def remarks(card: Card, record: Mapping[str, Any]) -> Iterator[Finding]:
    """Warnings on a user's model, from its record. They are worth having before a long audit."""
    if card.trains or card.is_view:
        return
    if record["roc_auc"] < _WELL_UNDER_CHANCE:
        worse = "{model} is worse than chance, with a ROC AUC of {auc:.2f}. {way}"
        yield Finding("worse_than_chance", worse, model=card.encoder, auc=record["roc_auc"], way=MAY_BE_REVERSED)
    if card.noise:
        noisy = (
            "{model} gives one example different scores, with an SD of {noise} in log odds. The audit allows for that."
        )
        yield Finding("noisy", noisy, model=card.encoder, noise=f"{card.noise:.2g}")
    yield from FAMILIES[card.family].remarks(card, record)


@dataclass(frozen=True)
class Loaded:
    """A card's model, with the documents as it takes them. A sweep and `predict` both get theirs so."""

    model: Model
    corpus: Corpus
    token_cap: int

    @classmethod
    def of(cls, card: Card, env: Env, fitted: Model | None = None) -> Self:
        family = FAMILIES[card.family]
        model = family.load(card, env) if fitted is None else fitted
        if card.noise:
            model.noise = card.noise
        return cls(model, family.corpus(card, env), family.token_cap(card, env))

    def logits(self, rows: np.ndarray) -> np.ndarray:
        from raysweep.models.devices import TokenCap

        try:
            return TokenCap(self.token_cap).run(partial(self.model.corpus_logits, self.corpus, rows))
        finally:
            self.model.keep_answers()

    def log_odds(self, documents: Sequence[np.ndarray]) -> np.ndarray:
        from raysweep.models.devices import TokenCap

        return self.model.link.log_odds(TokenCap(self.token_cap).run(partial(self.model.logits_of, documents)))
