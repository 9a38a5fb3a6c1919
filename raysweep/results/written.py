"""For a task of generated text: may its citations be shown as each statement's source, and if not, what may?"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from raysweep.audit.methods import method_name
from raysweep.evidence.tracing import CITED
from raysweep.findings import Finding
from raysweep.jobs.statements import StatementAudit
from raysweep.limits import LEAST_COUNT
from raysweep.results.choices import Choice
from raysweep.results.coverage import in_ten
from raysweep.results.decision import NO_ADVICE, SHOW, UNFINISHED, UNTESTED, Decision
from raysweep.results.frames import Results
from raysweep.results.names import PASSAGE, Terms, capitalised
from raysweep.results.statements import caveat_for
from raysweep.store.entries import TaskEntry
from raysweep.verdict.terms import FIRST_LOOK, NO, NOTHING, OVERLAP, TOO_FEW, YES

TERMS = Terms("statement", PASSAGE)
LEAST_SOUND = 2 / 3
"""Of its cited statements. Neither idle citations beside a right one, nor an invention's, lower a share by deletion."""
_MOSTLY = 0.85


def decision_on(results: Results, task: TaskEntry) -> Decision:
    """Of its first model."""
    first, *others = (
        _of_one(results, task, one) for one in results.manifest.of(StatementAudit) if one.task == task.name
    )
    first.others.extend(f"{other.model}: {other.headline}" for other in others)
    return first


def _of_one(results: Results, task: TaskEntry, audit: StatementAudit) -> Decision:
    counts = next(iter(results.statement_summary.query("trial_id == @audit.id").to_dict("records")), None)
    about: dict[str, Any] = {"task": task, "model": audit.encoder, "trial_id": audit.id, "caveat": caveat_for(task)}
    about |= {"cautions": list(_cautions(results, audit, counts)), "traced": counts, "details": []}
    about["evidence"] = counts and _counted(counts)
    if (status := audit.outcome(results.store, results.manifest)["status"]) != "done":
        how = "failed: see the warning" if status == "failed" else "was stopped, or is running"
        reason = f"It {how}. The same command carries on from there."
        return Decision(outcome=UNFINISHED, headline=NO_ADVICE, reason=reason, **about)
    if (board := results.leaderboard.query("trial_id == @audit.id")).empty:
        reason = "Ranking methods needs erasure in audit.analyses, and sources that have several units."
        headline = "Each statement has been traced, and no method has been ranked."
        return Decision(outcome=UNTESTED, headline=headline, reason=reason, **about)
    choice = Choice.of(board.astype(object), TERMS, is_judged=True)
    cited = choice.answer(CITED) if CITED in set(board["method"]) else None
    is_padded = cited == YES and counts is not None and counts["sound_low"] < LEAST_SOUND
    about["details"] += _shares(choice)
    return Decision(
        outcome=SHOW if choice.method else TOO_FEW if choice.lacks_patients else NOTHING,
        headline=_headline(choice, cited, is_padded),
        reason=_reason(choice, cited, is_padded),
        choice=None if choice.obstacle else choice,
        choices=[choice],
        citations=NO if is_padded else cited,
        **about,
    )


def _headline(choice: Choice, cited: str | None, is_padded: bool) -> str:
    if cited == YES:
        return "Show only the citations that are marked as used." if is_padded else "Its citations may be shown."
    if choice.method is None:
        return f"{capitalised(choice.instruction)}."
    return f"Show {method_name(choice.method)}{', not its own citations' if cited else ''}."


def _reason(choice: Choice, cited: str | None, is_padded: bool) -> str:
    if cited == YES:
        padded = ", but too many statements also cite what was not used" if is_padded else ""
        return f"Removing what it cites takes much of a statement away{padded}."
    if choice.method is None:
        return choice.obstacle or "No method has been shown to find the passages that its statements draw on."
    own = f"passages picked by {method_name(choice.method)} are those that its statements draw on."
    how = "miss much of" if cited == NO else "have not been shown to find"
    return f"Its citations {how} what it drew on; the {own}" if cited else f"The {own}"


def _counted(counts: dict[Any, Any]) -> str:
    """Coarse enough for an aggregate report, unless it is a `Finding` and so hides its own."""
    if counts["patients"] >= LEAST_COUNT:
        used = f", and {in_ten(counts['used'])} citations are used" if counts["citations"] else ""
        return f"A source is found for {in_ten(counts['traced'])} statements{used}."
    said = "A source was found for {traced:.0%} of {statements:statement}"
    said += ", and {used:.0%} of {citations:citation} were used." if counts["citations"] else "."
    return Finding("traced", said, **counts)


def _shares(choice: Choice) -> Iterator[str]:
    for method in dict.fromkeys([CITED, choice.method or CITED]):
        row = choice.worse(method)
        if method != OVERLAP and row is not None and row["patients"] >= FIRST_LOOK and pd.notna(row["over_overlap"]):
            gain, low, high = (row[f"over_overlap{end}"] for end in ("", "_low", "_high"))
            yield (
                f"The share of {method_name(method)}, less that of word overlap, is {gain:z.2f} ({low:z.2f} to "
                f"{high:z.2f}). Word overlap never asks the model."
            )


def _cautions(results: Results, audit: StatementAudit, counts: dict[Any, Any] | None) -> Iterator[str]:
    if counts and counts["doubted"] > 0:
        some = in_ten(counts["doubted"]) if counts["patients"] >= LEAST_COUNT else "some"
        yield f"The entailment model doubts {some} of the statements that it checked. That is advice only."
    if counts and 0 < counts["cited"] < _MOSTLY:
        some = in_ten(counts["cited"]) if counts["patients"] >= LEAST_COUNT else "some"
        yield f"It cites a source for only {some} statements."
    if results.statements.query("trial_id == @audit.id")["citation_starts"].explode().eq(-1).any():
        yield "Some citations name nothing that is in the source, and count as not used."
    if cut := int(audit.traced("visits", results.store, results.manifest).to_pandas()["is_cut"].sum()):
        yield Finding("outputs_cut", "{cut:output} reached max_new_tokens, and so broke off.", cut=cut)
