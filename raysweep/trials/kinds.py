"""The kinds of trial. Planning, running, the manifest and the tables all follow this list."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

from raysweep.store.judgements import JUDGEMENTS
from raysweep.store.manifest import Manifest, read_manifest
from raysweep.store.parts import Store
from raysweep.trials.autoencoder import AutoencoderTrial
from raysweep.trials.base import Estimate, Planned, Trial
from raysweep.trials.black_box import BlackBoxTrial
from raysweep.trials.challenge import ChallengeTrial
from raysweep.trials.context import Plan
from raysweep.trials.custom import CustomTrial
from raysweep.trials.pca import PcaTrial
from raysweep.trials.pooled import PooledTrial
from raysweep.trials.prior_test import PriorTestTrial
from raysweep.trials.prompted import PromptedTrial
from raysweep.trials.regression import RegressionTrial
from raysweep.trials.retrained.areas import RemovalAreas
from raysweep.trials.retrained.removal import RemovalStep
from raysweep.trials.retrained.shortcut import ShortcutTrial
from raysweep.trials.search import SearchEntry
from raysweep.trials.sequence import SequenceTrial
from raysweep.trials.series.network import SeriesNetworkTrial
from raysweep.trials.series.own import OwnSeriesTrial
from raysweep.trials.series.summary import SummaryTrial
from raysweep.trials.transformer import TransformerTrial
from raysweep.trials.untrained import UntrainedTrial
from raysweep.trials.views import Views

KINDS: list[type[Planned]] = [
    RegressionTrial,
    PooledTrial,
    TransformerTrial,
    CustomTrial,
    SequenceTrial,
    PromptedTrial,
    BlackBoxTrial,
    SearchEntry,
    ChallengeTrial,
    SummaryTrial,
    SeriesNetworkTrial,
    OwnSeriesTrial,
    Views,  # type: ignore[type-abstract]
    ShortcutTrial,
    RemovalStep,
    RemovalAreas,
    AutoencoderTrial,
    PcaTrial,
    UntrainedTrial,
    PriorTestTrial,
]
"""A kind may be planned from the results of the sections before its own."""
TABLES = {name: schema for kind in KINDS for name, schema in kind.tables.items()}
TABLES |= {name: judgement.schema for name, judgement in JUDGEMENTS.items()}


def extend_plan(plan: Plan, store: Store | None = None, attempted: Collection[str] = ()) -> None:
    """Add whatever the space and the stored results now settle. No trial in `attempted` is waited for."""
    tasks = [*plan.space.tasks, *plan.manifest.derived]
    for _, kinds in groupby(KINDS, key=lambda kind: kind.section):
        found = (entry for kind in kinds for entry in kind.planned(plan, store, attempted))
        plan.manifest.add(sorted(found, key=lambda entry: (tasks.index(entry.task), entry.order(plan.space))))


def estimates(plan: Plan, store: Store | None) -> list[Estimate]:
    """Every trial that would run."""
    entries = *plan.manifest.of(Trial), *plan.manifest.of(SearchEntry)
    listed = [line for entry in entries for line in entry.estimates(plan, store)]
    return listed + [line for kind in KINDS for line in kind.foreseen(plan)]


def load_manifest(store: Store, location: str, sweep_id: str | None = None) -> Manifest:
    """The named sweep's manifest, or the latest."""
    stored = read_manifest(store, location, sweep_id)
    manifest, sections = Manifest.model_validate(stored), dict.fromkeys(kind.section for kind in KINDS)
    manifest.add(_restored(entry) for section in sections for entry in stored.get(section, ()))
    return manifest


def _restored(stored: dict[str, Any]) -> Planned:
    inner = {key: _restored(value) for key, value in stored.items() if isinstance(value, dict) and "trial_id" in value}
    return next(kind for kind in KINDS if kind.recognises(stored)).model_validate(stored | inner)
