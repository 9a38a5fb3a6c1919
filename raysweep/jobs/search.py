"""A search's candidates. Each is stored when it is proposed and again when it ends, so a search can be taken up."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Annotated, Any, ClassVar, Literal, Self

import pyarrow as pa
from pydantic import Field

from raysweep._util.columns import COUNT, FLAG, FLOAT, TEXT, columns
from raysweep._util.ids import chained_id
from raysweep.cards.card import Card
from raysweep.errors import Diverged
from raysweep.families.base import Recipe, checkpointed_epochs
from raysweep.families.cards import new_card, recipes, without_analyses
from raysweep.jobs.base import LATER, Context, Estimate, Inputs, Job, Plan
from raysweep.jobs.embedding import Embedding
from raysweep.jobs.fit import Fit, with_views
from raysweep.space import sections as keys
from raysweep.space.schema import SEARCHED_NOTES, SEARCHED_TEMPORAL
from raysweep.store.manifest import Manifest
from raysweep.store.parts import Store

SEARCHES = pa.schema(
    [
        *columns(TEXT, "search_id task encoder attention prior"),
        ("synthetic", FLAG),
        ("number", COUNT),
        *columns(TEXT, "status values"),
        *columns(COUNT, "epochs max_epochs"),
        *columns(FLOAT, "seconds validation_roc_auc validation_reconstruction validation_description_length"),
        ("chosen", FLAG),
    ]
)

_REVISION = 1
_SHARE_UNSTOPPED = 0.45  # of a search's epochs, roughly


Searched = Annotated[Fit | Embedding, Field(discriminator="kind")]
"""With one score, weak candidates are stopped and the best is chosen. Otherwise two losses give a front."""


@dataclass
class Candidate:
    number: int
    values: dict[str, Any]
    status: str = "unfinished"
    """Else `done`, `stopped`, `diverged` or `failed`."""
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def best_so_far(self) -> list[float]:
        """A classifier's best validation ROC AUC, after each epoch."""
        return list(accumulate((scores["validation_roc_auc"] for scores in self.history), max))

    @property
    def losses(self) -> tuple[float, float]:
        """An autoencoder's reconstruction error and description length, on validation, at the epoch that it keeps."""
        kept = min(self.history, key=lambda scores: scores["validation_loss"])
        return kept["validation_reconstruction"], kept["validation_fit"] + kept["validation_complexity"]


@dataclass(frozen=True)
class CandidateTrial:
    """It reports its validation scores to the search, and never sees test data."""

    trial_id: str
    title: str
    search_id: str
    number: int
    model: Searched

    def run(self, context: Context) -> Iterator[dict[str, Any]]:
        fit = self.model.trainer(context)
        try:
            for scores in checkpointed_epochs(fit, self.model.settings["epochs"], self.trial_id, context.store):
                yield {"epoch": scores["epoch"], "history": list(fit.history)}
        except Diverged:
            yield {"diverged": True, "history": fit.history}


