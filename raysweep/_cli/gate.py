"""The decision as a program reads it, and the exit status that a release can be held to."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from raysweep._cli.terminal import FAILED, UNMET, say
from raysweep.errors import InputError

if TYPE_CHECKING:
    from raysweep.results.decision import Decision
    from raysweep.results.frames import Results


class Requirement(StrEnum):
    SHOW = "show"
    ATTENTION = "attention"
    SUBGROUPS = "subgroups"
    CITATIONS = "citations"


JsonOption = Annotated[
    bool, Option("--json", help="Print the decision as one object. All else goes to standard error.")
]
RequireOption = Annotated[
    list[Requirement] | None,
    Option(
        case_sensitive=False,
        help="Exit with status 3 unless, for every task: something may be shown; attention may; something may, and no "
        "subgroup is named against it; or the citations of generated text may.",
    ),
]
_IS_MET: dict[Requirement, Callable[["Decision"], bool]] = {
    Requirement.SHOW: lambda decision: decision.shows,
    Requirement.ATTENTION: lambda decision: decision.shows_attention,
    Requirement.SUBGROUPS: lambda decision: decision.shows and not decision.subgroups,
    Requirement.CITATIONS: lambda decision: decision.shows_citations,
}


@contextmanager
def gate(requirements: Sequence[Requirement], *, as_json: bool, dry_run: bool) -> Iterator[Callable[["Results"], None]]:
    """Gives the function that ends the command. An audit that failed has status 1, whatever is required."""
    if dry_run and (requirements or as_json):
        raise InputError("A dry run decides nothing, so it cannot go with --require or --json.")
    output = sys.stdout

    def end(results: "Results") -> None:
        from raysweep.results.deciding import decisions
        from raysweep.results.stored import ranked_checkpoints

        decided = decisions(results, ranked_checkpoints(results)) if requirements or as_json else []
        if Requirement.SUBGROUPS in requirements and results.finished:
            _check_subgroups(results, decided)
        met = {name: results.finished and bool(decided) and all(map(_IS_MET[name], decided)) for name in requirements}
        if as_json:
            whole = {"sweep_id": results.manifest.sweep_id, "finished": results.finished, "requirements": met}
            whole |= {"tasks": [*map(_as_data, decided)], "warnings": results.warnings}
            print(json.dumps(whole, indent=2, allow_nan=False), file=output)
        if not results.finished:
            raise Exit(FAILED)
        if unmet := [name for name in met if not met[name]]:
            say(f"Not met: --require {', '.join(unmet)}.")
            raise Exit(UNMET)

    # A user's model may print too.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        yield end


def _check_subgroups(results: "Results", decided: list["Decision"]) -> None:
    """A level that was never put to the test would pass it."""
    for card in filter(None, (decision.card for decision in decided if decision.shows)):
        if card.trial_id not in results.manifest.subgroup_leaderboards:
            raise InputError(
                f"--require subgroups: {card.title} has none. Name their columns in its task's `subgroups`."
            )
        if (looks := card.analyses["drops"].settings)["sample"] or "max_calls" in looks:
            raise InputError(
                "--require subgroups: leave out audit.sample and audit.max_calls, which leave them too few patients."
            )


def _as_data(decision: "Decision") -> dict[str, Any]:
    from raysweep.results import statements
    from raysweep.results.coverage import FIGURES

    labels = []
    for choice in decision.choices:
        row = None if choice.method is None else choice.worse(choice.method)
        figures = {name: None if row is None else plain(row[name]) for name in ("share", "low", "high", "patients")}
        advice = {"show": choice.method, "holds_for": choice.holds_for, **figures, "advice": choice.advice}
        attention = {"attention": choice.attention, "attention_holds_for": choice.attention_holds_for}
        labels.append({"label": choice.label, "units": choice.terms.unit, **advice, "codes": choice.codes, **attention})
    return {
        "task": decision.task.name,
        "synthetic": decision.task.synthetic,
        "trial_id": decision.trial_id,
        "outcome": decision.outcome,
        "headline": decision.headline,
        "reason": decision.reason,
        "cautions": decision.cautions,
        "labels": labels,
        "statements": decision.traced
        and {name: plain(decision.traced[name]) for name in statements.FIGURES}
        | {"citations_may_be_shown": decision.citations, "caveat": decision.caveat},
        "evidence": [{name: plain(row[name]) for name in ("label", *FIGURES)} for row in decision.covered],
        "subgroups": [
            {name: plain(row[name]) for name in ("label", "units", "subgroup", "level", "roc_auc", "advice")}
            | {"codes": list(row["advice_codes"])}
            for row in decision.subgroups
        ],
    }


def plain(value: Any) -> Any:
    """JSON has no NaN."""
    return None if value != value else value
