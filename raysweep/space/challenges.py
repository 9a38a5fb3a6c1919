"""The trained tests of a model's attention, with stable ids. Raise the revision when a change alters their results."""

from collections.abc import Iterator
from typing import Any

from raysweep.models.capabilities import Capability
from raysweep.space.schema import Challenge
from raysweep.store.entries import ChallengeEntry, ClassifierEntry
from raysweep.store.ids import chained_id

_REVISION = 1


def can_be_challenged(trial: ClassifierEntry, challenge: Challenge) -> bool:
    if trial.imported or trial.per_label:
        return False
    wanted = challenge.models != "none" and (challenge.encoders is None or trial.encoder in challenge.encoders)
    return wanted and Capability.LEARN_ATTENTION in trial.capabilities


def first_challenges(target: ClassifierEntry, challenge: Challenge) -> Iterator[ChallengeEntry]:
    """Those that need only the audited model."""
    for strength in challenge.lambda_adversary:
        yield _entry(target, test="adversary", strength=float(strength), guide_id=target.trial_id)
    yield _entry(target, test="diagnostic", weights="uniform")
    yield _entry(target, test="diagnostic", weights="learned")
    yield _entry(target, test="diagnostic", weights="model", guide_id=target.trial_id)


def diagnostic_under(adversary: ChallengeEntry) -> ChallengeEntry:
    keys = {"test": "diagnostic", "weights": "adversary", "strength": adversary.strength}
    return _entry(adversary.target, **keys, guide_id=adversary.trial_id)


def _entry(target: ClassifierEntry, **keys: Any) -> ChallengeEntry:
    trial_id = chained_id("challenge", _REVISION, target.trial_id, keys)
    return ChallengeEntry(trial_id=trial_id, target=target.model_copy(update={"analyses": {}}), **keys)