class Search(Job):
    kind: Literal["search"] = "search"
    search_id: str
    default: Searched
    """The model with the space's own settings, which each candidate changes."""
    ranges: dict[str, dict[str, Any]]
    trials: int
    parallel: int
    seed: int
    grace_epochs: int = 1
    reduction: int = 3

    tables: ClassVar = {"searches": SEARCHES}

    @classmethod
    def planned(cls, plan: Plan, store: Store | None, attempted: Collection[str]) -> Iterator[Job]:
        """Each search, and the classifiers that follow from those that have chosen."""
        for task in plan.manifest.modelled:
            for family, recipe in recipes(task, plan.space):
                if not recipe.search:
                    continue
                ranges = recipe.search.distributions(SEARCHED_NOTES)
                ranges = {key: values for key, values in ranges.items() if key in recipe.settings}
                default = without_analyses(new_card(family, task, plan.space, recipe, min(recipe.seeds)))
                yield (search := cls.over(Fit(card=default), ranges, recipe.search))
                for winner in search.chosen(search.candidates(store)):
                    yield from (Fit(card=card) for card in with_views(plan, search.winners(plan, winner.values)))
        if asked := plan.space.temporal.search:
            for series in plan.manifest.series.values():
                yield cls.over(
                    Embedding.searched(series, plan.space.temporal), asked.distributions(SEARCHED_TEMPORAL), asked
                )

    @classmethod
    def over(cls, default: Searched, ranges: dict[str, Any], search: keys.Search) -> Self:
        # The number of trials is no part of the id, so that a search can be lengthened.
        method = search.model_dump(exclude={"trials", "parallel", "ranges"}) | {"ranges": ranges}
        search_id = chained_id("search", _REVISION, default.trial_id, method)
        return cls(search_id=search_id, default=default, trials=search.trials, parallel=search.parallel, **method)

    @property
    def id(self) -> str:
        return self.search_id

    @property
    def task(self) -> str:
        return self.default.task

    @property
    def epochs(self) -> int:
        return self.default.settings["epochs"]

    @property
    def title(self) -> str:
        return f"{self.task}: {self.default.model_name}, search"

    def winners(self, plan: Plan, values: dict[str, Any]) -> list[Card]:
        """The classifiers that follow once it has chosen `values`. With none, they stand in for those."""
        return [
            new_card(card.family, plan.manifest.task(card.task), plan.space, recipe, seed)
            for card in self.default.cards
            for recipe in [Recipe(card.encoder, card.attention, card.settings | values)]
            for seed in plan.space.notes.seeds
        ]

    def inputs(self, plan: Plan, store: Store) -> Inputs:
        """With those of the external tables, which its winners will need."""
        later = (plan.inputs(card, store) for card in with_views(plan, self.default.cards))
        return self.default.inputs(plan, store) | {name: load for inputs in later for name, load in inputs.items()}

    def trial(self, number: int, values: dict[str, Any]) -> CandidateTrial:
        trial_id = chained_id("candidate", 1, self.search_id, {"number": number, "values": values})
        title = f"{self.title}, candidate {number}"
        return CandidateTrial(trial_id, title, self.search_id, number, self.default.with_values(values))

    def propose(self, store: Store, number: int, values: dict[str, Any]) -> Candidate:
        """Store a proposal, or take up the one that another sweep has stored under its number."""
        store.put("proposal", part := f"{self.search_id}-{number}", {"number": number, "values": values})
        return Candidate(**store.record("proposal", part))

    def record_end(self, store: Store, candidate: Candidate) -> None:
        store.put("candidate", f"{self.search_id}-{candidate.number}", vars(candidate))

    def candidates(self, store: Store | None) -> list[Candidate]:
        found: list[Candidate] = []
        while store and len(found) < self.trials and store.has("proposal", part := f"{self.search_id}-{len(found)}"):
            found.append(Candidate(**store.record("candidate" if store.has("candidate", part) else "proposal", part)))
        return found

    def is_finished(self, candidates: list[Candidate]) -> bool:
        return sum(candidate.status != "unfinished" for candidate in candidates) == self.trials

    def chosen(self, candidates: list[Candidate]) -> list[Candidate]:
        """Once it is finished: the best candidate, or those that no other matches on both losses."""
        done = [candidate for candidate in candidates if candidate.status == "done"]
        if not (done and self.is_finished(candidates)):
            return []
        if self.default.has_one_score:
            return [max(done, key=lambda candidate: candidate.best_so_far[-1])]
        front: list[Candidate] = []
        for candidate in sorted(done, key=lambda candidate: candidate.losses):
            if not front or candidate.losses[1] < front[-1].losses[1]:
                front.append(candidate)
        return front

    def estimates(self, plan: Plan, store: Store | None) -> Iterator[Estimate]:
        ended = {candidate.number for candidate in self.candidates(store) if candidate.status != "unfinished"}
        whole, share = self.default.cost(plan), _SHARE_UNSTOPPED if self.default.has_one_score else 1
        cost = replace(whole, training_seconds=share * whole.training_seconds, disk=0)
        for number in range(self.trials):
            state = "done" if number in ended else "to train"
            yield Estimate(f"{self.search_id}-{number}", f"{self.title}, candidate {number}", cost, state)
        for card in with_views(plan, self.winners(plan, {})) if len(ended) < self.trials else ():
            if card.source_id:
                yield Estimate(LATER, card.title, plan.cost(card), "to audit")
            else:
                yield Estimate(LATER, f"{card.title}, as its search chooses", plan.cost(card))

    def rows(self, table: str, store: Store, manifest: Manifest, candidates: list[Candidate] | None = None) -> pa.Table:
        """`candidates` saves reading them again."""
        candidates, rows = candidates or self.candidates(store), []
        winners = {candidate.number for candidate in self.chosen(candidates)}
        shared = next(iter(self.default.cards), self.default).model_dump(
            include={"task", "encoder", "attention", "prior"}
        )
        shared |= {
            "search_id": self.search_id,
            "synthetic": manifest.is_synthetic(self.task),
            "max_epochs": self.epochs,
        }
        for candidate in candidates:
            row = shared | vars(candidate) | {"values": json.dumps(candidate.values)}
            row |= {"epochs": len(candidate.history), "seconds": sum(scores["seconds"] for scores in candidate.history)}
            if candidate.history and self.default.has_one_score:
                row["validation_roc_auc"] = candidate.best_so_far[-1]
            elif candidate.history:
                row["validation_reconstruction"], row["validation_description_length"] = candidate.losses
            rows.append(row | {"chosen": candidate.number in winners})
        return pa.Table.from_pylist(rows, SEARCHES)
