"""The kinds of job. Planning, running, the manifest and the tables all follow this table."""

from collections.abc import Collection

from raysweep.jobs import challenge, embedding, evidence, fit, prior_test, removal, search, shortcut, statements
from raysweep.jobs.base import Estimate, Job, Plan, Trial
from raysweep.store.manifest import Manifest, read_manifest
from raysweep.store.parts import Store
from raysweep.store.schemas import JUDGEMENTS

KINDS: dict[str, type[Job]] = {
    "search": search.Search,
    "fit": fit.Fit,
    "evidence": evidence.EvidenceAudit,
    "challenge": challenge.Challenge,
    "shortcut": shortcut.Shortcut,
    "removal": removal.RemovalStep,
    "areas": removal.RemovalAreas,
    "embedding": embedding.Embedding,
    "prior_test": prior_test.PriorTest,
    "statements": statements.StatementAudit,
    "tracing": statements.Tracing,
    "statement_look": statements.StatementLook,
}
"""Each is planned from what those before it have planned."""
TABLES = {name: schema for kind in KINDS.values() for name, schema in kind.tables.items()}
TABLES |= {name: judgement.schema for name, judgement in JUDGEMENTS.items()}


def extend_plan(plan: Plan, store: Store | None = None, attempted: Collection[str] = ()) -> None:
    """Add whatever the space and the stored results now settle. No trial in `attempted` is waited for."""
    for kind in KINDS.values():
        plan.manifest.add(kind.planned(plan, store, attempted))


def estimates(plan: Plan, store: Store | None) -> list[Estimate]:
    """Every trial that would run."""
    jobs = sorted(plan.manifest.jobs.values(), key=lambda job: not isinstance(job, Trial))
    listed = [line for job in jobs for line in job.estimates(plan, store)]
    return listed + [line for kind in KINDS.values() for line in kind.foreseen(plan)]


def load_manifest(store: Store, location: str, sweep_id: str | None = None) -> Manifest:
    """The named sweep's manifest, or the latest."""
    stored = read_manifest(store, location, sweep_id)
    manifest = Manifest.model_validate(stored | {"jobs": {}})
    manifest.add(KINDS[job["kind"]].model_validate(job) for job in stored["jobs"])
    return manifest
