"""For each task: show this or show nothing, and why. The report's first page, the terminal and `--json` all say it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from raysweep.audit.methods import METHODS, method_name
from raysweep.cards.card import Card
from raysweep.errors import listed
from raysweep.results.choices import Choice
from raysweep.results.names import capitalised
from raysweep.store.entries import TaskEntry
from raysweep.verdict.terms import AT_CHANCE, ATTENTION_FAILS_HERE, YES

SHOW, UNFINISHED, UNTESTED = "show", "unfinished", "not tested"
NO_ADVICE = "The audit has not finished, so there is no advice."


@dataclass(frozen=True, kw_only=True)
class Decision:
    task: TaskEntry
    headline: str
    reason: str
    outcome: str
    """SHOW, NOTHING, TOO_FEW, UNTESTED or UNFINISHED."""
    model: str = ""
    trial_id: str | None = None
    card: Card | None = None
    """The checkpoint of the best model, if that predicts."""
    choice: Choice | None = None
    """For its only label, or for the first that may be shown. None if its figures mean nothing or are withheld."""
    subgroups: list[dict[str, Any]] = field(default_factory=list)
    """A row of `subgroup_leaderboard` for each level in which the advice does not hold."""
    cautions: list[str] = field(default_factory=list)
    """What could change the reader's mind."""
    caveat: str = ""
    """What must be read with it, whatever it is."""
    citations: str | None = None
    """Whether those of generated text may be shown as they are."""
    traced: dict[str, Any] | None = None
    """Its row of `statement_summary`."""
    evidence: str | None = None
    """How many patients get some that is checked on them, whatever may be shown on average."""
    covered: list[dict[str, Any]] = field(default_factory=list)
    """Its rows of `evidence_coverage`."""
    choices: list[Choice] = field(default_factory=list)
    """For every label, in every kind of unit."""
    details: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """What the task's other models may show."""

    @property
    def shows(self) -> bool:
        return self.outcome == SHOW

    @property
    def shows_citations(self) -> bool:
        return self.citations == YES

    @property
    def shows_attention(self) -> bool:
        """For some label, with no subgroup named against it."""
        named = {
            (row["trial_id"], row["label"])
            for row in self.subgroups
            if row["method"] == "attention" or {ATTENTION_FAILS_HERE, AT_CHANCE} & {*row["advice_codes"]}
        }
        return any(choice.attention == YES and (choice.trial_id, choice.label) not in named for choice in self.choices)


def meanings(choices: list[Choice]) -> list[str]:
    """Of the methods that they name, each once."""
    nouns: dict[str, list[str]] = defaultdict(list)
    for choice in choices:
        for method in filter(None, ["attention" if choice.attention else None, choice.method]):
            nouns[method] += [] if choice.terms.unit in nouns[method] else [choice.terms.unit]
    return [
        f"“{capitalised(method_name(method))}” means {METHODS[method].meaning.format(unit=listed(units, 'or'))}."
        for method, units in nouns.items()
        if method in METHODS and METHODS[method].meaning
    ]
