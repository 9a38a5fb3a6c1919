"""A search's candidates. Each is stored when it is proposed and again when it ends, so a search can be taken up."""

import json
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from raysweep.store.entries import SearchEntry
from raysweep.store.parts import Store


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


def propose(store: Store, search: SearchEntry, number: int, values: dict[str, Any]) -> Candidate:
    """Store a proposal, or take up the one that another sweep has stored under its number."""
    store.put("proposal", _part(search, number), {"number": number, "values": values})
    return Candidate(**store.record("proposal", _part(search, number)))


def record_end(store: Store, search: SearchEntry, candidate: Candidate) -> None:
    store.put("candidate", _part(search, candidate.number), vars(candidate))


def read_candidates(store: Store, search: SearchEntry) -> list[Candidate]:
    found: list[Candidate] = []
    while len(found) < search.trials and store.has("proposal", part := _part(search, len(found))):
        found.append(Candidate(**store.record("candidate" if store.has("candidate", part) else "proposal", part)))
    return found


def is_finished(search: SearchEntry, candidates: list[Candidate]) -> bool:
    return sum(candidate.status != "unfinished" for candidate in candidates) == search.trials


def chosen(search: SearchEntry, candidates: list[Candidate]) -> list[Candidate]:
    """A finished search's best classifier, or the autoencoders that no other matches on both losses."""
    done = [candidate for candidate in candidates if candidate.status == "done"]
    if not (done and is_finished(search, candidates)):
        return []
    if search.of_classifiers:
        return [max(done, key=lambda candidate: candidate.best_so_far[-1])]
    front: list[Candidate] = []
    for candidate in sorted(done, key=lambda candidate: candidate.losses):
        if not front or candidate.losses[1] < front[-1].losses[1]:
            front.append(candidate)
    return front


def in_words(values: dict[str, Any]) -> str:
    settings = (f"{key} = {value if isinstance(value, int) else format(value, '.3g')}" for key, value in values.items())
    return ", ".join(settings) or "the space's own settings"


def search_rows(search: SearchEntry, candidates: list[Candidate], synthetic: bool) -> list[dict[str, Any]]:
    winners = {candidate.number for candidate in chosen(search, candidates)}
    shared = search.default.model_dump(include={"task", "encoder", "attention", "prior"})
    shared |= {"search_id": search.search_id, "synthetic": synthetic, "max_epochs": search.epochs}
    rows = []
    for candidate in candidates:
        row = shared | {
            "number": candidate.number,
            "status": candidate.status,
            "values": json.dumps(candidate.values),
            "epochs": len(candidate.history),
            "seconds": sum(scores["seconds"] for scores in candidate.history),
            "chosen": candidate.number in winners,
        }
        if candidate.history and search.of_classifiers:
            row["validation_roc_auc"] = candidate.best_so_far[-1]
        elif candidate.history:
            row["validation_reconstruction"], row["validation_description_length"] = candidate.losses
        rows.append(row)
    return rows


def _part(search: SearchEntry, number: int) -> str:
    return f"{search.search_id}-{number}"
