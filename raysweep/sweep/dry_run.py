"""What `--dry-run` prints: every trial that would run, and an estimate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from raysweep._cli.terminal import say, show_table
from raysweep.errors import counted
from raysweep.space.challenges import can_be_challenged, diagnostic_under, first_challenges
from raysweep.space.classifiers import classifier
from raysweep.store.entries import ClassifierEntry, Entry, SearchEntry, by_config
from raysweep.store.parts import Store
from raysweep.store.searches import read_candidates
from raysweep.store.shards import missing_shards
from raysweep.sweep.costs import Cost
from raysweep.sweep.plan import Plan

_SHARE_UNSTOPPED = 0.45  # of a search's epochs, roughly
DERIVED = "later"


@dataclass(frozen=True)
class Line:
    trial_id: str
    title: str
    state: str
    cost: Cost

    @property
    def seconds(self) -> float:
        training = self.cost.training_seconds if self.state == "to train" else 0
        return 0 if self.state == "done" else training + self.cost.audit_seconds


def planned_lines(plan: Plan, store: Store | None) -> list[Line]:
    lines = [
        Line(trial.trial_id, trial.title, _state(store, trial), plan.cost(trial)) for trial in plan.manifest.trials
    ]
    for search in plan.manifest.searches:
        lines += _search_lines(plan, store, search)
    for task in plan.manifest.tasks:
        lines += _challenge_lines(plan, task)
    return lines


def show_dry_run(plan: Plan, store: Store | None) -> None:
    lines = planned_lines(plan, store)
    rows = [[line.trial_id, line.title, line.state, f"{line.seconds / 60:.1f}"] for line in lines]
    show_table("Trials", ["Id", "Trial", "State", "CPU minutes"], rows)
    left = [line for line in lines if line.state != "done"]
    hours, disk = sum(line.seconds for line in left) / 3600, sum(line.cost.disk for line in left)
    time = f"{hours:.2f} hours" if hours >= 0.1 else f"{60 * hours:.1f} minutes"
    memory = max((line.cost.memory for line in left), default=0)
    say(
        f"{counted(len(lines), 'trial')}, {len(lines) - len(left)} already done. A rough estimate for the rest: "
        f"{time} of one CPU core, {memory / 1e9:.1f} GB of memory a worker, "
        f"and {disk / 1e9:.2f} GB of disk. Nothing was run."
    )


def _state(store: Store | None, trial: Entry) -> str:
    if store is None or not store.has("trial", trial.trial_id):
        return "to train"
    return "to audit" if missing_shards(store, trial) else "done"


def _search_lines(plan: Plan, store: Store | None, search: SearchEntry) -> Iterator[Line]:
    candidates = read_candidates(store, search) if store else []
    ended = {candidate.number for candidate in candidates if candidate.status != "unfinished"}
    default, whole = search.default, plan.cost(search.default)
    share = _SHARE_UNSTOPPED if search.of_classifiers else 1
    cost = replace(whole, training_seconds=share * whole.training_seconds, disk=0)
    for number in range(search.trials):
        state = "done" if number in ended else "to train"
        yield Line(f"{search.search_id}-{number}", f"{search.title}, candidate {number}", state, cost)
    if isinstance(default, ClassifierEntry) and len(ended) < search.trials:
        task = plan.manifest.tasks[default.task]
        for seed in plan.space.notes.seeds:
            winner = classifier(task, default.encoder, default.attention, seed, default.settings, plan.space.audit)
            yield Line(DERIVED, f"{winner.title}, as its search chooses", "to train", plan.cost(winner))


def _challenge_lines(plan: Plan, task: str) -> Iterator[Line]:
    """Those that wait on a result. Until the best model is known, the costliest stands in for it."""
    challenge, manifest = plan.space.challenge, plan.manifest
    known = [trial for trial in manifest.classifiers if trial.task == task]
    searched = {(trial.encoder, trial.attention) for trial in known}
    known += [
        default
        for search in manifest.searches
        if isinstance(default := search.default, ClassifierEntry)
        and default.task == task
        and (default.encoder, default.attention) not in searched
    ]
    targets = [seeds[0] for seeds in by_config(trial for trial in known if can_be_challenged(trial, challenge))]
    if challenge.models == "best":
        chosen = [trial.target for trial in manifest.challenges if trial.task == task]
        targets = chosen[:1] or sorted(targets, key=lambda trial: plan.cost(trial).training_seconds)[-1:]
    planned = {(trial.target.trial_id, trial.kind) for trial in manifest.challenges}
    for target in targets:
        trials = list(first_challenges(target, challenge))
        trials += [diagnostic_under(trial) for trial in trials[:1] if trial.test == "adversary"]
        for trial in (trial for trial in trials if (target.trial_id, trial.kind) not in planned):
            title = f"{task}: the best model, {trial.kind}" if challenge.models == "best" else trial.title
            yield Line(DERIVED, title, "to train", plan.cost(trial))
