"""What `--dry-run` prints: every trial that would run, and an estimate."""

from raysweep._cli.terminal import console, say, show_table
from raysweep.errors import counted
from raysweep.jobs import estimates
from raysweep.jobs.base import Plan
from raysweep.store.parts import Store


def show_dry_run(plan: Plan, store: Store | None) -> None:
    lines = estimates(plan, store)
    rows = [[line.trial_id, line.title, line.state, f"{line.seconds / 60:.1f}"] for line in lines]
    show_table("Trials", ["Id", "Trial", "State", "CPU minutes"], rows, console.width)
    left = [line for line in lines if line.state != "done"]
    hours, disk = sum(line.seconds for line in left) / 3600, sum(line.cost.disk for line in left)
    time = f"{hours:.2f} hours" if hours >= 0.1 else f"{60 * hours:.1f} minutes"
    memory = max((line.cost.memory for line in left), default=0)
    say(
        f"{counted(len(lines), 'trial')}, {len(lines) - len(left)} already done. A rough estimate for the rest: "
        f"{time} of one CPU core, {memory / 1e9:.1f} GB of memory a worker, "
        f"and {disk / 1e9:.2f} GB of disk. Nothing was run."
    )
