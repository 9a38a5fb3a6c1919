"""What one patient is told."""

from dataclasses import asdict, dataclass, field
from typing import Any

from raysweep.errors import counted
from raysweep.evidence.rule import CONFIRMED, WITHIN_NOISE
from raysweep.findings import Finding

NONE, NOT_FLAGGED = "none", "not flagged"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """For one patient and label. It holds nothing of any other patient."""

    status: str
    """`confirmed`, `partial`, `none` or `not flagged`."""
    reason: str
    """A plain sentence or two, to show with it."""
    code: str
    """The reason, for a program."""
    label: str
    risk: float
    risk_without: float | None = None
    """With exactly the `spans` removed, as the audit removes its units."""
    spans: list[tuple[int, int]] = field(default_factory=list)
    """In a note's characters. Otherwise a cell's hours, or the place of a variable or a column among the task's."""
    variables: list[str] = field(default_factory=list)
    """Each span's, unless it is a note."""
    values: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """Their measurements: `variable`, `hour` and `value`."""
    unit: str | None = None
    size: int = 0
    """How many of those the spans hold."""
    method: str | None = None
    """Whose ranking was searched."""
    calls: int = 0
    """Of the model, besides the prediction and that ranking."""
    words_read: float | None = None
    text: str | None = field(default=None, repr=False)
    """The note without its markup, if it had any: `spans` then count in this."""
    synthetic: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Ready for `json.dumps`."""
        return asdict(self)


def of_a_set(tier: str, size: int, unit: str, removal: str, risks: tuple[float, float]) -> Finding:
    """`risks` are with them and without."""
    these = f"this {unit}" if size == 1 else f"these {counted(size, unit)}"
    unflagged = "the patient would not be flagged: " if tier == CONFIRMED else ""
    before, after = (_percent(risk, 0 if risks[0] - risks[1] >= 0.02 else 2) for risk in risks)
    said = "{removal} {these}, {flag}the risk falls from {before} to {after}."
    return Finding(tier, said, removal=removal, these=these, flag=unflagged, before=before, after=after)


def _percent(risk: float, digits: int) -> str:
    least = 0.01 / 10**digits
    bound = "under " if risk < least else "over " if risk > 1 - least else ""
    return f"{bound}{min(max(risk, least), 1 - least):.{digits}%}"


def no_small_set(step: str, unit: str) -> Finding:
    """A flag may come from something's absence, so this never says that the evidence is spread out."""
    if step == WITHIN_NOISE:
        return Finding(step, "The risk is so near the threshold that the model's own noise could undo the flag.")
    return Finding(step, "No small set of {unit}s was found that the flag depends on.", unit=unit)


def too_few(unit: str) -> Finding:
    return Finding("too_few_units", "There are too few {unit}s to single any out.", unit=unit)


def partly_read(share: float) -> Finding:
    unread = "The model read only {share} of this note's words, and nothing in the rest has counted."
    return Finding("partly_read", unread, share=f"{min(share, 0.99):.0%}")


UNFLAGGED = Finding("not_flagged", "The patient is not flagged, and evidence is given only for a flag.")
NO_SKILL = Finding("no_skill", "The model was no better than chance where it was calibrated.")
NO_STAND_INS = Finding("no_stand_ins", "The audit had too few unflagged patients to test evidence against.")
