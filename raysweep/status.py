"""`python -m raysweep.status`"""

import json
from typing import Annotated, Any

from typer import Option

from raysweep._cli.terminal import OutOption, run_command, say, show_table, warn
from raysweep._util.wording import in_words, marked

_MOST_LISTED = 10
_STATES = {
    "running": "is running on {host}.",
    "stopped": "has stopped before its end. Finished work is kept: run the same command again to carry on.",
    "failed": "has ended with failures. Running the same command again tries those anew.",
    "finished": "has finished.",
}


def main(
    out: OutOption = "results",
    sweep: Annotated[str | None, Option(metavar="ID", help="A sweep other than the latest.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, for a script.")] = False,
) -> None:
    """Say how far a sweep has come, from its results folder alone.

    \b
    Examples:
      raysweep status
      raysweep status --out s3://study/results --json
    """
    from raysweep.store.standing import standing

    found = standing(out, sweep)
    if as_json:
        say(json.dumps(found))
    else:
        _show(found)


def _show(found: dict[str, Any]) -> None:
    say(f"Sweep {found['sweep_id']} {_STATES[found['state']].format(**found)}")
    say("Trials: {done:,} done, {running:,} running, {failed:,} failed, {waiting:,} waiting.".format(**found))
    if found["shards"]:
        say("Audits: {shards_done:,} of {shards:,} shards done.".format(**found))
    if found["seconds_left"]:
        say(f"Time left: {in_words(found['seconds_left'])}.")
    for title in found["working_on"][:_MOST_LISTED]:
        say(f"Running: {title}")
    for failure in found["failures"][:_MOST_LISTED]:
        warn(f"{failure['title']} failed ({failure['error']}).")
    if found["best"]:
        rows = [
            [task, one["encoder"], one["attention"], f"{one['validation_roc_auc']:.3f}", one["trial_id"]]
            for one in found["best"]
            for task in [marked(one["task"], one["synthetic"])]
        ]
        show_table(
            "The best model so far, among those that learn their attention if any do",
            ["Task", "Encoder", "Attention", "Validation ROC AUC", "Its first trial"],
            rows,
        )


if __name__ == "__main__":
    run_command(main, "status")
