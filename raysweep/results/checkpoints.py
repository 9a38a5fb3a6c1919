"""Which of a task's models is its best, and which seed stands for each."""

import pandas as pd

from raysweep.cards.card import Card, by_config
from raysweep.results.frames import Results
from raysweep.results.units import has_unit_values
from raysweep.store.merit import merit


def ranked_checkpoints(results: Results) -> dict[str, list[Card]]:
    """By task, one for each finished model, the best first. Models trained elsewhere keep their order."""
    rows = pd.concat([results.trials, results.cross_validation]).dropna(subset="roc_auc")
    scores = dict(zip(rows["trial_id"], rows["validation_roc_auc"], strict=True))
    done = [card for card in results.manifest.cards if card.trial_id in scores]

    def order(seeds: list[Card]) -> tuple[object, ...]:
        score = pd.Series([scores[card.trial_id] for card in seeds]).mean()
        return not seeds[0].is_view, merit(seeds[0].encoder, seeds[0].attention, score) if seeds[0].trains else ()

    def ranked(task: str) -> list[Card]:
        configs = by_config(card for card in done if card.task == task)
        return [_shown_seed(results, seeds) for seeds in sorted(configs, key=order, reverse=True)]

    return {task: ranked(task) for task in results.manifest.tasks}


def _shown_seed(results: Results, seeds: list[Card]) -> Card:
    """The lowest that has been audited, which no result bears on."""

    def audits(card: Card) -> tuple[bool, bool]:
        has_attention = "attention" not in card.analyses or has_unit_values(results.store, card, "attention")
        return has_attention, card.trial_id in results.manifest.leaderboards

    return next((card for card in seeds if all(audits(card))), None) or max(seeds, key=audits)
